"""Cutting a text into the passages that are labelled one at a time, and undoing wrapped lines."""

import itertools
from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeAlias

from margent._features.tokens.words import Tokenizer, Tokens, is_unspaced, tokenise
from margent._native.types import Ints

Unit: TypeAlias = Literal["line", "paragraph", "text"]
UNITS: tuple[Unit, ...] = ("line", "paragraph", "text")
# Which line breaks of a wrapped text are read as spaces. A blank line never is.
Wrapping: TypeAlias = Literal["none", "full lines", "all"]
WRAPPINGS: tuple[Wrapping, ...] = ("none", "full lines", "all")

# A line is full if the next word would take it past this share of the text's longest line.
_FULL = 0.9
# A text is wrapped if more than this share of its lines are full.
_WRAPPED = 0.2


class Passage(list[tuple[str, str]]):
    """Some tokens, as a feature function gets them. Token t is ``text[starts[t]:stops[t]]``."""

    __slots__ = ("starts", "stops", "text")
    text: str
    starts: Ints
    stops: Ints

    @classmethod
    def of(cls, text: str, tokens: Tokens, first: int, end: int) -> "Passage":
        self = cls(tokens.rows[first:end])
        self.text, self.starts, self.stops = text, tokens.starts[first:end], tokens.stops[first:end]
        return self


class PassageRules(NamedTuple):
    """How a model turns a text into passages of tokens."""

    unit: Unit
    wrapping: Wrapping
    tokenizer: Tokenizer | None

    def tokens(self, text: str, number: int) -> Tokens:
        """Tokenise a text and undo its wrapping. ``number`` names the text in an error."""
        return unwrapped(text, tokenise(text, self.tokenizer, number), self.wrapping)

    def cuts(self, text: str, tokens: Tokens, spans: Iterable[tuple[int, int]] = ()) -> list[int]:
        """Return each passage's first token, and the end. No cut is inside one of ``spans``."""
        inside = {t for first, end in spans for t in range(first + 1, end)}
        starts = [t for t in breaks(text, tokens, self.unit) if t not in inside]
        return [0, *starts, len(tokens.rows)] if tokens.rows else []


def breaks(text: str, tokens: Tokens, unit: Unit) -> list[int]:
    """Return the tokens, other than the first, that start a line or a paragraph."""
    if unit == "line":
        return tokens.lines[1:]
    return [t for t in tokens.lines[1:] if unit != "text" and len(_gap_lines(text, tokens, t)) > 2]


def unwrapped(text: str, tokens: Tokens, wrapping: Wrapping) -> Tokens:
    """Return the tokens as they would be if no line had been broken to fit a width."""
    if wrapping == "none" or len(tokens.lines) < 2:
        return tokens
    starts, stops = tokens.starts, tokens.stops
    ends = [*tokens.lines[1:], len(starts)]
    lines = [text[starts[a] : stops[b - 1]] for a, b in zip(tokens.lines, ends, strict=True)]
    # One word, such as an address, may be longer than the width.
    width = _FULL * max((len(line) for line in lines if " " in line), default=0)
    is_full = {
        t: len(line) + 1 + len(following.split(maxsplit=1)[0]) > width
        for t, (line, following) in zip(ends, itertools.pairwise(lines), strict=False)
        if len(_gap_lines(text, tokens, t)) == 2
    }
    if sum(is_full.values()) + (wrapping == "all") <= _WRAPPED * len(is_full):
        return tokens
    rows = tokens.rows.copy()
    for t, full in is_full.items():
        if full or wrapping == "all":
            word, before = rows[t][0], rows[t - 1]
            joined = before == ("-", "none") or (is_unspaced(word) and before[1] == "none")
            rows[t] = word, "none" if joined else "space"
    return tokens._replace(rows=rows, lines=[t for t in tokens.lines if rows[t][1] == "line"])


def _gap_lines(text: str, tokens: Tokens, t: int) -> list[str]:
    """Return the lines that the gap before token t touches."""
    return f"{text[tokens.stops[t - 1] : tokens.starts[t]]}.".splitlines()
