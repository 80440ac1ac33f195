"""The low-rank solver: which form runs, from which starts, and when it stops."""

import math

import numpy as np

from margent._features.columns import is_sparse
from margent._native.memory import require_memory
from margent._native.types import Floats
from margent._unsupervised.levels.starts import local_means
from margent._unsupervised.margins.convex.bounds import factor_bound
from margent._unsupervised.margins.convex.descent import Basis, Descent
from margent._unsupervised.margins.convex.factor import Evaluation, Factored, FactorPoint
from margent._unsupervised.margins.convex.free_chains import chain_bound
from margent._unsupervised.margins.convex.free_rows import solve_freely
from margent._unsupervised.margins.convex.problem import Relaxed, RelaxedProblem
from margent._unsupervised.plan import Plan

_STAGE, _CONVEX_STAGE = 40, 150
# The inverse temperatures of the forms that are not convex. Sharper ones round to worse labels.
_CHAIN_BETA, _ROW_BETA = 1.0, 4.0
# Starts are tried with this l2 for each position. With less, any labels soon fit and stay; with
# more, none are told apart.
_TRIAL_L2 = 0.01
_STIFFNESS = 10.0
# With edges or more than two states the bound is loose, so it need not be the best of its kind.
_LOOSE = 5e-3


def solve(problem: RelaxedProblem, plan: Plan) -> Relaxed:
    k, (count, width) = problem.n_states, problem.features.shape
    dense = 0 if is_sparse(problem.features) else 4 * count * width
    require_memory(
        8 * (dense + (count + width) * (35 * _rank(k) + 80)),
        f"the low-rank relaxation of {count:,} items in {k:,} states",
        "Use method='relabel'.",
    )
    basis = Basis.of(problem.features, center=plan.center)
    descent = Descent(plan.max_iter, plan.report)
    if len(problem.heads) or k > 2:
        relaxed = _local_optimum(problem, basis, descent, plan)
        if is_sparse(basis.matrix):
            return relaxed
        proof = Descent(min(plan.max_iter, 1000), plan.report)
        inputs = (problem, basis, proof, max(plan.tol, _LOOSE), plan.rng)
        bound = chain_bound(*inputs) if len(problem.heads) else solve_freely(*inputs)[0].lower_bound
        return relaxed._replace(lower_bound=bound)
    free, weights = solve_freely(problem, basis, descent, plan.tol, plan.rng)
    if np.abs(free.rows @ free.rows.mean(axis=0)).max() <= problem.balance + plan.tol:
        return free
    return _rebalanced(problem, basis, descent, plan, free, weights)


def _rank(n_states: int) -> int:
    """Choose the factor's rank. Spare dimensions let groups of positions pass each other."""
    return n_states + min(2 * n_states, 8)


def _local_optimum(problem: RelaxedProblem, basis: Basis, descent: Descent, plan: Plan) -> Relaxed:
    """Take the best of some short runs, until an iteration gains less than ``tol``."""
    beta = _CHAIN_BETA if len(problem.heads) else _ROW_BETA
    stiff = problem._replace(l2=_TRIAL_L2 * problem.n_nodes)
    best: tuple[float, FactorPoint] | None = None
    for n in range(starts := 2 if problem.n_states == 2 else 4):
        descent.note = f", start {n + 1} of {starts}"
        start = _start(problem, basis, plan.rng, persistent=n % 2 == 0)
        point, result = Factored(stiff, basis, _STIFFNESS).descend(descent, start, beta, _STAGE)
        if best is None or result.value + result.penalty < best[0]:
            best = (result.value + result.penalty, point)
    assert best is not None
    point = best[1]
    for stage in (stiff, problem):
        factored, last, settled = Factored(stage, basis, _STIFFNESS), math.inf, False
        while not settled:
            point, result = factored.descend(descent, point, beta, _STAGE)
            descent.note = f", smoothed value {result.value:.6g}"
            if descent.spent:
                break
            settled, last = last - result.value <= _STAGE * plan.tol * result.value, result.value
    return Relaxed(result.rows, result.value, None, descent.n_iter, settled)


def _start(
    problem: RelaxedProblem, basis: Basis, rng: np.random.Generator, *, persistent: bool
) -> FactorPoint:
    """Draw weights, and take their scores as coordinates, averaged over time if ``persistent``."""
    rank, heads = _rank(problem.n_states), problem.heads
    weights = 0.3 * rng.normal(size=(len(basis.squares), rank))
    coordinates, persistent = basis.scores(weights), persistent and len(heads) > 0
    if persistent:
        offsets = np.setdiff1d(np.arange(len(coordinates) + 1), heads)
        coordinates = local_means(coordinates, offsets, 5)
    noise = 0.01 * rng.normal(size=coordinates.shape)
    coordinates = coordinates / (coordinates.std() or 1.0) + noise
    if problem.n_states > 2:
        coordinates = np.exp(coordinates.clip(-9, 9) / 3)
    table = np.eye(rank) if persistent else np.zeros((rank, rank))
    return FactorPoint(weights, table, coordinates)


def _rebalanced(
    problem: RelaxedProblem,
    basis: Basis,
    descent: Descent,
    plan: Plan,
    free: Relaxed,
    weights: Floats,
) -> Relaxed:
    """Solve for two classes of rows, going on from a ``free`` answer that broke the balance."""
    rotated, bound = problem._replace(features=basis.matrix), free.lower_bound
    weights = np.hstack([weights, np.zeros((len(weights), 4))])
    coordinates = np.pad(free.rows, [(0, 0), (0, 4)])
    coordinates += 0.1 * plan.rng.normal(size=coordinates.shape) / math.sqrt(coordinates.shape[1])
    point = FactorPoint(weights, np.zeros((coordinates.shape[1],) * 2), coordinates)
    factored, beta, last = Factored(problem, basis, _STIFFNESS), 6.0, math.inf
    result, firmness, excess = factored.evaluate(point, beta), _STIFFNESS, math.inf
    while True:
        # The loss curves in a row's coordinates by about that row's probability of being wrong.
        unit = max(float(result.wrong.mean()), 1e-6)
        factored.stiffness = firmness * unit
        point, result = factored.descend(descent, point, beta, _CONVEX_STAGE, unit**-0.5)
        value, smoothing = _hinged(problem, point, result)
        if bound is None:
            gap, last = max(smoothing, abs(last - value)), value
        else:
            bound = max(bound, factor_bound(rotated, result.wrong, result.rows, result.multipliers))
            gap = value - bound
        before, excess = excess, np.abs(result.sizes).max() - problem.balance
        closed = bool(excess <= plan.tol and gap <= plan.tol * value)
        if closed or descent.spent:
            return Relaxed(result.rows, value, bound, descent.n_iter, closed)
        descent.note = f", relaxed value {value:.6g}, gap {gap / value:.1e}, aiming at {plan.tol:g}"
        if excess > max(plan.tol, before / 2):
            firmness = min(4 * firmness, 1e5)
        # A sharper hinge is harder to descend, so it waits for the balance.
        if smoothing / value > max(gap / value / 3, plan.tol / 3, excess):
            beta *= 3


def _hinged(problem: RelaxedProblem, point: FactorPoint, result: Evaluation) -> tuple[float, float]:
    """Return the objective with no smoothing, and the part of its gap that the smoothing causes."""
    shortfall = 1 - problem.c * result.margins
    loss = shortfall.clip(0).sum()
    value = problem.l2 / 2 * (point.weights**2).sum() + loss
    return float(value), float(loss - result.wrong @ shortfall)
