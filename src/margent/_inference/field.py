"""The potentials of graphs, whose inference may be a relaxation that settles over many sweeps."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from margent._data.checks import warn
from margent._inference.potentials import Packed
from margent._native.types import Floats, Ints
from margent._structures.base import CompiledStructure
from margent._structures.graph import RELAXATION, Graphs

# The relaxation stops at this slack for each node, in nats or in typical potentials.
_PRECISION = 1e-5
# Stopping with more than this can move a probability by some hundredths.
_ROUGH = 1e-3
# It may update about this many cells in all, and has between these numbers of sweeps.
_CELLS, _FEWEST, _MOST = 1e9, 30, 2000


@dataclasses.dataclass(frozen=True, eq=False)
class Field(Packed):
    """The `Packed` potentials of graphs, whose tables are ``(n_edges, n_states, width)``."""

    structure: Graphs

    def labels(self, beta: float) -> Ints:
        """Return the best labelling; or if relaxed at a finite beta, the likeliest states.

        The relaxed marginals are what training shaped.
        """
        soft = (self.structure.methods == RELAXATION) & (beta < math.inf)
        rows = self.marginals(math.inf, ~soft)[0] if not soft.all() else 0.0
        rows = rows + (self.marginals(beta, soft)[0] if soft.any() else 0.0)
        return np.asarray(np.argmax(rows, axis=1) if len(self.nodes) else [], np.int64)

    def values(self, beta: float, *, upper: bool = False) -> Floats:
        values = self.marginals(beta)[1]
        return values + self.structure.slack.left.max(axis=1) if upper else values

    def _settle(
        self, run: Callable[[CompiledStructure, Ints], None], samples: Ints, beta: float
    ) -> None:
        graphs, unit = self.structure, 1 / beta
        sizes, lengths, (wanted, left) = graphs.sizes(), np.diff(graphs.offsets), graphs.slack
        if beta == math.inf and self.tables.size:
            unit = float(np.abs(self.tables).mean())
        for array in (*graphs.memory[1:], left):
            array[:] = 0.0
        wanted[0] = _PRECISION * unit
        # Short calls on a large graph keep Ctrl-C prompt.
        sweeps = int(np.clip(_CELLS / 30 / sizes.max(initial=1), 2, 30))
        budgets, done = np.clip(_CELLS / np.maximum(sizes, 1), _FEWEST, _MOST), 0
        while len(samples):
            run(graphs._replace(most_sweeps=sweeps, whole=True), samples)
            done += sweeps
            samples = np.flatnonzero((left.max(axis=1) > wanted[0] * lengths) & (budgets > done))
        if (left.max(axis=1) > _ROUGH * unit * lengths).any():
            warn(
                "relaxed inference reached its limit of sweeps before it settled, so some results "
                "are rough. Smaller graphs settle sooner, as do the weaker edges of a larger l2."
            )
