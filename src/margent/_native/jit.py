"""How kernels are compiled and cached.

Kernels never allocate: callers hand them their buffers. That lets them compile without reference
counting, which is faster to build and to run. They have no bounds checks either, so whatever
reaches one has been validated.
"""

import contextlib
import functools
import hashlib
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

F = TypeVar("F", bound=Callable[..., Any])

# A callee inherits any option that it does not set, so forceinline is spelled out.
OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, "forceinline": False}


@functools.cache
def _source_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        source = path.read_bytes()
        if b"_native.jit import" in source or b"numba.extending" in source:
            digest.update(source)
    return digest.hexdigest()


@functools.cache
def _warn_uncached() -> None:
    warnings.warn(
        "margent cannot write its cache of compiled code, so every run compiles again. "
        "Set NUMBA_CACHE_DIR to a writable folder.",
        RuntimeWarning,
        stacklevel=2,
    )


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's disk cache, which alone would miss an edit to a callee in another file."""

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return (*super()._index_key(sig, codegen), _source_digest())

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first import all that it can compile, SciPy's BLAS included: half a second
        # that finished machine code does not need.
        rtsys.initialize(target_context)
        with contextlib.suppress(OSError):
            found = self._load_overload(sig, target_context)
            # Two processes that compile at once can leave one's code under the other's name.
            return found if found and tuple(found.signature.args) == tuple(sig) else None
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except OSError:
            _warn_uncached()


def _entry_point(function: F, *, nogil: bool) -> F:
    dispatcher = numba.njit(nogil=nogil, **OPTIONS)(function)
    try:
        dispatcher._cache = _Cache(function)
    except RuntimeError:  # Numba found no writable folder.
        _warn_uncached()
    return cast(F, dispatcher)


def kernel(function: F) -> F:
    """Compile a function that Python calls. It is cached and releases the interpreter lock."""
    return _entry_point(function, nogil=True)


def locked_kernel(function: F) -> F:
    """Compile a kernel that keeps the interpreter lock, because it reads Python objects."""
    return _entry_point(function, nogil=False)


def routine(function: F) -> F:
    """Compile a function that only compiled code calls."""
    return cast(F, numba.njit(no_cpython_wrapper=True, **OPTIONS)(function))


def inlined(function: F) -> F:
    """Compile a small routine into each of its callers."""
    return cast(F, numba.njit(no_cpython_wrapper=True, **OPTIONS | {"forceinline": True})(function))
