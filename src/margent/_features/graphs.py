"""Graphs as packed arrays."""

from typing import Any, NamedTuple

import numpy as np

from margent._data.batch import Batch
from margent._data.checks import describe, is_sequence
from margent._data.graphs import Graph, checked_edges
from margent._data.sparse_rows import SparseRows, gather_ranges, merge, offsets_of, stack
from margent._features.columns import Columns, columns_of, is_sparse, n_rows, read_matrices
from margent._native.types import Ints


class GraphBatch(NamedTuple):
    """A batch of graphs. Edge feature 0 is a constant, and the user's follow."""

    nodes: Batch
    edge_offsets: Ints
    edges: Ints  # (n_edges, 2), with each example's nodes numbered from 0.
    edge_features: SparseRows

    @property
    def offsets(self) -> Ints:
        return self.nodes.offsets

    def take(self, examples: Ints) -> tuple["GraphBatch", Ints]:
        """Return the chosen examples, and the old number of each of their nodes."""
        (nodes, old), (offsets, kept) = (
            self.nodes.take(examples),
            gather_ranges(self.edge_offsets, examples),
        )
        return GraphBatch(nodes, offsets, self.edges[kept], self.edge_features.take(kept)), old


def as_graphs(X: Any) -> list[Graph]:
    if not is_sequence(X):
        raise TypeError(
            f"X must be a list of Graph; got {describe(X)}. For a single one, pass [X]."
        )
    graphs = list(X)
    for n, graph in enumerate(graphs):
        if not isinstance(graph, Graph):
            raise TypeError(f"sample {n}: expected Graph(nodes, edges); got {describe(graph)}")
    return graphs


def edge_columns(graphs: list[Graph]) -> Columns:
    """Return the columns of the first edge features that are not empty, or else a width of 0."""
    for n, graph in enumerate(graphs):
        features = graph.edge_features
        if features is not None and _count(features, n):
            return columns_of(features)._replace(sparse=True)
    return Columns(0, True)


def read_edges(graphs: list[Graph], nodes: Batch, columns: Columns, first: int = 0) -> GraphBatch:
    """Validate and pack the edges of graphs numbered from ``first``, and add their ``nodes``."""
    edges, features = [], []
    for n, (graph, size) in enumerate(zip(graphs, np.diff(nodes.offsets), strict=True), first):
        edges.append(checked_edges(graph.edges, size, f"sample {n}"))
        given = 0 if graph.edge_features is None else _count(graph.edge_features, n)
        if given != (len(edges[-1]) if columns.width else 0):
            wanted = f"a row of edge features for each of its {len(edges[-1])} edges"
            wanted = wanted if columns.width else "no edge features, as in training"
            raise ValueError(f"sample {n}: expected {wanted}; got {given} row(s)")
        try:
            rows = read_matrices([graph.edge_features if given else []], n, columns, unit="edge")
        except (ValueError, TypeError) as error:
            raise type(error)(f"edge features, {error}") from None
        assert isinstance(rows, SparseRows)
        features.append(rows)
    offsets = offsets_of(list(map(len, edges)))
    rows = SparseRows(np.arange(offsets[-1] + 1), np.zeros(offsets[-1], np.int32), np.empty(0))
    if columns.width:
        stacked = stack(features)
        rows = merge([rows, stacked._replace(indices=stacked.indices + 1)])
    return GraphBatch(nodes, offsets, np.vstack(edges), rows)


def _count(features: Any, sample: int) -> int:
    if not is_sparse(features) and not (is_sequence(features) and hasattr(features, "__len__")):
        raise TypeError(
            f"sample {sample}: edge features must be a matrix; got {describe(features)}"
        )
    if getattr(features, "ndim", 2) != 2 and n_rows(features):
        raise ValueError(
            f"sample {sample}: edge features must have the shape (n_edges, n_edge_features); "
            f"got {features.shape}"
        )
    return n_rows(features)
