"""Newton's method, at a beta that is raised in stages. It is for problems with few weights.

It does not care how the columns are scaled or correlated, which is what slows the other solvers.
The marginals at any beta are a dual point of the problem at any other, so the certificate holds at
``beta = inf`` too. The Hessian comes from differences of gradients, and so needs nothing new of a
structure. They are taken along directions in which the last Hessian was the identity, so that
their errors are small in every direction and not only in the steep ones.
"""

import copy
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from margent._native.memory import aligned_zeros
from margent._native.types import Floats, Ints
from margent._native.vectors import inner
from margent._objective.penalty import Penalty
from margent._objective.problem import Problem, Tangent
from margent._solvers.monitor import Monitor, entropy_rounding, penalised

_MAX_WEIGHTS = 700
_BETA_GROWTH = 4.0
# A difference moves beta times a score by about `_NUDGE` where that bends the loss, and by at most
# about `_MAX_NUDGE` anywhere.
_NUDGE, _MAX_NUDGE = 1e-4, 0.3
# A stage that takes more steps than this has run into rounding.
_STAGE_STEPS, _TRIALS = 60, 50


class _NewtonPoint(NamedTuple):
    """Weights, with the objective and the loss's gradient there."""

    weights: Floats
    objective: float  # At the stage's beta.
    gradient: Floats  # Of the loss alone.


def newton_effort(problem: Problem, penalty: Penalty) -> float:
    """Return the sweeps over the data per step, or infinity if the method does not apply."""
    count = len(_used_slots(problem))
    exact = not hasattr(problem.structure, "slack") and getattr(problem.structure, "smooth", True)
    return count if exact and not penalty.l1 and count <= _MAX_WEIGHTS else math.inf


def newton_steps(
    problem: Problem, penalty: Penalty, tangent: Tangent, monitor: Monitor
) -> Iterator[None]:
    """Make one step for each item taken. Ends early if rounding stops all progress."""
    stage, slots = copy.copy(problem), _used_slots(problem)
    stage.beta = min(problem.beta, 1 / max(problem.costs.max(), 1e-3))
    sizes = np.sqrt(np.where(problem.scales[slots] > 0, problem.scales[slots], 1.0))
    basis = np.diag(1 / np.sqrt(sizes**2 * stage.beta * problem.total_weight + penalty.l2))

    def evaluate(weights: Floats) -> _NewtonPoint:
        gradient = aligned_zeros(len(weights))
        loss = stage.upper_bound(weights, tangent, gradient)
        return _NewtonPoint(weights, loss + penalty.value(weights), gradient)

    def moved(point: _NewtonPoint, direction: Floats) -> _NewtonPoint:
        weights = point.weights.copy()
        weights[slots] += direction
        return evaluate(weights)

    point = evaluate(aligned_zeros(problem.n_weights))
    remaining = _STAGE_STEPS
    while (remaining := remaining - 1) >= 0:
        nudges = np.minimum(
            _NUDGE / math.sqrt(stage.beta), _MAX_NUDGE / stage.beta / (sizes @ np.abs(basis))
        )
        nudged = [
            moved(point, nudge * axis).gradient for nudge, axis in zip(nudges, basis.T, strict=True)
        ]
        curvature = (np.array(nudged)[:, slots] - point.gradient[slots]) / nudges[:, None] @ basis
        if not np.isfinite(curvature).all():
            return
        basis = _whitened(basis, curvature, penalty.l2)
        slope = (point.gradient + penalty.l2 * point.weights)[slots] @ basis
        decrement, length, stuck = float(slope @ slope), 1.0, True
        for _ in range(_TRIALS):
            trial = moved(point, -length * basis @ slope)
            # Near the optimum, rounding hides the decrease but the step is still right.
            if (
                trial.objective - point.objective
                <= 1e-13 * point.objective - 0.1 * length * decrement
            ):
                point, stuck = trial, decrement < 1e-24 * point.objective
                break
            length /= 3

        objective = penalised(problem.upper_bound(point.weights, tangent), penalty, point.weights)
        bound = _bound(stage, problem.beta, penalty, tangent, point)
        monitor.offer(point.weights, objective)
        monitor.bound(bound)
        monitor.record("newton", estimate=monitor.gap)
        yield
        gradient = point.gradient + penalty.l2 * point.weights
        unsolved = inner(gradient, gradient) / (2 * penalty.l2)
        smoothing = objective - bound - unsolved
        rough = stage.beta < problem.beta and smoothing > monitor.tol * objective / 2
        if monitor.done or (stuck and not rough):
            return
        if rough and (stuck or unsolved < smoothing):
            stage.beta = min(_BETA_GROWTH * stage.beta, problem.beta)
            point, remaining = evaluate(point.weights), _STAGE_STEPS


def _used_slots(problem: Problem) -> Ints:
    return np.flatnonzero(np.unpackbits(problem.layout.outline.masks, bitorder="little"))


def _whitened(basis: Floats, curvature: Floats, l2: float) -> Floats:
    """Return a basis that whitens the objective's Hessian, given the loss's in ``basis``."""
    values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
    root = np.vstack([(vectors * np.sqrt(values.clip(min=0.0))).T, math.sqrt(l2) * basis])
    triangle = np.asarray(np.linalg.qr(root, mode="r"), float)
    return np.asarray(np.linalg.solve(triangle.T, basis.T).T)


def _bound(
    stage: Problem, beta: float, penalty: Penalty, tangent: Tangent, point: _NewtonPoint
) -> float:
    """Return the dual's value at ``beta``, for the stage's distributions at these weights."""
    marginals, extras = aligned_zeros(int(stage.examples.starts[-1])), np.empty(stage.n_examples)
    stage.sweep(stage.costs, point.weights, stored=marginals, extras=extras)
    costs = stage.expected_costs(marginals)
    extras = costs + (extras - costs) * (stage.beta / beta) - tangent.entropies
    rounding = entropy_rounding(tangent.counts, point.weights) * (stage.beta / beta)
    return float(stage.sample_weight @ extras) - rounding - penalty.conjugate(point.gradient)
