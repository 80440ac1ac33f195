"""Likelihood-ratio EM from several starts, and the choice among the results."""

import copy
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from margent._models.expansion import FeatureMap
from margent._models.state_report import Candidate
from margent._native.types import Floats, Ints
from margent._unsupervised import thresholds
from margent._unsupervised.levels import starts
from margent._unsupervised.levels.drift import correlation_left, gain_over_autoregression, residuals
from margent._unsupervised.levels.ratio import (
    RatioData,
    RatioFit,
    estimate_dynamics,
    evaluate,
    from_labels,
    improve,
    regress,
)
from margent._unsupervised.levels.steps import Steps
from margent._unsupervised.levels.views import (
    View,
    persistent,
    standardising,
    whitening,
    with_basis,
)
from margent._unsupervised.plan import Plan
from margent._unsupervised.positions import Positions, cut_offsets, edge_heads

L2 = 3.0
_TRIAL_ROUNDS, _TRIAL_TOL = 25, 1e-3
# Starts are compared on this many positions, and the weights fitted to this many feature values.
_SEARCH_POSITIONS, _FIT_VALUES = 30_000, 12_000_000
# States are counted on this many positions.
_COUNT_POSITIONS = 10_000
# With fewer positions than this for each weight, held-out data chooses the features and l2.
_AMPLE, _FOLDS = 120, 3
# If this share of positions gets its state without its neighbours, weights grow and l2 shrinks.
_DISTINCT, _SHARPENING, _RELEASE = 0.95, 5.0, 1e-3


class LevelFit(NamedTuple):
    """A fit of states of level, with its features."""

    positions: Positions
    view: View
    data: RatioData
    l2: float
    fit: RatioFit
    method: str = "ratio"

    @property
    def n_states(self) -> int:
        return len(self.fit.dynamics.shares)

    @property
    def labels(self) -> Ints:
        return self.fit.labels


def count_levels(positions: Positions, plan: Plan, most: int) -> tuple[int, list[Candidate]]:
    """Add states to two, by quick fits, for as long as each is worth its weights."""
    if positions.values.shape[1]:
        positions = positions.spread(_COUNT_POSITIONS, plan.min_duration)
    best, tried = 2, [Candidate("ratio", 1, 1, 0.0)]
    for k in range(2, min(most, int(positions.seen.sum())) + 1):
        search = LevelSearch(positions, plan._replace(n_states=k))
        tried.append(search.candidate(search.quick()))
        if tried[-1].score > tried[best - 1].score:
            best = k
        elif k > best:
            break
    return best, tried


class LevelSearch:
    """A search for levels on a sample of the positions, whose standardised columns are ``z``."""

    def __init__(self, positions: Positions, plan: Plan) -> None:
        self._all, self._plan = positions, plan
        measured = positions.values.shape[1] > 0
        sample = positions.spread(_SEARCH_POSITIONS, plan.min_duration) if measured else positions
        self.positions = sample
        self._linear_map = standardising(sample.values[sample.seen], clip=True)
        self.z = self._linear_map.linear(sample.values)
        self._heads = edge_heads(sample.offsets, sample.seen)

    def best(self) -> LevelFit:
        """Run a few rounds from each kind of start, and keep the best fit."""
        base = self._settings()
        fits = sorted(self._from_usual_starts(base), key=lambda trial: -trial.fit.gain)
        usual = next((trial for trial in fits if not self.are_bands(trial.labels)), fits[0])
        return max([usual, *self._by_spread(base)], key=self._net_gain)

    def quick(self) -> LevelFit:
        """Find a fit as `best` does, but with the richest features and fewer starts."""
        base, plan = self._rich(self._linear_map), self._plan
        spaces = starts.spectral_spaces(base.data, plan.n_states, plan.rng)
        fits = [self._from_clusters(base, rows) for rows in spaces]
        return max([*fits, *self._by_spread(base)], key=self._net_gain)

    def from_steps(self, steps: Steps) -> LevelFit:
        """Learn these states from single positions. EM would trade them for slower ones."""
        _, view, data, l2, fit, _ = self._blank(self._linear_map, self._plan.l2 or L2 * _RELEASE)
        targets = steps.posterior[data.seen].T.copy()
        weights = regress(data, targets, np.zeros((len(fit.weights), len(targets))), l2, 100)
        dynamics = estimate_dynamics(data.offsets, steps.posterior, steps.pairs)
        fit = evaluate(data, weights, dynamics, l2)
        fit = fit._replace(history=(fit.gain,), converged=True)
        return LevelFit(self.positions, view, data, l2, fit, "steps")

    def candidate(self, level_fit: LevelFit) -> Candidate:
        """Score a fit. In slow data every band gains something, so an autoregression judges."""
        slow = self._is_slow(self.z)
        score = self._beyond_drift(self.z, level_fit.labels) if slow else self._net_gain(level_fit)
        return Candidate("ratio", 1, level_fit.n_states, score)

    def leaves_drift(self, labels: Ints) -> bool:
        return correlation_left(self.z, labels, self._heads) > thresholds.DRIFT_CORRELATION

    def are_bands(self, labels: Ints) -> bool:
        """Return whether the states follow a slow signal, and add nothing to an autoregression."""
        members = np.eye(labels.max() + 1)[labels]
        projected = members - residuals(self.z, members)
        projected = projected @ whitening(projected - projected.mean(axis=0))
        return self._is_slow(projected) and self._beyond_drift(projected, labels) < 0

    def _is_slow(self, z: Floats) -> bool:
        left = correlation_left(z, np.zeros(len(z), np.int64), self._heads)
        return len(self._heads) >= _AMPLE and left > thresholds.PLAIN_CORRELATION

    def _beyond_drift(self, z: Floats, labels: Ints) -> float:
        return gain_over_autoregression(z, labels, self.positions.offsets, self._heads)

    def is_chance(self, level_fit: LevelFit) -> bool:
        """Return whether the gain is no more than fitting independent positions gives."""
        count, k = int(level_fit.data.seen.sum()), self._plan.n_states
        if not len(self._heads):
            return True
        # Chance gives about a half for each weight; but most attributes are too rare for that.
        width = level_fit.data.rows.shape[1]
        if level_fit.fit.gain * count > k * (min(2 * width, 1000 + width / 4) + 2 * k):
            return False
        # Held-out fits start from the levels, so they miss states that differ only in spread.
        nonlinear = len(level_fit.view.feature_map.knots) > 0
        if nonlinear and starts.persistent_spreads(self.z, 100).shape[1]:
            return False
        return self._cross_validate(level_fit) * count < 1

    def _net_gain(self, level_fit: LevelFit) -> float:
        """Return the gain, less BIC's penalty for transitions and the weights' gain by chance."""
        count, k = int(level_fit.data.seen.sum()), self._plan.n_states
        width = min(level_fit.data.rows.shape[1], 1000 + level_fit.data.rows.shape[1] / 8)
        return float(level_fit.fit.gain - (k - 1) * (width + k * math.log(count) / 2) / count)

    def finish(self, level_fit: LevelFit) -> LevelFit:
        """Run EM to the end, on as much of the data as is of any use."""
        _, view, data, l2, fit, _ = level_fit
        positions = self._all
        if self.positions is not positions:
            most = max(_FIT_VALUES // len(view.mean), _SEARCH_POSITIONS)
            positions = positions.spread(most, data.min_duration)
            data = view.data(positions)._replace(min_duration=data.min_duration)
            fit = evaluate(data, fit.weights, fit.dynamics, l2)
        alone = (data.rows @ fit.weights[:-1] + fit.weights[-1]).argmax(axis=1)[data.ids]
        if self._plan.l2 is None and (alone == fit.labels)[data.seen].mean() > _DISTINCT:
            # Single positions tell these states apart, so a penalty would only blur short visits.
            l2 *= _RELEASE
            fit = evaluate(data, _SHARPENING * fit.weights, fit.dynamics, l2)
        self._plan.report(f"fitting the best start to {len(data.ids):,} positions")
        history = level_fit.fit.history
        rounds = self._plan.max_iter - len(history)
        fit = improve(data, fit._replace(history=history), l2, rounds, self._plan.tol)
        return LevelFit(positions, view, data, l2, fit)

    def _from_usual_starts(self, base: LevelFit) -> Iterator[LevelFit]:
        offsets = self.positions.offsets
        spaces = starts.spectral_spaces(base.data, self._plan.n_states, self._plan.rng)
        if self.z.shape[1]:
            z = base.view.feature_map.linear(self.positions.values)
            spaces += [z, *[starts.local_means(rows, offsets, 3) for rows in (spaces[0], z)]]
            if self._plan.min_duration > 7:
                # A quick column with wide swings would hide a slow one, so some start alone.
                means = starts.local_means(z, offsets, self._plan.min_duration // 2)
                spaces += [means, *means.T[:4, :, None]] if z.shape[1] > 1 else [means]
        for rows in spaces * self._plan.n_init:
            yield self._from_clusters(base, rows)

    def _by_spread(self, base: LevelFit) -> Iterator[LevelFit]:
        """Yield a fit that starts from the columns' local spreads, if those are autocorrelated."""
        offsets, seen = self.positions.offsets, self.positions.seen
        sizes = starts.persistent_spreads(self.z, 5)
        if not sizes.shape[1] or self._plan.n_states == 1:
            return
        # A separate generator, so that this start leaves the later ones as they are.
        rng = copy.deepcopy(self._plan.rng)
        if not len(base.view.feature_map.knots):
            squared = with_basis(self._linear_map, self.positions.values[seen], 0, rng)
            base = self._blank(squared, L2 if self._plan.l2 is None else self._plan.l2)
        yield self._from_clusters(base, starts.local_means(sizes, offsets, 4), rng)

    def _from_clusters(
        self, base: LevelFit, rows: Floats, rng: np.random.Generator | None = None
    ) -> LevelFit:
        """Run a few rounds of EM from k-means on these rows."""
        plan, data = self._plan, base.data
        plan.report("trying starts of likelihood-ratio EM")
        labels = starts.clusters(rows, data, plan.n_states, rng or plan.rng)
        start = from_labels(data, labels, plan.n_states)
        rounds = min(_TRIAL_ROUNDS, plan.max_iter)
        return base._replace(fit=improve(data, start, base.l2, rounds, _TRIAL_TOL))

    def _settings(self) -> LevelFit:
        """Choose the features and l2, and return them with an empty fit."""
        plan, feature_map = self._plan, self._linear_map
        values = self.positions.values[self.positions.seen]
        rich = self._rich(feature_map)
        if not values.shape[1] or len(values) >= _AMPLE * len(rich.view.mean) * (plan.n_states - 1):
            return rich
        linear = self._blank(feature_map, rich.l2)
        most = 2 * len(linear.view.mean) * plan.n_states
        grid = [l2 for l2 in (30.0, 100.0, 300.0) if plan.l2 is None and l2 <= most]
        gains = {l2: self._cross_validate(linear._replace(l2=l2)) for l2 in (rich.l2, *grid)}
        l2 = max(gains, key=gains.__getitem__)
        choices = [
            linear._replace(l2=l2),
            self._blank(with_basis(feature_map, values, 0, plan.rng), l2),
            rich._replace(l2=l2),
        ]
        scarce = len(values) < _AMPLE * values.shape[1]
        if scarce and (reduced := persistent(feature_map, self.z, self._heads)):
            choices.append(self._blank(reduced, rich.l2))
        return choices[int(np.argmax([gains[l2], *map(self._cross_validate, choices[1:])]))]

    def _rich(self, feature_map: FeatureMap) -> LevelFit:
        plan, values = self._plan, self.positions.values[self.positions.seen]
        basis = with_basis(feature_map, values, max(30, 5 * plan.n_states), plan.rng)
        return self._blank(basis, L2 if plan.l2 is None else plan.l2)

    def _blank(self, feature_map: FeatureMap, l2: float) -> LevelFit:
        view = View.of(self.positions, feature_map)
        data = view.data(self.positions)._replace(min_duration=self._plan.min_duration)
        empty = from_labels(data, np.zeros_like(data.ids), self._plan.n_states)
        return LevelFit(self.positions, view, data, l2, empty)

    def _cross_validate(self, choice: LevelFit) -> float:
        plan, data = self._plan, choice.data
        bounds = cut_offsets(data.offsets, int(np.clip(len(data.ids) // 30, 5, 100)))
        folds, total = np.arange(len(bounds) - 1) % _FOLDS, 0.0
        for fold in range(min(_FOLDS, len(folds))):
            train, test = (
                data.take(bounds, np.flatnonzero((folds == fold) == side)) for side in (False, True)
            )
            if train.seen.any() and test.seen.any():
                rows = starts.spectral_spaces(train, plan.n_states, plan.rng)[0]
                fit = self._from_clusters(choice._replace(data=train), rows).fit
                total += fit.held_out_gain(test)
        return total / _FOLDS
