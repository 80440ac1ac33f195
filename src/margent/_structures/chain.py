"""Chains: a state per node, and one table of transition potentials shared by all the edges."""

import math
from typing import NamedTuple

import numpy as np

from margent._native.jit import inlined, kernel
from margent._native.pointers import at
from margent._native.rows import add_scaled, fill
from margent._native.simd import padded
from margent._native.types import Bools, Floats, Ints, Pointer
from margent._structures.base import implements
from margent._structures.chain_log import best_before, forward_scores, log_marginals, viterbi
from margent._structures.chain_scaled import scaled_marginals

NO_BARRIER: Floats = np.empty((0, 0))


class Chain(NamedTuple):
    """Chains whose potentials are the node rows, then the ``(from, to)`` table with padded rows.

    A ``barrier`` of 0 and -inf has the table's rows, then one for first and one for last nodes.
    If the chain is ``varying``, a table for each edge follows, which adds to the shared one.
    """

    offsets: Ints
    n_states: int
    barrier: Floats = NO_BARRIER
    varying: bool = False

    def sizes(self) -> Ints:
        lengths = np.diff(self.offsets)
        tables = lengths if self.varying else 1
        return np.asarray((lengths + tables * self.n_states) * padded(self.n_states))

    def best_sizes(self) -> Ints:
        lengths = np.diff(self.offsets)
        return np.asarray(lengths * (1 + self.varying) + np.minimum(lengths - 1, self.n_states**2))

    def work_size(self) -> int:
        longest = int(np.diff(self.offsets).max(initial=0))
        return (2 * self.n_states + 2 * longest + 1) * padded(self.n_states)

    def effort(self) -> Floats:
        per_node = 30.0 if self.varying else 3.0
        return (
            (per_node * np.diff(self.offsets) + 20.0) * (self.n_states + 16) * padded(self.n_states)
        )


def barrier_of(forbidden: Bools, states_per_label: int) -> Floats:
    """Build the barrier from a mask of label pairs, whose last row and column are start and end."""
    if not forbidden.any():
        return NO_BARRIER
    pairs = forbidden[:-1, :-1].repeat(states_per_label, axis=0)
    rows = np.vstack([pairs, forbidden[-1, :-1], forbidden[:-1, -1]]).repeat(states_per_label, 1)
    barrier = np.zeros((len(rows), padded(len(pairs))))
    barrier[:, : len(pairs)][rows] = -np.inf
    return barrier


@inlined
def _marginals(
    nodes: Pointer,
    table: Pointer,
    step: int,
    length: int,
    n_states: int,
    width: int,
    beta: float,
    node_marginals: Pointer,
    table_marginals: Pointer,
    work: Pointer,
) -> float:
    rest = (length, n_states, width, beta, node_marginals, table_marginals, work)
    value = math.nan if step else scaled_marginals(nodes, table, None, *rest)
    return log_marginals(nodes, table, step, *rest) if math.isnan(value) else value


@implements(Chain)
def _infer(
    chain: Chain, example: int, potentials: Pointer, beta: float, marginals: Pointer, work: Pointer
) -> float:
    length = chain.offsets[example + 1] - chain.offsets[example]
    n_states = chain.n_states
    width = padded(n_states)
    table, pairs = at(potentials, length * width), at(marginals, length * width)
    if len(chain.barrier):
        add_scaled(table, at(chain.barrier, 0), n_states * width, 1.0)
        add_scaled(potentials, at(chain.barrier, n_states * width), width, 1.0)
        add_scaled(at(table, -width), at(chain.barrier, (n_states + 1) * width), width, 1.0)
    step = n_states * width if chain.varying else 0
    for t in range(1, length if step else 0):
        add_scaled(at(table, t * step), table, step, 1.0)
    if beta < math.inf:
        value = _marginals(
            potentials, table, step, length, n_states, width, beta, marginals, pairs, work
        )
    else:
        path = at(work, length * width)
        value = viterbi(potentials, table, step, length, n_states, width, path, work)
        fill(marginals, (length + n_states) * width + (length - 1) * step, 0.0)
        for t in range(length if value > -math.inf else 0):
            marginals[t * width + int(path[t])] = 1.0
            if t:
                pairs[t * step + int(path[t - 1]) * width + int(path[t])] += 1.0
    for t in range(1, length if step else 0):
        add_scaled(pairs, at(pairs, t * step), step, 1.0)
    return value


@inlined
def _step(tables: Floats) -> int:
    """Return the stride between the tables of the edges into each node, or 0 if they share one."""
    step: int = tables.shape[1] * tables.shape[2] if len(tables) > 1 else 0
    return step


@kernel
def best_paths(
    offsets: Ints, nodes: Floats, tables: Floats, paths: Floats, values: Floats, work: Floats
) -> None:
    """Decode many chains. ``nodes`` is ``(n_nodes, width)``."""
    (_, n_states, width), step = tables.shape, _step(tables)
    for n in range(len(offsets) - 1):
        first, length = offsets[n], offsets[n + 1] - offsets[n]
        values[n] = 0.0
        if length:
            rows, table, path = at(nodes, first * width), at(tables, first * step), at(paths, first)
            values[n] = viterbi(rows, table, step, length, n_states, width, path, at(work, 0))


@kernel
def node_marginals(
    offsets: Ints,
    nodes: Floats,
    tables: Floats,
    beta: float,
    out: Floats,
    pair_totals: Floats,
    values: Floats,
    pairs: Floats,
    work: Floats,
) -> None:
    """Marginalise many chains. ``pairs`` has room for the tables of any one."""
    (_, n_states, width), step = tables.shape, _step(tables)
    for n in range(len(offsets) - 1):
        first, length = offsets[n], offsets[n + 1] - offsets[n]
        values[n] = 0.0
        if length:
            rows, table = at(nodes, first * width), at(tables, first * step)
            outputs = (at(out, first * width), at(pairs, 0), at(work, 0))
            values[n] = _marginals(rows, table, step, length, n_states, width, beta, *outputs)
            for t in range(length if step else 1):
                add_scaled(at(pair_totals, 0), at(pairs, t * step), n_states * width, 1.0)


@kernel
def forward_rows(
    offsets: Ints,
    nodes: Floats,
    tables: Floats,
    beta: float,
    out: Floats,
    shifts: Floats,
    work: Floats,
) -> None:
    """Run `forward_scores` on many chains."""
    (_, n_states, width), step = tables.shape, _step(tables)
    for n in range(len(offsets) - 1):
        first, length = offsets[n], offsets[n + 1] - offsets[n]
        rows, table, forward = (
            at(nodes, first * width),
            at(tables, first * step),
            at(out, first * width),
        )
        shifts[n] = forward_scores(
            rows, table, step, length, n_states, width, beta, forward, at(work, 0), 0.0
        )


@kernel
def backtrack(forward: Floats, tables: Floats, path: Ints, last: int) -> None:
    """Fill ``path[:last]`` with the best way to reach ``path[last]``."""
    _, n_states, width = tables.shape
    for t in range(last - 1, -1, -1):
        column = at(tables, (t + 1) * _step(tables) + path[t + 1])
        path[t] = best_before(at(forward, t * width), column, n_states, width)
