"""A model's weights by meaning, not by place in memory."""

from typing import NamedTuple

import numpy as np

from margent._data.sparse import SparseRows
from margent._native.types import Floats, Ints


class Weights(NamedTuple):
    """The weights of node features, intercepts and transitions."""

    dense: Floats  # (n_dense, n_states)
    sparse: SparseRows  # For each sparse feature, the states with a non-zero weight.
    intercepts: Floats  # (3, n_states): at every node, at the first, and at the last.
    transitions: Floats  # (from, to), or (0, 0) if the structure has no edges.

    def for_states(self, states: Ints) -> "Weights":
        """Weights whose state k is a copy of ``states[k]``, or is zero where that is -1."""
        copies = SparseRows.from_mask(states == np.arange(self.intercepts.shape[1])[:, None])
        entries = copies.take(self.sparse.indices.astype(np.int64))
        values = self.sparse.values.repeat(np.diff(entries.indptr))
        table = self.transitions
        return Weights(
            np.pad(self.dense, [(0, 0), (0, 1)])[:, states],
            SparseRows(entries.indptr[self.sparse.indptr], entries.indices, values),
            np.pad(self.intercepts, [(0, 0), (0, 1)])[:, states],
            np.pad(table, (0, 1))[np.ix_(states, states)] if len(table) else table,
        )
