"""How functions are marked for compiling. Numba is imported only if a kernel is not prebuilt.

Kernels never allocate: callers hand them their buffers. That lets them compile without reference
counting, which is faster to build and to run. They have no bounds checks either, so whatever
reaches one has been validated.
"""

import functools
import importlib
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

from margent._native import prebuilt
from margent._native.signals import signals_held

F = TypeVar("F", bound=Callable[..., Any])


class _Later:
    """A proxy that imports its module at the first use of an attribute."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Tools such as doctest probe every global.
            raise AttributeError(name)
        return getattr(importlib.import_module(self._name), name)


def later(module: str) -> Any:
    """Return a proxy for a module, which is imported when something in it is first used."""
    return _Later(module)


# Each is called once, when a kernel is next found to be missing from the cache.
before_compiling: list[Callable[[], None]] = []
_compiler = later("margent._native.compiler")
_HAS_PREBUILT = prebuilt.FOLDER.is_dir()


class _Deferred:
    """A function that is passed to Numba only when needed, by calling ``hand_over``."""

    def __init__(self, function: Callable[..., Any], hand_over: Callable[[], Any]) -> None:
        functools.update_wrapper(self, function)
        self.py_func, self._hand_over = function, hand_over

    @functools.cached_property
    def compiled(self) -> Any:
        return self._hand_over()

    @property
    def _numba_type_(self) -> Any:
        return _compiler.type_of(self.compiled)

    def __call__(self, *arguments: Any) -> Any:
        return self.py_func(*arguments)


class _Kernel(_Deferred):
    """A function that runs as prebuilt code if there is any, and is otherwise compiled."""

    def __init__(self, function: Callable[..., Any], *, nogil: bool) -> None:
        super().__init__(function, lambda: _compiler.entry_point(function, nogil=nogil))
        self._nogil = nogil
        self._prebuilt: dict[Hashable, prebuilt.Prebuilt | None] = {}

    @functools.cached_property
    def compiled(self) -> Any:
        with signals_held():  # An import of Numba that is cut short cannot be tried again.
            return self._hand_over()

    def __call__(self, *arguments: Any) -> Any:
        if _HAS_PREBUILT:
            values: list[Any] = []
            kinds = prebuilt.flatten(arguments, values)
            if kinds not in self._prebuilt:
                self._prebuilt[kinds] = prebuilt.load(self.py_func, kinds, nogil=self._nogil)
            if (code := self._prebuilt[kinds]) is not None:
                return code(values)
        return self.compiled(*arguments)


def kernel(function: F) -> F:
    """Compile a function that Python calls. It is cached and releases the interpreter lock."""
    return cast(F, _Kernel(function, nogil=True))


def locked_kernel(function: F) -> F:
    """Compile a kernel that keeps the interpreter lock, because it reads Python objects."""
    return cast(F, _Kernel(function, nogil=False))


def routine(function: F) -> F:
    """Compile a function for compiled code to call. A call from Python runs it as it is."""
    return cast(F, _Deferred(function, lambda: _compiler.routine(lambda _: function)))


def inlined(function: F) -> F:
    """Compile a small routine into each of its callers."""
    return cast(F, _Deferred(function, lambda: _compiler.routine(lambda _: function, inline=True)))


def by_class(functions: dict[type, Callable[..., Any]]) -> Callable[[F], F]:
    """Make a routine that is one of ``functions``, by the class of its first argument."""

    def choose(kinds: Any) -> Callable[..., Any]:
        return functions[kinds[0].instance_class]

    def mark(function: F) -> F:
        return cast(F, _Deferred(function, lambda: _compiler.routine(choose)))

    return mark


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """Defer Numba's ``intrinsic``, whose function maps types to a signature and an emitter."""
    return _Deferred(function, lambda: _compiler.intrinsic(function))
