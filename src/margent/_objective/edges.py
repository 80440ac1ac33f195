"""The features of edges, which make the tables of pairs of states depend on the input."""

import numpy as np

from margent._data.sparse_rows import SparseRows
from margent._native.simd import padded
from margent._native.types import Bools, Ids, Ints
from margent._objective.design import observed_states
from margent._objective.layout import Group


def chain_edge_group(
    offsets: Ints,
    features: SparseRows,
    n_features: int,
    ids: Ids,
    observed: Bools | None,
    n_states: int,
) -> Group:
    """Build the group of a chain's edge features, whose row t acts on the edge into node t.

    Node t observes the states in row ``ids[t]`` of ``observed``. None gives every pair a weight.
    """
    lengths, width = np.diff(offsets), padded(n_states)
    owners = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    positions = np.arange(offsets[-1]) - offsets[owners]
    active = features.select(positions[features.row_of_entries()] > 0).transposed(n_features)
    if observed is None:
        ids, observed = np.zeros_like(ids), np.ones((1, n_states), bool)
    pairs = np.roll(ids, 1).astype(np.int64) * len(observed) + ids
    distinct, pair_ids = np.unique(pairs, return_inverse=True)
    cells = np.zeros((len(distinct), n_states, width), bool)
    tails, heads = observed[distinct // len(observed)], observed[distinct % len(observed)]
    cells[:, :, :n_states] = tails[:, :, None] & heads[:, None, :]
    support = observed_states(
        active, pair_ids.astype(np.int32), cells.reshape(len(distinct), -1), 0
    )
    # The shared table comes first, in the place of the first node's.
    targets = (lengths[owners] + positions * n_states) * width
    return Group(active, support, n_states * width, owners, targets)


def graph_edge_group(
    offsets: Ints, edge_offsets: Ints, features: SparseRows, n_features: int, n_states: int
) -> Group:
    """Build a graph's group from a row per edge. A feature that occurs weighs every pair."""
    width, counts = padded(n_states), np.diff(edge_offsets)
    owners = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    positions = np.arange(edge_offsets[-1]) - edge_offsets[owners]
    active = features.transposed(n_features)
    cells = np.tile(np.arange(width) < n_states, (1, n_states))
    support = observed_states(active, np.zeros(len(owners), np.int32), cells, 0)
    targets = (np.diff(offsets)[owners] + positions * n_states) * width
    return Group(active, support, n_states * width, owners, targets)
