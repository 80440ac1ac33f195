"""Chains with many states, of whose transitions only a few have a potential. The rest score 0.

The potentials hold just those few. That makes an example's marginals small enough to store, and
the recursions take O(length (states + cells)) time in place of O(length states^2).
"""

import math
from typing import NamedTuple

import numpy as np

from margent._native.jit import routine
from margent._native.pointers import at
from margent._native.rows import fill, scale
from margent._native.simd import LANES, padded
from margent._native.types import Bools, Floats, Ints, Offsets, Pointer
from margent._structures.base import implements, infer
from margent._structures.chain import Chain
from margent._structures.chain_scaled import scaled_marginals
from margent._structures.listing import Listing

# The sparse recursion subtracts, and loses a factor of exp(-beta potential) in precision.
_LOWEST = -7.0
# A listed transition takes about as long as this many of a whole table.
_CELL_COST = 8
_FEWEST_STATES = 33


class ListedChain(NamedTuple):
    """A chain with sparse transitions.

    Potentials are the node rows, then one for each ``(from, to)`` of ``cells``, then zeros.
    """

    chain: Chain
    listing: Listing

    @classmethod
    def of(cls, chain: Chain, cells: Offsets) -> "ListedChain":
        return cls(chain, Listing.of(cells, chain.n_states))

    @property
    def cells(self) -> Offsets:
        return self.listing.cells

    @property
    def offsets(self) -> Ints:
        return self.chain.offsets

    @property
    def n_states(self) -> int:
        return self.chain.n_states

    def sizes(self) -> Ints:
        return np.asarray(np.diff(self.offsets) * padded(self.n_states) + list_size(self.cells))

    def best_sizes(self) -> Ints:
        return self.chain.best_sizes()

    def work_size(self) -> int:
        sparse = self.listing.work_size(int(np.diff(self.offsets).max()), padded(self.n_states))
        return max(sparse, 2 * int(self.chain.sizes().max())) + self.chain.work_size()

    def effort(self) -> Floats:
        # Between the cost of the sparse recursion and that of the whole table, its fallback.
        return self.chain.effort() / 4


def list_size(cells: Offsets) -> int:
    """Return the padded length of the cells plus a spare zero for all the other transitions."""
    return padded(len(cells) + 1)


def worth_listing(pairs: Bools) -> Offsets | None:
    """Return the marked cells of a square table, or None if the whole table is as quick."""
    if len(pairs) < _FEWEST_STATES or _CELL_COST * np.count_nonzero(pairs) > pairs.size:
        return None
    return np.argwhere(pairs).astype(np.uint32, order="C")


@routine
def _by_whole_table(
    listed: ListedChain,
    example: int,
    potentials: Pointer,
    beta: float,
    marginals: Pointer,
    work: Pointer,
) -> float:
    chain, cells = listed.chain, listed.listing.cells
    width = padded(chain.n_states)
    rows = (chain.offsets[example + 1] - chain.offsets[example]) * width
    size = rows + chain.n_states * width
    dense, dense_marginals = work, at(work, size)
    scale(dense, potentials, rows, 1.0)
    fill(at(dense, rows), size - rows, 0.0)
    for c in range(len(cells)):
        dense[rows + cells[c, 0] * width + cells[c, 1]] = potentials[rows + c]
    value = infer(chain, example, dense, beta, dense_marginals, at(dense_marginals, size))
    scale(marginals, dense_marginals, rows, 1.0)
    fill(at(marginals, rows), (len(cells) // LANES + 1) * LANES, 0.0)
    for c in range(len(cells)):
        marginals[rows + c] = dense_marginals[rows + cells[c, 0] * width + cells[c, 1]]
    return value


@implements(ListedChain)
def _infer(
    listed: ListedChain,
    example: int,
    potentials: Pointer,
    beta: float,
    marginals: Pointer,
    work: Pointer,
) -> float:
    chain, cells = listed.chain, listed.listing.cells
    length = chain.offsets[example + 1] - chain.offsets[example]
    width = padded(chain.n_states)
    table, pairs = at(potentials, length * width), at(marginals, length * width)
    lowest, value = 0.0, math.nan
    for c in range(len(cells)):
        lowest = min(lowest, table[c])
    if beta < math.inf and beta * lowest > _LOWEST and not len(chain.barrier):
        shape = (length, chain.n_states, width)
        value = scaled_marginals(
            potentials, table, listed.listing, *shape, beta, marginals, pairs, work
        )
    if math.isnan(value):
        value = _by_whole_table(listed, example, potentials, beta, marginals, work)
    return value
