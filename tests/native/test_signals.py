"""Ctrl-C while a kernel is being compiled."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from numba.core import event
from numba.core.codegen import JITCodeLibrary

from margent._native.jit import kernel
from margent._native.signals import signals_held

pytestmark = pytest.mark.usefixtures("interruptible")


def uncached(step):
    return kernel(lambda x: x + step)


def test_ctrl_c_in_a_callback_of_llvm_is_not_swallowed(monkeypatch):
    def interrupt(_, compiled):
        if compiled:
            signal.raise_signal(signal.SIGINT)

    uncached(1)(1)  # Numba sets itself up.
    add = uncached(2)
    with monkeypatch.context() as patch:
        # LLVM calls a hook through ctypes, and the hook sets this.
        patch.setattr(JITCodeLibrary, "_compiled", property(bool, interrupt), raising=False)
        with pytest.raises(KeyboardInterrupt):
            add(1)
    assert add(1) == 3
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_ctrl_c_does_not_wait_for_the_whole_compilation():
    class Interrupter(event.RecordingListener):
        def on_end(self, _):
            signal.raise_signal(signal.SIGINT)

    add = uncached(3)
    with event.install_listener("numba:run_pass", Interrupter()), pytest.raises(KeyboardInterrupt):
        add(1)
    assert not add.compiled.signatures
    assert add(1) == 4


def test_only_the_main_thread_delivers_a_signal():
    with signals_held() as deliver, ThreadPoolExecutor(1) as pool:
        signal.raise_signal(signal.SIGINT)
        assert pool.submit(deliver).exception() is None
        assert pool.submit(uncached(4), 1).result() == 5
        with pytest.raises(KeyboardInterrupt):
            deliver()
