"""Stochastic steps for a large problem with a prior share, where L-BFGS needs hundreds of sweeps.

At a stationary point, with q_n the clamped marginals and u_n the free ones,

    w = soft_threshold((1 / l2) sum_n weight_n J_n' d_n, l1 / l2),    d_n = q_n - u_n.

Each step moves one d_n towards its value at the present weights. That is dual-free coordinate
ascent (Shalev-Shwartz, 2016), which needs no convex terms. An entry of d_n changes with its score
at a rate of about its own size, and that guess at the curvature gives the step's length.

The prior's shift is not searched for. It is the multiplier of an augmented Lagrangian, and follows
the label's share as the pass goes. Nothing here proves convergence, so the objective that is
reported is the true one, and L-BFGS takes over if the steps do not settle.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from margent._native.jit import kernel
from margent._native.memory import aligned_zeros, fits
from margent._native.pointers import at
from margent._native.rows import add_scaled, dot
from margent._native.types import Floats, Ints
from margent._native.vectors import add_scaled as add_to
from margent._objective.linear import add_transpose, prepare_transpose, transpose_norm
from margent._objective.oracle import Examples, Workspace, infer_with, respond, size_of
from margent._objective.penalty import Penalty, soft_threshold
from margent._objective.problem import Problem
from margent._solvers.dual import dual_bytes
from margent._solvers.monitor import Monitor, check_finite, penalised
from margent._structures.base import CompiledStructure

# The shift moves between the parts of a pass, and a part needs a few examples.
_PARTS = 64
FEWEST_EXAMPLES = 1_000
# A sharper maximum keeps the labels that it begins with.
_MAX_SHARPNESS = 4.0
# The shift's response to an excess in the share: at once, and for each pass that it lasts.
_STIFFNESS, _GAIN, _SMOOTHING = 5.0, 2.5, 0.3
# The first passes miss the share by far, and a multiplier that followed them would overshoot.
_WARM_UP = 6
# The curvature also has this share of the free variance, since q and u may cancel by chance.
_VARIANCE = 0.5
# Steps are shorter than the guess by this factor, which grows with each pass.
_CAUTION, _GROWTH = 1.5, 0.1
_FOCUS = 0.7
# The weights jitter, so a running mean of them is taken this often in a pass.
_SNAPSHOTS, _MEMORY = 4, 6
# Passes end when, for `_SETTLED` passes in a row, the jittering weights' estimated gap and their
# relative miss of the share are within this multiple of tol. Their mean is nearer.
_NEAR, _SETTLED, _MOST_PASSES = 20, 3, 80


class _SharePoint(NamedTuple):
    """The iterate of the stochastic steps, and each example's latest statistics."""

    weights: Floats  # Before soft thresholding.
    differences: Floats  # Each d_n, end to end.
    # At each example's last visit: its estimated gap, its loss, its expected count of the label.
    gaps: Floats
    losses: Floats
    counts: Floats


def suits_shares(problem: Problem, penalty: Penalty) -> bool:
    return bool(
        problem.prior is not None
        and penalty.l2
        and problem.n_examples >= FEWEST_EXAMPLES
        and problem.beta < math.inf
        and problem.beta * problem.costs.max() <= _MAX_SHARPNESS
        and getattr(problem.structure, "slack", None) is None
        and fits(3 * dual_bytes(problem))
    )


def share_steps(
    problem: Problem, penalty: Penalty, rng: np.random.Generator, monitor: Monitor
) -> Iterator[None]:
    """Make one pass for each item taken, from zero weights. Ends early if it does not settle."""
    steps, settled = _Steps(problem, penalty, rng), 0
    for number in range(1, _MOST_PASSES + 1):
        estimate, miss = steps.visit_all(number)
        settled = settled + 1 if max(estimate, miss) <= _NEAR * monitor.tol else 0
        monitor.stationary = settled >= _SETTLED
        last = number == _MOST_PASSES or monitor.remaining == 1 or monitor.stationary
        # Measuring costs three passes, so until the end these are only for an interrupt to keep.
        monitor.weights = weights = soft_threshold(steps.mean, penalty.l1 / penalty.l2).copy()
        if last:
            monitor.offer(weights, penalised(problem.loss(weights), penalty, weights))
        monitor.record("stochastic", measured=last, estimate=estimate)
        yield
        if last:
            return


class _Steps:
    """The passes of dual-free coordinate ascent, with the prior's multiplier."""

    def __init__(self, problem: Problem, penalty: Penalty, rng: np.random.Generator) -> None:
        assert problem.prior is not None
        self._problem, self._penalty, self._rng = problem, penalty, rng
        self._share, self._label = problem.prior.share, aligned_zeros(problem.clamps.shape[1])
        self._label[: len(problem.prior.states)] = problem.prior.states
        self._target_counts = self._share * np.diff(problem.structure.offsets)
        sizes = problem.n_weights, int(problem.examples.starts[-1]), *[problem.n_examples] * 2
        self._point = _SharePoint(*map(aligned_zeros, sizes), self._target_counts.copy())  # type: ignore[call-arg]
        self._multiplier = self._excess = 0.0
        self.mean = aligned_zeros(problem.n_weights)

    def visit_all(self, number: int) -> tuple[float, float]:
        """Make one pass. Return a guess at the relative gap, and the share's relative miss."""
        problem, point, count = self._problem, self._point, self._problem.n_examples
        caution, gain = _CAUTION + _GROWTH * number, _GAIN * min(number / _WARM_UP, 1) ** 2
        gaps, shares = (
            problem.sample_weight * point.gaps,
            problem.sample_weight / problem.total_weight,
        )
        quotas = _FOCUS * count * gaps / gaps.sum() + 1 - _FOCUS if gaps.any() else np.ones(count)
        drawn = np.searchsorted(np.cumsum(quotas)[:-1], np.arange(count) + self._rng.random())
        stale = float(shares @ (point.counts - self._target_counts))
        for k, part in enumerate(np.array_split(self._rng.permutation(drawn), _PARTS), 1):
            shift = (self._multiplier - _STIFFNESS * self._excess) / problem.beta
            visited = np.unique(part)
            old = point.counts[visited]
            rows = (problem.costs, problem.clamps + shift * self._label, self._label)
            inputs = (problem.structure, problem.examples, part, *rows, problem.beta)
            _steps(*inputs, self._penalty, caution, point, problem.spaces[0])
            # The stored counts lag by a pass. How far this part's had moved says how far all have.
            moved = shares[visited] * (point.counts[visited] - old)
            excess = stale + _PARTS * float((moved / quotas[visited]).sum())
            stale += float(moved.sum())
            self._excess += _SMOOTHING * (excess - self._excess)
            self._multiplier -= gain / _PARTS * self._excess
            point.losses[visited] += shift * self._target_counts[visited]
            if k % (_PARTS // _SNAPSHOTS) == 0:
                self.mean *= 1 - 1 / _MEMORY
                add_to(self.mean, point.weights, 1 / _MEMORY)
        weights = soft_threshold(point.weights, self._penalty.l1 / self._penalty.l2)
        objective = float(problem.sample_weight @ point.losses) + self._penalty.value(weights)
        check_finite(gap := float(problem.sample_weight @ point.gaps))
        return gap / max(objective, 1e-300), abs(stale) / min(self._share, 1 - self._share)


@kernel
def _steps(
    structure: CompiledStructure,
    examples: Examples,
    order: Ints,
    costs: Floats,
    clamps: Floats,
    label: Floats,
    beta: float,
    penalty: Penalty,
    caution: float,
    point: _SharePoint,
    space: Workspace,
) -> None:
    linear, weights, width = examples.linear, at(point.weights, 0), examples.linear.width
    free, change, spare = at(space.marginals, 0), at(space.clamped, 0), at(space.spare, 0)
    for i in range(len(order)):
        n = order[i]
        loss = respond(structure, examples, n, costs, beta, weights, penalty.l1 / penalty.l2, space)
        point.losses[n] = loss - infer_with(structure, examples, n, clamps, beta, change, space)
        size, old = size_of(examples, n), at(point.differences, examples.starts[n])
        count = squares = 0.0
        for row in range(0, (linear.offsets[n + 1] - linear.offsets[n]) * width, width):
            count += dot(at(label, 0), at(change, row), width)
            for j in range(row, row + structure.n_states):
                new = change[j] - free[j]
                rate = max(abs(new), abs(old[j])) + _VARIANCE * free[j] * (1.0 - free[j])
                squares += (new - old[j]) * (new - old[j]) / (rate + 1e-12)
        squares /= beta
        point.counts[n], point.gaps[n] = count, squares / 2
        if squares > 0.0:
            add_scaled(change, free, size, -1.0)
            add_scaled(change, old, size, -1.0)
            prepare_transpose(linear, n, change, spare)
            rate = examples.sample_weight[n] / penalty.l2
            step = squares / (squares + caution * rate * transpose_norm(linear, n, change, spare))
            add_transpose(linear, n, change, spare, step * rate, weights)
            add_scaled(old, change, size, step)
