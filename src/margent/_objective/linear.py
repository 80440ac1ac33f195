"""The linear map J from weights to one example's potentials, and its transpose.

A feature owns a run of weights, and adds them, times its value, to the potentials of each node
or table where it is active. A feature with many weights stores a whole row, with a bit mask for
the ones that exist; a feature with few stores a list, with the cell that each one feeds.
"""

from typing import NamedTuple

from margent._native.jit import inlined, routine
from margent._native.pointers import at, prefetch
from margent._native.rows import add_product, fill
from margent._native.simd import LANES, fma, lane_sum, load, masked, maximum, minimum, splat, store
from margent._native.types import Bytes, Floats, Ints, Offsets, Pointer, Vector

LOOK_AHEAD = 16
# Spare rows at the end of `LinearMap.entries`, so that looking ahead needs no test.
SPARE_ENTRIES = LOOK_AHEAD


class LinearMap(NamedTuple):
    """J for every example. The weights start with one row for each dense feature."""

    offsets: Ints  # The nodes of each example.
    width: int  # The length of a node's row.
    dense: Floats  # (n_nodes, n_dense)
    bounds: Ints  # Example n's row entries start at bounds[2n], and its list entries at [2n + 1].
    entries: Offsets  # (first weight, first potential, count); a feature's entries are adjacent.
    values: Floats  # One per entry, or empty when all are 1.
    masks: Bytes  # One per vector of weights.
    cells: Offsets  # One per weight; used for those in lists.


@inlined
def _value(linear: LinearMap, entry: int) -> float:
    return linear.values[entry] if len(linear.values) else 1.0


@inlined
def _shrink(weights: Vector, threshold: float) -> Vector:
    if threshold == 0.0:
        return weights
    return weights - minimum(maximum(weights, splat(-threshold)), splat(threshold))


@routine
def add_potentials(
    linear: LinearMap,
    example: int,
    weights: Pointer,
    threshold: float,
    out: Pointer,
    spare: Pointer,
) -> None:
    """out += J soft_threshold(weights). ``spare`` can hold the dense features' weights."""
    width, n_dense = linear.width, linear.dense.shape[1]
    if n_dense:
        first, stop = linear.offsets[example], linear.offsets[example + 1]
        rows = weights
        if threshold:
            rows = spare
            for i in range(0, n_dense * width, LANES):
                store(rows, i, _shrink(load(weights, i), threshold))
        inputs = at(linear.dense, first * n_dense)
        add_product(out, inputs, n_dense, 1, rows, stop - first, n_dense, width)

    bounds, cells = at(linear.bounds, 2 * example), at(linear.cells, 0)
    for e in range(bounds[0], bounds[1]):
        entry = at(linear.entries, 3 * e)
        row, target = at(weights, entry[0]), at(out, entry[1])
        upcoming = at(weights, entry[3 * LOOK_AHEAD])
        value = splat(_value(linear, e))
        for j in range(0, entry[2], LANES):
            prefetch(upcoming, j)
            store(target, j, fma(value, _shrink(load(row, j), threshold), load(target, j)))
    for e in range(bounds[1], bounds[2]):
        entry = at(linear.entries, 3 * e)
        prefetch(weights, entry[3 * LOOK_AHEAD])
        prefetch(cells, entry[3 * LOOK_AHEAD])
        target, factor = at(out, entry[1]), _value(linear, e)
        for slot in range(entry[0], entry[0] + entry[2]):
            weight = weights[slot]
            target[cells[slot]] += factor * (weight - min(max(weight, -threshold), threshold))


@routine
def prepare_transpose(linear: LinearMap, example: int, vector: Pointer, spare: Pointer) -> None:
    """Compute the dense features' part of J' vector, and leave it in ``spare``."""
    width, n_dense = linear.width, linear.dense.shape[1]
    if n_dense:
        first, stop = linear.offsets[example], linear.offsets[example + 1]
        fill(spare, n_dense * width, 0.0)
        inputs = at(linear.dense, first * n_dense)
        add_product(spare, inputs, 1, n_dense, vector, n_dense, stop - first, width)


@routine
def transpose_norm(linear: LinearMap, example: int, vector: Pointer, spare: Pointer) -> float:
    """Return |J' vector|^2, after `prepare_transpose`."""
    squares = splat(0.0)
    masks = at(linear.masks, 0)
    for i in range(linear.dense.shape[1] * linear.width // LANES):
        part = masked(masks, i, load(spare, i * LANES))
        squares = fma(part, part, squares)

    bounds, entries = at(linear.bounds, 2 * example), at(linear.entries, 0)
    list_squares = 0.0
    e = bounds[0]
    while e < bounds[2]:
        slot, count = entries[3 * e], entries[3 * e + 2]
        stop = e + 1
        while stop < bounds[2] and entries[3 * stop] == slot:
            stop += 1
        if e < bounds[1]:
            # A sum per feature keeps the additions of different features independent.
            partial = splat(0.0)
            for j in range(0, count, LANES):
                part = splat(_value(linear, e)) * load(vector, entries[3 * e + 1] + j)
                for k in range(e + 1, stop):
                    part = fma(splat(_value(linear, k)), load(vector, entries[3 * k + 1] + j), part)
                partial = fma(masked(masks, (slot + j) >> 3, part), part, partial)
            squares = squares + partial
        else:
            for j in range(slot, slot + count):
                column = at(vector, linear.cells[j])
                total = _value(linear, e) * column[entries[3 * e + 1]]
                for k in range(e + 1, stop):
                    total += _value(linear, k) * column[entries[3 * k + 1]]
                list_squares += total * total
        e = stop
    result: float = lane_sum(squares) + list_squares
    return result


@routine
def add_transpose(
    linear: LinearMap, example: int, vector: Pointer, spare: Pointer, factor: float, out: Pointer
) -> None:
    """out += factor J' vector, after `prepare_transpose`."""
    masks, cells = at(linear.masks, 0), at(linear.cells, 0)
    for i in range(0, linear.dense.shape[1] * linear.width, LANES):
        store(out, i, fma(splat(factor), masked(masks, i >> 3, load(spare, i)), load(out, i)))

    bounds = at(linear.bounds, 2 * example)
    for e in range(bounds[0], bounds[1]):
        entry = at(linear.entries, 3 * e)
        row, source, bits = at(out, entry[0]), at(vector, entry[1]), at(masks, entry[0] >> 3)
        value = splat(factor * _value(linear, e))
        for j in range(0, entry[2], LANES):
            store(row, j, fma(value, masked(bits, j >> 3, load(source, j)), load(row, j)))
    for e in range(bounds[1], bounds[2]):
        entry = at(linear.entries, 3 * e)
        source, scaled = at(vector, entry[1]), factor * _value(linear, e)
        for slot in range(entry[0], entry[0] + entry[2]):
            out[slot] += scaled * source[cells[slot]]
