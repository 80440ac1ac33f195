"""The base of the sources whose attributes are patterns over a window of tokens."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from margent._data.contents import Contents, require, stored_count
from margent._data.limits import MAX_REACH
from margent._data.sparse_rows import SparseRows
from margent._data.vocabulary import Strings
from margent._features.chunks import Chunk
from margent._features.kinds.base import Named, Reach, Source
from margent._features.tokens.patterns import EDGE, Macro, Pattern, Patterns
from margent._features.tokens.transforms import TRANSFORMS


class Patterned(Source):
    """A source of patterns. A model keeps its trained ones, whatever the option means later."""

    reads_tokens = True

    def __init__(self, patterns: Sequence[Pattern]) -> None:
        self._patterns = Patterns(patterns)

    def extract(self, chunk: Chunk, columns: list[Strings]) -> Named:
        if chunk.shares:
            return Named(*self._patterns.expand_shared(columns, chunk.offsets))
        names, uses = self._patterns.expand(columns, chunk.offsets)
        indptr = np.arange(chunk.offsets[-1] + 1) * len(self._patterns.patterns)
        return Named(names, SparseRows(indptr, uses, np.empty(0)))

    @property
    def prefixes(self) -> list[str]:
        return [str(pattern[0]) for pattern in self._patterns.patterns] if self.built_in else []

    def define(self, n_columns: int) -> int:
        return self._patterns.n_columns

    @property
    def has_bigrams(self) -> bool:
        return any(isinstance(p[0], str) and p[0].startswith(EDGE) for p in self._patterns.patterns)

    @property
    def reads_neighbours(self) -> bool:
        pieces = (piece for pattern in self._patterns.patterns for piece in pattern)
        return any(isinstance(piece, Macro) and piece.row for piece in pieces)

    @property
    def reach(self) -> Reach:
        macros = [p for pattern in self._patterns.patterns for p in pattern if isinstance(p, Macro)]
        if any(macro.absolute for macro in macros):
            raise ValueError("a stream cannot take a template that reads fixed places, with @")
        return Reach.of_all(Reach(-macro.row, macro.row) for macro in macros)

    def store(self) -> Contents:
        return Contents({"patterns": self._patterns.patterns}, {})


def restore_patterns(contents: Contents, n_columns: int) -> list[Pattern]:
    require(contents.header["matrix"] is None, "patterns give no matrix")
    patterns: list[Pattern] = [
        [_piece(piece, n_columns) for piece in pattern] for pattern in contents.header["patterns"]
    ]
    require(all(patterns), "a pattern is empty")
    return patterns


def _piece(piece: Any, n_columns: int) -> str | Macro:
    if isinstance(piece, str):
        return piece
    row, column, transform, command, regex, absolute = piece
    require(
        command in ("", "x", "t", "m") and type(regex) is str and (row or not absolute),
        "a bad pattern",
    )
    near = type(row) is int and abs(row) <= MAX_REACH
    require(near and stored_count(column) < n_columns and transform in TRANSFORMS, "a bad pattern")
    return Macro(row, column, transform, command, regex, bool(absolute))
