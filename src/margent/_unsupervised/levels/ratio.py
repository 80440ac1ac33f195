"""Likelihood-ratio EM: states that can be read off one position, and that neighbours predict.

With q(y | x) = softmax(W' f(x) + b), qbar its mean over the n positions and (pi, P) a Markov chain,

    J = [ sum over sequences of log sum_y pi(y_1) prod P(y_t-1, y_t) prod q(y_t | x_t) / qbar(y_t)
          - (l2 / 2) |W|^2 ] / n

is the log-likelihood gain, over independent positions, of an HMM whose emissions reweight the data.
So x is never modelled, and one state for all gains nothing.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.optimize
import scipy.sparse
from scipy.special import log_softmax

from margent._data.sparse_rows import gather_ranges
from margent._inference.durations import with_min_duration
from margent._models.states import Dynamics
from margent._native.types import Bools, Floats, Ints
from margent._unsupervised.positions import edge_heads

_STEPS = 5  # Of L-BFGS in each M step.
_SMOOTHING = 0.5  # A pseudocount of transitions from each state, so that none is ruled out.
_NEGLIGIBLE = 0.01


class RatioData(NamedTuple):
    """Features by position. Positions that are alike, such as one word's, may share a row."""

    rows: Any  # An array or a sparse matrix.
    ids: Ints  # Each position's row, or -1 if it is missing.
    offsets: Ints
    penalty: Floats  # Each feature's share of l2.
    min_duration: int = 1  # The least length of a run.
    allowed: Bools | None = None  # (n_positions, n_states)

    @property
    def seen(self) -> Bools:
        return self.ids >= 0

    @property
    def counts(self) -> Floats:
        return np.bincount(self.ids[self.seen], minlength=self.rows.shape[0]).astype(np.float64)

    def take(self, bounds: Ints, chosen: Ints) -> "RatioData":
        """Return the chosen ranges of ``bounds``, each as a sequence."""
        offsets, positions = gather_ranges(bounds, chosen)
        used, ids = np.unique(np.append(self.ids[positions], -1), return_inverse=True)
        allowed = None if self.allowed is None else self.allowed[positions]
        rows = self.rows[used[1:]]
        return RatioData(rows, ids[:-1] - 1, offsets, self.penalty, self.min_duration, allowed)


class RatioFit(NamedTuple):
    """A model, and what it says of the positions that it was fitted to."""

    weights: Floats  # (n_features + 1, n_states), the bias last.
    dynamics: Dynamics
    gain: float  # J.
    posterior: Floats  # (n_positions, n_states)
    pairs: Floats  # Expected transition counts.
    history: tuple[float, ...] = ()
    converged: bool = False

    @property
    def labels(self) -> Ints:
        return np.asarray(self.posterior.argmax(axis=1))

    def held_out_gain(self, data: RatioData) -> float:
        scores = data.rows @ self.weights[:-1] + self.weights[-1] - np.log(self.dynamics.shares)
        return self.dynamics.gain(data.offsets, scores[data.ids], data.seen, data.min_duration)


def estimate_dynamics(offsets: Ints, posterior: Floats, pairs: Floats) -> Dynamics:
    shares = _normalised(posterior.sum(axis=0))
    # One sequence says little about how others start, so the shares count as one more.
    start = _normalised(posterior[offsets[:-1]].sum(axis=0) + shares)
    return Dynamics(shares, start, _normalised(pairs))


def from_labels(data: RatioData, labels: Ints, n_states: int) -> RatioFit:
    """Make a start with zero weights, whose posterior leans to these labels."""
    posterior = 0.9 * np.eye(n_states)[labels] + 0.1 / n_states
    heads = edge_heads(data.offsets)
    pairs = posterior[heads - 1].T @ posterior[heads]
    weights = np.zeros((data.rows.shape[1] + 1, n_states))
    dynamics = estimate_dynamics(data.offsets, posterior, pairs)
    return RatioFit(weights, dynamics, -np.inf, posterior, pairs)


def evaluate(data: RatioData, weights: Floats, dynamics: Dynamics, l2: float) -> RatioFit:
    """Run the E step."""
    counts = data.counts
    log_q = log_softmax(weights[:-1].T @ data.rows.T + weights[-1:].T, axis=0)
    shares = np.maximum(np.exp(log_q) @ counts / counts.sum(), 1e-300)
    ratios = np.vstack([log_q.T - np.log(shares), np.zeros(len(shares))])[data.ids]
    lattice = dynamics.lattice(data.offsets, ratios).restricted(data.allowed)
    posterior, values, pairs = with_min_duration(lattice, data.min_duration).expectations(1.0)
    gain = (values.sum() - l2 / 2 * (data.penalty @ weights[:-1] ** 2).sum()) / counts.sum()
    return RatioFit(weights, dynamics._replace(shares=shares), float(gain), posterior.copy(), pairs)


def improve(data: RatioData, fit: RatioFit, l2: float, rounds: int, tol: float) -> RatioFit:
    """Run EM until a round raises J by less than ``tol`` of it. One that lowers it is dropped."""
    seen = np.flatnonzero(data.seen)
    shape = (data.rows.shape[0], len(data.ids))
    members = scipy.sparse.csr_matrix((np.ones(len(seen)), (data.ids[seen], seen)), shape=shape)
    for _ in range(rounds):
        weights = regress(data, (members @ fit.posterior).T.copy(), fit.weights, l2)
        dynamics = estimate_dynamics(data.offsets, fit.posterior, fit.pairs)
        new = evaluate(data, weights, dynamics, l2)
        done = new.gain - fit.gain < tol * max(new.gain, _NEGLIGIBLE)
        if new.gain >= fit.gain:
            fit = new._replace(history=(*fit.history, new.gain))
        if done:
            return fit._replace(converged=True)
    return fit._replace(converged=False)


def regress(
    data: RatioData, targets: Floats, weights: Floats, l2: float, steps: int = _STEPS
) -> Floats:
    """Take some steps of logistic regression on ``(n_states, n_rows)`` expected counts."""
    rows, counts = data.rows, targets.sum(axis=0)
    total, penalty = counts.sum(), l2 * np.append(data.penalty, 0.0)
    moments = np.column_stack([targets @ rows, targets.sum(axis=1)])

    def objective(flat: Floats) -> tuple[float, Floats]:
        w = flat.reshape(moments.shape)
        scores = np.ascontiguousarray(w[:, :-1] @ rows.T)
        scores += w[:, -1:]
        tops = scores.max(axis=0)
        scores -= tops
        sums = np.exp(scores, out=scores).sum(axis=0)
        scores *= counts / sums
        gradient = np.column_stack([scores @ rows, scores.sum(axis=1)]) - moments + penalty * w
        value = counts @ (tops + np.log(sums)) + (w * (penalty / 2 * w - moments)).sum()
        return value / total, gradient.ravel() / total

    options = {"maxiter": steps, "gtol": 1e-10, "ftol": 1e-14}
    result = scipy.optimize.minimize(
        objective, weights.T.ravel(), jac=True, method="L-BFGS-B", options=options
    )
    return np.asarray(result.x.reshape(moments.shape).T)


def _normalised(counts: Floats) -> Floats:
    counts = counts + _SMOOTHING / counts.shape[-1]
    return np.asarray(counts / counts.sum(axis=-1, keepdims=True))
