"""Random filters, which describe the shape of a recording around each position.

A filter has nine taps, spread over a span of one column. Its feature is whether its response is
above a threshold, so the feature's mean over a stretch describes that stretch. The idea is that of
MiniRocket (Dempster, Schmidt and Webb, 2021).
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from margent._data.contents import Contents, require
from margent._native.types import Bools, Floats, Ints

Singles = NDArray[np.float32]

TAPS = 9
# A gap of up to this many positions is bridged by a line.
BRIDGE = 3
_SPAN, _MOST_STEP = 64, 64
# Responses are made this many at a time, so that they stay in the processor's cache.
_CHUNK = 1 << 20
# In standard deviations. A wild value is cut off here, so that single precision holds it.
_WILD = 1e4


class Units(NamedTuple):
    """Each column's middle and spread, which wild values do not move."""

    shift: Floats
    scale: Floats

    @classmethod
    def of(cls, values: Floats) -> "Units":
        some = values[:: len(values) // 50_000 + 1] / 4  # So that no difference overflows.
        some = np.where(np.isnan(some).all(axis=0), 0.0, some)
        least, low, middle, high, most = np.nanquantile(some, [0, 0.05, 0.5, 0.95, 1], axis=0)
        # A rare flag has its whole range.
        spread = np.where(high > low, high - low, most - least) / 3
        varies = spread > 1e-14 * np.abs(middle)
        return cls(4 * middle, np.where(varies, 4 * spread, np.maximum(4 * np.abs(middle), 1.0)))

    def columns(self, values: Floats, offsets: Ints) -> Singles:
        """``(n_columns, n_positions)`` in these units, with short gaps bridged."""
        columns = np.empty(values.shape[::-1], np.float32)
        for column, own, shift, scale in zip(columns, values.T, *self, strict=True):
            with np.errstate(over="ignore"):
                column[:] = ((own - shift) / scale).clip(-_WILD, _WILD)
            _bridge(column, offsets)
        return columns

    def store(self) -> Contents:
        return Contents({}, {"unit_shift": self.shift, "unit_scale": self.scale})

    @classmethod
    def restore(cls, contents: Contents, n_columns: int) -> "Units":
        self = cls(*(contents.array(f"unit_{name}", np.float64, n_columns) for name in cls._fields))
        require((self.scale > 0).all(), "a bad scale")
        return self


class Filters(NamedTuple):
    """A bank of filters for each step between taps, and in it a group for each column."""

    steps: Ints
    taps: Floats  # (n_steps, n_columns, n_each, TAPS)
    thresholds: Floats  # (n_steps, n_columns, n_each)

    @classmethod
    def drawn(
        cls,
        signal: "Signal",
        steps: Sequence[int],
        count: int,
        rng: np.random.Generator,
        level_share: float = 1 / 64,
    ) -> "Filters":
        """Draw about ``count`` filters for each step, with their responses at random as thresholds.

        The ``level_share`` of them read the level. The others' taps sum to zero.
        """
        width, length = signal.columns.shape
        each = max(count // width, 4)
        taps = rng.normal(size=(len(steps), width, each, TAPS))
        taps -= taps.mean(axis=3, keepdims=True)
        taps[:, :, : max(int(each * level_share), level_share > 0)] = 1 / TAPS
        # The nudge keeps rounding from deciding, where the recording repeats a window or is flat.
        thresholds = rng.choice([-1e-3, 1e-3], taps.shape[:3])
        for bank, step in enumerate(steps):
            windows = signal.windows(rng.integers(length, size=8 * each), step)
            whole = np.argsort(np.isnan(windows).any(axis=1), axis=1, kind="stable")[:, None, :each]
            chosen = np.take_along_axis(windows, whole, axis=2)
            thresholds[bank] += np.nan_to_num(np.einsum("cft,ctf->cf", taps[bank], chosen))
        return cls(np.array(steps), taps, thresholds)

    @property
    def width(self) -> int:
        return self.thresholds.size

    @property
    def span(self) -> int:
        """The distance from the first tap to the last, in the widest bank."""
        return (TAPS - 1) * int(self.steps.max())

    @property
    def reach(self) -> int:
        """How far from a position its features may read, across a bridged gap too."""
        return self.span // 2 + int(self.steps.max()) // 4 + BRIDGE

    def features(
        self, signal: "Signal", places: Ints, unit: int = 1
    ) -> Iterator[tuple[slice, Singles, Bools]]:
        """For parts of the places, in multiples of ``unit``: the features, and which are known.

        Their shapes are ``(n_groups, n_each, n)`` and ``(n_groups, n)``. An unknown feature is 0.
        """
        taps, thresholds = self.taps.astype(np.float32), self.thresholds.astype(np.float32)
        size = unit * (_CHUNK // (unit * self.width) + 1)
        for start in range(0, len(places), size):
            part = slice(start, start + size)
            windows = np.stack([signal.windows(places[part], step) for step in self.steps.tolist()])
            responses = taps @ windows
            np.greater(responses, thresholds[..., None], out=responses)
            known = ~np.isnan(windows.sum(axis=2)).reshape(-1, windows.shape[3])
            yield part, responses.reshape(len(known), -1, known.shape[1]), known

    def means(self, signal: "Signal", places: Ints, count: int) -> tuple[Floats, Singles]:
        """Each feature's mean, by group; and for each ``count`` places, theirs less that.

        An unknown feature is at its mean.
        """
        sums, known, adding = [], [], np.ones(count, np.float32)
        for _, features, seen in self.features(signal, places, count):
            sums.append((features.reshape(-1, count) @ adding).reshape(*features.shape[:2], -1))
            known.append(seen.reshape(len(seen), 1, -1, count).sum(axis=3, dtype=np.float32))
        totals, counts = np.concatenate(sums, axis=2), np.concatenate(known, axis=2)
        mean = totals.sum(axis=2, keepdims=True) / np.maximum(counts.sum(axis=2, keepdims=True), 1)
        rows = ((totals - mean * counts) / count).reshape(self.width, -1).T
        return mean[..., 0].astype(np.float64), rows

    def store(self) -> Contents:
        return Contents({}, {f"filter_{name}": array for name, array in self._asdict().items()})

    @classmethod
    def restore(cls, contents: Contents, n_columns: int) -> "Filters":
        steps = contents.array("filter_steps", np.int64, None)
        taps = contents.array("filter_taps", np.float64, len(steps), n_columns, None, TAPS)
        thresholds = contents.array("filter_thresholds", np.float64, *taps.shape[:3])
        sized = taps.size and ((steps > 0) & (steps <= _MOST_STEP)).all()
        bounded = max(np.abs(taps).max(initial=0), np.abs(thresholds).max(initial=0)) < 1e9
        require(sized and bounded, "a filter is out of range")
        return cls(steps, taps, thresholds)


class Signal:
    """Recordings end to end, as `Units.columns` gives them."""

    def __init__(self, columns: Singles, offsets: Ints) -> None:
        self.columns, self.offsets, self._smoothed = columns, offsets, {1: columns}

    def room(self, places: Ints) -> tuple[Ints, Ints]:
        """How many positions each place has before it in its sequence, and after it."""
        own = np.searchsorted(self.offsets, places, side="right")
        return places - self.offsets[own - 1], self.offsets[own] - 1 - places

    def windows(self, places: Ints, step: int) -> Singles:
        """The ``(n_columns, TAPS, n_places)`` values under the taps: NaN past a sequence's end."""
        box = step // 4 * 2 + 1  # Taps that are far apart read a moving mean.
        if box not in self._smoothed:
            padded = np.pad(self.columns, [(0, 0), (box // 2, box // 2)]) / np.float32(box)
            parts = (padded[:, start : start + self.columns.shape[1]] for start in range(box))
            self._smoothed[box] = sum(parts, np.zeros_like(self.columns))
        under = places + step * (np.arange(TAPS)[:, None] - TAPS // 2)
        windows = self._smoothed[box].take(under, axis=1, mode="clip")
        windows[:, :, np.minimum(*self.room(places)) < TAPS // 2 * step + box // 2] = np.nan
        return windows


def steps_for(offsets: Ints, span: int | None = None) -> list[int]:
    """Choose steps whose filters reach about this span, and are short beside the sequences."""
    lengths, most = np.diff(offsets), min((span or _SPAN) // (TAPS - 1), _MOST_STEP)
    widest = min(offsets[-1] / 16, lengths @ lengths / offsets[-1] / 3)
    steps = sorted({max(most >> halvings, 1) for halvings in range(4)})
    return [step for step in steps if (TAPS - 1) * step <= widest] or [1]


def _bridge(column: Singles, offsets: Ints) -> None:
    missing = np.isnan(column)
    if missing.all() or not missing.any():
        return
    gaps, known = np.flatnonzero(missing), np.flatnonzero(~missing)
    following = np.searchsorted(known, gaps).clip(0, len(known) - 1)
    before, after = known[following - 1], known[following]
    inside = np.equal(*np.searchsorted(offsets, [before, after], side="right"))
    short = gaps[inside & (before < gaps) & (gaps < after) & (after - before <= BRIDGE + 1)]
    column[short] = np.interp(short, known, column[known])
