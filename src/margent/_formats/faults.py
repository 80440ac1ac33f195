"""The rule for bad records: a few among many are left out and counted, and more are an error."""

from margent._data.checks import warn

_MANY = 20  # Good ones, for each that may be bad.
_ENOUGH = 1_000  # A file that has this many faults and nothing else is refused without reading on.


class Faults:
    """The faults of one file. ``things`` is what they are faults of, as in "records"."""

    def __init__(self, things: str) -> None:
        self._things, self._first = things, ""
        self._bad = self._good = 0

    def passed(self, count: int = 1) -> None:
        self._good += count

    def add(self, message: str) -> None:
        """``message`` says where and why."""
        self._first, self._bad = self._first or message, self._bad + 1
        if self._bad >= _ENOUGH and not self._good:
            raise ValueError(self._first)

    def settle(self) -> None:
        """Once the file has been read, raise the first fault or warn of them all."""
        total = self._bad + self._good
        if _MANY * self._bad > total:
            rest = f" ({self._bad:,} of {total:,} {self._things} have a fault)"
            raise ValueError(self._first + (rest if self._bad > 1 else ""))
        if self._bad:
            warn(f"left out {self._bad:,} of {total:,} {self._things}. The first: {self._first}")
