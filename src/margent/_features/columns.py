"""Samples that are matrices: arrays, sparse matrices, data frames or lists of numeric rows."""

import numbers
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from margent._data.batch import Batch
from margent._data.checks import describe
from margent._data.contents import require, stored_count
from margent._data.places import locate
from margent._data.sparse_rows import SparseRows, offsets_of, stack
from margent._native.types import Floats


class Columns(NamedTuple):
    """A block of numbered features: a matrix's columns, or the entries of a vector."""

    width: int
    sparse: bool = False
    names: tuple[str, ...] | None = None  # The column names, if the matrix has any.

    def feature_names(self) -> NDArray[np.object_]:
        return np.array(self.names or [f"x{j}" for j in range(self.width)], dtype=object)


class Frame:
    """A matrix with named columns, which the encoder reads as it does a data frame."""

    def __init__(self, values: Floats, columns: list[str]) -> None:
        self._values, self.columns, self.shape = values, columns, values.shape

    def __len__(self) -> int:
        return len(self._values)

    def __iter__(self) -> Iterator[Floats]:
        return iter(self._values)

    def __array__(self, dtype: object = None, copy: object = None) -> Floats:
        return self._values


def restore_columns(entry: list[Any]) -> Columns:
    width, sparse, names = entry
    require(names is None or len(names) == width, "a matrix has too few column names")
    names = None if names is None else tuple(map(str, names))
    return Columns(stored_count(width), bool(sparse), names)


def is_sparse(sample: Any) -> bool:
    # Asking SciPy would import it, which tagging text never needs.
    return hasattr(sample, "tocsr")


def n_rows(sample: Any) -> int:
    return int(sample.shape[0]) if is_sparse(sample) else len(sample)


def is_matrix(sample: Any) -> bool:
    """Return whether a non-empty sample is meant as numbers rather than as named attributes."""
    if is_sparse(sample) or hasattr(sample, "columns"):
        return True
    first = next(iter(sample))
    if isinstance(first, list | tuple | np.ndarray) and np.iterable(first) and len(first):
        first = first[0]
    return isinstance(first, numbers.Number | np.bool_)


def columns_of(sample: Any) -> Columns:
    """Return the columns that a first, non-empty sample defines."""
    shape = sample.shape if hasattr(sample, "shape") else (0, np.size(next(iter(sample))))
    names = tuple(map(str, sample.columns)) if hasattr(sample, "columns") else None
    return Columns(int(shape[-1]), is_sparse(sample), names)


def read_matrices(
    samples: Sequence[Any], first: int, columns: Columns, *, gaps: bool = False, unit: str = "item"
) -> Floats | SparseRows:
    """Validate the samples, which are numbered from ``first``, and stack their rows."""
    blocks = [_checked(sample, first + n, columns) for n, sample in enumerate(samples)]
    if columns.sparse:
        rows = stack([_sparse_rows(block) for block in blocks])
        bad = np.flatnonzero(~np.isfinite(rows.values))[:1]
        faults = [(rows.row_of_entries()[j], rows.indices[j], rows.values[j]) for j in bad]
        result: Floats | SparseRows = rows
    else:
        arrays = [block if type(block) is np.ndarray else block.toarray() for block in blocks]
        result = dense = np.ascontiguousarray(np.concatenate(arrays, dtype=np.float64))
        bad = np.flatnonzero(np.isinf(dense) if gaps else ~np.isfinite(dense))[:1]
        faults = [(*divmod(j, columns.width), dense.flat[j]) for j in bad]
    if faults:
        node, column, value = faults[0]
        where = locate(offsets_of([block.shape[0] for block in blocks]), node, first)._replace(
            unit=unit
        )
        key = repr(columns.names[column]) if columns.names else column
        rule = (
            ", or NaN if missing" if gaps and not columns.sparse else ", not NaN, None or infinity"
        )
        raise ValueError(
            f"{where}, column {key}: a feature value must be finite{rule}; got {value}"
        )
    return result


def batch_of(rows: Any, columns: Columns) -> Batch:
    """Turn a matrix into a batch with one row per example."""
    count, block = rows.shape[0], read_matrices([rows], 0, columns)
    if isinstance(block, SparseRows):
        return Batch(np.arange(count + 1), np.empty((count, 0)), block, columns.width)
    return Batch(np.arange(count + 1), block, SparseRows.empty(count), 0)


def _checked(sample: Any, number: int, columns: Columns) -> Any:
    usual = type(sample) is np.ndarray and sample.shape[1:] == (columns.width,)
    if usual and sample.dtype.kind in "biuf":
        return sample
    if not n_rows(sample):
        return np.empty((0, columns.width))
    if columns.names and hasattr(sample, "columns") and columns_of(sample).names != columns.names:
        raise ValueError(
            f"sample {number}: expected the columns {list(columns.names)}; "
            f"got {list(sample.columns)}"
        )
    matrix = sample if is_sparse(sample) else _as_numbers(sample)
    if matrix is None or matrix.dtype.kind not in "biuf":
        for name in getattr(sample, "columns", ()):
            if (cells := _as_numbers(sample[name])) is None or cells.dtype.kind not in "biuf":
                raise TypeError(
                    f"sample {number}: column {name!r} holds {sample[name].dtype} values, and not "
                    "numbers. Drop it, or if it is the time, make it the index."
                )
        raise TypeError(
            f"sample {number}: expected a (length, {columns.width}) matrix of real numbers; "
            f"got {describe(sample)}"
        )
    if matrix.ndim != 2:
        raise ValueError(
            f"sample {number}: expected a (length, n_features) matrix; got shape {matrix.shape}. "
            "X is a list of samples: for a single one, pass [X]; for one feature, use x[:, None]."
        )
    if matrix.shape[1] != columns.width:
        raise ValueError(
            f"sample {number}: expected {columns.width} columns; got {matrix.shape[1]}"
        )
    return matrix


def _as_numbers(sample: Any) -> Any:
    try:
        array = (
            np.ma.filled(sample * 1.0, np.nan) if np.ma.is_masked(sample) else np.asarray(sample)
        )
        if array.dtype == object and not any(isinstance(x, str | bytes) for x in array.flat):
            if hasattr(sample, "isna"):  # pandas has a missing value of its own.
                array = np.where(sample.isna(), np.nan, array)
            return array.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        return None
    return array


def _sparse_rows(block: Any) -> SparseRows:
    if not is_sparse(block):
        return SparseRows.from_array(block)
    matrix = block.tocsr()
    count = matrix.indptr[-1]
    rows = SparseRows(
        matrix.indptr.astype(np.int64),
        matrix.indices[:count].astype(np.int32),
        matrix.data[:count].astype(np.float64),
    )
    # SciPy lets a matrix be built with indices out of range, and kernels do not check.
    if count and not 0 <= rows.indices.min() <= rows.indices.max() < matrix.shape[1]:
        raise ValueError("a sparse matrix has a column index outside its shape")
    return rows if rows.values.all() else rows.select(rows.values != 0)
