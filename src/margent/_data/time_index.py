"""The times of a data frame's rows, and spans that carry them."""

from collections.abc import Iterable, Iterator
from typing import Any

from margent._data.spans import Span


class TimedSpan(Span):
    """A `Span` of a data frame, with the times of its first and last rows."""

    first_time: Any
    last_time: Any

    def __repr__(self) -> str:
        times = f"first_time={self.first_time!r}, last_time={self.last_time!r}"
        return f"{Span(*self)!r}"[:-1] + f", {times})"


def noting_times(samples: Iterable[Any], indexes: list[Any]) -> Iterator[Any]:
    """Yield the samples, and append each one's index of times, or None, to ``indexes``."""
    for sample in samples:
        index = getattr(sample, "index", None)
        timed = hasattr(index, "freqstr")  # Dates, durations and periods have that.
        indexes.append(index if timed else None)
        yield sample


def with_times(spans: list[Span], index: Any) -> list[Span]:
    if index is None:
        return spans
    firsts, lasts = index[[s.start for s in spans]], index[[s.stop - 1 for s in spans]]
    timed: list[Span] = []
    for span, first, last in zip(spans, firsts, lasts, strict=True):
        timed.append(timed_span := TimedSpan(*span))
        timed_span.first_time, timed_span.last_time = first, last
    return timed
