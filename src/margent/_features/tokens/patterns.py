"""Attributes made from the tokens in a window: the engine behind templates and ``"text"``.

A pattern is a list of pieces, each literal text or a `Macro`. Its expansion at a token is the
name of one attribute. Transforms run once for each distinct string, and most names are spelt out
only once however often they occur.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from margent._data.batch import Shared
from margent._data.limits import MAX_PIECES
from margent._data.sparse_rows import SparseRows, offsets_of
from margent._data.vocabulary import Strings, Vocabulary
from margent._features.tokens.spelling import CompiledPattern, PatternJob, spell
from margent._features.tokens.transforms import TRANSFORMS, Transform, Transformed
from margent._features.tokens.wapiti_regex import Regex
from margent._native.types import Ids, Ints

# A name that starts with this noncharacter belongs to the edge into its node.
EDGE = "\uffff"


class Macro(NamedTuple):
    """A column of the token ``row`` positions away, after one of the `TRANSFORMS`.

    The other fields are for Wapiti's templates.
    """

    row: int
    column: int
    transform: str = "same"
    command: str = ""  # "x" for the cell, "t" to test it and "m" to match it.
    regex: str = ""
    absolute: bool = False  # Then row 1 is the first token, and -1 the last.

    def reader(self) -> Transform:
        """Return the transform that turns a cell into the macro's value."""
        regex, transform = Regex(self.regex), TRANSFORMS[self.transform]
        if self.command == "t":
            return Transform((lambda text: "false" if regex.search(text) is None else "true",))
        matched = [lambda text: regex.search(text) or ""] if self.command == "m" else []
        return transform._replace(stages=(*matched, *transform.stages))

    def outside(self, reach: int) -> Strings:
        """Return the values 1, 2, ... positions before the start and past the end, in turn."""
        distances = [(side, k + 1) for k in range(reach) for side in "-+"]
        if not self.command:
            return Strings.encode([f"_B{side}{k}" for side, k in distances])
        cells = [f"_x{side}{k if k < 5 else '#'}" for side, k in distances]
        return Transformed(Strings.encode(cells)).by(self.reader())


Pattern = Sequence[str | Macro]


class _Read(NamedTuple):
    """Some tokens, with every string that the patterns may need of them."""

    pool: Strings
    ids: Ids  # Into the pool: the constants, and then each view of its column's distinct cells.
    firsts: Ints  # Where each view starts in ``ids``.
    counts: dict[int, int]  # How many distinct cells each column has,
    numbers: dict[int, Ids]  # and which of them each token has.
    n_tokens: int


class Patterns:
    """Patterns, prepared for expansion."""

    def __init__(self, patterns: Sequence[Pattern]) -> None:
        if (count := sum(map(len, patterns))) > MAX_PIECES:
            raise ValueError(
                f"the patterns have {count:,} macros and texts, and the limit is {MAX_PIECES:,}"
            )
        self.patterns = [list(pattern) for pattern in patterns]
        macros = [p for pattern in patterns for p in pattern if isinstance(p, Macro)]
        self.n_columns = max((macro.column + 1 for macro in macros), default=0)
        views = dict.fromkeys(map(_view_of, macros))
        self._views = {view: number for number, view in enumerate(views)}
        reach = max((abs(macro.row) for macro in macros), default=0)
        self._readers = [view.reader() for view in views]
        literals = [piece for pattern in patterns for piece in pattern if isinstance(piece, str)]
        self._reach, self._literals = reach, {text: k for k, text in enumerate(literals)}
        outside = [view.outside(reach) for view in views]
        self._constants = Strings.join([*outside, Strings.encode(literals)])
        self._all = self._programme(self.patterns)

        # Patterns that read a single cell, grouped by its column and row, and moved to row 0.
        alone: dict[int, dict[int, list[Pattern]]] = {}
        joint = []
        for pattern in self.patterns:
            read = {(p.column, p.row, p.absolute) for p in pattern if isinstance(p, Macro)}
            if len(read) == 1 and not (cell := read.pop())[2]:
                moved = [p._replace(row=0) if isinstance(p, Macro) else p for p in pattern]
                alone.setdefault(cell[0], {}).setdefault(cell[1], []).append(moved)
            else:
                joint.append(pattern)
        self._joint = self._programme(joint)
        self._alone = {
            column: (self._programme([p for group in rows.values() for p in group]), rows)
            for column, rows in alone.items()
        }

    def __reduce__(self) -> tuple[type, tuple[list[list[str | Macro]]]]:
        return Patterns, (self.patterns,)

    def expand(self, columns: Sequence[Strings], offsets: Ints) -> tuple[Strings, Ids]:
        """Expand at every token. Each of the ``columns`` has a string for each packed token.

        Returns names, in order of first use, and for each token and pattern the number of its name.
        """
        read = self._read(columns)
        return spell(
            read.pool, read.ids, [PatternJob(self._all, self._cells(read, self._all), offsets)]
        )

    def expand_shared(
        self, columns: Sequence[Strings], offsets: Ints
    ) -> tuple[Strings, SparseRows, Shared]:
        """Expand at every token, but single-cell patterns only once for each distinct cell."""
        read, n_tokens, n_outside = self._read(columns), int(offsets[-1]), 2 * self._reach
        jobs, sizes, picks = (
            [PatternJob(self._joint, self._cells(read, self._joint), offsets)],
            [],
            [],
        )
        n_sets, neighbours = 0, functools.cache(functools.partial(_neighbours, offsets))
        for column, (programme, rows) in self._alone.items():
            # The cells outside a sequence and then the distinct ones, as if they were a sequence.
            count = n_outside + read.counts[column]
            cells = np.empty((len(self._views), count), np.int32)
            for view, k in self._views.items():
                if view.column == column:
                    cells[k, :n_outside] = read.ids[n_outside * k : n_outside * (k + 1)]
                    cells[k, n_outside:] = read.ids[read.firsts[k] : read.firsts[k + 1]]
            jobs.append(PatternJob(programme, cells, np.array([0, count])))
            sizes.append(np.tile([len(group) for group in rows.values()], count))
            sets = np.append(np.arange(n_outside, dtype=np.int32), read.numbers[column] + n_outside)
            sets = n_sets + sets * len(rows)
            picks += [sets[neighbours(row, n_outside)] + k for k, row in enumerate(rows)]
            n_sets += count * len(rows)
        names, uses = spell(read.pool, read.ids, jobs)
        indptr = np.arange(n_tokens + 1) * self._joint.n_patterns
        bounds = offsets_of(np.concatenate([np.empty(0, np.int64), *sizes]))
        joint, common = np.split(uses, indptr[-1:])
        chosen = np.array(picks, np.int32).reshape(len(picks), n_tokens)
        shared = Shared(SparseRows(bounds, common, np.empty(0)), chosen)
        return names, SparseRows(indptr, joint, np.empty(0)), shared

    def _programme(self, patterns: Sequence[Pattern]) -> CompiledPattern:
        pieces, bounds, n_outside = [], [0], 2 * self._reach
        for pattern in patterns:
            rows = []
            for piece in pattern:
                if isinstance(piece, Macro):
                    view = self._views[_view_of(piece)]
                    rows.append((view, piece.row, piece.absolute, n_outside * view))
                else:
                    rows.append(
                        (-1, n_outside * len(self._views) + self._literals[piece], False, 0)
                    )
            for run in ([row for row in rows if row[0] >= 0], rows):
                pieces += run
                bounds.append(len(pieces))
        return CompiledPattern(np.array(pieces, np.int64).reshape(-1, 4), np.array(bounds))

    def _read(self, columns: Sequence[Strings]) -> _Read:
        distinct = {c: Vocabulary.distinct(columns[c]) for c in {v.column for v in self._views}}
        cells = {column: Transformed(strings) for column, (strings, _) in distinct.items()}
        pairs = zip(self._views, self._readers, strict=True)
        parts = [self._constants, *(cells[view.column].by(reader) for view, reader in pairs)]
        return _Read(
            *Vocabulary.distinct(Strings.join(parts)),
            np.cumsum([len(part.offsets) - 1 for part in parts]),
            {column: len(strings.offsets) - 1 for column, (strings, _) in distinct.items()},
            {column: numbers for column, (_, numbers) in distinct.items()},
            len(columns[0].offsets) - 1,
        )

    def _cells(self, read: _Read, programme: CompiledPattern) -> Ids:
        """Return each token's string id, in the views that the programme reads."""
        cells, used = np.empty((len(self._views), read.n_tokens), np.int32), programme.pieces[:, 0]
        for view, k in self._views.items():
            if k in used:
                read.ids[read.firsts[k] :].take(
                    read.numbers[view.column], out=cells[k], mode="clip"
                )
        return cells


def _neighbours(offsets: Ints, row: int, n_outside: int) -> Ints:
    """Index each token's neighbour ``row`` away, in a list that starts with the outside cells."""
    indices = np.arange(row, offsets[-1] + row) + n_outside
    for k in range(abs(row)):
        filled = np.flatnonzero(np.diff(offsets) > k)
        tokens = offsets[filled] + k if row < 0 else offsets[filled + 1] - 1 - k
        indices[tokens] = 2 * (abs(row) - 1 - k) + (row > 0)
    return indices


def _view_of(macro: Macro) -> Macro:
    return macro._replace(row=0, absolute=False)
