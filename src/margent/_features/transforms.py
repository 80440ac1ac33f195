"""Functions of one string that patterns may apply.

Model files refer to these by name, so one may be added but none may change.
"""

import re
import unicodedata
from collections.abc import Callable

_REPEATS = re.compile(r"(.)\1+", re.DOTALL)
_CLASSES = {"Lu": "A", "Lt": "A", "Ll": "a", "Lo": "o", "Lm": "o", "Nd": "0", "Mn": "", "Mc": ""}


class _CharacterClasses(dict[int, str]):
    def __missing__(self, code: int) -> str:
        self[code] = _CLASSES.get(unicodedata.category(chr(code)), chr(code))
        return self[code]


_CHARACTER_CLASSES = _CharacterClasses()


def _shape(text: str) -> str:
    """Character classes with repeats collapsed: "McCain-08" is "AaAa-0"."""
    return _REPEATS.sub(lambda match: match[1], text.translate(_CHARACTER_CLASSES))


def _lower_slice(part: slice) -> Callable[[str], str]:
    return lambda text: text.lower()[part]


TRANSFORMS: dict[str, Callable[[str], str]] = {
    "same": str,
    "lower": str.lower,
    "shape": _shape,
    **{f"prefix{n}": _lower_slice(slice(n)) for n in range(1, 6)},
    **{f"suffix{n}": _lower_slice(slice(-n, None)) for n in range(1, 6)},
}
