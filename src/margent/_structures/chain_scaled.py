"""Forward-backward in scaled products: fast, and it detects any loss of accuracy.

With p and E the exponentiated node and transition potentials, each shifted to a maximum of 1,

    forward[t]  = (forward[t - 1] E) * p[t],    backward[t - 1] = E (backward[t] * p[t]),

each rescaled to sum to 1 (Rabiner, 1989). Time is O(length states^2).

A state that underflowed to zero could dominate later, and nothing would show it. So small
positive numbers are raised to `_FLOOR` instead. Every message is then an upper bound, and raising
one number changes the result by at most `_FLOOR` over the overlap (the inner product) of the two
messages at that node. If every overlap is above `_MIN_OVERLAP`, the result is exact to rounding;
otherwise the caller falls back to logarithms.

If the table is a list of cells, E is a constant plus a sparse matrix.
"""

import math

from margent._native.jit import inlined, routine
from margent._native.pointers import at
from margent._native.rows import add_product, add_row_product, fill, largest, transpose
from margent._native.simd import (
    LANES,
    exp,
    fma,
    lane_sum,
    load,
    maximum,
    padded,
    splat,
    store,
    where_above,
)
from margent._native.types import Pointer
from margent._structures.listing import Listing, arrange, propagate, set_pairs

# The product of three floors is still a normal number.
_FLOOR = 1e-100
_LOG_FLOOR = math.log(_FLOOR)
_MIN_OVERLAP = 1e-75


@inlined
def _exponentiate(out: Pointer, row: Pointer, size: int, beta: float) -> float:
    """Set out = exp(beta (row - shift)), floored, and return the shift."""
    shift = largest(row, size)
    for i in range(0, size, LANES):
        value = load(row, i)
        power = maximum(splat(beta) * (value - splat(shift)), splat(_LOG_FLOOR))
        store(out, i, where_above(value, splat(-math.inf), exp(power)))
    return shift


@inlined
def _rescale(row: Pointer, width: int, mass: float) -> None:
    factor = splat(1.0 / mass)
    for j in range(0, width, LANES):
        value = load(row, j)
        store(row, j, where_above(value, splat(0.0), maximum(value * factor, splat(_FLOOR))))


@inlined
def _propagate(
    out: Pointer,
    row: Pointer,
    factors: Pointer,
    listing: Listing | None,
    side: int,
    n_states: int,
    width: int,
) -> None:
    """Set out = row E for side 0, or E row for side 1.

    ``factors`` holds E, then its transpose or the output of `arrange`.
    """
    if listing is None:
        fill(out, width, 0.0)
        add_row_product(out, row, 1, at(factors, side * n_states * width), n_states, width)
    else:
        count = len(listing.cells)
        propagate(listing, side, out, row, factors[count], at(factors, padded(count + 1)), width)


@routine
def scaled_marginals(
    nodes: Pointer,
    table: Pointer,
    listing: Listing | None,
    length: int,
    n_states: int,
    width: int,
    beta: float,
    node_marginals: Pointer,
    table_marginals: Pointer,
    work: Pointer,
) -> float:
    """Return the value and write the marginals, or return NaN if they cannot be trusted.

    ``listing`` is None for a whole table, or that of a `ListedChain`.
    """
    area = n_states * width if listing is None else padded(len(listing.cells) + 1)
    factors = work
    reverse = at(factors, area)
    backward = at(reverse, area if listing is None else padded(len(listing.entry_cells)))
    local = at(backward, width)
    forward = at(local, length * width)

    table_shift = _exponentiate(factors, table, area, beta)
    if listing is None:
        transpose(reverse, factors, n_states, width)
    else:
        arrange(listing, factors, reverse)
    shifts = table_shift * (length - 1) if length > 1 else 0.0
    for t in range(length):
        shifts += _exponentiate(at(local, t * width), at(nodes, t * width), width, beta)

    log_scale, product = 0.0, 1.0
    for t in range(length):
        row = at(forward, t * width)
        if t:
            _propagate(row, at(row, -width), factors, listing, 0, n_states, width)
        else:
            fill(row, width, 1.0)
        sums = splat(0.0)
        for j in range(0, width, LANES):
            value = load(row, j) * load(local, t * width + j)
            store(row, j, value)
            sums = sums + value
        mass = lane_sum(sums)
        if not mass > _MIN_OVERLAP:
            return math.nan
        _rescale(row, width, mass)
        product *= mass
        if not 1e-200 < product < 1e200:
            log_scale += math.log(product)
            product = 1.0

    fill(backward, width, 1.0)
    for t in range(length - 1, -1, -1):
        here = t * width
        overlaps = sums = splat(0.0)
        for j in range(0, width, LANES):
            overlaps = fma(load(forward, here + j), load(backward, j), overlaps)
            sums = sums + load(backward, j)
        overlap = lane_sum(overlaps)
        if not overlap > _MIN_OVERLAP:
            return math.nan
        inverse = splat(1.0 / overlap)
        for j in range(0, width, LANES):
            store(node_marginals, here + j, load(forward, here + j) * load(backward, j) * inverse)
        if t < length - 1:
            # The edge after t has marginals forward[t, i] E[i, j] local[t + 1, j].
            for j in range(here + width, here + 2 * width, LANES):
                store(local, j, load(local, j) * inverse)
        if t:
            _rescale(backward, width, lane_sum(sums))
            for j in range(0, width, LANES):
                store(local, here + j, load(local, here + j) * load(backward, j))
            _propagate(backward, at(local, here), factors, listing, 1, n_states, width)

    fill(table_marginals, area, 0.0)
    later = at(local, width)
    if listing is None:
        add_product(table_marginals, forward, 1, width, later, n_states, length - 1, width)
    else:
        scratch = at(forward, length * width)
        set_pairs(listing, table_marginals, forward, later, length - 1, width, scratch)
    for i in range(0, area, LANES):
        store(table_marginals, i, load(table_marginals, i) * load(factors, i))
    return shifts + (log_scale + math.log(product)) / beta
