"""A recording that is being searched, and the descriptions of its stretches."""

import math
from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.ndimage
import scipy.signal

from margent._features.filters import TAPS, Filters, Signal, Units, steps_for
from margent._native.types import Floats, Ints, Singles
from margent._unsupervised import thresholds
from margent._unsupervised.plan import Plan

# A long cell is described by this many of its positions.
_SAMPLES = 64
# A cycle is sought in this many positions. A longer one, such as a day of minutes, may well be
# made of states.
_CYCLE_POSITIONS, _LONGEST_CYCLE = 1 << 15, 256
# Values are clipped at this many standard deviations, so that an outlier moves no mean.
_CLIP = 5


class Cells(NamedTuple):
    """Blocks of ``size`` positions in the order of time, and the steps of the filters for them."""

    starts: Ints
    size: int
    steps: list[int]

    @property
    def span(self) -> int:
        """The number of positions under the widest filter."""
        return (TAPS - 1) * max(self.steps)

    @property
    def band(self) -> int:
        """The number of cells on each side that share so many positions as to be alike."""
        return math.ceil(thresholds.OVERLAP * self.span / self.size)

    @property
    def indices(self) -> Ints:
        return (self.starts[:, None] + np.arange(self.size)).ravel()

    def sample(self, rng: np.random.Generator) -> Ints:
        """Draw positions of each cell, as ``(n_cells, n_drawn)``."""
        count = min(self.size, _SAMPLES)
        # At random within even parts, since an even stride could keep step with a tone.
        within = (np.arange(count) * self.size + rng.integers(self.size, size=count)) // count
        return np.asarray(self.starts[:, None] + within)

    def containing(self, indices: Ints) -> Ints:
        """Find the last cell that starts at or before each position."""
        return np.maximum(np.searchsorted(self.starts, indices, side="right") - 1, 0)


class Recording:
    """Sequences end to end. ``period`` is the length of their cycle, or 0 if they have none."""

    def __init__(self, values: Floats, offsets: Ints, rng: np.random.Generator, plan: Plan) -> None:
        self.length, self.rng, self.units = len(values), rng, Units.of(values)
        self.min_duration, self.time_scale = plan.min_duration, plan.time_scale
        self.signal = Signal(self.units.columns(values, offsets), offsets)
        self.period = period_of(self.signal.columns)
        self._steps = steps_for(offsets, plan.time_scale)

    def grids(self, covered: int, n_states: int) -> tuple[Cells, Cells]:
        """Cut ``covered`` positions, in stretches from all over, into coarse and fine cells."""
        parts = 1 if covered >= self.length else 16
        block = min(covered, self.length) // parts
        firsts = block * spread_indices(self.length // block, parts)

        def grid(count: int, steps: list[int]) -> Cells:
            size = max(math.ceil(block * parts / max(count, 8 * n_states)), 2)
            return Cells((firsts[:, None] + size * np.arange(block // size)).ravel(), size, steps)

        return grid(thresholds.CELLS, self._steps), grid(thresholds.FINE_CELLS, self._steps[:2])

    def describe(self, cells: Cells) -> Singles:
        """Describe each cell by filters' means, energies and levels, from a fresh random draw."""
        indices = cells.sample(self.rng)
        filters = Filters.drawn(self.signal, cells.steps, thresholds.FILTERS_PER_STEP, self.rng, 0)
        weight = thresholds.ENERGY_WEIGHT
        groups: list[tuple[float, Floats | Singles]] = [
            (1 - weight, filters.means(self.signal, indices.ravel(), indices.shape[1])[1]),
            (weight, np.hstack([self._energies(indices, step) for step in cells.steps])),
            (thresholds.LEVEL_WEIGHT, self._levels(cells, indices)),
        ]
        scaled = [
            rows / (rows.std(axis=0) + 1e-4) * math.sqrt(weight / max(rows.shape[1], 1))
            for weight, rows in groups
        ]
        return np.hstack(scaled, dtype=np.float32)

    def _energies(self, indices: Ints, step: int) -> Floats:
        """Measure each cell's log energy in each column and band of frequency, less its mean."""
        cosines = scipy.fft.dct(np.eye(TAPS, dtype=np.float32), axis=0, norm="ortho")[1:]
        windows = self.signal.windows(indices.ravel(), step).clip(-10 * _CLIP, 10 * _CLIP)
        energies = _known_mean(((cosines @ windows) ** 2).reshape(-1, *indices.shape), axis=2).T
        # Without a floor, the differences between silences would outweigh all else.
        floor = 0.01 * np.nan_to_num(_known_mean(energies, axis=0)) + 1e-12
        return _centred(np.log(energies + floor))

    def _levels(self, cells: Cells, indices: Ints) -> Floats:
        """Measure each cell's mean of the columns that move in steps, and not by drifting."""
        means = _centred(_known_mean(self.signal.columns[:, indices].clip(-_CLIP, _CLIP), axis=2).T)
        stepping = np.zeros(means.shape[1], bool)
        for lag in {1, math.ceil(cells.span / cells.size)}:  # A longer mean cancels a cycle.
            smooth = scipy.ndimage.uniform_filter1d(means, lag, axis=0)
            adjacent = cells.starts[lag:] - cells.starts[:-lag] == lag * cells.size
            squares = (smooth[lag:] - smooth[:-lag])[adjacent] ** 2
            least = thresholds.LEVEL_KURTOSIS * squares.sum(axis=0) ** 2
            stepping |= (squares**2).sum(axis=0) * len(squares) > least
        return np.asarray(means[:, stepping])


def _known_mean(values: Floats | Singles, axis: int) -> Floats:
    """Average what is not NaN, and return NaN with no warning if nothing is."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(values, axis=axis) / (~np.isnan(values)).sum(axis=axis))


def _centred(rows: Floats) -> Floats:
    """Subtract each column's mean, and put 0 for NaN."""
    return np.asarray(np.nan_to_num(rows - _known_mean(rows, axis=0)))


def spread_indices(count: int, most: int, parts: int = 16) -> Ints:
    """Return the indices below ``count``; or ``most`` of them, in stretches from all over."""
    if count <= most:
        return np.arange(count)
    # Uneven steps, since even ones could keep step with the states.
    shifts = (np.arange(parts) + np.random.default_rng(0).random(parts)) / parts * (count - most)
    return np.arange(most) + shifts.astype(np.int64)[np.arange(most) * parts // most]


def count_runs(labels: Ints) -> int:
    return int(np.count_nonzero(np.diff(labels))) + 1


def period_of(columns: Floats | Singles) -> int:
    """Find the first lag at which a column's autocorrelation comes well up from a dip, or 0."""
    sample = columns[:, spread_indices(columns.shape[1], _CYCLE_POSITIONS, 4)].astype(np.float64)
    z, count = _centred(sample.clip(-_CLIP, _CLIP).T).T, sample.shape[1]
    lags = min(count // 8 + 1, _LONGEST_CYCLE)
    size = scipy.fft.next_fast_len(count + lags, real=True)
    sums = scipy.fft.irfft(np.abs(scipy.fft.rfft(z, size)) ** 2, size)[:, :lags]
    correlations = sums / (sums[:, :1] + 1e-9)
    rises = correlations - np.minimum.accumulate(correlations, axis=1)
    rise = rises[rises.max(axis=1).argmax()]
    peaks = scipy.signal.find_peaks(rise, height=0.6 * rise.max())[0]
    beyond_chance = rise.max() >= max(thresholds.CYCLE_RISE, 9 / math.sqrt(count))
    return int(peaks[0]) if len(peaks) and beyond_chance else 0
