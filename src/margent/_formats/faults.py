"""The rule for bad records: a few among many are left out and counted, and more are an error."""

from margent._data.checks import warn

_RECORDS_PER_FAULT = 20
_MAX_FAULTS = 1_000  # A file with this many faults and nothing else is refused at once.


class Faults:
    """The faults of one file. ``things`` is what they are faults of, as in "records"."""

    def __init__(self, things: str) -> None:
        self._things, self._first = things, ""
        self._bad = self._good = 0

    def passed(self, count: int = 1) -> None:
        self._good += count

    def add(self, message: str) -> None:
        """Record a fault, whose ``message`` says where and why."""
        self._first, self._bad = self._first or message, self._bad + 1
        if self._bad >= _MAX_FAULTS and not self._good:
            raise ValueError(self._first)

    def settle(self) -> None:
        """Raise the first fault or warn of them all, once the file has been read."""
        total = self._bad + self._good
        if _RECORDS_PER_FAULT * self._bad > total:
            rest = f" ({self._bad:,} of {total:,} {self._things} have a fault)"
            raise ValueError(self._first + (rest if self._bad > 1 else ""))
        if self._bad:
            warn(f"left out {self._bad:,} of {total:,} {self._things}. The first: {self._first}")
