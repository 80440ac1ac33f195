"""One flat numbering of a chain's weights, which several parts of the data can agree on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from margent._data.sparse_rows import SparseRows, offsets_of
from margent._data.weight_groups import Weights
from margent._native.memory import aligned_zeros
from margent._native.simd import padded
from margent._native.types import Floats, Ints


class NumberedWeights(NamedTuple):
    """A numbering: ``numbers`` has 1 + each weight's flat index, or 0 if it does not exist."""

    numbers: Weights
    size: int

    @classmethod
    def union(
        cls, parts: Sequence[tuple[Weights, Ints, Ints]], n_dense: int, n_sparse: int
    ) -> "NumberedWeights":
        """Number the weights that any part marks.

        Each part has its marks, and the new indices, or -1, of its dense and sparse features.
        """
        k = parts[0][0].n_states
        dense, intercepts, table = np.zeros((n_dense, k)), np.zeros((3, k)), np.zeros((k, k))
        for marks, rows, _ in parts:
            dense[rows] += marks.dense
            intercepts += marks.intercepts
            table += marks.transitions
        sparse = _joined([(marks.sparse, rows) for marks, _, rows in parts], n_sparse, k)
        varying = [(marks.bigrams, rows) for marks, _, rows in parts if marks.bigrams.n_rows]
        bigrams = _joined(varying, n_sparse, k * k) if varying else SparseRows.empty(0)
        bias, start, end = intercepts
        numbers, count = Weights(dense, sparse, bias, start, end, table, bigrams), 0
        for array in _arrays(numbers):
            marked = np.flatnonzero(array)
            array.flat[marked] = count + 1 + np.arange(len(marked))
            count += len(marked)
        return cls(numbers, count)

    def pack(self, weights: Weights) -> Floats:
        k, numbers = weights.n_states, self.numbers
        aligned = weights._replace(
            sparse=numbers.sparse._replace(values=weights.sparse.values_at(numbers.sparse, k)),
            bigrams=numbers.bigrams._replace(
                values=weights.bigrams.values_at(numbers.bigrams, k * k)
            ),
        )
        flat = aligned_zeros(padded(self.size))
        pairs = zip(_arrays(aligned), _arrays(numbers), strict=True)
        flat[: self.size] = np.concatenate([values[number != 0] for values, number in pairs])
        return flat

    def unpack(self, flat: Floats) -> Weights:
        values = np.append(0.0, flat)
        dense, listed, bias, start, end, table, paired = (
            values[array.astype(np.int64)] for array in _arrays(self.numbers)
        )
        sparse = self.numbers.sparse._replace(values=listed).select(listed != 0)
        bigrams = self.numbers.bigrams._replace(values=paired).select(paired != 0)
        return Weights(dense, sparse, bias, start, end, table, bigrams)


def _arrays(weights: Weights) -> list[Floats]:
    dense, sparse, bias, start, end, transitions, bigrams, *_ = weights
    return [dense, sparse.values, bias, start, end, transitions, bigrams.values]


def _joined(parts: Sequence[tuple[SparseRows, Ints]], n_rows: int, width: int) -> SparseRows:
    keys = np.concatenate(
        [
            rows[marks.row_of_entries()].astype(np.int64) * width + marks.indices
            for marks, rows in parts
        ]
    )
    rows, columns = np.divmod(np.unique(keys[keys >= 0]), width)
    indptr = offsets_of(np.bincount(rows, minlength=n_rows))
    return SparseRows(indptr, columns.astype(np.int32), np.ones(len(columns)))
