"""State probabilities from a chain's past, and from a fixed number of later positions.

A message has a column for each age of a run, up to the shortest length that a run may have. Each
position takes O((delay + 1) (states^2 + states ages)).
"""

import math

from margent._inference.durations import soft_max
from margent._native.jit import inlined, kernel
from margent._native.types import Floats


@kernel
def smooth(
    message: Floats,
    fresh: bool,
    nodes: Floats,
    tables: Floats,
    delay: int,
    out: Floats,
    later: Floats,
    row: Floats,
) -> int:
    """Advance ``message`` over the first ``len(out)`` nodes, and write their probabilities.

    ``fresh`` says that the first node starts the sequence. There is one table, or that of the edge
    into each node. ``later`` is like the message, and ``row`` has an entry for each state. Returns
    the first node that no path passes through, or -1.
    """
    k, ages = message.shape
    for t in range(len(out)):
        _advance(message, fresh and t == 0, nodes[t], tables[min(t, len(tables) - 1)], row)
        for j in range(k):
            for age in range(ages):
                later[j, age] = 0.0
        for u in range(min(t + delay, len(nodes) - 1), t, -1):
            _retreat(later, nodes[u], tables[min(u, len(tables) - 1)], row)
        total = -math.inf
        for j in range(k):
            row[j] = -math.inf
            for age in range(ages):
                row[j] = soft_max(row[j], message[j, age] + later[j, age], True)
            total = soft_max(total, row[j], True)
        if total == -math.inf:
            return t
        for j in range(k):
            out[t, j] = math.exp(row[j] - total)
    return -1


@inlined
def _advance(message: Floats, fresh: bool, node: Floats, table: Floats, row: Floats) -> None:
    k, ages = message.shape
    for j in range(k):
        row[j] = -math.inf
        for i in range(0 if fresh else k):
            if i != j:
                row[j] = soft_max(row[j], message[i, ages - 1] + table[i, j], True)
    for j in range(k):
        stay = 0.0 if fresh else message[j, ages - 1] + table[j, j]
        for age in range(ages - 1, 0, -1):
            message[j, age] = -math.inf if fresh else message[j, age - 1] + table[j, j] + node[j]
        message[j, 0] = row[j] + node[j]
        message[j, ages - 1] = soft_max(message[j, ages - 1], stay + node[j], True)
    _shift(message)


@inlined
def _retreat(later: Floats, node: Floats, table: Floats, row: Floats) -> None:
    k, ages = later.shape
    for i in range(k):
        row[i] = table[i, i] + node[i] + later[i, ages - 1]
        for j in range(k):
            if j != i:
                row[i] = soft_max(row[i], table[i, j] + node[j] + later[j, 0], True)
    for i in range(k):
        for age in range(ages - 1):
            later[i, age] = table[i, i] + node[i] + later[i, age + 1]
        later[i, ages - 1] = row[i]
    _shift(later)


@inlined
def _shift(message: Floats) -> None:
    """Shift a message to a maximum of 0, so that precision does not decay."""
    k, ages = message.shape
    top = -math.inf
    for j in range(k):
        for age in range(ages):
            top = max(top, message[j, age])
    for j in range(k if top > -math.inf else 0):
        for age in range(ages):
            message[j, age] -= top
