"""``features=None``: the samples are the features."""

from typing import Any, Self

from margent._data.vocabulary import Strings
from margent._features.chunks import Chunk
from margent._features.kinds.base import Reach, Source


class Given(Source):
    """The source for samples that are already matrices, feature dicts or attribute lists."""

    kind, description = "given", "given with the data"

    @classmethod
    def of(cls, option: object) -> Self | None:
        """Match no entry, since ``features=None`` is the whole option and never part of a list."""
        return None

    @property
    def option(self) -> None:
        return None

    @property
    def reach(self) -> Reach:
        return Reach()

    def extract(self, chunk: Chunk, columns: list[Strings]) -> list[Any]:
        return chunk.samples
