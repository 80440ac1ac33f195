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
    """A typical edge's range of potentials, which sets the scale of temperatures."""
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
    enough: float,
    most: int,
    messages: Pointer,
    marginals: Pointer,
    work: Pointer,
) -> tuple[float, float]:
    """Return the marginals' value, and by how much the relaxation's may be higher.

    That is at most ``enough``, unless ``most`` sweeps did not do. The messages are kept for the
    next call.
    """
    set_beliefs(net, work, messages)
    done, value, slack = 0, 0.0, math.inf
    while slack > enough and done < most:
        count = min(done + 1, _LONGEST_ROUND, most - done)
        upper, score, entropy = _round(net, beta, count, messages, marginals, work)
        done, value, slack = done + count, score + entropy, upper - score - entropy
    return value, max(slack, 0.0)


@routine
def relax_hard(
    net: GraphExample,
    enough: float,
    most: int,
    whole: bool,
    messages: Pointer,
    heat: Pointer,
    marginals: Pointer,
    work: Pointer,
) -> tuple[float, float]:
    """`relax` at ``beta = inf``. With ``whole``, the marginals are those of a labelling."""
    size, links = net.n_nodes * net.width, 2 * net.n_edges * net.width
    hard_beliefs, hard = at(work, size), at(work, 2 * size)
    trial, path = at(hard, links), at(hard, links + net.n_nodes)
    set_beliefs(net, work, messages)
    # Warming a little undoes a chill that other potentials needed.
    hottest = 0.1 * _strength(net)
    wanted = heat[0] * (1.0 if whole else 1.5) if heat[0] else hottest
    heat[0] = min(max(wanted, 1e-8 * hottest), hottest)
    done, upper, labelled, score = 0, math.inf, -math.inf, -math.inf
    while done == 0 or (upper - max(score, labelled) > enough and done < most):
        count = min(done + 1, _LONGEST_ROUND, most - done)
        done += count
        smooth, score, entropy = _round(net, 1.0 / heat[0], count, messages, marginals, work)
        scale(hard, messages, links, 1.0)
        scale(hard_beliefs, work, size, 1.0)
        upper = min(upper, _sweeps(net, math.inf, 1 + count // 2, hard_beliefs, hard))
        found = decode(net, hard_beliefs, hard, trial)
        if found > labelled:
            labelled = found
            for node in range(net.n_nodes):
                path[node] = trial[node]
        if smooth - score - entropy < 0.5 * (upper - score) and upper - labelled > enough:
            heat[0] /= 2
    if whole or labelled >= score or upper - labelled <= enough:
        indicate(net, path, marginals)
        return labelled, max(upper - (max(score, labelled) if whole else labelled), 0.0)
    return score, max(upper - score, 0.0)
