"""Running message passing on a graph with cycles, until its two bounds meet.

Consistent marginals give a value from below, and a backward sweep one from above. At ``beta = inf``
the relaxation is the linear programme over consistent marginals. Hard messages can stall short of
its optimum and give no fractional solution, so the messages run at a temperature that falls as far
as is needed, and hard sweeps on a copy of them give the bound and a labelling.
"""

import math

from margent._native.jit import routine
from margent._native.pointers import at
from margent._native.rows import scale
from margent._native.types import Pointer
from margent._structures.messages import (
    GraphExample,
    backward,
    consistent_marginals,
    decode,
    expectations,
    forward,
    indicate,
    set_beliefs,
)

# Measuring the slack costs about a sweep or two.
_LONGEST_ROUND = 8


@routine
def _sweeps(
    net: GraphExample, beta: float, count: int, beliefs: Pointer, messages: Pointer
) -> float:
    bound = math.inf
    for _ in range(count):
        forward(net, beta, beliefs, messages)
        bound = backward(net, beta, beliefs, messages)
    return bound


@routine
def _strength(net: GraphExample) -> float:
    """Return the edges' mean range of potentials, which sets the scale of temperatures."""
    total = 0.0
    for e in range(net.n_edges):
        table = at(net.tables, e * net.n_states * net.width)
        low = high = table[0]
        for i in range(net.n_states):
            for j in range(i * net.width, i * net.width + net.n_states):
                low, high = min(low, table[j]), max(high, table[j])
        total += high - low
    return total / net.n_edges + 1e-100


@routine
def _round(
    net: GraphExample, beta: float, count: int, messages: Pointer, marginals: Pointer, work: Pointer
) -> tuple[float, float, float]:
    """Sweep, and write marginals. Return the upper bound, their score and their entropy / beta."""
    upper = _sweeps(net, beta, count, work, messages)
    consistent_marginals(net, beta, work, messages, marginals)
    score, entropy = expectations(net, marginals, at(work, net.n_nodes * net.width))
    return upper, score, entropy / beta


@routine
def relax(
    net: GraphExample,
    beta: float,
    tol: float,
    max_sweeps: int,
    messages: Pointer,
    marginals: Pointer,
    work: Pointer,
) -> tuple[float, float]:
    """Return the marginals' value, and by how much the relaxation's may be higher.

    That slack is at most ``tol``, unless ``max_sweeps`` were too few. The messages are kept for
    the next call.
    """
    set_beliefs(net, work, messages)
    done, value, slack = 0, 0.0, math.inf
    while slack > tol and done < max_sweeps:
        count = min(done + 1, _LONGEST_ROUND, max_sweeps - done)
        upper, score, entropy = _round(net, beta, count, messages, marginals, work)
        done, value, slack = done + count, score + entropy, upper - score - entropy
    return value, max(slack, 0.0)


@routine
def relax_hard(
    net: GraphExample,
    tol: float,
    max_sweeps: int,
    whole: bool,
    messages: Pointer,
    temperature: Pointer,
    marginals: Pointer,
    work: Pointer,
) -> tuple[float, float]:
    """Do as `relax` does at ``beta = inf``. With ``whole``, the marginals indicate a labelling."""
    size, links = net.n_nodes * net.width, 2 * net.n_edges * net.width
    hard_beliefs, hard = at(work, size), at(work, 2 * size)
    trial, path = at(hard, links), at(hard, links + net.n_nodes)
    set_beliefs(net, work, messages)
    # Start a little warmer, since the last call's potentials may have needed a lower temperature.
    hottest = 0.1 * _strength(net)
    initial = temperature[0] * (1.0 if whole else 1.5) if temperature[0] else hottest
    temperature[0] = min(max(initial, 1e-8 * hottest), hottest)
    done, upper, best, score = 0, math.inf, -math.inf, -math.inf
    while done == 0 or (upper - max(score, best) > tol and done < max_sweeps):
        count = min(done + 1, _LONGEST_ROUND, max_sweeps - done)
        done += count
        smooth, score, entropy = _round(net, 1.0 / temperature[0], count, messages, marginals, work)
        scale(hard, messages, links, 1.0)
        scale(hard_beliefs, work, size, 1.0)
        upper = min(upper, _sweeps(net, math.inf, 1 + count // 2, hard_beliefs, hard))
        decoded = decode(net, hard_beliefs, hard, trial)
        if decoded > best:
            best = decoded
            for node in range(net.n_nodes):
                path[node] = trial[node]
        if smooth - score - entropy < 0.5 * (upper - score) and upper - best > tol:
            temperature[0] /= 2
    if whole or best >= score or upper - best <= tol:
        indicate(net, path, marginals)
        return best, max(upper - (max(score, best) if whole else best), 0.0)
    return score, max(upper - score, 0.0)
