"""Places in a user's samples, and the error that carries one."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from margent._native.types import Ints


class Place(NamedTuple):
    """A sample, and perhaps one of its items. ``unit`` is the user's word for an item."""

    sample: int
    item: int | None = None
    unit: str = "item"

    def __str__(self) -> str:
        return f"sample {self.sample}" + ("" if self.item is None else f", {self.unit} {self.item}")


# Gives the place of a packed node.
Locator: TypeAlias = Callable[[int], Place]


class SampleError(ValueError):
    """A fault at one place. Whoever knows where the samples came from can name that instead."""

    def __init__(self, place: Place, reason: str, argument: str = "") -> None:
        prefix = f"{argument}, " if argument else ""
        super().__init__(f"{prefix}{place}: {reason}")
        self.place, self.reason, self.argument = place, reason, argument

    def __reduce__(self) -> tuple[type, tuple[Place, str, str]]:
        return type(self), (self.place, self.reason, self.argument)


def locate(offsets: Ints, node: int, first_sample: int = 0) -> Place:
    """Return the sample and item of a packed node."""
    sample = int(np.searchsorted(offsets, node, side="right")) - 1
    return Place(first_sample + sample, int(node - offsets[sample]))
