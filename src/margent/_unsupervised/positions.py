"""The positions of unlabelled chains, before any features are made of them."""

from typing import Any, NamedTuple

import numpy as np

from margent._data.batch import Batch
from margent._data.sparse_rows import gather_ranges
from margent._models.expansion import separate
from margent._models.states import is_observed
from margent._native.types import Bools, Floats, Ints

_STRETCH = 250


class Positions(NamedTuple):
    """The positions of some sequences, end to end. No sequence is empty."""

    offsets: Ints
    values: Floats  # (n_positions, n_columns) measurements.
    attributes: Any  # A sparse matrix of all else.
    seen: Bools  # False where everything is missing.

    @classmethod
    def of(cls, batch: Batch, numeric: Ints) -> "Positions":
        return cls(np.unique(batch.offsets), *separate(batch, numeric), is_observed(batch))

    def spread(self, most: int, min_duration: int) -> "Positions":
        """Subsample to about ``most`` positions, in stretches from all over the data.

        A stretch can hold several runs of the ``min_duration`` length.
        """
        if len(self.seen) <= most:
            return self
        # Random stretches, since evenly spaced ones could keep step with a cycle in the data.
        bounds = cut_offsets(self.offsets, max(_STRETCH, 8 * min_duration))
        useful = np.flatnonzero(np.add.reduceat(self.seen, bounds[:-1]))
        order = np.random.default_rng(0).permutation(useful)
        count = np.searchsorted(np.diff(bounds)[order].cumsum(), most) + 1
        offsets, kept = gather_ranges(bounds, np.sort(order[:count]))
        return Positions(offsets, self.values[kept], self.attributes[kept], self.seen[kept])


def cut_offsets(offsets: Ints, length: int) -> Ints:
    """Return offsets that also cut each sequence after every ``length`` positions."""
    within = np.arange(offsets[-1]) - offsets[:-1].repeat(np.diff(offsets))
    return np.append(np.flatnonzero(within % length == 0), offsets[-1])


def edge_heads(offsets: Ints, seen: Bools | None = None) -> Ints:
    """Return the positions that have one before them; with ``seen``, only where both are seen."""
    inside = np.ones(offsets[-1], bool) if seen is None else seen & np.roll(seen, 1)
    inside[offsets[:-1]] = False
    return np.flatnonzero(inside)


def numeric_attributes(batch: Batch) -> Ints:
    """Find the sparse features that are measurements: most positions have one, and it varies."""
    rows = batch.sparse
    if not len(rows.values):
        return np.empty(0, np.int64)
    common = np.flatnonzero(2 * np.bincount(rows.indices, minlength=batch.n_sparse) > rows.n_rows)
    varied = [len(np.unique(rows.values[rows.indices == j])) > 2 for j in common]
    return np.asarray(common[np.array(varied, bool)])
