"""The inverse Hessian of L-BFGS, from the last few steps and their changes in the gradient.

The two-loop recursion needs only inner products among those vectors and the slope (Chen, Wang and
Zhou, 2014). So a direction takes one sweep to measure and one to combine, both of which split
over threads, in place of forty that must follow each other.
"""

import math

import numpy as np

from margent._native.jit import kernel
from margent._native.memory import aligned_empty, aligned_zeros
from margent._native.pointers import at
from margent._native.rows import add_scaled, dot, fill
from margent._native.simd import LANES, fma, lane_sum, load, splat, store
from margent._native.threads import run_spans
from margent._native.types import Floats, Ints
from margent._native.vectors import inner

_MEMORY = 10
# A block of each vector stays in the cache while it is used. A thread takes this many of them.
_BLOCK, _SPAN = 1 << 9, 1 << 16


class InverseHessian:
    """A limited-memory inverse Hessian that starts from a multiple of the diagonal ``metric``."""

    def __init__(self, metric: Floats, n_threads: int) -> None:
        size = len(metric)
        self._metric, self._n_threads = metric, n_threads
        self._spans = [(start, min(start + _SPAN, size)) for start in range(0, size, _SPAN)]
        # Row 2k is a step and row 2k + 1 its change. One pair is always free, for the next.
        self._rows = aligned_zeros(2 * (_MEMORY + 1) * size).reshape(2 * (_MEMORY + 1), size)
        self._products = np.zeros((len(self._rows), _MEMORY + 1))  # With each change.
        self._used: list[int] = []  # The oldest first.

    @property
    def empty(self) -> bool:
        return not self._used

    def forget(self) -> None:
        self._used.clear()
        self._products[:] = 0.0

    def learn(self, weights: tuple[Floats, Floats], gradients: tuple[Floats, Floats]) -> None:
        """Store a step from (after, before) pairs. Call `direction` before storing another."""
        free = min(set(range(_MEMORY + 1)) - set(self._used))
        step, change = self._rows[2 * free : 2 * free + 2]
        curvatures = np.zeros(len(self._spans))

        def subtract(_: int, start: int, stop: int) -> None:
            inputs = (*weights, *gradients, start, stop)
            curvatures[start // _SPAN] = _differences(*inputs, step, change)

        run_spans(subtract, self._spans, self._n_threads)
        if curvatures.sum() > 0:
            self._used = [*self._used, free][-_MEMORY:]

    def direction(self, slope: Floats) -> Floats:
        """Return minus the inverse Hessian times ``slope``."""
        if self.empty:
            direction = np.multiply(slope, self._metric, out=aligned_empty(len(slope)))
            direction /= -max(math.sqrt(inner(direction, slope)), 1e-300)
            return direction
        used, latest = np.array(self._used), self._used[-1]
        sums = np.zeros((len(self._spans), 2, len(self._rows)))

        def measure(_: int, start: int, stop: int) -> None:
            inputs = (self._rows, used, self._metric, slope)
            _measure(*inputs, start, stop, np.empty(2 * _BLOCK), sums[start // _SPAN])

        run_spans(measure, self._spans, self._n_threads)
        with_slope, self._products[:, latest] = sums.sum(axis=0)
        steps, changes = self._products[::2], self._products[1::2]
        changes[latest] = changes[:, latest]

        # The direction is scale metric (-slope + sum of a changes) + sum of b steps.
        a, b = np.zeros((2, _MEMORY + 1))
        for k in used[::-1]:
            a[k] = (with_slope[2 * k] - steps[k] @ a) / steps[k, k]
        scale = steps[latest, latest] / max(changes[latest, latest], 1e-300)
        for k in used:
            along = scale * (changes[k] @ a - with_slope[2 * k + 1]) + b @ steps[:, k]
            b[k] = -a[k] - along / steps[k, k]
        direction = aligned_empty(len(slope))

        def combine(_: int, start: int, stop: int) -> None:
            inputs = (self._rows, used, self._metric, slope)
            _combine(*inputs, start, stop, scale, scale * a, b, direction)

        run_spans(combine, self._spans, self._n_threads)
        return direction


@kernel
def _differences(
    a: Floats, b: Floats, c: Floats, d: Floats, start: int, stop: int, first: Floats, second: Floats
) -> float:
    """Write a - b and c - d, and return their inner product."""
    sums = splat(0.0)
    for j in range(start, stop, LANES):
        store(first, j, load(a, j) - load(b, j))
        store(second, j, load(c, j) - load(d, j))
        sums = fma(load(first, j), load(second, j), sums)
    product: float = lane_sum(sums)
    return product


@kernel
def _measure(
    rows: Floats,
    used: Ints,
    metric: Floats,
    slope: Floats,
    start: int,
    stop: int,
    spare: Floats,
    out: Floats,
) -> None:
    """Add each row's products with the slope and the latest change, in the metric for changes."""
    size = rows.shape[1]
    for first in range(start, stop, _BLOCK):
        count = min(_BLOCK, stop - first)
        for side in range(2):
            other = at(rows, (2 * used[-1] + 1) * size + first) if side else at(slope, first)
            scaled = at(spare, side * _BLOCK)
            for j in range(0, count, LANES):
                store(scaled, j, load(other, j) * load(metric, first + j))
            for i in range(len(used)):
                row = 2 * used[i]
                out[side, row] += dot(at(rows, row * size + first), other, count)
                out[side, row + 1] += dot(at(rows, (row + 1) * size + first), scaled, count)


@kernel
def _combine(
    rows: Floats,
    used: Ints,
    metric: Floats,
    slope: Floats,
    start: int,
    stop: int,
    scale: float,
    of_changes: Floats,
    of_steps: Floats,
    out: Floats,
) -> None:
    size = rows.shape[1]
    for first in range(start, stop, _BLOCK):
        count, block = min(_BLOCK, stop - first), at(out, first)
        fill(block, count, 0.0)
        add_scaled(block, at(slope, first), count, -scale)
        for i in range(len(used)):
            add_scaled(
                block, at(rows, (2 * used[i] + 1) * size + first), count, of_changes[used[i]]
            )
        for j in range(0, count, LANES):
            store(block, j, load(block, j) * load(metric, first + j))
        for i in range(len(used)):
            add_scaled(block, at(rows, 2 * used[i] * size + first), count, of_steps[used[i]])
