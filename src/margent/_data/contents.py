"""What a stored model consists of, in the form that each of its parts writes and checks."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class DamagedError(ValueError):
    """The parts of a model file do not fit together."""


class Contents(NamedTuple):
    """What a model file holds."""

    header: dict[str, Any]
    arrays: dict[str, NDArray[Any]]

    def array(self, name: str, dtype: type, *shape: int | None) -> NDArray[Any]:
        """Return a finite array of that type and shape, in which None stands for any length."""
        array = self.arrays[name]
        fits = array.ndim == len(shape) and all(
            wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
        )
        require(array.dtype == dtype and fits, f"{name} has the wrong type or shape")
        require(np.isfinite(array).all(), f"{name} is not finite")
        return array

    def offsets(self, name: str, count: int | None, total: int) -> NDArray[np.int64]:
        """Return an array that cuts ``total`` entries into ``count`` ranges."""
        array = self.array(name, np.int64, None if count is None else count + 1)
        ordered = len(array) and array[0] == 0 and (array[1:] >= array[:-1]).all()
        require(ordered and array[-1] == total, f"{name} is out of order")
        return array


def require(condition: object, fault: str) -> None:
    if not condition:
        raise DamagedError(fault)


@contextlib.contextmanager
def interpreting(origin: object) -> Iterator[None]:
    """Report a missing or mistyped entry as damage to the file."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as e:
        fault = str(e) if isinstance(e, DamagedError) else f"{type(e).__name__}: {e}"
        raise ValueError(f"{origin}: the model file is damaged ({fault})") from None


def merged(*parts: Mapping[str, Any] | Contents) -> Contents:
    """Join header entries and whole `Contents`."""
    whole = Contents({}, {})
    for part in parts:
        whole.header.update(part.header if isinstance(part, Contents) else part)
        whole.arrays.update(part.arrays if isinstance(part, Contents) else {})
    return whole


def stored_count(value: object) -> int:
    if type(value) is not int or not 0 <= value < 2**31:
        raise DamagedError("a count is out of range")
    return value
