"""Compressed sparse rows, in the form that kernels take."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from margent._native.jit import kernel
from margent._native.types import Bools, Floats, Ids, Ints


def offsets_of(lengths: Sequence[int] | Ints | Ids | Bools) -> Ints:
    """Return the running totals of ``lengths``, starting with 0."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


class SparseRows(NamedTuple):
    """A CSR matrix. Row r has the entries ``indptr[r]:indptr[r + 1]``. Repeated indices add up.

    ``values`` is empty when all are 1. That is the usual case for text, and saves two thirds of
    the memory.
    """

    indptr: Ints
    indices: Ids
    values: Floats

    @classmethod
    def empty(cls, n_rows: int) -> "SparseRows":
        return cls(np.zeros(n_rows + 1, np.int64), np.empty(0, np.int32), np.empty(0))

    @classmethod
    def from_mask(cls, mask: Bools) -> "SparseRows":
        columns = np.flatnonzero(mask) % mask.shape[1]
        return cls(offsets_of(mask.sum(axis=1)), columns.astype(np.int32), np.empty(0))

    @classmethod
    def from_array(cls, array: Floats) -> "SparseRows":
        mask = array != 0
        return cls.from_mask(mask)._replace(values=array[mask].astype(np.float64))

    @property
    def n_rows(self) -> int:
        return len(self.indptr) - 1

    def row_of_entries(self) -> Ints:
        return np.repeat(np.arange(self.n_rows), np.diff(self.indptr))

    def all_values(self) -> Floats:
        return self.values if len(self.values) else np.ones(len(self.indices))

    def to_array(self, n_columns: int) -> Floats:
        """Return the dense matrix. No row may have a repeated index."""
        array = np.zeros((self.n_rows, n_columns))
        array[self.row_of_entries(), self.indices] = self.values
        return array

    def values_at(self, wanted: "SparseRows", n_columns: int) -> Floats:
        """Return this matrix's value at each entry of ``wanted``, or zero."""
        queries, stored = (r.row_of_entries() * n_columns + r.indices for r in (wanted, self))
        _, query_at, stored_at = np.intersect1d(queries, stored, return_indices=True)
        values = np.zeros(len(queries))
        values[query_at] = self.values[stored_at]
        return values

    def regrouped(self, old: int, new: int) -> "SparseRows":
        """Convert flat indices into a table of width ``old`` to those for width ``new``."""
        return self._replace(
            indices=(self.indices // old * new + self.indices % old).astype(np.int32)
        )

    def select(self, keep: Bools) -> "SparseRows":
        """Keep the marked entries, and every row."""
        dropped_before = np.searchsorted(np.flatnonzero(~keep), self.indptr)
        values = self.values[keep] if len(self.values) else self.values
        return SparseRows(self.indptr - dropped_before, self.indices[keep], values)

    def renumbered(self, numbers: Ids, shift: int = 0) -> "SparseRows":
        """Replace each index by its entry of ``numbers`` plus ``shift``. Drop those of -1."""
        out = SparseRows(*map(np.empty_like, self))
        count = _renumber(self, numbers, shift, out)
        return SparseRows(out.indptr, out.indices[:count], out.values[:count])

    def take(self, rows: Ints) -> "SparseRows":
        indptr, entries = gather_ranges(self.indptr, rows)
        values = self.values[entries] if len(self.values) else self.values
        return SparseRows(indptr, self.indices[entries], values)

    def times(self, vector: Floats) -> Floats:
        """Multiply by a vector that has an entry for each column."""
        out = np.empty(self.n_rows)
        _multiply(self, vector, out)
        return out

    def transposed(self, n_columns: int) -> "SparseRows":
        out = SparseRows(
            np.zeros(n_columns + 2, np.int64),
            np.empty_like(self.indices),
            np.empty_like(self.values),
        )
        _transpose(self, out)
        return out._replace(indptr=out.indptr[:-1])


def gather_ranges(offsets: Ints, chosen: Ints) -> tuple[Ints, Ints]:
    """Pack the chosen ranges of ``offsets``: their new offsets, and the old index of each item."""
    lengths = offsets[chosen + 1] - offsets[chosen]
    packed = offsets_of(lengths)
    return packed, np.arange(packed[-1]) + np.repeat(offsets[chosen] - packed[:-1], lengths)


def cut(items: Any, offsets: Ints) -> list[Any]:
    """Return the slice of a list or an array for each range of ``offsets``."""
    return [items[start:stop] for start, stop in itertools.pairwise(offsets.tolist())]


def stack(parts: Sequence[SparseRows]) -> SparseRows:
    """Put the parts' rows one after another."""
    if len(parts) == 1:
        return parts[0]
    weighted = any(len(part.values) for part in parts)
    return SparseRows(
        offsets_of(np.concatenate([np.diff(part.indptr) for part in parts])),
        np.concatenate([part.indices for part in parts]),
        np.concatenate([part.all_values() for part in parts]) if weighted else np.empty(0),
    )


def merge(parts: Sequence[SparseRows]) -> SparseRows:
    """Join parts that have the same rows."""
    if len(parts) == 1:
        return parts[0]
    n_rows = parts[0].n_rows
    interleaved = np.arange(len(parts) * n_rows).reshape(len(parts), n_rows).T.ravel()
    joined = stack(parts).take(interleaved)
    return joined._replace(indptr=joined.indptr[:: len(parts)].copy())


@kernel
def _renumber(rows: SparseRows, numbers: Ids, shift: int, out: SparseRows) -> int:
    count = out.indptr[0] = 0
    for row in range(len(rows.indptr) - 1):
        for j in range(rows.indptr[row], rows.indptr[row + 1]):
            number = numbers[rows.indices[j]]
            out.indices[count] = number + shift
            if len(rows.values):
                out.values[count] = rows.values[j]
            count += number >= 0
        out.indptr[row + 1] = count
    return count


@kernel
def _multiply(rows: SparseRows, vector: Floats, out: Floats) -> None:
    for row in range(len(out)):
        total = 0.0
        for j in range(rows.indptr[row], rows.indptr[row + 1]):
            total += vector[rows.indices[j]] * (rows.values[j] if len(rows.values) else 1.0)
        out[row] = total


@kernel
def _transpose(rows: SparseRows, out: SparseRows) -> None:
    # The counts start two slots late, so that filling leaves each offset where it belongs.
    for j in range(len(rows.indices)):
        out.indptr[rows.indices[j] + 2] += 1
    for column in range(2, len(out.indptr)):
        out.indptr[column] += out.indptr[column - 1]
    for row in range(len(rows.indptr) - 1):
        for j in range(rows.indptr[row], rows.indptr[row + 1]):
            slot = out.indptr[rows.indices[j] + 1]
            out.indptr[rows.indices[j] + 1] = slot + 1
            out.indices[slot] = row
            if len(rows.values):
                out.values[slot] = rows.values[j]
