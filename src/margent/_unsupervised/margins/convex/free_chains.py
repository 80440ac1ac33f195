"""A proved bound for chains, from a relaxation in which the edges' labels are free of the nodes'.

Each position points along its own scores, as in `free_rows`, and every edge has one margin t that
no labelling can exceed. The rival is then inference on a chain with two states, right and wrong:

    minimise over W, t:   (l2 / 2) (|W|^2 + t^2) + the worst rival's loss

This is a convex programme in W W' and t. Its value is below that of the whole relaxation, and the
rival at any point gives a true bound.
"""

import functools
import math

import numpy as np

from margent._native.types import Floats
from margent._unsupervised.margins.convex.bounds import factor_bound
from margent._unsupervised.margins.convex.descent import Basis, Descent
from margent._unsupervised.margins.convex.factor import SmoothedAugmentation
from margent._unsupervised.margins.convex.free_rows import directions, lengths_of, with_room
from margent._unsupervised.margins.convex.problem import RelaxedProblem

_FIRST_RANK, _STAGE = 8, 40
# The smoothing falls by a factor of 3 in each stage.
_BETAS = 2.0 * 3.0 ** np.arange(9)


def chain_bound(
    programme: RelaxedProblem, basis: Basis, descent: Descent, tol: float, rng: np.random.Generator
) -> float:
    """For dense features. It stops within ``tol`` of the best bound of its kind."""
    turned, steps = programme._replace(features=basis.matrix), basis.steps(programme.l2)
    root, rivals = math.sqrt(programme.stretch), SmoothedAugmentation(programme)
    linked = 0.1 * programme.transition_weight * len(programme.heads)
    weights = rng.normal(size=(len(steps), min(len(steps), _FIRST_RANK))) / math.sqrt(_FIRST_RANK)
    step, margin = 1 / math.sqrt(programme.l2 + linked), 0.1
    # A rival that is wrong as often everywhere has little or no edge term.
    even = np.ones(programme.n_nodes)
    bound = factor_bound(turned, even, _widest(basis, weights, rng) / root)

    def smoothed(beta: float, flat: Floats) -> tuple[float, Floats, Floats]:
        weights, margin = flat[:-1].reshape(len(steps), -1) * steps, flat[-1] * step
        scores = basis.scores(weights)
        lengths, acting = lengths_of(scores), math.sqrt(programme.transition_weight) / root**2
        edges = np.full(len(programme.heads), acting * margin)
        loss, rival = rivals.worst(lengths / root, edges, beta)
        g = root**2 * (rival.wrong[programme.heads - 1] + rival.wrong[programme.heads])
        by_margin = programme.l2 * margin - acting * (g - root**4 * rival.edge_wrong).sum()
        by_weights = programme.l2 * weights - basis.pull(
            scores * (root * rival.wrong / lengths)[:, None]
        )
        value = programme.l2 / 2 * ((weights**2).sum() + margin**2) + loss
        return value, np.append(by_weights * steps, by_margin * step), rival.wrong

    def objective(beta: float, flat: Floats) -> tuple[float, Floats]:
        return smoothed(beta, flat)[:2]

    for beta in _BETAS:
        flat = np.append(weights / steps, margin / step)
        flat = descent.run(functools.partial(objective, beta), flat, _STAGE)
        weights, margin = flat[:-1].reshape(weights.shape) * steps, flat[-1] * step
        rows = directions(basis.scores(weights), rng) / root
        bound = max(bound, factor_bound(turned, smoothed(beta, flat)[2], rows))
        value = smoothed(_BETAS[-1], flat)[0]
        descent.note = f", bound {bound:.6g}"
        if value - bound <= tol * value or descent.spent:
            break
        weights = with_room(weights, rng)
    return bound


def _widest(basis: Basis, weights: Floats, rng: np.random.Generator) -> Floats:
    """Unit rows that nearly maximise the length of the features' sum, by power iteration."""
    for _ in range(_STAGE):
        weights = basis.pull(rows := directions(basis.scores(weights), rng))
    return rows
