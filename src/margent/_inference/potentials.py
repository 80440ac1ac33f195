"""The potentials of some samples, and inference on them for any compiled structure."""

import dataclasses
import math
from collections.abc import Callable
from typing import Protocol, Self

import numpy as np

from margent._data.sparse_rows import offsets_of
from margent._inference.probability import Distribution
from margent._native.jit import kernel
from margent._native.memory import aligned_zeros
from margent._native.pointers import at
from margent._native.threads import run_spans, split
from margent._native.types import Bools, Floats, Ints
from margent._structures.base import CompiledStructure, infer


class Potentials(Distribution, Protocol):
    """Some consecutive samples, whose nodes each take a state."""

    @property
    def offsets(self) -> Ints:
        """The offsets of the samples: sample n has the nodes ``offsets[n]:offsets[n + 1]``."""

    def restricted(self, allowed: Bools | None) -> Self:
        """Forbid the states that ``(n_nodes, n_states)`` marks leave out, if any are given."""

    def states(self) -> Ints:
        """Return each node's state in its sample's best labelling."""

    def marginals(self, beta: float) -> tuple[Floats, Floats]:
        """Compute the ``(n_nodes, n_states)`` marginals, and each sample's value."""


def restricted(nodes: Floats, allowed: Bools) -> Floats:
    nodes = nodes.copy()
    nodes[:, : allowed.shape[1]][~allowed] = -np.inf
    return nodes


def spread_of(nodes: Floats, tables: Floats) -> float:
    """Compute `Distribution.spread` for padded rows of nodes, and tables."""
    rows, cells = np.ma.masked_invalid(nodes).ptp(axis=1), tables[np.isfinite(tables)]
    return float(rows.filled(0.0).sum() / max(len(nodes), 1) + (np.ptp(cells) if len(cells) else 0))


@dataclasses.dataclass(frozen=True, eq=False)
class Packed:
    """`Potentials` in the form that the structure's own compiled inference takes."""

    structure: CompiledStructure
    nodes: Floats  # (n_nodes, width)
    # The rest of each sample's potentials, end to end.
    tables: Floats = dataclasses.field(default_factory=lambda: np.empty(0))
    n_threads: int = 1

    @property
    def offsets(self) -> Ints:
        return self.structure.offsets

    def restricted(self, allowed: Bools | None) -> Self:
        if allowed is None:
            return self
        return dataclasses.replace(self, nodes=restricted(self.nodes, allowed))

    def states(self) -> Ints:
        return np.asarray(self.marginals(math.inf)[0].argmax(axis=1))

    def values(self, beta: float, *, upper: bool = False) -> Floats:
        return self.marginals(beta)[1]

    def spread(self) -> float:
        return spread_of(self.nodes, self.tables)

    def marginals(self, beta: float, chosen: Bools | None = None) -> tuple[Floats, Floats]:
        """Compute the marginals and values, which are zero for samples that are not ``chosen``."""
        structure, width = self.structure, self.nodes.shape[1]
        sizes, lengths = structure.sizes(), np.diff(self.offsets)
        counts = np.column_stack([lengths, sizes // width - lengths]).ravel()
        starts, of_nodes = offsets_of(sizes), np.tile([True, False], len(sizes)).repeat(counts)
        potentials, out = aligned_zeros(starts[-1]), aligned_zeros(starts[-1])
        potentials.reshape(-1, width)[of_nodes] = self.nodes
        potentials.reshape(-1, width)[~of_nodes] = self.tables.reshape(-1, width)

        infeasible = np.diff(offsets_of(self.nodes.max(axis=1) == -np.inf)[self.offsets]) > 0
        values, effort = np.where(infeasible, -np.inf, 0.0), structure.effort()
        n_threads = min(self.n_threads, len(sizes))
        buffers = [aligned_zeros(structure.work_size()) for _ in range(n_threads)]

        def run(variant: CompiledStructure, samples: Ints) -> None:
            def work(thread: int, start: int, stop: int) -> None:
                batch, buffer = samples[start:stop], buffers[thread]
                infer_many(variant, batch, starts, potentials, beta, out, values, buffer)

            if len(samples):
                run_spans(work, split(effort[samples], n_threads), n_threads)

        wanted = (lengths > 0) & ~infeasible & (True if chosen is None else chosen)
        self._settle(run, np.flatnonzero(wanted), beta)
        return np.minimum(out.reshape(-1, width)[of_nodes, : structure.n_states], 1.0), values

    def _settle(
        self, run: Callable[[CompiledStructure, Ints], None], samples: Ints, beta: float
    ) -> None:
        """Run inference until it converges, which for exact inference is once."""
        run(self.structure, samples)


@kernel
def infer_many(
    structure: CompiledStructure,
    chosen: Ints,
    starts: Ints,
    potentials: Floats,
    beta: float,
    marginals: Floats,
    values: Floats,
    work: Floats,
) -> None:
    """Run `infer` on the chosen samples, whose potentials and marginals begin at ``starts``."""
    for i in range(len(chosen)):
        n = chosen[i]
        values[n] = infer(
            structure, n, at(potentials, starts[n]), beta, at(marginals, starts[n]), at(work, 0)
        )
