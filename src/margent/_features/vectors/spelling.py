"""How a word is looked up, and what is known of it from its letters.

Stored vectors rely on both, so neither may change.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from margent._data.sparse_rows import gather_ranges
from margent._data.vocabulary import SLACK, Strings
from margent._features.tokens.patterns import Macro, Patterns
from margent._features.tokens.transforms import TRANSFORMS, Transformed
from margent._native.types import Ids, Ints

_VIEWS = ["shape", *(f"{side}{n}" for side in ("prefix", "suffix") for n in range(1, 5))]
_PATTERNS = Patterns([[f"{view}=", Macro(0, 0, view)] for view in _VIEWS])


def keys_of(words: Strings) -> Strings:
    """Return each word's look-up key: its lower case, with every ASCII digit as 0."""
    return _zeroed(Transformed(words).by(TRANSFORMS["lower"]))


def spellings(words: Strings, chosen: Ints) -> tuple[Strings, Ids]:
    """Return names of shapes and affixes, which may repeat, and each chosen word's row of ids."""
    offsets, indices = gather_ranges(words.offsets, chosen)
    zeroed = _zeroed(Strings(offsets, np.pad(words.data[indices], (0, SLACK))))
    names, uses = _PATTERNS.expand([zeroed], np.array([0, len(chosen)]))
    return names, uses.reshape(len(chosen), len(_VIEWS))


def of_unit_length(rows: NDArray[Any]) -> NDArray[Any]:
    """Normalise the rows. Those that are zero but for rounding stay small."""
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-3))


def _zeroed(words: Strings) -> Strings:
    data = words.data.copy()
    data[(data >= ord("0")) & (data <= ord("9"))] = ord("0")
    return Strings(words.offsets, data)
