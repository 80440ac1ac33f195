"""The regular expressions of Wapiti's templates.

Python's would need classes for case and punctuation, and could backtrack for ages. Here the time
is the pattern's length times the text's.
"""

import functools
import string
import unicodedata
from collections.abc import Callable

_CLASSES: dict[str, Callable[[str], bool]] = {
    "d": str.isdecimal,
    "a": str.isalpha,
    "w": str.isalnum,
    "l": str.islower,
    "u": str.isupper,
    "p": lambda c: c in string.punctuation or unicodedata.category(c).startswith("P"),
    "s": str.isspace,
}


class Regex:
    """A run of characters, ``.`` and classes, each perhaps with a greedy ``?`` or lazy ``*``."""

    def __init__(self, text: str) -> None:
        self._at_start, self._at_end = text.startswith("^"), False
        self._atoms: list[tuple[Callable[[str], bool], str]] = []
        rest = list(reversed(text.removeprefix("^")))
        while rest:
            first = rest.pop()
            if first == "$" and not rest:
                self._at_end = True
                break
            if first in "*?" or (first == "\\" and not rest):
                raise ValueError(f"expected no stray {first} in the expression {text!r}")
            test = _test_of(first + rest.pop() if first == "\\" else first)
            self._atoms.append((test, rest.pop() if rest and rest[-1] in "*?" else ""))

    def search(self, text: str) -> str | None:
        """Return the leftmost match, or None."""
        count = len(text)
        # ends[p] is where the atoms so far, which are the last ones, end if they start at p.
        ends = [p if p == count or not self._at_end else -1 for p in range(count + 1)]
        for test, repeat in reversed(self._atoms):
            later, ends = ends, [-1] * count + [ends[count] if repeat else -1]
            for p in reversed(range(count)):
                taken = (ends if repeat == "*" else later)[p + 1] if test(text[p]) else -1
                skipped = later[p] if repeat else -1
                ends[p] = skipped if taken < 0 or (repeat == "*" and skipped >= 0) else taken
        starts = range(1 if self._at_start else count + 1)
        return next((text[p : ends[p]] for p in starts if ends[p] >= 0), None)


def _test_of(atom: str) -> Callable[[str], bool]:
    if atom == ".":
        return lambda _: True
    if len(atom) == 1 or atom[1].lower() not in _CLASSES:
        return atom[-1].__eq__
    test, wanted = _CLASSES[atom[1].lower()], atom[1].islower()
    return functools.cache(lambda character: test(character) == wanted)
