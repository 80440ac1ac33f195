"""Dual steps at a finite beta: mix each example's distribution with the current best response.

Per example this keeps only the marginals m_n of its distribution, and a lower bound b_n on its
expected cost plus entropy / beta. Mixing two distributions adds at least
step (1 - step) |difference|_1^2 / 2 of entropy (Pinsker), and the difference is at least that of
any one node's marginal. The step maximises the resulting bound on the dual. This is a relative
of SDCA for CRFs (Le Priol, Piche and Lacoste-Julien, 2018) that stores nothing per edge.
"""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from margent._native.jit import kernel
from margent._native.pointers import at
from margent._native.rows import add_scaled
from margent._native.simd import LANES, absolute, fma, lane_sum, load, splat, store
from margent._native.types import Floats, Ints
from margent._objective.linear import add_transpose, prepare_transpose, transpose_norm
from margent._objective.oracle import Examples, Workspace, respond, size_of
from margent._objective.penalty import Penalty
from margent._structures.base import CompiledStructure


class DualPoint(NamedTuple):
    """One distribution over outputs for each example."""

    marginals: NDArray[Any]  # End to end; doubles, or singles for `dual_single`.
    extras: Floats  # b_n
    gaps: Floats  # Each example's share of the gap when it was last visited.
    weights: Floats  # The weights that the distributions imply, before soft thresholding.


@kernel
def mixing_steps(
    structure: CompiledStructure,
    examples: Examples,
    order: Ints,
    costs: Floats,
    beta: float,
    penalty: Penalty,
    point: DualPoint,
    space: Workspace,
) -> None:
    linear, weights = examples.linear, at(point.weights, 0)
    potentials, change, spare = at(space.potentials, 0), at(space.marginals, 0), at(space.spare, 0)
    for i in range(len(order)):
        n = order[i]
        value = respond(
            structure, examples, n, costs, beta, weights, penalty.l1 / penalty.l2, space
        )
        size, old = size_of(examples, n), at(point.marginals, examples.starts[n])
        new_scores = gains = splat(0.0)
        for j in range(0, size, LANES):
            new_scores = fma(load(potentials, j), load(change, j), new_scores)
            store(change, j, load(change, j) - load(old, j))
            gains = fma(load(potentials, j), load(change, j), gains)
        extra = value - lane_sum(new_scores)
        gap = lane_sum(gains) + extra - point.extras[n]
        point.gaps[n] = max(gap, 0.0)

        distance = 0.0
        for t in range(linear.offsets[n + 1] - linear.offsets[n]):
            total = splat(0.0)
            for j in range(t * linear.width, (t + 1) * linear.width, LANES):
                total = total + absolute(load(change, j))
            distance = max(distance, lane_sum(total))
        entropy = distance * distance / beta

        rate = examples.sample_weight[n] / penalty.l2
        prepare_transpose(linear, n, change, spare)
        slope = gap + 0.5 * entropy
        curvature = rate * transpose_norm(linear, n, change, spare) + entropy
        if slope > 0.0:
            step = 1.0 if slope >= curvature else slope / curvature
            add_transpose(linear, n, change, spare, -step * rate, weights)
            add_scaled(old, change, size, step)
            point.extras[n] += step * (extra - point.extras[n] + 0.5 * (1.0 - step) * entropy)
