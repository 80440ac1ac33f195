"""A chain's `LinearMap`, arranged by node for rows that are each one vector.

A node's sum then stays in registers, and an entry takes a few instructions and a third of the
memory. The cost is that |J' vector|^2 can only be estimated. The routines work in the precision of
``zero``, a row whose type gives the width. Values that are all 1, and a threshold of 0, come as
None, so that no code is made for them.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from margent._data.sparse_rows import SparseRows
from margent._native.jit import inlined, kernel
from margent._native.pointers import at, prefetch
from margent._native.rows import add_scaled
from margent._native.simd import (
    LANES,
    fma,
    length_of,
    load_like,
    masked,
    maximum,
    minimum,
    padded,
    store,
)
from margent._native.types import Bytes, Floats, Ids, Ints, Offsets, Pointer, Singles, Vector
from margent._objective.layout import WeightLayout

_LOOK_AHEAD = 24


class ByNode(NamedTuple):
    """The sparse features and the table. An entry is a whole row of weights, or a single one."""

    offsets: Ints  # The nodes of each example.
    row_starts: Ints  # The rows of each node, in ``slots``.
    single_starts: Ints  # The single weights of each example, which come after all the rows.
    slots: Offsets  # Each entry's first weight.
    targets: Offsets  # The potential that each single weight feeds.
    masks: Bytes
    table: int  # The first weight of the table, or -1 if it is made of single weights.
    lengths: Singles  # For each node, an estimate of its features' squared length.


def by_node(layout: WeightLayout) -> tuple[ByNode, Floats | None]:
    """Arrange the map of a chain with one table by node. Return it and its entries' values."""
    offsets, width, table = layout.outline.offsets, layout.outline.width, -1
    groups: list[Any] = []
    for group, firsts, lengths in layout.placed:
        if group.size > width and (lengths == group.size).any():
            table = int(firsts[0])
        elif lengths.any():
            inputs = group.inputs or group.active.transposed(len(group.examples))
            # The last column counts a feature's occurrences in one example.
            records = np.column_stack([firsts, lengths, np.zeros_like(firsts)])
            groups.append((inputs, group.examples, group.targets, group.size, width, records))
    rows, singles = np.zeros(offsets[-1] + 1, np.int64), np.zeros(len(offsets), np.int64)
    no_slots, no_values = np.empty(0, np.uint32), np.empty(0)
    squares = np.zeros(offsets[-1], np.float32)
    out = ByNode(offsets, rows, singles, no_slots, no_slots, layout.outline.masks, table, squares)
    for source in groups:
        _arrange(source, layout.outline.cells, out, rows[1:], singles[1:], no_values)
    np.cumsum(rows, out=rows)
    singles[0] = rows[-1]
    np.cumsum(singles, out=singles)
    slots = np.zeros(singles[-1] + _LOOK_AHEAD, np.uint32)
    out = out._replace(slots=slots, targets=np.empty(singles[-1] - rows[-1], np.uint32))
    values, cursors = np.empty(singles[-1] if layout.weighted else 0), (rows.copy(), singles.copy())
    for source in groups:
        _arrange(source, layout.outline.cells, out, *cursors, values)
    return out, values if layout.weighted else None


@kernel
def _arrange(
    source: tuple[SparseRows, Ids, Ints, int, int, Offsets],
    cells: Offsets,
    out: ByNode,
    row_cursors: Ints,
    single_cursors: Ints,
    values: Floats,
) -> None:
    """Write one group's entries to ``out``. If it has no slots yet, only move the cursors."""
    inputs, examples, targets, size, width, records = source
    first_single, end, last = out.single_starts[0], 0, len(inputs.indices) - 1
    for part in range(len(examples)):
        n = examples[part]
        if len(out.slots) and part == end:
            while end < len(examples) and examples[end] == n:
                end += 1
            for j in range(inputs.indptr[part], inputs.indptr[end]):
                prefetch(records, 3 * inputs.indices[min(j + _LOOK_AHEAD, last)])
                records[inputs.indices[j], 2] = 0
            for j in range(inputs.indptr[part], inputs.indptr[end]):
                records[inputs.indices[j], 2] += not len(inputs.values) or inputs.values[j] != 0.0
        for j in range(inputs.indptr[part], inputs.indptr[part + 1]):
            record = at(records, 3 * inputs.indices[j])
            value = inputs.values[j] if len(inputs.values) else 1.0
            if value == 0.0:
                continue
            if record[1] == size:
                if len(out.slots):
                    out.slots[row_cursors[part]] = record[0]
                    # A feature that occurs k times counts k-fold if the changes at its nodes all
                    # agree, and once if they are unrelated.
                    out.lengths[part] += value * value * math.sqrt(record[2])
                if len(values):
                    values[row_cursors[part]] = value
                row_cursors[part] += 1
                continue
            cursor = single_cursors[n]
            single_cursors[n] += record[1]
            if len(out.slots) and record[1]:
                if size == width:
                    out.lengths[part] += value * value / 2  # It reaches only a few states.
                for k in range(record[1]):
                    out.slots[cursor + k] = record[0] + k
                    out.targets[cursor + k - first_single] = targets[part] + cells[record[0] + k]
                    if len(values):
                        values[cursor + k] = value


@inlined
def add_double_potentials(
    linear: ByNode,
    values: Floats | None,
    example: int,
    n_states: int,
    weights: Pointer,
    out: Pointer,
) -> None:
    """out += J weights, in doubles and for rows of any width."""
    width, first, stop = padded(n_states), linear.offsets[example], linear.offsets[example + 1]
    for node in range(first, stop):
        for e in range(linear.row_starts[node], linear.row_starts[node + 1]):
            prefetch(weights, linear.slots[e + _LOOK_AHEAD])
            row, value = at(weights, linear.slots[e]), 1.0 if values is None else values[e]
            add_scaled(at(out, (node - first) * width), row, width, value)
    if linear.table >= 0:
        add_scaled(
            at(out, (stop - first) * width), at(weights, linear.table), n_states * width, 1.0
        )
    targets = at(linear.targets, -linear.single_starts[0])
    for e in range(linear.single_starts[example], linear.single_starts[example + 1]):
        prefetch(weights, linear.slots[e + _LOOK_AHEAD])
        out[targets[e]] += weights[linear.slots[e]] * (1.0 if values is None else values[e])


@inlined
def shrink(weights: Vector, threshold: np.float32 | None) -> Vector:
    if threshold is None:
        return weights
    return weights - minimum(maximum(weights, -threshold), threshold)


@inlined
def add_potentials(
    linear: ByNode,
    values: Floats | None,
    example: int,
    n_states: int,
    weights: Pointer,
    threshold: np.float32 | None,
    out: Pointer,
    zero: Vector,
) -> None:
    """Add to the nodes' part of J soft_threshold(weights), and write the table's."""
    width, slots = length_of(zero), at(linear.slots, 0)
    for node in range(linear.offsets[example], linear.offsets[example + 1]):
        target = at(out, (node - linear.offsets[example]) * width)
        bounds = at(linear.row_starts, node)
        total = load_like(target, 0, zero)
        for e in range(bounds[0], bounds[1]):
            for j in range(0, width + width % (2 * LANES), 2 * LANES):
                prefetch(at(weights, slots[e + _LOOK_AHEAD]), min(j, width - 1))
            row = shrink(load_like(weights, slots[e], zero), threshold)
            total = total + row if values is None else fma(at(values, e)[0], row, total)
        store(target, 0, total)
    table = at(out, (linear.offsets[example + 1] - linear.offsets[example]) * width)
    for j in range(0, n_states * width, width):
        row = zero if linear.table < 0 else load_like(weights, linear.table + j, zero)
        store(table, j, shrink(row, threshold))
    targets = at(linear.targets, -linear.single_starts[0])
    for e in range(linear.single_starts[example], linear.single_starts[example + 1]):
        prefetch(weights, slots[e + _LOOK_AHEAD])
        weight = weights[slots[e]]
        if threshold is not None:
            weight -= min(max(weight, -threshold), threshold)
        out[targets[e]] += weight if values is None else weight * np.float32(at(values, e)[0])


@inlined
def add_transpose(
    linear: ByNode,
    values: Floats | None,
    example: int,
    n_states: int,
    vector: Pointer,
    factor: float | np.float32,
    out: Pointer,
    zero: Vector,
) -> None:
    """out += factor J' vector"""
    width, slots, masks = length_of(zero), at(linear.slots, 0), at(linear.masks, 0)
    for node in range(linear.offsets[example], linear.offsets[example + 1]):
        row = load_like(vector, (node - linear.offsets[example]) * width, zero) * factor
        bounds = at(linear.row_starts, node)
        for e in range(bounds[0], bounds[1]):
            slot = slots[e]
            part = masked(masks, slot >> 3, row if values is None else row * at(values, e)[0])
            store(out, slot, load_like(out, slot, zero) + part)
    table = at(vector, (linear.offsets[example + 1] - linear.offsets[example]) * width)
    for j in range(0, n_states * width * (linear.table >= 0), width):
        part = masked(masks, (linear.table + j) >> 3, load_like(table, j, zero))
        store(out, linear.table + j, fma(factor, part, load_like(out, linear.table + j, zero)))
    targets = at(linear.targets, -linear.single_starts[0])
    for e in range(linear.single_starts[example], linear.single_starts[example + 1]):
        part = factor * vector[targets[e]]
        out[slots[e]] += part if values is None else part * at(values, e)[0]


@inlined
def prefetch_entries(linear: ByNode, example: int) -> None:
    """Prefetch an example's entries, since the processor cannot foresee a random order."""
    first, stop = linear.offsets[example], linear.offsets[example + 1]
    for e in range(linear.row_starts[first], linear.row_starts[stop], 16):
        prefetch(linear.slots, e)
    for e in range(linear.single_starts[example], linear.single_starts[example + 1], 16):
        prefetch(linear.slots, e)
        prefetch(linear.targets, e - linear.single_starts[0])
