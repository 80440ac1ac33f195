"""Chain recursions on scores: Viterbi, and the forward-backward that never underflows.

    forward[t, j] = nodes[t, j] + softmax over i of (forward[t - 1, i] + table[i, j])

where softmax is (1 / beta) log sum exp(beta .), or the maximum at ``beta = inf``. Each row is
shifted to a maximum of 0, so precision does not decay along the chain. The table of the edge into
node t starts ``t * step`` after ``table``, so a step of 0 shares one. Time is O(length states^2).
"""

import math

from margent._native.jit import inlined, routine
from margent._native.pointers import at
from margent._native.rows import TILE, add_scaled, fill, largest, scale
from margent._native.simd import LANES, lane_sum, load, maximum, splat, store
from margent._native.types import Pointer
from margent._structures.base import weigh

# Viterbi shifts no scores below this size, so that rounding breaks ties exactly as in CRFsuite.
_UNSHIFTED = 1e6


@inlined
def _best_step(out: Pointer, row: Pointer, table: Pointer, n_states: int, width: int) -> None:
    """Set out[j] to the maximum over i of row[i] + table[i, j]."""
    fill(out, width, -math.inf)
    for low in range(0, n_states, TILE):
        for j in range(0, width, LANES):
            best = load(out, j)
            for i in range(low, min(low + TILE, n_states)):
                best = maximum(splat(row[i]) + load(table, i * width + j), best)
            store(out, j, best)


@routine
def forward_scores(
    nodes: Pointer,
    table: Pointer,
    step: int,
    length: int,
    n_states: int,
    width: int,
    beta: float,
    forward: Pointer,
    sums: Pointer,
    unshifted: float,
) -> float:
    """Write the forward scores and return the last one's maximum, with all the shifts added.

    ``sums`` is one row. A row whose maximum is within ``unshifted`` of 0 is left as it is.
    """
    shifts = shift = 0.0
    for t in range(length):
        row = at(forward, t * width)
        if t == 0:
            fill(row, width, 0.0)
        else:
            before, table = at(row, -width), at(table, step)
            _best_step(row, before, table, n_states, width)
            if beta < math.inf:
                fill(sums, width, 0.0)
                for i in range(n_states):
                    for j in range(0, width, LANES):
                        scores = splat(before[i]) + load(table, i * width + j)
                        store(sums, j, load(sums, j) + weigh(scores, load(row, j), beta))
                for j in range(n_states):
                    row[j] += math.log(sums[j]) / beta
        add_scaled(row, at(nodes, t * width), width, 1.0)
        shift = largest(row, width)
        if shift == -math.inf:
            return shift
        if abs(shift) > unshifted:
            for j in range(0, width, LANES):
                store(row, j, load(row, j) - splat(shift))
            shifts, shift = shifts + shift, 0.0
    return shifts + shift


@inlined
def best_before(row: Pointer, column: Pointer, n_states: int, step: int) -> int:
    """Return the lowest i that maximises row[i] + column[i * step]."""
    winner, best = 0, -math.inf
    for i in range(n_states):
        score = row[i] + column[i * step]
        if score > best:
            winner, best = i, score
    return winner


@routine
def viterbi(
    nodes: Pointer,
    table: Pointer,
    step: int,
    length: int,
    n_states: int,
    width: int,
    path: Pointer,
    work: Pointer,
) -> float:
    """Return the best score and write its path. Ties go to the lowest state, last node first."""
    value = forward_scores(
        nodes, table, step, length, n_states, width, math.inf, work, work, _UNSHIFTED
    )
    if value == -math.inf:
        return value
    # Finding one predecessor again costs less than recording all of them.
    last = at(work, (length - 1) * width)
    state = best_before(last, last, n_states, 1)
    path[length - 1] = state
    for t in range(length - 2, -1, -1):
        state = best_before(at(work, t * width), at(table, (t + 1) * step + state), n_states, width)
        path[t] = state
    return value


@routine
def log_marginals(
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
    """Return the value and write the marginals, for a finite beta.

    The backward sweep shares each node's marginal among its predecessors, in the proportions
    that made its forward score. It handles probabilities only, so it cannot overflow.
    """
    area = n_states * width
    shares = work
    tops = at(shares, area)
    forward = at(tops, width)
    value = forward_scores(nodes, table, step, length, n_states, width, beta, forward, tops, 0.0)
    if value == -math.inf:
        return value

    last = at(node_marginals, (length - 1) * width)
    total = 0.0
    for j in range(0, width, LANES):
        store(last, j, weigh(load(forward, (length - 1) * width + j), splat(0.0), beta))
        total += lane_sum(load(last, j))
    scale(last, last, width, 1.0 / total)

    fill(table_marginals, area + (length - 1) * step, 0.0)
    for t in range(length - 2, -1, -1):
        row, out = at(forward, t * width), at(node_marginals, t * width)
        edge_table, pairs = at(table, (t + 1) * step), at(table_marginals, (t + 1) * step)
        _best_step(tops, row, edge_table, n_states, width)
        fill(out, width, 0.0)
        for i in range(n_states):
            for j in range(0, width, LANES):
                share = weigh(splat(row[i]) + load(edge_table, i * width + j), load(tops, j), beta)
                store(shares, i * width + j, share)
                store(out, j, load(out, j) + share)
        for j in range(width):
            tops[j] = out[width + j] / out[j] if out[j] > 0.0 else 0.0
        fill(out, width, 0.0)
        for i in range(n_states):
            sums = splat(0.0)
            for j in range(0, width, LANES):
                edge = load(shares, i * width + j) * load(tops, j)
                store(pairs, i * width + j, load(pairs, i * width + j) + edge)
                sums = sums + edge
            out[i] = lane_sum(sums)
    return value + math.log(total) / beta
