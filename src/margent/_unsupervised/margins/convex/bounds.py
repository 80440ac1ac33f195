"""Lower bounds that are proved, whatever point a solver stopped at.

For any loss-augmented marginals and any labelling, the SVM's objective is at least

    sum(wrong) - [a' (K * G) a + eta g' H g] / (2 l2),

so a ceiling on the bracket over all balanced labellings gives a bound. Multipliers of the right
sign turn the bracket into <S, G> plus a constant, and G is psd with a known diagonal, so one
eigenvalue caps that. A solver's output serves only as a guess at marginals and multipliers.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from margent._native.types import Floats
from margent._unsupervised.margins.convex.problem import AugmentedMarginals, RelaxedProblem, root_of

# A share of each sum's size that is given away, far more than rounding can take from it.
_ROUNDING = 1e-10


class Multipliers(NamedTuple):
    """Guesses at the multipliers of the constraints. Any values give a true bound.

    Multipliers of constraints on entries are for the entries above the diagonal, row by row.
    """

    diagonal: Floats  # The diagonal of the multiplier of G being psd.
    sizes: Floats  # Of each row's share being at most its limit; if negative, at least.
    same: Floats | None = None  # Of M >= 0.
    edges: Floats | None = None  # Of H being psd.
    pairs: Floats | None = None  # Rows for N >= 0, N <= Mp, N <= Mq and N >= Mp + Mq - 1.


def conic_bound(
    problem: RelaxedProblem,
    mixture: Sequence[AugmentedMarginals],
    shares: Floats,
    multipliers: Multipliers,
) -> float:
    """Compute a bound from a mixture of marginals. ``multipliers.edges`` adds to H's term."""
    n, k, heads = problem.n_nodes, problem.n_states, problem.heads
    shares = np.nan_to_num(shares).clip(1e-300)
    shares = shares / shares.sum()
    mixture = [marginals.feasible(heads) for marginals in mixture]
    a, g = (np.array(part) for part in zip(*(m.weights(problem) for m in mixture), strict=True))
    nodes, constant = problem.gram() * ((a.T * shares) @ a) / (2 * problem.l2), 0.0
    if len(heads):
        edges = problem.transition_weight * (g.T * shares) @ g / (2 * problem.l2)
        if multipliers.edges is not None:
            root = root_of(multipliers.edges)
            edges += root @ root.T
        constant += _fold_edges(problem, edges, multipliers.pairs, nodes)
    if multipliers.same is not None:
        same = _symmetric(multipliers.same.clip(0), n) / 2
        nodes, constant = nodes + same, constant + same.sum() / k
    nodes -= np.add.outer(multipliers.sizes, multipliers.sizes) / (2 * n)
    constant += problem.balance * np.abs(multipliers.sizes).sum()
    diagonal = nodes.diagonal() + multipliers.diagonal
    top = np.linalg.eigvalsh(nodes - np.diag(diagonal))[-1]
    ceiling = constant + (diagonal.sum() + n * top) / problem.c
    size = abs(constant) + n * (np.linalg.norm(nodes) + np.abs(diagonal).max())
    return _best_scale(float(shares @ [m.wrong.sum() for m in mixture]), ceiling + _ROUNDING * size)


def factor_bound(
    problem: RelaxedProblem, wrong: Floats, rows: Floats, sizes: Floats | None = None
) -> float:
    """Compute a bound for dense features in linear time, with rows rows' as the guess at G.

    With S = B B' - (sizes 1' + 1 sizes') / 2n, any positive d has S <= top diag(d), where top is
    the largest eigenvalue of S scaled by d^(-1/2) on both sides. It is 1 at the optimum.

    No entry of H is above 1 / c^2 in size, so g' H g is at most (sum(g) / c)^2. That is least for
    the marginals that are wrong at both ends of an edge as often as they can be.
    """
    n, c, wrong = problem.n_nodes, problem.c, wrong.clip(0, 1)
    columns = problem.features * (c * wrong / np.sqrt(2 * problem.l2))[:, None]
    signs, constant = np.ones(columns.shape[1]), 0.0
    if sizes is not None and sizes.any():
        # x y' + y x' is half of (x + y)(x + y)' - (x - y)(x - y)'.
        length = np.sqrt(np.linalg.norm(sizes) / np.sqrt(n))
        pair = (sizes[:, None] / length + [-length, length]) / (2 * np.sqrt(n))
        columns, signs = np.hstack([columns, pair]), np.append(signs, [1.0, -1.0])
        constant = problem.balance * np.abs(sizes).sum()
    pulls = np.sqrt(c) * np.linalg.norm(columns @ (signs[:, None] * (columns.T @ rows)), axis=1)
    # A row's diagonal entry is the least that can serve, and keeps the quotients below finite.
    diagonal = np.maximum(pulls, (columns**2 @ signs).clip(1e-12 * pulls.max() + 1e-300))
    triangle = np.asarray(np.linalg.qr(columns / np.sqrt(diagonal)[:, None], mode="r"))
    top = max(np.linalg.eigvalsh((triangle * signs) @ triangle.T)[-1], 0.0)
    top += _ROUNDING * np.square(triangle).sum()
    if len(heads := problem.heads):
        both = np.minimum(wrong[heads - 1], wrong[heads])
        g = AugmentedMarginals(wrong, both).weights(problem)[1]
        total = np.abs(g).sum() / c + _ROUNDING * wrong.sum()
        constant += problem.transition_weight * total**2 / (2 * problem.l2)
    return _best_scale(float(wrong.sum()), constant + top * diagonal.sum() / c)


def _best_scale(gain: float, ceiling: float) -> float:
    """Maximise t gain - t^2 ceiling over t <= 1, since marginals scaled by t are still feasible."""
    scale = gain / (2 * ceiling) if 2 * ceiling > gain else 1.0
    bound = (1 - _ROUNDING) * scale * gain - scale**2 * max(ceiling, 0.0)
    return float(bound) if bound > 0 else 0.0  # No objective is negative. This catches NaN too.


def _fold_edges(
    problem: RelaxedProblem, edges: Floats, pairs: Floats | None, nodes: Floats
) -> float:
    """Add S to ``nodes`` and return a constant, such that <edges, H> <= <S, G> + constant."""
    k, heads, count = problem.n_states, problem.heads, len(problem.heads)
    pairs = np.zeros((4, count * (count - 1) // 2)) if pairs is None else pairs
    floor, first, second, overlap = (_symmetric(row.clip(0), count) / 2 + 1e-300 for row in pairs)
    # N must drop out. What is left of its coefficient goes to the constraints of that sign.
    left = edges - (first + second - floor - overlap)
    above, below = left.clip(0), -left.clip(None, 0)
    overlap = overlap + below * (overlap / (floor + overlap))
    np.fill_diagonal(overlap, below.diagonal())
    constant = edges.sum() / k**2 + overlap.sum()
    for end, multiplier in ((heads - 1, first), (heads, second)):
        on_same = multiplier + above * (multiplier / (first + second)) - overlap - edges / k
        nodes[np.ix_(end, end)] += on_same
        constant += on_same.sum() / k
    return float(constant + _ROUNDING * (np.abs(edges).sum() + np.abs(pairs).sum()))


def _symmetric(upper: Floats, side: int) -> Floats:
    matrix = np.zeros((side, side))
    matrix[np.triu_indices(side, 1)] = upper
    return matrix + matrix.T
