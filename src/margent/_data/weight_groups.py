"""A model's weights grouped by meaning, not by layout in memory."""

from typing import NamedTuple

import numpy as np

from margent._data.sparse_rows import SparseRows, offsets_of
from margent._native.types import Floats, Ints


class Weights(NamedTuple):
    """The named groups of a model's weights. A group that the model lacks is empty."""

    dense: Floats  # (n_dense, n_states)
    sparse: SparseRows  # For each sparse feature, the states with a non-zero weight.
    bias: Floats  # (n_states,)
    start: Floats = np.empty(0)  # At a chain's first node,
    end: Floats = np.empty(0)  # and at its last.
    transitions: Floats = np.empty((0, 0))  # A chain's (from, to).
    # These two have non-zero weights at from * n_states + to: for each sparse feature of a chain,
    # on the edge into its node; and for each feature of a graph's edges.
    bigrams: SparseRows = SparseRows.empty(0)
    edges: SparseRows = SparseRows.empty(0)
    segments: Floats = np.empty((0, 0))  # The table of `Segments`: transitions, then lengths.
    # Added inside a span: a row for each sparse feature, and then for each feature of the parent.
    inside: SparseRows = SparseRows.empty(0)

    @property
    def n_states(self) -> int:
        return len(self.bias)

    @property
    def intercepts(self) -> Floats:
        """The bias, start and end as ``(3, n_states)``, with zeros for those that it lacks."""
        rows = (self.bias, self.start, self.end)
        return np.array([row if len(row) else np.zeros(self.n_states) for row in rows])

    def count_nonzero(self) -> int:
        groups = (group.values if isinstance(group, SparseRows) else group for group in self)
        return sum(int(np.count_nonzero(group)) for group in groups)

    def for_features(self, dense: Ints, sparse: Ints) -> "Weights":
        """Return weights whose node features copy these features, or are zero for an index -1."""
        known = dense >= 0
        rows = np.zeros((len(dense), self.n_states))
        rows[known] = self.dense[dense[known]]
        bigrams = _rows(self.bigrams, sparse) if self.bigrams.n_rows else self.bigrams
        return self._replace(dense=rows, sparse=_rows(self.sparse, sparse), bigrams=bigrams)

    def for_states(self, states: Ints) -> "Weights":
        """Return weights whose state k is a copy of ``states[k]``, or is zero where that is -1."""
        table, old = self.transitions, self.n_states

        def row(values: Floats) -> Floats:
            return np.append(values, 0.0)[states] if len(values) else values

        def pairs(rows: SparseRows) -> SparseRows:
            if not rows.n_rows:
                return rows
            known = np.outer(states >= 0, states >= 0)
            cells = np.where(known, states[:, None] * old + states, -1)
            return _copied(rows, cells.ravel(), old**2)

        return Weights(
            np.pad(self.dense, [(0, 0), (0, 1)])[:, states],
            _copied(self.sparse, states, old),
            row(self.bias),
            row(self.start),
            row(self.end),
            np.pad(table, (0, 1))[np.ix_(states, states)] if len(table) else table,
            pairs(self.bigrams),
            pairs(self.edges),
        )


def _rows(rows: SparseRows, chosen: Ints) -> SparseRows:
    taken = rows.take(chosen[chosen >= 0].astype(np.int64))
    return taken._replace(indptr=taken.indptr[offsets_of(chosen >= 0)])


def _copied(rows: SparseRows, columns: Ints, width: int) -> SparseRows:
    """Return the rows whose column k is a copy of ``columns[k]``."""
    used = np.flatnonzero(columns >= 0)
    sources = SparseRows(offsets_of(columns >= 0), columns[used].astype(np.int32), np.empty(0))
    entries = sources.transposed(width).take(rows.indices.astype(np.int64))
    values = rows.values.repeat(np.diff(entries.indptr))
    return SparseRows(entries.indptr[rows.indptr], entries.indices, values)
