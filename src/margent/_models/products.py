"""Products of features and weights, which are most of the work of tagging."""

import math

import numpy as np

from margent._data.sparse_rows import SparseRows, offsets_of
from margent._native.jit import kernel
from margent._native.pointers import at, prefetch
from margent._native.rows import add_product
from margent._native.simd import LANES, load, splat, store
from margent._native.types import Floats, Ids, Ints

_LOOK_AHEAD = 12
_BLOCK = 32


@kernel
def add_dense(inputs: Floats, weights: Floats, out: Floats) -> None:
    """Add ``inputs @ weights`` to ``out``. BLAS's threads would compete with the caller's."""
    depth, width = weights.shape
    for first in range(0, len(out), _BLOCK):
        rows, count = at(inputs, first * depth), min(_BLOCK, len(out) - first)
        add_product(at(out, first * width), rows, depth, 1, at(weights, 0), count, depth, width)


def with_whole_rows(weights: SparseRows, width: int) -> SparseRows:
    """Give a feature with many weights all ``width`` of them, in order, for `add_sparse`."""
    counts, features = np.diff(weights.indptr), weights.row_of_entries()
    whole = counts * LANES > width
    indptr = offsets_of(np.where(whole, width, counts))
    ranks = np.arange(len(features)) - weights.indptr[features]
    positions = indptr[features] + np.where(whole[features], weights.indices, ranks)
    indices = np.zeros(indptr[-1], np.int32)
    indices[positions] = weights.indices
    values = np.bincount(positions, weights.values, len(indices)).astype(np.float64, copy=False)
    return SparseRows(indptr, indices, values)


@kernel
def add_sparse(
    indptr: Ints,
    indices: Ids,
    values: Floats,
    starts: Ints,
    states: Ids,
    weights: Floats,
    out: Floats,
) -> None:
    """Add ``inputs @ weights`` to ``out``, for weights from `with_whole_rows`.

    An index of -1 is skipped. The two matrices come as plain arrays, which Numba takes far quicker
    than named tuples.
    """
    width, last = out.shape[1], len(indices) - 1
    for node in range(len(out)):
        row = at(out, node * width)
        for j in range(indptr[node], indptr[node + 1]):
            prefetch(starts, indices[min(j + 2 * _LOOK_AHEAD, last)])
            ahead = starts[max(indices[min(j + _LOOK_AHEAD, last)], 0)]
            prefetch(weights, ahead)
            prefetch(states, ahead)
            if indices[j] < 0:
                continue
            span, value = at(starts, indices[j]), values[j] if len(values) else 1.0
            entries, cells = at(weights, span[0]), at(states, span[0])
            if span[1] - span[0] == width:
                # Not fused, so that the rounding which breaks ties is CRFsuite's.
                for k in range(0, width, LANES):
                    store(row, k, load(row, k) + splat(value) * load(entries, k))
            else:
                for k in range(span[1] - span[0]):
                    row[cells[k]] += value * entries[k]


@kernel
def add_picked(sums: Floats, picks: Ids, out: Floats) -> None:
    """Add to each row of ``out`` those of ``sums`` that its column of ``picks`` names."""
    count, width = out.shape
    for node in range(count):
        current, ahead = at(picks, node), at(picks, min(node + 4, count - 1))
        for j in range(0, width, LANES):
            total = load(out, node * width + j)
            for k in range(0, picks.size, count):
                prefetch(sums, ahead[k] * width + j)
                total = total + load(sums, current[k] * width + j)
            store(out, node * width + j, total)


@kernel
def first_beyond(rows: Floats, n_states: int, limit: float) -> int:
    """Return the first row with a score that is NaN or not below ``limit`` in size, or -1."""
    for node in range(len(rows)):
        row, in_range = at(rows, node * rows.shape[1]), True
        for k in range(n_states):
            in_range &= math.fabs(row[k]) < limit
        if not in_range:
            return node
    return -1
