"""``features="text"``: built-in features, which assume nothing about the language."""

from collections.abc import Sequence
from typing import Self

from margent._data.contents import Contents
from margent._features.kinds.patterned import Patterned, restore_patterns
from margent._features.tokens.patterns import Macro, Pattern, Patterns


class Text(Patterned):
    """The built-in features of words, whose patterns depend on the number of columns."""

    kind = description = "text"
    built_in = True
    unlabelled_min_count = 3

    def __init__(self, patterns: Sequence[Pattern] = (), *, context: bool = True) -> None:
        super().__init__(patterns)
        self._context = context

    @classmethod
    def of(cls, option: object) -> Self | None:
        return cls() if isinstance(option, str) and option == "text" else None

    @property
    def option(self) -> str:
        return "text"

    def define(self, n_columns: int) -> int:
        build = context_patterns if self._context else token_patterns
        self._patterns = Patterns(build(n_columns))
        return super().define(n_columns)

    def unlabelled(self) -> Self:
        return type(self)(context=False)

    @classmethod
    def restore(cls, contents: Contents, n_columns: int) -> Self:
        return cls(restore_patterns(contents, n_columns))


def context_patterns(n_columns: int) -> list[Pattern]:
    """Return patterns over a window of five tokens, whose first column is the word."""
    window, pairs = range(-2, 3), [(-1, 0), (0, 1)]
    groups = [[Macro(0, 0)]]
    groups += [[Macro(0, 0, f"{side}{n}")] for side in ("prefix", "suffix") for n in range(1, 6)]
    groups += [[Macro(row, 0, "suffix3")] for row in (-1, 1)]
    groups += [[Macro(row, 0, "shape") for row in (-1, 0, 1)]]
    groups += [[Macro(row, 0, "lower"), Macro(0, 0, "shape")] for row in (-1, 1)]
    for column, view in [(0, "lower"), (0, "shape"), *((c, "same") for c in range(1, n_columns))]:
        groups += [[Macro(row, column, view)] for row in window]
        groups += [[Macro(row, column, view) for row in pair] for pair in pairs]
    return [named_pattern(group) for group in groups]


def token_patterns(n_columns: int) -> list[Pattern]:
    """Return patterns that read one token alone, for learning without labels."""
    macros = [Macro(0, 0, view) for view in ("lower", "suffix1", "suffix2", "suffix3", "shape")]
    macros += [Macro(0, column) for column in range(1, n_columns)]
    return [named_pattern([macro]) for macro in macros]


def named_pattern(macros: list[Macro]) -> Pattern:
    """Name a conjunction as in ``shape[-1]|shape[0]=Aa|a``."""
    names = [
        f"{f'column{column}' if column else 'word' if view == 'same' else view}[{row}]"
        for row, column, view, *_ in macros
    ]
    pieces = [piece for macro in macros for piece in ("|", macro)]
    return ["|".join(names) + "=", *pieces[1:]]
