"""``features="places"``: how far through its sample each item lies."""

from typing import Self

import numpy as np

from margent._data.sparse_rows import SparseRows
from margent._data.vocabulary import Strings
from margent._features.chunks import Chunk
from margent._features.kinds.base import Named, Source

_PARTS = 8


class Places(Source):
    """One attribute for each eighth of a sample."""

    kind = description = "places"
    reads_tokens = built_in = True

    @classmethod
    def of(cls, option: object) -> Self | None:
        return cls() if isinstance(option, str) and option == "places" else None

    @property
    def option(self) -> str:
        return "places"

    @property
    def prefixes(self) -> list[str]:
        return ["place="]

    def extract(self, chunk: Chunk, columns: list[Strings]) -> Named:
        lengths, nodes = np.diff(chunk.offsets), np.arange(chunk.offsets[-1] + 1)
        parts = (
            _PARTS * (nodes[:-1] - chunk.offsets[:-1].repeat(lengths)) // lengths.repeat(lengths)
        )
        names = Strings.encode([f"place={part + 1}/{_PARTS}" for part in range(_PARTS)])
        return Named(names, SparseRows(nodes, parts.astype(np.int32), np.empty(0)))
