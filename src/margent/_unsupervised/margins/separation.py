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
        """The weights, and their objective."""
        plan, targets = self._plan, Targets(labels.astype(np.int32), self._allowed)
        weights, states = np.ones(len(self._offsets) - 1), list(range(plan.n_states))
        training = TrainingSet(self._structure, self._design.layout, targets, weights, states)
        settings = Settings("dual", tol, _MOST_PASSES, plan.rng)
        options = Options(math.inf, "hamming", Penalty(0.0, plan.penalty), settings)
        monitor = training.solve(options, start)
        return monitor.weights, monitor.objective

    def label(self, flat: Floats) -> Separation:
        """Balanced labels, and the model whose plain best labels they are."""
        weights, k = self._design.unpack(flat), self._plan.n_states
        coefficients = np.vstack([weights.dense, weights.sparse.to_array(k)])
        table = (
            self._structure.acting(weights.transitions)
            if len(weights.transitions)
            else np.zeros((k, k))
        )
        labels, bias = balanced_viterbi(
            self._offsets, self._features @ coefficients, table, self.balance
        )
        if self._intercept:
            coefficients, bias = coefficients[:-1], bias + coefficients[-1]
        return Separation(coefficients, bias, table, labels)


def separate_widely(features: Any, offsets: Ints | None, plan: Plan) -> Separation:
    """Run a margin method on the features, centred and scaled to a mean square length of 1."""
    count, width = features.shape
    if plan.n_states == 1:
        return Separation(
            np.zeros((width, 1)),
            np.zeros(1),
            np.zeros((1, 1)),
            np.zeros(count, np.int64),
            0.0,
            n_iter=1,
        )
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
        machine = MarginSVM(features, offsets, plan, intercept=True)
        found = _best_run(machine, _starts(features, plan), plan)
    else:
        found = _relax(features, offsets, plan)
    if plan.uneven and not relabelling:
        found = _or_relabelled(found, features, plan.relabelling())
    coefficients = found.coefficients / length
    return found._replace(coefficients=coefficients / size, bias=found.bias - mean @ coefficients)


def rounded(places: Floats, k: int, rng: np.random.Generator) -> Ints:
    """Labels from each position's place along the top k - 1 eigenvectors of a matrix."""
    return (
        (places[:, 0] > 0).astype(np.int64) if k == 2 else k_means(unit_rows(places), k, rng, 10)[0]
    )


def confidence(scores: Floats, labels: Ints) -> float:
    """The factor that makes scores log odds, if each label's lead over the next best is normal."""
    if scores.shape[1] == 1:
        return 1.0
    own = np.eye(scores.shape[1], dtype=bool)[labels]
    leads = scores[own] - np.where(own, -np.inf, scores).max(axis=1)
    mean = float(leads.mean())
    # Equal leads would mean certainty, which no finite sample shows.
    return (
        2 * mean / float(leads.var() + mean**2 / math.log(len(leads) + 2) / 2)
        if mean > 1e-100
        else 1.0
    )


def _starts(features: Any, plan: Plan) -> Iterator[Ints]:
    k, rng = plan.n_states, plan.rng
    yield k_means(features, k, rng, 10)[0]
    if plan.n_init > 1:
        places = randomized_svd(features, k - 1, random_state=rng.integers(2**31))
        yield rounded(places[0] * places[1], k, rng)
    if plan.convex_start:
        convex = plan._replace(
            balance=0.5, tol=_ROUGH_TOL, max_iter=500, solver="low-rank", small=False
        )
        yield rounded(leading(relax(features, None, convex), k - 1), k, rng)
    for _ in range(plan.n_init - 2):
        yield rng.permutation(features.shape[0]) % k


def _best_run(machine: MarginSVM, starts: Iterable[Ints], plan: Plan) -> Separation:
    runs = (_relabel(machine, labels, plan) for labels in starts)
    # A run that lost its balance has a low objective for the wrong reason.
    return min(runs, key=lambda run: (machine.balance.excess(run.labels).any(), _rank(run, plan)))


def _rank(run: Separation, plan: Plan) -> float:
    """A small cluster has a low objective even with no margin, so loose sizes are allowed for."""
    smallest = np.bincount(run.labels, minlength=plan.n_states).min()
    return float(run.objective / max(smallest, 1) ** _EVENNESS) if plan.uneven else run.objective


def _other_cuts(places: Floats) -> list[Ints]:
    """More labels to try, if the second of two eigenvectors is nearly as strong as the first."""
    strengths = (places**2).sum(axis=0)
    if len(strengths) < 2 or strengths[1] < strengths[0] / 2:
        return []
    return [(places @ way > 0).astype(np.int64) for way in ([0, 1], [1, 1], [1, -1])]


def _relabel(machine: MarginSVM, labels: Ints, plan: Plan) -> Separation:
    weights, seen = None, {hash(labels.tobytes())}
    for _ in range(plan.max_iter):
        weights = machine.train(labels, _ROUGH_TOL, weights)[0]
        found = machine.label(weights)
        settled = (found.labels != labels).mean() <= _SETTLED or hash(
            found.labels.tobytes()
        ) in seen
        labels, rounds = found.labels, len(seen)
        seen.add(hash(labels.tobytes()))
        plan.report(f"round {rounds} of training and relabelling")
        if settled:
            break
    objective = machine.train(labels, _FINAL_TOL, weights)[1]
    return found._replace(objective=objective, n_iter=rounds, converged=bool(settled))


def _or_relabelled(found: Separation, features: Any, plan: Plan) -> Separation:
    """The relaxation has no intercept, which clusters of unequal size need."""
    machine = MarginSVM(features, None, plan, intercept=True)
    other = _best_run(
        machine, [found.labels, *_starts(features, plan._replace(convex_start=False))], plan
    )
    if len({*zip(found.labels.tolist(), other.labels.tolist(), strict=True)}) <= plan.n_states:
        return found  # They are the same clusters.
    ours = found._replace(objective=machine.train(found.labels, _FINAL_TOL)[1])
    better = _rank(other, plan) < (1 - _ROUGH_TOL) * _rank(ours, plan)
    return other._replace(method="relabel") if better else found


def _relax(features: Any, offsets: Ints | None, plan: Plan) -> Separation:
    k, relaxed = plan.n_states, relax(features, offsets, plan)
    labels, chains = (
        rounded(leading(relaxed, k - 1), k, plan.rng),
        offsets is not None and plan.linked,
    )
    # A bound is for the machine without an intercept, so that one gives the objective.
    machine = MarginSVM(features, offsets, plan, intercept=plan.center and is_sparse(features))
    if plan.solver == "conic" or (chains and plan.small):
        weights, objective = machine.train(labels, _FINAL_TOL)
        found = machine.label(weights)
        if (found.labels != labels).any():
            objective = machine.train(found.labels, _FINAL_TOL, weights)[1]
        found = found._replace(objective=objective)
    elif chains and plan.center and not is_sparse(features):
        freer = MarginSVM(features, offsets, plan, intercept=True)
        found = _relabel(freer, labels, plan._replace(max_iter=_POLISH))
        found = found._replace(objective=machine.train(found.labels, _FINAL_TOL)[1])
    else:
        others = _other_cuts(leading(relaxed, 2)) if k == 2 and offsets is None else []
        found = _best_run(machine, [labels, *others], plan._replace(max_iter=_POLISH))
    rows = relaxed.rows
    return found._replace(
        lower_bound=relaxed.lower_bound,
        n_iter=relaxed.n_iter,
        converged=relaxed.converged,
        equivalence=_equivalence(rows) if plan.small else None,
        solver=plan.solver,
    )


def _equivalence(rows: Floats) -> Floats:
    """M, which is 1 less half the squared distance between two rows, wherever their centre is."""
    lengths = (rows**2).sum(axis=1)
    return np.asarray(np.clip(1 + rows @ rows.T - np.add.outer(lengths, lengths) / 2, 0.0, 1.0))
