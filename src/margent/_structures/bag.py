"""Bags: free instances of two states, and a last node that is positive if any of them is.

With each instance's potentials normalised to a soft maximum of 0, one sweep finds

    all_off = the score of "no instance is positive",   any_on = the soft maximum over the rest,

and an instance is positive, given that any is, with probability exp(beta (its score - any_on)).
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
    """Multiple-instance bags, whose ``positive`` state is 0 or 1.

    Potentials are the instances' rows, then the bag's.
    """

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
    """Write normalised positive scores, and return the normalisers' sum, all_off and any_on."""
    total, all_off, any_on = 0.0, 0.0, -math.inf
    for i in range(count):
        off, on = rows[i * LANES + 1 - positive], rows[i * LANES + positive]
        top = max(off, on)
        if top == -math.inf:
            return top, 0.0, 0.0
        rest = _soft_max(off - top, on - top, beta)
        scores[i] = on - top - rest
        any_on = _soft_max(any_on, all_off + scores[i], beta)
        all_off += off - top - rest
        total += top + rest
    return total, all_off, any_on


@implements(Bag)
def _infer(
    bag: Bag, example: int, potentials: Pointer, beta: float, marginals: Pointer, work: Pointer
) -> float:
    count, on = bag.offsets[example + 1] - bag.offsets[example] - 1, bag.positive
    total, all_off, any_on = _sweep(potentials, count, on, beta, work)
    no, yes = all_off + potentials[count * LANES + 1 - on], any_on + potentials[count * LANES + on]
    value = _soft_max(no, yes, beta)
    if total + value == -math.inf:
        return -math.inf
    p_bag = 1.0 / (1.0 + math.exp(beta * (no - yes))) if beta < math.inf else 1.0 * (yes > no)
    fill(marginals, (count + 1) * LANES, 0.0)
    chosen = False
    for i in range(count + 1):
        marginal = p_bag
        if i < count and p_bag:
            if beta < math.inf:
                marginal = min(p_bag * math.exp(beta * (work[i] - any_on)), 1.0)
            else:
                # If every instance scores better as a negative, only one turns positive.
                marginal = 1.0 * (work[i] == any_on and (any_on == 0.0 or not chosen))
                chosen = chosen or marginal > 0.0
        marginals[i * LANES + on], marginals[i * LANES + 1 - on] = marginal, 1.0 - marginal
    return total + value


@kernel
def bag_margins(
    offsets: Ints, instances: Floats, positive: int, beta: float, out: Floats, work: Floats
) -> None:
    """Compute each bag's positive value minus its negative one, from the instances' rows alone."""
    for n in range(len(out)):
        rows, count = at(instances, offsets[n] * LANES), offsets[n + 1] - offsets[n]
        _, all_off, any_on = _sweep(rows, count, positive, beta, at(work, 0))
        out[n] = any_on - all_off
