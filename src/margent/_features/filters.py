"""Random filters, which describe the shape of a recording around each position.

A filter has nine taps, spread over a span of one column. Its feature is whether its response is
above a threshold, so the feature's mean over a stretch describes that stretch. The idea is that of
MiniRocket (Dempster, Schmidt and Webb, 2021).
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from margent._data.contents import Contents, require
from margent._native.types import Bools, Floats, Ints, Singles

TAPS = 9
# A gap of up to this many positions is bridged by a line.
BRIDGE = 3
_SPAN, _MAX_STEP = 64, 64
# Responses are made this many at a time, so that they stay in the processor's cache.
_CHUNK = 1 << 20
# In standard deviations. An outlier is clipped here, so that single precision holds it.
_CLIP = 1e4


class Units(NamedTuple):
    """Each column's centre and scale, which are robust to outliers."""

    shift: Floats
    scale: Floats

    @classmethod
    def of(cls, values: Floats) -> "Units":
        subset = values[:: len(values) // 50_000 + 1] / 4  # So that no difference overflows.
        subset = np.where(np.isnan(subset).all(axis=0), 0.0, subset)
        bottom, low, median, high, top = np.nanquantile(subset, [0, 0.05, 0.5, 0.95, 1], axis=0)
        # A rare flag has its whole range.
        spread = np.where(high > low, high - low, top - bottom) / 3
        varies = spread > 1e-14 * np.abs(median)
        return cls(4 * median, np.where(varies, 4 * spread, np.maximum(4 * np.abs(median), 1.0)))

    def columns(self, values: Floats, offsets: Ints) -> Singles:
        """Standardise the values as ``(n_columns, n_positions)``, and bridge short gaps."""
        columns = np.empty(values.shape[::-1], np.float32)
        for column, raw, shift, scale in zip(columns, values.T, *self, strict=True):
            with np.errstate(over="ignore"):
                column[:] = ((raw - shift) / scale).clip(-_CLIP, _CLIP)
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
        n_each = max(count // width, 4)
        taps = rng.normal(size=(len(steps), width, n_each, TAPS))
        taps -= taps.mean(axis=3, keepdims=True)
        taps[:, :, : max(int(n_each * level_share), level_share > 0)] = 1 / TAPS
        # The nudge keeps rounding from deciding, where the recording repeats a window or is flat.
        thresholds = rng.choice([-1e-3, 1e-3], taps.shape[:3])
        for bank, step in enumerate(steps):
            windows = signal.windows(rng.integers(length, size=8 * n_each), step)
            order = np.argsort(np.isnan(windows).any(axis=1), axis=1, kind="stable")
            chosen = np.take_along_axis(windows, order[:, None, :n_each], axis=2)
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
        self, signal: "Signal", positions: Ints, unit: int = 1
    ) -> Iterator[tuple[slice, Singles, Bools]]:
        """Yield slices of the positions, in multiples of ``unit``, with features and a known mask.

        Features are ``(n_groups, n_each, n)``, and 0 if unknown. The mask is ``(n_groups, n)``.
        """
        taps, thresholds = self.taps.astype(np.float32), self.thresholds.astype(np.float32)
        size = unit * (_CHUNK // (unit * self.width) + 1)
        for start in range(0, len(positions), size):
            part = slice(start, start + size)
            windows = np.stack(
                [signal.windows(positions[part], step) for step in self.steps.tolist()]
            )
            responses = taps @ windows
            np.greater(responses, thresholds[..., None], out=responses)
            known = ~np.isnan(windows.sum(axis=2)).reshape(-1, windows.shape[3])
            yield part, responses.reshape(len(known), -1, known.shape[1]), known

    def means(self, signal: "Signal", positions: Ints, count: int) -> tuple[Floats, Singles]:
        """Return each feature's mean, by group, and centred means of each ``count`` positions.

        An unknown feature is at its mean.
        """
        sums, known, ones = [], [], np.ones(count, np.float32)
        for _, features, seen in self.features(signal, positions, count):
            sums.append((features.reshape(-1, count) @ ones).reshape(*features.shape[:2], -1))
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
        sized = taps.size and ((steps > 0) & (steps <= _MAX_STEP)).all()
        bounded = max(np.abs(taps).max(initial=0), np.abs(thresholds).max(initial=0)) < 1e9
        require(sized and bounded, "a filter is out of range")
        return cls(steps, taps, thresholds)


class Signal:
    """Recordings end to end, as `Units.columns` gives them."""

    def __init__(self, columns: Singles, offsets: Ints) -> None:
        self.columns, self.offsets, self._smoothed = columns, offsets, {1: columns}

    def distances_to_ends(self, positions: Ints) -> tuple[Ints, Ints]:
        """Count the positions before and after each given one, within its sequence."""
        end = np.searchsorted(self.offsets, positions, side="right")
        return positions - self.offsets[end - 1], self.offsets[end] - 1 - positions

    def windows(self, positions: Ints, step: int) -> Singles:
        """Return the ``(n_columns, TAPS, n)`` values under the taps: NaN past a sequence's end."""
        box = step // 4 * 2 + 1  # Taps that are far apart read a moving mean.
        if box not in self._smoothed:
            padded = np.pad(self.columns, [(0, 0), (box // 2, box // 2)]) / np.float32(box)
            parts = (padded[:, start : start + self.columns.shape[1]] for start in range(box))
            self._smoothed[box] = sum(parts, np.zeros_like(self.columns))
        under = positions + step * (np.arange(TAPS)[:, None] - TAPS // 2)
        windows = self._smoothed[box].take(under, axis=1, mode="clip")
        windows[
            :, :, np.minimum(*self.distances_to_ends(positions)) < TAPS // 2 * step + box // 2
        ] = np.nan
        return windows


def steps_for(offsets: Ints, span: int | None = None) -> list[int]:
    """Choose steps whose filters reach about this span, and are short beside the sequences."""
    lengths, largest = np.diff(offsets), min((span or _SPAN) // (TAPS - 1), _MAX_STEP)
    widest = min(offsets[-1] / 16, lengths @ lengths / offsets[-1] / 3)
    steps = sorted({max(largest >> halvings, 1) for halvings in range(4)})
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
