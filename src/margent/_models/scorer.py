"""The linear part of every model: from a node's features to a score for each state."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from margent._data.batch import Batch
from margent._data.contents import Contents, merged, require
from margent._data.labels import is_label, sort_labels
from margent._data.limits import LARGEST_SCORE
from margent._data.places import SampleError, locate
from margent._data.sparse_rows import SparseRows, offsets_of
from margent._data.types import Label
from margent._data.weight_groups import Weights
from margent._features.encoding import Encoder
from margent._features.kinds.base import Reach
from margent._models.products import (
    add_dense,
    add_picked,
    add_sparse,
    first_beyond,
    with_whole_rows,
)
from margent._native.memory import aligned_zeros, require_memory
from margent._native.simd import padded
from margent._native.types import Floats
from margent._storage.stored_encoder import restore_encoder, store_encoder
from margent._storage.values import from_json, to_json


class Scorer:
    """Features, labels and weights. States are labels, or equal blocks of states for each."""

    def __init__(self, encoder: Encoder, classes: list[Label], weights: Weights) -> None:
        self.encoder, self.classes, self.weights = encoder, classes, weights
        self.n_states = weights.n_states
        self.states_per_label = self.n_states // len(classes)

    @functools.cached_property
    def feature_names(self) -> NDArray[np.object_]:
        return np.array(self.encoder.feature_names(), dtype=object)

    @property
    def reach(self) -> Reach:
        return Reach.of_all(source.reach for source in self.encoder.sources)

    @functools.cached_property
    def coefficients(self) -> Floats:
        """All the feature weights as one ``(n_states, n_features)`` array."""
        dense, sparse = self.weights.dense, self.weights.sparse
        shape = (self.n_states, len(dense) + sparse.n_rows)
        require_memory(8 * shape[0] * shape[1], "coef_", "Use `margent inspect` on a saved model.")
        out = np.zeros(shape)
        out[:, : len(dense)] = dense.T
        out[sparse.indices, len(dense) + sparse.row_of_entries()] = sparse.values
        return out

    def scores(self, batch: Batch, first_sample: int = 0) -> Floats:
        """Compute a padded row of potentials for each node, intercepts included."""
        n_nodes, width = int(batch.offsets[-1]), padded(self.n_states)
        require_memory(32 * n_nodes * width, "prediction", "Split the longest sample.")
        rows = self._bias.repeat(n_nodes, axis=0)
        scores, start, end = rows[:, : self.n_states], self.weights.start, self.weights.end
        with np.errstate(over="ignore", invalid="ignore"):
            self._add_features(batch, rows)
            if len(start):
                filled = np.flatnonzero(np.diff(batch.offsets))
                scores[batch.offsets[filled]] += start
                scores[batch.offsets[filled + 1] - 1] += end
        if (node := first_beyond(rows, self.n_states, LARGEST_SCORE)) >= 0:
            raise SampleError(
                locate(batch.offsets, node, first_sample),
                "the feature values are so large that the scores overflow",
            )
        return rows

    def attribute_scores(self, inputs: SparseRows) -> Floats | None:
        """Compute `scores` for a model of attributes alone, in few steps; or None on overflow.

        An index of -1 is skipped.
        """
        rows = self._bias.repeat(inputs.n_rows, axis=0)
        self._add_sparse(inputs, rows)
        return rows if first_beyond(rows, self.n_states, LARGEST_SCORE) < 0 else None

    def tables(self, batch: Batch) -> Floats:
        """Return a chain's padded transition table; or if they vary, the one into each node."""
        if not len(self.weights.bigrams.indices) or not batch.offsets[-1]:
            return self.table
        return self.table + self.edge_scores(batch.sparse)

    def edge_scores(self, features: SparseRows) -> Floats:
        """Compute a padded table for each row of edge features."""
        shape = (features.n_rows, self.n_states, padded(self.n_states))
        require_memory(32 * math.prod(shape), "prediction", "Split the largest sample.")
        tables = np.zeros(shape)
        add_sparse(*features, *self._padded_edges, tables.reshape(shape[0], shape[1] * shape[2]))
        if not np.abs(tables).max(initial=0) < LARGEST_SCORE:
            raise ValueError("the edges' feature values are so large that the scores overflow")
        return tables

    @functools.cached_property
    def edge_coefficients(self) -> Floats:
        """The edges' weights as one ``(n_edge_features, n_states, n_states)`` array."""
        edges = self._edge_weights
        require_memory(8 * edges.n_rows * self.n_states**2, "edge_coef_", "")
        return edges.to_array(self.n_states**2).reshape(-1, self.n_states, self.n_states)

    @property
    def _edge_weights(self) -> SparseRows:
        """The weights of bigrams or of the edges of graphs. A model never has both."""
        return self.weights.bigrams if self.weights.bigrams.n_rows else self.weights.edges

    @functools.cached_property
    def _bias(self) -> Floats:
        return self._padded(self.weights.bias[None], -np.inf)

    @functools.cached_property
    def table(self) -> Floats:
        """The transitions, padded, as a stack of one table."""
        return self._padded(self.weights.transitions)[None]

    @functools.cached_property
    def _padded_dense(self) -> Floats:
        return self._padded(self.weights.dense)

    @functools.cached_property
    def _padded_sparse(self) -> SparseRows:
        return with_whole_rows(self.weights.sparse, padded(self.n_states))

    @functools.cached_property
    def _padded_edges(self) -> SparseRows:
        width = padded(self.n_states)
        edges = self._edge_weights.regrouped(self.n_states, width)
        return with_whole_rows(edges, self.n_states * width)

    def _padded(self, rows: Floats, value: float = 0.0) -> Floats:
        out = np.full((len(rows), padded(self.n_states)), value)
        out[:, : self.n_states] = rows
        return out

    def _add_features(self, batch: Batch, rows: Floats) -> None:
        if batch.dense.shape[1]:
            add_dense(batch.dense, self._padded_dense, rows)
        if len(batch.sparse.indices):
            self._add_sparse(batch.sparse, rows)
        for sets, picks in batch.shared:
            sums = aligned_zeros(sets.n_rows * rows.shape[1]).reshape(-1, rows.shape[1])
            self._add_sparse(sets, sums)
            add_picked(sums, picks, rows)
        if batch.looked_up is not None:
            # Each distinct word's vector is scored once for each position in the window.
            table, picks, factors = batch.looked_up
            weights = self._padded_dense.reshape(len(factors), table.shape[1], -1)
            for column, factor, block in zip(picks, factors, weights, strict=True):
                sums = aligned_zeros(len(table) * rows.shape[1]).reshape(len(table), -1)
                add_dense(table, factor * block, sums)
                add_picked(sums, column[None], rows)

    def _add_sparse(self, inputs: SparseRows, rows: Floats) -> None:
        add_sparse(*inputs, *self._padded_sparse, rows)

    def contributions(self, batch: Batch, node: int, state: int) -> dict[str, float]:
        """Return each feature's non-zero part of a node's score, the largest in size first."""
        (dense, sparse, *_), names = self.weights, self.feature_names
        parts = dict(zip(names, (batch.dense[node] * dense[:, state]).tolist(), strict=False))
        active = batch.sparse.take(np.array([node]))
        weights = sparse.take(active.indices.astype(np.int64))
        chosen = weights.indices == state
        for entry, weight in zip(
            weights.row_of_entries()[chosen], weights.values[chosen], strict=True
        ):
            name, value = names[len(dense) + active.indices[entry]], active.all_values()[entry]
            parts[name] = parts.get(name, 0.0) + float(value * weight)
        return largest_first(parts)

    def weights_for(self, encoder: Encoder, classes: Sequence[Label]) -> Weights:
        """Map the weights to other features and labels, matched by name. New ones get zero."""
        numbered = {name: j for j, name in enumerate(self.encoder.column_names())}
        n_dense, first_named = self.encoder.n_dense, self.encoder.first_named
        old = np.array([numbered.get(name, -1) for name in encoder.column_names()], np.int64)
        named = self.encoder.vocabulary.find(encoder.vocabulary.packed())
        dense_rows = np.where(old < n_dense, old, -1)[: encoder.n_dense]
        sparse_rows = np.concatenate(
            [old[encoder.n_dense :] - n_dense, np.where(named < 0, -1, named + first_named)]
        )
        index, block = {label: k for k, label in enumerate(self.classes)}, self.states_per_label
        labels = np.array([index.get(label, -1) for label in classes])
        states = np.maximum((labels[:, None] * block + np.arange(block)).ravel(), -1)
        return self.weights.for_features(dense_rows, sparse_rows).for_states(states)

    def store(self) -> Contents:
        arrays: dict[str, Any] = {
            "dense": self.weights.dense,
            **_store_rows("sparse", self.weights.sparse),
            **_store_rows("edge", self._edge_weights),
            "intercepts": self.weights.intercepts,
            "transitions": self.weights.transitions,
        }
        if self.weights.segments.size:
            arrays |= {
                "segments": self.weights.segments,
                **_store_rows("inside", self.weights.inside),
            }
        contents = Contents({"classes": to_json(self.classes)}, arrays)
        return merged(store_encoder(self.encoder), contents)

    @classmethod
    def restore(cls, contents: Contents, *, chain: bool) -> "Scorer":
        encoder = restore_encoder(contents)
        sizes = (encoder.n_dense, encoder.n_sparse)
        return cls(encoder, *cls._restore_weights(contents, *sizes, chain=chain))

    @staticmethod
    def _restore_weights(
        contents: Contents, n_dense: int, n_sparse: int, *, chain: bool
    ) -> tuple[list[Label], Weights]:
        classes = from_json(contents.header["classes"])
        valid = classes and all(map(is_label, classes)) and classes == sort_labels(classes)
        require(valid, "the labels are not distinct and sorted")
        intercepts = contents.array("intercepts", np.float64, 3, None)
        n_states = intercepts.shape[1]
        require(n_states and n_states % len(classes) == 0, "the states do not match the labels")
        sparse = _restore_rows(contents, "sparse", n_sparse, n_states)
        side = n_states if chain else 0
        table = contents.array("transitions", np.float64, side, side)
        require((np.abs(table) < LARGEST_SCORE).all(), "a transition weight is out of range")
        dense = contents.array("dense", np.float64, n_dense, n_states)
        edges = _restore_rows(contents, "edge", None, n_states**2)
        bias, start, end = intercepts
        if not chain and "segments" in contents.arrays:
            segments = contents.array("segments", np.float64, None, None)
            inside = _restore_rows(contents, "inside", None, n_states)
            return classes, Weights(dense, sparse, bias, segments=segments, inside=inside)
        if not chain:
            return classes, Weights(dense, sparse, bias, edges=edges)
        require(edges.n_rows in (0, n_sparse), "the edge weights are stray")
        return classes, Weights(dense, sparse, bias, start, end, table, bigrams=edges)


def largest_first(parts: dict[str, float]) -> dict[str, float]:
    """Return the non-zero entries, the largest in size first."""
    return {name: x for name, x in sorted(parts.items(), key=lambda pair: -abs(pair[1])) if x}


def _store_rows(name: str, rows: SparseRows) -> dict[str, Any]:
    counts = np.diff(rows.indptr).astype(np.int32)
    return {
        f"{name}_counts": counts,
        f"{name}_states": rows.indices,
        f"{name}_weights": rows.values,
    }


def _restore_rows(contents: Contents, name: str, count: int | None, width: int) -> SparseRows:
    counts = contents.array(f"{name}_counts", np.int32, count)
    states = contents.array(f"{name}_states", np.int32, int(counts.sum(dtype=np.int64)))
    in_range = (counts >= 0).all() and ((states >= 0) & (states < width)).all()
    require(in_range, "a weight's state is out of range")
    values = contents.array(f"{name}_weights", np.float64, len(states))
    return SparseRows(offsets_of(counts), states, values)
