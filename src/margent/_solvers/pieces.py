"""Very long chains, for which a pass of the dual solver would be little more than one step.

They are cut into short pieces, each of which ends with a featureless copy of the next one's first
node. The two nodes at a cut carry, as costs, the messages that the rest of the chain sends them.
With the right messages the pieces have the whole chain's marginals, and so its gradient and its
optimum. Passes of the dual solver take turns with updates of the messages. Nothing proves that this
converges, so only the whole chains' objective and bound are reported, and another solver finishes
if need be.
"""

from collections.abc import Iterator

import numpy as np

from margent._data.labels import Targets
from margent._data.sparse_rows import offsets_of
from margent._native.jit import kernel
from margent._native.memory import aligned_zeros
from margent._native.pointers import at
from margent._native.types import Floats, Ids, Ints
from margent._native.vectors import inner
from margent._objective.linear import SPARE_ENTRIES, LinearMap
from margent._objective.penalty import Penalty
from margent._objective.problem import Problem, Tangent
from margent._solvers.dual import DualSolver
from margent._solvers.monitor import Monitor, penalised
from margent._structures.chain import Chain
from margent._structures.listed_chain import ListedChain

# The nodes of a piece, and the passes between updates of the messages.
_PIECE, _PASSES = 80, 4
# Pieces pay if the typical node's chain is this long, and there are this many weights.
_MIN_LENGTH, _MIN_WEIGHTS = 500, 2_000
# Beta times a message stays within this of its largest entry.
_RANGE = 36.0
# The rounds in which the gap must halve.
_PATIENCE = 5


def _chain(problem: Problem) -> Chain | None:
    structure = problem.structure
    chain = structure.chain if isinstance(structure, ListedChain) else structure
    return chain if isinstance(chain, Chain) and not chain.varying else None


def suits_pieces(problem: Problem) -> bool:
    lengths = np.diff(problem.structure.offsets).astype(float)
    long = lengths @ lengths >= _MIN_LENGTH * lengths.sum()
    return _chain(problem) is not None and bool(long) and problem.n_weights >= _MIN_WEIGHTS


def piece_steps(
    problem: Problem, penalty: Penalty, rng: np.random.Generator, monitor: Monitor
) -> Iterator[None]:
    """Make a few passes for each item taken. Ends early once they gain little."""
    pieces = _Pieces(problem)
    dual, ratio = DualSolver(pieces.problem, penalty, rng), 1.0
    tangent, gaps = Tangent(dual.tangent.counts, np.zeros(problem.n_examples)), [np.inf] * _PATIENCE
    while not monitor.done:
        for k in range(_PASSES):
            dual.step(averaged=k == _PASSES - 1)
        weights, gradient = dual.mean(), aligned_zeros(problem.n_weights)
        objective = abs(pieces.exchange(dual, weights, gradient) + penalty.value(weights))
        gaps.append(_gap(penalty, weights, gradient))
        stalled = not min(gaps[-_PATIENCE:]) < min(gaps[:-_PATIENCE]) / 2
        # The pieces' own gap says when a sweep of the whole chains is worth its time.
        estimate = ratio * gaps[-1] / max(objective, 1e-300)
        if measured := estimate <= monitor.tol or stalled or monitor.remaining == 1:
            objective = penalised(problem.upper_bound(weights, tangent, gradient), penalty, weights)
            gap = _gap(penalty, weights, gradient)
            monitor.offer(weights, objective)
            monitor.bound(objective - gap)
            ratio = 0.6 * gap / max(gaps[-1], 1e-300)
        monitor.record("pieces", measured=measured, estimate=estimate)
        yield
        if stalled:
            return


def _gap(penalty: Penalty, weights: Floats, gradient: Floats) -> float:
    """Return the duality gap that the loss's gradient gives."""
    return penalty.value(weights) + inner(gradient, weights) + penalty.conjugate(gradient)


class _Pieces:
    """A problem's chains cut into pieces, with the messages at the cuts."""

    def __init__(self, whole: Problem) -> None:
        chain, structure = _chain(whole), whole.structure
        assert chain is not None
        counts, self._n_states = -(-np.diff(chain.offsets) // _PIECE), chain.n_states
        owners, firsts = np.arange(len(counts)).repeat(counts), offsets_of(counts)
        starts = chain.offsets[owners] + (np.arange(len(owners)) - firsts[owners]) * _PIECE
        self._left = np.delete(np.arange(len(owners)), firsts[1:] - 1)  # The pieces before a cut.
        cuts, spans = starts[self._left + 1], np.append(starts, chain.offsets[-1])
        offsets = offsets_of(np.diff(spans) + np.bincount(self._left, minlength=len(owners)))

        # Every node at the end of a piece gets a row of costs of its own.
        ids = np.insert(whole.examples.targets, cuts, whole.examples.targets[cuts])
        ends: Ints = np.unique(np.concatenate([offsets[:-1], offsets[1:] - 1]))
        allowed = np.equal(whole.clamps, 0)
        allowed = np.vstack([allowed, allowed[ids[ends]]])[:, : chain.n_states]
        ids[ends] = len(whole.clamps) + np.arange(len(ends))
        self._rows = ids[np.array([offsets[self._left + 1] - 1, offsets[self._left + 1]])]
        barrier = chain.barrier.copy()
        barrier[chain.n_states :] = 0.0
        short = Chain(offsets, chain.n_states, barrier)
        linear = _cut_map(whole.examples.linear, spans, offsets)
        self.problem = problem = Problem(
            structure._replace(chain=short) if isinstance(structure, ListedChain) else short,
            whole.layout.with_map(linear._replace(dense=np.insert(linear.dense, cuts, 0.0, 0))),
            Targets(ids, allowed),
            whole.label_costs,
            whole.sample_weight[owners],
            whole.beta,
            whole.n_threads,
        )
        if len(barrier):
            problem.costs[ids[offsets[firsts[:-1]]]] += chain.barrier[-2]
            problem.costs[ids[offsets[firsts[1:]] - 1]] += chain.barrier[-1]
        problem.costs[self._rows[0], : chain.n_states] = 0.0
        # Where the marginals of the two nodes at each cut are.
        self._sides = np.array([self._left, self._left + 1])
        positions = problem.examples.starts[self._sides]
        positions[0] += (np.diff(offsets)[self._left] - 1) * linear.width
        self._positions = positions[..., None] + np.arange(chain.n_states)
        self._messages = np.zeros(self._positions.shape)

    def exchange(self, dual: DualSolver, weights: Floats, gradient: Floats) -> float:
        """Update the messages. Return the loss, and write its gradient, for the old ones."""
        problem, beta, sample_weight = self.problem, self.problem.beta, self.problem.sample_weight
        marginals = aligned_zeros(int(problem.examples.starts[-1]))
        np.negative(dual.tangent.counts, out=gradient)
        values = problem.sweep(problem.costs, weights, gradient, marginals)
        beliefs = marginals[self._positions].clip(min=1e-300)
        # The cut's node is counted on both sides.
        overlap = np.logaddexp.reduce(beta * self._messages.sum(axis=0), axis=1) / beta
        loss = (
            sample_weight @ values
            - sample_weight[self._left] @ overlap
            - inner(dual.tangent.counts, weights)
        )

        new = (np.log(beliefs) / beta - self._messages)[::-1]
        new = np.maximum(new - new.max(axis=2, keepdims=True), -_RANGE / beta)
        new -= new.min(axis=2, keepdims=True)
        change, self._messages = new - self._messages, new
        problem.costs[self._rows, : self._n_states] += change
        gains = np.zeros(problem.n_examples)
        np.add.at(gains, self._sides, (change * dual.marginals()[self._positions]).sum(axis=2))
        dual.add_costs(gains)
        return float(loss)


def _cut_map(linear: LinearMap, spans: Ints, offsets: Ints) -> LinearMap:
    """Return the map for pieces that have the nodes ``spans`` and lie at ``offsets``."""
    owners = np.arange(len(spans) - 1, dtype=np.int32).repeat(np.diff(spans))
    cursors, out = np.zeros(2 * len(spans) - 2, np.int64), linear._replace(offsets=offsets)
    _distribute(linear, spans, owners, cursors, out._replace(entries=linear.entries[:0]))
    bounds = offsets_of(cursors)
    entries = np.zeros((bounds[-1] + SPARE_ENTRIES, 3), np.uint32)
    values = np.ones(bounds[-1] if len(linear.values) else 0)
    out = out._replace(bounds=bounds, entries=entries, values=values)
    _distribute(linear, spans, owners, bounds[:-1].copy(), out)
    return out


@kernel
def _distribute(linear: LinearMap, spans: Ints, owners: Ids, cursors: Ints, out: LinearMap) -> None:
    """Copy a node's entries to its piece, and the table to every piece.

    If ``out`` has no entries, only count.
    """
    for run in range(len(linear.bounds) - 1):
        first, stop = linear.offsets[run >> 1], linear.offsets[(run >> 1) + 1]
        for e in range(linear.bounds[run], linear.bounds[run + 1]):
            entry = at(linear.entries, 3 * e)
            node = first + int(entry[1] / linear.width)
            low, high = (node, node) if node < stop else (first, stop - 1)
            for piece in range(owners[low], owners[high] + 1):
                cursor = cursors[2 * piece + (run & 1)]
                cursors[2 * piece + (run & 1)] = cursor + 1
                if len(out.entries):
                    length = out.offsets[piece + 1] - out.offsets[piece]
                    copy = at(out.entries, 3 * cursor)
                    copy[0], copy[2] = entry[0], entry[2]
                    copy[1] = (node - spans[piece] if node < stop else length) * linear.width
                    if len(out.values):
                        out.values[cursor] = linear.values[e]
