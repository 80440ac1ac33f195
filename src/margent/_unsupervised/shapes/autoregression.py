"""An autoregression for each state. Where that describes the states, likelihood can judge them."""

import math

import numpy as np

from margent._features.filters import Singles
from margent._inference.durations import with_min_duration
from margent._models.shapes import FREEDOM, Autoregression, history
from margent._native.types import Bools, Floats, Ints
from margent._unsupervised import thresholds
from margent._unsupervised.levels.steps import are_normal
from margent._unsupervised.shapes.readers import ShapeFit, dynamics_of
from margent._unsupervised.shapes.recording import Recording, count_runs

_LAGS, _ROUNDS = (2, 4, 8, 16), 8
# This much noise is added, in units of a column's spread. Without any, one autoregression would
# predict all of several pure tones.
_NOISE = 0.02


class SwitchingAutoregression:
    """Autoregressions on some places of a recording, with the lags that suit some ``labels``."""

    def __init__(self, recording: Recording, places: Ints, labels: Ints) -> None:
        signal, lengths = recording.signal, np.diff(recording.signal.offsets)
        most = max(min(_LAGS[-1], int(lengths @ lengths / lengths.sum()) // 8), 1)
        recent = history(signal, places, most)
        self._known: Bools = np.asarray(~np.isnan(recent).any(axis=1))
        noise = _NOISE * recording.rng.standard_normal(recent.shape, np.float32)
        recent = np.nan_to_num(recent).clip(-30, 30) + noise
        self._offsets = np.union1d(np.flatnonzero(signal.room(places)[0] == 0), [0, len(places)])
        self._places, self._min_duration = places, recording.min_duration
        orders = [recent[:, : lags + 1] for lags in _LAGS if lags < most] + [recent]
        self._plain = max(self._likelihood(one, np.zeros_like(labels)) for one in orders)
        self._recent: Singles = max(orders, key=lambda one: self._likelihood(one, labels))

    def evidence(self, labels: Ints) -> float:
        """Measure the log-likelihood per place that labels add, less the price of the model."""
        steps = np.log(dynamics_of(labels, labels.max() + 1).transitions)[labels[:-1], labels[1:]]
        return float(self._likelihood(self._recent, labels) + steps.sum() - self._plain) / len(
            labels
        )

    def refined(self, start: Ints) -> ShapeFit | None:
        """Fit and relabel in turn, or give None if autoregressions do not describe these states.

        Then the runs multiply, a state holds only the changes between others, or the errors are far
        from normal, so that a waveform's jumps pass for switches.
        """
        k, labels = start.max() + 1, start
        for _ in range(_ROUNDS):
            fit = self.relabelled(labels, k)
            settled, labels = np.mean(fit.labels != labels) < 1e-3, fit.labels
            if (
                count_runs(labels) > thresholds.RUN_GROWTH * count_runs(start)
                or len(np.unique(labels)) < k
            ):
                return None
            if settled:
                break
        assert isinstance(fit.reader, Autoregression)
        errors = fit.reader.errors(self._recent)[:, labels, np.arange(len(labels))]
        inside = _inside(labels, self._recent.shape[1])
        lasts = (np.bincount(labels, inside) > np.bincount(labels) / 4).all()
        return fit if lasts and are_normal(errors[self._known & inside]) else None

    def guided(self, start: Ints, allowed: Bools) -> ShapeFit:
        """Fit and relabel from a start that may have -1. The last labels ignore ``allowed``."""
        for _ in range(_ROUNDS):
            start = self.relabelled(start, allowed.shape[1], allowed).labels
        return self.relabelled(start, allowed.shape[1])

    def relabelled(self, labels: Ints, k: int, allowed: Bools | None = None) -> ShapeFit:
        (reader, scores), dynamics = (
            self._fitted(self._recent, labels, k),
            dynamics_of(labels[labels >= 0], k),
        )
        lattice = dynamics.lattice(self._offsets, scores).restricted(allowed)
        labels = with_min_duration(lattice, self._min_duration).states()
        return ShapeFit(reader, dynamics_of(labels, k), self._places, labels)

    def _likelihood(self, recent: Singles, labels: Ints) -> float:
        """Measure the log-likelihood of the labelled places, less Schwarz's price."""
        k, given = labels.max() + 1, np.flatnonzero(labels >= 0)
        value = self._fitted(recent, labels, k)[1][given, labels[given]].sum()
        weights = k * len(recent) * (recent.shape[1] + 1)
        return float(value - weights * math.log(len(labels) / k) / 2)

    def _fitted(self, recent: Singles, labels: Ints, k: int) -> tuple[Autoregression, Floats]:
        """Fit each state's autoregression, and score each place under each."""
        known, inside = self._known, _inside(labels, recent.shape[1])
        # A place just after a switch is predicted from another state's values.
        enough = np.bincount(labels + 1, inside) > np.bincount(labels + 1) / 2
        labels = np.where(inside | ~enough[labels + 1], labels, -1)
        fits = [_regress(recent[:, :, labels == j], known[:, labels == j]) for j in range(k)]
        reader = Autoregression(*(np.stack(part, axis=1) for part in zip(*fits, strict=True)))
        # No value is taken to be less likely than an outlier of the whole column.
        densities = np.maximum(reader.log_densities(recent), -4.0)
        return reader, (densities * known[:, None]).sum(axis=0).T


def _inside(labels: Ints, reach: int) -> Bools:
    """Find the places that are further than this from any switch."""
    switches = np.pad(np.cumsum(np.diff(labels, prepend=0) != 0), reach, "edge")
    return np.asarray(switches[2 * reach :] == switches[: -2 * reach])


def _regress(recent: Singles, known: Bools) -> tuple[Floats, Floats]:
    """Fit each column's weights and spread by least squares, reweighted for Student's errors."""
    inputs = (recent * known[:, None]).astype(np.float64)
    target = inputs[:, 0].copy()
    inputs[:, 0] = known
    count = known.sum(axis=1) + 1.0
    ridge = 1e-3 * np.eye(inputs.shape[1])
    free, trust = np.maximum(count - inputs.shape[1], 1), np.ones_like(target)
    for _ in range(2):
        trusted = inputs * trust[:, None]
        gram = trusted @ inputs.transpose(0, 2, 1) + ridge
        weights = np.linalg.solve(gram, trusted @ target[..., None])
        squares = (target - (weights.transpose(0, 2, 1) @ inputs)[:, 0]) ** 2
        for _ in range(3):
            variances = ((trust * squares).sum(axis=1) + 1e-2) / free
            trust = (FREEDOM + 1) / (FREEDOM + squares / variances[:, None])
    return np.asarray(weights[..., 0]), np.sqrt(variances)
