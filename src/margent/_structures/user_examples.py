"""A user's `Structure` and data, in the form that the solvers take.

The weights are the potentials, and the expected joint features their marginals. Each example also
has one node, whose first state is the event that the output is right. Clamping that node gives
the second term of the loss, and its marginal lets the dual solver bound the entropy.
"""

import math
from typing import Any

import numpy as np

from margent._native.simd import LANES
from margent._native.types import Floats, Ints
from margent._structures.user import Structure, as_vector, soft_best


class UserExamples:
    """A user's examples, with checks on their code, where a slip would falsify the certificate."""

    def __init__(self, structure: Structure, X: list[Any], y: list[Any], kept: Ints) -> None:
        self._structure, self._X, self._y, self._kept = structure, X, y, kept.tolist()
        self.n_features = 0
        self.right = [self._right_features(n) for n in self._kept]

    def _right_features(self, n: int) -> Floats:
        """Return the joint features of each output that sample n's label allows."""
        outputs = list(self._structure.completions(self._X[n], self._y[n]))
        if not outputs or any(self._cost(n, output) for output in outputs):
            raise ValueError(f"sample {n}: the label must allow an output, and at a cost of 0")
        return np.array([self._features(n, output) for output in outputs])

    def infer(self, example: int, potentials: Floats, beta: float, marginals: Floats) -> float:
        n, table = self._kept[example], slice(LANES, LANES + self.n_features)
        weights = potentials[table].copy()
        gold, features = soft_best(self.right[example], self.right[example] @ weights, beta)
        value = gold
        if potentials[1] > -math.inf:
            value, features = self._cost_augmented(n, weights.copy(), beta)
            if not value >= gold - 1e-7 * (1 + np.abs(weights) @ np.abs(features) + abs(gold)):
                raise ValueError(
                    f"sample {n}: inference gave the value {value:.6g}, below the true output's "
                    f"score of {gold:.6g}. It must be exact, and cover the true output."
                )
        marginals[:] = 0.0
        marginals[0] = math.exp(beta * min(gold - value, 0.0)) if beta < math.inf else 1.0
        marginals[1], marginals[table] = 1.0 - marginals[0], features
        return value

    def _cost_augmented(self, n: int, weights: Floats, beta: float) -> tuple[float, Floats]:
        x, y = self._X[n], self._y[n]
        if beta < math.inf:
            value, mean = self._structure.expectation(x, weights, beta, y)
            return float(value), self._checked(n, mean)
        output = self._structure.best(x, weights.copy(), y)
        features = self._features(n, output)
        return float(weights @ features) + self._cost(n, output), features

    def _features(self, n: int, output: Any) -> Floats:
        return self._checked(n, self._structure.joint_features(self._X[n], output))

    def _checked(self, n: int, features: Any) -> Floats:
        vector = as_vector(features)
        self.n_features = self.n_features or len(vector)
        if not 0 < len(vector) == self.n_features or not np.isfinite(vector).all():
            raise ValueError(
                f"sample {n}: expected {self.n_features or 'some'} finite joint features; got "
                f"{len(vector)}, of which {np.count_nonzero(np.isfinite(vector))} are finite"
            )
        return vector

    def _cost(self, n: int, output: Any) -> float:
        cost = float(self._structure.cost(self._y[n], output))
        if not 0 <= cost < math.inf:
            raise ValueError(f"sample {n}: a cost must be finite and >= 0; got {cost}")
        return cost
