"""A loss that is a sum over shards of the data, each of which has only some of the weights."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from margent._native.memory import aligned_zeros
from margent._native.simd import padded
from margent._native.types import Floats, Ints
from margent._objective.problem import Problem


class Outline(NamedTuple):
    """What the solver must know of a shard. Its weight j is the whole model's ``places[j]``."""

    places: Ints
    scales: Floats
    frequencies: Floats
    effort: float
    sample_total: float
    total_weight: float
    convex: bool


class Shard:
    """``numbers`` has, for each of the problem's weights, 1 + its place in the model, or 0."""

    def __init__(self, problem: Problem, numbers: Floats) -> None:
        self._problem, self._slots = problem, np.flatnonzero(numbers)
        self._index = numbers[self._slots].astype(np.int64) - 1

    def __sizeof__(self) -> int:
        """A scheduler that knows how large this is will move the work, and not the data."""
        linear = self._problem.layout.linear
        arrays = (linear.dense, linear.entries, linear.values)
        return sum(array.nbytes for array in arrays) + 64 * self._problem.n_weights

    def outline(self) -> Outline:
        own = self._problem
        usage = (own.scales[self._slots], own.frequencies[self._slots], float(own.effort.sum()))
        return Outline(self._index, *usage, own.sample_total, own.total_weight, own.convex)

    def loss(self, weights: Floats) -> tuple[float, Floats]:
        """The loss and its gradient, for this shard's weights."""
        flat, gradient = (aligned_zeros(self._problem.n_weights) for _ in range(2))
        flat[self._slots] = weights
        with np.errstate(over="ignore", invalid="ignore"):
            return self._problem.loss(flat, gradient), gradient[self._slots]


class ShardedLoss:
    """``evaluate`` gives each shard's `Shard.loss`, in order, so that the sum is repeatable."""

    slack, n_threads = 0.0, 1

    def __init__(
        self,
        outlines: Iterable[Outline],
        count: int,
        beta: float,
        evaluate: Callable[[Iterable[Floats]], Iterable[tuple[float, Floats]]],
    ) -> None:
        self.beta, self.n_weights, self._evaluate = beta, padded(count), evaluate
        self.frequencies, squares = np.zeros((2, self.n_weights))
        self._indices: list[Ints] = []
        totals = []
        for index, scales, frequencies, *rest in outlines:
            self._indices.append(index)
            self.frequencies[index] += frequencies
            squares[index] += scales * frequencies
            totals.append(rest)
        self.scales = np.where(self.frequencies, squares / np.maximum(self.frequencies, 1), 1.0)
        self.effort, samples, weights, convex = np.array(totals).T
        self.sample_total, self.total_weight = float(samples.sum()), float(weights.sum())
        self.convex = bool(convex.all())

    def tolerate(self, slack: float) -> None:
        """Inference on chains is exact, and has no use for slack."""

    def loss(self, weights: Floats, gradient: Floats) -> float:
        """Overwrites ``gradient``."""
        gradient[:], total = 0.0, 0.0
        results = self._evaluate(weights[index] for index in self._indices)
        for index, (value, part) in zip(self._indices, results, strict=True):
            gradient[index] += part
            total += value
        return total
