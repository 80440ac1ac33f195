"""Labels with a large margin: from a relaxation, or by training and relabelling in turn."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.utils.extmath import randomized_svd

from margent._data.labels import Targets
from margent._features.columns import Columns, batch_of, is_sparse
from margent._models.expansion import dense
from margent._native.types import Floats, Ints
from margent._objective.design import Design, Support
from margent._objective.penalty import Penalty
from margent._solvers.minimise import Settings
from margent._structures.centred_chain import CentredChain
from margent._structures.chain import Chain
from margent._structures.independent import Independent
from margent._training.options import Options
from margent._training.training_set import TrainingSet
from margent._unsupervised.k_means import k_means, unit_rows
from margent._unsupervised.margins.balance import Balance, balanced_viterbi
from margent._unsupervised.margins.convex.methods import leading, relax
from margent._unsupervised.outcome import Outcome
from margent._unsupervised.plan import Plan

_ROUGH_TOL, _FINAL_TOL, _MOST_PASSES = 1e-2, 1e-3, 500
# The solver is inexact, so on large data a few labels at the boundary may never settle.
_SETTLED = 5e-4
# The most rounds of relabelling after a low-rank relaxation is rounded.
_POLISH = 20
# Objectives are divided by this power of the smallest cluster's size. At 0 a few stray rows win,
# and at 1 an even cut through the larger of two clusters does.
_EVENNESS = 0.5
# The convex methods fill a sparse matrix of up to this many cells, since a bound needs that.
_FILLED = 1 << 24


class Separation(NamedTuple):
    """A max-margin model, and the labels that it gives."""

    coefficients: Floats  # (n_features, n_states)
    bias: Floats
    transitions: Floats
    labels: Ints
    objective: float = math.inf
    lower_bound: float | None = None
    n_iter: int = 0
    converged: bool = True
    equivalence: Floats | None = None
    solver: str | None = None  # None for labels that came from relabelling alone.
    method: str | None = None  # Set if relabelling replaced the result of the planned method.

    def outcome(self, method: str) -> Outcome:
        figures = (self.objective, self.lower_bound, self.n_iter, self.converged)
        return Outcome(self.method or method, *figures, self.equivalence, self.solver)


class MarginSVM:
    """The structured SVM of fixed features, for any labels. Without ``offsets`` it has no edges."""

    def __init__(self, features: Any, offsets: Ints | None, plan: Plan, *, intercept: bool) -> None:
        count, k = features.shape[0], plan.n_states
        self._plan, self._intercept = plan, intercept
        self.balance = Balance(count, k, *plan.sizes)
        if intercept:
            stack = scipy.sparse.hstack if is_sparse(features) else np.hstack
            features = stack([features, np.ones((count, 1))])
        self._features = features.tocsr() if is_sparse(features) else features
        batch = batch_of(self._features, Columns(features.shape[1], is_sparse(features)))
        self._offsets = batch.offsets if offsets is None else offsets
        self._structure: Any = Independent(self._offsets, k)
        if offsets is not None:
            self._structure = CentredChain(Chain(offsets, k), math.sqrt(plan.transition_weight))
        self._allowed = np.eye(k, dtype=bool)
        self._design = Design(
            batch._replace(offsets=self._offsets),
            np.zeros(count, np.int32),
            self._allowed,
            Support(False, batch.n_sparse, False, offsets is not None, False),
            np.empty(0, np.int64) if offsets is None else None,
        )

    def train(self, labels: Ints, tol: float, start: Floats | None = None) -> tuple[Floats, float]:
        """Return the weights for these labels, and their objective."""
        plan, targets = self._plan, Targets(labels.astype(np.int32), self._allowed)
        weights, states = np.ones(len(self._offsets) - 1), list(range(plan.n_states))
        training = TrainingSet(self._structure, self._design.layout, targets, weights, states)
        settings = Settings("dual", tol, _MOST_PASSES, plan.rng)
        options = Options(math.inf, "hamming", Penalty(0.0, plan.penalty), settings)
        monitor = training.solve(options, start)
        return monitor.weights, monitor.objective

    def label(self, flat: Floats) -> Separation:
        """Return balanced labels, and the model whose unconstrained best labels they are."""
        weights, k = self._design.unpack(flat), self._plan.n_states
        coefficients = np.vstack([weights.dense, weights.sparse.to_array(k)])
        transitions = weights.transitions
        table = self._structure.acting(transitions) if len(transitions) else np.zeros((k, k))
        scores = self._features @ coefficients
        labels, bias = balanced_viterbi(self._offsets, scores, table, self.balance)
        if self._intercept:
            coefficients, bias = coefficients[:-1], bias + coefficients[-1]
        return Separation(coefficients, bias, table, labels)


def separate_widely(features: Any, offsets: Ints | None, plan: Plan) -> Separation:
    """Run a margin method on the features, centred and scaled to a mean square length of 1."""
    count, width = features.shape
    if plan.n_states == 1:
        bias, labels = np.zeros(1), np.zeros(count, np.int64)
        return Separation(np.zeros((width, 1)), bias, np.zeros((1, 1)), labels, 0.0, n_iter=1)
    relabelling = plan.method == "relabel"
    if not relabelling and (plan.small or count * width <= _FILLED):
        features = dense(features)
    mean = np.zeros(width)
    size = float(abs(features).max()) or 1.0
    features = features / size
    # Centring would fill a sparse matrix, and the intercept does nearly the same.
    if plan.center and not is_sparse(features):
        mean = features.mean(axis=0)
        features -= mean
    squares = (features.power(2) if is_sparse(features) else features**2).sum()
    length = math.sqrt(squares / count) or 1.0
    features = features / length
    if relabelling:
        svm = MarginSVM(features, offsets, plan, intercept=True)
        result = _best_run(svm, _starts(features, plan), plan)
    else:
        result = _relax(features, offsets, plan)
    if plan.uneven and not relabelling:
        result = _or_relabelled(result, features, plan.relabelling())
    coefficients = result.coefficients / length
    return result._replace(coefficients=coefficients / size, bias=result.bias - mean @ coefficients)


def rounded(coordinates: Floats, k: int, rng: np.random.Generator) -> Ints:
    """Round each position's coordinates along the top k - 1 eigenvectors of a matrix to a label."""
    if k == 2:
        return (coordinates[:, 0] > 0).astype(np.int64)
    return k_means(unit_rows(coordinates), k, rng, 10)[0]


def confidence(scores: Floats, labels: Ints) -> float:
    """Return the factor that makes scores log odds, if leads over the next best are normal."""
    if scores.shape[1] == 1:
        return 1.0
    chosen = np.eye(scores.shape[1], dtype=bool)[labels]
    leads = scores[chosen] - np.where(chosen, -np.inf, scores).max(axis=1)
    mean = float(leads.mean())
    # Equal leads would mean certainty, which no finite sample shows.
    variance = float(leads.var() + mean**2 / math.log(len(leads) + 2) / 2)
    return 2 * mean / variance if mean > 1e-100 else 1.0


def _starts(features: Any, plan: Plan) -> Iterator[Ints]:
    k, rng = plan.n_states, plan.rng
    yield k_means(features, k, rng, 10)[0]
    if plan.n_init > 1:
        left, sizes, _ = randomized_svd(features, k - 1, random_state=rng.integers(2**31))
        yield rounded(left * sizes, k, rng)
    if plan.convex_start:
        convex = plan._replace(
            balance=0.5, tol=_ROUGH_TOL, max_iter=500, solver="low-rank", small=False
        )
        yield rounded(leading(relax(features, None, convex), k - 1), k, rng)
    for _ in range(plan.n_init - 2):
        yield rng.permutation(features.shape[0]) % k


def _best_run(svm: MarginSVM, starts: Iterable[Ints], plan: Plan) -> Separation:
    runs = (_relabel(svm, labels, plan) for labels in starts)
    # A run that lost its balance has a low objective for the wrong reason.
    return min(runs, key=lambda run: (svm.balance.excess(run.labels).any(), _rank(run, plan)))


def _rank(run: Separation, plan: Plan) -> float:
    """Return the objective, adjusted for free sizes: a small cluster's is low with no margin."""
    smallest = np.bincount(run.labels, minlength=plan.n_states).min()
    return float(run.objective / max(smallest, 1) ** _EVENNESS) if plan.uneven else run.objective


def _other_cuts(coordinates: Floats) -> list[Ints]:
    """Return more labels to try, if the second eigenvector is nearly as strong as the first."""
    strengths = (coordinates**2).sum(axis=0)
    if len(strengths) < 2 or strengths[1] < strengths[0] / 2:
        return []
    return [(coordinates @ axis > 0).astype(np.int64) for axis in ([0, 1], [1, 1], [1, -1])]


def _relabel(svm: MarginSVM, labels: Ints, plan: Plan) -> Separation:
    weights, seen = None, {hash(labels.tobytes())}
    for _ in range(plan.max_iter):
        weights = svm.train(labels, _ROUGH_TOL, weights)[0]
        result = svm.label(weights)
        digest = hash(result.labels.tobytes())
        settled = (result.labels != labels).mean() <= _SETTLED or digest in seen
        labels, rounds = result.labels, len(seen)
        seen.add(digest)
        plan.report(f"round {rounds} of training and relabelling")
        if settled:
            break
    objective = svm.train(labels, _FINAL_TOL, weights)[1]
    return result._replace(objective=objective, n_iter=rounds, converged=bool(settled))


def _or_relabelled(result: Separation, features: Any, plan: Plan) -> Separation:
    """Switch to relabelling if it is better: unequal clusters need the intercept that it has."""
    svm = MarginSVM(features, None, plan, intercept=True)
    starts = [result.labels, *_starts(features, plan._replace(convex_start=False))]
    other = _best_run(svm, starts, plan)
    if len({*zip(result.labels.tolist(), other.labels.tolist(), strict=True)}) <= plan.n_states:
        return result  # They are the same clusters.
    retrained = result._replace(objective=svm.train(result.labels, _FINAL_TOL)[1])
    better = _rank(other, plan) < (1 - _ROUGH_TOL) * _rank(retrained, plan)
    return other._replace(method="relabel") if better else result


def _relax(features: Any, offsets: Ints | None, plan: Plan) -> Separation:
    k, relaxed = plan.n_states, relax(features, offsets, plan)
    labels = rounded(leading(relaxed, k - 1), k, plan.rng)
    chains = offsets is not None and plan.linked
    # A bound is for the SVM without an intercept, so that one gives the objective.
    svm = MarginSVM(features, offsets, plan, intercept=plan.center and is_sparse(features))
    if plan.solver == "conic" or (chains and plan.small):
        weights, objective = svm.train(labels, _FINAL_TOL)
        result = svm.label(weights)
        if (result.labels != labels).any():
            objective = svm.train(result.labels, _FINAL_TOL, weights)[1]
        result = result._replace(objective=objective)
    elif chains and plan.center and not is_sparse(features):
        with_intercept = MarginSVM(features, offsets, plan, intercept=True)
        result = _relabel(with_intercept, labels, plan._replace(max_iter=_POLISH))
        result = result._replace(objective=svm.train(result.labels, _FINAL_TOL)[1])
    else:
        others = _other_cuts(leading(relaxed, 2)) if k == 2 and offsets is None else []
        result = _best_run(svm, [labels, *others], plan._replace(max_iter=_POLISH))
    return result._replace(
        lower_bound=relaxed.lower_bound,
        n_iter=relaxed.n_iter,
        converged=relaxed.converged,
        equivalence=_equivalence(relaxed.rows) if plan.small else None,
        solver=plan.solver,
    )


def _equivalence(rows: Floats) -> Floats:
    """Compute M: 1 less half the squared distance between two rows, wherever their centre is."""
    lengths = (rows**2).sum(axis=1)
    return np.asarray(np.clip(1 + rows @ rows.T - np.add.outer(lengths, lengths) / 2, 0.0, 1.0))
