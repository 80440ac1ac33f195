"""Cutting raw text into tokens, by margent's rule or by the user's function."""

import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from margent._data.checks import describe, is_sequence
from margent._data.spans import excerpt, is_offset
from margent._native.types import Ints

Tokenizer: TypeAlias = Callable[[str], Iterable[str] | Iterable[tuple[int, int]]]

# Stored models rely on this rule, so it may not change.
# Ideographs, kana and the scripts of South East Asia have no spaces, and Korean has none between
# a name and its particle.
_UNSPACED = r"\p{lb=ID}\p{lb=CJ}\p{lb=SA}\p{Han}\p{Katakana}\p{Hiragana}\p{Hangul}"
_LETTER = rf"[\p{{L}}--[{_UNSPACED}]]"
_MARK = r"\p{WB=Extend}\p{WB=Format}\p{WB=ZWJ}"
# A flag is matched apart, since \X looks back over all the flags before it.
_TOKEN = rf"{_LETTER}[{_LETTER}{_MARK}]*+|\d[\d{_MARK}]*+|\p{{RI}}{{1,2}}[{_MARK}]*+|\X"


class Tokens(NamedTuple):
    """The tokens of a text. Token t is ``text[starts[t]:stops[t]]``."""

    # Each token, and what comes before it: "line" for a line's start, "space", or "none".
    rows: list[tuple[str, str]]
    starts: Ints
    stops: Ints
    lines: list[int]  # The tokens that start a line.


def tokenise(text: str, tokenizer: Tokenizer | None, number: int) -> Tokens:
    """Cut a text into tokens. ``number`` names the text in an error."""
    if tokenizer is None:
        pieces = _pattern().split(text)
    else:
        ends = [0, *itertools.chain.from_iterable(_bounds(text, tokenizer(text), number)), None]
        pieces = [text[start:stop] for start, stop in itertools.pairwise(ends)]
    # The pieces are gaps and tokens in turn.
    offsets = np.fromiter(map(len, pieces), np.int64, len(pieces)).cumsum()
    gaps = ["line", *map(_gap, pieces[2:-1:2])]
    rows = list(zip(pieces[1::2], gaps, strict=False))
    lines = [t for t, gap in enumerate(gaps[: len(rows)]) if gap == "line"]
    return Tokens(rows, offsets[:-1:2], offsets[1::2], lines)


def is_unspaced(word: str) -> bool:
    return unspaced_share([word]) > 0


def unspaced_share(words: list[str]) -> float:
    """Return the share of the words that start in a script without spaces."""
    import regex

    return len(regex.findall(f"[{_UNSPACED}]", "".join(word[0] for word in words))) / len(words)


@functools.cache
def _pattern() -> Any:
    import regex

    return regex.compile(rf"(?=\S)({_TOKEN})", regex.VERSION1)


@functools.lru_cache(256)
def _gap(between: str) -> str:
    return "none" if not between else "line" if len(f"{between}.".splitlines()) > 1 else "space"


def _bounds(text: str, tokens: Any, number: int) -> Iterable[tuple[int, int]]:
    """Yield the start and stop of each of a user's tokens that is not blank."""
    wanted = f"text {number}: expected the tokenizer to give"
    if not is_sequence(tokens):
        raise TypeError(f"{wanted} a list of tokens; got {describe(tokens)}")
    end = 0
    for token in tokens:
        if isinstance(token, str):
            start = text.find(token, end)
            if start < 0:
                raise ValueError(
                    f"{wanted} pieces of the text, in order; {excerpt(token)} is not in it after "
                    f"character {end}. If it changes tokens, have it give (start, stop) pairs."
                )
            stop = start + len(token)
        else:
            pair = tuple(token) if is_sequence(token) else ()
            if len(pair) != 2 or not all(map(is_offset, pair)):
                raise TypeError(f"{wanted} strings or (start, stop) pairs; got {describe(token)}")
            start, stop = pair
            if start != stop and not end <= start < stop <= len(text):
                raise ValueError(
                    f"{wanted} pairs in order, inside the text's {len(text)} characters; got "
                    f"({start}, {stop}) after a token that stops at {end}"
                )
        if text[start:stop].strip():
            yield start, stop
            end = stop
