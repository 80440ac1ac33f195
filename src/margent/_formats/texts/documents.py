"""A text with the spans that a file gives it, before they are checked."""

import dataclasses
import unicodedata
from collections.abc import Hashable
from typing import Any, NamedTuple

from margent._data.types import Label


class Mark(NamedTuple):
    """A span as a file has it. A label of None is a region that was drawn and never labelled."""

    pieces: list[tuple[int, int]]
    label: Label | None
    quote: str | None
    place: str

    def covered(self, text: str) -> str:
        return " ".join([text[start:stop] for start, stop in self.pieces])

    def misquotes(self, text: str) -> bool:
        """Return whether the quote differs from the text, white space aside, as tools vary it."""
        if self.quote is None or (covered := self.covered(text)) == self.quote:
            return False
        actual, quote = ("".join(x.replace("\\n", "").split()) for x in (covered, self.quote))
        return unicodedata.normalize("NFC", actual) != unicodedata.normalize("NFC", quote)


@dataclasses.dataclass(slots=True)
class Document:
    """A record of an export, a row of a table, a line of text or a file of brat's.

    Attributes
    ----------
    marks : list of Mark or None
        None if it was rejected, skipped or never annotated.
    fields : dict
        What margent does not use of the record, which passes through to the output.
    unit : str
        What its tool's offsets count, unless the file shows otherwise.
    key : hashable or None
        Documents with one key are annotations of one text. If they have no ``rank``, their spans
        are joined; otherwise the last of the highest rank counts.
    """

    text: str
    marks: list[Mark] | None = None
    place: str = ""
    fields: dict[str, Any] = dataclasses.field(default_factory=dict)
    unit: str = "characters"
    key: Hashable = None
    rank: float | None = None
    is_file: bool = False

    def place_of(self, offset: int) -> str:
        if not self.is_file:
            return self.place
        return f"{self.place}, line {self.text.count(chr(10), 0, offset) + 1}"
