"""Chains as a neural network gives them: one dense array, with a mask of the positions that count.

``emissions`` is ``(batch, length, n_states)``, in single or double precision, and ``active`` is
``(batch, length)``. The ``table`` has the transitions, then a row for first and one for last nodes.
Each row's active positions are copied into the padded doubles that the chain's kernels take. A row
that has a score of NaN or +inf gets the value NaN.
"""

import functools
import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from margent._data.sparse_rows import offsets_of
from margent._native.jit import inlined, kernel, routine
from margent._native.pointers import at
from margent._native.rows import fill
from margent._native.simd import LANES, padded
from margent._native.threads import run_spans, split
from margent._native.types import Bools, Floats, Ints, Pointer
from margent._structures.base import infer
from margent._structures.chain import Chain
from margent._structures.chain_log import viterbi

Reals: TypeAlias = NDArray[np.floating]

NO_LABELS: Ints = np.empty((0, 0), np.int64)
NO_COSTS: Floats = np.empty((0, 0))
# Multiply-adds for each thread, about a millisecond's worth. Threads start anew in every call.
_THREAD_WORTH = 1.5e7


def expectations(
    emissions: Reals,
    active: Bools,
    table: Floats,
    labels: Ints,
    costs: Floats,
    beta: float,
    n_threads: int,
) -> tuple[Floats, Reals, Reals]:
    """Compute each row's tempered maximum, and its gradients by the emissions and the table.

    With ``labels``, their ``costs`` are added first, and their score is then subtracted.
    """
    values, by_node = np.zeros(len(active)), np.zeros(emissions.shape, emissions.dtype)
    by_table = np.zeros((len(active), *table.shape), emissions.dtype)
    arguments = (emissions, active, table, labels, costs, beta, values, by_node, by_table)

    def work(first: int, stop: int, buffer: Floats, size: int) -> None:
        chain = Chain(np.zeros(2, np.int64), table.shape[1])
        _expect(first, stop, buffer, size, *arguments, chain)

    _run(work, active, table.shape[1], n_threads)
    return values, by_node, by_table


def best_paths(
    emissions: Reals, active: Bools, table: Floats, skipped: int, n_threads: int
) -> tuple[Ints, Floats]:
    """Return each row's best labelling, with ``skipped`` where it is inactive, and its score."""
    paths, values = np.empty(active.shape, np.int64), np.zeros(len(active))
    paths.fill(skipped)

    def work(first: int, stop: int, buffer: Floats, size: int) -> None:
        _decode(first, stop, buffer, size, emissions, active, table, paths, values)

    _run(work, active, table.shape[1], n_threads)
    return paths, values


@functools.lru_cache(maxsize=4096)
def _needs(length: int, n_states: int) -> tuple[int, int, float]:
    """Return the longest row's size of potentials, size of a thread's buffer, and effort."""
    chain = Chain(np.array([0, length]), n_states)
    size = int(chain.sizes()[0])
    return size, 2 * size + chain.work_size() + LANES, float(chain.effort()[0])


def _run(
    work: Callable[[int, int, Floats, int], None],
    active: Bools,
    n_states: int,
    n_threads: int,
) -> None:
    """Share the rows among threads. No sum crosses rows, so the result is the same with any."""
    batch, length = active.shape
    size, need, row_effort = _needs(length, n_states)
    if batch * row_effort < 2 * _THREAD_WORTH:
        return work(0, batch, np.empty(need), size)
    effort = Chain(offsets_of(active.sum(axis=1)), n_states).effort()
    n_threads = max(1, min(n_threads, int(effort.sum() / _THREAD_WORTH)))
    run_spans(lambda _, a, b: work(a, b, np.empty(need), size), split(effort, n_threads), n_threads)


@inlined
def _aligned(buffer: Floats) -> Pointer:
    """Point to the buffer's first cache line. In Python that takes as long as a short row."""
    return at(buffer, -np.int64(buffer.ctypes.data // 8) % LANES)


@inlined
def _length(active: Bools, n: int) -> int:
    length = 0
    for t in range(active.shape[1]):
        length += active[n, t]
    return length


@inlined
def _widen(out: Pointer, row: Pointer, n_states: int, width: int, padding: float) -> bool:
    """Copy a row into a padded one. Return whether it is free of NaN and +inf."""
    fill(at(out, width - LANES), LANES, padding)
    valid = True
    for j in range(n_states):
        out[j] = row[j]
        valid &= row[j] < math.inf
    return valid


@routine
def _pack(emissions: Reals, active: Bools, table: Floats, n: int, out: Pointer) -> bool:
    """Write the potentials of non-empty row n. Return whether they are free of NaN and +inf."""
    _, span, n_states = emissions.shape
    width, length, valid = padded(n_states), 0, True
    for t in range(span):
        if active[n, t]:
            row = at(emissions, (n * span + t) * n_states)
            valid &= _widen(at(out, length * width), row, n_states, width, -math.inf)
            length += 1
    for i in range(n_states):
        row = at(out, (length + i) * width)
        valid &= _widen(row, at(table, i * n_states), n_states, width, 0.0)
    for j in range(n_states):
        out[j] += table[n_states, j]
        out[(length - 1) * width + j] += table[n_states + 1, j]
        valid &= (table[n_states, j] < math.inf) & (table[n_states + 1, j] < math.inf)
    return valid


@kernel
def _expect(
    first: int,
    stop: int,
    buffer: Floats,
    size: int,
    emissions: Reals,
    active: Bools,
    table: Floats,
    labels: Ints,
    costs: Floats,
    beta: float,
    values: Floats,
    by_node: Reals,
    by_table: Reals,
    chain: Chain,
) -> None:
    """Compute `expectations` for some rows. The one example of ``chain`` is each row in turn."""
    _, span, n_states = emissions.shape
    potentials, width = _aligned(buffer), padded(n_states)
    marginals, work = at(potentials, size), at(potentials, 2 * size)
    for n in range(first, stop):
        length = chain.offsets[1] = _length(active, n)
        if not length:
            continue
        valid = _pack(emissions, active, table, n, potentials)

        score, k, before = 0.0, 0, 0
        for t in range(span if len(labels) else 0):
            if active[n, t]:
                label = labels[n, t]
                if k:
                    score += table[before, label]
                score += potentials[k * width + label]
                for j in range(costs.shape[1]):
                    potentials[k * width + j] += costs[label, j]
                k, before = k + 1, label

        if valid:
            values[n] = infer(chain, 0, potentials, beta, marginals, work) - score
        else:
            values[n] = math.nan
            fill(marginals, size, math.nan)

        k = 0
        for t in range(span):
            if active[n, t]:
                if len(labels):
                    label = labels[n, t]
                    marginals[k * width + label] -= 1.0
                    if k:
                        marginals[(length + before) * width + label] -= 1.0
                    before = label
                for j in range(n_states):
                    by_node[n, t, j] = marginals[k * width + j]
                k += 1
        for i in range(n_states + 2):
            k = length + i if i < n_states else (i - n_states) * (length - 1)
            for j in range(n_states):
                by_table[n, i, j] = marginals[k * width + j]


@kernel
def _decode(
    first: int,
    stop: int,
    buffer: Floats,
    size: int,
    emissions: Reals,
    active: Bools,
    table: Floats,
    paths: Ints,
    values: Floats,
) -> None:
    _, span, n_states = emissions.shape
    nodes, width = _aligned(buffer), padded(n_states)
    path, work = at(nodes, size), at(nodes, 2 * size)
    for n in range(first, stop):
        length = _length(active, n)
        if not length:
            continue
        values[n] = math.nan
        if _pack(emissions, active, table, n, nodes):
            pairs = at(nodes, length * width)
            values[n] = viterbi(nodes, pairs, 0, length, n_states, width, path, work)
        k = 0
        for t in range(span if values[n] > -math.inf else 0):
            if active[n, t]:
                paths[n, t] = int(path[k])
                k += 1
