"""Fits that keep to known states, for when those found without them do not match.

Each kind of model is trained on a start, and then relabels and retrains with the known positions
held. The one that best predicts a hidden half of the known positions wins.
"""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from margent._data.sparse_rows import gather_ranges
from margent._native.types import Floats, Ints, Singles
from margent._unsupervised import thresholds
from margent._unsupervised.levels.ratio import RatioFit, estimate_dynamics, evaluate, improve
from margent._unsupervised.levels.search import L2, LevelFit
from margent._unsupervised.levels.views import View, standardising, with_basis
from margent._unsupervised.plan import Plan
from margent._unsupervised.positions import Positions, cut_offsets, edge_heads
from margent._unsupervised.shapes import affinity
from margent._unsupervised.shapes.autoregression import SwitchingAutoregression
from margent._unsupervised.shapes.readers import ShapeFit, by_filters
from margent._unsupervised.shapes.recording import Cells, Recording
from margent._unsupervised.shapes.search import coarse_affinity, fine_affinity
from margent._unsupervised.states.known import Known, allowed_by

# Measurements are fitted on about this many positions, in stretches that have the known ones.
_POSITIONS, _STRETCH = 30_000, 1_000
# A later candidate must agree with this much more of the known positions.
_MARGIN = 0.02
# EM can leave the names for states that last longer, so it is also tried with this few rounds.
_FEW_ROUNDS = 2
# A lone known position is taken to show this many on each side, until there is a model.
_AROUND = 12


class Guided(NamedTuple):
    """A model, and the labels that it gives to the `Guide`'s positions unaided."""

    model: LevelFit | ShapeFit
    labels: Ints


# A learner fits from a start and the known states, both of which have -1 where they say nothing.
Learner = Callable[[Ints, Ints], Guided | None]


class Guide:
    """A fit to known states, from the labels ``named``. ``gappy`` has the values for any shapes."""

    def __init__(
        self, positions: Positions, gappy: Floats | None, known: Known, named: Ints, plan: Plan
    ) -> None:
        offsets, kept = _around(positions, known, plan)
        _, values, attributes, seen = positions
        self.positions = Positions(offsets, values[kept], attributes[kept], seen[kept])
        self._known, self._plan = known._replace(ids=known.ids[kept]), plan
        self._starts = [named[kept], np.where(named[kept] < len(known.names), -1, named[kept])]
        self.recording = None
        if gappy is not None:
            self.recording = Recording(gappy[kept], offsets, plan.rng, plan)

    def best(self, baseline: float, *, shapes_first: bool) -> LevelFit | ShapeFit | None:
        """Return the best model, or None if no agreement is clearly above the ``baseline``."""
        ids, chosen = self._known.ids, None
        for learn, start in self._learners(shapes_first):
            if baseline + _MARGIN >= 1:
                break
            self._plan.report("fitting to the known states")
            score = self._held_out(learn, start)
            if score > baseline + _MARGIN and (guided := learn(np.where(ids < 0, start, ids), ids)):
                baseline, chosen = score, guided.model
        return chosen

    def _learners(self, shapes_first: bool) -> Iterator[tuple[Learner, Ints]]:
        levels: list[Learner] = []
        shapes: list[Learner] = []
        if self._plan.kind != "shape":
            most = self._plan.max_iter
            levels = [functools.partial(self._by_ratio, n) for n in (most, min(_FEW_ROUNDS, most))]
        if self.recording is not None:
            shapes = [self._by_autoregression]
            shapes += [functools.partial(self._by_filters, *grid) for grid in self._affinities]
        for learn in shapes + levels if shapes_first else levels + shapes:
            yield from ((learn, start) for start in self._starts)

    def _held_out(self, learn: Learner, start: Ints) -> float:
        """Compute the agreement on each half of each name's positions, given only the other."""
        ids, halves = self._known.ids, np.full(len(start), -1)
        for name in range(len(self._known.names)):
            indices = np.flatnonzero(ids == name)
            halves[indices] = 2 * np.arange(len(indices)) // len(indices)
        lone, labels = np.bincount(ids + 1)[ids + 1] == 1, np.zeros_like(ids)
        for half in (0, 1):
            shown = np.where((halves == half) & ~lone, -1, ids)
            if (guided := learn(np.where(shown < 0, start, shown), shown)) is None:
                return -1.0
            labels[halves == half] = guided.labels[halves == half]
            # A model that gives the names to all positions agrees well, and finds nothing further.
            unused = len(np.unique(guided.labels)) < self._plan.n_states
        return self._known.agreement(labels) / (2 if unused else 1)

    @functools.cached_property
    def _blank(self) -> LevelFit:
        plan, (_, values, _, seen) = self._plan, self.positions
        linear_map = standardising(values[seen], clip=True)
        basis = with_basis(linear_map, values[seen], max(30, 5 * plan.n_states), plan.rng)
        view = View.of(self.positions, basis)
        data = view.data(self.positions)._replace(min_duration=plan.min_duration)
        weights, none = np.zeros((data.rows.shape[1] + 1, plan.n_states)), np.empty((0, 0))
        dynamics = estimate_dynamics(np.array([0, 1]), weights[:1], np.eye(plan.n_states))
        fit = RatioFit(weights, dynamics, -np.inf, none, none)
        return LevelFit(self.positions, view, data, plan.l2 or L2, fit)

    def _by_ratio(self, rounds: int, start: Ints, ids: Ints) -> Guided:
        (_, _, data, l2, fit, _), k = self._blank, self._plan.n_states
        members, heads = np.eye(k + 1)[start, :k], edge_heads(data.offsets)
        # Known positions may have no known neighbours, so the states start out as sticky ones.
        pairs = members[heads - 1].T @ members[heads] + 10 * np.eye(k)
        held = data._replace(allowed=allowed_by(ids, k))
        fit = fit._replace(posterior=members, pairs=pairs)
        fit = improve(held, fit, l2, rounds, self._plan.tol)
        fit = fit._replace(converged=fit.converged or rounds < self._plan.max_iter)
        labels = evaluate(data, fit.weights, fit.dynamics, l2).labels
        return Guided(self._blank._replace(fit=fit), labels)

    def _by_autoregression(self, start: Ints, ids: Ints) -> Guided:
        assert self.recording is not None
        k, given = self._plan.n_states, np.flatnonzero(start >= 0)
        indices = np.arange(len(start))
        nearest = given[np.searchsorted((given[1:] + given[:-1]) / 2, indices)]
        start = np.where(np.abs(nearest - indices) <= _AROUND, start[nearest], -1)
        switching = SwitchingAutoregression(self.recording, indices, start)
        fit = switching.guided(start, allowed_by(ids, k))
        return Guided(fit, fit.labels)

    @functools.cached_property
    def _affinities(self) -> list[tuple[Cells, Singles]]:
        assert self.recording is not None
        coarse, fine = self.recording.grids(self.recording.length, self._plan.n_states)
        wide = coarse_affinity(self.recording, coarse)
        return [(coarse, wide), (fine, fine_affinity(self.recording, fine)[0])]

    def _by_filters(self, cells: Cells, matrix: Singles, start: Ints, ids: Ints) -> Guided | None:
        assert self.recording is not None
        k, count = self._plan.n_states, len(cells.starts)
        cell_ids = np.minimum(np.arange(len(ids)) // cells.size, count - 1)

        def commonest(labels: Ints) -> Ints:
            votes = np.bincount(cell_ids * (k + 1) + labels + 1, minlength=count * (k + 1))
            table = votes.reshape(count, k + 1)[:, 1:]
            return np.where(table.any(axis=1), table.argmax(axis=1), -1)

        held = commonest(ids)
        start, allowed = np.where(held < 0, commonest(start), held), allowed_by(held, k)
        if len(np.unique(start[start >= 0])) < k:
            return None
        switch = thresholds.SWITCH_COST
        labels = affinity.sticky_path(affinity.likeness(matrix, start, k), switch, 1, allowed)
        if len(np.unique(labels)) < k:
            return None
        labels = affinity.relabelled(matrix, labels, switch, 1, allowed)[1]
        fit = by_filters(self.recording, cells, labels)
        nearest = np.searchsorted(fit.indices, np.arange(len(ids))).clip(0, len(fit.indices) - 1)
        return Guided(fit, fit.labels[nearest])


def _around(positions: Positions, known: Known, plan: Plan) -> tuple[Ints, Ints]:
    """Return the offsets and indices of some stretches. Those with a name come first, by turns."""
    if len(known.ids) <= _POSITIONS or not positions.values.shape[1]:
        return positions.offsets, np.arange(len(known.ids))
    bounds = cut_offsets(positions.offsets, max(_STRETCH, 4 * plan.min_duration))
    lengths, turns = np.diff(bounds), np.full(len(bounds) - 1, np.inf)
    stretch_ids = np.arange(len(lengths)).repeat(lengths)
    for name in range(len(known.names)):
        stretches = plan.rng.permutation(np.unique(stretch_ids[known.ids == name]))
        turns[stretches] = np.minimum(turns[stretches], np.arange(len(stretches)))
    order = np.lexsort((plan.rng.random(len(turns)), turns))
    # Further states may be anywhere, so a third is left to stretches from all over.
    count = max(np.searchsorted(lengths[order].cumsum(), _POSITIONS * 2 // 3), (turns == 0).sum())
    rest = plan.rng.permutation(order[count:])
    more = np.searchsorted(lengths[rest].cumsum(), _POSITIONS // 3) + 1
    return gather_ranges(bounds, np.sort(np.append(order[:count], rest[:more])))
