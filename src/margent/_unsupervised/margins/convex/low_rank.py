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


def solve(programme: RelaxedProblem, plan: Plan) -> Relaxed:
    k, (count, width) = programme.n_states, programme.features.shape
    dense = 0 if is_sparse(programme.features) else 4 * count * width
    require_memory(
        8 * (dense + (count + width) * (35 * _rank(k) + 80)),
        f"the low-rank relaxation of {count:,} items in {k:,} states",
        "Use method='relabel'.",
    )
    basis = Basis.of(programme.features, center=plan.center)
    descent = Descent(plan.max_iter, plan.report)
    if len(programme.heads) or k > 2:
        found = _local_optimum(programme, basis, descent, plan)
        if is_sparse(basis.matrix):
            return found
        proof = Descent(min(plan.max_iter, 1000), plan.report)
        inputs = (programme, basis, proof, max(plan.tol, _LOOSE), plan.rng)
        bound = (
            chain_bound(*inputs) if len(programme.heads) else solve_freely(*inputs)[0].lower_bound
        )
        return found._replace(lower_bound=bound)
    free, weights = solve_freely(programme, basis, descent, plan.tol, plan.rng)
    if np.abs(free.rows @ free.rows.mean(axis=0)).max() <= programme.balance + plan.tol:
        return free
    return _rebalanced(programme, basis, descent, plan, free, weights)


def _rank(n_states: int) -> int:
    """Spare dimensions let groups of positions pass each other on the way to their states."""
    return n_states + min(2 * n_states, 8)


def _local_optimum(
    programme: RelaxedProblem, basis: Basis, descent: Descent, plan: Plan
) -> Relaxed:
    """Take the best of some short runs, until an iteration gains less than ``tol``."""
    beta = _CHAIN_BETA if len(programme.heads) else _ROW_BETA
    stiff = programme._replace(l2=_TRIAL_L2 * programme.n_nodes)
    best: tuple[float, FactorPoint] | None = None
    for n in range(starts := 2 if programme.n_states == 2 else 4):
        descent.note = f", start {n + 1} of {starts}"
        start = _start(programme, basis, plan.rng, persistent=n % 2 == 0)
        point, reading = Factored(stiff, basis, _STIFFNESS).descend(descent, start, beta, _STAGE)
        if best is None or reading.value + reading.fine < best[0]:
            best = (reading.value + reading.fine, point)
    assert best is not None
    point = best[1]
    for own in (stiff, programme):
        factored, last, settled = Factored(own, basis, _STIFFNESS), math.inf, False
        while not settled:
            point, reading = factored.descend(descent, point, beta, _STAGE)
            descent.note = f", smoothed value {reading.value:.6g}"
            if descent.spent:
                break
            settled, last = last - reading.value <= _STAGE * plan.tol * reading.value, reading.value
    return Relaxed(reading.rows, reading.value, None, descent.n_iter, settled)


def _start(
    programme: RelaxedProblem, basis: Basis, rng: np.random.Generator, *, persistent: bool
) -> FactorPoint:
    """Random weights, and the places that they give. States that persist are averaged over time."""
    rank, heads = _rank(programme.n_states), programme.heads
    weights = 0.3 * rng.normal(size=(len(basis.squares), rank))
    places, persistent = basis.scores(weights), persistent and len(heads) > 0
    if persistent:
        places = local_means(places, np.setdiff1d(np.arange(len(places) + 1), heads), 5)
    places = places / (places.std() or 1.0) + 0.01 * rng.normal(size=places.shape)
    if programme.n_states > 2:
        places = np.exp(places.clip(-9, 9) / 3)
    return FactorPoint(weights, persistent * np.eye(rank), places)


def _rebalanced(
    programme: RelaxedProblem,
    basis: Basis,
    descent: Descent,
    plan: Plan,
    free: Relaxed,
    weights: Floats,
) -> Relaxed:
    """Two classes of rows, going on from an answer that broke the balance."""
    turned, bound = programme._replace(features=basis.matrix), free.lower_bound
    weights = np.hstack([weights, np.zeros((len(weights), 4))])
    places = np.pad(free.rows, [(0, 0), (0, 4)])
    places += 0.1 * plan.rng.normal(size=places.shape) / math.sqrt(places.shape[1])
    point = FactorPoint(weights, np.zeros((places.shape[1],) * 2), places)
    factored, beta, last = Factored(programme, basis, _STIFFNESS), 6.0, math.inf
    reading, firmness, excess = factored.read(point, beta), _STIFFNESS, math.inf
    while True:
        # The loss curves in a row's place by about that row's chance to be wrong.
        unit = max(float(reading.wrong.mean()), 1e-6)
        factored.stiffness = firmness * unit
        point, reading = factored.descend(descent, point, beta, _CONVEX_STAGE, unit**-0.5)
        value, blur = _hinged(programme, point, reading)
        if bound is None:
            gap, last = max(blur, abs(last - value)), value
        else:
            bound = max(bound, factor_bound(turned, reading.wrong, reading.rows, reading.prices))
            gap = value - bound
        before, excess = excess, np.abs(reading.sizes).max() - programme.balance
        closed = bool(excess <= plan.tol and gap <= plan.tol * value)
        if closed or descent.spent:
            return Relaxed(reading.rows, value, bound, descent.n_iter, closed)
        descent.note = f", relaxed value {value:.6g}, gap {gap / value:.1e}, aiming at {plan.tol:g}"
        if excess > max(plan.tol, before / 2):
            firmness = min(4 * firmness, 1e5)
        # A sharper hinge is harder to descend, so it waits for the balance.
        if blur / value > max(gap / value / 3, plan.tol / 3, excess):
            beta *= 3


def _hinged(
    programme: RelaxedProblem, point: FactorPoint, reading: Evaluation
) -> tuple[float, float]:
    """The objective with no smoothing, and the part of its gap that the smoothing causes."""
    shortfall = 1 - programme.stretch * reading.margins
    loss = shortfall.clip(0).sum()
    value = programme.l2 / 2 * (point.weights**2).sum() + loss
    return float(value), float(loss - reading.wrong @ shortfall)
