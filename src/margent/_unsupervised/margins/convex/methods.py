"""From features to relaxed labels, by the solver that the plan names."""

from typing import Any

import numpy as np

from margent._native.types import Floats, Ints
from margent._unsupervised.margins.convex import low_rank
from margent._unsupervised.margins.convex.problem import Relaxed, RelaxedProblem
from margent._unsupervised.plan import Plan
from margent._unsupervised.positions import edge_heads


def relax(features: Any, offsets: Ints | None, plan: Plan) -> Relaxed:
    heads = edge_heads(offsets) if offsets is not None and plan.linked else np.empty(0, np.int64)
    problem = RelaxedProblem(
        features, heads, plan.n_states, plan.penalty, plan.transition_weight, plan.balance
    )
    solve = low_rank.solve if plan.solver == "low-rank" else _solve_conic
    return solve(problem, plan)


def _solve_conic(problem: RelaxedProblem, plan: Plan) -> Relaxed:
    plan.report("solving the semidefinite programme")
    try:
        from margent._unsupervised.margins.convex import alternating, conic
    except ImportError as error:
        raise ImportError(
            "solver='conic', method='alternating' and relaxation='indicator' need CVXPY and SCS, "
            "from margent's extra 'sdp'. In a checkout, install it with: pip install '.[sdp]'"
        ) from error

    if plan.method == "alternating":
        return alternating.alternate(problem, plan.variant, plan.tol, plan.max_iter, plan.report)
    solve = conic.solve_with_indicators if plan.variant == "indicator" else conic.solve_directly
    return solve(problem, plan.tol, plan.max_iter)


def leading(relaxed: Relaxed, count: int) -> Floats:
    """Return each position's coordinates along the top ``count`` eigenvectors of G."""
    vectors = np.linalg.eigh(relaxed.rows.T @ relaxed.rows)[1]
    return np.asarray(relaxed.rows @ vectors[:, ::-1][:, :count])
