"""Splitting work into pieces, for threads and for prompt interruption."""

import collections
import contextlib
import contextvars
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

import numpy as np

from margent._native.types import Floats

# Multiply-adds in one call to a kernel: about a twentieth of a second, so Ctrl-C is soon seen.
_PIECE = 2e8
# Threads take less at a time, so that none waits long for the last.
_SHARED_PIECE = 4e7
# Less work than this does not repay starting a thread.
_THREAD_WORTH = 2e6

Span = tuple[int, int]
A = TypeVar("A")
B = TypeVar("B")
_KEPT = contextvars.ContextVar[tuple[int, ThreadPoolExecutor | None]]("kept", default=(0, None))


def thread_count(n_jobs: int | None) -> int:
    """Read ``n_jobs`` as scikit-learn does: None is one, -1 every core, -2 all but one."""
    if n_jobs is None or n_jobs > 0:
        return n_jobs or 1
    import joblib  # Imported late, so that the command starts quickly.

    cores: int = joblib.cpu_count()
    return max(1, cores + 1 + n_jobs)


def split(effort: Floats, multiple_of: int = 1) -> list[Span]:
    """Cut examples into spans of about equal, bounded effort, counted in multiply-adds."""
    total = float(effort.sum())
    if total < _THREAD_WORTH:
        return [(0, len(effort))]
    piece = _PIECE if multiple_of == 1 else _SHARED_PIECE
    count = multiple_of * int(np.ceil(total / piece / multiple_of))
    cuts = np.searchsorted(np.cumsum(effort), np.arange(1, count) * (total / count), side="right")
    return list(itertools.pairwise(sorted({0, *cuts.tolist(), len(effort)})))


@contextlib.contextmanager
def keeping_threads(n_threads: int) -> Iterator[ThreadPoolExecutor]:
    """Let `run_spans` use the same threads throughout, since a new one takes milliseconds.

    They end with the block, which keeps a later fork safe.
    """
    size, pool = _KEPT.get()
    if pool is not None and size >= n_threads:
        yield pool
        return
    with ThreadPoolExecutor(max(n_threads - 1, 1)) as pool:
        token = _KEPT.set((n_threads, pool))
        try:
            yield pool
        finally:
            _KEPT.reset(token)


def run_spans(
    work: Callable[[int, int, int], None], spans: Sequence[Span], n_threads: int, n_lanes: int = 0
) -> None:
    """Call ``work(thread, start, stop)`` for each span, on whichever thread is free.

    With ``n_lanes``, span k waits for span ``k - n_lanes``, so that sums kept for each lane are
    repeatable. One lane more than there are threads lets a fast core do more than a slow one.
    """
    n_threads = min(n_threads, len(spans))
    if n_threads <= 1:
        for span in spans:
            work(0, *span)
        return
    abandoned, futures = threading.Event(), []

    step = n_lanes or len(spans)
    ready = collections.deque(range(min(step, len(spans))))

    def drain(thread: int) -> None:
        while not abandoned.is_set():
            try:
                index = ready.popleft()
            except IndexError:
                return
            work(thread, *spans[index])
            if index + step < len(spans):
                ready.append(index + step)

    with keeping_threads(n_threads) as pool:
        try:
            futures = [pool.submit(drain, thread) for thread in range(1, n_threads)]
            drain(0)
            for future in futures:
                future.result()
        finally:
            abandoned.set()
            wait(futures)


def in_order(
    work: Callable[[A], B], items: Iterable[A], n_threads: int, ended: threading.Event | None = None
) -> Iterator[B]:
    """Map ``work`` over items on threads, in order. The caller's thread draws only a few ahead.

    ``ended`` is set once no more results are wanted, so that long work can stop.
    """
    items = iter(items)
    head = list(itertools.islice(items, 2 if n_threads > 1 else 0))
    if len(head) < 2:
        yield from map(work, itertools.chain(head, items))
        return
    pool = ThreadPoolExecutor(n_threads)
    running: collections.deque[Future[B]] = collections.deque()
    try:
        for item in itertools.chain(head, items):
            running.append(pool.submit(work, item))
            if len(running) > 2 * n_threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        if ended is not None:
            ended.set()
        pool.shutdown(cancel_futures=True)
