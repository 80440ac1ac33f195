"""k-means, for starts and for rounding."""

import warnings
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from margent._native.types import Floats, Ints

_MOST_ROWS = 10_000


def k_means(rows: Any, k: int, rng: np.random.Generator, tries: int = 3) -> tuple[Ints, Floats]:
    """Return each row's cluster, and the centres. Too few distinct rows leave some empty."""
    count = rows.shape[0]
    if not rows.shape[1]:
        return np.zeros(count, np.int64), np.empty((0, 0))
    sample = rows if count <= _MOST_ROWS else rows[rng.choice(count, _MOST_ROWS, replace=False)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = KMeans(min(k, count), n_init=tries, random_state=rng.integers(2**31)).fit(sample)
    return model.predict(rows).astype(np.int64), model.cluster_centers_


def unit_rows(rows: Floats) -> Floats:
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300))
