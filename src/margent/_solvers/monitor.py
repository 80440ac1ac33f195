"""The record of a minimisation: the best weights, the best bound and the history."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from margent._native.types import Floats
from margent._native.vectors import inner
from margent._objective.penalty import Penalty

Record = dict[str, Any]


class Monitor:
    """The state of one minimisation, which may pass from one solver to another."""

    def __init__(
        self, tol: float, max_iter: int, report: Callable[[Record], None] | None = None
    ) -> None:
        self.tol, self.max_iter = tol, max_iter
        self.weights: Floats = np.empty(0)
        self.dual: Any = None  # The `DualSolver`, if one ran.
        self.objective = math.inf
        self.lower_bound: float | None = None
        self.history: list[Record] = []
        self.stationary = False  # Set by a solver that has no certificate, when it is done.
        self.measure_every = 0  # If set, the dual solver measures the objective at that pace too.
        self.estimate = 1.0  # The latest guess at the gap.
        self._report = report
        self._start = time.perf_counter()

    @property
    def gap(self) -> float | None:
        """The certified relative gap."""
        if self.lower_bound is None or self.objective == math.inf:
            return None
        return self.relative(self.objective, self.lower_bound)

    def relative(self, objective: float, bound: float) -> float:
        difference = objective - max(bound, 0.0)
        return difference / objective if difference > 0 else 0.0

    @property
    def converged(self) -> bool:
        return self.stationary or (self.gap is not None and self.gap <= self.tol)

    @property
    def remaining(self) -> int:
        return self.max_iter - len(self.history)

    @property
    def done(self) -> bool:
        return self.converged or self.remaining <= 0

    def latest_weights(self) -> Floats:
        """Return the running solver's weights, perhaps unmeasured. Empty before a pass."""
        if not self.history:
            return np.empty(0)
        weights: Floats = (
            self.dual.weights() if self.history[-1]["solver"] == "dual" else self.weights
        )
        return weights

    def inner(self, tol: float) -> "Monitor":
        """Return a monitor for a subproblem with the same objective at the present weights."""
        monitor = Monitor(tol, self.remaining)
        monitor.offer(self.weights, self.objective)
        return monitor

    def offer(self, weights: Floats, objective: float) -> None:
        """Keep the weights, without copying them, if they are the best so far."""
        check_finite(objective)
        # Near the optimum objectives differ by rounding alone, and later weights are better.
        if objective <= self.objective + 1e-14 * abs(objective):
            self.weights, self.objective = weights, objective

    def bound(self, lower_bound: float) -> None:
        # No objective is negative.
        self.lower_bound = max(self.lower_bound or 0.0, lower_bound)

    def record(self, solver: str, *, measured: bool = True, estimate: float | None = None) -> None:
        """End an iteration. ``estimate`` is a guess at the gap."""
        self.estimate = min(max(estimate or 0.0, 1e-300), 1.0)
        record = {
            "iteration": len(self.history) + 1,
            "solver": solver,
            "seconds": time.perf_counter() - self._start,
            "objective": self.objective if measured else None,
            "lower_bound": self.lower_bound,
            "duality_gap": self.gap if measured else None,
            "estimated_gap": None if estimate is None else min(float(estimate), 1.0),
        }
        self.history.append(record)
        if self._report is not None:
            self._report({**record, "weights": self.weights})


def penalised(loss: float, penalty: Penalty, weights: Floats) -> float:
    """Add the penalty to a loss, which only rounding can have made negative."""
    return max(loss, 0.0) + penalty.value(weights)


def entropy_rounding(counts: Floats, weights: Floats) -> float:
    """Estimate the rounding in entropies, which are differences of sums as large as the scores."""
    return 1e-15 * abs(inner(counts, weights))


def check_finite(value: float) -> None:
    if not math.isfinite(value):
        raise ValueError(
            "the objective overflowed. Scale the features, and keep beta, the costs and the "
            "sample weights nearer to 1."
        )
