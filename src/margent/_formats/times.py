"""The times in a recording's cells, and the gaps in them."""

import contextlib
import datetime
import functools
import math
import re
from collections.abc import Sequence

import numpy as np

from margent._formats.numerals import is_missing
from margent._native.types import Bools, Floats

# A gap is this many times as long as nine steps in ten, so a weekend among days is none.
_GAP_RATIO, _FEW_GAPS = 20, 10
_DAY = 24 * 3600
_CLOCK = re.compile(r"T?(\d{1,2}):(\d\d)(?::(\d\d(?:[.,]\d+)?))?\s*([ap]\.?m)?", re.IGNORECASE)
_ORDERS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y")
_NAMED_MONTHS = ("%d %b %Y", "%b %d %Y", "%d %B %Y", "%B %d %Y", "%d %b %y")


def steps_in_seconds(cells: Sequence[str]) -> Floats | None:
    """Return the differences of dates or times, with NaN beside a missing one; None if unparsed."""
    with contextlib.suppress(ValueError, TypeError):
        times = [*map(datetime.datetime.fromisoformat, cells)]
        return np.diff([(time - times[0]).total_seconds() for time in times])
    parts = [_CLOCK.split(cell, maxsplit=1) for cell in cells]
    clock = np.array([_seconds(*part[1:5]) if part[1:] else 0.0 for part in parts])
    missing = [*map(is_missing, cells)]
    clock[missing] = np.nan
    dates = ["" if gap else part[0] for part, gap in zip(parts, missing, strict=True)]
    if not any(map(str.strip, set(dates))):  # A clock alone starts again at midnight.
        return np.asarray((np.diff(clock) + _DAY / 2) % _DAY - _DAY / 2)
    candidates = []
    for order in (*_ORDERS, *_NAMED_MONTHS):
        with contextlib.suppress(ValueError):
            days = {date: _day(date, order) for date in dict.fromkeys(dates)}
            candidates.append(np.diff(np.array([days[date] for date in dates]) * _DAY + clock))
    # If the day and the month could be either way round, the wrong way jumps about.
    return min(candidates, key=lambda steps: np.nansum(abs(steps)), default=None)


def holes(steps: Floats) -> Bools:
    """Return a mask of a clock's steps that are far longer than the rest."""
    sizes = abs(np.nan_to_num(steps))
    if not sizes.any():
        return sizes > 0
    long = sizes > _GAP_RATIO * np.quantile(sizes[sizes > 0], 0.9, method="lower")
    # Many at short intervals are the rhythm of a logger that sends packets.
    return np.asarray(long & (long.sum() <= max(_FEW_GAPS, len(steps) / 50)))


def is_packed(values: Floats) -> bool:
    """Return whether numbers are dates or times without marks, such as 135959 before 140000."""
    ends = np.unique(values[~np.isnan(values)] % 100)
    whole = len(ends) > 5 and not (ends % 1).any()
    return bool(whole and ends[-1] < 60 and np.nanmax(values) - np.nanmin(values) > 100)


@functools.lru_cache(1 << 12)
def _seconds(hours: str, minutes: str, seconds: str | None, half: str | None) -> float:
    hour = int(hours) if half is None else int(hours) % 12 + 12 * (half[0] in "pP")
    return 3600 * hour + 60 * int(minutes) + float((seconds or "0").replace(",", "."))


def _day(date: str, order: str) -> float:
    words = " ".join(re.findall(r"[^\W_]+", date))
    return datetime.datetime.strptime(words, order).toordinal() if words else math.nan
