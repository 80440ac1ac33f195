"""A loss that is a sum over shards of the data, each of which has only some of the weights."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from margent._native.memory import aligned_zeros
from margent._native.simd import padded
from margent._native.types import Floats, Ints, Singles
from margent._objective.penalty import Penalty
from margent._objective.problem import Problem


class Outline(NamedTuple):
    """A shard's summary for the solver. Its weight j is the whole model's ``places[j]``."""

    places: Ints
    scales: Floats
    frequencies: Singles
    effort: float
    sample_total: float
    total_weight: float
    convex: bool
    n_examples: int
    n_nodes: int
    squares: float
    largest_cost: float


class Shard:
    """One shard's problem. ``numbers`` gives each weight 1 + its index in the model, or 0."""

    def __init__(self, problem: Problem, numbers: Floats) -> None:
        self.problem, self.slots = problem, np.flatnonzero(numbers)
        self.places = numbers[self.slots].astype(np.int64) - 1

    def __sizeof__(self) -> int:
        """Estimate the size, so that a scheduler moves the work and not the data."""
        layout = self.problem.layout
        return (
            layout.outline.dense.nbytes + 12 * int(layout.n_entries.sum()) + 64 * layout.n_weights
        )

    def outline(self) -> Outline:
        problem = self.problem
        usage = (self.places, problem.scales[self.slots], problem.frequencies[self.slots])
        return Outline(
            *usage,
            float(problem.effort.sum()),
            problem.sample_total,
            problem.total_weight,
            problem.convex,
            problem.n_examples,
            problem.n_nodes,
            problem.squares,
            problem.largest_cost,
        )

    def laid_out(self, weights: Floats) -> Floats:
        """Scatter this shard's weights into its problem's layout."""
        flat = aligned_zeros(self.problem.n_weights)
        flat[self.slots] = weights
        return flat

    def loss(self, weights: Floats) -> tuple[float, Floats]:
        """Return the loss and its gradient, for this shard's weights."""
        gradient = aligned_zeros(self.problem.n_weights)
        with np.errstate(over="ignore", invalid="ignore"):
            return self.problem.loss(self.laid_out(weights), gradient), gradient[self.slots]


class ShardedLoss:
    """The sum of each `Shard.loss`, which ``evaluate`` yields in order, for repeatability."""

    slack, n_threads, stiffness = 0.0, 1, 1.0
    # Makes the dual solver from a penalty and a start, if that is the one to use.
    dual: Callable[[Penalty, Floats | None], Any] | None = None

    def __init__(
        self,
        outlines: Iterable[Outline],
        count: int,
        beta: float,
        evaluate: Callable[[Iterable[Floats]], Iterable[tuple[float, Floats]]],
    ) -> None:
        self.beta, self.n_weights, self._evaluate = beta, padded(count), evaluate
        self.frequencies, squares = np.zeros(self.n_weights, np.float32), np.zeros(self.n_weights)
        self.places: list[Ints] = []
        totals = []
        for index, scales, frequencies, *rest in outlines:
            self.places.append(index)
            self.frequencies[index] += frequencies
            squares[index] += scales * frequencies
            totals.append(rest)
        self.scales = np.where(self.frequencies, squares / np.maximum(self.frequencies, 1), 1.0)
        self.effort, samples, weights, convex, examples, nodes, squared, costs = np.array(totals).T
        self.n_examples, self.n_nodes = int(examples.sum()), int(nodes.sum())
        self.squares, self.largest_cost = float(squared.sum()), float(costs.max())
        self.sample_weight = np.ones(len(totals))  # To the dual solver, a shard is one example.
        self.sample_total, self.total_weight = float(samples.sum()), float(weights.sum())
        self.convex = bool(convex.all())

    def tolerate(self, slack: float) -> None:
        """Ignore the slack, since inference on chains is exact."""

    def loss(self, weights: Floats, gradient: Floats) -> float:
        """Return the loss, and overwrite ``gradient``."""
        gradient[:], total = 0.0, 0.0
        results = self._evaluate(weights[index] for index in self.places)
        for index, (value, part) in zip(self.places, results, strict=True):
            gradient[index] += part
            total += value
        return total
