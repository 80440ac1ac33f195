"""The fast way to read feature dicts and attribute lists: straight from the Python objects.

It knows the common cases only, and gives up on anything else, valid or not. `items` states the
rules in full, and the tests hold the two to the same result.
"""

import math
from typing import Any

import numpy as np

from margent._data.limits import MAX_DEPTH
from margent._data.vocabulary import SLACK, Attributes, Strings
from margent._native import cpython
from margent._native.jit import inlined, locked_kernel
from margent._native.pointers import at, copy_bytes
from margent._native.types import Bytes, Ints

_TYPES = np.array([id(kind) for kind in (dict, list, str, float, np.float64, int, bool)])
_DICT, _LIST, _STR, _FLOAT, _NUMPY_FLOAT, _INT, _BOOL = range(7)
_UNHANDLED, _FULL = -1, -2
_COLON = ord(":")
_MAX_NAME = 4096


def read_common_items(items: list[Any]) -> Attributes | None:
    """Return the attributes of ``items``, or None if one of them needs the full rules."""
    if not cpython.READABLE:
        return None
    capacity = 32 * len(items) + 64
    scratch, name = np.empty(3 * MAX_DEPTH + 3, np.int64), np.empty(_MAX_NAME, np.uint8)
    while True:
        names = Strings(np.empty(capacity + 1, np.int64), np.empty(24 * capacity, np.uint8))
        out = Attributes(np.empty(len(items) + 1, np.int64), names, np.empty(capacity))
        count = _read(id(items), _TYPES, out, scratch, name)
        if count == _UNHANDLED:
            return None
        if count != _FULL:
            values = out.values[:count]
            values = np.empty(0) if (values == 1.0).all() else values.copy()
            return Attributes(out.indptr, Strings(names.offsets[: count + 1], names.data), values)
        capacity *= 4


@inlined
def _append(name: Bytes, used: int, string: int, types: Ints, scratch: Ints) -> int:
    """Add a str and a colon to the name being built; return its length, or `_UNHANDLED`."""
    if cpython.type_of(string) != types[_STR]:
        return _UNHANDLED
    scratch[0] = -1
    text = cpython.utf8(string, at(scratch, 0))
    length: int = scratch[0]
    if length < 0:
        cpython.clear_error()
        return _UNHANDLED
    if used + length >= len(name):
        return _UNHANDLED
    copy_bytes(name, used, text, length)
    name[used + length] = _COLON
    return used + length + 1


@inlined
def _emit(out: Attributes, count: int, name: Bytes, used: int, value: float) -> int:
    """Write the name without its last colon; return the new count, `_UNHANDLED` or `_FULL`."""
    if used == _UNHANDLED or not math.isfinite(value):
        return _UNHANDLED
    end = out.names.offsets[count]
    if count == len(out.values) or end + used + SLACK > len(out.names.data):
        return _FULL
    copy_bytes(out.names.data, end, at(name, 0), used)
    out.names.offsets[count + 1] = end + used - 1
    out.values[count] = value
    return count + 1


@inlined
def _emit_list(
    out: Attributes, count: int, name: Bytes, used: int, strings: int, types: Ints, scratch: Ints
) -> int:
    for i in range(cpython.list_size(strings)):
        length = _append(name, used, cpython.list_item(strings, i), types, scratch)
        count = _emit(out, count, name, length, 1.0)
        if count < 0:
            break
    return count


@locked_kernel
def _read(items: int, types: Ints, out: Attributes, scratch: Ints, name: Bytes) -> int:
    """Write the attributes to ``out``; return their count, `_UNHANDLED` or `_FULL`.

    ``scratch`` holds a length, a key and a value, then (dict, cursor, prefix) per level.
    """
    count = out.indptr[0] = out.names.offsets[0] = 0
    for t in range(len(out.indptr) - 1):
        item = cpython.list_item(items, t)
        level = 0
        if cpython.type_of(item) == types[_DICT]:
            level = 3
            scratch[3], scratch[4], scratch[5] = item, 0, 0
        elif cpython.type_of(item) == types[_LIST]:
            count = _emit_list(out, count, name, 0, item, types, scratch)
        else:
            return _UNHANDLED
        while level and count >= 0:
            cursor = at(scratch, level + 1)
            if not cpython.dict_next(scratch[level], cursor, at(scratch, 1), at(scratch, 2)):
                level -= 3
                continue
            used = _append(name, scratch[level + 2], scratch[1], types, scratch)
            if used == _UNHANDLED:
                return _UNHANDLED
            value = scratch[2]
            kind = cpython.type_of(value)
            if kind == types[_STR]:
                count = _emit(out, count, name, _append(name, used, value, types, scratch), 1.0)
            elif kind == types[_FLOAT] or kind == types[_NUMPY_FLOAT]:
                count = _emit(out, count, name, used, cpython.float_value(value))
            elif kind == types[_BOOL] or kind == types[_INT]:
                count = _emit(out, count, name, used, cpython.int_value(value))
                if cpython.error_occurred():
                    cpython.clear_error()
                    return _UNHANDLED
            elif kind == types[_LIST]:
                count = _emit_list(out, count, name, used, value, types, scratch)
            elif kind == types[_DICT] and level + 3 < len(scratch):
                level += 3
                scratch[level], scratch[level + 1], scratch[level + 2] = value, 0, used
            else:
                return _UNHANDLED
        if count < 0:
            return count
        out.indptr[t + 1] = count
    return count
