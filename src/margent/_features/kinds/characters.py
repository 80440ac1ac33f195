"""``features="characters"``: built-in features for sequences whose tokens are characters."""

from collections.abc import Sequence
from typing import Self

from margent._data.contents import Contents
from margent._features.kinds.patterned import Patterned, restore_patterns
from margent._features.kinds.text import named_pattern
from margent._features.tokens.patterns import Macro, Pattern


class Characters(Patterned):
    """The n-grams around a character, and the scripts of those characters."""

    kind = description = "characters"
    built_in = True
    unlabelled_min_count = 2

    def __init__(self, patterns: Sequence[Pattern] = ()) -> None:
        super().__init__(patterns or character_patterns())

    @classmethod
    def of(cls, option: object) -> Self | None:
        return cls() if isinstance(option, str) and option == "characters" else None

    @property
    def option(self) -> str:
        return "characters"

    @classmethod
    def restore(cls, contents: Contents, n_columns: int) -> Self:
        return cls(restore_patterns(contents, n_columns))


def character_patterns() -> list[Pattern]:
    """Return a pattern for each run of up to three characters, or scripts, in a window of five."""
    runs = [range(first, first + n) for n in (1, 2, 3) for first in range(-2, 4 - n)]
    groups = [[Macro(row, 0, view) for row in run] for view in ("same", "script") for run in runs]
    groups += [[Macro(0, 0), Macro(row, 0, "script")] for row in (-1, 1)]
    groups += [[Macro(-1, 0), Macro(0, 0, "script")]]
    # The text features have word[0] too, and one occurrence must not count as two.
    unigram: Pattern = ["character[0]=", Macro(0, 0)]
    return [unigram if group == [Macro(0, 0)] else named_pattern(group) for group in groups]
