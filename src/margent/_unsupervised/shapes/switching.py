"""An autoregression for each state: a model of pitch and spread, and a judge of labels."""

import functools
import itertools
import math

import numpy as np
from scipy.ndimage import uniform_filter1d

from margent._features.filters import Signal, Singles
from margent._inference.durations import lasting
from margent._models.shapes import FREEDOM, Autoregression, history
from margent._models.states import Dynamics
from margent._native.types import Bools, Floats, Ints
from margent._unsupervised.k_means import k_means
from margent._unsupervised.levels.views import whitening
from margent._unsupervised.plan import MOST_STATES
from margent._unsupervised.shapes.long_runs import sticky_path
from margent._unsupervised.shapes.readers import Reading, dynamics_of
from margent._unsupervised.shapes.recording import count_runs, stretches
from margent._unsupervised.shapes.short_runs import lasting_directions

_LAGS, _ROUNDS, _FREE_ROUNDS = (2, 4, 8, 16), 4, 8
# They are fitted to this many values.
_VALUES = 60_000
# No column is taken to be predicted better than this, in units of its spread.
_NOISE = 1e-3
# Autoregressions describe states if they leave this share of the labels alone, and their errors are
# about normal. A waveform's jumps would pass for switches.
_KEPT, _KURTOSIS = 0.8, 3.5
# Local spectra are measured over this many positions, and a state's mean run must be no shorter.
_WINDOW = 24


class Switching:
    """Fitted to some of the places, or to the ``whole``. Runs have the ``shortest`` length."""

    def __init__(
        self, signal: Signal, places: Ints, shortest: int = 1, *, whole: bool = False
    ) -> None:
        count = len(places) if whole else max(_VALUES // len(signal.columns), 4_000)
        self._some, self._shortest = stretches(len(places), count), shortest
        self._places, lengths = places[self._some], np.diff(signal.offsets)
        self._starts_sequence = signal.room(self._places)[0] == 0
        most = max(min(_LAGS[-1], int(lengths @ lengths / lengths.sum()) // 8), 1)
        recent = history(signal, self._places, most)
        self._known: Bools = np.asarray(~np.isnan(recent).any(axis=1))
        self._recent: Singles = np.nan_to_num(recent).clip(-30, 30)
        one = np.zeros(len(self._places), np.int64)
        self._plain = max(self._penalised(one, lags)[0] for lags in self._orders())

    def own_evidence(self, reading: Reading) -> float:
        """That of the result of `refined` or `found`."""
        return self._best(reading.labels)[0]

    def evidence(self, labels: Ints) -> float:
        """The log-likelihood per place that labels of all the places add, less their price."""
        return self._best(labels[self._some])[0]

    def refined(self, labels: Ints) -> Reading | None:
        """From labels of all the places. None if autoregressions do not describe these states."""
        first = labels[self._some]
        reading = self._relabelled(first, _ROUNDS)
        if reading is None or count_runs(reading.labels) > 1.5 * count_runs(first):
            return None
        return reading if np.mean(reading.labels == first) >= _KEPT else None

    def found(self, k: int, rng: np.random.Generator) -> Reading | None:
        """From clusters of the local spectra. None unless they describe states that last."""
        step = _WINDOW // 4
        start = k_means(self._spectra[::step, :k], k, rng)[0].repeat(step)[: len(self._places)]
        reading = self._relabelled(start, _FREE_ROUNDS) if len(np.unique(start)) == k else None
        if reading is None:
            return None
        runs = np.bincount(reading.labels[np.diff(reading.labels, prepend=-1) != 0])
        return reading if (np.bincount(reading.labels) >= _WINDOW * runs).all() else None

    def twins(self, labels: Ints, k: int) -> Ints:
        """For labels of all the places: each state's number, once states that are alike are one.

        Those are states that an autoregression describes, and tells apart no better than chance.
        Places with the label -1 are left out.
        """
        return self._twins(labels[self._some], k)

    def has_twins(self, reading: Reading) -> bool:
        """For the result of `refined` or `found`."""
        k, lags = reading.labels.max() + 1, self._orders()[-1]
        inner = np.where(_inside(reading.labels, lags), reading.labels, -1)
        return bool(self._twins(inner, k).max() + 1 < k)

    def _twins(self, labels: Ints, k: int) -> Ints:
        lags = self._orders()[-1]
        width = len(self._recent) * (lags + 2)
        numbers, recent = np.arange(k), self._recent[:, : lags + 1]

        def fitted(*states: int) -> tuple[float, bool]:
            own = np.isin(labels, states)
            weights, spreads = _regress(recent[:, :, own], self._known[:, own])
            reader, known = Autoregression(weights[:, None], spreads[:, None]), self._known[:, own]
            value = reader.log_densities(recent[:, :, own])[:, 0][known].sum()
            return float(value), _are_normal(reader.errors(recent[:, :, own])[:, 0][known])

        alone = [fitted(state) for state in range(k)]
        for a, b in itertools.combinations([state for state in range(k) if alone[state][1]], 2):
            # Chance gives a half for each weight.
            if numbers[b] == b and alone[a][0] + alone[b][0] - fitted(a, b)[0] < width:
                numbers[b] = numbers[a]
        return np.unique(numbers, return_inverse=True)[1]

    def guided(self, start: Ints, allowed: Bools) -> Reading:
        """From a start that has -1 at some places. The reading's labels ignore ``allowed``."""
        k = allowed.shape[1]
        lags = max(self._orders(), key=lambda lags: self._penalised(start, lags, k)[0])
        scores = self._penalised(start, lags, k)[2]
        labels = sticky_path(scores, math.log(_WINDOW * k), 1, allowed)
        for _ in range(_ROUNDS):
            _, reader, scores = self._penalised(labels, self._best(labels)[1], k)
            dynamics = dynamics_of(labels, k)
            labels = self._path(dynamics, scores, allowed)
        return Reading(reader, dynamics, self._places, self._path(dynamics, scores))

    def _path(self, dynamics: Dynamics, scores: Floats, allowed: Bools | None = None) -> Ints:
        firsts = np.flatnonzero(self._starts_sequence)
        lattice = dynamics.lattice(np.union1d(firsts, [0, len(scores)]), scores).restricted(allowed)
        return lasting(lattice, self._shortest).states()

    @functools.cached_property
    def _spectra(self) -> Floats:
        """Each place's local autocorrelations and spread, along the directions that last."""
        recent = self._recent - uniform_filter1d(self._recent[:, :1], 2 * _WINDOW)
        lags = sorted({min(lag, recent.shape[1] - 1) for lag in (1, 2, 3, 4, 6, 8, 12, 16)})
        squares = np.concatenate([recent[:, :1], recent[:, :1] - recent[:, lags]], axis=1) ** 2
        rows = np.log(uniform_filter1d(squares, _WINDOW).clip(0) + _NOISE**2, dtype=np.float64)
        rows = rows.reshape(-1, rows.shape[2]).T
        rows -= rows.mean(axis=0)
        rows, gap = rows @ whitening(rows, 1e-2), _WINDOW + lags[-1] // 2
        strengths, best = lasting_directions(rows[:-gap], rows[gap:])
        return np.asarray(rows @ (best * strengths.clip(0))[:, :MOST_STATES])

    def _relabelled(self, labels: Ints, rounds: int) -> Reading | None:
        """Fit and relabel in turn. None if a state is lost, or the errors are far from normal."""
        k, lags = labels.max() + 1, self._best(labels)[1]
        for _ in range(rounds):
            _, reader, scores = self._penalised(labels, lags, k)
            before, labels = labels, self._path(dynamics_of(labels, k), scores)
            if np.mean(labels != before) < 1e-3:
                break
        errors = reader.errors(self._recent[:, : lags + 1])[:, labels, np.arange(len(labels))]
        inside = self._known & _inside(labels, lags)
        if not _are_normal(errors[inside]) or len(np.unique(labels)) < k:
            return None
        return Reading(reader, dynamics_of(labels, k), self._places, labels)

    def _orders(self) -> list[int]:
        return sorted({min(lags, self._recent.shape[1] - 1) for lags in _LAGS})

    def _best(self, labels: Ints) -> tuple[float, int]:
        value, lags = max((self._penalised(labels, lags)[0], lags) for lags in self._orders())
        steps = np.log(dynamics_of(labels, labels.max() + 1).transitions)[labels[:-1], labels[1:]]
        return float(value + steps.sum() - self._plain) / len(labels), lags

    def _penalised(
        self, labels: Ints, lags: int, k: int = 0
    ) -> tuple[float, Autoregression, Floats]:
        """The log-likelihood less Schwarz's price for the weights; the model; and its scores."""
        recent, k = self._recent[:, : lags + 1], k or labels.max() + 1
        fits = [_regress(recent[:, :, labels == j], self._known[:, labels == j]) for j in range(k)]
        reader = Autoregression(*(np.stack(own, axis=1) for own in zip(*fits, strict=True)))
        scores = (reader.log_densities(recent) * self._known[:, None]).sum(axis=0).T
        price = k * len(recent) * (lags + 2) * math.log(len(labels) / k) / 2
        return scores[np.arange(len(labels)), labels] @ (labels >= 0) - price, reader, scores


def _inside(labels: Ints, lags: int) -> Bools:
    """The places whose lags reach across no switch, even one that is a little out."""
    switches = np.cumsum(np.diff(labels, prepend=0) != 0)
    return np.asarray(np.roll(switches, -lags - 2) == np.roll(switches, lags + 2))


def _are_normal(errors: Floats) -> bool:
    squares = np.sort(errors**2)[: int(0.998 * len(errors))]
    return bool(np.sum(squares**2) * len(squares) < _KURTOSIS * squares.sum() ** 2)


def _regress(recent: Singles, known: Bools) -> tuple[Floats, Floats]:
    """Each column's weights and spread: least squares, then reweighted for Student's errors."""
    inputs = (recent * known[:, None]).astype(np.float64)
    target = inputs[:, 0].copy()
    inputs[:, 0] = known
    count = known.sum(axis=1) + 1.0
    ridge = (_NOISE**2 * count + 1e-3)[:, None, None] * np.eye(inputs.shape[1])
    free, trust = np.maximum(count - inputs.shape[1], 1), np.ones_like(target)
    for _ in range(2):
        trusted = inputs * trust[:, None]
        gram = trusted @ inputs.transpose(0, 2, 1) + ridge
        weights = np.linalg.solve(gram, trusted @ target[..., None])
        squares = (target - (weights.transpose(0, 2, 1) @ inputs)[:, 0]) ** 2
        for _ in range(3):
            variances = ((trust * squares).sum(axis=1) + 1e-2) / free
            trust = (FREEDOM + 1) / (FREEDOM + squares / variances[:, None])
    return weights[..., 0], np.sqrt(variances + _NOISE**2)
