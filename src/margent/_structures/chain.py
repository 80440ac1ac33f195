"""Chains: a state per node, and one table of transition potentials shared by all the edges."""

import math
from typing import NamedTuple

import numpy as np

from margent._native.jit import inlined, kernel
from margent._native.pointers import at
from margent._native.rows import fill
from margent._native.simd import LANES, padded
from margent._native.types import Floats, Ints, Pointer
from margent._structures.base import implements
from margent._structures.chain_log import log_marginals, viterbi
from margent._structures.chain_scaled import scaled_marginals


class Chain(NamedTuple):
    """Potentials are the node rows, then the ``(from, to)`` table with padded rows."""

    offsets: Ints
    n_states: int

    def sizes(self) -> Ints:
        return np.asarray((np.diff(self.offsets) + self.n_states) * padded(self.n_states))

    def best_sizes(self) -> Ints:
        lengths = np.diff(self.offsets)
        return np.asarray(lengths + np.minimum(lengths - 1, self.n_states**2))

    def work_size(self) -> int:
        longest = int(np.diff(self.offsets).max(initial=0))
        return (2 * self.n_states + 2 * longest + 1) * padded(self.n_states)

    def effort(self) -> Floats:
        return (3.0 * np.diff(self.offsets) + 20.0) * (self.n_states + 16) * padded(self.n_states)


@inlined
def _marginals(
    nodes: Pointer,
    table: Pointer,
    length: int,
    n_states: int,
    width: int,
    beta: float,
    node_marginals: Pointer,
    table_marginals: Pointer,
    work: Pointer,
) -> float:
    arguments = (nodes, table, length, n_states, width, beta, node_marginals, table_marginals, work)
    value = scaled_marginals(*arguments)
    return log_marginals(*arguments) if math.isnan(value) else value


@implements(Chain)
def _infer(
    chain: Chain, example: int, potentials: Pointer, beta: float, marginals: Pointer, work: Pointer
) -> float:
    length = chain.offsets[example + 1] - chain.offsets[example]
    n_states = chain.n_states
    width = -(-n_states // LANES) * LANES
    table, pairs = at(potentials, length * width), at(marginals, length * width)
    if beta < math.inf:
        return _marginals(potentials, table, length, n_states, width, beta, marginals, pairs, work)
    path = at(work, length * width)
    value = viterbi(potentials, table, length, n_states, width, path, work)
    fill(marginals, (length + n_states) * width, 0.0)
    if value > -math.inf:
        for t in range(length):
            marginals[t * width + int(path[t])] = 1.0
            if t:
                pairs[int(path[t - 1]) * width + int(path[t])] += 1.0
    return value


@kernel
def best_paths(
    offsets: Ints, nodes: Floats, table: Floats, paths: Floats, values: Floats, work: Floats
) -> None:
    """Decode many chains that share ``table``. ``nodes`` is ``(n_nodes, width)``."""
    n_states, width = table.shape
    for n in range(len(offsets) - 1):
        first, length = offsets[n], offsets[n + 1] - offsets[n]
        values[n] = 0.0
        if length:
            rows, path = at(nodes, first * width), at(paths, first)
            values[n] = viterbi(rows, at(table, 0), length, n_states, width, path, at(work, 0))


@kernel
def node_marginals(
    offsets: Ints,
    nodes: Floats,
    table: Floats,
    beta: float,
    out: Floats,
    values: Floats,
    work: Floats,
) -> None:
    """Marginalise many chains that share ``table``. ``work`` has room for one table more."""
    n_states, width = table.shape
    pairs, rest = at(work, 0), at(work, table.size)
    for n in range(len(offsets) - 1):
        first, length = offsets[n], offsets[n + 1] - offsets[n]
        values[n] = 0.0
        if length:
            rows, marginals = at(nodes, first * width), at(out, first * width)
            values[n] = _marginals(
                rows, at(table, 0), length, n_states, width, beta, marginals, pairs, rest
            )
