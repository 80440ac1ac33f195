"""Which weights a model has: node features, intercepts and transitions, with their support."""

from typing import Any, NamedTuple

import numpy as np

from margent._data.batch import Batch
from margent._data.sparse_rows import SparseRows, offsets_of, stack
from margent._data.weight_groups import Weights
from margent._native.jit import kernel
from margent._native.memory import aligned_zeros
from margent._native.simd import padded
from margent._native.types import Bools, Floats, Ids, Ints
from margent._objective.layout import Group, check_weight_count, lay_out, table_group, without_zeros
from margent._structures.base import CompiledStructure
from margent._structures.chain import NO_BARRIER, Chain
from margent._structures.chain_single import WIDEST
from margent._structures.listed_chain import ListedChain, list_size, worth_listing


class Support(NamedTuple):
    """Which weights to make. Where a flag is false, every state gets one."""

    dense_observed: bool
    first_observed: int  # Sparse features from this one on keep the observed states only.
    transitions_observed: bool
    transitions: bool
    intercepts: bool
    least: float = 0.0  # With single labels, how often an observed pair must be non-zero.
    pattern: Weights | None = None  # If given, the model has just the weights that it has.


class Design:
    """The linear map of a batch, and the conversions between flat weights and `Weights`.

    Node t observes the states that row ``ids[t]`` of ``observed`` marks. The examples are chains,
    unless ``biased`` is given: then they have no edges or ends, and only those nodes have a bias.
    ``bigrams`` and ``edges`` are those groups of `Weights`, if it has them, and ``segments`` is
    the shape of that group.
    """

    def __init__(
        self,
        batch: Batch,
        ids: Ids,
        observed: Bools,
        support: Support,
        biased: Ints | None = None,
        *,
        bigrams: Group | None = None,
        edges: Group | None = None,
        segments: tuple[int, int] = (0, 0),
        constrained: bool = False,
    ) -> None:
        self.n_states = n_states = observed.shape[1]
        width, offsets = padded(n_states), batch.offsets
        lengths, self._side = np.diff(offsets), n_states if biased is None else 0
        check_weight_count((batch.dense.shape[1] + support.first_observed + width) * n_states)
        self.features_per_node = batch.dense.shape[1] + len(batch.sparse.indices) / offsets[-1]

        examples = np.arange(batch.n_examples, dtype=np.int32)
        owners = np.repeat(examples, lengths)
        rows = (np.arange(offsets[-1]) - offsets[owners]) * width
        active, constants = batch.sparse.transposed(batch.n_sparse), _constants(offsets, biased)
        pattern = support.pattern or _pattern(batch, active, constants, ids, observed, support)
        active = without_zeros(active)  # Only now, since a zero also counts for the support.
        pairs = pattern.transitions[: self._side, : self._side] != 0
        # Under constraints a list saves only memory, and would bar the steps in single precision.
        needs_table = bigrams is not None or (constrained and width <= WIDEST)
        self._listed = None if needs_table else worth_listing(pairs)
        self._pairs: Any = np.argwhere(pairs) if self._listed is None else self._listed
        exists = np.pad(pairs, [(0, 0), (0, width - self._side)]).ravel()
        if self._listed is not None:
            exists = np.arange(list_size(self._listed)) < len(self._listed)
        intercepts = SparseRows.from_mask(pattern.intercepts != 0)
        groups = {
            "sparse": Group(active, pattern.sparse, width, owners, rows, batch.sparse),
            "intercepts": Group(constants, intercepts, width, owners, rows),
            "transitions": table_group(exists, lengths * width),
        }
        if bigrams and support.pattern:
            bigrams = bigrams._replace(support=pattern.bigrams.regrouped(n_states, width))
        groups |= {name: g for name, g in [("bigrams", bigrams), ("edges", edges)] if g}
        cells = np.tile(np.arange(padded(segments[1])) < segments[1], segments[0])
        groups["segments"], self._segments = table_group(cells, lengths * width), segments
        self._dense_support = pattern.dense != 0
        self.layout = lay_out(offsets, batch.dense, self._dense_support, groups)
        self._supports = {name: group.support for name, group in groups.items()}

    def chain(self, barrier: Floats = NO_BARRIER) -> CompiledStructure:
        """Return the chain structure whose potentials this design gives."""
        chain = Chain(
            self.layout.outline.offsets, self.n_states, barrier, "bigrams" in self._supports
        )
        return chain if self._listed is None else ListedChain.of(chain, self._listed)

    def pack(self, weights: Weights) -> Floats:
        """Flatten ``weights``, keeping only those that this design has."""
        n_states, flat = self.n_states, aligned_zeros(self.layout.n_weights)
        self.layout.dense_rows(flat)[:, :n_states] = weights.dense * self._dense_support
        supports, slots = self._supports, self.layout.slots
        flat[slots["sparse"]] = weights.sparse.values_at(supports["sparse"], n_states)
        intercepts = supports["intercepts"]
        flat[slots["intercepts"]] = weights.intercepts[
            intercepts.row_of_entries(), intercepts.indices
        ]
        flat[slots["transitions"]] = weights.transitions[tuple(self._pairs.T)]
        if weights.segments.shape == self._segments:
            flat[slots["segments"]] = weights.segments.ravel()
        for name, tables in (("bigrams", weights.bigrams), ("edges", weights.edges)):
            if name in slots:
                cells = supports[name].regrouped(padded(n_states), n_states)
                flat[slots[name]] = tables.values_at(cells, n_states**2)
        return flat

    def marks(self) -> Weights:
        """Return `Weights` with a 1 for each weight that exists."""
        marks = self.unpack(np.ones(self.layout.n_weights))
        return marks._replace(dense=marks.dense * self._dense_support)

    def unpack(self, weights: Floats) -> Weights:
        n_states, side, slots = self.n_states, self._side, self.layout.slots

        def group(name: str) -> SparseRows:
            if name not in slots:
                return SparseRows.empty(0)
            values = weights[slots[name]]
            return self._supports[name]._replace(values=values).select(values != 0)

        bias, start, end = group("intercepts").to_array(n_states)
        table = np.zeros((side, side))
        table[tuple(self._pairs.T)] = weights[slots["transitions"]]
        return Weights(
            self.layout.dense_rows(weights)[:, :n_states].copy(),
            group("sparse"),
            bias,
            start[:side],
            end[:side],
            table,
            group("bigrams").regrouped(padded(n_states), n_states),
            group("edges").regrouped(padded(n_states), n_states),
            weights[slots["segments"]].reshape(self._segments),
        )


def _constants(offsets: Ints, biased: Ints | None) -> SparseRows:
    """Return three constant features, active at every node, first nodes and last nodes."""
    nodes = [np.arange(offsets[-1]), offsets[:-1], offsets[1:] - 1]
    if biased is not None:
        nodes = [biased, biased[:0], biased[:0]]
    return stack(
        [SparseRows(np.array([0, len(n)]), n.astype(np.int32), np.empty(0)) for n in nodes]
    )


def _pattern(
    batch: Batch,
    active: SparseRows,
    constants: SparseRows,
    ids: Ids,
    observed: Bools,
    support: Support,
) -> Weights:
    """Mark the weights that ``support`` asks for on this batch."""
    n_states = observed.shape[1]
    dense: Any = np.ones((batch.dense.shape[1], n_states), bool)
    if support.dense_observed:
        dense = (batch.dense != 0).T @ observed[ids]
    if support.least:
        states = _frequent(active, ids, n_states, support.least)
    else:
        states = observed_states(active, ids, observed, support.first_observed)
    intercepts: Any = np.outer(np.diff(constants.indptr) > 0, [support.intercepts] * n_states)
    bias, start, end = intercepts
    pairs: Any = np.broadcast_to(support.transitions, (n_states, n_states))
    if support.transitions and support.transitions_observed:
        pairs = _pair_counts(batch.offsets, ids, observed) >= max(support.least, 1)
    return Weights(dense, states, bias, start, end, pairs)


def _frequent(active: SparseRows, ids: Ids, n_states: int, min_count: float) -> SparseRows:
    pairs = active.row_of_entries() * n_states + ids[active.indices]
    pairs, counts = np.unique(pairs[active.all_values() != 0], return_counts=True)
    features, states = np.divmod(pairs[counts >= min_count], n_states)
    indptr = offsets_of(np.bincount(features, minlength=active.n_rows))
    return SparseRows(indptr, states.astype(np.int32), np.empty(0))


def _pair_counts(offsets: Ints, ids: Ids, observed: Bools) -> Floats:
    inside = np.ones(len(ids), bool)
    inside[offsets[:-1]] = False
    heads = np.flatnonzero(inside)
    neighbours = np.zeros((len(observed), len(observed)), np.float32)
    np.add.at(neighbours, (ids[heads - 1], ids[heads]), 1.0)
    return np.asarray(observed.T @ neighbours @ observed)


def observed_states(
    active: SparseRows, ids: Ids, observed: Bools, first_observed: int
) -> SparseRows:
    """Return each feature's states: all of them, or those of the nodes where it occurs."""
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
