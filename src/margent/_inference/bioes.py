"""The spans in a chain of BIOES tags, which is what a `SpanTagger` of format version 2 is."""

import dataclasses
import math
from typing import Self

import numpy as np

from margent._inference.entities import Entities
from margent._inference.lattice import Lattice
from margent._native.simd import LANES
from margent._native.types import Bools, Floats, Ints


@dataclasses.dataclass(frozen=True, eq=False)
class TagLattice:
    """An `EntityLattice` for a chain under "bioes" constraints, with the states of `Segments`."""

    chains: Lattice

    @classmethod
    def of(cls, chains: Lattice, states: Ints) -> Self:
        """Renumber the chains: state k is their ``states[k]``, or is forbidden if that is -1."""
        columns = np.pad(states, (0, -len(states) % LANES), constant_values=-1)
        nodes = np.where(columns < 0, -np.inf, chains.nodes.take(columns, 1))
        tables = chains.tables.take(states, 1).take(columns, 2)
        tables[:, states < 0] = tables[:, :, columns < 0] = 0.0
        return cls(Lattice(chains.offsets, nodes, tables))

    @property
    def offsets(self) -> Ints:
        return self.chains.offsets

    def restricted(self, allowed: Bools | None) -> Self:
        return type(self)(self.chains.restricted(allowed))

    def states(self) -> Ints:
        return self.chains.states()

    def values(self, beta: float, *, upper: bool = False) -> Floats:
        return self.chains.values(beta)

    def spread(self) -> float:
        return self.chains.spread()

    def marginals(self, beta: float) -> tuple[Floats, Floats]:
        return self.chains.marginals(beta)

    def score(self, path: Ints, start: int, stop: int) -> float:
        return self.chains.score(path, start, stop)

    def scales(self) -> Floats:
        return np.ones(self.chains.n_states)

    def best(self, beta: float) -> Entities:
        path, k = self.states(), self.chains.n_states // 4
        first = np.flatnonzero((path < k) | (path > 3 * k))
        last = np.flatnonzero((path // k == 1) | (path > 3 * k))
        labels = self._labels(path[last])
        if beta == math.inf or not len(first):
            return Entities(first, last, labels, np.full(len(first), np.nan))
        chain = _Backwards(self.chains, beta)
        later = np.flatnonzero((path >= k) & (path < 3 * k))
        steps = np.ones(len(path))
        steps[later] = chain.before(later, path[later])[np.arange(len(later)), path[later - 1]]
        probabilities = chain.marginals[last, path[last]] * np.multiply.reduceat(steps, first)
        return Entities(first, last, labels, np.minimum(probabilities, 1.0))

    def likely(self, beta: float, threshold: float) -> Entities:
        chain, k = _Backwards(self.chains, beta), self.chains.n_states // 4
        states = np.arange(self.chains.n_states)
        closes = (states // k == 1) | (states > 3 * k)
        last, state = np.argwhere((chain.marginals >= threshold) & closes).T
        first, label, probability = last, self._labels(state), chain.marginals[last, state]
        finished = []
        # Each ending grows leftwards. Its probability only falls, so the unlikely can be dropped.
        while True:
            done = (state < k) | (state > 3 * k)
            finished.append(Entities(first, last, label, probability).take(done))
            first, last, label, state = (x[~done] for x in (first, last, label, state))
            probability = probability[~done]
            if not len(first):
                break
            options = np.column_stack([label, 2 * k + label])
            extended = (
                np.take_along_axis(chain.before(first, state), options, 1) * probability[:, None]
            )
            kept, option = np.nonzero(extended >= threshold)
            first, last, label = first[kept] - 1, last[kept], label[kept]
            probability, state = extended[kept, option], options[kept, option]
        spans = Entities(*map(np.concatenate, zip(*finished, strict=True)))
        return spans._replace(confidence=np.minimum(spans.confidence, 1.0))

    def _labels(self, closing: Ints) -> Ints:
        k = self.chains.n_states // 4
        return np.where(closing > 3 * k, closing - 3 * k - 1, closing - k)


class _Backwards:
    """The labellings as a Markov chain that runs from the last node to the first."""

    def __init__(self, lattice: Lattice, beta: float) -> None:
        self.marginals = lattice.marginals(beta)[0]
        self._tables, self._beta = lattice.tables, beta
        self._forward = np.concatenate([sweep.forward for sweep in lattice.sweeps(beta)])

    def before(self, nodes: Ints, states: Ints) -> Floats:
        """Compute the probability of each state at the previous node, given each node's state."""
        into = self._tables[np.minimum(nodes, len(self._tables) - 1), :, states]
        scores = self._forward[nodes - 1, : into.shape[1]] + into
        weights = np.exp(self._beta * (scores - scores.max(axis=1, keepdims=True)))
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))
