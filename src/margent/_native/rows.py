"""Arithmetic on padded rows. Every ``size`` and ``width`` is a multiple of `LANES`."""

import math

from margent._native.jit import inlined, routine
from margent._native.pointers import at
from margent._native.simd import (
    LANES,
    fit_in_registers,
    fma,
    lane_max,
    lane_sum,
    length_of,
    load,
    load_like,
    maximum,
    splat,
    store,
)
from margent._native.types import Pointer, Vector

# Products run over this many rows of a matrix at a time, so that a wide one is read in order.
TILE = 32


@inlined
def fill(row: Pointer, size: int, value: float) -> None:
    for i in range(0, size, LANES):
        store(row, i, splat(value))


@inlined
def scale(out: Pointer, row: Pointer, size: int, factor: float) -> None:
    """out = factor * row"""
    for i in range(0, size, LANES):
        store(out, i, splat(factor) * load(row, i))


@inlined
def add_scaled(out: Pointer, row: Pointer, size: int, factor: float) -> None:
    """out += factor * row"""
    for i in range(0, size, LANES):
        store(out, i, fma(splat(factor), load(row, i), load(out, i)))


@inlined
def dot(a: Pointer, b: Pointer, size: int) -> float:
    sums = splat(0.0)
    for i in range(0, size, LANES):
        sums = fma(load(a, i), load(b, i), sums)
    result: float = lane_sum(sums)
    return result


@inlined
def total(row: Pointer, size: int) -> float:
    sums = splat(0.0)
    for i in range(0, size, LANES):
        sums = sums + load(row, i)
    result: float = lane_sum(sums)
    return result


@inlined
def largest(row: Pointer, size: int) -> float:
    best = splat(-math.inf)
    for i in range(0, size, LANES):
        best = maximum(load(row, i), best)
    result: float = lane_max(best)
    return result


@inlined
def transpose(out: Pointer, table: Pointer, count: int, width: int) -> None:
    """Transpose a ``(count, count)`` table whose rows are padded to ``width``."""
    for i in range(count):
        store(out, (i + 1) * width - LANES, splat(0.0))
        for j in range(count):
            out[i * width + j] = table[j * width + i]


@inlined
def add_row_product(
    out: Pointer, row: Pointer, step: int, matrix: Pointer, depth: int, width: int
) -> None:
    """out += sum over d < depth of row[d * step] * matrix[d, :]"""
    for low in range(0, depth, TILE):
        high = min(low + TILE, depth)
        for j in range(0, width, LANES):
            # Four sums hide the latency of the multiply-add.
            s0 = load(out, j)
            s1 = s2 = s3 = splat(0.0)
            d = low
            while d + 4 <= high:
                column = at(matrix, d * width + j)
                s0 = fma(splat(row[d * step]), load(column, 0), s0)
                s1 = fma(splat(row[(d + 1) * step]), load(column, width), s1)
                s2 = fma(splat(row[(d + 2) * step]), load(column, 2 * width), s2)
                s3 = fma(splat(row[(d + 3) * step]), load(column, 3 * width), s3)
                d += 4
            while d < high:
                s1 = fma(splat(row[d * step]), load(matrix, d * width + j), s1)
                d += 1
            store(out, j, (s0 + s1) + (s2 + s3))


@routine
def add_product(
    out: Pointer,
    left: Pointer,
    row_step: int,
    step: int,
    right: Pointer,
    count: int,
    depth: int,
    width: int,
) -> None:
    """out[r, :] += sum over d < depth of left[r * row_step + d * step] * right[d, :], r < count

    These products are too small for BLAS: its call would cost more than they do.
    """
    blocked = count - count % 4
    for low in range(0, depth, TILE):
        high = min(low + TILE, depth)
        for r in range(0, blocked, 4):
            for j in range(0, width, LANES):
                target = at(out, r * width + j)
                s0, s1 = load(target, 0), load(target, width)
                s2, s3 = load(target, 2 * width), load(target, 3 * width)
                for d in range(low, high):
                    factors = at(left, r * row_step + d * step)
                    vector = load(right, d * width + j)
                    s0 = fma(splat(factors[0]), vector, s0)
                    s1 = fma(splat(factors[row_step]), vector, s1)
                    s2 = fma(splat(factors[2 * row_step]), vector, s2)
                    s3 = fma(splat(factors[3 * row_step]), vector, s3)
                store(target, 0, s0)
                store(target, width, s1)
                store(target, 2 * width, s2)
                store(target, 3 * width, s3)
    for r in range(blocked, count):
        add_row_product(at(out, r * width), at(left, r * row_step), step, right, depth, width)


@inlined
def set_product(
    out: Pointer,
    left: Pointer,
    row_step: int,
    step: int,
    right: Pointer,
    count: int,
    depth: int,
    zero: Vector,
) -> None:
    """Compute `add_product` from zero, for rows that are each one vector like ``zero``.

    It may round ``count`` up to a multiple of four, so ``out`` and ``left`` need spare rows.
    """
    width, two, four = length_of(zero), fit_in_registers(2, zero), fit_in_registers(4, zero)
    for r in range(0, count, 4 if four else 2 if two else 1):
        s0 = s1 = s2 = s3 = zero
        for d in range(depth):
            factors, row = at(left, r * row_step + d * step), load_like(right, d * width, zero)
            s0, s1 = fma(factors[0], row, s0), fma(factors[row_step], row, s1)
            s2, s3 = fma(factors[2 * row_step], row, s2), fma(factors[3 * row_step], row, s3)
        # The conditions are constants, so a sum that is not stored is never worked out.
        store(out, r * width, s0)
        if two:
            store(out, (r + 1) * width, s1)
        if four:
            store(out, (r + 2) * width, s2)
            store(out, (r + 3) * width, s3)
