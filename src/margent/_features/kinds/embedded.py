"""Features from `WordVectors`: a token's own vector, and those of its two neighbours."""

import math
from typing import Any, Self

import numpy as np

from margent._data.batch import LookedUp
from margent._data.contents import Contents, require
from margent._data.vocabulary import Strings, Vocabulary
from margent._features.chunks import Chunk
from margent._features.columns import Columns
from margent._features.kinds.base import Reach, Source
from margent._features.vectors.table import WordVectors

# Each offset in the window, and the factor for its vector. The larger that is, the less the penalty
# restrains its weights. Stored models rely on these.
_WINDOW = {0: 3.0, -1: 1.5, 1: 1.5}
# With more labelled tokens than this, the words' own features are better, and the factors shrink.
_FEW_LABELS = 15_000


class Embedded(Source):
    """Dense features from the word vectors in a window of three tokens."""

    kind, description = "vectors", "word vectors"
    reads_tokens = holds_option = scales_itself = True

    def __init__(self, vectors: WordVectors) -> None:
        self._vectors, self._scale = vectors, 1.0

    @classmethod
    def of(cls, option: object) -> Self | None:
        return cls(option) if isinstance(option, WordVectors) else None

    @property
    def option(self) -> object:
        return self._vectors

    @property
    def reads_neighbours(self) -> bool:
        return True

    @property
    def columns(self) -> Columns:
        entries = range(self._dimensions)
        names = tuple(f"vector[{shift}][{j}]" for shift in _WINDOW for j in entries)
        return Columns(len(names), False, names)

    @property
    def reach(self) -> Reach:
        return Reach(-min(_WINDOW), max(_WINDOW))

    def extract(self, chunk: Chunk, columns: list[Strings]) -> LookedUp:
        words, ids = Vocabulary.distinct(columns[0])
        # The last row is the zero vector of a position outside the sequence.
        rows = np.pad(self._look_up(words), [(0, 1), (0, 0)])
        picks = np.stack([np.roll(ids, -shift) for shift in _WINDOW])
        picks[1, chunk.offsets[:-1] % len(ids)] = picks[2, chunk.offsets[1:] - 1] = len(rows) - 1
        return LookedUp(rows, picks, tuple(self._scale * x for x in _WINDOW.values()))

    def adapt(self, rows: Any, n_labelled: int) -> None:
        self._scale = math.sqrt(_FEW_LABELS / max(n_labelled, _FEW_LABELS))
        rows *= self._scale

    @property
    def _dimensions(self) -> int:
        return self._vectors.dimensions

    def _look_up(self, words: Strings) -> Any:
        return self._vectors._look_up(words)

    def store(self) -> Contents:
        return Contents({"scale": self._scale}, self._vectors._store().arrays)

    @classmethod
    def restore(cls, contents: Contents, n_columns: int) -> Self:
        self = cls(object.__new__(WordVectors))
        self._vectors._restore(contents)
        return self._restored(contents)

    def _restored(self, contents: Contents) -> Self:
        self._scale = float(contents.header["scale"])
        require(0 < self._scale <= 1, "the word vectors' scale is out of range")
        width, sparse, _ = contents.header["matrix"]
        require((width, sparse) == self.columns[:2], "the word vectors do not match their weights")
        return self
