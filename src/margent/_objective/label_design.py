"""The weights of a multi-label model: a row of features for each label, and one for each edge."""

import numpy as np

from margent._data.batch import Batch
from margent._data.sparse_rows import SparseRows, merge
from margent._data.weight_groups import Weights
from margent._native.memory import aligned_zeros
from margent._native.simd import padded
from margent._native.types import Floats
from margent._objective.layout import Group, check_weight_count, lay_out, table_group


class LabelDesign:
    """The linear map of label sets. A sample's features are stored once for all its labels."""

    def __init__(self, batch: Batch, n_labels: int, n_edges: int, *, intercept: bool) -> None:
        count, width, self._n_dense = batch.n_examples, padded(2), batch.dense.shape[1]
        self._shape = (self._n_dense + batch.n_sparse + 1, n_labels)
        check_weight_count(self._shape[0] * n_labels)
        dense = SparseRows.from_array(batch.dense)
        constant = SparseRows.from_mask(np.full((count, 1), intercept))
        parts = [dense, batch.sparse, constant]
        shifts = (0, self._n_dense, self._shape[0] - 1)
        rows = merge(
            [part._replace(indices=part.indices + s) for part, s in zip(parts, shifts, strict=True)]
        )
        on = np.tile(np.arange(n_labels, dtype=np.int32) * width + 1, self._shape[0])
        support = SparseRows(np.arange(self._shape[0] + 1) * n_labels, on, np.empty(0))
        both_on = np.zeros((n_edges, 2, width), bool)
        both_on[:, 1, 1] = True
        examples, starts = np.arange(count, dtype=np.int32), np.zeros(count, np.int64)
        active = rows.transposed(self._shape[0])
        groups = {"features": Group(active, support, n_labels * width, examples, starts)}
        if n_edges:
            groups["couplings"] = table_group(both_on.ravel(), starts + n_labels * width)
        offsets = np.arange(count + 1) * n_labels
        self.layout = lay_out(offsets, np.empty((offsets[-1], 0)), np.empty((0, 2), bool), groups)
        self._slots = np.concatenate([*self.layout.slots.values()])

    def pack(self, coefficients: Floats, couplings: Floats) -> Floats:
        """Flatten the weights. ``coefficients`` has a row for each feature, then intercepts."""
        flat = aligned_zeros(self.layout.n_weights)
        flat[self._slots] = np.append(coefficients, couplings)
        return flat

    def unpack(self, flat: Floats) -> tuple[Weights, Floats]:
        """Return the labels' weights and the edges' couplings."""
        values = flat[self._slots]
        rows, couplings = np.split(values, [self._shape[0] * self._shape[1]])
        dense, listed, bias = np.split(rows.reshape(self._shape), [self._n_dense, -1])
        return Weights(dense, SparseRows.from_array(listed), bias[0]), couplings
