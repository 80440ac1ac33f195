"""Give each weight its place in memory, and build the `LinearMap` over them."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from margent._data.limits import MAX_WEIGHTS, check_label_count
from margent._data.sparse_rows import SparseRows, offsets_of
from margent._native.jit import kernel
from margent._native.memory import require_memory
from margent._native.simd import LANES, padded
from margent._native.types import Bools, Bytes, Floats, Ids, Ints, Offsets, Singles
from margent._objective.linear import SPARE_ENTRIES, LinearMap

# Bytes per weight over a whole fit: its indices, and the solver's copies.
_BYTES_PER_WEIGHT = 80


class Group(NamedTuple):
    """Sparse features that act on one kind of part, such as nodes or transition tables."""

    active: SparseRows  # For each feature, the parts where it is active, and its values there.
    support: SparseRows  # For each feature, the cells of a part for which it has a weight.
    size: int  # The length of a part's potentials.
    examples: Ids  # For each part, its example
    targets: Ints  # and where in that example's potentials it starts.
    inputs: SparseRows | None = None  # The transpose of ``active``, if the caller keeps it anyway.


def active_in(inputs: SparseRows, n_features: int) -> SparseRows:
    """Transpose ``inputs`` into a `Group`'s ``active``, less zeros, which only cost time."""
    return without_zeros(inputs.transposed(n_features))


def without_zeros(rows: SparseRows) -> SparseRows:
    if not len(rows.values):
        return rows
    rows = rows.select(rows.values != 0)
    return rows._replace(values=np.empty(0)) if (rows.values == 1).all() else rows


def table_group(exists: Bools, targets: Ints) -> Group:
    """Build a group whose weights are potentials, in a table at ``targets[n]`` of example n."""
    examples = np.arange(len(targets), dtype=np.int32)
    active = SparseRows(np.array([0, len(targets)]), examples, np.empty(0))
    return Group(active, SparseRows.from_mask(exists[None]), len(exists), examples, targets)


class PlacedGroup(NamedTuple):
    """A group, with each feature's first weight and the length of its row or list."""

    group: Group  # Its ``active`` is dropped if it has ``inputs``.
    firsts: Offsets
    lengths: Offsets

    def features(self, is_list: int) -> Ints:
        """Return the features stored as lists, or else as rows, in their weights' order."""
        chosen = np.flatnonzero((self.lengths > 0) & ((self.lengths < self.group.size) == is_list))
        return chosen[np.argsort(self.firsts[chosen], kind="stable")]


@dataclasses.dataclass(eq=False)
class WeightLayout:
    """A linear map, and where it keeps each weight.

    The map's entries are most of a fit's memory, and the steps in single precision have their own
    form of them. So they are made only when `linear` is asked for.
    """

    outline: LinearMap  # The map of the dense features alone.
    placed: list[PlacedGroup]
    n_entries: Ints  # Each example's rows and lists, in turn.
    weighted: bool  # Whether some sparse feature has a value other than 1.
    slots: dict[str, Ints]  # For each group, the weight index of each entry of its support.
    scales: Floats  # For each weight, the mean square of its feature's non-zero values,
    frequencies: Singles  # and how many there are.
    squares: float  # The sum of all feature values' squares.

    @property
    def n_weights(self) -> int:
        return len(self.scales)

    @functools.cached_property
    def linear(self) -> LinearMap:
        bounds = offsets_of(self.n_entries)
        cursors, entries = bounds[:-1].copy(), np.zeros((bounds[-1] + SPARE_ENTRIES, 3), np.uint32)
        values = np.empty(bounds[-1] if self.weighted else 0)
        for placed in self.placed:
            group, firsts, lengths = placed
            active = group.active if group.inputs is None else active_in(group.inputs, len(firsts))
            for is_list in (0, 1):
                run = (placed.features(is_list), firsts, lengths, is_list, cursors)
                _distribute(active, group.examples, group.targets, *run, entries, values)
        return self.outline._replace(bounds=bounds, entries=entries, values=values)

    def with_map(self, linear: LinearMap) -> "WeightLayout":
        """Return a layout of the same weights for the examples of another map."""
        outline = _outline(linear.offsets, linear.width, linear.dense, linear.masks, linear.cells)
        other = dataclasses.replace(
            self, outline=outline, placed=[], n_entries=np.diff(linear.bounds)
        )
        other.linear = linear
        return other

    def dense_rows(self, weights: Floats) -> Floats:
        """A view of the dense features' weights, of shape ``(n_dense, width)``."""
        n_dense, width = self.outline.dense.shape[1], self.outline.width
        return weights[: n_dense * width].reshape(n_dense, width)


def check_weight_count(count: int) -> None:
    what = f"a model with {count:,} weights"
    remedy = "Use support='observed', a higher min_count, or fewer features or labels."
    require_memory(count * _BYTES_PER_WEIGHT, what, remedy)
    if count > MAX_WEIGHTS:
        raise ValueError(f"{what} is over the limit of {MAX_WEIGHTS:,}. {remedy}")


def check_state_count(n_labels: int, states_per_label: int = 1) -> None:
    count = n_labels * states_per_label
    check_label_count(count, "labels" if states_per_label == 1 else "states")
    require_memory(80 * count**2, f"{count:,} states", "Use fewer labels or states.")


def lay_out(
    offsets: Ints, dense: Floats, dense_support: Bools, named: Mapping[str, Group]
) -> WeightLayout:
    """Lay out dense features, whose support is ``(n_dense, n_states)``, and sparse groups."""
    groups, width = list(named.values()), padded(dense_support.shape[1])
    n_weights = dense.shape[1] * width
    counts = [np.diff(group.support.indptr) for group in groups]
    firsts = [np.zeros(len(count), np.int64) for count in counts]
    lengths = [count.copy() for count in counts]
    # All the rows come first, then the lists. Each run is (group, is a list, features in order).
    runs = []
    for is_list in (0, 1):
        for g, (group, count) in enumerate(zip(groups, counts, strict=True)):
            # A vector costs about as much as one listed weight.
            features = np.flatnonzero((count > 0) & ((count * LANES <= group.size) == is_list))
            if is_list:
                # Equal lengths together make the loops' branches predictable.
                features = features[np.argsort(count[features], kind="stable")]
            else:
                lengths[g][features] = group.size
            bounds = n_weights + offsets_of(lengths[g][features])
            firsts[g][features], n_weights = bounds[:-1], int(bounds[-1])
            runs.append((g, is_list, features))
    n_weights = padded(n_weights)
    check_weight_count(n_weights)

    exists, cells = np.zeros(n_weights, bool), np.zeros(n_weights, np.uint32)
    weighted = any(len(group.active.values) for group in groups)
    scales = np.ones(n_weights) if weighted or dense.size else np.broadcast_to(1.0, n_weights)
    exists[: dense.shape[1] * width].reshape(-1, width)[:, : dense_support.shape[1]] = dense_support
    frequencies, non_zero = np.zeros(n_weights, np.float32), np.count_nonzero(dense, axis=0)
    frequencies[: dense.shape[1] * width] = np.repeat(non_zero, width)
    squares = np.einsum("ij,ij->j", dense, dense) / np.maximum(non_zero, 1)
    if dense.size:
        scales[: dense.shape[1] * width] = np.repeat(squares, width)
    slots = []
    for group, count, first in zip(groups, counts, firsts, strict=True):
        feature, support = group.support.row_of_entries(), group.support
        rank = np.arange(len(feature)) - support.indptr[feature]
        is_row = (count * LANES > group.size)[feature]
        slots.append(first[feature] + np.where(is_row, support.indices, rank))
        exists[slots[-1]], cells[slots[-1]] = True, support.indices
        frequencies[slots[-1]] = np.diff(group.active.indptr)[feature]
        if len(group.active.values):
            scales[slots[-1]] = _mean_squares(group.active)[feature]

    n_entries, no_entries = np.zeros(2 * (len(offsets) - 1), np.int64), np.empty((0, 3), np.uint32)
    placed = [
        PlacedGroup(group, first.astype(np.uint32), length.astype(np.uint32))
        for group, first, length in zip(groups, firsts, lengths, strict=True)
    ]
    with np.errstate(over="ignore"):
        total = float(squares @ non_zero + sum(map(_total_square, groups)))
    for g, is_list, features in runs:
        group, starts, sizes = placed[g]
        run = (group.active, group.examples, group.targets, features, starts, sizes, is_list)
        _distribute(*run, n_entries, no_entries, np.empty(0))
    for g, group in enumerate(groups):
        if group.inputs is not None:
            placed[g] = placed[g]._replace(group=group._replace(active=SparseRows.empty(0)))
    outline = _outline(offsets, width, dense, np.packbits(exists, bitorder="little"), cells)
    by_name = dict(zip(named, slots, strict=True))
    return WeightLayout(outline, placed, n_entries, weighted, by_name, scales, frequencies, total)


def _outline(offsets: Ints, width: int, dense: Floats, masks: Bytes, cells: Offsets) -> LinearMap:
    bounds, entries = (
        np.zeros(2 * len(offsets) - 1, np.int64),
        np.zeros((SPARE_ENTRIES, 3), np.uint32),
    )
    return LinearMap(offsets, width, dense, bounds, entries, np.empty(0), masks, cells)


def _total_square(group: Group) -> float:
    """Sum the squared values of the features that have weights."""
    counts = np.diff(group.active.indptr) * (np.diff(group.support.indptr) > 0)
    return float(counts @ _mean_squares(group.active) if len(group.active.values) else counts.sum())


def _mean_squares(active: SparseRows) -> Floats:
    feature = active.row_of_entries()
    with np.errstate(over="ignore"):
        squares = np.bincount(feature, active.values**2, active.n_rows)
    return squares / np.maximum(np.bincount(feature, active.values != 0, active.n_rows), 1)


@kernel
def _distribute(
    active: SparseRows,
    examples: Ids,
    targets: Ints,
    features: Ints,
    firsts: Offsets,
    lengths: Offsets,
    is_list: int,
    cursors: Ints,
    entries: Offsets,
    values: Floats,
) -> None:
    """Write each occurrence of a feature to its example. With no ``entries``, only count."""
    for i in range(len(features)):
        feature = features[i]
        for j in range(active.indptr[feature], active.indptr[feature + 1]):
            part = active.indices[j]
            run = 2 * examples[part] + is_list
            cursor = cursors[run]
            cursors[run] = cursor + 1
            if len(entries):
                entries[cursor, 0] = firsts[feature]
                entries[cursor, 1] = targets[part]
                entries[cursor, 2] = lengths[feature]
            if len(values):
                values[cursor] = active.values[j] if len(active.values) else 1.0
