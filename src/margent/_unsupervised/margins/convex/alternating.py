"""The relaxation by turns: find the worst rival for G and H, then better G and H."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from margent._native.types import Floats
from margent._training.progress import Report, silent
from margent._unsupervised.margins.convex.bounds import conic_bound
from margent._unsupervised.margins.convex.conic import (
    Labellings,
    Loss,
    Relations,
    minimise,
    price,
    rival_value,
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
    """Relaxed labels, their max-margin value, and the rival that attains it."""

    related: Relations
    value: float
    rival: AugmentedMarginals


def worst_rival(programme: RelaxedProblem, related: Relations) -> Round:
    """Solve the dual of the max-margin problem at fixed G and H."""
    wrong, edge_wrong = cp.Variable(programme.n_nodes, bounds=[0, 1]), None
    constraints = []
    if related.edges is not None:
        edge_wrong = cp.Variable(len(programme.heads), nonneg=True)
        p, q = (end @ wrong for end in programme.ends())
        constraints = [edge_wrong <= p, edge_wrong <= q, p + q - edge_wrong <= 1]
    a, g = AugmentedMarginals(wrong, edge_wrong).weights(programme)
    norm = _quadratic(a, programme.gram() * related.nodes)
    if g is not None:
        norm += programme.transition_weight * _quadratic(g, related.edges)
    problem = cp.Problem(cp.Maximize(cp.sum(wrong) - norm / (2 * programme.l2)), constraints)
    value = problem.solve(cp.CLARABEL)
    rival = AugmentedMarginals(wrong.value, None if edge_wrong is None else edge_wrong.value)
    return Round(related, float(value), rival)


def cut_step(programme: RelaxedProblem, rounds: list[Round], tol: float) -> tuple[Relations, float]:
    """The best G and H against all rivals so far. No others do better, which gives a bound."""
    labellings, level = Labellings(programme, edges_psd=True), cp.Variable()
    rivals = [each.rival for each in rounds]
    cuts = [level >= rival_value(programme, labellings.related, rival) for rival in rivals]
    minimise(level, labellings.constraints + cuts, tol, _INNER_ITERATIONS)
    shares = np.array([price(cut) for cut in cuts])
    return labellings.found(), conic_bound(programme, rivals, shares, labellings.prices())


def block_rounds(programme: RelaxedProblem, tol: float) -> Iterator[Round]:
    """Keep the rival's weights on the positions, and move G and H. The value never rises."""
    last = _first_round(programme)
    while True:
        labellings = Labellings(programme, edges_psd=True)
        (nodes, edges), (a, g) = labellings.related, last.rival.weights(programme)
        margins, edge_margins = cp.multiply(programme.gram(), nodes) @ a / programme.l2, None
        norm = a @ margins
        if g is not None:
            edge_margins = programme.transition_weight * edges @ g / programme.l2
            norm += g @ edge_margins
        loss = Loss(programme, margins, edge_margins)
        held = labellings.constraints + loss.constraints
        minimise(norm / 2 + loss.value, held, tol, _INNER_ITERATIONS)
        yield (last := worst_rival(programme, labellings.found()))


def alternate(
    programme: RelaxedProblem, rule: str, tol: float, max_iter: int, report: Report = silent
) -> Relaxed:
    """Stop when the bound is within ``tol`` of the least value, or the block rule stalls."""
    rounds, bound, inner_tol = [_first_round(programme)], 0.0, tol / 10
    best = rounds[0]._replace(value=math.inf)  # The first is not balanced.
    blocks = block_rounds(programme, inner_tol)
    while len(rounds) <= max_iter and bound < (1 - tol) * best.value:
        if rule == "cut":
            related, level = cut_step(programme, rounds, inner_tol)
            rounds.append(worst_rival(programme, related))
            bound = max(bound, level)
        else:
            rounds.append(next(blocks))
        stalled = rule == "block" and rounds[-1].value > (1 - _STALL) * best.value
        best = min(best, rounds[-1], key=lambda each: each.value)
        report(f"round {len(rounds) - 1}, relaxed value {best.value:.6g}, bound {bound:.6g}")
        if stalled:
            break
    if rule == "block":
        bound = cut_step(programme, rounds, inner_tol)[1]
    converged = bound >= (1 - tol) * best.value
    return Relaxed(root_of(best.related.nodes), best.value, bound, len(rounds) - 1, converged)


def _first_round(programme: RelaxedProblem) -> Round:
    share, count = 1 / programme.stretch, len(programme.heads)
    unrelated = Relations(
        share * np.eye(programme.n_nodes), share**2 * np.eye(count) if count else None
    )
    return worst_rival(programme, unrelated)


def _quadratic(x: Any, matrix: Floats) -> Any:
    """x' matrix x, less the negative eigenvalues that an inexact solver leaves."""
    return cp.sum_squares(root_of(matrix).T @ x)
