"""Feature dicts and attribute lists, named as python-crfsuite names them.

``{"k": "v"}`` is the attribute ``k:v``, ``{"k": 2.5}`` is ``k`` with the value 2.5,
``{"k": ["a", "b"]}`` is ``k:a`` and ``k:b``, an inner dict's names get the prefix ``k:``, and
``["a", "b"]`` is ``a`` and ``b``. A vector of numbers is kept apart, as dense columns.
"""

import math
import numbers
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from margent._data.checks import describe
from margent._data.limits import MAX_DEPTH
from margent._data.sparse_rows import offsets_of
from margent._data.vocabulary import Attributes, Strings, to_bytes, to_text
from margent._features.items_compiled import read_common_items
from margent._native.types import Floats

_TEXT = (str, bytes)
_NUMBER = (float, int, np.bool_, numbers.Real)


def read_items(
    items: list[Any], where: Callable[[int], object], widths: Mapping[str, int]
) -> tuple[Attributes, dict[str, Floats]]:
    """Return the items' attributes, and an ``(n_items, width)`` matrix for each key with vectors.

    ``where`` names an item for an error, and ``widths`` has the vector lengths known so far.
    """
    attributes = read_common_items(items)
    if attributes is not None:
        return attributes, {}
    return read_any_items(items, where, widths)


def read_any_items(
    items: list[Any], where: Callable[[int], object], widths: Mapping[str, int]
) -> tuple[Attributes, dict[str, Floats]]:
    reader = _Reader(len(items), where, widths)
    counts = [reader.read(node, item) for node, item in enumerate(items)]
    values = np.array(reader.values if set(reader.values) - {1.0} else [], np.float64)
    return Attributes(offsets_of(counts), Strings.pack(reader.names), values), reader.vectors


class _Reader:
    """An accumulator of the attributes and vectors of items, by the full rules."""

    def __init__(self, n_items: int, where: Callable[[int], object], widths: Mapping[str, int]):
        self.names: list[bytes] = []
        self.values: list[float] = []
        self.vectors: dict[str, Floats] = {}
        self._n_items, self._where, self._widths = n_items, where, widths
        self._node = 0

    def read(self, node: int, item: Any) -> int:
        self._node, before = node, len(self.names)
        if isinstance(item, Mapping):
            self._read_dict(b"", item, 1)
        elif isinstance(item, _TEXT):
            raise TypeError(
                f"{self._where(node)}: expected a feature dict or a list of attributes, as in "
                f"X=[[{{'word': 'the'}}, {{'word': 'dog'}}]]; got {describe(item)}. "
                "For raw tokens, set features='text'."
            )
        elif isinstance(item, Collection) and _all_text(item):
            self._read_strings(b"", item)
        else:
            raise TypeError(
                f"{self._where(node)}: expected a feature dict or a list of attribute strings; "
                f"got {describe(item)}"
            )
        return len(self.names) - before

    def _place(self, name: bytes) -> str:
        return f"{self._where(self._node)}, key {to_text(name)!r}"

    def _read_strings(self, prefix: bytes, strings: Collection[Any]) -> None:
        names = [prefix + to_bytes(string) for string in strings]
        # A set's order changes from run to run.
        self.names += sorted(names) if isinstance(strings, set | frozenset) else names
        self.values += [1.0] * len(names)

    def _read_dict(self, prefix: bytes, item: Mapping[Any, Any], depth: int) -> None:
        for key, value in item.items():
            if not isinstance(key, _TEXT):
                raise TypeError(
                    f"{self._where(self._node)}: a key must be a string; got {describe(key)}"
                )
            name = prefix + to_bytes(key)
            if isinstance(value, _TEXT):
                self.names.append(name + b":" + to_bytes(value))
                self.values.append(1.0)
            elif isinstance(value, _NUMBER):
                self._read_number(name, value)
            elif isinstance(value, Mapping):
                if depth == MAX_DEPTH:
                    raise ValueError(f"{self._place(name)}: dicts nest more than {MAX_DEPTH} deep")
                self._read_dict(name + b":", value, depth + 1)
            elif isinstance(value, list | set) and _all_text(value):
                self._read_strings(name + b":", value)
            else:
                self._read_vector(name, value)

    def _read_number(self, name: bytes, value: Any) -> None:
        try:
            number = float(value)
        except OverflowError:
            number = math.inf
        if not math.isfinite(number):
            raise ValueError(f"{self._place(name)}: a feature value must be finite; got {number}")
        self.names.append(name)
        self.values.append(number)

    def _read_vector(self, name: bytes, value: Any) -> None:
        try:
            vector = np.asarray(value)
        except ValueError:
            vector = np.array(None)
        if vector.ndim != 1 or vector.dtype.kind not in "biuf":
            raise TypeError(
                f"{self._place(name)}: a feature value must be a string, a number, a list of "
                f"strings, a dict or a vector of numbers; got {describe(value)}"
            )
        if not np.isfinite(vector).all():
            raise ValueError(f"{self._place(name)}: the vector holds NaN or infinity")
        key = to_text(name)
        if key not in self.vectors:
            self.vectors[key] = np.zeros((self._n_items, self._widths.get(key, len(vector))))
        row = self.vectors[key][self._node]
        if len(vector) != len(row):
            raise ValueError(
                f"{self._place(name)}: expected a vector of {len(row)} numbers; got {len(vector)}"
            )
        row += vector


def _all_text(values: Collection[Any]) -> bool:
    return getattr(values, "ndim", 1) == 1 and all(isinstance(value, _TEXT) for value in values)
