"""Attributes made from the tokens in a window: the engine behind templates and ``"text"``.

A pattern is a list of pieces, each literal text or a `Macro`. Its expansion at a token is the
name of one attribute. Transforms run once for each distinct string; the rest is compiled.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from margent._features.transforms import TRANSFORMS
from margent._features.vocabulary import SLACK, Attributes, Strings, to_bytes
from margent._native.jit import kernel
from margent._native.pointers import at, copy_bytes
from margent._native.types import Ints

MAX_REACH = 100


class Macro(NamedTuple):
    """A column of the token ``row`` places away, after one of the `TRANSFORMS`."""

    row: int
    column: int
    transform: str = "same"


Pattern = Sequence[str | Macro]


class Patterns:
    """Patterns, prepared for expansion."""

    def __init__(self, patterns: Sequence[Pattern]) -> None:
        self.patterns = [list(pattern) for pattern in patterns]
        macros = [p for pattern in patterns for p in pattern if isinstance(p, Macro)]
        self.n_columns = max((macro.column + 1 for macro in macros), default=0)
        views = list(dict.fromkeys((macro.column, macro.transform) for macro in macros))
        self._views = {view: number for number, view in enumerate(views)}
        reach = max((abs(macro.row) for macro in macros), default=0)
        self._constants = [f"_B{side}{k + 1}".encode() for k in range(reach) for side in "-+"]
        pieces = []
        for pattern in patterns:
            for place, piece in enumerate(pattern, 1):
                last = place == len(pattern)
                if isinstance(piece, Macro):
                    pieces.append((self._views[piece.column, piece.transform], piece.row, last))
                else:
                    pieces.append((-1, len(self._constants), last))
                    self._constants.append(to_bytes(piece))
        self._pieces = np.array(pieces, np.int64).reshape(-1, 3)

    def expand(self, columns: Sequence[Sequence[str]], offsets: Ints) -> Attributes:
        """Expand at every token. ``columns[c][t]`` is column c of packed token t."""
        n_tokens = int(offsets[-1])
        pool = list(self._constants)
        cells = np.empty((len(self._views), n_tokens), np.int64)
        distinct = {c: _number(columns[c]) for c in {column for column, _ in self._views}}
        for (column, transform), view in self._views.items():
            strings, numbers = distinct[column]
            cells[view] = numbers + len(pool)
            pool += map(to_bytes, map(TRANSFORMS[transform], strings))
        packed = Strings.pack(pool)

        count = n_tokens * len(self.patterns)
        size = 32 * count + 2 * SLACK
        while True:
            names = Strings(np.empty(count + 1, np.int64), np.empty(size, np.uint8))
            if _expand(self._pieces, cells, packed, offsets, names):
                indptr = np.arange(n_tokens + 1) * len(self.patterns)
                return Attributes(indptr, names, np.empty(0))
            size *= 4


def _number(strings: Sequence[str]) -> tuple[list[str], Ints]:
    index = dict(zip(dict.fromkeys(strings), itertools.count()))
    return list(index), np.fromiter(map(index.get, strings), np.int64, len(strings))


@kernel
def _expand(pieces: Ints, cells: Ints, pool: Strings, offsets: Ints, out: Strings) -> bool:
    """A piece is (view or -1, row or literal, is last). Returns False if out of room."""
    count = end = out.offsets[0] = 0
    for n in range(len(offsets) - 1):
        first, stop = offsets[n], offsets[n + 1]
        for t in range(first, stop):
            for p in range(len(pieces)):
                view, place = pieces[p, 0], t + pieces[p, 1]
                if view < 0:
                    string = pieces[p, 1]
                elif place < first:
                    string = 2 * (first - place - 1)
                elif place >= stop:
                    string = 2 * (place - stop) + 1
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
