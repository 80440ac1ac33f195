"""Tree-reweighted message passing: exact on a forest, and a convex upper bound on any graph.

Nodes are put in order, and each edge gets a weight rho such that those into a node from earlier
ones sum to at most 1. The entropy  sum of H(node) - sum of rho I(edge)  is then an average of
forests' entropies, so it is concave and never below the true one (Wainwright, Jaakkola and Willsky,
2005). With b a node's potentials plus its incoming messages, a node sends along each edge

    message(x_to) = softmax at beta / rho over x of (table(x, x_to) + rho b(x) - returning(x))

in sweeps forward and back (Kolmogorov, 2006). By Hoelder's inequality, each backward sweep gives an
upper bound on the value, whatever the messages were (Liu and Ihler, 2011).
"""

import math
from typing import NamedTuple

from margent._native.jit import inlined, routine
from margent._native.pointers import at
from margent._native.rows import add_scaled, dot, fill, largest, scale
from margent._native.simd import LANES, fma, lane_max, lane_sum, load, maximum, splat, store
from margent._native.types import Pointer
from margent._structures.base import weigh

# A term below exp of this is lost in rounding.
_NEGLIGIBLE = -37.0


class GraphExample(NamedTuple):
    """One graph. Node ``order[p]`` has the ``links[starts[p]:starts[p + 1]]`` to earlier ones.

    A link is twice an edge's number, plus 1 if the later node is the edge's second. ``ends[link]``
    is that node, and the row ``link`` of the messages is the one sent to it.
    """

    n_nodes: int
    n_edges: int
    n_states: int
    width: int
    ends: Pointer
    order: Pointer
    starts: Pointer
    links: Pointer
    rho: Pointer
    nodes: Pointer
    tables: Pointer
    rows: Pointer  # Three rows of scratch.


@inlined
def _soft_maximum(row: Pointer, width: int, beta: float) -> float:
    top = largest(row, width)
    if beta == math.inf:
        return top
    total = splat(0.0)
    for j in range(0, width, LANES):
        total = total + weigh(load(row, j), splat(top), beta)
    return top + math.log(lane_sum(total)) / beta


@inlined
def _outgoing(
    net: GraphExample, link: int, beliefs: Pointer, messages: Pointer, out: Pointer
) -> None:
    """Write rho times the belief of the node at ``link``, less the message sent to it."""
    width, rho = net.width, splat(net.rho[link >> 1])
    for j in range(0, width, LANES):
        store(
            out,
            j,
            rho * load(beliefs, net.ends[link] * width + j) - load(messages, link * width + j),
        )


@routine
def _send(net: GraphExample, link: int, beta: float, beliefs: Pointer, messages: Pointer) -> float:
    """Send a message from ``link`` along its edge. Return the shift that made its maximum 0."""
    n_states, width = net.n_states, net.width
    source, new, spare = net.rows, at(net.rows, width), at(net.rows, 2 * width)
    table, edge_beta = at(net.tables, (link >> 1) * n_states * width), beta / net.rho[link >> 1]
    _outgoing(net, link, beliefs, messages, source)
    if link & 1:
        for i in range(n_states):
            for j in range(0, width, LANES):
                store(spare, j, load(source, j) + load(table, i * width + j))
            new[i] = _soft_maximum(spare, width, edge_beta)
    else:
        for j in range(0, width, LANES):
            tops, total = splat(-math.inf), splat(0.0)
            for i in range(n_states):
                tops = maximum(splat(source[i]) + load(table, i * width + j), tops)
            store(new, j, tops)
            if edge_beta < math.inf:
                for i in range(n_states):
                    scores = splat(source[i]) + load(table, i * width + j)
                    if edge_beta * lane_max(scores - tops) > _NEGLIGIBLE:
                        total = total + weigh(scores, tops, edge_beta)
                store(spare, j, total)
        for i in range(n_states if edge_beta < math.inf else 0):
            new[i] += math.log(spare[i]) / edge_beta
    shift = new[0]
    for i in range(1, n_states):
        shift = max(shift, new[i])
    message, belief = at(messages, (link ^ 1) * width), at(beliefs, net.ends[link ^ 1] * width)
    for i in range(n_states):
        belief[i] += new[i] - shift - message[i]
        message[i] = new[i] - shift
    return float(shift)


@routine
def set_beliefs(net: GraphExample, beliefs: Pointer, messages: Pointer) -> None:
    scale(beliefs, net.nodes, net.n_nodes * net.width, 1.0)
    for link in range(2 * net.n_edges):
        add_scaled(
            at(beliefs, net.ends[link] * net.width), at(messages, link * net.width), net.width, 1.0
        )


@routine
def forward(net: GraphExample, beta: float, beliefs: Pointer, messages: Pointer) -> None:
    for k in range(net.starts[0], net.starts[net.n_nodes]):
        _send(net, net.links[k] ^ 1, beta, beliefs, messages)


@routine
def backward(net: GraphExample, beta: float, beliefs: Pointer, messages: Pointer) -> float:
    """Sweep back, and return the upper bound."""
    bound = 0.0
    for p in range(net.n_nodes - 1, -1, -1):
        mass = 1.0
        for k in range(net.starts[p], net.starts[p + 1]):
            bound += _send(net, net.links[k], beta, beliefs, messages)
            mass -= net.rho[net.links[k] >> 1]
        if mass > 1e-12:
            bound += mass * _soft_maximum(at(beliefs, net.order[p] * net.width), net.width, beta)
    return bound


@inlined
def _cell(net: GraphExample, edge: int, first: float, second: float) -> int:
    return (edge * net.n_states + int(first)) * net.width + int(second)


@routine
def decode(net: GraphExample, beliefs: Pointer, messages: Pointer, path: Pointer) -> float:
    """Label each node given the earlier, after a backward sweep at beta = inf. Return the score."""
    width, scores, total = net.width, net.rows, 0.0
    for p in range(net.n_nodes):
        node = net.order[p]
        scale(scores, at(beliefs, node * width), width, 1.0)
        for k in range(net.starts[p], net.starts[p + 1]):
            link = net.links[k]
            other = path[net.ends[link ^ 1]]
            for i in range(net.n_states):
                first, second = (other, float(i)) if link & 1 else (float(i), other)
                scores[i] += (
                    net.tables[_cell(net, link >> 1, first, second)] - messages[link * width + i]
                )
        best = 0
        for i in range(1, net.n_states):
            best = i if scores[i] > scores[best] else best
        path[node] = best
        total += net.nodes[node * width + best]
    for e in range(net.n_edges):
        total += net.tables[_cell(net, e, path[net.ends[2 * e]], path[net.ends[2 * e + 1]])]
    return total


@routine
def indicate(net: GraphExample, path: Pointer, marginals: Pointer) -> None:
    """Write the marginals that indicate the labelling ``path``."""
    pairs = at(marginals, net.n_nodes * net.width)
    fill(marginals, (net.n_nodes + net.n_edges * net.n_states) * net.width, 0.0)
    for node in range(net.n_nodes):
        marginals[node * net.width + int(path[node])] = 1.0
    for e in range(net.n_edges):
        pairs[_cell(net, e, path[net.ends[2 * e]], path[net.ends[2 * e + 1]])] = 1.0


@inlined
def _distribute(row: Pointer, width: int, beta: float, mass: float, out: Pointer) -> None:
    """Write a distribution proportional to exp(beta row), which sums to ``mass``."""
    top, total = splat(largest(row, width)), splat(0.0)
    for j in range(0, width, LANES):
        store(out, j, weigh(load(row, j), top, beta))
        total = total + load(out, j)
    scale(out, out, width, mass / lane_sum(total))


@routine
def consistent_marginals(
    net: GraphExample, beta: float, beliefs: Pointer, messages: Pointer, marginals: Pointer
) -> None:
    """Write marginals in which every edge agrees with its two nodes, converged or not.

    An edge's rows are scaled to one node, its columns cut to the other, and what is then lacking is
    added as an outer product (Altschuler, Weed and Rigollet, 2017).
    """
    n_states, width = net.n_states, net.width
    source, sums, factors = net.rows, at(net.rows, width), at(net.rows, 2 * width)
    for node in range(net.n_nodes):
        _distribute(at(beliefs, node * width), width, beta, 1.0, at(marginals, node * width))
    for e in range(net.n_edges):
        first, second = (
            at(marginals, net.ends[2 * e] * width),
            at(marginals, net.ends[2 * e + 1] * width),
        )
        table, pairs = (
            at(net.tables, e * n_states * width),
            at(marginals, (net.n_nodes + e * n_states) * width),
        )
        _outgoing(net, 2 * e + 1, beliefs, messages, source)
        fill(sums, width, 0.0)
        for i in range(n_states):
            row = at(pairs, i * width)
            fill(row, width, 0.0)
            if first[i] > 0.0:
                for j in range(0, width, LANES):
                    store(row, j, load(source, j) + load(table, i * width + j))
                _distribute(row, width, beta / net.rho[e], first[i], row)
                add_scaled(sums, row, width, 1.0)
        deficit = 0.0
        for j in range(width):
            factors[j] = second[j] / sums[j] if sums[j] > second[j] else 1.0
            sums[j] = max(second[j] - sums[j], 0.0)
            deficit += sums[j]
        for i in range(n_states if deficit > 0.0 else 0):
            row = at(pairs, i * width)
            share = splat(max(first[i] - dot(row, factors, width), 0.0) / deficit)
            for j in range(0, width, LANES):
                store(row, j, fma(share, load(sums, j), load(row, j) * load(factors, j)))


@inlined
def _entropy(probabilities: Pointer, size: int) -> float:
    total = 0.0
    for j in range(size):
        if probabilities[j] > 1e-17:
            total -= probabilities[j] * math.log(probabilities[j])
    return total


@routine
def expectations(net: GraphExample, marginals: Pointer, entropies: Pointer) -> tuple[float, float]:
    """Return the expected score and reweighted entropy. ``entropies`` is scratch for each node."""
    width, area, score, entropy = net.width, net.n_states * net.width, 0.0, 0.0
    for node in range(net.n_nodes):
        entropies[node] = _entropy(at(marginals, node * width), net.n_states)
        entropy += entropies[node]
        for j in range(node * width, node * width + net.n_states):
            score += marginals[j] * net.nodes[j] if marginals[j] > 0.0 else 0.0
    pairs = at(marginals, net.n_nodes * width)
    for e in range(net.n_edges):
        apart = entropies[net.ends[2 * e]] + entropies[net.ends[2 * e + 1]]
        entropy -= net.rho[e] * (apart - _entropy(at(pairs, e * area), area))
    return score + dot(pairs, net.tables, net.n_edges * area), entropy
