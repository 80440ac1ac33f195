"""Machine code that came with the package, which spares a process both Numba and compiling.

A wheel's build writes one entry for each kernel, kind of arguments and instruction set. Its key
names all that the code depends on, so code that is stale, damaged or for another processor is
simply not found. An entry is a line of JSON and then an object file, which LLVM loads. It has one
function, ``int entry(int64 *arguments, int64 *results)``, in which an array is its Python object.
"""

import ctypes
import functools
import json
import os
import struct
import sys
import threading
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from margent._native.entries import Entries
from margent._native.signals import signals_held
from margent._native.sources import IMPORTED_SOURCE, PACKAGE, is_covered

FOLDER = PACKAGE / "_native" / "machine_code"

_V3 = "cx16 sahf popcnt sse3 ssse3 sse4.1 sse4.2 avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave"
# LLVM's name for each instruction set, and every feature that it lets the code use.
INSTRUCTION_SETS = {
    "x86-64-v4": f"{_V3} avx512f avx512bw avx512cd avx512dq avx512vl".split(),
    "x86-64-v3": _V3.split(),
    "generic": [],  # For 64-bit ARM, whose base has vectors and fused multiply-adds.
}
# Each of these asks Numba for other code than the usual.
_SETTINGS = ("NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES", "NUMBA_BOUNDSCHECK", "NUMBA_OPT")
# The formats of scalar arguments, which each take eight bytes.
_SCALARS: dict[type, str] = {
    **dict.fromkeys([int, np.int64], "q"),
    **dict.fromkeys([float, np.float64], "d"),
    **dict.fromkeys([bool, np.bool_], "?7x"),
    np.int32: "i4x",
    np.float32: "f4x",
}
_CONTIGUOUS_AND_ALIGNED = 0x101
_LOADING = threading.Lock()
_ADDRESSES: dict[str, int] = {}  # Several kinds of arguments, such as int and int64, share a key.


class Prebuilt:
    """One kernel's machine code for one kind of arguments."""

    def __init__(self, address: int, arguments: str, results: str, *, nogil: bool) -> None:
        prototype = ctypes.CFUNCTYPE if nogil else ctypes.PYFUNCTYPE
        self._entry = prototype(ctypes.c_int, ctypes.c_char_p, ctypes.c_char_p)(address)
        self._arguments, self._results = struct.Struct(arguments), struct.Struct(results)

    def __call__(self, values: list[Any]) -> Any:
        """Run the code on ``values`` from `flatten`, whose arrays the caller keeps alive."""
        out = ctypes.create_string_buffer(self._results.size + 8)
        if self._entry(self._arguments.pack(*values), out):
            raise RuntimeError("a kernel failed")
        results = self._results.unpack_from(out)
        return results if len(results) > 1 else results[0] if results else None


def flatten(arguments: tuple[Any, ...], values: list[Any]) -> tuple[Hashable, ...]:
    """Add each scalar and the id of each array to ``values``, and return the arguments' kinds."""
    kinds: list[Any] = []
    for argument in arguments:
        if type(argument) is np.ndarray:
            values.append(id(argument))
            kinds.append(
                (argument.dtype, argument.ndim, argument.flags.num & _CONTIGUOUS_AND_ALIGNED)
            )
        elif isinstance(argument, tuple):
            kinds.append((type(argument), flatten(argument, values)))
        else:
            kinds.append(type(argument))
            if argument is not None:
                values.append(argument)
    return tuple(kinds)


def key_of(function: Callable[..., Any], kinds: tuple[Hashable, ...]) -> tuple[str, str] | None:
    """Return an entry's key and argument format, or None if it could depend on foreign code."""
    formats = ["="]

    def describe(kind: Any) -> object:
        if isinstance(kind, type):
            formats.append("" if kind is type(None) else _SCALARS[kind])
            return formats[-1]
        if isinstance(kind[0], type):
            if kind[0] is not tuple and not is_covered(kind[0].__module__):
                raise KeyError(kind[0])
            return kind[0].__module__, kind[0].__qualname__, [*map(describe, kind[1])]
        formats.append("q")
        return kind[0].str, *kind[1:]

    try:
        key = repr((function.__module__, function.__qualname__, [*map(describe, kinds)]))
    except KeyError:
        return None
    return (key, "".join(formats)) if is_covered(function.__module__) else None


def load(
    function: Callable[..., Any], kinds: tuple[Hashable, ...], *, nogil: bool
) -> Prebuilt | None:
    with _LOADING, signals_held():
        entries, key = _host_entries(), key_of(function, kinds)
        if entries is None or key is None or (contents := entries.read(key[0])) is None:
            return None
        import llvmlite.binding as llvm

        line, _, code = contents.partition(b"\n")
        header, engine = json.loads(line), _engine()
        # LLVM ends the process if it lacks a symbol.
        if not all(map(llvm.address_of_symbol, header["needs"])):
            return None
        if not (address := _ADDRESSES.get(header["name"])):
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            address = _ADDRESSES[header["name"]] = engine.get_function_address(header["name"])
        return Prebuilt(address, key[1], header["results"], nogil=nogil) if address else None


def instruction_sets(triple: str, features: Mapping[str, bool]) -> list[str]:
    """Return the instruction sets that a processor can run, the best first."""
    if triple.startswith(("aarch64", "arm64")):
        return ["generic"]
    names = ["x86-64-v4", "x86-64-v3"] if triple.startswith("x86_64") else []
    return [name for name in names if all(map(features.get, INSTRUCTION_SETS[name]))]


def entries_for(folder: Path, triple: str, instruction_set: str) -> Entries:
    """Return a target's entries. The code reads array objects, so their layout is in the key."""
    layout = (sys.implementation.name, object.__basicsize__, np.__version__.partition(".")[0])
    # A triple may end in the version of the system.
    system = (triple.partition("-")[0], sys.platform)
    return Entries(folder / instruction_set, repr((IMPORTED_SOURCE, system, layout)))


@functools.cache
def _host_entries() -> Entries | None:
    if IMPORTED_SOURCE is None or not FOLDER.is_dir() or any(map(os.environ.get, _SETTINGS)):
        return None
    import llvmlite.binding as llvm

    try:
        triple, features = llvm.get_process_triple(), llvm.get_host_cpu_features()
    except RuntimeError:  # It cannot tell what this processor has.
        return None
    usable = instruction_sets(triple, features)
    # Sums are ordered to suit the registers, so lesser code would round otherwise than Numba's.
    if not usable or (features.get("avx512f") and usable[0] != "x86-64-v4"):
        return None
    return entries_for(FOLDER, triple, usable[0])


@functools.cache
def _engine() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine()
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
