"""Segments: a semi-Markov model (Sarawagi and Cohen, 2004) whose node rows are BIOES tags.

With K labels, a node's row has K states each of B, E and I, then O, and then K of S. A token
outside every span scores O, and a span of one token S. A longer span with m inner tokens scores

    B[first] + E[last] + (the sum of I over the inner tokens) + lengths[buckets[m]].

The last bucket serves every larger m too. Such spans share one recursion, as in a chain, so any
length is possible and the time is linear in the tokens. Neighbouring segments add a transition
between their labels, in which O is label K.

Each label's I, and O, are multiplied by a scale of at most 1, which keeps a long span's score the
size of a short one's. Their marginals are scaled alike, and so are still the gradient of the value.

A sum of exponentials is held as a shift and a weight, which mean ``shift + log(weight) / beta``.
Each label has its own shift, so nothing that matters underflows.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from margent._native.jit import inlined, routine
from margent._native.pointers import at
from margent._native.rows import add_row_product, add_scaled, fill, largest, scale, total, transpose
from margent._native.simd import LANES, fma, lane_sum, load, maximum, padded, splat, store
from margent._native.types import Floats, Ints, Pointer
from margent._structures.base import implements, weigh

PREFIXES = "BEIOS"

# A token's record in the work buffer has these rows, each with a lane for every label.
_SHIFT, _WEIGHT = 0, 1  # Of all that comes before a segment which starts here.
_FIRST = 2  # The shift plus B; later the marginal of B.
_INSIDE = 3  # The marginal of I.
_TOTAL = 4  # The weight of the segments that end here; later the marginal of E.
_ENDS = 5  # Those weights at one shift; or their values, if transitions are added as logarithms.
FRESH = 6  # Of the last bucket's spans that end here, the share that have only just entered it.
# The segments that end here: that of one token, and then those with 0, 1, ... inner tokens.
# Inference at a finite beta leaves their probabilities.
SINGLE, SPANS = 7, 8

# Transitions are multiplied, and not added as logarithms, if beta times their range is below this.
_MAX_SCALED_RANGE = 100.0
_DRIFT, _TINY = 1e20, 1e-300


class Segments(NamedTuple):
    """Semi-Markov chains of labelled segments.

    Potentials are the node rows, then a table: K + 1 rows of transitions, and the lengths.
    """

    offsets: Ints
    n_labels: int
    scales: Floats  # The scales of each I and of O, padded with ones.
    buckets: Ints

    @classmethod
    def of(cls, offsets: Ints, scales: Floats, reach: int) -> Self:
        """Build segments that tell lengths apart up to ``reach`` inner tokens, at least 1."""
        buckets = (2 * np.log2(np.arange(reach + 1) + 2)).astype(np.int64) - 2
        ones = np.ones(-len(scales) % LANES)
        return cls(offsets, len(scales) - 1, np.append(scales, ones), buckets)

    @property
    def n_states(self) -> int:
        return 4 * self.n_labels + 1

    @property
    def table_shape(self) -> tuple[int, int]:
        """The shape of the table of transitions and lengths, without the padding of its rows."""
        return self.n_labels + 2 + int(self.buckets[-1]), self.n_labels + 1

    def sizes(self) -> Ints:
        (rows, columns), width = self.table_shape, padded(self.n_states)
        return np.asarray((np.diff(self.offsets) - rows * padded(columns) // -width) * width)

    def best_sizes(self) -> Ints:
        return 2 * np.diff(self.offsets)

    def work_size(self) -> int:
        longest, side = int(np.diff(self.offsets).max(initial=0)), self.n_labels + 1
        return (longest * (SPANS + len(self.buckets)) + 2 * side + 6) * padded(side)

    def effort(self) -> Floats:
        side = self.n_labels + 1
        per_token = 30.0 * (len(self.buckets) + 5) + 3 * side
        return np.asarray((per_token * np.diff(self.offsets) + 30 * side) * padded(side))


class _Sweep(NamedTuple):
    """One example's sizes, its potentials, and its part of the work buffer."""

    length: int
    n_labels: int
    width: int  # Of a node's row.
    lanes: int  # Of a row of labels.
    step: int  # From one token's record to the next.
    nodes: Pointer
    table: Pointer
    records: Pointer
    labels_only: Pointer  # 0 in the lanes of labels, and -inf in the rest.
    outside_only: Pointer  # Likewise for the lane of O.
    tops: Pointer
    longest: Pointer  # Two rows, for the spans that are in the last bucket.
    ending: Pointer
    factors: Pointer  # The exponentials of the transitions, and then their transpose.


@inlined
def record_size(segments: Segments) -> int:
    """Return the length of one token's record in the work buffer."""
    size: int = (SPANS + len(segments.buckets)) * padded(segments.n_labels + 1)
    return size


@implements(Segments)
def _infer(
    segments: Segments,
    example: int,
    potentials: Pointer,
    beta: float,
    marginals: Pointer,
    work: Pointer,
) -> float:
    length, k = segments.offsets[example + 1] - segments.offsets[example], segments.n_labels
    width, lanes, step = padded(4 * k + 1), padded(k + 1), record_size(segments)
    table, rest = at(potentials, length * width), at(work, length * step)
    masks = (rest, at(rest, lanes))
    rows = (at(rest, 2 * lanes), at(rest, 3 * lanes), at(rest, 5 * lanes), at(rest, 6 * lanes))
    sweep = _Sweep(length, k, width, lanes, step, potentials, table, work, *masks, *rows)
    for j in range(lanes):
        sweep.labels_only[j] = 0.0 if j < k else -math.inf
        sweep.outside_only[j] = 0.0 if j == k else -math.inf

    highest, lowest = largest(table, (k + 1) * lanes), splat(-math.inf)
    for j in range(0, (k + 1) * lanes, LANES):
        lowest = maximum(splat(0.0) - load(table, j), lowest)
    store(sweep.tops, 0, lowest)
    scaled = beta * (highest + largest(sweep.tops, LANES)) < _MAX_SCALED_RANGE
    for j in range(0, (k + 1) * lanes if scaled else 0, LANES):
        store(sweep.factors, j, weigh(load(table, j), splat(highest), beta))

    value = _forward(segments, sweep, beta, scaled, highest)
    if value > -math.inf:
        n_cells = (k + 2 + segments.buckets[len(segments.buckets) - 1]) * lanes
        fill(marginals, (length - n_cells // -width) * width, 0.0)
        if beta < math.inf:
            _backward(segments, sweep, beta, scaled, marginals)
        else:
            _backtrack(segments, sweep, marginals)
    return value


@routine
def _forward(segments: Segments, sweep: _Sweep, beta: float, scaled: bool, highest: float) -> float:
    lanes, tops = sweep.lanes, sweep.tops
    fill(at(sweep.records, _SHIFT * lanes), lanes, 0.0)
    fill(at(sweep.records, _WEIGHT * lanes), lanes, 1.0)
    fill(sweep.longest, lanes, -math.inf)
    fill(at(sweep.longest, lanes), lanes, 0.0)
    top = norm = 0.0
    for t in range(sweep.length):
        for j in range(0, lanes, LANES):
            _end_segments(segments, sweep, t, j, beta)
        record, top = at(sweep.records, t * sweep.step), largest(tops, lanes)
        ends, ahead = at(record, _ENDS * lanes), at(record, sweep.step)
        last = t == sweep.length - 1
        if beta == math.inf or not (scaled or last):
            for i in range(sweep.n_labels + 1):
                weight = record[_TOTAL * lanes + i] if beta < math.inf else 1.0
                ends[i] = tops[i] + math.log(weight) / beta if weight > 0.0 else -math.inf
            if not last:
                _add_transitions(sweep, ends, beta, ahead)
            continue
        for j in range(0, lanes, LANES):
            shares = weigh(load(tops, j), splat(top), beta)
            store(ends, j, load(record, _TOTAL * lanes + j) * shares)
        norm = total(ends, lanes)
        if norm > 0.0 and (last or not 1 / _DRIFT < norm < _DRIFT):
            scale(ends, ends, lanes, 1.0 / norm)
            top += math.log(norm) / beta
        if not last:
            fill(at(ahead, _SHIFT * lanes), lanes, top + highest)
            weights = at(ahead, _WEIGHT * lanes)
            fill(weights, lanes, 0.0)
            add_row_product(weights, ends, 1, sweep.factors, sweep.n_labels + 1, lanes)
    return top


@inlined
def _end_segments(segments: Segments, sweep: _Sweep, t: int, j: int, beta: float) -> None:
    """Weigh every segment that ends at token t, for the vector of labels that starts at j."""
    k, width, lanes, step = sweep.n_labels, sweep.width, sweep.lanes, sweep.step
    record, row = at(sweep.records, t * step + j), at(sweep.nodes, t * width + j)
    lengths, reach = at(sweep.table, (k + 1) * lanes + j), len(segments.buckets) - 1
    shift, labels_only = load(record, _SHIFT * lanes), load(sweep.labels_only, j)
    store(record, _FIRST * lanes, shift + (load(row, 0) + labels_only))
    scales = load(segments.scales, j)
    outside = fma(scales, sweep.nodes[t * width + 3 * k], load(sweep.outside_only, j))
    top = shift + maximum(load(row, 3 * k + 1) + labels_only, outside)
    store(record, SINGLE * lanes, top)

    closing, inner, count = load(row, k), splat(0.0), min(t, reach + 1)
    for m in range(count):
        if m:
            inner = inner + load(row, 2 * k - m * width)
        score = fma(scales, inner, load(record, _FIRST * lanes - (m + 1) * step))
        if m == reach:
            grown = fma(scales, load(row, 2 * k - width), load(sweep.longest, j))
            best = maximum(score, grown)
            if beta < math.inf:
                fresh = load(record, _WEIGHT * lanes - (m + 1) * step) * weigh(score, best, beta)
                weight = fma(load(sweep.longest, lanes + j), weigh(grown, best, beta), fresh)
                store(sweep.longest, lanes + j, weight)
                store(record, FRESH * lanes, fresh / maximum(weight, _TINY))
            else:
                store(record, FRESH * lanes, score - best)
            store(sweep.longest, j, best)
            score = best
        score = score + (closing + load(lengths, segments.buckets[m] * lanes))
        store(record, (SPANS + m) * lanes, score)
        top = maximum(score, top)
    store(sweep.tops, j, top)
    if beta == math.inf:
        return

    sums = load(record, _WEIGHT * lanes) * weigh(load(record, SINGLE * lanes), top, beta)
    store(record, SINGLE * lanes, sums)
    for m in range(count):
        source = at(record, _WEIGHT * lanes - (m + 1) * step)
        weight = load(source if m < reach else at(sweep.longest, lanes + j), 0)
        weight = weight * weigh(load(record, (SPANS + m) * lanes), top, beta)
        store(record, (SPANS + m) * lanes, weight)
        sums = sums + weight
    store(record, _TOTAL * lanes, sums)


@routine
def _add_transitions(sweep: _Sweep, ends: Pointer, beta: float, ahead: Pointer) -> None:
    """Give the next record, ``ahead``, its shifts and weights, from the values of the ends."""
    lanes = sweep.lanes
    for j in range(0, lanes, LANES):
        shift, weight = splat(-math.inf), splat(0.0)
        for i in range(sweep.n_labels + 1):
            shift = maximum(load(sweep.table, i * lanes + j) + ends[i], shift)
        for i in range(sweep.n_labels + 1 if beta < math.inf else 0):
            weight = weight + weigh(load(sweep.table, i * lanes + j) + ends[i], shift, beta)
        store(ahead, _SHIFT * lanes + j, shift)
        store(ahead, _WEIGHT * lanes + j, weight)


@routine
def _backward(
    segments: Segments, sweep: _Sweep, beta: float, scaled: bool, marginals: Pointer
) -> None:
    k, width, lanes, step = sweep.n_labels, sweep.width, sweep.lanes, sweep.step
    pairs, ending, ratios = at(marginals, sweep.length * width), sweep.ending, sweep.tops
    transposed = at(sweep.factors, (k + 1) * lanes)
    if scaled:
        transpose(transposed, sweep.factors, k + 1, lanes)
    for t in range(sweep.length):
        fill(at(sweep.records, t * step + _FIRST * lanes), 2 * lanes, 0.0)
    fill(sweep.longest, lanes, 0.0)

    for t in range(sweep.length - 1, -1, -1):
        ends, ahead = (
            at(sweep.records, t * step + _ENDS * lanes),
            at(sweep.records, (t + 1) * step),
        )
        if t == sweep.length - 1:
            scale(ending, ends, lanes, 1.0)
        else:
            for j in range(0, lanes, LANES):
                opening = load(ahead, _FIRST * lanes + j) + load(ahead, SINGLE * lanes + j)
                store(ratios, j, opening / maximum(load(ahead, _WEIGHT * lanes + j), _TINY))
            fill(ending, lanes, 0.0)
            if scaled:
                add_row_product(ending, ratios, 1, transposed, k + 1, lanes)
                for j in range(0, lanes, LANES):
                    store(ending, j, load(ending, j) * load(ends, j))
                for i in range(k + 1):
                    add_scaled(at(pairs, i * lanes), ratios, lanes, ends[i])
            for i in range(0 if scaled else k + 1):
                for j in range(0, lanes, LANES):
                    scores = load(sweep.table, i * lanes + j) + ends[i]
                    shares = weigh(scores, load(ahead, _SHIFT * lanes + j), beta) * load(ratios, j)
                    store(pairs, i * lanes + j, load(pairs, i * lanes + j) + shares)
                    ending[i] += lane_sum(shares)
        for j in range(0, lanes, LANES):
            _segment_marginals(segments, sweep, t, j, at(pairs, (k + 1) * lanes + j))
    for j in range(0, (k + 1) * lanes if scaled else 0, LANES):
        store(pairs, j, load(pairs, j) * load(sweep.factors, j))

    # A block's spare lanes write zeros over what follows it, so the order matters.
    corner = load(pairs, 0)
    for t in range(sweep.length):
        record, row = at(sweep.records, t * step), at(marginals, t * width)
        outside, record[SINGLE * lanes + k] = record[SINGLE * lanes + k], 0.0
        scale(row, at(record, _FIRST * lanes), lanes, 1.0)
        scale(at(row, k), at(record, _TOTAL * lanes), lanes, 1.0)
        for j in range(0, lanes, LANES):
            store(row, 2 * k + j, load(segments.scales, j) * load(record, _INSIDE * lanes + j))
        row[3 * k] = segments.scales[k] * outside
        scale(at(row, 3 * k + 1), at(record, SINGLE * lanes), lanes, 1.0)
    store(pairs, 0, corner)


@inlined
def _segment_marginals(segments: Segments, sweep: _Sweep, t: int, j: int, lengths: Pointer) -> None:
    """Turn the weights of the segments that end at token t into probabilities, and count them."""
    lanes, step, reach = sweep.lanes, sweep.step, len(segments.buckets) - 1
    record = at(sweep.records, t * step + j)
    factor = load(sweep.ending, j) / maximum(load(record, _TOTAL * lanes), _TINY)
    store(record, SINGLE * lanes, factor * load(record, SINGLE * lanes))
    closed = inner = splat(0.0)
    for m in range(min(t - 1, reach), -1, -1):
        share, cell = factor * load(record, (SPANS + m) * lanes), segments.buckets[m] * lanes
        store(record, (SPANS + m) * lanes, share)
        store(lengths, cell, load(lengths, cell) + share)
        closed = closed + share
        if m == reach:
            longest = share + load(sweep.longest, j)
            share = longest * load(record, FRESH * lanes)
            older, before = longest - share, at(record, _INSIDE * lanes - step)
            store(sweep.longest, j, older)
            store(before, 0, load(before, 0) + older)
        first = at(record, _FIRST * lanes - (m + 1) * step)
        store(first, 0, load(first, 0) + share)
        if m:
            inner, inside = inner + share, _INSIDE * lanes - m * step
            store(record, inside, load(record, inside) + inner)
    store(record, _TOTAL * lanes, closed)


@routine
def _backtrack(segments: Segments, sweep: _Sweep, marginals: Pointer) -> None:
    """Mark one best labelling. Ties go to O, and then to the shorter span."""
    k, width, lanes, step = sweep.n_labels, sweep.width, sweep.lanes, sweep.step
    table, reach = at(marginals, sweep.length * width), len(segments.buckets) - 1
    t, next_label = sweep.length - 1, -1
    while t >= 0:
        record, label, best = at(sweep.records, t * step), k, -math.inf
        for i in range(k, -1, -1):
            score = record[_ENDS * lanes + i]
            score += sweep.table[i * lanes + next_label] if next_label >= 0 else 0.0
            if score > best:
                label, best = i, score
        if next_label >= 0:
            table[label * lanes + next_label] += 1.0
        m = -1
        for other in range(min(t, reach + 1)):
            if record[(SPANS + other) * lanes + label] > record[(SPANS + m) * lanes + label]:
                m = other
        first = t - m - 1
        while m == reach and sweep.records[(first + m + 1) * step + FRESH * lanes + label] < 0.0:
            first -= 1
        if label == k:
            marginals[t * width + 3 * k] = segments.scales[k]
        elif m < 0:
            marginals[t * width + 3 * k + 1 + label] = 1.0
        else:
            marginals[first * width + label] = marginals[t * width + k + label] = 1.0
            table[(k + 1 + segments.buckets[m]) * lanes + label] += 1.0
            for inner in range(first + 1, t):
                marginals[inner * width + 2 * k + label] = segments.scales[label]
        t, next_label = first - 1, label
