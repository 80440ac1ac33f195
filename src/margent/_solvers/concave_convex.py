"""The concave-convex procedure (Yuille and Rangarajan, 2003), for partly known labellings.

Each round freezes the clamped marginals at the best weights so far. That gives a convex upper
bound which touches the objective there, and the dual solver lowers it from where it last stood.
"""

from margent._native.types import Floats
from margent._objective.penalty import Penalty
from margent._objective.problem import Problem
from margent._solvers.dual import DualSolver
from margent._solvers.monitor import Monitor, penalised


def concave_convex(
    problem: Problem, penalty: Penalty, dual: DualSolver, start: Floats, monitor: Monitor
) -> None:
    """Minimise until the weights are within ``tol`` of the optimum of their convex bound."""
    monitor.offer(start, penalised(problem.upper_bound(start, dual.tangent), penalty, start))
    gain = 1.0
    while not monitor.done:
        before = monitor.objective
        # While rounds gain much, solving each exactly is a waste.
        inner = monitor.inner(max(monitor.tol / 2, min(gain / 2, 0.1)))
        for _ in dual.passes(inner):
            if not inner.done:
                monitor.record("dual", measured=False)
        local_gap = monitor.relative(before, inner.lower_bound or 0.0)
        # The inner monitor began with the old weights, so an inexact solve never does harm.
        if inner.weights is not monitor.weights:
            dual.freeze(inner.weights)
            loss = problem.upper_bound(inner.weights, dual.tangent)
            monitor.offer(inner.weights, penalised(loss, penalty, inner.weights))
        gain = monitor.relative(before, monitor.objective)
        monitor.stationary = local_gap <= monitor.tol
        monitor.record("dual", estimate=local_gap)
