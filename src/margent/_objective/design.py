"""Which weights a model has: node features, intercepts and transitions, with their support."""

from typing import Any, NamedTuple

import numpy as np

from margent._data.batch import Batch
from margent._data.sparse import SparseRows, offsets_of, stack
from margent._data.weights import Weights
from margent._native.jit import kernel
from margent._native.memory import aligned_zeros
from margent._native.simd import padded
from margent._native.types import Bools, Floats, Ids, Ints
from margent._objective.layout import Group, check_weight_count, lay_out, table_group


class Support(NamedTuple):
    """Which weights to make. Where a flag is false, every state gets one."""

    dense_observed: bool
    first_observed: int  # Sparse features from this one on keep the observed states only.
    transitions_observed: bool
    transitions: bool
    intercepts: bool
    least: float = 0.0  # With single labels, how often an observed pair must be non-zero.


class Design:
    """The linear map of a batch, with the way between flat weights and `Weights`.

    Node t observes the states that row ``ids[t]`` of ``observed`` marks. The examples are chains,
    unless ``biased`` is given: then they have no edges or ends, and only those nodes have a bias.
    ``edges`` are features that act on tables of pairs of states.
    """

    def __init__(
        self,
        batch: Batch,
        ids: Ids,
        observed: Bools,
        support: Support,
        biased: Ints | None = None,
        edges: Group | None = None,
    ) -> None:
        self.n_states = n_states = observed.shape[1]
        width, offsets = padded(n_states), batch.offsets
        lengths, self._side = np.diff(offsets), n_states if biased is None else 0
        check_weight_count((batch.dense.shape[1] + support.first_observed + width) * n_states)
        self.features_per_node = batch.dense.shape[1] + len(batch.sparse.indices) / offsets[-1]

        examples = np.arange(batch.n_examples, dtype=np.int32)
        owners = np.repeat(examples, lengths)
        rows = (np.arange(offsets[-1]) - offsets[owners]) * width
        active = batch.sparse.transposed(batch.n_sparse)
        states = observed_states(active, ids, observed, support.first_observed)
        if support.least:
            states = _frequent(active, ids, n_states, support.least)
        if len(active.values):
            # A zero, such as a False flag, has given its weights and now only costs time.
            active = active.select(active.values != 0)
            active = active._replace(values=np.empty(0)) if (active.values == 1).all() else active
        constants = _constants(offsets, biased)
        everywhere = np.outer(np.diff(constants.indptr) > 0, [support.intercepts] * n_states)
        pairs = np.zeros((self._side, width), bool)
        if support.transitions:
            seen: Any = True
            if support.transitions_observed:
                seen = _pair_counts(offsets, ids, observed) >= max(support.least, 1)
            pairs[:, :n_states] = seen
        groups = [
            Group(active, states, width, owners, rows),
            Group(constants, SparseRows.from_mask(everywhere), width, owners, rows),
            table_group(pairs.ravel(), lengths * width),
            *([edges] if edges else []),
        ]
        dense_support = np.ones((batch.dense.shape[1], n_states), bool)
        if support.dense_observed:
            dense_support = (batch.dense != 0).T @ observed[ids]
        self.layout = lay_out(offsets, batch.dense, dense_support, groups)
        self._supports = [group.support for group in groups]
        self._dense_support = dense_support

    def pack(self, weights: Weights) -> Floats:
        """The flat form of those of the weights that this design has."""
        n_states, flat = self.n_states, aligned_zeros(self.layout.n_weights)
        self.layout.dense_rows(flat)[:, :n_states] = weights.dense * self._dense_support
        (sparse, intercepts, transitions), slots = self._supports[:3], self.layout.slots
        flat[slots[0]] = _looked_up(sparse, weights.sparse, n_states)
        if len(slots) > 3:
            cells = self._supports[3].regrouped(padded(n_states), n_states)
            flat[slots[3]] = _looked_up(cells, weights.edges, n_states**2)
        flat[slots[1]] = weights.intercepts[intercepts.row_of_entries(), intercepts.indices]
        flat[slots[2]] = weights.transitions[np.divmod(transitions.indices, padded(n_states))]
        return flat

    def unpack(self, weights: Floats) -> Weights:
        n_states = self.n_states
        sparse, intercepts, transitions, *more = (
            support._replace(values=weights[slots])
            for support, slots in zip(self._supports, self.layout.slots, strict=True)
        )
        table = transitions.to_array(self._side * padded(n_states)).reshape(-1, padded(n_states))
        return Weights(
            self.layout.dense_rows(weights)[:, :n_states].copy(),
            sparse.select(sparse.values != 0),
            intercepts.to_array(n_states),
            table[:, : self._side].copy(),
            *(e.select(e.values != 0).regrouped(padded(n_states), n_states) for e in more),
        )


def _constants(offsets: Ints, biased: Ints | None) -> SparseRows:
    """Three features, active at every node, at first nodes and at last nodes."""
    nodes = [np.arange(offsets[-1]), offsets[:-1], offsets[1:] - 1]
    if biased is not None:
        nodes = [biased, biased[:0], biased[:0]]
    return stack(
        [SparseRows(np.array([0, len(n)]), n.astype(np.int32), np.empty(0)) for n in nodes]
    )


def _looked_up(wanted: SparseRows, rows: SparseRows, width: int) -> Floats:
    """The value in ``rows`` of each entry of ``wanted``, or zero."""
    ours, theirs = (r.row_of_entries() * width + r.indices for r in (wanted, rows))
    _, here, there = np.intersect1d(ours, theirs, return_indices=True)
    values = np.zeros(len(ours))
    values[here] = rows.values[there]
    return values


def _frequent(active: SparseRows, ids: Ids, n_states: int, least: float) -> SparseRows:
    pairs = active.row_of_entries() * n_states + ids[active.indices]
    pairs, counts = np.unique(pairs[active.all_values() != 0], return_counts=True)
    features, states = np.divmod(pairs[counts >= least], n_states)
    indptr = offsets_of(np.bincount(features, minlength=active.n_rows))
    return SparseRows(indptr, states.astype(np.int32), np.empty(0))


def _pair_counts(offsets: Ints, ids: Ids, observed: Bools) -> Floats:
    inside = np.ones(len(ids), bool)
    inside[offsets[:-1]] = False
    after = np.flatnonzero(inside)
    neighbours = np.zeros((len(observed), len(observed)), np.float32)
    np.add.at(neighbours, (ids[after - 1], ids[after]), 1.0)
    return np.asarray(observed.T @ neighbours @ observed)


def observed_states(
    active: SparseRows, ids: Ids, observed: Bools, first_observed: int
) -> SparseRows:
    """For each feature, its states: all of them, or those of the nodes where it occurs."""
    n_states = observed.shape[1]
    choices = SparseRows.from_mask(observed)
    out = SparseRows.empty(active.n_rows)
    for counting in (True, False):
        _collect_states(active, ids, choices, first_observed, np.full(n_states, -1), out)
        if counting:
            check_weight_count(int(out.indptr[-1]))
            out = out._replace(indices=np.empty(out.indptr[-1], np.int32))
    return out


@kernel
def _collect_states(
    active: SparseRows,
    ids: Ids,
    choices: SparseRows,
    first_observed: int,
    last_seen: Ints,
    out: SparseRows,
) -> None:
    count = 0
    for feature in range(len(active.indptr) - 1):
        start, stop = active.indptr[feature], active.indptr[feature + 1]
        if feature >= first_observed:
            for j in range(start, stop):
                row = ids[active.indices[j]]
                for k in range(choices.indptr[row], choices.indptr[row + 1]):
                    state = choices.indices[k]
                    if last_seen[state] != feature:
                        last_seen[state] = feature
                        if len(out.indices):
                            out.indices[count] = state
                        count += 1
        elif stop > start:
            for state in range(len(last_seen)):
                if len(out.indices):
                    out.indices[count] = state
                count += 1
        out.indptr[feature + 1] = count
