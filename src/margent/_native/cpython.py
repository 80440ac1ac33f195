"""A few functions of CPython's stable C interface, for kernels that read Python objects.

An object is passed as its ``id``. The caller must keep it alive and hold the interpreter lock.
Every reference is borrowed, and nothing here runs Python code.
"""

import sysconfig
from collections.abc import Callable
from typing import Any

from margent._native.jit import intrinsic
from margent._native.pointers import byte_pointer, cgutils, ir, types

# A free-threaded build has no lock to keep a borrowed reference alive, so callers use plain Python.
READABLE = not sysconfig.get_config_var("Py_GIL_DISABLED")

# Every object's header ends with the address of its type.
_TYPE_OFFSET = object.__basicsize__ - 8


def _c_type(name: str) -> tuple[Any, Any]:
    """Return the Numba type and the LLVM type of a C type."""
    return {
        "object": (types.intp, byte_pointer()),
        "text": (types.CPointer(types.uint8), byte_pointer()),
        "size": (types.intp, ir.IntType(64)),
        "int": (types.int32, ir.IntType(32)),
        "double": (types.float64, ir.DoubleType()),
        "void": (types.void, ir.VoidType()),
    }[name]


def _function(name: str, result: str, *parameters: str) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
        size, expected = ir.IntType(64), [_c_type(kind)[1] for kind in parameters]
        args = [
            (builder.inttoptr if kind != value.type == size else builder.bitcast)(value, kind)
            for value, kind in zip(cgutils.unpack_tuple(builder, packed[0]), expected, strict=True)
        ]
        declaration = ir.FunctionType(_c_type(result)[1], expected)
        function = cgutils.get_or_insert_function(builder.module, declaration, name)
        value = builder.call(function, args)
        if result == "void":
            return None
        return builder.ptrtoint(value, size) if result == "object" else value

    return intrinsic(
        lambda _, *args: (_c_type(result)[0](types.StarArgTuple.from_types(args)), emit)
    )


list_size = _function("PyList_Size", "size", "object")
list_item = _function("PyList_GetItem", "object", "object", "size")
tuple_size = _function("PyTuple_Size", "size", "object")
tuple_item = _function("PyTuple_GetItem", "object", "object", "size")
dict_next = _function("PyDict_Next", "int", *["object"] * 4)
float_value = _function("PyFloat_AsDouble", "double", "object")
int_value = _function("PyLong_AsDouble", "double", "object")
error_occurred = _function("PyErr_Occurred", "object")
clear_error = _function("PyErr_Clear", "void")
utf8 = _function("PyUnicode_AsUTF8AndSize", "text", "object", "object")


@intrinsic
def type_of(_: Any, address: Any) -> Any:
    """``type_of(id(x))`` is ``id(type(x))``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        size = ir.IntType(64)
        field = builder.add(args[0], size(_TYPE_OFFSET))
        return builder.load(builder.inttoptr(field, size.as_pointer()))

    return types.intp(types.intp), emit
