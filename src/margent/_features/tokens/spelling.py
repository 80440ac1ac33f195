"""Spelling out the names of the attributes that `patterns` describes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from margent._data.strings import SLACK, Strings
from margent._native.jit import inlined, kernel
from margent._native.pointers import at, copy_bytes
from margent._native.types import Ids, Ints, Pointer

_MEMO_BITS = 14


class CompiledPattern(NamedTuple):
    """Patterns as two runs of pieces each: the macros that decide a name, and all that spell it."""

    pieces: Ints
    bounds: Ints

    @property
    def n_patterns(self) -> int:
        return len(self.bounds) // 2


class PatternJob(NamedTuple):
    """A programme to run at every token of some sequences."""

    programme: CompiledPattern
    cells: Ids  # (n_views, n_tokens): numbers of strings in the pool.
    offsets: Ints


def spell(pool: Strings, ids: Ids, jobs: Sequence[PatternJob]) -> tuple[Strings, Ids]:
    """Return names in order of first use, and the name's id for each job, token and pattern."""
    counts = [int(job.offsets[-1]) * job.programme.n_patterns for job in jobs]
    uses = np.empty(sum(counts), np.int32)
    size, slots = 24 * len(uses) + 64 * SLACK, 1 << min(len(uses).bit_length() + 1, _MEMO_BITS)
    while True:
        names, count = Strings(np.empty(len(uses) + 1, np.int64), np.empty(size, np.uint8)), 0
        names.offsets[0] = 0
        for (programme, cells, offsets), job_uses in zip(
            jobs, np.split(uses, np.cumsum(counts)), strict=False
        ):
            if count >= 0:
                memo = np.zeros(2 * slots, np.int64)
                count = _expand(*programme, ids, cells, pool, offsets, memo, names, count, job_uses)
        if count >= 0:
            return Strings(names.offsets[: count + 1], names.data), uses
        size *= 4


@inlined
def _string(piece: Pointer, ids: Ids, cells: Ids, t: int, first: int, stop: int) -> int:
    """Return the id of the string that a piece gives at token t.

    A piece is (view or -1, row or constant, is absolute, first constant for outside).
    """
    position = piece[1] + ((first - 1 if piece[1] > 0 else stop) if piece[2] else t)
    if piece[0] < 0:
        return int(at(ids, piece[1])[0])
    if first <= position < stop:
        return int(at(cells, piece[0] * cells.shape[1] + position)[0])
    distance = 2 * (first - position - 1) if position < first else 2 * (position - stop) + 1
    return int(at(ids, piece[3] + distance)[0])


@kernel
def _expand(
    pieces: Ints,
    bounds: Ints,
    ids: Ids,
    cells: Ids,
    pool: Strings,
    offsets: Ints,
    memo: Ints,
    out: Strings,
    count: int,
    uses: Ids,
) -> int:
    """Add to the ``count`` names in ``out``. Return their new number, or -1 if it is full.

    A pattern's number and its strings' are the digits of a key. ``memo`` holds recent keys, each
    with its name's number. A key that would overflow is 0, and is never remembered.
    """
    used, end = 0, out.offsets[count]
    base, mask, spans = len(pool.offsets), len(memo) - 2, at(bounds, 0)
    max_key = (1 << 62) // base // len(bounds)
    for n in range(len(offsets) - 1):
        first, stop = offsets[n], offsets[n + 1]
        for t in range(first, stop):
            for pattern in range(len(bounds) >> 1):
                key = 1
                for p in range(spans[2 * pattern], spans[2 * pattern + 1]):
                    digit = _string(at(pieces, 4 * p), ids, cells, t, first, stop)
                    key = key * base + digit if 0 < key < max_key else 0
                key = key * len(bounds) + pattern if key else 0
                hashed = np.uint64(key) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(40)
                slot = at(memo, np.int64(hashed) & mask)
                if not key or slot[0] != key:
                    for p in range(spans[2 * pattern + 1], spans[2 * pattern + 2]):
                        string = _string(at(pieces, 4 * p), ids, cells, t, first, stop)
                        span = at(pool.offsets, string)
                        text, length = at(pool.data, span[0]), span[1] - span[0]
                        if end + length + SLACK > len(out.data):
                            return -1
                        if length <= SLACK:
                            copy_bytes(out.data, end, text, SLACK)  # One move instead of a call.
                        else:
                            copy_bytes(out.data, end, text, length)
                        end += length
                    slot[0], slot[1] = key, count
                    count += 1
                    out.offsets[count] = end
                uses[used] = slot[1]
                used += 1
    return count
