"""Products with a table that is a constant plus a few listed cells."""

from typing import NamedTuple

import numpy as np

from margent._native.jit import inlined
from margent._native.pointers import at
from margent._native.rows import dot, total
from margent._native.simd import LANES, padded, splat, store
from margent._native.types import Ints, Offsets, Pointer

# This many states are summed side by side, so that no addition waits for the one before.
_GROUP_SIZE = 4


class Listing(NamedTuple):
    """A table's cells, by their ``to`` state for the forward pass and then by their ``from``.

    States with about as many cells are grouped, and their cells are interleaved as entries. The
    shorter lists are padded with the spare cell that follows the last.
    """

    cells: Offsets  # (n_cells, 2): from and to.
    groups: Ints  # (2, n_groups, 6): a group's states, its first entry and the one after its last.
    others: Offsets  # The state at each entry's other end.
    entry_cells: Offsets  # The index of each entry's cell.

    @classmethod
    def of(cls, cells: Offsets, n_states: int) -> "Listing":
        groups: list[list[int]] = []
        width, others, indices = padded(n_states), [], []
        for keys, other in (cells.T[::-1], cells.T):
            counts = np.bincount(keys, minlength=width)
            lists = np.split(np.argsort(keys, kind="stable"), np.cumsum(counts))
            for states in np.argsort(counts, kind="stable").reshape(-1, _GROUP_SIZE):
                block = np.full((counts[states].max(), _GROUP_SIZE), len(cells))
                for k, state in enumerate(states):
                    block[: counts[state], k] = lists[state]
                first = groups[-1][-1] if groups else 0
                groups.append([*states, first, first + block.size])
                indices.append(block.ravel())
                others.append(np.append(other, 0)[block.ravel()])
        entries = (np.concatenate(part).astype(np.uint32) for part in (others, indices))
        return cls(cells, np.array(groups).reshape(2, -1, _GROUP_SIZE + 2), *entries)

    def work_size(self, longest: int, width: int) -> int:
        return padded(len(self.entry_cells)) + 2 * width * padded(longest)


@inlined
def arrange(listing: Listing, factors: Pointer, out: Pointer) -> None:
    """Write how far each entry's factor is above the constant."""
    constant, entry_cells = factors[len(listing.cells)], at(listing.entry_cells, 0)
    for e in range(len(listing.entry_cells)):
        out[e] = factors[entry_cells[e]] - constant


@inlined
def propagate(
    listing: Listing,
    side: int,
    out: Pointer,
    row: Pointer,
    constant: float,
    excess: Pointer,
    width: int,
) -> None:
    """Set out = row E for side 0, or E row for side 1. ``excess`` is from `arrange`."""
    base, n_groups = constant * total(row, width), width // _GROUP_SIZE
    for g in range(side * n_groups, (side + 1) * n_groups):
        group = at(listing.groups, (_GROUP_SIZE + 2) * g)
        s0 = s1 = s2 = s3 = base
        for e in range(group[4], group[5], _GROUP_SIZE):
            others, factors = at(listing.others, e), at(excess, e)
            s0, s1 = s0 + row[others[0]] * factors[0], s1 + row[others[1]] * factors[1]
            s2, s3 = s2 + row[others[2]] * factors[2], s3 + row[others[3]] * factors[3]
        out[group[0]], out[group[1]], out[group[2]], out[group[3]] = s0, s1, s2, s3


@inlined
def set_pairs(
    listing: Listing,
    out: Pointer,
    before: Pointer,
    after: Pointer,
    count: int,
    width: int,
    work: Pointer,
) -> None:
    """Set out[cell (i, j)] to the sum over t < count of before[t, i] after[t, j]."""
    span, states = padded(count), at(listing.cells, 0)
    later = at(work, width * span)
    for i in range(width if count else 0):
        store(work, (i + 1) * span - LANES, splat(0.0))
        store(later, (i + 1) * span - LANES, splat(0.0))
        for t in range(count):
            work[i * span + t], later[i * span + t] = before[t * width + i], after[t * width + i]
    for c in range(len(listing.cells)):
        out[c] = dot(at(work, states[2 * c] * span), at(later, states[2 * c + 1] * span), span)
