"""A structure whose inference is a Python function, which compiled solvers call back."""

import contextlib
import ctypes
import math
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from margent._native.pointers import call_address
from margent._native.simd import LANES
from margent._native.types import Floats, Ints, Pointer
from margent._structures.base import implements

_DOUBLES = ctypes.POINTER(ctypes.c_double)
_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int64, _DOUBLES, ctypes.c_double, _DOUBLES)

Inference = Callable[[int, Floats, float, Floats], float]


class Callback(NamedTuple):
    """A structure whose inference is the C callback at ``address``.

    Each example has one node of two states, then a table of ``size - LANES`` potentials.
    """

    offsets: Ints
    size: int
    address: int

    @property
    def n_states(self) -> int:
        return 2

    @property
    def smooth(self) -> bool:
        """False, since a user's structure may have no inference at a finite beta."""
        return False

    def sizes(self) -> Ints:
        return np.full(len(self.offsets) - 1, self.size)

    def best_sizes(self) -> Ints:
        return self.sizes()

    def work_size(self) -> int:
        return LANES

    def effort(self) -> Floats:
        return 1e5 + 10.0 * self.sizes()


@implements(Callback)
def _infer(
    structure: Callback,
    example: int,
    potentials: Pointer,
    beta: float,
    marginals: Pointer,
    work: Pointer,
) -> float:
    value: float = call_address(structure.address, example, potentials, beta, marginals)
    return value


@contextlib.contextmanager
def calling(inference: Inference, n_examples: int, size: int) -> Iterator[Callback]:
    """Yield a structure that calls ``inference``, and is valid only inside the block.

    An exception cannot cross compiled code. It turns every value into NaN, which stops any solver,
    and is raised at the end of the block.
    """
    failures: list[BaseException] = []

    def call(example: int, potentials: Pointer, beta: float, marginals: Pointer) -> float:
        try:
            if not failures:
                given, out = (np.ctypeslib.as_array(p, (size,)) for p in (potentials, marginals))
                return inference(example, given, beta, out)
        except BaseException as error:
            failures.append(error)
        return math.nan

    def interrupt(*_: Any) -> None:
        # Ctrl-C in compiled code is raised on entry to `call`, where ctypes would swallow it.
        failures.append(KeyboardInterrupt())
        raise failures[-1]

    function = _SIGNATURE(call)
    in_main = threading.current_thread() is threading.main_thread()
    watched = in_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    try:
        if watched:
            signal.signal(signal.SIGINT, interrupt)
        address = ctypes.cast(function, ctypes.c_void_p).value or 0
        yield Callback(np.arange(n_examples + 1), size, address)
    finally:
        if watched:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if failures:
            raise failures[0] from None
