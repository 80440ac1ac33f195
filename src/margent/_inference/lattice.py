"""The potentials of chains, and what can be inferred from them."""

import heapq
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from margent._inference.potentials import restricted, spread_of
from margent._native.memory import aligned_zeros
from margent._native.simd import padded
from margent._native.types import Bools, Floats, Ints
from margent._structures.chain import (
    Chain,
    backtrack,
    best_paths,
    forward_rows,
    node_marginals,
)

_SHORT = 100


class Lattice(NamedTuple):
    """`Potentials` whose samples share one table, which `Packed` would copy for each."""

    offsets: Ints
    nodes: Floats  # (n_nodes, width)
    tables: Floats  # (1, n_states, width) for all edges, or a table for the edge into each node.

    @classmethod
    def of(cls, offsets: Ints, scores: Floats, transitions: Floats) -> "Lattice":
        """Pad ``(n_nodes, n_states)`` scores and a square table."""
        n_states = len(transitions)
        nodes = np.full((len(scores), padded(n_states)), -np.inf)
        table = np.zeros((n_states, padded(n_states)))
        nodes[:, :n_states], table[:, :n_states] = scores, transitions
        return cls(offsets, nodes, table[None])

    @property
    def n_states(self) -> int:
        return int(self.tables.shape[1])

    def best(self) -> tuple[Ints, Floats]:
        """Return each node's state on its sample's best path, and each sample's best score."""
        paths, values = np.zeros(len(self.nodes)), np.empty(len(self.offsets) - 1)
        best_paths(*self, paths, values, self._work())
        return paths.astype(np.int64), values

    def restricted(self, allowed: Bools | None) -> "Lattice":
        return self if allowed is None else self._replace(nodes=restricted(self.nodes, allowed))

    def states(self) -> Ints:
        return self.best()[0]

    def values(self, beta: float, *, upper: bool = False) -> Floats:
        return self.marginals(beta)[1]

    def spread(self) -> float:
        return spread_of(self.nodes, self.tables)

    def marginals(self, beta: float) -> tuple[Floats, Floats]:
        """Compute each node's marginals, and each sample's log-partition over beta."""
        return self.expectations(beta)[:2]

    def expectations(self, beta: float) -> tuple[Floats, Floats, Floats]:
        """Compute `marginals`, and the expected count of each ``(from, to)`` in all samples."""
        out, values = np.zeros_like(self.nodes), np.empty(len(self.offsets) - 1)
        pairs, scratch = np.zeros_like(self.tables[0]), np.empty_like(self.tables)
        node_marginals(*self, beta, out, pairs, values, scratch, self._work())
        return out[:, : self.n_states], values, pairs[:, : self.n_states]

    def with_barrier(self, barrier: Floats) -> "Lattice":
        """Add a `Chain`'s barrier."""
        if not len(barrier):
            return self
        nodes, filled = self.nodes.copy(), np.flatnonzero(np.diff(self.offsets))
        nodes[self.offsets[filled]] += barrier[-2]
        nodes[self.offsets[filled + 1] - 1] += barrier[-1]
        return Lattice(self.offsets, nodes, self.tables + barrier[:-2])

    def reordered(self, order: Ints) -> "Lattice":
        """Return the lattice whose state k is ``order[k]``."""
        columns = np.append(order, np.arange(len(order), self.nodes.shape[1]))
        return Lattice(
            self.offsets, self.nodes.take(columns, 1), self.tables.take(order, 1).take(columns, 2)
        )

    def table_into(self, node: int) -> Floats:
        return np.asarray(self.tables[min(node, len(self.tables) - 1)])

    def score(self, path: Ints, start: int, stop: int) -> float:
        """Score the states ``path[start:stop]``, with the edges into and out of them."""
        sample = np.searchsorted(self.offsets, start, "right")
        into = range(max(start, self.offsets[sample - 1] + 1), min(stop + 1, self.offsets[sample]))
        edges = (self.table_into(t)[path[t - 1], path[t]] for t in into)
        return float(self.nodes[np.arange(start, stop), path[start:stop]].sum() + sum(edges))

    def dead_end(self) -> tuple[int, int] | None:
        """Find the first sample with no labelling, and its first item that no path reaches."""
        for sample in np.flatnonzero(self.best()[1] == -math.inf).tolist():
            open_rows = self.nodes[self.offsets[sample] : self.offsets[sample + 1]] > -math.inf
            reached = open_rows[0]
            for item, row in enumerate([*open_rows[1:], False]):
                if not reached.any():
                    return sample, item
                table = self.table_into(self.offsets[sample] + item + 1)
                reached = row & (table[reached[: self.n_states]] > -math.inf).any(axis=0)
        return None

    def sweeps(self, beta: float) -> Iterator["Sweep"]:
        """Yield each sample's forward scores."""
        forward, values = np.zeros_like(self.nodes), np.empty(len(self.offsets) - 1)
        forward_rows(*self, beta, forward, values, self._work())
        for n, (start, stop) in enumerate(itertools.pairwise(self.offsets.tolist())):
            tables = self.tables[start:stop] if len(self.tables) > 1 else self.tables
            yield Sweep(forward[start:stop], tables, beta, float(values[n]))

    def _work(self) -> Floats:
        if len(self.nodes) < _SHORT:  # Measuring and aligning would take longer than the work.
            return np.empty(2 * self.tables[0].size + 2 * self.nodes.size + self.nodes.shape[1])
        return aligned_zeros(Chain(self.offsets, self.n_states).work_size())


class Sweep(NamedTuple):
    """One sample's forward scores. Read backwards they are a Markov chain:

    p(state i at t | state j at t + 1) is proportional to exp(beta (forward[t, i] + table[i, j])).
    """

    forward: Floats  # (length, width), each row shifted to a maximum of 0.
    tables: Floats  # As in a `Lattice`.
    beta: float
    shift: float  # The sum of the shifts. At beta = inf it is the best score.

    def best_paths(self, count: int) -> list[tuple[Ints, float]]:
        """Return the best paths in order, at beta = inf.

        Going backwards, any path is a series of departures from the best predecessor, each at a
        known loss (Eppstein, 1998). A path's successors have one more departure, further back.
        """
        length, n_states = len(self.forward), self.tables.shape[1]
        if not length:
            return [(np.empty(0, np.int64), 0.0)]
        paths: list[tuple[Ints, float]] = []
        last = self.forward[-1, :n_states].tolist()
        # An entry is (loss, the path that it departs from or -1, position, state).
        heap = [(-score, -1, length - 1, k) for k, score in enumerate(last) if score > -math.inf]
        heapq.heapify(heap)
        while heap and len(paths) < count:
            loss, parent, t, state = heapq.heappop(heap)
            path = paths[parent][0].copy() if parent >= 0 else np.empty(length, np.int64)
            path[t] = state
            backtrack(self.forward, self.tables, path, t)
            scores = self.forward[:t, :n_states] + self._into(np.arange(1, t + 1), path[1 : t + 1])
            losses = scores[np.arange(t), path[:t], None] - scores
            losses[np.arange(t), path[:t]] = math.inf
            flat, needed = losses.ravel(), min(count - len(paths) - 1, losses.size)
            for j in np.argpartition(flat, needed - 1)[:needed].tolist() if needed else []:
                if flat[j] < math.inf:
                    entry = (loss + float(flat[j]), len(paths), j // n_states, j % n_states)
                    heapq.heappush(heap, entry)
            paths.append((path, float(self.shift - loss)))
        return paths

    def draw(self, count: int, rng: np.random.Generator) -> Ints:
        """Draw paths from the distribution, as ``(count, length)``."""
        length, n_states = len(self.forward), self.tables.shape[1]
        paths, onward = np.empty((count, length), np.int64), np.zeros((count, n_states))
        for t in reversed(range(length)):
            scores = self.forward[t, :n_states] + onward
            scores = self.beta * (scores - scores.max(axis=1, keepdims=True))
            paths[:, t] = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
            onward = self._into(t, paths[:, t])
        return paths

    def span_probability(
        self, marginals: Floats, start: int, stop: int, members: Bools, joins: Bools
    ) -> float:
        """Compute the probability that ``start:stop`` is one whole span, of states in ``members``.

        ``joins[i, j]`` says that state j continues the span of state i.
        """
        last = min(stop, len(marginals) - 1)
        mass = marginals[last] * (members if last < stop else 1)
        for t in range(last - 1, max(start - 2, -1), -1):
            inside = start <= t < stop - 1
            mass = (self._predecessors(t) * (joins == inside)) @ mass
            mass = mass * members if t >= start else mass
        return min(float(mass.sum()), 1.0)

    def _into(self, nodes: Any, states: Ints) -> Floats:
        """Return a row for each state: the scores of the transitions into it at its node."""
        return np.asarray(self.tables[np.minimum(nodes, len(self.tables) - 1), :, states])

    def _predecessors(self, t: int) -> Floats:
        n_states = self.tables.shape[1]
        scores = self.forward[t, :n_states, None] + self._into(t + 1, np.arange(n_states)).T
        maxima = scores.max(axis=0)
        weights = np.exp(self.beta * (scores - np.where(maxima > -math.inf, maxima, 0.0)))
        return np.asarray(weights / np.maximum(weights.sum(axis=0), 1.0))
