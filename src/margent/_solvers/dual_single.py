"""The steps of `dual_mixing` in single precision, which are several times faster on large chains.

The bound stays true. Any marginals of a distribution are a dual point, however they were found, so
rounding matters only to its entropy and to the weights that it implies. Each step gives up an
allowance for the first, and `SinglePasses.counts` works the second out again in double precision.
Later steps in double precision mix the allowance away, along with the errors that it covers.

The few examples whose scores are too far apart for that range get their marginals in doubles.

A step's length comes from an estimate of how far it moves the weights. No length can make the bound
false, and the penalty after each pass shows how to correct the estimates for the next.
"""

import numpy as np

from margent._native.memory import aligned_singles, aligned_zeros, paged_singles, return_free_memory
from margent._native.simd import LANES
from margent._native.threads import run_spans, split
from margent._native.types import Floats, Ints, Singles
from margent._native.vectors import inner
from margent._objective.by_node import by_node
from margent._objective.penalty import Penalty
from margent._objective.problem import Problem, Tangent
from margent._solvers.dual_mixing import DualPoint
from margent._solvers.monitor import check_finite
from margent._solvers.single_steps import (
    SingleSpace,
    count_features,
    exact_response,
    single_steps,
    sweep_values,
)
from margent._structures.chain import Chain
from margent._structures.chain_single import WIDEST, work_size

# Far more than the share of the penalty by which the weights' rounding can move the bound.
_DRIFT = 1e-3
# The estimated length of a step is scaled by this much more than the last pass showed was right,
# and by at least `_MIN_STIFFNESS`. Steps that are too long cost far more passes than short ones.
_CAUTION, _MIN_STIFFNESS = 1.25, 0.8
# Each width is compiled apart, which fewer nodes than this would not repay.
FEWEST_NODES = 20_000
# Longer sums lose precision.
_LONGEST = 2_000
# Squares of feature values, and beta, must be well inside the range of a single.
_EXTREME = 1e12
_TRIM_BYTES = 1 << 26  # Bytes of entries, from which reading has left much memory to give back.
_NOTHING = np.empty(0)


def suits_single(problem: Problem, penalty: Penalty) -> bool:
    chain, linear = problem.structure, problem.outline.linear
    if type(chain) is not Chain or chain.varying or not problem.convex:
        return False
    sizes = [problem.beta, 1 / problem.beta, 1 / penalty.l2, problem.scales.max()]
    return bool(
        linear.offsets[-1] >= FEWEST_NODES
        and linear.width <= WIDEST
        and np.diff(linear.offsets).max() <= _LONGEST
        and max(*sizes, problem.sample_weight.max(), problem.costs.max()) < _EXTREME
    )


def _quadratic(penalty: Penalty, weights: Floats) -> float:
    """Return the dual's quadratic term for these weights, before soft thresholding."""
    return penalty.l2 * Penalty(penalty.l1 / penalty.l2, 1.0).conjugate(weights)


class SinglePasses:
    """The buffers and passes of a `DualPoint` whose marginals are in single precision."""

    def __init__(self, problem: Problem) -> None:
        assert isinstance(problem.structure, Chain)
        self._problem, self._chain, linear = problem, problem.structure, problem.outline.linear
        longest, width, n_dense = np.diff(linear.offsets).max(), linear.width, linear.dense.shape[1]
        sizes = [*[(longest + width + 4) * width] * 3, work_size(longest, width)]
        sizes += [(longest + 4) * (n_dense + 1), (n_dense + width + 4) * width]
        costs, barrier = (rows.astype(np.float32) for rows in (problem.costs, self._chain.barrier))
        weights = paged_singles(problem.n_weights)
        self._space = SingleSpace(
            np.zeros(2), np.full(2, np.nan), costs, barrier, weights, *map(aligned_singles, sizes)
        )
        arranged, values = by_node(problem.layout)
        if arranged.slots.nbytes > _TRIM_BYTES:
            return_free_memory()
        self._data, self._shape = (problem.outline, arranged, values), (0,) * (int(width) // LANES)
        self._stiffness, self._quadratic = _CAUTION, 0.0
        self.n_hard = 0  # How many steps of this pass have needed double precision.

    def gold(self) -> Singles:
        """Return the marginals of the true labels."""
        examples, offsets = self._problem.outline, self._chain.offsets
        width, lengths = examples.linear.width, np.diff(offsets)
        marginals, nodes = aligned_singles(int(examples.starts[-1])), np.arange(offsets[-1])
        states = self._problem.clamps.argmax(axis=1)[examples.targets]
        firsts = (examples.starts[:-1] - offsets[:-1] * width).repeat(lengths)
        marginals[firsts + nodes * width + states] = 1.0
        tables, heads = firsts + offsets[1:].repeat(lengths) * width, np.delete(nodes, offsets[:-1])
        np.add.at(
            marginals, tables[heads] + states[heads - 1] * width + states[heads], np.float32(1)
        )
        return marginals

    def visit(self, order: Ints, penalty: Penalty, point: DualPoint) -> None:
        """Take a step on each example of ``order``."""
        problem, space = self._problem, self._space
        threshold = np.float32(penalty.l1 / penalty.l2) if penalty.l1 else None
        inputs = (self._chain.n_states, problem.beta, penalty.l2, threshold, self._stiffness)
        for start, stop in split(problem.effort[order] / 4):
            while True:
                arguments = (*self._data, order[start:stop], *inputs, point, space, self._shape)
                if (start := start + single_steps(*arguments)) == stop:
                    break
                hard = (
                    self._chain,
                    problem.outline,
                    int(order[start]),
                    problem.costs,
                    problem.beta,
                )
                exact_response(*hard, space, problem.spaces[0])
                check_finite(space.exact[0])
                self.n_hard += 1
        point.weights[:] = space.weights

    def begin(self, penalty: Penalty, point: DualPoint) -> None:
        """Begin a pass."""
        self._space.costs[:] = self._problem.costs
        self._space.weights[:], self._space.tally[:] = point.weights, 0.0
        self._quadratic, self.n_hard = _quadratic(penalty, point.weights), 0

    def end(self, penalty: Penalty, point: DualPoint) -> None:
        """End a pass, and learn from it how far the estimates of the steps' lengths were out."""
        known, estimated = self._space.tally
        before, self._quadratic = self._quadratic, _quadratic(penalty, point.weights)
        actual = self._quadratic - before - known
        if estimated > 0:
            target = min(_CAUTION * actual / estimated, 3 * self._stiffness)
            self._stiffness = max(target, self._stiffness / 3, _MIN_STIFFNESS)

    def loss(self, weights: Floats, tangent: Tangent) -> float:
        """Compute `Problem.upper_bound` without building the linear map's entries."""
        problem, values = self._problem, np.empty(self._problem.n_examples)

        def work(thread: int, start: int, stop: int) -> None:
            arguments = (*self._data, start, stop, problem.costs, problem.beta, weights)
            sweep_values(self._chain, *arguments, problem.spaces[thread], values)

        run_spans(work, split(problem.effort, len(problem.spaces)), len(problem.spaces))
        total = float((problem.sample_weight * (values - tangent.entropies)).sum())
        return total - inner(tangent.counts, weights) - tangent.offset

    def drift(self) -> float:
        """Return what to subtract from a bound whose weights have not been recomputed."""
        return _DRIFT * self._quadratic

    def counts(self, marginals: Singles, widened: Floats = _NOTHING) -> Floats:
        """Return the expected feature counts. A non-empty ``widened`` gets the marginals."""
        problem, counts = self._problem, aligned_zeros(self._problem.n_weights)
        inputs = (self._chain.n_states, marginals, problem.spaces[0], counts, widened, self._shape)
        for start, stop in split(problem.effort / 4):
            arguments = (*self._data, start, stop, *inputs)
            count_features(*arguments)
        return counts
