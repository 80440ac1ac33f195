"""The interface to Numba's compiler. It imports Numba, so only `jit` imports it, and late.

Numba would optimise each routine and make machine code of it, and then do both again in every
caller. Here a routine stays as unoptimised LLVM code until it is linked into a kernel, which makes
a first run several times quicker.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numba
from numba.core import cgutils, compiler, event
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.extending import intrinsic as intrinsic

from margent._native import vector_types  # noqa: F401  It gives vectors their operators.
from margent._native.cache import KernelCache
from margent._native.collector import collector_paused
from margent._native.signals import signals_held

# A callee inherits any option that it does not set, so forceinline is spelled out.
OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, "forceinline": False}


def _refuse(*_: Any) -> NoReturn:
    # Raised by the call, so that whatever needs no kernel still works. It is an ImportError, as
    # for any other dependency that is missing, and the command shows those without a traceback.
    raise ImportError(
        "margent's kernels cannot run as plain Python, and Numba's compiler is switched off. "
        "Unset NUMBA_DISABLE_JIT."
    )


def entry_point(function: Callable[..., Any], *, nogil: bool) -> Any:
    if numba.config.DISABLE_JIT:
        return _refuse
    dispatcher = numba.njit(nogil=nogil, **OPTIONS)(function)
    KernelCache(function).attach(dispatcher)
    dispatcher.compile = _compiling()(dispatcher.compile)
    return dispatcher


class _BetweenPasses(event.Listener):  # type: ignore[misc]
    """A listener that calls a function at the start of each of Numba's passes."""

    def __init__(self, call: Callable[[], None]) -> None:
        self._call = call

    def on_start(self, _: Any) -> None:
        self._call()

    def on_end(self, _: Any) -> None:
        pass


@contextlib.contextmanager
def _compiling() -> Iterator[None]:
    """Let Ctrl-C in only between Numba's passes, since LLVM's callbacks would swallow it."""
    with (
        signals_held() as deliver,
        event.install_listener("numba:run_pass", _BetweenPasses(deliver)),
        collector_paused(),
    ):
        yield


def type_of(compiled: Any) -> Any:
    cpu_target.typing_context.refresh()  # It may have been defined while its caller compiles.
    return cpu_target.typing_context.resolve_value_type(compiled)


class _Unfinished(JITCodeLibrary):  # type: ignore[misc]
    """A code library that is neither optimised nor turned into machine code."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def routine(choose: Callable[[Any], Callable[..., Any]], *, inline: bool = False) -> Any:
    """Make a routine of the function that ``choose`` returns for the argument types."""

    @functools.cache
    def lowered(kinds: Any) -> Any:
        function, flags, context = choose(kinds), compiler.Flags(), cpu_target.target_context
        options = OPTIONS | {"forceinline": inline, "no_cpython_wrapper": True}
        cpu_target.options.parse_as_flags(flags, options)
        flags.no_compile = True
        library = _Unfinished(context.codegen(), function.__name__)
        return compiler.compile_extra(
            cpu_target.typing_context, context, function, kinds, None, flags, {}, library
        )

    def call(_: Any, *kinds: Any) -> Any:
        result = lowered(tuple(map(numba.types.unliteral, kinds)))

        def emit(context: Any, builder: Any, _: Any, packed: Any) -> Any:
            context.add_linking_libs([result.library])
            arguments = cgutils.unpack_tuple(builder, packed[0])
            return context.call_internal(builder, result.fndesc, result.signature, arguments)

        packed = numba.types.StarArgTuple.from_types(result.signature.args)
        return result.signature.return_type(packed), emit

    return intrinsic(call)
