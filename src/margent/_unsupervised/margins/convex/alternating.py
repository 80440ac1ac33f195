"""The relaxation by turns: loss-augmented inference at fixed G and H, then better G and H."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from margent._native.types import Floats
from margent._training.progress import Reporter, silent
from margent._unsupervised.margins.convex.bounds import conic_bound
from margent._unsupervised.margins.convex.conic import (
    Labellings,
    Loss,
    Relations,
    dual_objective,
    minimise,
    multiplier,
)
from margent._unsupervised.margins.convex.problem import (
    AugmentedMarginals,
    Relaxed,
    RelaxedProblem,
    root_of,
)

_INNER_ITERATIONS = 2500
_STALL = 1e-3


class Round(NamedTuple):
    """Relaxed labels, their max-margin value, and the loss-augmented marginals that attain it."""

    relations: Relations
    value: float
    marginals: AugmentedMarginals


def solve_dual(problem: RelaxedProblem, relations: Relations) -> Round:
    """Solve the dual of the max-margin problem at fixed G and H."""
    wrong, edge_wrong = cp.Variable(problem.n_nodes, bounds=[0, 1]), None
    constraints = []
    if relations.edges is not None:
        edge_wrong = cp.Variable(len(problem.heads), nonneg=True)
        p, q = (end @ wrong for end in problem.ends())
        constraints = [edge_wrong <= p, edge_wrong <= q, p + q - edge_wrong <= 1]
    a, g = AugmentedMarginals(wrong, edge_wrong).weights(problem)
    norm = _quadratic(a, problem.gram() * relations.nodes)
    if g is not None:
        norm += problem.transition_weight * _quadratic(g, relations.edges)
    dual = cp.Problem(cp.Maximize(cp.sum(wrong) - norm / (2 * problem.l2)), constraints)
    value = dual.solve(cp.CLARABEL)
    marginals = AugmentedMarginals(wrong.value, None if edge_wrong is None else edge_wrong.value)
    return Round(relations, float(value), marginals)


def cut_step(problem: RelaxedProblem, rounds: list[Round], tol: float) -> tuple[Relations, float]:
    """Find the best G and H against all cuts so far. No others do better, which gives a bound."""
    labellings, level = Labellings(problem, edges_psd=True), cp.Variable()
    mixture = [each.marginals for each in rounds]
    cuts = [level >= dual_objective(problem, labellings.relations, m) for m in mixture]
    minimise(level, labellings.constraints + cuts, tol, _INNER_ITERATIONS)
    shares = np.array([multiplier(cut) for cut in cuts])
    return labellings.solved(), conic_bound(problem, mixture, shares, labellings.multipliers())


def block_rounds(problem: RelaxedProblem, tol: float) -> Iterator[Round]:
    """Fix the dual weights on the positions, and move G and H, by turns. The value never rises."""
    last = _first_round(problem)
    while True:
        labellings = Labellings(problem, edges_psd=True)
        (nodes, edges), (a, g) = labellings.relations, last.marginals.weights(problem)
        margins, edge_margins = cp.multiply(problem.gram(), nodes) @ a / problem.l2, None
        norm = a @ margins
        if g is not None:
            edge_margins = problem.transition_weight * edges @ g / problem.l2
            norm += g @ edge_margins
        loss = Loss(problem, margins, edge_margins)
        constraints = labellings.constraints + loss.constraints
        minimise(norm / 2 + loss.value, constraints, tol, _INNER_ITERATIONS)
        yield (last := solve_dual(problem, labellings.solved()))


def alternate(
    problem: RelaxedProblem, rule: str, tol: float, max_iter: int, report: Reporter = silent
) -> Relaxed:
    """Alternate until the bound is within ``tol`` of the least value, or the block rule stalls."""
    rounds, bound, inner_tol = [_first_round(problem)], 0.0, tol / 10
    best = rounds[0]._replace(value=math.inf)  # The first is not balanced.
    blocks = block_rounds(problem, inner_tol)
    while len(rounds) <= max_iter and bound < (1 - tol) * best.value:
        if rule == "cut":
            relations, level = cut_step(problem, rounds, inner_tol)
            rounds.append(solve_dual(problem, relations))
            bound = max(bound, level)
        else:
            rounds.append(next(blocks))
        stalled = rule == "block" and rounds[-1].value > (1 - _STALL) * best.value
        best = min(best, rounds[-1], key=lambda each: each.value)
        report(f"round {len(rounds) - 1}, relaxed value {best.value:.6g}, bound {bound:.6g}")
        if stalled:
            break
    if rule == "block":
        bound = cut_step(problem, rounds, inner_tol)[1]
    converged = bound >= (1 - tol) * best.value
    return Relaxed(root_of(best.relations.nodes), best.value, bound, len(rounds) - 1, converged)


def _first_round(problem: RelaxedProblem) -> Round:
    share, count = 1 / problem.c, len(problem.heads)
    edges = share**2 * np.eye(count) if count else None
    return solve_dual(problem, Relations(share * np.eye(problem.n_nodes), edges))


def _quadratic(x: Any, matrix: Floats) -> Any:
    """Return x' matrix x, less the negative eigenvalues that an inexact solver leaves."""
    return cp.sum_squares(root_of(matrix).T @ x)
