"""What the low-rank solvers share: well-scaled features, and L-BFGS in stages on one budget."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize

from margent._features.columns import is_sparse
from margent._native.types import Floats, Ints
from margent._training.progress import Reporter

# Past this many variables, L-BFGS keeps fewer steps, which would take most of the time and memory.
_MANY = 20_000


class Basis(NamedTuple):
    """The features, less their ``mean``. Dense ones are rotated so that columns are orthogonal."""

    matrix: Any
    mean: Floats
    squares: Floats  # Each column's sum of squares.

    @classmethod
    def of(cls, features: Any, *, center: bool) -> "Basis":
        """Make the basis. Dense features must be centred already, if ``center`` is set."""
        count, width = features.shape
        if is_sparse(features):
            mean = np.asarray(features.mean(axis=0)).ravel() * center
            squares = np.asarray(features.power(2).sum(axis=0)).ravel() - count * mean**2
            return cls(features, mean, squares.clip(0))
        if width > count:
            features = np.asarray(np.linalg.qr(features.T, mode="r")).T
        rotated = features @ np.linalg.eigh(features.T @ features)[1]
        return cls(rotated, np.zeros(rotated.shape[1]), (rotated**2).sum(axis=0))

    def scores(self, weights: Floats) -> Floats:
        scores: Floats = self.matrix @ weights
        return scores - self.mean @ weights if self.mean.any() else scores

    def adjoint(self, rows: Floats) -> Floats:
        """Apply the transpose of `scores`."""
        return np.asarray(self.matrix.T @ rows - np.outer(self.mean, rows.sum(axis=0)))

    def take(self, chosen: Ints) -> "Basis":
        return self._replace(matrix=self.matrix[chosen])

    def steps(self, l2: float) -> Floats:
        """Return, for each row of the weights, a step along which the curvature is about 1."""
        return np.asarray(1 / np.sqrt(l2 + 0.1 * self.squares))[:, None]


class Descent:
    """Runs of L-BFGS that share ``max_iter``. ``note`` is shown beside the count of iterations."""

    def __init__(self, max_iter: int, report: Reporter) -> None:
        self._max_iter, self._report = max_iter, report
        self.n_iter, self.note = 0, ""

    @property
    def spent(self) -> bool:
        return self.n_iter >= self._max_iter

    def run(
        self, objective: Callable[[Floats], tuple[float, Floats]], start: Floats, steps: int
    ) -> Floats:
        if self.spent:
            return start
        before = self.n_iter

        def count(_: Floats) -> None:
            self.n_iter += 1
            self._report(f"iteration {self.n_iter} (low-rank){self.note}")

        options = {
            "maxiter": min(steps, self._max_iter - before),
            "maxcor": 15 if start.size < _MANY else 5,
            "ftol": 1e-14,
            "gtol": 0.0,
        }
        result = scipy.optimize.minimize(
            objective, start, jac=True, method="L-BFGS-B", callback=count, options=options
        )
        self.n_iter = max(self.n_iter, before + 1)
        return np.asarray(result.x)
