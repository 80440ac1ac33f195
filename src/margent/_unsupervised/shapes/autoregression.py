"""An autoregression for each state. Where that describes the states, likelihood can judge them."""

import math

import numpy as np

from margent._inference.durations import with_min_duration
from margent._models.shapes import FREEDOM, Autoregression, history
from margent._native.types import Bools, Floats, Ints, Singles
from margent._unsupervised import thresholds
from margent._unsupervised.levels.steps import are_normal
from margent._unsupervised.shapes.readers import ShapeFit, dynamics_of
from margent._unsupervised.shapes.recording import Recording, count_runs

_LAGS, _ROUNDS = (2, 4, 8, 16), 8
# This much noise is added, in units of a column's spread. Without any, one autoregression would
# predict all of several pure tones.
_NOISE = 0.02


class SwitchingAutoregression:
    """Autoregressions at some ``indices`` of a recording, with the lags that suit ``labels``."""

    def __init__(self, recording: Recording, indices: Ints, labels: Ints) -> None:
        signal, lengths = recording.signal, np.diff(recording.signal.offsets)
        most = max(min(_LAGS[-1], int(lengths @ lengths / lengths.sum()) // 8), 1)
        recent = history(signal, indices, most)
        self._known: Bools = np.asarray(~np.isnan(recent).any(axis=1))
        noise = _NOISE * recording.rng.standard_normal(recent.shape, np.float32)
        recent = np.nan_to_num(recent).clip(-30, 30) + noise
        self._offsets = np.union1d(
            np.flatnonzero(signal.distances_to_ends(indices)[0] == 0), [0, len(indices)]
        )
        self._indices, self._min_duration = indices, recording.min_duration
        orders = [recent[:, : lags + 1] for lags in _LAGS if lags < most] + [recent]
        self._plain = max(self._likelihood(lagged, np.zeros_like(labels)) for lagged in orders)
        self._recent: Singles = max(orders, key=lambda lagged: self._likelihood(lagged, labels))

    def evidence(self, labels: Ints) -> float:
        """Compute the log-likelihood per position that labels add, less the BIC penalty."""
        steps = np.log(dynamics_of(labels, labels.max() + 1).transitions)[labels[:-1], labels[1:]]
        gain = self._likelihood(self._recent, labels) + steps.sum() - self._plain
        return float(gain) / len(labels)

    def refined(self, start: Ints) -> ShapeFit | None:
        """Fit and relabel in turn, or return None if autoregressions do not describe the states.

        Then the runs multiply, a state holds only the changes between others, or the errors are far
        from normal, so that a waveform's jumps pass for switches.
        """
        k, labels = start.max() + 1, start
        for _ in range(_ROUNDS):
            fit = self.relabelled(labels, k)
            settled, labels = np.mean(fit.labels != labels) < 1e-3, fit.labels
            fragmented = count_runs(labels) > thresholds.RUN_GROWTH * count_runs(start)
            if fragmented or len(np.unique(labels)) < k:
                return None
            if settled:
                break
        assert isinstance(fit.emissions, Autoregression)
        errors = fit.emissions.errors(self._recent)[:, labels, np.arange(len(labels))]
        inside = _inside(labels, self._recent.shape[1])
        lasts = (np.bincount(labels, inside) > np.bincount(labels) / 4).all()
        return fit if lasts and are_normal(errors[self._known & inside], 0.005) else None

    def guided(self, start: Ints, allowed: Bools) -> ShapeFit:
        """Fit and relabel from a start that may have -1. The last labels ignore ``allowed``."""
        for _ in range(_ROUNDS // 2):
            start = self.relabelled(start, allowed.shape[1], allowed).labels
        return self.relabelled(start, allowed.shape[1])

    def relabelled(self, labels: Ints, k: int, allowed: Bools | None = None) -> ShapeFit:
        emissions, scores = self._fitted(self._recent, labels, k)
        dynamics = dynamics_of(labels[labels >= 0], k)
        lattice = dynamics.lattice(self._offsets, scores).restricted(allowed)
        labels = with_min_duration(lattice, self._min_duration).states()
        return ShapeFit(emissions, dynamics_of(labels, k), self._indices, labels)

    def _likelihood(self, recent: Singles, labels: Ints) -> float:
        """Compute the log-likelihood of the labelled positions, less the BIC penalty."""
        k, given = labels.max() + 1, np.flatnonzero(labels >= 0)
        value = self._fitted(recent, labels, k)[1][given, labels[given]].sum()
        weights = k * len(recent) * (recent.shape[1] + 1)
        return float(value - weights * math.log(len(labels) / k) / 2)

    def _fitted(self, recent: Singles, labels: Ints, k: int) -> tuple[Autoregression, Floats]:
        """Fit each state's autoregression, and score each position under each."""
        known, inside = self._known, _inside(labels, recent.shape[1])
        # A position just after a switch is predicted from another state's values.
        if labels.min() >= 0:  # A partial start has none to spare.
            enough = np.bincount(labels, inside) > np.bincount(labels) / 2
            labels = np.where(inside | ~enough[labels], labels, -1)
        fits = [_regress(recent[:, :, labels == j], known[:, labels == j]) for j in range(k)]
        emissions = Autoregression(*(np.stack(part, axis=1) for part in zip(*fits, strict=True)))
        # No value is taken to be less likely than an outlier of the whole column.
        densities = np.maximum(emissions.log_densities(recent), -4.0)
        return emissions, (densities * known[:, None]).sum(axis=0).T


def _inside(labels: Ints, reach: int) -> Bools:
    """Mark the positions that are further than ``reach`` from any switch."""
    switches = np.pad(np.cumsum(np.diff(labels, prepend=0) != 0), reach, "edge")
    return np.asarray(switches[2 * reach :] == switches[: -2 * reach])


def _regress(recent: Singles, known: Bools) -> tuple[Floats, Floats]:
    """Fit each column's weights and spread by least squares, reweighted for Student's errors."""
    inputs = (recent * known[:, None]).astype(np.float64)
    target = inputs[:, 0].copy()
    inputs[:, 0] = known
    count = known.sum(axis=1) + 1.0
    ridge = 1e-3 * np.eye(inputs.shape[1])
    dof, precision = np.maximum(count - inputs.shape[1], 1), np.ones_like(target)
    for _ in range(2):
        weighted = inputs * precision[:, None]
        gram = weighted @ inputs.transpose(0, 2, 1) + ridge
        weights = np.linalg.solve(gram, weighted @ target[..., None])
        squares = (target - (weights.transpose(0, 2, 1) @ inputs)[:, 0]) ** 2
        for _ in range(3):
            variances = ((precision * squares).sum(axis=1) + 1e-2) / dof
            precision = (FREEDOM + 1) / (FREEDOM + squares / variances[:, None])
    return np.asarray(weights[..., 0]), np.sqrt(variances)
