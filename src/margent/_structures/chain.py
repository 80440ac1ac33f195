"""Chains: a state per node, and one table of transition potentials shared by all the edges."""

import math
from typing import NamedTuple

import numpy as np

from margent._native.jit import inlined, kernel
from margent._native.pointers import at
from margent._native.rows import add_scaled, fill
from margent._native.simd import LANES, padded
from margent._native.types import Bools, Floats, Ints, Pointer
from margent._structures.base import implements
from margent._structures.chain_log import best_before, forward_scores, log_marginals, viterbi
from margent._structures.chain_scaled import scaled_marginals


class Chain(NamedTuple):
    """Potentials are the node rows, then the ``(from, to)`` table with padded rows.

    A ``barrier`` of 0 and -inf has the table's rows, then one for first and one for last nodes.
    """

    offsets: Ints
    n_states: int
    barrier: Floats = np.empty((0, 0))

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


def barrier_of(forbidden: Bools, states_per_label: int) -> Floats:
    """The barrier for a mask of label pairs whose last row and column are the start and the end."""
    if not forbidden.any():
        return np.empty((0, 0))
    pairs = forbidden[:-1, :-1].repeat(states_per_label, axis=0)
    rows = np.vstack([pairs, forbidden[-1, :-1], forbidden[:-1, -1]]).repeat(states_per_label, 1)
    barrier = np.zeros((len(rows), padded(len(pairs))))
    barrier[:, : len(pairs)][rows] = -np.inf
    return barrier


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
    if len(chain.barrier):
        add_scaled(table, at(chain.barrier, 0), n_states * width, 1.0)
        add_scaled(potentials, at(chain.barrier, n_states * width), width, 1.0)
        add_scaled(at(table, -width), at(chain.barrier, (n_states + 1) * width), width, 1.0)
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
    pair_totals: Floats,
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
            add_scaled(at(pair_totals, 0), pairs, table.size, 1.0)


@kernel
def forward_rows(
    offsets: Ints,
    nodes: Floats,
    table: Floats,
    beta: float,
    out: Floats,
    shifts: Floats,
    work: Floats,
) -> None:
    """Run `forward_scores` on many chains that share ``table``."""
    n_states, width = table.shape
    for n in range(len(offsets) - 1):
        first, length = offsets[n] * width, offsets[n + 1] - offsets[n]
        rows, forward = at(nodes, first), at(out, first)
        shifts[n] = forward_scores(
            rows, at(table, 0), length, n_states, width, beta, forward, at(work, 0)
        )


@kernel
def backtrack(forward: Floats, table: Floats, path: Ints, last: int) -> None:
    """Fill ``path[:last]`` with the best way to reach ``path[last]``."""
    n_states, width = table.shape
    for t in range(last - 1, -1, -1):
        path[t] = best_before(at(forward, t * width), at(table, path[t + 1]), n_states, width)
