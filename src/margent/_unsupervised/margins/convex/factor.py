"""The relaxation with a row of the factor for each position, so that time and memory are linear.

G is V V', and H is Gp * Gq. A position's margin is then v . W' f, and an edge's sqrt(eta) vp' T vq.
Loss-augmented inference is on a chain with two states, right and wrong, which an inverse
temperature smooths. W, T and V descend together, with multipliers for the balance.

For two states V is any matrix with rows of the right length. For more, M = U U' with non-negative
unit rows, which keeps M >= 0, and V is U less its mean.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from margent._native.memory import aligned_zeros
from margent._native.simd import padded
from margent._native.types import Floats
from margent._structures.chain import Chain, node_marginals
from margent._unsupervised.margins.convex.descent import Basis, Descent
from margent._unsupervised.margins.convex.problem import AugmentedMarginals, RelaxedProblem


class FactorPoint(NamedTuple):
    """The variables of the factored relaxation."""

    weights: Floats  # W, (n_features, rank)
    table: Floats  # T, (rank, rank)
    coordinates: Floats  # (n_positions, rank), which give V.


class Evaluation(NamedTuple):
    """The smoothed objective at a point, and what goes into it."""

    value: float  # Without the balance.
    penalty: float  # What the balance adds.
    gradient: FactorPoint
    rows: Floats  # V.
    margins: Floats
    wrong: Floats
    sizes: Floats  # Each row's share of the positions, less 1/k.
    multipliers: Floats  # The next multipliers of the balance.


class SmoothedAugmentation:
    """Smoothed loss-augmented inference. All sequences make one chain, unlinked at their ends."""

    def __init__(self, problem: RelaxedProblem) -> None:
        self._heads, self._c = problem.heads, problem.c
        count, width = problem.n_nodes if len(problem.heads) else 0, padded(2)
        self._offsets = np.array([0, count])
        self._nodes, self._out = np.full((2, count, width), -np.inf)
        self._nodes[:, 0] = 0.0
        self._tables, self._pairs = np.zeros((2, count, 2, width))
        self._work = aligned_zeros(Chain(self._offsets, 2).work_size())

    def infer(
        self, margins: Floats, edge_margins: Floats, beta: float
    ) -> tuple[float, AugmentedMarginals]:
        heads, c, gains = self._heads, self._c, 1 - self._c * margins
        if not len(heads):
            wrong = expit(beta * gains)
            return np.logaddexp(0, beta * gains).sum() / beta, AugmentedMarginals(wrong, None)
        tables, value, totals = self._tables, np.empty(1), np.zeros_like(self._tables[0])
        self._nodes[:, 1] = gains
        tables[heads, 0, 1] = tables[heads, 1, 0] = -c * edge_margins
        tables[heads, 1, 1] = (c**2 - 2 * c) * edge_margins
        outputs = (self._out, totals, value, self._pairs, self._work)
        node_marginals(self._offsets, self._nodes, tables, beta, *outputs)
        return float(value[0]), AugmentedMarginals(self._out[:, 1].copy(), self._pairs[heads, 1, 1])


class Factored:
    """The augmented Lagrangian, whose multipliers and stiffness enforce the balance."""

    def __init__(self, problem: RelaxedProblem, basis: Basis, stiffness: float) -> None:
        self._problem, self._basis = problem, basis
        self._inference = SmoothedAugmentation(problem)
        self.multipliers, self.stiffness = np.zeros(problem.n_nodes), stiffness

    def evaluate(self, point: FactorPoint, beta: float) -> Evaluation:
        problem, (weights, table, coordinates) = self._problem, point
        k, c, heads, l2 = problem.n_states, problem.c, problem.heads, problem.l2
        raw = coordinates if k == 2 else coordinates**2
        lengths = np.sqrt(_dots(raw, raw))[:, None] + 1e-300
        units = raw / lengths
        mean = units.mean(axis=0)
        rows = units / math.sqrt(2) if k == 2 else units - mean
        sizes = units @ mean / 2 if k == 2 else units @ mean - 1 / k

        scores, acting = self._basis.scores(weights), math.sqrt(problem.transition_weight) * table
        margins, onward = _dots(rows, scores), rows[:-1] @ acting
        loss, marginals = self._inference.infer(margins, _dots(onward, rows[1:])[heads - 1], beta)
        a, by_table = c * marginals.wrong[:, None], l2 * table
        by_rows = -a * scores
        if marginals.edge_wrong is not None:
            g = np.zeros((len(rows) - 1, 1))
            g[heads - 1, 0] = a[heads - 1, 0] + a[heads, 0] - c**2 * marginals.edge_wrong
            later = g * rows[1:]
            by_rows[1:] -= g * onward
            by_rows[:-1] -= later @ acting.T
            by_table -= math.sqrt(problem.transition_weight) * rows[:-1].T @ later

        shifted = sizes + self.multipliers / self.stiffness
        multipliers = self.stiffness * (shifted - shifted.clip(-problem.balance, problem.balance))
        by_units = by_rows / math.sqrt(2) if k == 2 else by_rows - by_rows.mean(axis=0)
        if multipliers.any():
            by_balance = np.outer(multipliers, mean) + multipliers @ units / len(units)
            by_units += by_balance / (2 if k == 2 else 1)
        by_units -= units * _dots(units, by_units)[:, None]
        by_units /= lengths
        by_coordinates = by_units if k == 2 else 2 * coordinates * by_units
        return Evaluation(
            loss + l2 / 2 * float((weights**2).sum() + (table**2).sum()),
            float(multipliers @ multipliers) / (2 * self.stiffness),
            FactorPoint(l2 * weights - self._basis.adjoint(a * rows), by_table, by_coordinates),
            rows,
            margins,
            marginals.wrong,
            sizes,
            multipliers,
        )

    def descend(
        self, descent: Descent, point: FactorPoint, beta: float, count: int, reach: float = 1.0
    ) -> tuple[FactorPoint, Evaluation]:
        """Run L-BFGS, and update the multipliers. ``reach`` scales the coordinates' steps."""
        problem = self._problem
        linked = 0.1 * problem.transition_weight * len(problem.heads)
        row_steps = self._basis.steps(problem.l2)
        steps: list[Floats | float] = [row_steps, 1 / math.sqrt(problem.l2 + linked), reach]
        ends = np.cumsum([part.size for part in point[:-1]])

        def unpacked(flat: Floats) -> FactorPoint:
            parts = zip(np.split(flat, ends), point, steps, strict=True)
            return FactorPoint(*(part.reshape(like.shape) * step for part, like, step in parts))

        def objective(flat: Floats) -> tuple[float, Floats]:
            result = self.evaluate(unpacked(flat), beta)
            parts = zip(result.gradient, steps, strict=True)
            slopes = [(part * step).ravel() for part, step in parts]
            return result.value + result.penalty, np.concatenate(slopes)

        # Only the coordinates' directions count. Steps lengthen them, which would slow the descent.
        lengths = np.linalg.norm(point.coordinates, axis=1)[:, None]
        point = point._replace(coordinates=point.coordinates / lengths)
        start = [(part / step).ravel() for part, step in zip(point, steps, strict=True)]
        point = unpacked(descent.run(objective, np.concatenate(start), count))
        result = self.evaluate(point, beta)
        self.multipliers = result.multipliers
        return point, result


def _dots(rows: Floats, others: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", rows, others))
