"""L-BFGS (Liu and Nocedal, 1989), and for an l1 penalty OWL-QN (Andrew and Gao, 2007).

SciPy's has no l1 form, and cannot be stopped by a duality gap and resumed. The gap is free: the
marginals behind the loss's gradient g at w are a dual point, whose value is

    loss(w) - g . w - conjugate of the penalty at -g.
"""

import collections
import math
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from margent._native.memory import aligned_empty
from margent._native.types import Floats, Singles
from margent._native.vectors import add_scaled, inner, moved
from margent._objective.penalty import Penalty, soft_threshold
from margent._solvers.monitor import Monitor, check_finite, penalised
from margent._solvers.quasi_newton import InverseHessian

_TRIALS = 60
# The share of the wanted gap that inexact inference may take. Line searches need it small.
_SLACK = 1e-3
# With l2 = 0 there is no gap. Then stop when this many iterations gain under tol / 100.
_PERIOD = 10
# Separable data then has no optimum either, so stop at this loss for each sample.
_NO_LOSS = 1e-13


class SmoothProblem(Protocol):
    """The part of a `Problem` that L-BFGS needs. The data may be elsewhere."""

    beta: float
    convex: bool
    slack: float
    n_threads: int
    sample_total: float
    scales: Floats
    frequencies: Singles

    def tolerate(self, slack: float) -> None: ...

    def loss(self, weights: Floats, gradient: Floats) -> float: ...


class _Iterate(NamedTuple):
    """Weights, with the objective, its gradient and a lower bound there."""

    weights: Floats
    objective: float
    gradient: Floats  # Of the loss and the l2 term.
    bound: float  # On the objective with the clamped term linearised here.


def lbfgs_steps(
    problem: SmoothProblem, penalty: Penalty, start: Floats, monitor: Monitor
) -> Iterator[None]:
    """Make one iteration for each item taken. Ends early if no step lowers the objective."""
    inverse = InverseHessian(_metric(problem, penalty), problem.n_threads)
    point = _evaluate(problem, penalty, start)
    monitor.offer(point.weights, point.objective)
    recent = collections.deque([point.objective], maxlen=_PERIOD + 1)
    while not monitor.done:
        problem.tolerate(_SLACK * monitor.tol * point.objective)
        slope = _pseudo_gradient(point, penalty.l1)
        accepted = _line_search(problem, penalty, point, slope, inverse.direction(slope))
        stuck = accepted is None and inverse.empty
        if accepted is None:
            inverse.forget()
        else:
            inverse.learn((accepted.weights, point.weights), (accepted.gradient, point.gradient))
            point = accepted
            recent.append(point.objective)
        monitor.offer(point.weights, point.objective)
        local_gap = monitor.relative(point.objective, point.bound)
        if penalty.l2 and problem.convex:
            monitor.bound(point.bound)
        elif penalty.l2:
            monitor.stationary = local_gap <= monitor.tol
        else:
            plateau = len(recent) > _PERIOD and monitor.relative(recent[0], recent[-1]) <= (
                monitor.tol / 100
            )
            monitor.stationary = (
                stuck or plateau or point.objective <= _NO_LOSS * problem.sample_total
            )
        monitor.record("lbfgs", estimate=local_gap if penalty.l2 else None)
        yield
        if stuck:
            return


def _metric(problem: SmoothProblem, penalty: Penalty) -> Floats:
    """Estimate the inverse Hessian's diagonal, so that the scales of columns matter little."""
    check_finite(float(problem.scales.max()))
    floor = penalty.l2 / (problem.beta * problem.sample_total)
    # Frequent features overlap, so allowing for their frequency in full is slower on text.
    diagonal = (problem.scales + floor) * np.sqrt(1 + problem.frequencies / 20)
    return 1.0 / np.where(diagonal > 1e-300, diagonal, 1.0)


def _evaluate(problem: SmoothProblem, penalty: Penalty, weights: Floats) -> _Iterate:
    gradient = aligned_empty(len(weights))
    loss = problem.loss(weights, gradient)
    bound = (
        loss - problem.slack - inner(gradient, weights) - penalty.conjugate(gradient)
        if penalty.l2
        else 0.0
    )
    add_scaled(gradient, weights, penalty.l2)
    return _Iterate(weights, penalised(loss, penalty, weights), gradient, bound)


def _pseudo_gradient(point: _Iterate, l1: float) -> Floats:
    """Return the objective's subgradient of least norm."""
    if not l1:
        return point.gradient
    signs = np.sign(point.weights)
    return np.where(signs == 0, soft_threshold(point.gradient, l1), point.gradient + l1 * signs)


def _line_search(
    problem: SmoothProblem, penalty: Penalty, point: _Iterate, slope: Floats, direction: Floats
) -> _Iterate | None:
    """Find a step that meets the weak Wolfe conditions, within one orthant if there is an l1."""
    if penalty.l1:
        orthant = np.where(point.weights == 0, -np.sign(slope), np.sign(point.weights))
        # Only weights at zero need the steepest sign; the rest keep their curvature.
        direction[(point.weights == 0) & (direction * orthant <= 0)] = 0.0
    best, short, long, length = None, 0.0, math.inf, 1.0
    if not (descent := inner(slope, direction)) < 0:
        return None
    for _ in range(_TRIALS):
        weights = aligned_empty(len(direction))
        if not moved(weights, point.weights, direction, length):
            break
        if penalty.l1:
            weights[weights * orthant < 0] = 0.0
        trial = _evaluate(problem, penalty, weights)
        if penalty.l1:
            step = weights - point.weights
            before = inner(slope, step)
            after = before + inner(trial.gradient, step) - inner(point.gradient, step)
        else:
            before, after = length * descent, length * inner(trial.gradient, direction)
        rise = trial.objective - point.objective
        # Where rounding hides the decrease, slopes still show it (Hager and Zhang, 2005).
        if abs(rise) <= 1e-12 * abs(point.objective):
            rise = (before + after) / 2
        if before < 0 and rise <= 1e-4 * before:
            best, short = trial, length
            if after >= 0.9 * before or penalty.l1 or long < math.inf:
                break
            length *= 4
        elif short:
            long, length = length, (short + length) / 2
        else:
            parabola = before / (2 * (before - rise)) if rise > before else 0.0
            long, length = length, length * min(max(parabola, 0.05), 0.5)
    return best
