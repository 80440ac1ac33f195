"""Input that is one matrix with a row for each sample, read as scikit-learn reads it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from margent._features.columns import Columns, is_sparse


def first_rows(X: Any, *, precomputed: bool = False) -> tuple[Any, Columns]:
    """Read the training rows, and the columns that all later ones must have."""
    scratch = BaseEstimator()
    X = read_rows(scratch, X, reset=True)
    if precomputed and (X.shape[0] != X.shape[1] or is_sparse(X)):
        raise ValueError(f"a precomputed kernel is a square array; got shape {X.shape}")
    names = getattr(scratch, "feature_names_in_", None)
    return X, Columns(X.shape[1], is_sparse(X), None if names is None else tuple(names))


def read_rows(estimator: object, X: Any, *, reset: bool) -> Any:
    X = list(X) if isinstance(X, Iterator) else X
    X = validate_data(
        estimator, X, reset=reset, accept_sparse="csr", dtype=np.float64, ensure_all_finite=False
    )
    if is_sparse(X):
        X = scipy.sparse.csr_matrix(X, copy=True)
        X.check_format()
        X.sum_duplicates()
    if not np.isfinite(X.data if is_sparse(X) else X).all():
        cells = scipy.sparse.coo_matrix(X)
        j = np.argmin(np.isfinite(cells.data))
        raise ValueError(
            f"sample {cells.row[j]}, column {cells.col[j]}: a feature value must be finite, "
            f"not NaN, None or infinity; got {cells.data[j]}"
        )
    return X
