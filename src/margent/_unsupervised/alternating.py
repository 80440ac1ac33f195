"""The relaxation by turns: find the worst rival for G and H, then better G and H."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from margent._native.types import Floats
from margent._unsupervised.programme import (
    Programme,
    Relations,
    Relaxed,
    loss,
    minimise,
    relations,
    rival_value,
    rival_weights,
)

_INNER_ITERATIONS = 2500
_STALL = 1e-3


class Round(NamedTuple):
    """Relaxed labels, their max-margin value, and the rival that attains it."""

    related: Relations
    value: float
    wrong: Floats
    edge_wrong: Floats | None


def worst_rival(programme: Programme, related: Relations) -> Round:
    """Solve the dual of the max-margin problem at fixed G and H."""
    wrong, edge_wrong = cp.Variable(len(programme.gram), bounds=[0, 1]), None
    constraints = []
    if related.edges is not None:
        edge_wrong = cp.Variable(len(programme.after), nonneg=True)
        p, q = (end @ wrong for end in programme.ends())
        constraints = [edge_wrong <= p, edge_wrong <= q, p + q - edge_wrong <= 1]
    a, g = rival_weights(programme, wrong, edge_wrong)
    norm = _quadratic(a, programme.gram * related.nodes)
    if g is not None:
        norm += programme.transition_weight * _quadratic(g, related.edges)
    problem = cp.Problem(cp.Maximize(cp.sum(wrong) - norm / (2 * programme.l2)), constraints)
    value = problem.solve(cp.CLARABEL)
    return Round(
        related,
        float(value),
        np.asarray(wrong.value),
        None if edge_wrong is None else edge_wrong.value,
    )


def cut_step(programme: Programme, rounds: list[Round], tol: float) -> tuple[Relations, float]:
    """The best G and H against all rivals so far. No others do better, which gives a bound."""
    (related, constraints), level = relations(programme, edges_psd=True), cp.Variable()
    cuts = [level >= rival_value(programme, related, *each[2:]) for each in rounds]
    bound = minimise(level, constraints + cuts, tol, _INNER_ITERATIONS).bound
    return related.value(), -math.inf if bound is None else bound


def block_rounds(programme: Programme, tol: float) -> Iterator[Round]:
    """Keep the rival's weights on the positions, and move G and H. The value never rises."""
    last = _first_round(programme)
    while True:
        related, constraints = relations(programme, edges_psd=True)
        a, g = rival_weights(programme, last.wrong, last.edge_wrong)
        margins, edge_margins = cp.multiply(programme.gram, related.nodes) @ a / programme.l2, None
        norm = a @ margins
        if g is not None:
            edge_margins = programme.transition_weight * related.edges @ g / programme.l2
            norm += g @ edge_margins
        value, held = loss(programme, margins, edge_margins)
        minimise(norm / 2 + value, constraints + held, tol, _INNER_ITERATIONS)
        yield (last := worst_rival(programme, related.value()))


def alternate(programme: Programme, rule: str, tol: float, max_iter: int) -> Relaxed:
    """Stop when the bound is within ``tol`` of the least value, or the block rule stalls."""
    rounds, bound, inner_tol = [_first_round(programme)], -math.inf, tol / 10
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
        if stalled:
            break
    if rule == "block":
        bound = cut_step(programme, rounds, inner_tol)[1]
    reported = min(bound, best.value) if math.isfinite(bound) else None
    return Relaxed(best.related.nodes, reported, len(rounds) - 1, bound >= (1 - tol) * best.value)


def _first_round(programme: Programme) -> Round:
    share, count = 1 / programme.stretch, len(programme.after)
    unrelated = Relations(
        share * np.eye(len(programme.gram)), share**2 * np.eye(count) if count else None
    )
    return worst_rival(programme, unrelated)


def _quadratic(x: Any, matrix: Floats) -> Any:
    """x' matrix x, less the negative eigenvalues that an inexact solver leaves."""
    values, vectors = np.linalg.eigh(matrix)
    return cp.sum_squares((vectors * np.sqrt(values.clip(0))).T @ x)
