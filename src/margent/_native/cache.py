"""Machine code kept between runs. Every use of Numba's private cache hooks is here.

Numba's own cache misses an edit to a callee in another file, trusts damaged files, and unpickles an
index whose classes may be gone. Here a key is plain text that names all that the code depends on,
and code that depends on anything else is not kept.
"""

import functools
import marshal
import os
import pickle
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba import types
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

from margent._native.entries import Entries
from margent._native.jit import before_compiling
from margent._native.sources import IMPORTED_SOURCE, is_covered, source_digest

_SETTINGS = ("NUMBA_BOUNDSCHECK", "NUMBA_DEBUGINFO", "NUMBA_OPT")
_SET_FOLDER = "Set NUMBA_CACHE_DIR to a writable folder with free space."
_PLAIN_TYPES = (types.Array, types.Boolean, types.NoneType, types.Number, types.Omitted)


class _Foreign(Exception):
    """The code depends on something that the source digest does not cover."""


class KernelCache:
    """A dispatcher's cache of one kernel's machine code, in the place of Numba's."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def attach(self, dispatcher: Any) -> None:
        dispatcher._cache = self

    @property
    def cache_path(self) -> str | None:
        """The cache's folder, which a dispatcher's ``stats`` shows."""
        entries = _entries()
        return str(entries.folder) if entries else None

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the compiled kernel, or None to have it compiled and saved again."""
        compiled = self._load(signature, context)
        while compiled is None and before_compiling:
            before_compiling.pop()()
        return compiled

    def _load(self, signature: Any, context: Any) -> Any:
        try:
            entries = _entries()
            contents = entries.read(self._key(signature, context)) if entries else None
            if contents is None:
                return None
            # Numba would refresh the whole context, and so import SciPy's BLAS: half a second
            # that finished machine code does not need.
            rtsys.initialize(context)
            return CompileResult._rebuild(context, *pickle.loads(contents))
        except Exception:  # Unpickling can raise anything, and compiling is always right.
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            key = self._key(signature, compiled.target_context)
            # A dynamic global is an address in this process.
            if compiled.library.has_dynamic_globals or source_digest() != IMPORTED_SOURCE:
                return
            if entries := _entries():
                entries.write(key, pickle.dumps(compiled._reduce()))
            elif IMPORTED_SOURCE is None:
                _warn_uncached("Install it as ordinary source files.")
            else:
                _warn_uncached(_SET_FOLDER)
        except _Foreign:
            return
        except OSError:
            _warn_uncached(_SET_FOLDER)
        except (AttributeError, TypeError, pickle.PicklingError) as error:
            _warn_uncached(f"Numba {numba.__version__} may be too new for it: {error}")

    def _key(self, signature: Any, context: Any) -> str:
        processor = context.codegen().magic_tuple()
        settings = [os.environ.get(name) for name in _SETTINGS]
        arguments = [_describe_type(kind) for kind in signature]
        return repr((_describe_kernel(self._function), arguments, processor, settings))


@functools.cache
def _entries() -> Entries | None:
    if IMPORTED_SOURCE is None:
        return None
    try:
        # Numba chooses among NUMBA_CACHE_DIR, __pycache__ and the user's cache folder.
        folder = numba.njit(cache=True)(lambda: None).stats.cache_path
    except RuntimeError:  # None of them is writable.
        return None
    tools = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
    return Entries(Path(folder, "kernels"), repr((IMPORTED_SOURCE, tools)))


def _describe_type(kind: Any) -> object:
    """Describe a Numba type. A named tuple's class selects code, so it must not be foreign."""
    if isinstance(kind, types.BaseTuple):
        name = _covered_name(kind.instance_class) if hasattr(kind, "instance_class") else "tuple"
        return name, [_describe_type(member) for member in kind]
    if isinstance(kind, _PLAIN_TYPES):
        return str(kind)
    raise _Foreign


def _describe_kernel(function: Any) -> object:
    if function.__closure__:
        raise _Foreign
    if is_covered(function.__module__):
        return _covered_name(function), function.__code__.co_firstlineno
    # A foreign kernel is known by its code, if all else in its module comes from the package.
    others = {
        name: _covered_name(value)
        for name, value in function.__globals__.items()
        if not name.startswith("__") and getattr(value, "py_func", None) is not function
    }
    return function.__module__, marshal.dumps(function.__code__, 2), others


def _covered_name(value: Any) -> str:
    """Return the full name of a function or class that the source digest covers."""
    module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
    if not (module and name and is_covered(module)):
        raise _Foreign
    return f"{module}.{name}"


@functools.cache
def _warn_uncached(remedy: str) -> None:
    warnings.warn(
        f"margent cannot write its cache of compiled code, so every run compiles again. {remedy}",
        RuntimeWarning,
        stacklevel=2,
    )
