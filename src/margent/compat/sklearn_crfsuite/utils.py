"""The one helper of sklearn-crfsuite that scripts import."""

import itertools
from typing import Any

__all__ = ["flatten"]


def flatten(y: Any) -> list[Any]:
    """Join label lists into one."""
    return list(itertools.chain.from_iterable(y))
