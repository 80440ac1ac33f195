"""Mercer kernels, as features.

The dual touches the data only through the Gram matrix. A pivoted Cholesky factor L has
L L' = Gram, so training on its rows solves the kernel problem itself, with the linear solvers.
Factoring the Gram matrix of some of the rows instead is the Nystroem approximation.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np
import scipy.linalg
from sklearn.metrics.pairwise import kernel_metrics

from margent._data.checks import check_choice, check_integer, check_number, check_real
from margent._models.kernel import Kernel
from margent._native.memory import require_memory
from margent._native.types import Floats, Ints
from margent._training.options import Options

# Directions with less than this share of the largest diagonal entry are rounding.
_NEGLIGIBLE = 1e-11
_USES = {
    "gamma": ("rbf", "laplacian", "poly", "polynomial", "sigmoid", "chi2"),
    "degree": ("poly", "polynomial"),
    "coef0": ("poly", "polynomial", "sigmoid"),
}


class Factor(NamedTuple):
    """A factor for which ``features @ w == kernel(rows, rows[landmarks]) @ coefficients(w)``."""

    features: Floats
    landmarks: Ints
    triangle: Floats

    def coefficients(self, weights: Floats) -> Floats:
        solved = scipy.linalg.solve_triangular(self.triangle, weights, trans="T", lower=True)
        return np.ascontiguousarray(solved)


class KernelParams(Protocol):
    """An estimator that has a kernel's options, as the user set them."""

    gamma: float | None
    degree: int | None
    coef0: float | None
    n_landmarks: int | None

    @property
    def kernel(self) -> object: ...


class KernelOptions(NamedTuple):
    """A validated kernel, and the number of landmarks if it is approximated."""

    kernel: Kernel
    n_landmarks: int | None

    @property
    def precomputed(self) -> bool:
        return bool(self.kernel.function == "precomputed")


def check_kernel(
    params: KernelParams, training: Options | None = None, *, precomputed: bool
) -> KernelOptions | None:
    """Validate a kernel's options, and against ``training`` if the estimator is supervised."""
    function, n_landmarks = params.kernel, params.n_landmarks
    if function is not None and not callable(function):
        extra = ["precomputed"] if precomputed else []
        check_choice("kernel", function, [*kernel_metrics(), *extra])
    given = {"gamma": params.gamma, "degree": params.degree, "coef0": params.coef0}
    options = {name: value for name, value in given.items() if value is not None}
    for name in options:
        if function not in _USES[name]:
            raise ValueError(f"{name} has no effect with kernel={function!r}")
    checks: dict[str, Any] = {"gamma": check_number, "degree": check_integer, "coef0": check_real}
    options = {name: checks[name](name, value) for name, value in options.items()}
    if n_landmarks is not None:
        check_integer("n_landmarks", n_landmarks)
    if function is None:
        if n_landmarks is not None:
            raise ValueError("n_landmarks has no effect without a kernel")
        return None
    if training and (training.penalty.l1 or training.warm_start or not training.penalty.l2):
        raise ValueError("a kernel needs l2 > 0, and works with neither l1 nor warm_start")
    return KernelOptions(Kernel(function, options), n_landmarks)


def factorise(options: KernelOptions, rows: Any, rng: np.random.Generator) -> Factor:
    (kernel, n_landmarks), count = options, rows.shape[0]
    size = min(n_landmarks or count, count)
    require_memory(
        32 * count * size,
        f"a Gram matrix of {count:,} by {size:,}",
        "Use Nystroem features: set n_landmarks=1000, or fewer.",
    )
    chosen = np.sort(rng.choice(count, size, replace=False))

    def between(left: Ints, right: Ints) -> Floats:
        if options.precomputed:
            return np.asarray(rows[np.ix_(left, right)])
        return kernel(rows[left], rows[right])

    gram = between(chosen, chosen)
    largest = np.abs(gram.diagonal()).max()
    packed, pivots, rank, _ = scipy.linalg.lapack.dpstrf(gram, tol=_NEGLIGIBLE * largest, lower=1)
    order, lower = pivots - 1, np.tril(packed[:, :rank])
    del packed
    probe = rng.normal(size=size)
    error = (gram @ probe)[order] - lower @ (lower.T @ probe[order])
    if not np.abs(error).max() <= 1e-5 * largest * np.sqrt(size) or not largest:
        raise ValueError(
            "the kernel's Gram matrix must be symmetric, positive semi-definite and not zero"
        )
    landmarks, triangle = chosen[order[:rank]], lower[:rank]
    if size == count:
        return Factor(lower[np.argsort(order)], landmarks, triangle)
    columns = between(np.arange(count), landmarks)
    features = scipy.linalg.solve_triangular(triangle, columns.T, lower=True).T
    return Factor(np.ascontiguousarray(features), landmarks, triangle)
