"""Holding back signals, such as Ctrl-C, from code that an exception would break."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType


@contextlib.contextmanager
def signals_held() -> Iterator[Callable[[], None]]:
    """Run Python's signal handlers only after the block, or when it calls the yielded function."""
    main = threading.main_thread()
    # Handlers run in the main thread alone.
    numbers = signal.valid_signals() if threading.current_thread() is main else ()
    handlers = {int(n): handler for n in numbers if callable(handler := signal.getsignal(n))}
    pending: dict[int, FrameType | None] = {}

    def deliver() -> None:
        while pending and threading.current_thread() is main:
            number, frame = pending.popitem()
            handlers[number](number, frame)

    defer = pending.__setitem__
    try:
        with contextlib.suppress(ValueError):  # An embedded Python may not allow it.
            for number in handlers:
                signal.signal(number, defer)
        yield deliver
    finally:
        for number, handler in handlers.items():
            if signal.getsignal(number) is defer:  # A handler may have installed another.
                signal.signal(number, handler)
        deliver()
