"""Looking names up in plain NumPy, by their sorted hashes. A dict would take too long to build."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from margent._data.strings import Strings
from margent._native.plain import affordable
from margent._native.types import Ids

_HALF, _LOW = np.uint64(32), np.uint64(0xFFFFFFFF)


class SortedNames(NamedTuple):
    names: Strings
    keys: NDArray[np.uint64]  # Each is a name's hash above its number.

    @classmethod
    def of(cls, names: Strings) -> "SortedNames | None":
        """None if a kernel would do better, or if a name repeats."""
        # A kernel has to hash them too, so that only a little of this time is lost.
        if not affordable(2e-8 * len(names.offsets) + _loop_seconds(names)):
            return None
        keys = np.sort(name_hashes(names) | np.arange(len(names.offsets) - 1, dtype=np.uint64))
        alike = np.flatnonzero((keys[1:] ^ keys[:-1]) <= _LOW)
        suspects = set((keys[np.append(alike, alike + 1)] & _LOW).tolist())
        if len(suspects) > len(keys) // 8 + 8:
            return None
        return (
            cls(names, keys) if len({_name(names, k) for k in suspects}) == len(suspects) else None
        )

    def seconds_to_find(self, names: Strings) -> float:
        return 3e-6 * len(names.offsets) + _loop_seconds(names)

    def find(self, names: Strings) -> Ids:
        hashes = name_hashes(names)
        firsts, stops = self.keys.searchsorted(hashes), self.keys.searchsorted(hashes | _LOW)
        found, wanted = np.full(len(hashes), -1, np.int32), names.each()
        for i in np.flatnonzero(stops > firsts).tolist():
            for key in self.keys[firsts[i] : stops[i]].tolist():
                if _name(self.names, key & 0xFFFFFFFF) == wanted[i]:
                    found[i] = key & 0xFFFFFFFF
        return found


def _name(names: Strings, number: int) -> bytes:
    return names.data[names.offsets[number] : names.offsets[number + 1]].tobytes()


def _loop_seconds(names: Strings) -> float:
    return 2e-6 * (50 + int(np.diff(names.offsets).max(initial=0)))


def name_hashes(names: Strings) -> NDArray[np.uint64]:
    """32 bits for each name, in the upper half."""
    words = np.ndarray(len(names.data) - 7, "<u8", names.data, strides=(1,))
    starts, lengths = names.offsets[:-1], np.diff(names.offsets)
    # The last word overlaps the one before it, or is cut to a short name's length.
    short = np.minimum(lengths, 8).astype(np.uint64)
    last = words[starts + np.maximum(lengths - 8, 0)] << (np.uint64(64) - np.uint64(8) * short)
    state = _mixed(last + lengths.astype(np.uint64))
    longer, place = np.flatnonzero(lengths > 8), 0
    while len(longer):
        state[longer] = _mixed(state[longer] ^ words[starts[longer] + place])
        place += 8
        longer = longer[lengths[longer] > place + 8]
    return _mixed(state) & ~_LOW


def _mixed(state: NDArray[np.uint64]) -> NDArray[np.uint64]:
    state ^= state >> _HALF
    state *= np.uint64(0x9E3779B97F4A7C15)
    return state
