"""A proved bound for chains, from a relaxation in which the edges' labels are free of the nodes'.

Each position points along its own scores, as in `free_rows`, and every edge has one margin t that
no labelling can exceed. Loss-augmented inference is then on a chain of right and wrong:

    minimise over W, t:   (l2 / 2) (|W|^2 + t^2) + the loss-augmented maximum

This is a convex programme in W W' and t. Its value is below that of the whole relaxation, and the
loss-augmented marginals at any point give a true bound.
"""

import functools
import math

import numpy as np

from margent._native.types import Floats
from margent._unsupervised.margins.convex.bounds import factor_bound
from margent._unsupervised.margins.convex.descent import Basis, Descent
from margent._unsupervised.margins.convex.factor import SmoothedAugmentation
from margent._unsupervised.margins.convex.free_rows import directions, grow_rank, lengths_of
from margent._unsupervised.margins.convex.problem import RelaxedProblem

_FIRST_RANK, _STAGE = 8, 40
# The smoothing falls by a factor of 3 in each stage.
_BETAS = 2.0 * 3.0 ** np.arange(9)


def chain_bound(
    problem: RelaxedProblem, basis: Basis, descent: Descent, tol: float, rng: np.random.Generator
) -> float:
    """Compute a bound for dense features, to within ``tol`` of the best bound of its kind."""
    rotated, steps = problem._replace(features=basis.matrix), basis.steps(problem.l2)
    root, augmentation = math.sqrt(problem.c), SmoothedAugmentation(problem)
    linked = 0.1 * problem.transition_weight * len(problem.heads)
    weights = rng.normal(size=(len(steps), min(len(steps), _FIRST_RANK))) / math.sqrt(_FIRST_RANK)
    step, margin = 1 / math.sqrt(problem.l2 + linked), 0.1
    # Marginals that are wrong as often everywhere have little or no edge term.
    even = np.ones(problem.n_nodes)
    bound = factor_bound(rotated, even, _widest(basis, weights, rng) / root)

    def smoothed(beta: float, flat: Floats) -> tuple[float, Floats, Floats]:
        weights, margin = flat[:-1].reshape(len(steps), -1) * steps, flat[-1] * step
        scores = basis.scores(weights)
        lengths, acting = lengths_of(scores), math.sqrt(problem.transition_weight) / root**2
        edges = np.full(len(problem.heads), acting * margin)
        loss, marginals = augmentation.infer(lengths / root, edges, beta)
        g = root**2 * (marginals.wrong[problem.heads - 1] + marginals.wrong[problem.heads])
        by_margin = problem.l2 * margin - acting * (g - root**4 * marginals.edge_wrong).sum()
        weighted = scores * (root * marginals.wrong / lengths)[:, None]
        by_weights = problem.l2 * weights - basis.adjoint(weighted)
        value = problem.l2 / 2 * ((weights**2).sum() + margin**2) + loss
        return value, np.append(by_weights * steps, by_margin * step), marginals.wrong

    def objective(beta: float, flat: Floats) -> tuple[float, Floats]:
        return smoothed(beta, flat)[:2]

    for beta in _BETAS:
        flat = np.append(weights / steps, margin / step)
        flat = descent.run(functools.partial(objective, beta), flat, _STAGE)
        weights, margin = flat[:-1].reshape(weights.shape) * steps, flat[-1] * step
        rows = directions(basis.scores(weights), rng) / root
        bound = max(bound, factor_bound(rotated, smoothed(beta, flat)[2], rows))
        value = smoothed(_BETAS[-1], flat)[0]
        descent.note = f", bound {bound:.6g}"
        if value - bound <= tol * value or descent.spent:
            break
        weights = grow_rank(weights, rng)
    return bound


def _widest(basis: Basis, weights: Floats, rng: np.random.Generator) -> Floats:
    """Find unit rows that nearly maximise the length of the features' sum, by power iteration."""
    for _ in range(_STAGE):
        weights = basis.adjoint(rows := directions(basis.scores(weights), rng))
    return rows
