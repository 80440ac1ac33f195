"""Bags: free instances of two states, and a last node that is positive if any of them is.

With each instance's potentials normalised to a soft maximum of 0, one sweep finds

    none = the score of "no instance is positive",   some = the soft maximum over the rest,

and an instance is positive, given that some is, with probability exp(beta (its score - some)).
Nothing is subtracted from 1, so a bag that is barely able to be positive loses no precision.
"""

import math
from typing import NamedTuple

import numpy as np

from margent._native.jit import inlined, kernel
from margent._native.pointers import at
from margent._native.rows import fill
from margent._native.simd import LANES
from margent._native.types import Floats, Ints, Pointer
from margent._structures.base import implements


class Bag(NamedTuple):
    """Potentials are the instances' rows, then the bag's. ``positive`` is state 0 or 1."""

    offsets: Ints
    positive: int

    @property
    def n_states(self) -> int:
        return 2

    def sizes(self) -> Ints:
        return np.asarray(np.diff(self.offsets) * LANES)

    def best_sizes(self) -> Ints:
        return np.diff(self.offsets)

    def work_size(self) -> int:
        return int(np.diff(self.offsets).max(initial=1))

    def effort(self) -> Floats:
        return np.asarray(100 * self.sizes(), np.float64)


@inlined
def _soft_max(a: float, b: float, beta: float) -> float:
    top = max(a, b)
    if beta == math.inf or top == -math.inf:
        return top
    return top + math.log1p(math.exp(beta * (min(a, b) - top))) / beta


@inlined
def _sweep(
    rows: Pointer, count: int, positive: int, beta: float, scores: Pointer
) -> tuple[float, float, float]:
    """Return the sum of the normalisers, none and some. Writes each normalised positive score."""
    total, none, some = 0.0, 0.0, -math.inf
    for i in range(count):
        off, on = rows[i * LANES + 1 - positive], rows[i * LANES + positive]
        top = max(off, on)
        if top == -math.inf:
            return top, 0.0, 0.0
        rest = _soft_max(off - top, on - top, beta)
        scores[i] = on - top - rest
        some = _soft_max(some, none + scores[i], beta)
        none += off - top - rest
        total += top + rest
    return total, none, some


@implements(Bag)
def _infer(
    bag: Bag, example: int, potentials: Pointer, beta: float, marginals: Pointer, work: Pointer
) -> float:
    count, on = bag.offsets[example + 1] - bag.offsets[example] - 1, bag.positive
    total, none, some = _sweep(potentials, count, on, beta, work)
    no, yes = none + potentials[count * LANES + 1 - on], some + potentials[count * LANES + on]
    value = _soft_max(no, yes, beta)
    if total + value == -math.inf:
        return -math.inf
    chance = 1.0 / (1.0 + math.exp(beta * (no - yes))) if beta < math.inf else 1.0 * (yes > no)
    fill(marginals, (count + 1) * LANES, 0.0)
    chosen = False
    for i in range(count + 1):
        share = chance
        if i < count and chance:
            if beta < math.inf:
                share = min(chance * math.exp(beta * (work[i] - some)), 1.0)
            else:
                # Of instances that must turn positive against their will, one is enough.
                share = 1.0 * (work[i] == some and (some == 0.0 or not chosen))
                chosen = chosen or share > 0.0
        marginals[i * LANES + on], marginals[i * LANES + 1 - on] = share, 1.0 - share
    return total + value


@kernel
def bag_margins(
    offsets: Ints, instances: Floats, positive: int, beta: float, out: Floats, work: Floats
) -> None:
    """For bags of instance rows alone, how far the positive label's value is above the other's."""
    for n in range(len(out)):
        rows, count = at(instances, offsets[n] * LANES), offsets[n + 1] - offsets[n]
        _, none, some = _sweep(rows, count, positive, beta, at(work, 0))
        out[n] = some - none
