"""Likelihood-ratio EM from several starts, and the choice among the results."""

import copy
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from margent._models.expansion import Numbers
from margent._native.types import Floats
from margent._unsupervised.levels import drift, starts
from margent._unsupervised.levels.ratio import Fit, Series, evaluate, from_labels, improve
from margent._unsupervised.levels.views import View, persistent, standardising, with_basis
from margent._unsupervised.plan import Plan
from margent._unsupervised.positions import Positions, followers, stretches

L2 = 3.0
_TRIAL_ROUNDS, _TRIAL_TOL = 25, 1e-3
# Starts are compared on this many positions, and the weights fitted to this many feature values.
_SEARCH_POSITIONS, _FIT_VALUES = 30_000, 12_000_000
# With fewer positions than this for each weight, held-out data chooses the features and l2.
_AMPLE, _FOLDS = 120, 3
# If this share of positions gets its state without its neighbours, weights grow and l2 shrinks.
_DISTINCT, _SHARPENING, _RELEASE = 0.95, 5.0, 1e-3


class Candidate(NamedTuple):
    """A fit, with its features."""

    view: View
    series: Series
    l2: float
    fit: Fit


class Search:
    """The candidates for one data set."""

    def __init__(self, positions: Positions, plan: Plan) -> None:
        self._all, self._plan = positions, plan
        measured = positions.values.shape[1] > 0
        some = positions.spread(_SEARCH_POSITIONS, plan.shortest) if measured else positions
        self.positions = some
        self._numbers = standardising(some.values[some.seen], clip=True)
        self._z = self._numbers.linear(some.values)
        self._after = followers(some.offsets, some.seen)

    def by_likelihood(self) -> list[Candidate]:
        """The candidates of the usual starts, the best first."""
        base = self._settings()
        found = sorted(self._candidates(base), key=lambda c: -c.fit.gain)
        for other in self._by_spread(base):
            better = self.net_gain(other) > self.net_gain(found[0])
            found.insert(0 if better else len(found), other)
        return found

    def leaves_drift(self, candidate: Candidate) -> bool:
        return drift.leaves_drift(self._z, candidate.fit.posterior, self._after)

    def is_slow(self) -> bool:
        """Whether neighbours agree enough for bands to pass for states."""
        return drift.leaves_drift(self._z, np.ones((len(self._z), 1)), self._after)

    def is_chance(self, candidate: Candidate) -> bool:
        """Whether the candidate's gain is no more than fitting independent positions gives."""
        count, k = int(candidate.series.seen.sum()), self._plan.n_states
        if not len(self._after):
            return True
        # Chance gives about a half for each weight; but most attributes are too rare for that.
        width = candidate.series.rows.shape[1]
        if candidate.fit.gain * count > k * (min(2 * width, 1000 + width / 4) + 2 * k):
            return False
        # Held-out fits start from the levels, so they miss states that differ only in spread.
        if len(candidate.view.numbers.knots) and starts.lasting_sizes(self._z, 100).shape[1]:
            return False
        return self._cross_validate(candidate) * count < 1

    def despite_drift(self, candidates: list[Candidate]) -> Candidate:
        """Add candidates that drift is less likely to attract, and judge all by what they add."""
        offsets, found = self.positions.offsets, list(candidates)
        base, ample = self._rich(self._numbers), len(candidates[0].view.numbers.centres) > 0
        spaces = [starts.by_step_size(self._z, offsets)]
        spaces += [starts.activity(self._z, offsets, reach) for reach in (3, 5, 8, 12, 20)]
        found += [self._from_clusters(base, rows) for rows in spaces * self._plan.n_init]
        for numbers in drift.without_drift(self._numbers, self._z, self._after):
            base = self._rich(numbers) if ample else self._blank(numbers, candidates[0].l2)
            found.append(max(self._candidates(base), key=lambda c: c.fit.gain))
        return max(found, key=self.switching_gain)

    def is_only_drift(self, candidate: Candidate) -> bool:
        """Whether its own columns drift, and its states add no more to them than chance would."""
        z = candidate.view.numbers.linear(self.positions.values)
        drifts = drift.leaves_drift(z, candidate.fit.posterior, self._after)
        return drifts and self.switching_gain(candidate) < self.chance_switching

    @property
    def chance_switching(self) -> float:
        return 3 * self._plan.n_states * (int(self._z.shape[1]) + 2) / len(self._after)

    def residuals(self, candidate: Candidate) -> Floats:
        """The standardised columns, less each state's mean."""
        return drift.residuals(np.eye(self._plan.n_states)[candidate.fit.labels], self._z)

    def net_gain(self, candidate: Candidate) -> float:
        """The gain, less Schwarz's price for the transitions and about chance's for the weights."""
        count, k = int(candidate.series.seen.sum()), self._plan.n_states
        width = min(candidate.series.rows.shape[1], 1000 + candidate.series.rows.shape[1] / 8)
        return float(candidate.fit.gain - (k - 1) * (width + k * math.log(count) / 2) / count)

    def switching_gain(self, candidate: Candidate) -> float:
        return drift.switching_gain(self._z, candidate.fit.labels, self._plan.n_states, self._after)

    def finish(self, candidate: Candidate) -> tuple[Positions, Candidate]:
        """Run EM to the end, on as much of the data as is of any use."""
        view, series, l2, fit = candidate
        positions = self._all
        if self.positions is not positions:
            most = max(_FIT_VALUES // len(view.mean), _SEARCH_POSITIONS)
            positions = positions.spread(most, series.shortest)
            series = view.series(positions)._replace(shortest=series.shortest)
            fit = evaluate(series, fit.weights, fit.dynamics, l2)
        alone = (series.rows @ fit.weights[:-1] + fit.weights[-1]).argmax(axis=1)[series.ids]
        if self._plan.l2 is None and (alone == fit.labels)[series.seen].mean() > _DISTINCT:
            # Single positions tell these states apart, so a penalty would only blur short visits.
            l2 *= _RELEASE
            fit = evaluate(series, _SHARPENING * fit.weights, fit.dynamics, l2)
        self._plan.report(f"fitting the best start to {len(series.ids):,} positions")
        history = candidate.fit.history
        rounds = self._plan.max_iter - len(history)
        fit = improve(series, fit._replace(history=history), l2, rounds, self._plan.tol)
        return positions, Candidate(view, series, l2, fit)

    def _candidates(self, base: Candidate) -> Iterator[Candidate]:
        offsets = self.positions.offsets
        spaces = starts.spectral_spaces(base.series, self._plan.n_states, self._plan.rng)
        if self._z.shape[1]:
            z = base.view.numbers.linear(self.positions.values)
            spaces += [
                z,
                starts.local_means(spaces[0], offsets, 3),
                starts.local_means(z, offsets, 3),
            ]
            if self._plan.shortest > 7:
                spaces += [starts.local_means(z, offsets, self._plan.shortest // 2)]
        for rows in spaces * self._plan.n_init:
            yield self._from_clusters(base, rows)

    def _by_spread(self, base: Candidate) -> Iterator[Candidate]:
        """Starts from the local spread of the columns, if spreads last."""
        offsets, seen = self.positions.offsets, self.positions.seen
        sizes = starts.lasting_sizes(self._z, 5)
        if not sizes.shape[1] or self._plan.n_states == 1:
            return
        # A generator of its own, so that this start leaves the later ones as they are.
        rng = copy.deepcopy(self._plan.rng)
        if not len(base.view.numbers.knots):
            squared = with_basis(self._numbers, self.positions.values[seen], 0, rng)
            base = self._blank(squared, L2 if self._plan.l2 is None else self._plan.l2)
        yield self._from_clusters(base, starts.local_means(sizes, offsets, 4), rng)

    def _from_clusters(
        self, base: Candidate, rows: Floats, rng: np.random.Generator | None = None
    ) -> Candidate:
        """A short run of EM from k-means on these rows."""
        plan, series = self._plan, base.series
        plan.report("trying starts of likelihood-ratio EM")
        labels = starts.clusters(rows, series, plan.n_states, rng or plan.rng)
        start, rounds = (
            from_labels(series, labels, plan.n_states),
            min(_TRIAL_ROUNDS, plan.max_iter),
        )
        return base._replace(fit=improve(series, start, base.l2, rounds, _TRIAL_TOL))

    def _settings(self) -> Candidate:
        """The features and l2 to use, with an empty fit."""
        plan, numbers, values = (
            self._plan,
            self._numbers,
            self.positions.values[self.positions.seen],
        )
        rich = self._rich(numbers)
        if not values.shape[1] or len(values) >= _AMPLE * len(rich.view.mean) * (plan.n_states - 1):
            return rich
        linear = self._blank(numbers, rich.l2)
        grid = [
            l2
            for l2 in (30.0, 100.0, 300.0)
            if plan.l2 is None and l2 <= 2 * len(linear.view.mean) * plan.n_states
        ]
        gains = {l2: self._cross_validate(linear._replace(l2=l2)) for l2 in (rich.l2, *grid)}
        l2 = max(gains, key=gains.__getitem__)
        choices = [
            linear._replace(l2=l2),
            self._blank(with_basis(numbers, values, 0, plan.rng), l2),
            rich._replace(l2=l2),
        ]
        if len(values) < _AMPLE * values.shape[1] and (
            few := persistent(numbers, self._z, self._after)
        ):
            choices.append(self._blank(few, rich.l2))
        return choices[int(np.argmax([gains[l2], *map(self._cross_validate, choices[1:])]))]

    def _rich(self, numbers: Numbers) -> Candidate:
        plan, values = self._plan, self.positions.values[self.positions.seen]
        basis = with_basis(numbers, values, max(30, 5 * plan.n_states), plan.rng)
        return self._blank(basis, L2 if plan.l2 is None else plan.l2)

    def _blank(self, numbers: Numbers, l2: float) -> Candidate:
        view = View.of(self.positions, numbers)
        series = view.series(self.positions)._replace(shortest=self._plan.shortest)
        return Candidate(
            view, series, l2, from_labels(series, np.zeros_like(series.ids), self._plan.n_states)
        )

    def _cross_validate(self, choice: Candidate) -> float:
        plan, series = self._plan, choice.series
        bounds = stretches(series.offsets, int(np.clip(len(series.ids) // 30, 5, 100)))
        folds, total = np.arange(len(bounds) - 1) % _FOLDS, 0.0
        for fold in range(min(_FOLDS, len(folds))):
            train, test = (
                series.take(bounds, np.flatnonzero((folds == fold) == side))
                for side in (False, True)
            )
            if train.seen.any() and test.seen.any():
                rows = starts.spectral_spaces(train, plan.n_states, plan.rng)[0]
                fit = self._from_clusters(choice._replace(series=train), rows).fit
                total += fit.held_out_gain(test)
        return total / _FOLDS
