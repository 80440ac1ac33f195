"""What a file's offsets count. Its quotes and the edges of its tokens vote on that."""

import bisect
import collections
import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from margent._features.tokens.words import tokenise
from margent._formats.texts.documents import Document, Mark

# Takes a text, and gives the function from an offset in some unit to one in characters.
Unit: TypeAlias = Callable[[str], Callable[[int], int]]

_VOTERS = 300  # The most texts to ask, of those in which the units differ.
# What joins its neighbour in one grapheme, or takes two units of UTF-16.
_UNEVEN = (
    r"[\r\p{GCB=Extend}\p{GCB=SpacingMark}\p{GCB=ZWJ}\p{GCB=Prepend}\p{GCB=V}\p{GCB=T}"
    r"\U00010000-\U0010ffff]"
)
# Since Unicode 15.1 a conjunct of an Indic script is one grapheme, but doccano cuts it here.
_IN_CONJUNCT = r"\p{ccc=Virama}[\p{M}\u200d]*(?=\p{L})"


def choose_unit(documents: list[Document], name: str | None) -> Unit:
    """Return the named unit; or else the tool's, unless another fits the spans far better."""
    usual = _UNITS[name or documents[0].unit][0]
    others = _UNITS[name] if name else itertools.chain.from_iterable(_UNITS.values())
    voters = list(itertools.islice(filter(_is_uneven, documents), _VOTERS))
    margins = {unit: _margin(voters, unit, usual) for unit in others if unit is not usual}
    return max(margins, key=margins.__getitem__) if any(margins.values()) else usual


def in_characters(document: Document, unit: Unit) -> list[Mark]:
    marks = document.marks or []
    if unit is _characters or not _is_uneven(document):
        return marks
    convert = unit(document.text)
    return [
        mark._replace(pieces=[(convert(a), convert(b)) for a, b in mark.pieces]) for mark in marks
    ]


def _margin(voters: list[Document], unit: Unit, usual: Unit) -> int:
    """Count how many more spans fit in ``unit`` than in ``usual``; or 0, if not significant."""
    votes: collections.Counter[tuple[bool, bool]] = collections.Counter()
    for document in voters:
        pairs = zip(in_characters(document, unit), in_characters(document, usual), strict=True)
        if differing := [pair for pair in pairs if pair[0] != pair[1]]:
            fits = _fit_test(document.text)
            votes.update((fits(new), fits(old)) for new, old in differing)
    wins, losses = votes[True, False], votes[False, True]
    return wins - losses if wins > 2 * losses and 20 * wins >= votes.total() else 0


def _fit_test(text: str) -> Callable[[Mark], bool]:
    """Return a test of whether a mark covers its quote; or if it has none, whole tokens."""
    tokens = functools.cache(lambda: [set(x.tolist()) for x in tokenise(text, None, 0)[1:3]])

    def fits(mark: Mark) -> bool:
        if mark.quote is not None:
            return not mark.misquotes(text)
        starts, stops = tokens()
        return all(start in starts and stop in stops for start, stop in mark.pieces)

    return fits


def _is_uneven(document: Document) -> bool:
    text = document.text
    if not document.marks or (text.isascii() and "\r" not in text):
        return False
    return _pattern(_UNEVEN).search(text) is not None


def _characters(text: str) -> Callable[[int], int]:
    return int


def _utf_16(text: str) -> Callable[[int], int]:
    wide = (at for at, character in enumerate(text) if character > "\uffff")
    units = [at + before for before, at in enumerate(wide)]
    return lambda offset: offset - bisect.bisect_left(units, offset)


def _graphemes(text: str, cuts: Iterable[int] = ()) -> Callable[[int], int]:
    edges = sorted({0, *cuts, *itertools.accumulate(map(len, _pattern(r"\X").findall(text)))})
    # An offset that is out of range stays so.
    return lambda offset: edges[offset] if 0 <= offset < len(edges) else offset and len(text) + 1


def _older_graphemes(text: str) -> Callable[[int], int]:
    return _graphemes(text, (match.end() for match in _pattern(_IN_CONJUNCT).finditer(text)))


@functools.cache
def _pattern(expression: str) -> Any:
    import regex

    return regex.compile(expression)


_UNITS: dict[str, list[Unit]] = {
    "characters": [_characters],
    "utf-16": [_utf_16],
    "graphemes": [_older_graphemes, _graphemes],
}
