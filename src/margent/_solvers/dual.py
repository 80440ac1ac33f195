"""Block-coordinate ascent on the dual, one example at a time, with a certified gap.

The dual has one distribution u_n over outputs per example. With q_n the clamped marginals,

    v    = (1 / l2) sum_n weight_n J_n' (q_n - marginals of u_n),   w = soft_threshold(v, l1 / l2)
    dual = sum_n weight_n (expected cost + entropy / beta of u_n, less q_n's) - (l2 / 2) |w|^2

(Pletscher, Ong and Buhmann, 2010). It is a lower bound on the convex objective at all times.

Steps shrink with l2. So where l2 is small, they are taken on the problem with an added
(pull / 2) |w - centre|^2, and after each pass the centre moves to the weights: the proximal point
method (Shalev-Shwartz and Zhang, 2014). The distributions still give the true problem's bound.

A pass has one thread. Two that merge their steps now and then correct the same errors twice, and
need so many more passes that little or nothing is gained.
"""

import math
from collections.abc import Iterator

import numpy as np

from margent._native.memory import aligned_singles, aligned_zeros
from margent._native.threads import split
from margent._native.types import Floats, Ints, Singles
from margent._native.vectors import add_scaled, inner
from margent._objective.penalty import Penalty, soft_threshold
from margent._objective.problem import Problem, Tangent
from margent._solvers.dual_mixing import DualPoint, mixing_steps
from margent._solvers.dual_pairwise import atom_bytes, mixed_marginals, no_atoms, pairwise_steps
from margent._solvers.dual_single import SinglePasses, suits_single
from margent._solvers.monitor import Monitor, check_finite, entropy_rounding, penalised
from margent._solvers.single_steps import ROUNDING

# The share of visits that go where the gap is. The rest are even, so no gap stays stale.
_FOCUS = 0.8
_ATOMS = 16
# Steps start with an l2 of at least this times beta times a node's squared feature length. For
# that, beta times the largest cost counts as at most `_MAX_SHARPNESS`.
_STIFFNESS, _MAX_SHARPNESS = 0.1, 10.0
# The pull eases after a pass in which its part of the gap is large; at a finite beta, only if
# it also falls slowly.
_EASING, _SLOW = 0.8, 0.7
# One pass does not solve a proximal step, so nothing proves that they converge. Plain steps do.
_PULLED_PASSES = 150
# The share of the present gap that inexact inference may take.
_SLACK = 0.1
# The weights jitter, and their mean over a pass has a far lower objective than the last. It is
# taken from this many snapshots, in passes that begin within a factor of `_NEAR` of the wanted gap.
_SNAPSHOTS, _NEAR = 8, 20
# Single precision ends when the gap is this near its allowance for rounding, or after many passes.
_HEADROOM, _SINGLE_PASSES = 8, 100
# It also ends if more than this share of a pass's steps need doubles.
_MAX_HARD_SHARE = 0.25


def dual_bytes(problem: Problem) -> int:
    """Return the bytes of memory that the dual solver adds."""
    marginals = 8 * int(problem.outline.starts[-1])
    if problem.beta < math.inf:
        return marginals
    return marginals + atom_bytes(problem.structure.best_sizes(), _ATOMS)


def _initial_pull(problem: Problem, penalty: Penalty) -> float:
    n_nodes, cost = problem.n_nodes, problem.largest_cost
    beta = min(problem.beta, _MAX_SHARPNESS / cost) if cost > 0 else problem.beta
    length = problem.stiffness * problem.squares / n_nodes
    target_l2 = _STIFFNESS * beta * length * problem.total_weight / n_nodes
    return target_l2 - penalty.l2 if 1.5 * penalty.l2 < target_l2 < math.inf else 0.0


class DualSolver:
    """A solver of the convex bound on the objective that the clamped term's tangent gives."""

    def __init__(
        self,
        problem: Problem,
        penalty: Penalty,
        rng: np.random.Generator,
        start: Floats | None = None,
    ) -> None:
        self._problem, self._penalty, self._rng = problem, penalty, rng
        weights = aligned_zeros(problem.n_weights)
        self._single = SinglePasses(problem) if suits_single(problem, penalty) else None
        marginals: Floats | Singles
        if self._single and start is None:
            marginals = self._single.gold()
            self.tangent = Tangent(self._single.counts(marginals), np.zeros(problem.n_examples))
        else:
            marginals = aligned_zeros(int(problem.outline.starts[-1]))
            self.tangent = problem.tangent(weights if start is None else start, marginals)
        self._point = DualPoint(
            marginals, self.tangent.entropies.copy(), np.zeros(problem.n_examples), weights
        )
        self._begin(start)
        if problem.beta == math.inf:
            self._atoms = no_atoms(problem.structure.best_sizes(), _ATOMS, problem.n_weights)

    def _begin(self, start: Floats | None) -> None:
        origin = aligned_zeros(self._problem.n_weights)
        self._centre, self._inner, self._passes = origin, self._penalty, 0
        self._mean = self._point.weights
        self._pulled, self._too_stiff = math.inf, False  # `_pulled`: the pull's part of the gap.
        self._pull_to(
            origin if start is None else start, _initial_pull(self._problem, self._penalty)
        )
        if start is not None:
            self._move_towards(start)

    def objective(self, weights: Floats) -> float:
        return penalised(self._upper_bound(weights), self._penalty, weights)

    def passes(self, monitor: Monitor) -> Iterator[None]:
        """Make one pass over the data for each item taken."""
        # Measuring the gap costs half a pass, so the examples' stale gaps say when to do it.
        ratio, unmeasured, estimate = 0.6, 0, 1.0
        self._narrow()
        while not monitor.done:
            unmeasured += 1
            overdue = unmeasured >= max(20, len(monitor.history) // 4) or monitor.remaining == 1
            due = monitor.measure_every and (len(monitor.history) + 1) % monitor.measure_every == 0
            near = overdue or due or estimate <= _NEAR * monitor.tol
            stale = self.step(averaged=bool(near))
            bound = self.lower_bound()
            self._problem.tolerate(_SLACK * max(min(ratio, 1.0) * stale, monitor.tol * bound))
            estimate = ratio * stale / max(bound + ratio * stale, 1e-300)
            measured = bool(estimate <= monitor.tol or overdue or due)
            bound = self._settle(bound, ratio * stale, measured=measured)
            monitor.bound(bound)
            if measured:
                weights = self.mean()
                objective = self.objective(weights)
                monitor.offer(weights, objective)
                ratio, unmeasured = 0.8 * (objective - bound) / max(stale, 1e-300), 0
            monitor.record("dual", measured=measured, estimate=estimate)
            yield

    def step(self, *, averaged: bool = False) -> float:
        """Make one pass, and return the sum of the gaps that the examples last showed."""
        problem = self._problem
        if self._inner != self._penalty and self._passes:
            self._recentre()
        self._passes += 1
        self._pass(averaged=averaged)
        stale = float((problem.sample_weight * self._point.gaps).sum())
        if self._inner != self._penalty:
            weights, counts, penalty = self.weights(), self._counts(), self._penalty
            pulled = penalty.value(weights) + penalty.conjugate(counts) - inner(weights, counts)
            hard = problem.beta == math.inf
            self._too_stiff = pulled > (stale / 4 if hard else max(stale / 2, _SLOW * self._pulled))
            self._pulled, stale = pulled, stale + max(pulled, 0.0)
        check_finite(stale)
        return stale

    def take_over(self, other: "DualSolver") -> None:
        """Begin with the distributions of a solver whose convex problem differs in beta and l2.

        They are a far better start than its weights, whose best response is noisy.
        """
        self._widen()
        other._widen()
        point, source, beta = self._point, other._point, other._problem.beta
        point.marginals[:] = other.marginals()
        point.extras[:] = self._problem.expected_costs(point.marginals)
        if beta < math.inf:
            point.extras[:] += (source.extras - point.extras) * (beta / self._problem.beta)
        pull, self._inner = self._inner.l2 - self._penalty.l2, self._penalty
        point.weights[:] = other._counts() / self._penalty.l2
        self._pull_to(other.weights(), pull)

    def freeze(self, weights: Floats) -> None:
        """Take the tangent at other weights, keeping the distributions."""
        old, self.tangent = self.tangent, self._problem.tangent(weights)
        add_scaled(self._point.weights, self.tangent.counts - old.counts, 1 / self._inner.l2)
        self._point.gaps[:] = 0.0

    def add_costs(self, gains: Floats) -> None:
        """Follow a change of costs, which adds ``gains`` to the examples' expected costs."""
        self._point.extras[:] += gains

    def mean(self) -> Floats:
        """Return the mean weights of the last pass if it was averaged, or else the latest."""
        return self._thresholded(self._mean)

    def marginals(self) -> Floats:
        """Return the marginals of the examples' distributions, end to end."""
        if self._problem.beta < math.inf:
            return self._point.marginals
        return mixed_marginals(self._atoms, self._point.marginals, self._problem.examples.starts)

    def weights(self) -> Floats:
        return self._thresholded(self._point.weights)

    def lower_bound(self) -> float:
        return self._linear() - self._penalty.conjugate(self._counts())

    def _linear(self) -> float:
        """Return the dual's linear term: its value without the penalty's conjugate."""
        extras = self._point.extras - self.tangent.entropies
        linear = float((self._problem.sample_weight * extras).sum()) - self.tangent.offset
        if self._problem.beta < math.inf:
            linear -= entropy_rounding(self.tangent.counts, self._point.weights)
        return linear

    def _upper_bound(self, weights: Floats) -> float:
        if self._single:
            return self._single.loss(weights, self.tangent)
        return self._problem.upper_bound(weights, self.tangent)

    def _pass(self, *, averaged: bool) -> None:
        order = self._order()
        count = min(_SNAPSHOTS, len(order) // _SNAPSHOTS + 1) if averaged else 1
        self._mean = aligned_zeros(self._problem.n_weights) if averaged else self._point.weights
        self._steps(np.array_split(order, count))

    def _steps(self, parts: list[Ints]) -> None:
        """Step on the examples of each part, and add the weights after it to a separate mean."""
        if self._single:
            self._single.begin(self._inner, self._point)
        for part in parts:
            self._visit(part)
            if self._mean is not self._point.weights:
                add_scaled(self._mean, self._point.weights, 1 / len(parts))
        if self._single:
            self._single.end(self._inner, self._point)

    def _narrow(self) -> None:
        """Hold the marginals in single precision, if the problem suits it."""
        problem, point = self._problem, self._point
        if self._single and point.marginals.dtype != np.float32:
            marginals = aligned_singles(len(point.marginals))
            marginals[:] = point.marginals
            point.extras[:] -= ROUNDING * (np.diff(problem.structure.offsets) / problem.beta)
            self._point = point._replace(marginals=marginals)

    def _widen(self) -> None:
        """Hold the marginals in double precision."""
        if self._point.marginals.dtype == np.float32:
            marginals = aligned_zeros(len(self._point.marginals))
            self._recount(marginals)
            self._point = self._point._replace(marginals=marginals)

    def _recount(self, widened: Floats) -> None:
        """Recompute the weights from the marginals, to clear accumulated rounding."""
        assert self._single
        counts = self.tangent.counts - self._single.counts(self._point.marginals, widened)
        add_scaled(counts, self._centre, self._inner.l2 - self._penalty.l2)
        np.divide(counts, self._inner.l2, out=self._point.weights)

    def _settle(self, bound: float, gap: float, *, measured: bool) -> float:
        """Correct a bound for single precision, and switch to doubles if that is too coarse."""
        if not self._single:
            return bound
        if self._is_too_coarse(math.inf if measured else gap):
            self._widen()
            self._single = None
        elif measured:
            self._recount(np.empty(0))
        else:
            return bound - self._single.drift()
        return self.lower_bound()

    def _is_too_coarse(self, gap: float) -> bool:
        """Return whether single precision should give way to double at this gap."""
        assert self._single
        problem = self._problem
        return (
            gap < _HEADROOM * ROUNDING * problem.total_weight / problem.beta
            or self._single.n_hard > _MAX_HARD_SHARE * problem.n_examples
            or self._passes > _SINGLE_PASSES
        )

    def _visit(self, order: Ints) -> None:
        problem = self._problem
        if self._single:
            return self._single.visit(order, self._inner, self._point)
        rest = (problem.costs, problem.beta, self._inner, self._point, problem.spaces[0])
        for start, stop in split(problem.effort[order]):
            inputs = (problem.structure, problem.examples, order[start:stop], *rest)
            if problem.beta < math.inf:
                mixing_steps(*inputs)
            else:
                pairwise_steps(*inputs, self._atoms)

    def _thresholded(self, weights: Floats) -> Floats:
        return soft_threshold(weights, self._inner.l1 / self._inner.l2)

    def _counts(self) -> Floats:
        """Return the labels' feature counts, less those that the distributions expect."""
        counts = self._inner.l2 * self._point.weights
        if self._inner != self._penalty:
            add_scaled(counts, self._centre, self._penalty.l2 - self._inner.l2)
        return counts

    def _pull_to(self, centre: Floats, pull: float) -> None:
        """Change the proximal term, keeping the distributions."""
        counts = self._counts()
        add_scaled(counts, centre, pull)
        self._inner = self._penalty._replace(l2=self._penalty.l2 + pull)
        self._centre = centre
        np.divide(counts, self._inner.l2, out=self._point.weights)

    def _recentre(self) -> None:
        pull = self._inner.l2 - self._penalty.l2
        if self._too_stiff or self._passes > _PULLED_PASSES:
            pull = pull * _EASING if pull > self._penalty.l2 / 2 else 0.0
        self._pull_to(self.weights(), pull)

    def _move_towards(self, start: Floats) -> None:
        """Mix in as much of the best response to ``start`` as raises the dual most."""
        gain, direction, extras = self._response(start)
        if share := self._best_share(gain, direction):
            self._mix(start, share, extras)
            add_scaled(self._point.weights, direction, share / self._inner.l2)

    def _response(self, start: Floats) -> tuple[float, Floats, Floats]:
        """Return the best response's gains in the linear term and counts, and its extras."""
        problem, tangent = self._problem, self.tangent
        direction, extras = aligned_zeros(problem.n_weights), np.empty(problem.n_examples)
        problem.sweep(problem.costs, start, direction, extras=extras)
        np.subtract(tangent.counts, direction, out=direction)
        return (
            float((problem.sample_weight * (extras - tangent.entropies)).sum()),
            direction,
            extras,
        )

    def _best_share(self, gain: float, direction: Floats) -> float:
        pulled, shares = self._inner.l2 * self._point.weights, [0.0, *0.8 ** np.arange(30)]
        return max(shares, key=lambda s: s * gain - self._inner.conjugate(pulled + s * direction))

    def _mix(self, start: Floats, share: float, extras: Floats) -> None:
        problem, point = self._problem, self._point
        # Scaling before and after lets the sweep add in place, without a second copy.
        point.marginals[:] *= (1 - share) / share
        problem.sweep(problem.costs, start, stored=point.marginals)
        point.marginals[:] *= share
        point.extras[:] += share * (extras - point.extras)

    def _order(self) -> Ints:
        count = self._problem.n_examples
        gaps = self._problem.sample_weight * self._point.gaps
        if not gaps.sum() > 0:
            return self._rng.permutation(count)
        # Evenly spaced draws give each example its due number of visits, give or take one.
        quotas = np.cumsum(_FOCUS * count * gaps / gaps.sum() + (1 - _FOCUS))
        drawn = np.searchsorted(quotas[:-1], np.arange(count) + self._rng.random())
        return self._rng.permutation(drawn)
