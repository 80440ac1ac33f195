"""The potentials of `Segments` for some samples, and the spans in them."""

import dataclasses
import itertools
import math
from typing import Self

import numpy as np

from margent._inference.entities import Entities
from margent._inference.potentials import Packed, restricted, spread_of
from margent._native.jit import inlined, kernel
from margent._native.memory import aligned_zeros
from margent._native.pointers import at
from margent._native.rows import scale
from margent._native.simd import padded
from margent._native.types import Bools, Floats, Ints, Pointer
from margent._structures.base import infer
from margent._structures.segments import FRESH, SINGLE, SPANS, Segments, record_size


@dataclasses.dataclass(frozen=True, eq=False)
class SegmentLattice:
    """An `EntityLattice` whose samples share one table."""

    structure: Segments
    nodes: Floats  # (n_nodes, width)
    table: Floats  # With padded rows.

    @property
    def offsets(self) -> Ints:
        return self.structure.offsets

    def restricted(self, allowed: Bools | None) -> Self:
        if allowed is None:
            return self
        return dataclasses.replace(self, nodes=restricted(self.nodes, allowed))

    def states(self) -> Ints:
        return self._packed().states()

    def values(self, beta: float, *, upper: bool = False) -> Floats:
        return self._packed().values(beta)

    def spread(self) -> float:
        return spread_of(self.nodes, self.table)

    def marginals(self, beta: float) -> tuple[Floats, Floats]:
        scaled, values = self._packed().marginals(beta)
        return scaled / self.scales(), values

    def scales(self) -> Floats:
        k = self.structure.n_labels
        return np.concatenate([np.ones(2 * k), self.structure.scales[: k + 1], np.ones(k)])

    def best(self, beta: float) -> Entities:
        return self._search(beta, 0.0)

    def likely(self, beta: float, threshold: float) -> Entities:
        return self._search(beta, threshold)

    def score(self, path: Ints, start: int, stop: int) -> float:
        k, buckets, states = self.structure.n_labels, self.structure.buckets, path[start:stop]
        total = self.nodes[np.arange(start, stop), states] @ self.scales()[states]
        firsts, lasts = (np.flatnonzero(states // k == block) for block in (0, 1))
        rows = k + 1 + buckets[np.minimum(lasts - firsts - 1, len(buckets) - 1)]
        total += self.table[rows, states[firsts]].sum()
        sample = np.searchsorted(self.offsets, start, "right")
        around = path[
            max(start - 1, self.offsets[sample - 1]) : min(stop + 1, self.offsets[sample])
        ]
        labels = [*range(k)] * 3 + [k, *range(k)]
        for before, after in itertools.pairwise(around.tolist()):
            if after < k or after >= 3 * k:
                total += self.table[labels[before], labels[after]]
        return float(total)

    def _packed(self) -> Packed:
        table = np.pad(self.table.ravel(), (0, -self.table.size % self.nodes.shape[1]))
        return Packed(self.structure, self.nodes, np.tile(table, len(self.offsets) - 1))

    def _search(self, beta: float, threshold: float) -> Entities:
        structure, capacity = self.structure, len(self.nodes)
        size = int(structure.sizes().max(initial=0))
        buffers = aligned_zeros(size), aligned_zeros(size), aligned_zeros(structure.work_size())
        while True:
            spans, probabilities = np.empty((capacity, 3), np.int64), np.empty(capacity)
            inputs = (structure, self.nodes, self.table, beta, threshold)
            count = _find(*inputs, *buffers, spans, probabilities)
            if count <= capacity:
                first, last, label = spans[:count].T
                return Entities(first, last, label, np.minimum(probabilities[:count], 1.0))
            capacity = count


@kernel
def _find(
    segments: Segments,
    nodes: Floats,
    table: Floats,
    beta: float,
    threshold: float,
    potentials: Floats,
    marginals: Floats,
    work: Floats,
    spans: Ints,
    probabilities: Floats,
) -> int:
    """Count the likely spans, or with a threshold of 0 the best, and write those that fit."""
    count, width = 0, nodes.shape[1]
    scores, marks, records = at(potentials, 0), at(marginals, 0), at(work, 0)
    for n in range(len(segments.offsets) - 1):
        start, before = segments.offsets[n], count
        length = segments.offsets[n + 1] - start
        if not length:
            continue
        scale(scores, at(nodes, start * width), length * width, 1.0)
        scale(at(scores, length * width), at(table, 0), table.size, 1.0)
        infer(segments, n, scores, beta if threshold else math.inf, marks, records)
        if threshold:
            count = _likely(
                segments, records, start, length, threshold, spans, probabilities, count
            )
            continue
        count = _marked(segments.n_labels, marks, start, length, spans, count)
        if count > before and beta < math.inf:
            infer(segments, n, scores, beta, marks, records)
        for i in range(before, count):
            first, last, label = spans[i, 0] - start, spans[i, 1] - start, spans[i, 2]
            probabilities[i] = (
                _probability(segments, records, first, last, label) if beta < math.inf else math.nan
            )
    return count


@inlined
def _marked(k: int, marks: Pointer, start: int, length: int, spans: Ints, count: int) -> int:
    """Add the spans of the labelling whose marginals are ``marks``."""
    width, t = padded(4 * k + 1), 0
    while t < length:
        if not marks[t * width + 3 * k]:
            first, label = t, 0
            while (
                label < k - 1
                and not marks[t * width + label] + marks[t * width + 3 * k + 1 + label]
            ):
                label += 1
            if marks[t * width + label]:
                while not marks[t * width + k + label]:
                    t += 1
            spans[count, 0], spans[count, 1], spans[count, 2] = start + first, start + t, label
            count += 1
        t += 1
    return count


@inlined
def _probability(segments: Segments, records: Pointer, first: int, last: int, label: int) -> float:
    """Compute the probability of one span, from the records that inference left."""
    lanes, step = padded(segments.n_labels + 1), record_size(segments)
    reach, inner = len(segments.buckets) - 1, last - first - 1
    probability: float = records[last * step + (SPANS + min(inner, reach)) * lanes + label]
    for t in range(first + reach + 1, last + 1):
        fresh = records[t * step + FRESH * lanes + label]
        probability *= fresh if t == first + reach + 1 else 1.0 - fresh
    return probability


@inlined
def _likely(
    segments: Segments,
    records: Pointer,
    start: int,
    length: int,
    threshold: float,
    spans: Ints,
    probabilities: Floats,
    count: int,
) -> int:
    """Add each span whose probability reaches the threshold."""
    lanes, step = padded(segments.n_labels + 1), record_size(segments)
    reach = len(segments.buckets) - 1
    for last in range(length):
        for label in range(segments.n_labels):
            record, longer = at(records, last * step + label), 1.0
            for inner in range(-1, last):
                probability = record[(SINGLE + 1 + min(inner, reach)) * lanes]
                if inner >= reach:
                    if probability * longer < threshold:
                        break
                    fresh = record[FRESH * lanes - (inner - reach) * step]
                    probability, longer = probability * longer * fresh, longer * (1.0 - fresh)
                if probability >= threshold:
                    if count < len(probabilities):
                        spans[count, 0], spans[count, 1] = start + last - inner - 1, start + last
                        spans[count, 2], probabilities[count] = label, probability
                    count += 1
    return count
