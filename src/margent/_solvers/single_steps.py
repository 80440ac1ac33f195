"""The kernels of `dual_single`. ``shape`` is a tuple with a member for every eight states."""

import math
from typing import NamedTuple

import numpy as np

from margent._native.jit import inlined, kernel
from margent._native.pointers import at, prefetch
from margent._native.rows import set_product
from margent._native.simd import (
    LANES,
    absolute,
    fma,
    lane_max,
    lane_sum,
    length_of,
    load_like,
    masked,
    maximum,
    store,
    where_above,
    zero_row,
)
from margent._native.types import Floats, Ints, Pointer, Singles, Vector
from margent._objective.by_node import (
    ByNode,
    add_double_potentials,
    add_potentials,
    add_transpose,
    prefetch_entries,
    shrink,
)
from margent._objective.linear import prepare_transpose
from margent._objective.oracle import Examples, Workspace, infer_with, set_potentials, size_of
from margent._solvers.dual_mixing import DualPoint
from margent._structures.chain import Chain
from margent._structures.chain_single import single_marginals

# The allowance for rounding, as a share of the terms that make up an entropy.
ROUNDING = 2.0**-23
# A smaller change in a marginal is not made, or it would dwindle into the subnormal numbers.
_SMALLEST = 1e-15
# Added to sums of squares, so that they are never subnormal.
_NORMAL = 1e-30


class SingleSpace(NamedTuple):
    """The buffers of the steps in single precision."""

    tally: Floats  # The known and the estimated rise in the penalty.
    exact: Floats  # What `exact_response` gives of the next example, or else NaN.
    costs: Singles
    barrier: Singles
    weights: Singles
    potentials: Singles
    shifted: Singles
    change: Singles
    work: Singles
    inputs: Singles
    spare: Singles


@kernel
def count_features(
    examples: Examples,
    linear: ByNode,
    values: Floats | None,
    start: int,
    stop: int,
    n_states: int,
    marginals: Singles,
    space: Workspace,
    counts: Floats,
    widened: Floats,
    shape: tuple[int, ...],
) -> None:
    """Add the expected features to ``counts``, in double precision.

    Scores may share a large term, so each part's total is first made exact.
    """
    zero, dense, spare = zero_row(counts, shape), examples.linear.dense, at(space.spare, 0)
    width, n_dense = length_of(zero), dense.shape[1]
    for n in range(start, stop):
        length, given = linear.offsets[n + 1] - linear.offsets[n], at(marginals, examples.starts[n])
        normalised = at(widened, examples.starts[n]) if len(widened) else at(space.marginals, 0)
        for j in range(0, length * width, width):
            row = load_like(given, j, zero)
            store(normalised, j, row * (1.0 / lane_sum(row)))
        total, size = zero, size_of(examples, n)
        for j in range(length * width, size, width):
            total = total + load_like(given, j, zero)
        factor, weight = (length - 1) / max(lane_sum(total), 0.5), examples.sample_weight[n]
        for j in range(length * width, size, width):
            store(normalised, j, load_like(given, j, zero) * factor)
        add_transpose(linear, values, n, n_states, normalised, weight, at(counts, 0), zero)
        prepare_transpose(examples.linear, n, normalised, spare)
        for j in range(0, n_dense * width, width):
            part = masked(linear.masks, j >> 3, load_like(spare, j, zero))
            store(counts, j, fma(weight, part, load_like(counts, j, zero)))


@kernel
def sweep_values(
    chain: Chain,
    examples: Examples,
    linear: ByNode,
    values: Floats | None,
    start: int,
    stop: int,
    costs: Floats,
    beta: float,
    weights: Floats,
    space: Workspace,
    out: Floats,
) -> None:
    """Write each example's A(J weights + costs), in double precision."""
    potentials, marginals = at(space.potentials, 0), at(space.marginals, 0)
    for n in range(start, stop):
        set_potentials(examples, n, at(weights, 0), 0.0, potentials, space)
        add_double_potentials(linear, values, n, chain.n_states, at(weights, 0), potentials)
        out[n] = infer_with(chain, examples, n, costs, beta, marginals, space)


@inlined
def _add_row(out: Pointer, row: Pointer, zero: Vector) -> None:
    store(out, 0, load_like(out, 0, zero) + load_like(row, 0, zero))


@inlined
def _dense_potentials(
    dense: Floats,
    first: int,
    length: int,
    threshold: np.float32 | None,
    space: SingleSpace,
    zero: Vector,
) -> None:
    """Start the nodes' potentials, and leave their dense features in ``space.inputs``."""
    width, n_dense, inputs = length_of(zero), dense.shape[1], at(space.inputs, 0)
    given, count, weights = at(dense, first * n_dense), length * n_dense, at(space.weights, 0)
    for j in range(0, count - LANES + 1, LANES):
        store(inputs, j, load_like(given, j, zero_row(inputs, (0,))))
    for j in range(count - count % LANES, count):
        inputs[j] = given[j]
    if threshold is not None:
        for j in range(0, n_dense * width, width):
            store(space.spare, j, shrink(load_like(weights, j, zero), threshold))
        weights = at(space.spare, 0)
    set_product(at(space.potentials, 0), inputs, n_dense, 1, weights, length, n_dense, zero)


@inlined
def _respond(
    targets: Pointer, length: int, n_states: int, beta: float, space: SingleSpace, zero: Vector
) -> tuple[float, float]:
    """Run `single_marginals` on the potentials plus the costs and the barrier."""
    width, potentials, shifted = length_of(zero), at(space.potentials, 0), at(space.shifted, 0)
    # A node's marginals have a fixed total, so taking out its top score only saves precision.
    for t in range(length):
        row, costs = (
            load_like(potentials, t * width, zero),
            load_like(space.costs, targets[t] * width, zero),
        )
        row = row - lane_max(row + costs)
        store(potentials, t * width, row)
        store(shifted, t * width, row + costs)
    for j in range(length * width, (length + n_states) * width, width):
        store(shifted, j, load_like(potentials, j, zero))
    if len(space.barrier):
        for j in range(0, n_states * width, width):
            _add_row(at(shifted, length * width + j), at(space.barrier, j), zero)
        _add_row(shifted, at(space.barrier, n_states * width), zero)
        _add_row(at(shifted, (length - 1) * width), at(space.barrier, (n_states + 1) * width), zero)
    entropy, terms, space.exact[0] = space.exact[0], space.exact[1], math.nan
    if not math.isnan(entropy):
        return entropy, terms
    change, work = at(space.change, 0), at(space.work, 0)
    return single_marginals(shifted, length, n_states, beta, change, work, zero)


@kernel
def single_steps(
    examples: Examples,
    linear: ByNode,
    values: Floats | None,
    order: Ints,
    n_states: int,
    beta: float,
    l2: float,
    threshold: np.float32 | None,
    stiffness: float,
    point: DualPoint,
    space: SingleSpace,
    shape: tuple[int, ...],
) -> int:
    """Step until an example needs `exact_response`, and return the number of steps taken."""
    weights, spare, change = at(space.weights, 0), at(space.spare, 0), at(space.change, 0)
    zero, dense, potentials = (
        zero_row(weights, shape),
        examples.linear.dense,
        at(space.potentials, 0),
    )
    width, n_dense = length_of(zero), dense.shape[1]
    for i in range(len(order)):
        n, upcoming = order[i], order[min(i + 1, len(order) - 1)]
        first, length = linear.offsets[n], linear.offsets[n + 1] - linear.offsets[n]
        targets, old = at(examples.targets, first), at(point.marginals, examples.starts[n])
        _dense_potentials(dense, first, length, threshold, space, zero)
        add_potentials(linear, values, n, n_states, weights, threshold, potentials, zero)
        prefetch_entries(linear, upcoming)
        for j in range(0, (length + n_states) * width, 2 * LANES):
            prefetch(old, j)
        entropy, terms = _respond(targets, length, n_states, beta, space, zero)
        if math.isnan(entropy):
            return i

        gains = costs = zero
        exact = estimate = zero + _NORMAL
        distance = np.float32(0.0)
        for t in range(length + n_states):
            new = load_like(change, t * width, zero)
            moved = new - load_like(old, t * width, zero)
            moved = where_above(absolute(moved), _SMALLEST, moved)
            store(change, t * width, moved)
            gains = fma(load_like(potentials, t * width, zero), moved, gains)
            if t < length:
                distance = max(distance, lane_sum(absolute(moved)))
                costs = fma(
                    maximum(load_like(space.costs, targets[t] * width, zero), 0.0), new, costs
                )
                estimate = fma(moved * linear.lengths[first + t], moved, estimate)
            else:
                exact = fma(moved, moved, exact)
        set_product(spare, at(space.inputs, 0), 1, n_dense, change, n_dense, length, zero)
        # Storing the masked rows back would compile to masked stores, which AMD's AVX2 does slowly.
        for j in range(0, n_dense * width, width):
            part = masked(linear.masks, j >> 3, load_like(spare, j, zero))
            exact = fma(part, part, exact)

        gain, cost = np.float64(lane_sum(gains)), np.float64(lane_sum(costs))
        extra = (entropy - ROUNDING * terms) / beta + (1.0 - ROUNDING) * cost
        gap = gain + extra - point.extras[n]
        point.gaps[n] = max(gap, 0.0)
        mixing, rate = distance * distance / beta, examples.sample_weight[n] / l2
        known, guessed, slope = (
            rate * lane_sum(exact),
            rate * lane_sum(estimate),
            gap + 0.5 * mixing,
        )
        if slope > 0.0:
            step = np.float32(min(slope / (known + stiffness * guessed + mixing), 1.0))
            factor = np.float32(-step * rate)
            add_transpose(linear, values, n, n_states, change, factor, weights, zero)
            for j in range(0, n_dense * width, width):
                part = masked(linear.masks, j >> 3, load_like(spare, j, zero))
                store(weights, j, fma(factor, part, load_like(weights, j, zero)))
            for j in range(0, (length + n_states) * width, width):
                store(old, j, fma(step, load_like(change, j, zero), load_like(old, j, zero)))
            point.extras[n] += step * (extra - point.extras[n] + 0.5 * (1.0 - step) * mixing)
            space.tally[0] += examples.sample_weight[n] * step * (0.5 * step * known - gain)
            space.tally[1] += examples.sample_weight[n] * step * 0.5 * step * guessed
    return len(order)


@kernel
def exact_response(
    chain: Chain,
    examples: Examples,
    n: int,
    costs: Floats,
    beta: float,
    single: SingleSpace,
    space: Workspace,
) -> None:
    """Redo `_respond` in double precision, from the potentials that it lacked the range for."""
    size, potentials, marginals = size_of(examples, n), space.potentials, space.marginals
    for j in range(size):
        potentials[j] = single.potentials[j]
    value = infer_with(chain, examples, n, costs, beta, at(marginals, 0), space)
    expected = terms = 0.0
    for j in range(size):
        single.change[j] = marginals[j] if marginals[j] > _SMALLEST else 0.0
        expected += marginals[j] * space.shifted[j] if marginals[j] > 0.0 else 0.0
        terms += marginals[j] * abs(space.shifted[j]) if marginals[j] > 0.0 else 0.0
    entropy = max(beta * (value - expected), 0.0)
    # The difference of two large sums is good to about 1e-16 of them, which this allows for.
    single.exact[0] = entropy
    single.exact[1] = chain.offsets[n + 1] - chain.offsets[n] + entropy + 1e-6 * beta * terms
