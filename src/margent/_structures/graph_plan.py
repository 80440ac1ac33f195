"""Choosing how to infer on each graph, and laying out the steps."""

import heapq
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from margent._data.sparse_rows import offsets_of
from margent._native.jit import kernel
from margent._native.memory import aligned_zeros, require_memory
from margent._native.simd import padded
from margent._native.types import Bools, Ints
from margent._structures.base import Slack
from margent._structures.elimination import MAX_SCOPE, Buckets
from margent._structures.graph import ELIMINATION, FOREST, RELAXATION, Graphs, Schedule, WarmStart

INFERENCES = ("auto", "exact", "relaxed")
# "auto" eliminates while the buckets are small, or cost no more than about `_SWEEPS` sweeps.
_SMALL, _SWEEPS = 10_000, 60
_MOST_CELLS = 2**25
# A graph is at least as wide as any part of it, and a part is quicker to rule out.
_PROBE = 1000

Scopes = list[tuple[int, list[int]]]


class _Plan(NamedTuple):
    """The rows of `Buckets`, while they are being built."""

    buckets: list[list[int]]
    factors: list[list[int]]
    strides: list[int]


def plan_graphs(
    offsets: Ints,
    edge_offsets: Ints,
    edges: Ints,
    n_states: int,
    inference: str,
    *,
    symmetric: bool = False,
    first_sample: int = 0,
) -> Graphs:
    """Choose each graph's inference and plan it, given checked edges. A forest is always exact."""
    count, width, n_edges = len(offsets) - 1, padded(n_states), np.diff(edge_offsets)
    rows = int(offsets[-1] + len(edges) * (n_states + 2))
    require_memory(
        32 * rows * width / max(count, 1),
        "inference on a graph",
        "Use fewer labels or smaller graphs.",
    )
    schedule, loopy = _schedule(offsets, edge_offsets, edges)
    methods = np.where(loopy, RELAXATION, FOREST)
    plan, spans, work = (
        _Plan([], [], []),
        np.zeros((count, 2), np.int64),
        np.zeros(count, np.int64),
    )
    cache: dict[tuple[int, bytes], tuple[int, int, int] | None] = {}
    for n in np.flatnonzero(loopy & (inference != "relaxed")):
        pairs, size = edges[edge_offsets[n] : edge_offsets[n + 1]], int(offsets[n + 1] - offsets[n])
        if (key := (size, pairs.tobytes())) not in cache:
            budget = (
                _MOST_CELLS
                if inference == "exact"
                else min(max(_SMALL, _SWEEPS * len(pairs) * n_states**2), _MOST_CELLS)
            )
            scopes, start = _best_scopes(size, pairs, n_states, budget), len(plan.buckets)
            cache[key] = (
                scopes and (start, start + size, _add_buckets(plan, scopes, pairs, n_states))
            ) or None
        if entry := cache[key]:
            methods[n], spans[n], work[n] = ELIMINATION, entry[:2], entry[2]
        elif inference == "exact":
            raise ValueError(
                f"sample {first_sample + n}: the graph is too wide for exact inference, which "
                f"would need over {_MOST_CELLS:,} cells. Use inference='auto'."
            )
    buckets = Buckets(
        spans,
        np.array(plan.buckets, np.int64).reshape(-1, 7),
        np.array(plan.factors, np.int64).reshape(-1, 3),
        np.array(plan.strides, np.int64),
    )
    starts = offsets_of(4 * width * n_edges * (methods == RELAXATION))
    require_memory(8 * starts[-1], "the graphs' messages", "Use fewer or smaller graphs.")
    memory = WarmStart(starts, aligned_zeros(int(starts[-1])), np.zeros((count, 2)))
    slack = Slack(np.full(1, 1e-6), np.zeros((count, 2)))
    shape = (offsets, n_states, edge_offsets, edges, symmetric)
    return Graphs(*shape, methods, schedule, buckets, work, memory, slack)


def _schedule(offsets: Ints, edge_offsets: Ints, edges: Ints) -> tuple[Schedule, Bools]:
    """Order the nodes and weight the edges, and also return which examples have a cycle.

    The nodes on or between cycles come first, then the trees that hang off them, root first.
    """
    n_nodes, examples = int(offsets[-1]), np.arange(len(offsets) - 1)
    owners, edge_owners = examples.repeat(np.diff(offsets)), examples.repeat(np.diff(edge_offsets))
    ends = edges + offsets[edge_owners, None]
    peeled = np.full(n_nodes, n_nodes)
    neighbours, queue = np.zeros((2, n_nodes), np.int64)
    _peel(ends, np.bincount(ends.ravel(), minlength=n_nodes), neighbours, queue, peeled)
    order = np.lexsort((-peeled, owners))
    ranks = np.empty_like(order)
    ranks[order] = np.arange(n_nodes)
    early, late = np.sort(ranks[ends], axis=1).T
    inner = (peeled[ends] == n_nodes).all(axis=1)
    # Keeping the weights out of a node under 1 as well makes every sweep lower the bound.
    leaving, entering = (
        np.bincount(side[inner], minlength=n_nodes)[side] for side in (early, late)
    )
    rho = 1 / np.where(inner, np.maximum(leaving, entering), 1)
    links = 2 * (np.arange(len(edges)) - edge_offsets[edge_owners]) + (ranks[ends[:, 1]] == late)
    starts = offsets_of(np.bincount(late, minlength=n_nodes))
    schedule = Schedule(
        order - offsets[owners], starts, links[np.argsort(late, kind="stable")], rho
    )
    return schedule, np.bincount(edge_owners[inner], minlength=len(examples)) > 0


@kernel
def _peel(ends: Ints, degrees: Ints, neighbours: Ints, queue: Ints, peeled: Ints) -> None:
    """Number the nodes as they are pulled off as leaves. A leaf's neighbour is the xor of all."""
    for e in range(len(ends)):
        neighbours[ends[e, 0]] ^= ends[e, 1]
        neighbours[ends[e, 1]] ^= ends[e, 0]
    count = done = 0
    for node in range(len(degrees)):
        if degrees[node] <= 1:
            queue[count] = node
            count += 1
    while done < count:
        node = queue[done]
        peeled[node] = done
        done += 1
        if degrees[node]:
            other = neighbours[node]
            neighbours[other] ^= node
            degrees[other] -= 1
            if degrees[other] == 1:
                queue[count] = other
                count += 1


def _best_scopes(n_nodes: int, edges: Ints, n_states: int, budget: float) -> Scopes | None:
    """Return the cheapest order that fits, if any: as given, breadth first, or by least degree."""
    links = scipy.sparse.csr_matrix((np.ones(len(edges)), edges.T), shape=(n_nodes, n_nodes))
    banded = reverse_cuthill_mckee(links)
    if n_nodes > 2 * _PROBE:
        part = links[banded[:_PROBE]][:, banded[:_PROBE]]
        if _best_scopes(_PROBE, np.column_stack(part.nonzero()), n_states, budget) is None:
            return None
    best = None
    for order in (range(n_nodes), banded.tolist(), None):
        if result := _scopes(n_nodes, edges, order, n_states, budget):
            best, budget = result[0], result[1] - 1
    return best


def _scopes(
    n_nodes: int, edges: Ints, order: Iterable[int] | None, n_states: int, budget: float
) -> tuple[Scopes, int] | None:
    """Eliminate in ``order``, or by least degree. Return the scopes and cell count, if they fit."""
    neighbours: dict[int, set[int]] = {node: set() for node in range(n_nodes)}
    for a, b in edges.tolist():
        neighbours[a].add(b)
        neighbours[b].add(a)
    heap = sorted((len(adjacent), node) for node, adjacent in neighbours.items())
    given, scopes, cells = iter(order or ()), [], 0
    while neighbours:
        degree, node = (-1, next(given)) if order else heapq.heappop(heap)
        if node not in neighbours or degree not in (-1, len(neighbours[node])):
            continue
        scope = neighbours.pop(node)
        cells += n_states ** (len(scope) + 1)
        if cells > budget or len(scope) > MAX_SCOPE:
            return None
        scopes.append((node, sorted(scope)))
        for other in scope:
            neighbours[other] |= scope
            neighbours[other] -= {node, other}
            if not order:
                heapq.heappush(heap, (len(neighbours[other]), other))
    return scopes, cells


def _add_buckets(plan: _Plan, scopes: Scopes, edges: Ints, n_states: int) -> int:
    """Append one graph's buckets to the plan, and return the scratch length that they need."""
    width, rank = padded(n_states), {node: i for i, (node, _) in enumerate(scopes)}
    # Each factor waits with its first node to go, as (length, offset, each node's stride).
    waiting: dict[int, list[tuple[int, int, dict[int, int]]]] = {node: [] for node in rank}
    for e, (a, b) in enumerate(edges.tolist()):
        offset = (len(scopes) + e * n_states) * width
        waiting[min(a, b, key=rank.__getitem__)].append((0, offset, {a: width, b: 1}))
    used = MAX_SCOPE
    for node, scope in scopes:
        rows, first = math.prod([n_states] * len(scope)), len(plan.factors)
        for length, offset, strides in waiting[node]:
            plan.factors.append([length, offset, len(plan.strides)])
            plan.strides.extend(strides.get(each, 0) for each in (node, *scope))
        message = used + rows * width
        plan.buckets.append([node, len(scope), rows, used, message, first, len(plan.factors)])
        if scope:
            strides = {each: n_states**d for d, each in enumerate(scope)}
            waiting[min(scope, key=rank.__getitem__)].append((rows, message, strides))
        used = message + padded(rows)
    return used
