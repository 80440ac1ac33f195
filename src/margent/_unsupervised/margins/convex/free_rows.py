"""The relaxation of rows by a low-rank factor, with no constraint but G's diagonal.

With G = V V', each row of V does best to point along its own scores W' f. That leaves

    minimise over W:   (l2 / 2) |W|^2 + sum over rows of max(0, 1 - sqrt(c) |W' f|)

If there are two classes and the answer is balanced, it solves the whole relaxation. Otherwise this
is a weaker one, so its bound still holds. The hinge is smoothed by an inverse temperature, which
rises until the gap is closed.
"""

import functools
import math

import numpy as np
from scipy.special import expit

from margent._features.columns import is_sparse
from margent._native.types import Floats
from margent._unsupervised.margins.convex.bounds import factor_bound
from margent._unsupervised.margins.convex.descent import Basis, Descent
from margent._unsupervised.margins.convex.problem import Relaxed, RelaxedProblem

_FIRST_RANK, _MOST_RANK, _STAGE = 8, 128, 150
# A row whose margin is this many widths of the smoothing clear of the hinge has no say.
_CLEAR = 25.0


def solve_freely(
    problem: RelaxedProblem, basis: Basis, descent: Descent, tol: float, rng: np.random.Generator
) -> tuple[Relaxed, Floats]:
    """Solve the free relaxation, and return its W too. Sparse features get no bound."""
    root, steps = math.sqrt(problem.c), basis.steps(problem.l2)
    proving, rotated = not is_sparse(basis.matrix), problem._replace(features=basis.matrix)
    weights = rng.normal(size=(len(steps), min(len(steps), _FIRST_RANK))) / math.sqrt(_FIRST_RANK)
    beta, bound, near, last = 2.0, 0.0, basis, math.inf
    while True:
        objective = functools.partial(_smoothed, near, steps, problem.l2, root, beta)
        flat = descent.run(objective, (weights / steps).ravel(), _STAGE)
        weights = flat.reshape(weights.shape) * steps
        scores = basis.scores(weights)
        rows, shortfall = directions(scores, rng) / root, 1 - root * lengths_of(scores)
        wrong, loss = expit(beta * shortfall), shortfall.clip(0).sum()
        value = float(problem.l2 / 2 * (weights**2).sum() + loss)
        smoothing = loss - wrong @ shortfall  # The part of the gap that the smoothing causes.
        if proving:
            gap = value - (latest := factor_bound(rotated, wrong, rows))
            bound = max(bound, latest)
        else:
            gap, last = max(smoothing, last - value), value
        closed = (value - bound if proving else gap) <= tol * value
        if closed or descent.spent:
            return Relaxed(rows, value, bound if proving else None, descent.n_iter, closed), weights
        descent.note = f", relaxed value {value:.6g}, gap {gap / value:.1e}, aiming at {tol:g}"
        if smoothing > gap / 3:
            beta *= 3
        near = basis.take(np.flatnonzero(shortfall > -0.1 - _CLEAR / beta))
        weights = grow_rank(weights, rng)


def _smoothed(
    basis: Basis, steps: Floats, l2: float, root: float, beta: float, flat: Floats
) -> tuple[float, Floats]:
    weights = flat.reshape(len(steps), -1) * steps
    scores = basis.scores(weights)
    lengths = lengths_of(scores)
    shortfall = beta * (1 - root * lengths)
    scores *= (root * expit(shortfall) / lengths)[:, None]
    value = l2 / 2 * (weights**2).sum() + np.logaddexp(0, shortfall).sum() / beta
    return value, ((l2 * weights - basis.adjoint(scores)) * steps).ravel()


def grow_rank(weights: Floats, rng: np.random.Generator) -> Floats:
    """Keep the columns in use and add small new ones, since one that is zero cannot grow."""
    axes, sizes, _ = np.linalg.svd(weights, full_matrices=False)
    used = (axes * sizes)[:, sizes > 1e-3 * sizes[0]]
    count = min(used.shape[1] + 2 if used.shape[1] < len(sizes) else 2 * len(sizes), _MOST_RANK)
    fresh = rng.normal(size=(len(weights), max(min(count, len(weights)) - used.shape[1], 0)))
    return np.hstack([used, 0.01 * (sizes[0] or 1.0) * fresh / math.sqrt(len(weights))])


def lengths_of(scores: Floats) -> Floats:
    return np.asarray(np.maximum(np.sqrt(np.einsum("ij,ij->i", scores, scores)), 1e-150))


def directions(scores: Floats, rng: np.random.Generator) -> Floats:
    """Scale the rows to unit length. One with no score gets a random direction."""
    scores, blank = scores.copy(), lengths_of(scores) <= 1e-150
    scores[blank] = rng.normal(size=(blank.sum(), scores.shape[1]))
    return np.asarray(scores / lengths_of(scores)[:, None])
