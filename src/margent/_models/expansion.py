"""From the encoded positions of unlabelled chains to the features that give their states."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.special import ndtri

from margent._data.batch import Batch
from margent._data.contents import Contents, require
from margent._data.sparse_rows import SparseRows
from margent._models.kernel import Kernel, restore_kernel, store_kernel
from margent._native.types import Floats, Ints

MAX_WINDOW = 1001
NO_ROWS = np.empty((0, 0))


class FeatureMap(NamedTuple):
    """``z = (clip(x) - shift) / scale``, less ``z @ directions @ loadings``; then the basis.

    The basis, if there are ``knots``, adds functions of the normal scores s of z: each s^2, and
    exp(-|s - centre|^2 / n_columns) for each centre.
    """

    shift: Floats
    scale: Floats
    limits: Floats = NO_ROWS  # (2, n_columns), or no rows, like all that follow.
    directions: Floats = NO_ROWS  # (n_removed, n_columns)
    loadings: Floats = NO_ROWS
    knots: Floats = NO_ROWS  # Evenly spaced quantiles of each column of z.
    centres: Floats = NO_ROWS

    @property
    def width(self) -> int:
        return len(self.shift) * (2 if len(self.knots) else 1) + len(self.centres)

    def linear(self, values: Floats) -> Floats:
        """Compute z, in which a missing value becomes the mean."""
        z = ((values.clip(*self.limits) if len(self.limits) else values) - self.shift) / self.scale
        z[np.isnan(z)] = 0.0
        return z - (z @ self.directions.T) @ self.loadings if len(self.directions) else z

    def __call__(self, values: Floats) -> Floats:
        z = self.linear(values)
        if not len(self.knots):
            return z
        scores = normal_scores(z, self.knots)
        squares, centres = scores**2, self.centres.reshape(-1, z.shape[1])
        powers = 2 * scores @ centres.T - squares.sum(axis=1)[:, None] - (centres**2).sum(axis=1)
        return np.hstack([z, squares, np.exp(powers / z.shape[1])])


class Expansion(NamedTuple):
    """A `FeatureMap` and the other attributes, over a window of positions; perhaps a kernel."""

    numeric: Ints  # The sparse features that are measurements, and so join the dense columns.
    numbers: FeatureMap
    window: int = 1
    kernel: Kernel | None = None
    landmarks: Floats = NO_ROWS

    def __call__(self, values: Floats, attributes: Any, offsets: Ints) -> Any:
        """Compute the features, as a sparse matrix if there are attributes and no kernel."""
        rows = windowed(joined(self.numbers(values), attributes), offsets, self.window)
        return rows if self.kernel is None else self.kernel(dense(rows), self.landmarks)

    def store(self) -> Contents:
        arrays = {**self.numbers._asdict(), "numeric": self.numeric, "landmarks": self.landmarks}
        return Contents({"window": self.window, "kernel": store_kernel(self.kernel)}, arrays)

    @classmethod
    def restore(cls, contents: Contents, n_dense: int, n_sparse: int) -> tuple["Expansion", int]:
        """Return the stored expansion, and the number of features that it gives."""
        numeric, window = contents.array("numeric", np.int64, None), contents.header["window"]
        bounded = np.concatenate([[-1], numeric, [n_sparse]])
        require((bounded[1:] > bounded[:-1]).all(), "a numeric feature is out of range")
        require(type(window) is int and window % 2 and 0 < window <= MAX_WINDOW, "a bad window")

        def rows(name: str, width: int) -> Floats:
            return contents.array(
                name, np.float64, None, width if len(contents.arrays[name]) else 0
            )

        width = n_dense + len(numeric)
        shift, scale = (contents.array(name, np.float64, width) for name in ("shift", "scale"))
        mapping = FeatureMap(shift, scale, *(rows(name, width) for name in FeatureMap._fields[2:]))
        require((scale > 0).all() and len(mapping.limits) in (0, 2), "a bad scale")
        require(len(mapping.directions) == len(mapping.loadings), "a direction has no loading")
        require(width and len(mapping.knots) if len(mapping.centres) else True, "a bad basis")
        width = window * (mapping.width + n_sparse - len(numeric))
        kernel, landmarks = restore_kernel(contents.header["kernel"]), rows("landmarks", width)
        return cls(numeric, mapping, window, kernel, landmarks), len(landmarks) if kernel else width


def csr_of(rows: SparseRows, width: int) -> Any:
    parts = (rows.all_values(), rows.indices, rows.indptr)
    return scipy.sparse.csr_matrix(parts, shape=(rows.n_rows, width))


def separate(batch: Batch, numeric: Ints) -> tuple[Floats, Any]:
    """Split a batch into an array of measurements and a sparse matrix of the other attributes."""
    attributes = csr_of(batch.sparse, batch.n_sparse)
    if not len(numeric):
        return batch.dense, attributes
    others = np.setdiff1d(np.arange(batch.n_sparse), numeric)
    return np.hstack([batch.dense, attributes[:, numeric].toarray()]), attributes[:, others]


def joined(features: Floats, attributes: Any) -> Any:
    if not attributes.shape[1]:
        return features
    return scipy.sparse.hstack([scipy.sparse.csr_matrix(features), attributes], format="csr")


def dense(rows: Any) -> Floats:
    return np.asarray(rows.toarray() if scipy.sparse.issparse(rows) else rows)


def windowed(rows: Any, offsets: Ints, window: int) -> Any:
    """Put each row beside its neighbours, which are zero beyond the ends of its sequence."""
    if window == 1:
        return rows
    lengths, count = np.diff(offsets), rows.shape[0]
    starts, stops = offsets[:-1].repeat(lengths), offsets[1:].repeat(lengths)
    blocks = []
    for step in range(-(window // 2), window // 2 + 1):
        here = np.flatnonzero(
            (np.arange(count) + step >= starts) & (np.arange(count) + step < stops)
        )
        entries = (np.ones(len(here)), (here, here + step))
        blocks.append(scipy.sparse.csr_matrix(entries, shape=(count, count)) @ rows)
    return scipy.sparse.hstack(blocks, "csr") if scipy.sparse.issparse(rows) else np.hstack(blocks)


def normal_scores(values: Floats, knots: Floats) -> Floats:
    """Map each value to the normal quantile of its rank in its column's knots. NaN stays NaN."""
    scores = np.empty_like(values)
    for j, column in enumerate(knots.T):
        distinct, counts = np.unique(column, return_counts=True)
        middles = ndtri((counts.cumsum() - counts / 2) / len(column))
        scores[:, j] = np.interp(values[:, j], distinct, middles)
    scores[np.isnan(values)] = np.nan
    return scores
