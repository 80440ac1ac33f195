"""Levels that switch in steps, under noise that may be filtered or may drift.

The model is an autoregression whose constant follows the states s:

    z[t] = A z[t - 1] + mu[s[t]] + nu[s[t - 1]] + normal noise.

With one state it is a plain autoregression, which predicts drift better than bands of it do. So
what the states gain over that is due to real steps. EM fits it in closed form.
"""

import math
from typing import NamedTuple

import numpy as np

from margent._inference.durations import with_min_duration
from margent._inference.lattice import Lattice
from margent._models.state_report import Candidate
from margent._native.types import Floats, Ints
from margent._unsupervised import thresholds
from margent._unsupervised.k_means import k_means
from margent._unsupervised.levels.drift import RESOLUTION, correlation_left, history, residuals

_ROUNDS, _QUICK_ROUNDS, _TOL = 12, 2, 3e-4


class Steps(NamedTuple):
    """A fit of the autoregression whose constant switches with the states."""

    posterior: Floats  # (n_positions, n_states)
    pairs: Floats  # Expected transition counts.
    gain: float  # Per position, over the plain autoregression, less the BIC penalty.
    normal: bool  # Whether the errors are about normal.

    @property
    def n_states(self) -> int:
        return len(self.pairs)

    @property
    def labels(self) -> Ints:
        return np.asarray(self.posterior.argmax(axis=1))

    @property
    def information(self) -> float:
        """The mutual information of consecutive states."""
        return _entropy(self.pairs.sum(0)) + _entropy(self.pairs.sum(1)) - _entropy(self.pairs)

    @property
    def ordered(self) -> bool:
        """Whether the states have an order in time, and are not just clusters or outliers."""
        least = thresholds.STEP_ORDER * _entropy(self.pairs.sum(0))
        used = np.bincount(self.labels, minlength=self.n_states).all()
        return bool(self.gain > 0 and self.information > least and used)

    @property
    def persistent(self) -> bool:
        """Whether every state lasts, which a spike does not."""
        stays = self.pairs.diagonal() / self.pairs.sum(axis=1)
        return self.ordered and bool(stays.min() > 1 - 1 / thresholds.STEP_RUN)


class StepSearch:
    """A search for steps in the standardised columns ``z``, over edges that end at ``heads``."""

    def __init__(
        self, z: Floats, offsets: Ints, heads: Ints, min_duration: int, rng: np.random.Generator
    ) -> None:
        self._z, self._offsets, self._heads = z, offsets, heads
        self._min_duration, self._rng = min_duration, rng
        self._before, self._now = z[heads - 1], z[heads]
        inputs = history(z, offsets, heads)
        errors = residuals(inputs, self._now)
        whiten, log_scale = _whitener(errors.T @ errors / len(heads))
        self._baseline = -log_scale - ((errors @ whiten) ** 2).sum() / 2 / len(heads)
        # Chance gives the plain autoregression a half for each weight that this model lacks.
        self._baseline -= (inputs.shape[1] - z.shape[1]) * z.shape[1] / 2 / len(heads)
        # A column that only creeps counts little in a start, and so does one with no memory.
        noise = errors.var(axis=0).clip(0, 1)
        self._rows = z * np.sqrt(noise * (1 - noise) + 1e-9)

    def find(self, k: int, rounds: int = _ROUNDS) -> Steps:
        """Fit k states from k-means, and from even bands, which give a rare level a state too."""
        line = self._rows @ np.linalg.eigh(self._rows.T @ self._rows)[1][:, -1]
        bands = np.digitize(line, np.linspace(line.min(), line.max(), k + 1)[1:-1])
        starts = (k_means(self._rows, k, self._rng, 1)[0], bands)
        fits = [self._fit(start, k, rounds) for start in starts]
        return max(fits, key=lambda fit: (fit.ordered, fit.gain))

    def count(self) -> tuple[Steps, list[Candidate]]:
        """Merge the closest of many states one by one, and choose among the results."""
        fits = [self.find(thresholds.MOST_STATES, _QUICK_ROUNDS)]
        for k in range(thresholds.MOST_STATES - 1, 1, -1):
            fits.insert(0, self._fit(self._merged(fits[0]), k, _QUICK_ROUNDS))
        # Merging cannot find levels that overlap.
        if not self.are_plain(max(fits, key=lambda fit: fit.gain)):
            direct = [self.find(k, _ROUNDS // 2) for k in (2, 3, 4)]
            pairs = zip(fits, direct, strict=False)
            fits[:3] = [max(pair, key=lambda fit: fit.gain) for pair in pairs]
        best = max(fits, key=lambda fit: fit.gain)
        if not best.normal:  # More states would go on fitting the tails.
            best = max(fits, key=lambda fit: (fit.persistent, fit.gain / (fit.n_states - 1)))
        tried = [Candidate("steps", 1, fit.n_states, fit.gain) for fit in fits]
        best = self._fit(best.labels, best.n_states, _ROUNDS)
        return best, [Candidate("steps", 1, 1, 0.0), *tried]

    def are_plain(self, steps: Steps) -> bool:
        """Return whether noise is quick, and the levels are two of lasting, distinct, normal."""
        if not steps.ordered:
            return False
        rows, means = self._whitened(steps)
        scores = rows @ means.T - (means**2).sum(axis=1) / 2 + np.log(steps.posterior.mean(axis=0))
        agreement = steps.posterior[np.arange(len(rows)), scores.argmax(axis=1)].mean()
        white = correlation_left(self._z, steps.labels, self._heads) < thresholds.PLAIN_CORRELATION
        distinct = bool(agreement > thresholds.PLAIN_AGREEMENT)
        return white and steps.persistent + distinct + steps.normal >= 2

    def _whitened(self, steps: Steps) -> tuple[Floats, Floats]:
        """Return the positions and the states' means, in units of the spread within states."""
        z, sizes = self._z, steps.posterior.sum(axis=0)[:, None] + 1e-9
        means = steps.posterior.T @ z / sizes
        whiten = _whitener((z.T @ z - means.T @ (sizes * means)) / len(z))[0]
        return z @ whiten, means @ whiten

    def _merged(self, steps: Steps) -> Ints:
        """Join the two states whose means are closest, where a column that creeps counts little."""
        sizes = steps.posterior.sum(axis=0) + 1e-9
        means = steps.posterior.T @ self._rows / sizes[:, None]
        distances = ((means[:, None] - means) ** 2).sum(axis=2)
        distances *= np.minimum(np.minimum.outer(sizes, sizes), 10)  # An empty state goes first.
        np.fill_diagonal(distances, np.inf)
        kept, gone = sorted(np.unravel_index(distances.argmin(), distances.shape))
        labels = np.where(steps.labels == gone, kept, steps.labels)
        return np.asarray(labels - (labels > gone))

    def _fit(self, start: Ints, k: int, rounds: int) -> Steps:
        """Run EM. The noise at t depends on the states at t - 1 and t alone, so it is a chain."""
        heads, before, now = self._heads, self._before, self._now
        (count, width), posterior = now.shape, np.eye(k)[start]
        pairs, likelihood = posterior[heads - 1].T @ posterior[heads], -math.inf
        for _ in range(rounds):
            inputs = np.hstack([before, posterior[heads], posterior[heads - 1]])
            gram, moments = inputs.T @ inputs, inputs.T @ now
            gram[width:, width:] = np.block(
                [[np.diag(pairs.sum(axis=0)), pairs.T], [pairs, np.diag(pairs.sum(axis=1))]]
            )
            weights = np.linalg.solve(gram + 1e-4 * np.eye(len(gram)), moments)
            whiten, log_scale = _whitener((now.T @ now - weights.T @ moments) / count)
            innovations = (now - before @ weights[:width]) @ whiten
            mu, nu = np.split(weights[width:] @ whiten, 2)
            scores = np.zeros_like(posterior)
            scores[heads] += innovations @ mu.T
            scores[heads - 1] += innovations @ nu.T
            table = np.log((pairs + 0.1) / (pairs + 0.1).sum(axis=1, keepdims=True))
            table -= ((nu[:, None] + mu) ** 2).sum(axis=2) / 2
            lattice = Lattice.of(self._offsets, scores, table)
            lattice.nodes[self._offsets[:-1], :k] += np.log(posterior.mean(axis=0) + 1e-9)
            constrained = with_min_duration(lattice, self._min_duration)
            posterior, values, pairs = constrained.expectations(1.0)
            last = likelihood
            likelihood = (values.sum() - (innovations**2).sum() / 2) / count - log_scale
            if likelihood - last < _TOL:
                break
        labels = posterior.argmax(axis=1)
        errors = innovations - mu[labels[heads]] - nu[labels[heads - 1]]
        penalty = (k - 1) * (2 * width + k) * math.log(count) / 2 / count
        gain = float(likelihood - self._baseline - penalty)
        return Steps(posterior, pairs + 1e-9, gain, are_normal(errors))


def are_normal(errors: Floats, wild: float = 0.001) -> bool:
    """Return whether the tails are about as light as normal ones, but for a ``wild`` share."""
    squares = np.sort(errors.ravel() ** 2)[: int((1 - wild) * errors.size)]
    return bool(np.sum(squares**2) * len(squares) <= thresholds.KURTOSIS * squares.sum() ** 2)


def _whitener(covariance: Floats) -> tuple[Floats, float]:
    """Return a map that whitens noise of this covariance, and half its log determinant."""
    variances, directions = np.linalg.eigh(covariance)
    variances = variances.clip(0) + RESOLUTION
    return directions / np.sqrt(variances), float(np.log(variances).sum() / 2)


def _entropy(counts: Floats) -> float:
    shares = counts / counts.sum()
    return float(-(shares * np.log(shares)).sum())
