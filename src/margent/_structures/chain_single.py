"""Forward-backward in single precision, with each row held whole in registers.

With p and E the exponentiated node and transition potentials, each shifted to a maximum of 1,

    forward[t] = (forward[t - 1] E) * p[t],    backward[t] = (backward[t + 1] E') * p[t],

each rescaled to sum to 1. Neither waits for the other, so one loop runs both. Entries below `_TINY`
are dropped, which also keeps slow subnormal numbers away. That changes the result by at most
`_TINY` over the overlap of the two messages at that node, so an overlap below `_MIN_OVERLAP` makes
the caller give up. Every function takes ``zero``, a row whose type gives the width.
"""

import math

import numpy as np

from margent._native.jit import inlined
from margent._native.pointers import at
from margent._native.rows import set_product
from margent._native.simd import (
    exp,
    fit_in_registers,
    fma,
    lane_max,
    lane_sum,
    length_of,
    load_like,
    maximum,
    store,
    where_above,
)
from margent._native.types import Pointer, Vector

WIDEST = 128  # Wider rows are too far from fitting in registers.
_TINY = 1e-17
_LOG_TINY = math.log(_TINY)
_MIN_OVERLAP = 1e-9


def work_size(longest: int, width: int) -> int:
    return (2 * width + 4 * longest + 4) * width


@inlined
def _weigh(powers: Pointer, offset: int, row: Vector, top: float, beta: float) -> Vector:
    """Return exp(beta (row - top)), floored unless forbidden, and store its log in ``powers``."""
    power = maximum((row - top) * beta, _LOG_TINY)
    store(powers, offset, power)
    return where_above(row, -math.inf, exp(power))


@inlined
def _message(row: Pointer, factors: Pointer, n_states: int, zero: Vector) -> Vector:
    """Return row @ factors. Several sums hide the latency of the multiply-add."""
    width, four = length_of(zero), fit_in_registers(4, zero)
    s0 = s1 = s2 = s3 = zero
    for i in range(0, n_states, 4 if four else 1):
        block = at(factors, i * width)
        s0 = fma(row[i], load_like(block, 0, zero), s0)
        s1 = fma(row[i + 1], load_like(block, width, zero), s1)
        s2 = fma(row[i + 2], load_like(block, 2 * width, zero), s2)
        s3 = fma(row[i + 3], load_like(block, 3 * width, zero), s3)
    return (s0 + s1) + (s2 + s3) if four else s0


@inlined
def _store_rescaled(out: Pointer, row: Vector) -> float:
    mass: float = lane_sum(row)
    row = row * (np.float32(1.0) / mass)
    store(out, 0, where_above(row, _TINY, row))
    return mass


@inlined
def single_marginals(
    potentials: Pointer,
    length: int,
    n_states: int,
    beta: float,
    marginals: Pointer,
    work: Pointer,
    zero: Vector,
) -> tuple[float, float]:
    """Write the marginals of a `Chain` with one table. ``potentials`` is overwritten.

    Returns their entropy, or NaN if they cannot be trusted, and the size of the terms in it.
    Both ``marginals`` and ``work`` must hold finite numbers, and the first has three spare rows.
    """
    width = length_of(zero)
    size, area = length * width, n_states * width
    table, pairs = at(potentials, size), at(marginals, size)
    factors, reverse, local = work, at(work, width * width), at(work, 2 * width * width)
    forward, backward, incoming = at(local, size), at(local, 2 * size), at(local, 3 * size)

    tops = load_like(table, 0, zero)
    for j in range(width, area, width):
        tops = maximum(load_like(table, j, zero), tops)
    top = lane_max(tops)
    for i in range(n_states):
        store(
            factors,
            i * width,
            _weigh(table, i * width, load_like(table, i * width, zero), top, beta),
        )
    for i in range(n_states):
        row, column = at(factors, i * width), at(reverse, i)
        for j in range(0, n_states, 2):
            column[j * width], column[(j + 1) * width] = row[j], row[j + 1]
    for j in range(0, size, width):
        scores = load_like(potentials, j, zero)
        store(local, j, _weigh(potentials, j, scores, lane_max(scores), beta))

    log_scale, product, least = 0.0, 1.0, 1.0
    ahead = behind = zero + 1.0
    for j in range(0, size, width):
        k = size - width - j
        if j:
            ahead = _message(at(forward, j - width), factors, n_states, zero)
            behind = _message(at(backward, k + width), reverse, n_states, zero)
        store(incoming, k, behind)
        mass = _store_rescaled(at(forward, j), ahead * load_like(local, j, zero))
        back_mass = _store_rescaled(at(backward, k), behind * load_like(local, k, zero))
        if not (mass > _MIN_OVERLAP and back_mass > _MIN_OVERLAP):
            return math.nan, 0.0
        product *= mass
        if not 1e-200 < product < 1e200:
            log_scale += math.log(product)
            product = 1.0

    expected = zero
    for j in range(0, size, width):
        both = load_like(forward, j, zero) * load_like(incoming, j, zero)
        overlap = lane_sum(both)
        least, inverse = min(least, overlap), np.float32(1.0) / overlap
        store(marginals, j, both * inverse)
        expected = fma(both * inverse, load_like(potentials, j, zero), expected)
        # The edge after a node has the marginals forward[i] E[i, k] local[k], from here on.
        store(local, j, load_like(backward, j + width, zero) * inverse)
    if not least > _MIN_OVERLAP:
        return math.nan, 0.0
    set_product(pairs, forward, 1, width, local, n_states, length - 1, zero)
    for j in range(0, area, width):
        counts = load_like(pairs, j, zero) * load_like(factors, j, zero)
        store(pairs, j, counts)
        expected = fma(counts, load_like(table, j, zero), expected)
    surprisal = -np.float64(lane_sum(expected))
    return log_scale + math.log(product) + surprisal, length + surprisal
