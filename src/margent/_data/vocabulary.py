"""Attribute names as packed bytes, and the hash table that numbers them.

Millions of names pass through here and none becomes a Python object, which is several times
faster than a dict and lets a saved model open without building one.
"""

import numpy as np
from numpy.typing import NDArray

from margent._data.sparse_rows import gather_ranges
from margent._data.strings import SLACK as SLACK
from margent._data.strings import Attributes as Attributes
from margent._data.strings import Strings as Strings
from margent._data.strings import to_bytes as to_bytes
from margent._data.strings import to_text as to_text
from margent._native.jit import inlined, kernel
from margent._native.pointers import at, copy_bytes, load_word, prefetch
from margent._native.types import Ids, Ints, Pointer

_LOOK_AHEAD = 8

Words = NDArray[np.uint64]


class Vocabulary:
    """Numbers names in order of first appearance. Looking up is safe from many threads."""

    def __init__(self, names: Strings | None = None) -> None:
        self._size = 0
        self._names = Strings(np.zeros(1, np.int64), np.zeros(SLACK, np.uint8))
        self._table: Words = np.zeros(1, np.uint64)
        if names is not None:
            self._fill(names)

    @classmethod
    def distinct(cls, strings: Strings) -> tuple[Strings, Ids]:
        """Return the distinct strings, and the index of each string among them."""
        self = cls()
        ids = self._fill(strings)
        return self.packed(), ids

    def __len__(self) -> int:
        return self._size

    def __reduce__(self) -> tuple[type, tuple[Strings]]:
        return Vocabulary, (self.packed(),)

    def packed(self) -> Strings:
        offsets = self._names.offsets[: self._size + 1]
        return Strings(offsets, self._names.data[: offsets[-1] + SLACK])

    def names(self) -> list[str]:
        return list(map(to_text, self.packed().each()))

    def subset(self, ids: Ints) -> "Vocabulary":
        offsets, positions = gather_ranges(self._names.offsets, ids)
        return Vocabulary(Strings(offsets, np.pad(self._names.data[positions], (0, SLACK))))

    def find(self, names: Strings) -> Ids:
        """Return the id of each name, or -1."""
        return self._number(names, grow=False)

    def add(self, names: Strings) -> Ids:
        """Return the id of each name, giving new ones the next ids."""
        return self._number(names, grow=True)

    def _fill(self, names: Strings) -> Ids:
        self._reserve(len(names.offsets) - 1, int(names.offsets[-1]))
        return self.add(names)

    def _number(self, names: Strings, *, grow: bool) -> Ids:
        # Arrays from a memory map are read-only, which would compile every kernel again.
        if not (names.offsets.flags.carray and names.data.flags.carray):
            names = Strings(names.offsets.copy(), names.data.copy())
        ids = np.empty(len(names.offsets) - 1, np.int32)
        hashes = np.empty(len(ids), np.uint64)
        _hash(names, hashes)
        done = 0
        while True:
            done, self._size = _look_up(
                self._table, self._names, self._size, names, hashes, done, grow, ids
            )
            if done == len(ids):
                return ids
            length = names.offsets[done + 1] - names.offsets[done]
            self._reserve(self._size + 1, 2 * int(self._names.offsets[self._size] + length))

    def _reserve(self, n_names: int, n_bytes: int) -> None:
        offsets, data = self._names
        if n_bytes + SLACK > len(data):
            data = np.pad(data, (0, n_bytes + SLACK - len(data)))
        if n_names >= len(offsets):
            capacity = 1 << max(8, (n_names - 1).bit_length())
            offsets = np.pad(offsets, (0, capacity + 1 - len(offsets)))
            table = np.zeros(2 * capacity, np.uint64)
            _rehash(self._table, table)
            self._table = table
        self._names = Strings(offsets, data)


@inlined
def _last_word(text: Pointer, length: int) -> np.uint64:
    """Return the bytes after the last whole word."""
    mask = (np.uint64(1) << np.uint64(8 * (length & 7))) - np.uint64(1)
    word: np.uint64 = load_word(text, length & ~7)
    return word & mask


@inlined
def _mix(state: np.uint64, word: np.uint64) -> np.uint64:
    state = (state ^ word) * np.uint64(0x9E3779B97F4A7C15)
    return state ^ (state >> np.uint64(32))


@kernel
def _hash(names: Strings, out: Words) -> None:
    """Give each name a 32-bit hash."""
    for i in range(len(out)):
        text, length = at(names.data, names.offsets[i]), names.offsets[i + 1] - names.offsets[i]
        state = np.uint64(length) << np.uint64(56)
        for j in range(0, length & ~7, 8):
            state = _mix(state, load_word(text, j))
        out[i] = _mix(_mix(state, _last_word(text, length)), np.uint64(0)) >> np.uint64(32)


@inlined
def _same(a: Pointer, b: Pointer, length: int) -> bool:
    difference = _last_word(a, length) ^ _last_word(b, length)
    for j in range(0, length & ~7, 8):
        difference |= load_word(a, j) ^ load_word(b, j)
    return bool(difference == 0)


@inlined
def _guess(table: Words, hashed: np.uint64) -> int:
    """Return the id in a hash's first slot, or 0."""
    slot = table[hashed & np.uint64(len(table) - 1)]
    return max(int(np.int64(slot & np.uint64(0xFFFFFFFF))) - 1, 0)


@kernel
def _look_up(
    table: Words,
    known: Strings,
    size: int,
    names: Strings,
    hashes: Words,
    start: int,
    grow: bool,
    ids: Ids,
) -> tuple[int, int]:
    """Find ids by linear probing; a slot holds a hash above an id + 1. Stop early when full."""
    mask, last_name = np.uint64(len(table) - 1), len(ids) - 1
    for i in range(start, len(ids)):
        # A name is three dependent loads away, so each is started in turn.
        prefetch(table, hashes[min(i + 3 * _LOOK_AHEAD, last_name)] & mask)
        prefetch(known.offsets, _guess(table, hashes[min(i + 2 * _LOOK_AHEAD, last_name)]))
        prefetch(known.data, known.offsets[_guess(table, hashes[min(i + _LOOK_AHEAD, last_name)])])
        text, length = at(names.data, names.offsets[i]), names.offsets[i + 1] - names.offsets[i]
        slot = hashes[i] & mask
        ids[i] = -1
        while table[slot]:
            if table[slot] >> np.uint64(32) == hashes[i]:
                candidate = np.int64(table[slot] & np.uint64(0xFFFFFFFF)) - 1
                first, last = known.offsets[candidate], known.offsets[candidate + 1]
                if last - first == length and _same(text, at(known.data, first), length):
                    ids[i] = candidate
                    break
            slot = (slot + np.uint64(1)) & mask
        if grow and ids[i] < 0:
            end = known.offsets[size]
            if size + 1 == len(known.offsets) or end + length + SLACK > len(known.data):
                return i, size
            copy_bytes(known.data, end, text, length)
            ids[i] = size
            size += 1
            known.offsets[size] = end + length
            table[slot] = hashes[i] << np.uint64(32) | np.uint64(size)
    return len(ids), size


@kernel
def _rehash(old: Words, new: Words) -> None:
    mask = np.uint64(len(new) - 1)
    for i in range(len(old)):
        if old[i]:
            slot = old[i] >> np.uint64(32) & mask
            while new[slot]:
                slot = (slot + np.uint64(1)) & mask
            new[slot] = old[i]
