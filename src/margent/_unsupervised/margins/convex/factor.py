"""The relaxation with a row of the factor for each position, so that time and memory are linear.

G is V V', and H is Gp * Gq. A position's margin is then v . W' f, and an edge's sqrt(eta) vp' T vq.
The worst rival is inference on a chain with two states, right and wrong, which an inverse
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
    weights: Floats  # W, (n_features, rank)
    table: Floats  # T, (rank, rank)
    places: Floats  # (n_positions, rank), which give V.


class Evaluation(NamedTuple):
    """The smoothed objective at a point, and what goes into it."""

    value: float  # Without the balance.
    fine: float  # What the balance adds.
    gradient: FactorPoint
    rows: Floats  # V.
    margins: Floats
    wrong: Floats
    sizes: Floats  # Each row's share of the positions, less 1/k.
    prices: Floats  # The next multipliers of the balance.


class SmoothedAugmentation:
    """The smoothed worst rival. All sequences make one chain, which is unlinked at their ends."""

    def __init__(self, programme: RelaxedProblem) -> None:
        self._heads, self._c = programme.heads, programme.stretch
        count, width = programme.n_nodes if len(programme.heads) else 0, padded(2)
        self._offsets = np.array([0, count])
        self._nodes, self._out = np.full((2, count, width), -np.inf)
        self._nodes[:, 0] = 0.0
        self._tables, self._pairs = np.zeros((2, count, 2, width))
        self._work = aligned_zeros(Chain(self._offsets, 2).work_size())

    def worst(
        self, margins: Floats, edge_margins: Floats, beta: float
    ) -> tuple[float, AugmentedMarginals]:
        heads, c, gains = self._heads, self._c, 1 - self._c * margins
        if not len(heads):
            return np.logaddexp(0, beta * gains).sum() / beta, AugmentedMarginals(
                expit(beta * gains), None
            )
        tables, value, totals = self._tables, np.empty(1), np.zeros_like(self._tables[0])
        self._nodes[:, 1] = gains
        tables[heads, 0, 1] = tables[heads, 1, 0] = -c * edge_margins
        tables[heads, 1, 1] = (c**2 - 2 * c) * edge_margins
        outputs = (self._out, totals, value, self._pairs, self._work)
        node_marginals(self._offsets, self._nodes, tables, beta, *outputs)
        return float(value[0]), AugmentedMarginals(self._out[:, 1].copy(), self._pairs[heads, 1, 1])


class Factored:
    """The objective: an augmented Lagrangian, whose prices and stiffness hold the balance."""

    def __init__(self, programme: RelaxedProblem, basis: Basis, stiffness: float) -> None:
        self._programme, self._basis, self._rivals = (
            programme,
            basis,
            SmoothedAugmentation(programme),
        )
        self.prices, self.stiffness = np.zeros(programme.n_nodes), stiffness

    def read(self, point: FactorPoint, beta: float) -> Evaluation:
        programme, (weights, table, places) = self._programme, point
        k, c, heads, l2 = programme.n_states, programme.stretch, programme.heads, programme.l2
        raw = places if k == 2 else places**2
        lengths = np.sqrt(_dots(raw, raw))[:, None] + 1e-300
        units = raw / lengths
        mean = units.mean(axis=0)
        rows = units / math.sqrt(2) if k == 2 else units - mean
        sizes = units @ mean / 2 if k == 2 else units @ mean - 1 / k

        scores, acting = self._basis.scores(weights), math.sqrt(programme.transition_weight) * table
        margins, onward = _dots(rows, scores), rows[:-1] @ acting
        loss, rival = self._rivals.worst(margins, _dots(onward, rows[1:])[heads - 1], beta)
        a, by_table = c * rival.wrong[:, None], l2 * table
        by_rows = -a * scores
        if rival.edge_wrong is not None:
            g = np.zeros((len(rows) - 1, 1))
            g[heads - 1, 0] = a[heads - 1, 0] + a[heads, 0] - c**2 * rival.edge_wrong
            later = g * rows[1:]
            by_rows[1:] -= g * onward
            by_rows[:-1] -= later @ acting.T
            by_table -= math.sqrt(programme.transition_weight) * rows[:-1].T @ later

        shifted = sizes + self.prices / self.stiffness
        prices = self.stiffness * (shifted - shifted.clip(-programme.balance, programme.balance))
        by_units = by_rows / math.sqrt(2) if k == 2 else by_rows - by_rows.mean(axis=0)
        if prices.any():
            by_units += (np.outer(prices, mean) + prices @ units / len(units)) / (
                2 if k == 2 else 1
            )
        by_units -= units * _dots(units, by_units)[:, None]
        by_units /= lengths
        return Evaluation(
            loss + l2 / 2 * float((weights**2).sum() + (table**2).sum()),
            float(prices @ prices) / (2 * self.stiffness),
            FactorPoint(
                l2 * weights - self._basis.pull(a * rows),
                by_table,
                by_units if k == 2 else 2 * places * by_units,
            ),
            rows,
            margins,
            rival.wrong,
            sizes,
            prices,
        )

    def descend(
        self, descent: Descent, point: FactorPoint, beta: float, count: int, reach: float = 1.0
    ) -> tuple[FactorPoint, Evaluation]:
        """A stage of L-BFGS, and then new prices. ``reach`` scales the steps of the places."""
        programme = self._programme
        linked = 0.1 * programme.transition_weight * len(programme.heads)
        own = self._basis.steps(programme.l2)
        steps: list[Floats | float] = [own, 1 / math.sqrt(programme.l2 + linked), reach]
        ends = np.cumsum([part.size for part in point[:-1]])

        def unpacked(flat: Floats) -> FactorPoint:
            parts = zip(np.split(flat, ends), point, steps, strict=True)
            return FactorPoint(*(part.reshape(like.shape) * step for part, like, step in parts))

        def objective(flat: Floats) -> tuple[float, Floats]:
            reading = self.read(unpacked(flat), beta)
            slopes = [
                (part * step).ravel() for part, step in zip(reading.gradient, steps, strict=True)
            ]
            return reading.value + reading.fine, np.concatenate(slopes)

        # Only the places' directions count, and steps lengthen them, which would slow the descent.
        point = point._replace(places=point.places / np.linalg.norm(point.places, axis=1)[:, None])
        start = [(part / step).ravel() for part, step in zip(point, steps, strict=True)]
        point = unpacked(descent.run(objective, np.concatenate(start), count))
        reading = self.read(point, beta)
        self.prices = reading.prices
        return point, reading


def _dots(rows: Floats, others: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", rows, others))
