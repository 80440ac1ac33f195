"""Many strings as one array of bytes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from margent._data.sparse_rows import cut, offsets_of
from margent._native.types import Bytes, Floats, Ints

# Names are read a word at a time, so a buffer has this many spare bytes at its end.
SLACK = 8


def to_bytes(text: str | bytes) -> bytes:
    return text.encode("utf-8", "surrogatepass") if isinstance(text, str) else text


def to_text(name: bytes) -> str:
    try:
        return name.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:
        return name.decode("utf-8", "surrogateescape")


class Strings(NamedTuple):
    """Packed strings: string i is ``data[offsets[i]:offsets[i + 1]]``, in UTF-8."""

    offsets: Ints
    data: Bytes

    @classmethod
    def pack(cls, strings: Sequence[bytes]) -> "Strings":
        data = bytearray().join([*strings, bytes(SLACK)])
        return cls(offsets_of(list(map(len, strings))), np.frombuffer(data, np.uint8))

    @classmethod
    def encode(cls, strings: Sequence[str]) -> "Strings":
        """Pack text, with no Python call for each string."""
        lengths = np.fromiter(map(len, strings), np.int64, len(strings))
        return cls.from_text("".join(strings), offsets_of(lengths))

    @classmethod
    def from_text(cls, text: str, offsets: Ints) -> "Strings":
        """Pack the pieces of a text, between ``offsets`` that count characters."""
        data = np.frombuffer(bytearray(to_bytes(text + "\0" * SLACK)), np.uint8)
        if len(data) > len(text) + SLACK:
            offsets = np.flatnonzero(data & 0xC0 != 0x80)[offsets]  # Where characters start.
        return cls(offsets, data)

    def each(self) -> list[bytes]:
        """Unpack the strings as bytes."""
        return cut(self.data[: self.offsets[-1]].tobytes(), self.offsets)

    def decode(self) -> list[str]:
        """Unpack the strings as text."""
        return cut(*self.as_text())

    def as_text(self) -> tuple[str, Ints]:
        """Return the joined text, and the offsets in characters."""
        data = self.data[: self.offsets[-1]]
        text, offsets = to_text(data.tobytes()), self.offsets
        if len(text) < len(data):
            offsets = offsets - np.searchsorted(np.flatnonzero(data & 0xC0 == 0x80), offsets)
        return text, offsets

    @classmethod
    def join(cls, parts: Sequence["Strings"]) -> "Strings":
        starts = offsets_of([int(part.offsets[-1]) for part in parts])
        offsets = [part.offsets[:-1] + start for part, start in zip(parts, starts, strict=False)]
        data = [part.data[: part.offsets[-1]] for part in parts]
        return cls(
            np.concatenate([*offsets, starts[-1:]]),
            np.concatenate([*data, np.zeros(SLACK, np.uint8)]),
        )


class Attributes(NamedTuple):
    """The named attributes of some nodes: node t has the names ``indptr[t]:indptr[t + 1]``."""

    indptr: Ints
    names: Strings
    values: Floats  # Empty when all are 1.


def name_hashes(names: Strings) -> NDArray[np.uint64]:
    """Hash each name, to put the names in an order that says nothing of the text."""
    words = np.ndarray(len(names.data) - 7, "<u8", names.data, strides=(1,))
    starts, lengths = names.offsets[:-1], np.diff(names.offsets)
    # The last word overlaps the one before it, or is cut to a short name's length.
    short = np.minimum(lengths, 8).astype(np.uint64)
    last = words[starts + np.maximum(lengths - 8, 0)] << (np.uint64(64) - np.uint64(8) * short)
    state = _mixed(last + lengths.astype(np.uint64))
    longer, offset = np.flatnonzero(lengths > 8), 0
    while len(longer):
        state[longer] = _mixed(state[longer] ^ words[starts[longer] + offset])
        offset += 8
        longer = longer[lengths[longer] > offset + 8]
    return _mixed(state) >> np.uint64(32)


def _mixed(state: NDArray[np.uint64]) -> NDArray[np.uint64]:
    state ^= state >> np.uint64(32)
    state *= np.uint64(0x9E3779B97F4A7C15)
    return state
