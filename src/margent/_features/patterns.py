"""Attributes made from the tokens in a window: the engine behind templates and ``"text"``.

A pattern is a list of pieces, each literal text or a `Macro`. Its expansion at a token is the
name of one attribute. Transforms run once for each distinct string; the rest is compiled.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from margent._features.transforms import TRANSFORMS
from margent._features.vocabulary import SLACK, Attributes, Strings, to_bytes
from margent._features.wapiti_regex import Regex
from margent._native.jit import kernel
from margent._native.pointers import at, copy_bytes
from margent._native.types import Ints

MAX_REACH = 100
# A name that starts with this noncharacter belongs to the edge into its node.
EDGE = "\uffff"


class Macro(NamedTuple):
    """A column of the token ``row`` places away, after one of the `TRANSFORMS`.

    The other fields are for Wapiti's templates.
    """

    row: int
    column: int
    transform: str = "same"
    command: str = ""  # "x" for the cell, "t" to test it and "m" to match it.
    regex: str = ""
    absolute: bool = False  # Then row 1 is the first token, and -1 the last.

    def reader(self) -> Callable[[str], str]:
        transform, regex = TRANSFORMS[self.transform], Regex(self.regex)
        if self.command == "t":
            return lambda text: "false" if regex.search(text) is None else "true"
        return (
            (lambda text: transform(regex.search(text) or "")) if self.command == "m" else transform
        )

    def outside(self, reach: int) -> list[str]:
        """What it gives 1, 2, ... places before the start and past the end, in turn."""
        places = [(side, k + 1) for k in range(reach) for side in "-+"]
        if not self.command:
            return [f"_B{side}{k}" for side, k in places]
        return list(map(self.reader(), (f"_x{side}{k if k < 5 else '#'}" for side, k in places)))


Pattern = Sequence[str | Macro]


class Patterns:
    """Patterns, prepared for expansion."""

    def __init__(self, patterns: Sequence[Pattern]) -> None:
        self.patterns = [list(pattern) for pattern in patterns]
        macros = [p for pattern in patterns for p in pattern if isinstance(p, Macro)]
        self.n_columns = max((macro.column + 1 for macro in macros), default=0)
        views = dict.fromkeys(map(_view_of, macros))
        self._views = {view: number for number, view in enumerate(views)}
        reach = max((abs(macro.row) for macro in macros), default=0)
        self._readers = [view.reader() for view in views]
        self._constants = [to_bytes(text) for view in views for text in view.outside(reach)]
        pieces = []
        for pattern in patterns:
            for place, piece in enumerate(pattern, 1):
                last = place == len(pattern)
                if isinstance(piece, Macro):
                    view = self._views[_view_of(piece)]
                    pieces.append((view, piece.row, last, piece.absolute, 2 * reach * view))
                else:
                    pieces.append((-1, len(self._constants), last, False, 0))
                    self._constants.append(to_bytes(piece))
        self._pieces = np.array(pieces, np.int64).reshape(-1, 5)

    def __reduce__(self) -> tuple[type, tuple[list[list[str | Macro]]]]:
        return Patterns, (self.patterns,)

    def expand(self, columns: Sequence[Sequence[str]], offsets: Ints) -> Attributes:
        """Expand at every token. ``columns[c][t]`` is column c of packed token t."""
        n_tokens = int(offsets[-1])
        pool = list(self._constants)
        cells = np.empty((len(self._views), n_tokens), np.int64)
        distinct = {c: _number(columns[c]) for c in {view.column for view in self._views}}
        for view, number in self._views.items():
            strings, numbers = distinct[view.column]
            cells[number] = numbers + len(pool)
            pool += map(to_bytes, map(self._readers[number], strings))
        packed = Strings.pack(pool)

        count = n_tokens * len(self.patterns)
        size = 32 * count + 2 * SLACK
        while True:
            names = Strings(np.empty(count + 1, np.int64), np.empty(size, np.uint8))
            if _expand(self._pieces, cells, packed, offsets, names):
                indptr = np.arange(n_tokens + 1) * len(self.patterns)
                return Attributes(indptr, names, np.empty(0))
            size *= 4


def _view_of(macro: Macro) -> Macro:
    return macro._replace(row=0, absolute=False)


def _number(strings: Sequence[str]) -> tuple[list[str], Ints]:
    index = dict(zip(dict.fromkeys(strings), itertools.count()))
    return list(index), np.fromiter(map(index.get, strings), np.int64, len(strings))


@kernel
def _expand(pieces: Ints, cells: Ints, pool: Strings, offsets: Ints, out: Strings) -> bool:
    """A piece is (view or -1, row or literal, is last, is absolute, first string for outside).

    Returns False if out of room.
    """
    count = end = out.offsets[0] = 0
    for n in range(len(offsets) - 1):
        first, stop = offsets[n], offsets[n + 1]
        for t in range(first, stop):
            for p in range(len(pieces)):
                view, place = pieces[p, 0], t + pieces[p, 1]
                if pieces[p, 3]:
                    place = pieces[p, 1] + (first - 1 if pieces[p, 1] > 0 else stop)
                if view < 0:
                    string = pieces[p, 1]
                elif place < first:
                    string = pieces[p, 4] + 2 * (first - place - 1)
                elif place >= stop:
                    string = pieces[p, 4] + 2 * (place - stop) + 1
                else:
                    string = cells[view, place]
                text = at(pool.data, pool.offsets[string])
                length = pool.offsets[string + 1] - pool.offsets[string]
                if end + length + SLACK > len(out.data):
                    return False
                if length <= SLACK:
                    copy_bytes(out.data, end, text, SLACK)  # One move instead of a call.
                else:
                    copy_bytes(out.data, end, text, length)
                end += length
                out.offsets[count + 1] = end
                count += pieces[p, 2]
    return True
