"""CQDB, the string table inside a ``.crfsuite`` file. Its offsets count from its own start.

After a head of 24 bytes come 256 pairs of (offset, slots) for the hash tables; the records of (id,
length, key, NUL); the tables, whose slots are (hash, record offset); and each id's record offset.
"""

import struct
from typing import Any

import numpy as np

from margent._data.contents import require
from margent._data.sparse_rows import gather_ranges, offsets_of
from margent._data.vocabulary import SLACK, Strings
from margent._native.jit import inlined, kernel
from margent._native.types import Bytes, Ints

_HEAD = struct.Struct("<4s5I")
_MARKER, _TABLES = 0x62445371, 256
_RECORDS = _HEAD.size + 8 * _TABLES
_MASK = 0xFFFFFFFF
_MIX_ROTATIONS, _FINAL_ROTATIONS = (4, 6, 8, 16, 19, 4), (14, 11, 25, 16, 4, 14, 24)


def words_at(data: Bytes, offsets: Any, what: str) -> Ints:
    """Read the little-endian 32-bit integers at these byte offsets, aligned or not."""
    offsets = np.asarray(offsets, np.int64)
    require(
        ((offsets >= 0) & (offsets + 4 <= len(data))).all() and len(data) >= 4,
        f"{what} is out of bounds",
    )
    return np.asarray(np.ndarray(len(data) - 3, "<u4", data, strides=(1,))[offsets], np.int64)


def as_words(*columns: Any) -> bytes:
    """Interleave the columns' entries as little-endian 32-bit integers."""
    return np.column_stack(columns).astype("<u4").tobytes()


def read_table(data: Bytes, start: int, count: int) -> Strings:
    """Read the ``count`` keys of the table that begins at ``start``, in order of id."""
    require(start + _RECORDS <= len(data), "a string table is out of bounds")
    tag, size, _, marker, listed, ids_at = _HEAD.unpack_from(data.data, start)
    require((tag, marker) == (b"CQDB", _MARKER), "a string table has a bad head")
    require(_RECORDS <= size <= len(data) - start, "a string table is out of bounds")
    require(listed == count and 29 * count <= size, "a string table has the wrong count")
    chunk = data[start : start + size]
    records = words_at(chunk, ids_at + 4 * np.arange(count), "a string table's index")
    ids, lengths = words_at(chunk, records + np.array([[0], [4]]), "a string")
    inside = (records >= _RECORDS) & (lengths > 0) & (records + 8 + lengths <= size)
    require(inside.all() and lengths.sum() <= size, "a string is out of bounds")
    require((ids == np.arange(count)).all(), "a string has the wrong id")
    require(not chunk[records + 7 + lengths].any(), "a string has no end")
    bounds = np.column_stack([records + 8, records + 7 + lengths]).ravel()
    runs = np.diff(bounds, prepend=0, append=size)
    if (runs >= 0).all():  # As CRFsuite writes them. A mask takes an eighth of an index's memory.
        chosen: Any = (np.arange(len(runs)) % 2 == 1).repeat(runs)
    else:
        chosen = gather_ranges(bounds, 2 * np.arange(count))[1]
    keys = Strings(offsets_of(lengths - 1), np.pad(chunk[chosen], (0, SLACK)))

    tables_at, sizes = (
        words_at(chunk, _HEAD.size + 4 * np.arange(2 * _TABLES), "a table").reshape(-1, 2).T
    )
    require(sizes.sum() == 2 * count, "the hash tables have the wrong size")
    slots = 8 * np.arange(2 * count) + (tables_at - 8 * offsets_of(sizes)[:-1]).repeat(sizes)
    hashes, targets = words_at(chunk, slots + np.array([[0], [4]]), "a hash table")
    stored = np.sort((hashes << 32 | targets)[targets > 0])
    require(
        np.array_equal(stored, np.sort(hash_keys(keys) << 32 | records)),
        "a string does not match its hash",
    )
    return keys


def write_table(keys: Strings) -> bytes:
    count, lengths, hashes = len(keys.offsets) - 1, np.diff(keys.offsets), hash_keys(keys)
    starts = offsets_of(lengths + 9)
    records = np.zeros(starts[-1], np.uint8)
    heads = np.frombuffer(as_words(np.arange(count), lengths + 1), np.uint8)
    records[(starts[:-1, None] + np.arange(8)).ravel()] = heads
    shifts = (starts[:-1] + 8 - keys.offsets[:-1]).repeat(lengths)
    records[np.arange(len(shifts)) + shifts] = keys.data[: len(shifts)]

    sizes = 2 * np.bincount(hashes % _TABLES, minlength=_TABLES)
    firsts, slots = offsets_of(sizes), np.full(2 * count, count)
    _fill_slots(hashes, firsts, slots)
    offsets, tables_at = np.append(_RECORDS + starts[:-1], 0), _RECORDS + len(records)
    ids_at = tables_at + 16 * count
    return b"".join(
        [
            _HEAD.pack(
                b"CQDB",
                (ids_at + 4 * count) & _MASK,
                0,
                _MARKER,
                count,
                ids_at & _MASK if count else 0,
            ),
            as_words(np.where(sizes > 0, tables_at + 8 * firsts[:-1], 0), sizes),
            records.tobytes(),
            as_words(np.append(hashes, 0)[slots], offsets[slots]),
            as_words(offsets[:-1]),
        ]
    )


def hash_keys(keys: Strings) -> Ints:
    """Hash each key and its NUL by Bob Jenkins's lookup3 ``hashlittle``, with seed 0."""
    hashes = np.empty(len(keys.offsets) - 1, np.int64)
    _hash(keys, hashes)
    return hashes


@inlined
def _rotate(word: int, by: int) -> int:
    return (word << by | word >> (32 - by)) & _MASK


@inlined
def _word(keys: Strings, start: int, stop: int) -> int:
    word = 0
    for j in range(start, min(start + 4, stop)):
        word |= int(keys.data[j]) << 8 * (j - start)
    return word


@kernel
def _hash(keys: Strings, out: Ints) -> None:
    for i in range(len(out)):
        start, stop = keys.offsets[i], keys.offsets[i + 1]
        a = b = c = (0xDEADBEEF + stop - start + 1) & _MASK
        for at in range(start, stop + 1, 12):
            a = (a + _word(keys, at, stop)) & _MASK
            b = (b + _word(keys, at + 4, stop)) & _MASK
            c = (c + _word(keys, at + 8, stop)) & _MASK
            if at + 12 <= stop:
                # The roles of a, b and c rotate with each step, and are restored after six.
                for by in _MIX_ROTATIONS:
                    a, b, c = b, (c + b) & _MASK, ((a - c) & _MASK) ^ _rotate(c, by)
        for by in _FINAL_ROTATIONS:
            a, b, c = b, ((c ^ b) - _rotate(b, by)) & _MASK, a
        out[i] = b


@kernel
def _fill_slots(hashes: Ints, firsts: Ints, slots: Ints) -> None:
    """Put each key in its table by linear probing. A free slot holds the number of keys."""
    for i in range(len(hashes)):
        first = firsts[hashes[i] % _TABLES]
        size = firsts[hashes[i] % _TABLES + 1] - first
        slot = (hashes[i] >> 8) % size
        while slots[first + slot] != len(hashes):
            slot = (slot + 1) % size
        slots[first + slot] = i
