"""The fast way to read tokens: straight from the Python objects, and for the common cases only."""

from typing import Any

import numpy as np

from margent._data.vocabulary import SLACK, Strings
from margent._native import cpython
from margent._native.jit import locked_kernel
from margent._native.pointers import at, copy_bytes
from margent._native.types import Ints

_TYPES = np.array([id(kind) for kind in (str, tuple, list)])
_STR, _TUPLE, _LIST = range(3)
_DONE, _UNHANDLED, _FULL = range(3)


def read_common_column(tokens: list[Any], column: int, count: int) -> Strings | None:
    """Read a column of tokens that are ``count`` strings or one string; else return None."""
    if not cpython.READABLE:
        return None
    size = 16 * len(tokens) + 64
    while True:
        out = Strings(np.empty(len(tokens) + 1, np.int64), np.empty(size, np.uint8))
        status = _read(id(tokens), column, count, _TYPES, out)
        if status != _FULL:
            return out if status == _DONE else None
        size *= 4


@locked_kernel
def _read(tokens: int, column: int, count: int, types: Ints, out: Strings) -> int:
    end = out.offsets[0] = 0
    for t in range(1, len(out.offsets)):
        cell = cpython.list_item(tokens, t - 1)
        if cpython.type_of(cell) == types[_TUPLE] and cpython.tuple_size(cell) == count:
            cell = cpython.tuple_item(cell, column)
        elif cpython.type_of(cell) == types[_LIST] and cpython.list_size(cell) == count:
            cell = cpython.list_item(cell, column)
        elif count != 1:
            return _UNHANDLED
        if cpython.type_of(cell) != types[_STR]:
            return _UNHANDLED
        out.offsets[t] = -1
        text, length = cpython.utf8(cell, at(out.offsets, t)), out.offsets[t]
        if length < 0:
            cpython.clear_error()
            return _UNHANDLED
        if end + length + SLACK > len(out.data):
            return _FULL
        copy_bytes(out.data, end, text, length)
        end = out.offsets[t] = end + length
    return _DONE
