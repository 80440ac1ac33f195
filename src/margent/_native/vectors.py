"""Arithmetic on whole weight vectors, whose lengths are multiples of the vector length.

BLAS would start threads of its own, which spin while ours work and change the order of sums.
"""

from margent._native import rows
from margent._native.jit import kernel
from margent._native.pointers import at
from margent._native.simd import LANES, absolute, fma, lane_sum, load, splat, store
from margent._native.types import Floats


@kernel
def inner(a: Floats, b: Floats) -> float:
    return rows.dot(at(a, 0), at(b, 0), len(a))


@kernel
def add_scaled(out: Floats, vector: Floats, factor: float) -> None:
    """out += factor * vector"""
    rows.add_scaled(at(out, 0), at(vector, 0), len(out), factor)


@kernel
def moved(out: Floats, start: Floats, direction: Floats, length: float) -> bool:
    """Set out = start + length * direction, and return whether it differs from ``start``."""
    distance = splat(0.0)
    for j in range(0, len(out), LANES):
        store(out, j, fma(splat(length), load(direction, j), load(start, j)))
        distance = distance + absolute(load(out, j) - load(start, j))
    return bool(lane_sum(distance) != 0.0)
