"""The built-in features for text, which assume nothing about the language.

A model keeps the patterns that it was trained with, so these may be improved freely.
"""

from margent._features.patterns import Macro, Pattern


def text_patterns(n_columns: int) -> list[Pattern]:
    """Patterns for tokens whose first column is the word."""
    window = range(-2, 3)
    groups = [[Macro(row, 0, view)] for view in ("lower", "shape") for row in window]
    groups += [[Macro(0, 0, f"{side}{n}")] for side in ("prefix", "suffix") for n in range(1, 5)]
    groups += [[Macro(row, column)] for column in range(1, n_columns) for row in window]
    return [_pattern(group) for group in groups]


def _pattern(macros: list[Macro]) -> Pattern:
    """Name a conjunction as in ``shape[-1]|shape[0]=Aa|a``."""
    names = [
        f"{f'column{column}' if column else 'word' if view == 'same' else view}[{row}]"
        for row, column, view in macros
    ]
    pieces = [piece for macro in macros for piece in ("|", macro)]
    return ["|".join(names) + "=", *pieces[1:]]
