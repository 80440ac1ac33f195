"""Nodes with no edges between them. One node per example is multiclass classification."""

import math
from typing import NamedTuple

import numpy as np

from margent._native.jit import inlined
from margent._native.pointers import at
from margent._native.rows import fill, largest, scale
from margent._native.simd import LANES, lane_sum, load, padded, splat, store
from margent._native.types import Floats, Ints, Pointer
from margent._structures.base import implements, weigh


class Independent(NamedTuple):
    """Independent nodes, whose potentials are the node rows alone."""

    offsets: Ints
    n_states: int

    def sizes(self) -> Ints:
        return np.asarray(np.diff(self.offsets) * padded(self.n_states))

    def best_sizes(self) -> Ints:
        return np.diff(self.offsets)

    def work_size(self) -> int:
        return LANES

    def effort(self) -> Floats:
        return 30.0 * self.sizes() + 500


@implements(Independent)
def _infer(
    nodes: Independent,
    example: int,
    potentials: Pointer,
    beta: float,
    marginals: Pointer,
    work: Pointer,
) -> float:
    width, value = padded(nodes.n_states), 0.0
    for t in range(nodes.offsets[example + 1] - nodes.offsets[example]):
        value += infer_row(at(potentials, t * width), width, beta, at(marginals, t * width))
        if value == -math.inf:
            break
    return value


@inlined
def infer_row(row: Pointer, width: int, beta: float, out: Pointer) -> float:
    """Return one node's value and write its marginals, as `infer` does."""
    top = largest(row, width)
    if top == -math.inf:
        return top
    if beta < math.inf:
        total = 0.0
        for j in range(0, width, LANES):
            store(out, j, weigh(load(row, j), splat(top), beta))
            total += lane_sum(load(out, j))
        scale(out, out, width, 1.0 / total)
        return top + math.log(total) / beta
    fill(out, width, 0.0)
    for j in range(width):
        if row[j] == top:
            out[j] = 1.0
            break
    return top
