"""The feature values of many examples, packed into a few arrays."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

import numpy as np

from margent._data.sparse_rows import SparseRows, gather_ranges, offsets_of
from margent._native.types import Floats, Ids, Ints


class Part(Protocol):
    """Consecutive samples, in any form."""

    @property
    def offsets(self) -> Ints:
        """The samples' bounds: sample n has the nodes ``offsets[n]:offsets[n + 1]``."""


def joined_offsets(parts: Iterable[Part]) -> Ints:
    return offsets_of(np.concatenate([np.empty(0, np.int64), *(np.diff(p.offsets) for p in parts)]))


class Shared(NamedTuple):
    """Sets of features that many nodes have, such as a word's, so that each is scored once."""

    sets: SparseRows
    picks: Ids  # (n_picks, n_nodes): the sets that each node has.


class LookedUp(NamedTuple):
    """Dense features that are rows of one table, side by side and each times a factor."""

    rows: Floats
    picks: Ids  # (n_factors, n_nodes)
    factors: tuple[float, ...]

    def dense(self) -> Floats:
        out = self.rows[self.picks.T]
        out *= np.array(self.factors, out.dtype)[:, None]
        return out.reshape(len(out), -1)


class Batch(NamedTuple):
    """Packed examples. Example n has the rows ``offsets[n]:offsets[n + 1]`` of both matrices.

    Features are numbered with the dense ones first.
    """

    offsets: Ints
    dense: Floats
    sparse: SparseRows
    n_sparse: int
    shared: tuple[Shared, ...] = ()  # Further sparse features, for a reader that asked for them.
    looked_up: LookedUp | None = None  # For such a reader, in place of ``dense``.

    @property
    def n_examples(self) -> int:
        return len(self.offsets) - 1

    def take(self, examples: Ints) -> tuple["Batch", Ints]:
        """Return the chosen examples, and the old index of each of their nodes."""
        offsets, nodes = gather_ranges(self.offsets, examples)
        return self.of_nodes(offsets, nodes), nodes

    def of_nodes(self, offsets: Ints, nodes: Ints) -> "Batch":
        """Return a batch of these nodes, cut into examples at ``offsets``."""
        shared = tuple(Shared(sets, picks.take(nodes, 1)) for sets, picks in self.shared)
        table = self.looked_up and self.looked_up._replace(
            picks=self.looked_up.picks.take(nodes, 1)
        )
        sparse = self.sparse.take(nodes)
        return Batch(offsets, self.dense[nodes], sparse, self.n_sparse, shared, table)
