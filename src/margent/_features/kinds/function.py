"""Features from a user's own function of one sequence."""

from collections.abc import Callable
from typing import Any, Self

from margent._data.vocabulary import Strings
from margent._features.chunks import Chunk
from margent._features.kinds.base import Source


class Function(Source):
    """A user's feature function. A model file lacks it, so loading replaces this source."""

    kind, description, is_code = "function", "a Python function", True

    def __init__(self, function: Callable[[Any], object] | None = None) -> None:
        self._function = function

    @classmethod
    def of(cls, option: object) -> Self | None:
        return cls(option) if callable(option) else None

    @property
    def option(self) -> object:
        return self._function

    def extract(self, chunk: Chunk, columns: list[Strings]) -> list[Any]:
        assert self._function is not None
        return chunk.through(self._function)
