"""Exact inference by eliminating one node at a time (Dechter, 1999).

A node's bucket has a row for each labelling of its remaining neighbours, its scope. On the way up
each row becomes the node's distribution given the scope, and sends its softmax on as a message. On
the way down the rows are weighted by the scope's marginals. Time and memory are the sum over nodes
of states^(scope + 1).
"""

import math
from typing import NamedTuple

from margent._native.jit import inlined, routine
from margent._native.pointers import at
from margent._native.rows import add_scaled, fill, largest, scale
from margent._native.simd import LANES, lane_sum, load, splat, store
from margent._native.types import Ints, Pointer
from margent._structures.base import weigh

MAX_SCOPE = 32
NODE, SCOPE, ROWS, TABLE, MESSAGE, FIRST, STOP = range(7)


class Buckets(NamedTuple):
    """A plan of elimination.

    Offsets count from the start of the potentials, or of ``work`` for tables and messages.
    """

    spans: Ints  # (n_examples, 2): each example's buckets. Equal graphs share theirs.
    buckets: Ints  # A row of the constants above; FIRST and STOP give its factors.
    factors: Ints  # (a message's length or 0 for an edge, offset, first stride)
    strides: Ints  # For each factor, the step of the node and then of each one in the scope.


@inlined
def _advance(digits: Pointer, strides: Pointer, scope: int, n_states: int) -> int:
    """Step to the scope's next labelling, and return the change in a factor's offset."""
    move = 0
    for d in range(scope):
        if digits[d] < n_states - 1:
            digits[d] += 1
            return int(move + strides[d + 1])
        digits[d] = 0
        move -= (n_states - 1) * strides[d + 1]
    return move


@routine
def eliminate(
    plan: Buckets,
    example: int,
    n_states: int,
    width: int,
    potentials: Pointer,
    beta: float,
    marginals: Pointer,
    work: Pointer,
) -> float:
    """Return the value, and add to the marginals, which hold zeros."""
    digits, value = work, 0.0  # A whole count brings the digits back to zero.
    fill(digits, MAX_SCOPE, 0.0)
    for b in range(plan.spans[example, 0], plan.spans[example, 1]):
        bucket = at(plan.buckets, 7 * b)
        table, message = at(work, bucket[TABLE]), at(work, bucket[MESSAGE])
        for r in range(bucket[ROWS]):
            scale(at(table, r * width), at(potentials, bucket[NODE] * width), width, 1.0)
        for f in range(bucket[FIRST], bucket[STOP]):
            source = at(work if plan.factors[f, 0] else potentials, plan.factors[f, 1])
            strides = at(plan.strides, plan.factors[f, 2])
            for r in range(bucket[ROWS]):
                for i in range(n_states):
                    table[r * width + i] += source[i * strides[0]]
                source = at(source, _advance(digits, strides, bucket[SCOPE], n_states))
        for r in range(bucket[ROWS]):
            row = at(table, r * width)
            top = message[r] = largest(row, width)
            if beta == math.inf or top == -math.inf:
                best = 0
                while best < n_states - 1 and row[best] < top:
                    best += 1
                fill(row, width, 0.0)
                row[best] = 1.0
                continue
            total = splat(0.0)
            for j in range(0, width, LANES):
                store(row, j, weigh(load(row, j), splat(top), beta))
                total = total + load(row, j)
            scale(row, row, width, 1.0 / lane_sum(total))
            message[r] += math.log(lane_sum(total)) / beta
        if not bucket[SCOPE]:
            value, message[0] = value + message[0], 1.0

    for b in range(plan.spans[example, 1] - 1, plan.spans[example, 0] - 1, -1):
        bucket = at(plan.buckets, 7 * b)
        table, message = at(work, bucket[TABLE]), at(work, bucket[MESSAGE])
        for r in range(bucket[ROWS]):
            scale(at(table, r * width), at(table, r * width), width, message[r])
            add_scaled(at(marginals, bucket[NODE] * width), at(table, r * width), width, 1.0)
        for f in range(bucket[FIRST], bucket[STOP]):
            target = at(work if plan.factors[f, 0] else marginals, plan.factors[f, 1])
            strides = at(plan.strides, plan.factors[f, 2])
            # The scope's marginals overwrite the message.
            for j in range(plan.factors[f, 0]):
                target[j] = 0.0
            for r in range(bucket[ROWS]):
                for i in range(n_states):
                    target[i * strides[0]] += table[r * width + i]
                target = at(target, _advance(digits, strides, bucket[SCOPE], n_states))
    return value
