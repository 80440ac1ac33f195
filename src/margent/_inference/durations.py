"""Chains whose runs have a shortest length, apart from the first and the last of each sample.

A run is *full* once it is long enough to end. With soft the tempered maximum and ``opening[t, j]``
the score of the shortest run of j from t, cut off at the sample's end,

    begun[t, j] = opening[t, j] + later[t + shortest - 1, j]
    later[t, i] = soft(table[i, i] + nodes[t + 1, i] + later[t + 1, i],
                       soft over j != i of (table[i, j] + begun[t + 1, j]))

are the scores of all that follows when a run begins, and when it is full. The forward recursion is
their mirror image. Time is O(length states^2), whatever the shortest length.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from margent._inference.lattice import Lattice
from margent._native.jit import inlined, kernel
from margent._native.memory import require_memory
from margent._native.types import Bools, Floats, Ints


def with_min_duration(lattice: Lattice, min_duration: int) -> "Lattice | MinDurationLattice":
    """Remove the paths with a run shorter than ``min_duration`` from a lattice of one table."""
    return lattice if min_duration <= 1 else MinDurationLattice(lattice, min_duration)


@dataclasses.dataclass(frozen=True, eq=False)
class MinDurationLattice:
    """A `Lattice` without the paths that have a run shorter than ``min_duration``."""

    plain: Lattice
    min_duration: int

    @property
    def offsets(self) -> Ints:
        return self.plain.offsets

    @property
    def nodes(self) -> Floats:
        return self.plain.nodes

    def restricted(self, allowed: Bools | None) -> Self:
        return dataclasses.replace(self, plain=self.plain.restricted(allowed))

    def spread(self) -> float:
        return self.plain.spread()

    def states(self) -> Ints:
        runs = self._runs(math.inf)
        return runs.path(np.zeros_like(runs.nodes))

    def values(self, beta: float, *, upper: bool = False) -> Floats:
        return self._runs(beta).values

    def marginals(self, beta: float) -> tuple[Floats, Floats]:
        return self.expectations(beta)[:2]

    def expectations(self, beta: float) -> tuple[Floats, Floats, Floats]:
        """Compute the marginals, values and expected transition counts, for a finite beta."""
        runs = self._runs(beta)
        _, probabilities, pairs = runs.forward()
        return probabilities, runs.values, pairs

    def dead_end(self) -> tuple[int, int] | None:
        """Find the first sample with no labelling, and its first item that no path reaches."""
        for sample in np.flatnonzero(self.values(math.inf) == -math.inf).tolist():
            nodes = self.nodes[self.offsets[sample] : self.offsets[sample + 1]]
            low, high = 0, len(nodes)
            while high - low > 1:
                middle = (low + high) // 2
                prefix = Lattice(np.array([0, middle]), nodes[:middle], self.plain.tables)
                dead = (
                    MinDurationLattice(prefix, self.min_duration).values(math.inf)[0] == -math.inf
                )
                low, high = (low, middle) if dead else (middle, high)
            return sample, low
        return None

    def sweeps(self, beta: float) -> Iterator["MinDurationSweep"]:
        for start, stop in itertools.pairwise(self.offsets.tolist()):
            one = Lattice(np.array([0, stop - start]), self.nodes[start:stop], self.plain.tables)
            yield MinDurationSweep(MinDurationLattice(one, self.min_duration), beta)

    def _runs(self, beta: float) -> "_Runs":
        k, offsets, soft = self.plain.n_states, self.offsets, beta < math.inf
        # Rows are shifted to a maximum of 0, so that long sums keep their precision.
        maxima = np.nan_to_num(self.nodes[:, :k].max(axis=1), neginf=0.0)
        factor = beta if soft else 1.0
        nodes = factor * (self.nodes[:, :k] - maxima[:, None])
        table = np.ascontiguousarray(factor * self.plain.tables[0, :, :k])
        opening, begun, later = (np.empty_like(nodes) for _ in range(3))
        totals, min_duration = np.zeros(len(offsets) - 1), min(self.min_duration, len(nodes) + 2)
        _backward(offsets, nodes, table, min_duration, soft, opening, begun, later, totals)
        samples = np.arange(len(totals)).repeat(np.diff(offsets))
        values = totals / factor + np.bincount(samples, maxima, len(totals))
        return _Runs(offsets, nodes, table, min_duration, opening, begun, later, totals, values)


class _Runs(NamedTuple):
    """The backward scores, times beta if that is finite."""

    offsets: Ints
    nodes: Floats
    table: Floats
    min_duration: int
    opening: Floats
    begun: Floats
    later: Floats
    totals: Floats
    values: Floats

    def path(self, noise: Floats) -> Ints:
        """Return the best path; or with Gumbel noise, a draw."""
        out = np.zeros(len(self.nodes), np.int64)
        _walk(*self[:4], self.begun, self.later, noise, out)
        return out

    def forward(self) -> tuple[Floats, Floats, Floats]:
        """Compute the scores of all before each run's start, the marginals and the pair counts."""
        before, probabilities, full = (np.zeros_like(self.nodes) for _ in range(3))
        pairs = np.zeros_like(self.table)
        _forward(*self[:8], before, full, probabilities, pairs)
        return before, probabilities, pairs


class MinDurationSweep:
    """The `Sweep` of one sample of a `MinDurationLattice`."""

    def __init__(self, sample: MinDurationLattice, beta: float) -> None:
        self._sample, self._runs = sample, sample._runs(beta)
        self._before = self._runs.forward()[0] if beta < math.inf else np.empty((0, 0))

    def best_paths(self, count: int) -> list[tuple[Ints, float]]:
        """Find the best paths, in the chain that has a state for each age of a run."""
        plain, ages = self._sample.plain, self._runs.min_duration
        k, side = plain.n_states, plain.n_states * ages
        remedy = "Use a smaller min_duration, or shorter sequences."
        require_memory(48 * side * (len(plain.nodes) + side), "the best paths", remedy)
        states, full = np.arange(side), np.arange(side) % ages == ages - 1
        legal = np.equal.outer(states + ~full, states)
        legal |= np.outer(full, states % ages == 0) & np.not_equal.outer(*[states // ages] * 2)
        steps = plain.tables[0, :, :k].repeat(ages, axis=0).repeat(ages, axis=1)
        nodes = plain.nodes[:, :k].repeat(ages, axis=1)
        nodes[:1, ~full] = -np.inf
        [sweep] = Lattice.of(plain.offsets, nodes, np.where(legal, steps, -np.inf)).sweeps(math.inf)
        return [(path // ages, score) for path, score in sweep.best_paths(count)]

    def draw(self, count: int, rng: np.random.Generator) -> Ints:
        runs = self._runs
        return np.array([runs.path(rng.gumbel(size=runs.nodes.shape)) for _ in range(count)])

    def span_probability(
        self, marginals: Floats, start: int, stop: int, members: Bools, joins: Bools
    ) -> float:
        """Compute the probability of a long enough run in the one state of ``members``."""
        runs, j = self._runs, int(members.argmax())
        score = runs.nodes[start:stop, j].sum() + np.full(stop - start - 1, runs.table[j, j]).sum()
        if start:
            score += self._before[start, j]
        if stop < len(runs.nodes):
            score += np.logaddexp.reduce(
                np.where(members, -np.inf, runs.table[j] + runs.begun[stop])
            )
        return min(math.exp(score - runs.totals[0]), 1.0)


@inlined
def soft_max(a: float, b: float, soft: bool) -> float:
    high, low = max(a, b), min(a, b)
    return high + math.log1p(math.exp(low - high)) if soft and low > high - 40.0 else high


@inlined
def _open(
    nodes: Floats, table: Floats, first: int, stop: int, min_duration: int, out: Floats
) -> None:
    """Write the ``opening`` scores, which are sums over sliding windows.

    Each window is the end of one block and the start of the next, so nothing is subtracted.
    """
    for block in range(first, stop, min_duration):
        end = min(block + min_duration, stop)
        for j in range(len(table)):
            tail = head = 0.0
            for t in range(end - 1, block - 1, -1):
                out[t, j] = tail = nodes[t, j] + (tail + table[j, j] if t < end - 1 else 0.0)
            for t in range(block + 1, end):
                if t + min_duration <= stop:
                    head += table[j, j] + nodes[t + min_duration - 1, j]
                out[t, j] += head


@kernel
def _backward(
    offsets: Ints,
    nodes: Floats,
    table: Floats,
    min_duration: int,
    soft: bool,
    opening: Floats,
    begun: Floats,
    later: Floats,
    totals: Floats,
) -> None:
    for n in range(len(totals)):
        first, stop = offsets[n], offsets[n + 1]
        _open(nodes, table, first, stop, min_duration, opening)
        for t in range(stop - 1, first - 1, -1):
            for i in range(len(table)):
                score = 0.0
                if t + 1 < stop:
                    score = table[i, i] + nodes[t + 1, i] + later[t + 1, i]
                    for j in range(len(table)):
                        if j != i:
                            score = soft_max(score, table[i, j] + begun[t + 1, j], soft)
                later[t, i] = score
                begun[t, i] = opening[t, i] + later[min(t + min_duration, stop) - 1, i]
        if stop > first:
            totals[n] = -math.inf
            for j in range(len(table)):
                totals[n] = soft_max(totals[n], nodes[first, j] + later[first, j], soft)


@kernel
def _forward(
    offsets: Ints,
    nodes: Floats,
    table: Floats,
    min_duration: int,
    opening: Floats,
    begun: Floats,
    later: Floats,
    totals: Floats,
    before: Floats,
    full: Floats,
    probabilities: Floats,
    pairs: Floats,
) -> None:
    for n in range(len(totals)):
        first, stop, total = offsets[n], offsets[n + 1], totals[n]
        for t in range(first, stop if total > -math.inf else first):
            start = t - min_duration + 1
            for j in range(len(table)):
                before[t, j], full[t, j] = -math.inf, nodes[t, j]
                if t == first:
                    continue
                for i in range(len(table)):
                    if i != j:
                        step = full[t - 1, i] + table[i, j]
                        before[t, j] = soft_max(before[t, j], step, True)
                        entering = math.exp(step + begun[t, j] - total)
                        pairs[i, j] += entering
                        pairs[j, j] -= entering
                        probabilities[t, j] += entering
                # So far a row of probabilities has only the runs that are not full.
                full[t, j] += full[t - 1, j] + table[j, j]
                probabilities[t, j] += probabilities[t - 1, j]
                if start > first:
                    full[t, j] = soft_max(full[t, j], before[start, j] + opening[start, j], True)
                    probabilities[t, j] -= math.exp(before[start, j] + begun[start, j] - total)
        for t in range(first, stop if total > -math.inf else first):
            row = 0.0
            for j in range(len(table)):
                short = max(probabilities[t, j], 0.0) if nodes[t, j] > -math.inf else 0.0
                probabilities[t, j] = short + math.exp(full[t, j] + later[t, j] - total)
                row += probabilities[t, j]
            for j in range(len(table)):
                probabilities[t, j] /= row
                if t > first:
                    pairs[j, j] += probabilities[t, j]


@kernel
def _walk(
    offsets: Ints,
    nodes: Floats,
    table: Floats,
    min_duration: int,
    begun: Floats,
    later: Floats,
    noise: Floats,
    path: Ints,
) -> None:
    for n in range(len(offsets) - 1):
        state, held = 0, 0
        for t in range(offsets[n], offsets[n + 1]):
            if held == 0:
                winner, best = state, -math.inf
                for j in range(len(table)):
                    score = nodes[t, j] + later[t, j]
                    if t > offsets[n]:
                        score = table[state, j] + (score if j == state else begun[t, j])
                    if score + noise[t, j] > best:
                        winner, best = j, score + noise[t, j]
                held = min_duration if t > offsets[n] and winner != state else 1
                state = winner
            path[t], held = state, held - 1
