"""Graphs: a state per node, and a table of potentials for each edge."""

import math
from typing import NamedTuple

import numpy as np

from margent._native.jit import inlined
from margent._native.pointers import at
from margent._native.rows import fill
from margent._native.simd import padded
from margent._native.types import Floats, Ints, Pointer
from margent._structures.base import Slack, implements
from margent._structures.elimination import Buckets, eliminate
from margent._structures.messages import (
    GraphExample,
    backward,
    consistent_marginals,
    decode,
    forward,
    indicate,
    set_beliefs,
)
from margent._structures.relaxation import relax, relax_hard

FOREST, ELIMINATION, RELAXATION = range(3)


class Schedule(NamedTuple):
    """The arrays of each `GraphExample`, end to end. Only ``starts`` counts across examples."""

    order: Ints
    starts: Ints
    links: Ints
    rho: Floats


class WarmStart(NamedTuple):
    """The relaxation's state between calls: one set with clamps, and one without."""

    starts: Ints
    messages: Floats
    temperatures: Floats  # (n_examples, 2)


class Graphs(NamedTuple):
    """Graphs whose potentials are the node rows, then each edge's ``(first, second)`` table.

    A table has padded rows. It may forbid nothing, unless the example's method is elimination. If
    ``symmetric``, each acts as the mean of itself and its transpose.
    """

    offsets: Ints
    n_states: int
    edge_offsets: Ints
    edges: Ints  # (n_edges, 2), with each example's nodes numbered from 0.
    symmetric: bool
    methods: Ints
    schedule: Schedule
    buckets: Buckets
    bucket_work: Ints  # The scratch length that each example's buckets need.
    memory: WarmStart
    slack: Slack
    most_sweeps: int = 40  # In one call. The next goes on from there.
    whole: bool = False  # Whether a relaxation at beta = inf must give a labelling.

    @property
    def exact(self) -> bool:
        return not (self.methods == RELAXATION).any()

    def sizes(self) -> Ints:
        rows = np.diff(self.offsets) + np.diff(self.edge_offsets) * self.n_states
        return np.asarray(rows * padded(self.n_states))

    def best_sizes(self) -> Ints:
        states = np.where(self.methods == RELAXATION, self.n_states, 1)
        per_edge = np.maximum(states**2, 1 + self.symmetric)
        return np.asarray(np.diff(self.offsets) * states + np.diff(self.edge_offsets) * per_edge)

    def work_size(self) -> int:
        rows = 3 * np.diff(self.offsets) + 2 * np.diff(self.edge_offsets) + 3
        return int(np.maximum(rows * padded(self.n_states), self.bucket_work).max(initial=0))

    def effort(self) -> Floats:
        per_cell = np.where(self.methods == RELAXATION, 1000.0, 100.0)
        return np.asarray(per_cell * self.sizes() + 30.0 * self.bucket_work)


@inlined
def _symmetrise(tables: Pointer, count: int, n_states: int, width: int) -> None:
    for e in range(count):
        table = at(tables, e * n_states * width)
        for i in range(n_states):
            for j in range(i):
                mean = (table[i * width + j] + table[j * width + i]) / 2
                table[i * width + j] = table[j * width + i] = mean


@implements(Graphs)
def _infer(
    graphs: Graphs,
    example: int,
    potentials: Pointer,
    beta: float,
    marginals: Pointer,
    work: Pointer,
) -> float:
    first, first_edge = graphs.offsets[example], graphs.edge_offsets[example]
    n_nodes, n_edges = (
        graphs.offsets[example + 1] - first,
        graphs.edge_offsets[example + 1] - first_edge,
    )
    n_states, schedule = graphs.n_states, graphs.schedule
    width = padded(n_states)
    size, tables = n_nodes * width, at(potentials, n_nodes * width)
    net = GraphExample(
        n_nodes,
        n_edges,
        n_states,
        width,
        at(graphs.edges, 2 * first_edge),
        at(schedule.order, first),
        at(schedule.starts, first),
        at(schedule.links, 0),
        at(schedule.rho, first_edge),
        potentials,
        tables,
        work,
    )
    rest = at(work, 3 * width)
    if graphs.symmetric:
        _symmetrise(tables, n_edges, n_states, width)
    if graphs.methods[example] == ELIMINATION:
        fill(marginals, size + n_edges * n_states * width, 0.0)
        value = eliminate(
            graphs.buckets, example, n_states, width, potentials, beta, marginals, work
        )
    elif graphs.methods[example] == FOREST:
        messages, path = at(rest, size), at(rest, size + 2 * n_edges * width)
        fill(messages, 2 * n_edges * width, 0.0)
        set_beliefs(net, rest, messages)
        value = backward(net, beta, rest, messages)
        if beta < math.inf:
            forward(net, beta, rest, messages)
            consistent_marginals(net, beta, rest, messages, marginals)
        else:
            decode(net, rest, messages, path)
            indicate(net, path, marginals)
    else:
        clamped = 0
        for node in range(n_nodes):
            for j in range(n_states):
                clamped |= potentials[node * width + j] == -math.inf
        memory, tol = graphs.memory, graphs.slack.wanted[0] * n_nodes
        messages = at(memory.messages, memory.starts[example] + clamped * 2 * n_edges * width)
        temperature, sweeps = at(memory.temperatures, 2 * example + clamped), graphs.most_sweeps
        if beta < math.inf:
            value, slack = relax(net, beta, tol, sweeps, messages, marginals, rest)
        else:
            value, slack = relax_hard(
                net, tol, sweeps, graphs.whole, messages, temperature, marginals, rest
            )
        graphs.slack.left[example, clamped] = slack
    if graphs.symmetric:
        _symmetrise(at(marginals, size), n_edges, n_states, width)
    return value
