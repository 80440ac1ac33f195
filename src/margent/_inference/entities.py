"""Flat spans of nodes, and what a lattice offers that has BIOES tags for its states."""

from typing import NamedTuple, Protocol

import numpy as np

from margent._inference.potentials import Potentials
from margent._native.types import Bools, Floats, Ints


class Entities(NamedTuple):
    """Spans, each of the nodes ``first`` to ``last`` and with the label of index ``label``."""

    first: Ints
    last: Ints
    label: Ints
    confidence: Floats  # NaN where there are no probabilities.

    def take(self, chosen: Ints | Bools) -> "Entities":
        return Entities(*(column[chosen] for column in self))  # type: ignore[arg-type]

    def apart(self, n_nodes: int) -> "Entities":
        """Choose spans that do not overlap, the likeliest first, and put them in order."""
        taken, chosen = np.zeros(n_nodes, bool), []
        for k in np.argsort(-self.confidence, kind="stable").tolist():
            if not (nodes := taken[self.first[k] : self.last[k] + 1]).any():
                nodes[:] = True
                chosen.append(k)
        return self.take(np.array(sorted(chosen, key=self.first.__getitem__), np.int64))


class EntityLattice(Potentials, Protocol):
    """The labellings of some samples, each of which is a set of spans that do not overlap."""

    def best(self, beta: float) -> Entities:
        """Return each sample's best labelling's spans, in order, with probabilities at beta."""

    def likely(self, beta: float, threshold: float) -> Entities:
        """Return every span whose probability is at least ``threshold``."""

    def score(self, path: Ints, start: int, stop: int) -> float:
        """Score the states ``path[start:stop]``, with the transitions into and out of them.

        ``path`` has a state for every node, and no span of it reaches out of that range.
        """

    def scales(self) -> Floats:
        """Return the factor of each state's potential in a score."""
