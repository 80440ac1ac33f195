"""A text with the spans that a file gives it, and the checks on those."""

import bisect
import itertools
from collections.abc import Iterable
from typing import NamedTuple

from margent._data.checks import check_choice, warn
from margent._data.spans import Discontinuous, Triple, excerpt, range_fault
from margent._data.types import Label
from margent._formats.options import OFFSETS
from margent._formats.sequences import Sample

_REMEDY = "give --offsets utf-16, or offsets='utf-16' in Python"


class Mark(NamedTuple):
    """A span as a file has it."""

    pieces: list[tuple[int, int]]
    label: Label
    quote: str | None
    place: str

    def covered(self, text: str) -> str:
        return " ".join(text[start:stop] for start, stop in self.pieces)

    def misquotes(self, text: str) -> bool:
        """Tools differ in how they quote white space, so that is left out."""
        if self.quote is None:
            return False
        found, quote = (
            "".join(x.replace("\\n", "").split()) for x in (self.covered(text), self.quote)
        )
        return found != quote


class Document(NamedTuple):
    text: str
    marks: list[Mark] | None  # None if it was rejected, skipped or never annotated.
    from_browser: bool = False  # Whether its tool is known to count as JavaScript does.
    place: str = ""  # Its record in a file of JSON, or its own file.

    def place_of(self, offset: int) -> str:
        whole_file = self.place.lower().endswith(".txt")
        return (
            f"{self.place}, line {self.text.count(chr(10), 0, offset) + 1}"
            if whole_file
            else self.place
        )


def annotated(
    name: str, documents: Iterable[Document], offsets: str | None
) -> tuple[list[Sample], int]:
    """The documents that have an answer, with a warning for each kind of doubt about them."""
    if offsets is not None:
        check_choice("offsets", offsets, OFFSETS)
    samples, left_out = [], 0
    misquoted, broken, unsure = [], [], []
    for document in documents:
        text, marks, from_browser, _ = document
        if marks is None:
            left_out += 1
            continue
        own: list[Triple] = []
        for given, other in zip(marks, _from_utf16(text, marks), strict=True):
            mark = other if offsets == "utf-16" else given
            shifted = other != mark and not other.misquotes(text)
            hint = f". If the tool counted an emoji as two characters, {_REMEDY}" * shifted
            for piece in mark.pieces:
                if fault := range_fault(text, (*piece, mark.label)):
                    raise ValueError(f"{mark.place}: {fault}{hint}")
            if mark.misquotes(text):
                quotes = f"{excerpt(mark.quote or '')} but gives {excerpt(mark.covered(text))}"
                misquoted.append(f"{mark.place}, which quotes {quotes}{hint}")
            elif shifted and from_browser and mark.quote is None and offsets is None:
                unsure.append(mark.place)
            own.append(_span(text, mark))
            if isinstance(own[-1], Discontinuous):
                broken.append(f"{mark.place}, {excerpt(mark.covered(text))}")
        samples.append(Sample(text, own, None, document.place_of))
    if not samples:
        why = f": all {left_out:,} were rejected, skipped or never annotated" * bool(left_out)
        raise ValueError(f"{name}: there are no annotated texts in it{why}")
    _warn(misquoted, "quote other text than their offsets give, and the offsets were kept")
    _warn(broken, "are discontinuous. Each is learnt as its pieces, and scored as one span")
    _warn(
        unsure,
        "follow an emoji or a rare character, which doccano may count as two. If so, "
        f"{_REMEDY}; if not, give the value 'characters'",
    )
    return samples, left_out


def _span(text: str, mark: Mark) -> Triple:
    """brat cuts a span at each line's end, so pieces with only white space between are one."""
    first, *rest = sorted(mark.pieces)
    pieces = [first]
    for start, stop in rest:
        if text[pieces[-1][1] : start].strip():
            pieces.append((start, stop))
        else:
            pieces[-1] = (pieces[-1][0], max(stop, pieces[-1][1]))
    return Discontinuous(pieces, mark.label) if pieces[1:] else (*pieces[0], mark.label)


def _from_utf16(text: str, marks: list[Mark]) -> list[Mark]:
    """The marks in characters, if their offsets count the units of UTF-16."""
    if not marks or text.isascii() or max(text) <= "\uffff":
        return marks
    wide = (at for at, character in enumerate(text) if character > "\uffff")
    units = [at + before for at, before in zip(wide, itertools.count())]

    def place(unit: int) -> int:
        return unit - bisect.bisect_left(units, unit)

    return [m._replace(pieces=[(place(a), place(b)) for a, b in m.pieces]) for m in marks]


def _warn(places: list[str], what: str) -> None:
    if places:
        warn(f"{len(places):,} span(s) {what}. The first is at {places[0]}.")
