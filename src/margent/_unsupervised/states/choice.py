"""The choice, without labels, of the kind of state and of their number.

1. Plain steps are the answer if there are any, since each position shows them.
2. Otherwise shapes are, unless they look like a blurred view of levels.
3. Otherwise levels are, unless they are chance, bands of drift or the phases of a cycle.
"""

import copy
import math
from typing import Literal, NamedTuple

import numpy as np

from margent._models.state_report import Candidate
from margent._native.types import Ints
from margent._unsupervised import thresholds
from margent._unsupervised.levels.drift import correlation_left, residuals
from margent._unsupervised.levels.search import LevelFit, LevelSearch, count_levels
from margent._unsupervised.levels.steps import Steps, StepSearch
from margent._unsupervised.plan import Plan
from margent._unsupervised.positions import Positions, edge_heads
from margent._unsupervised.shapes.readers import ShapeFit
from margent._unsupervised.shapes.recording import Recording, count_runs, period_of
from margent._unsupervised.shapes.search import ShapeChoice, find_shapes

# Steps are sought in up to this many columns, with at least this many pairs of neighbours for each.
_MOST_COLUMNS, _LEAST_PAIRS = 64, 100

Fault = Literal["chance", "drift", "phases", "no shapes"]


class Chosen(NamedTuple):
    """A model, what is wrong with it, and the candidates that were weighed."""

    fit: LevelFit | ShapeFit
    fault: Fault | None
    candidates: list[Candidate]


def choose(positions: Positions, recording: Recording | None, plan: Plan) -> Chosen:
    """Choose under the default tuning, and only then apply the user's.

    The ``positions`` have stand-ins for their gaps. The ``recording`` is None if shapes are out.
    """
    usual = plan.untuned()
    if recording is None or plan == usual:
        return _Choice(positions, recording, plan).make()
    chosen = _Choice(positions, recording, usual._replace(rng=copy.deepcopy(plan.rng))).make()
    if isinstance(chosen.fit, ShapeFit):
        return chosen
    plan = plan._replace(n_states=chosen.fit.n_states, counting=False, kind="level")
    return _Choice(positions, recording, plan).make()._replace(candidates=chosen.candidates)


class _Choice:
    """One pass through the module's three rules, which records the candidates on the way."""

    def __init__(self, positions: Positions, recording: Recording | None, plan: Plan) -> None:
        self._positions, self._recording, self._plan = positions, recording, plan
        self._levels = LevelSearch(positions, plan)
        self._period = 0 if recording is None else recording.period
        self._candidates: list[Candidate] = []

    def make(self) -> Chosen:
        if self._plan.kind == "shape":
            shapes = self._find_shapes()
            assert shapes is not None
            return self._of_shapes(shapes)
        steps, plain = self._find_steps()
        if steps and plain:
            return Chosen(self._levels.from_steps(steps), None, self._candidates)
        shapes = self._find_shapes()
        if steps and steps.persistent and steps.gain > self._needed_by_steps(shapes):
            if self._levels.leaves_drift(steps.labels):  # Ratio EM would follow the drift.
                return Chosen(self._levels.from_steps(steps), None, self._candidates)
        elif shapes and shapes.clear and not self._may_be_levels(shapes):
            return self._of_shapes(shapes)

        search, fit, fault = self._find_levels()
        if fault is None:
            return Chosen(search.finish(fit), None, self._candidates)
        only_phases = fault == "phases" and not self._plan.counting
        if shapes and ((shapes.clear and shapes.evidence > 0) or only_phases):
            return self._of_shapes(shapes)
        if steps and steps.persistent:
            return Chosen(self._levels.from_steps(steps), None, self._candidates)
        if self._plan.counting:
            search, fault = LevelSearch(self._positions, self._plan._replace(n_states=1)), None
            fit = search.best()
        return Chosen(search.finish(fit), "drift" if fault == "phases" else fault, self._candidates)

    def _find_steps(self) -> tuple[Steps | None, bool]:
        """Find the best steps that are not phases of a cycle, and whether they are plain."""
        plan, levels = self._plan, self._levels
        offsets, values, attributes, _ = levels.positions
        heads = edge_heads(offsets)
        suits = 0 < values.shape[1] <= min(_MOST_COLUMNS, len(heads) / _LEAST_PAIRS)
        if not suits or attributes.shape[1] or plan.n_states == 1:
            return None, False
        plan.report("looking for levels that switch in steps")
        # One column's cycle need not hide the levels of the others, which may be regular too.
        periods = np.array([period_of(column[None]) or math.inf for column in levels.z.T])
        others = periods > thresholds.CYCLES_PER_RUN * periods.min()
        z = levels.z[:, others] if others.any() else levels.z
        # A separate generator, so that this search leaves the others as they are.
        search = StepSearch(z, offsets, heads, plan.min_duration, copy.deepcopy(plan.rng))
        if plan.counting:
            steps, tried = search.count()
        else:
            steps = search.find(plan.n_states)
            tried = [Candidate("steps", 1, plan.n_states, steps.gain)]
        self._candidates += tried
        if not steps.ordered or self._are_phases(steps.labels):
            return None, False
        return steps, search.are_plain(steps)

    def _find_shapes(self) -> ShapeChoice | None:
        if self._recording is None or self._plan.kind == "level":
            return None
        self._plan.report("looking for states that differ in shape")
        shapes = find_shapes(self._recording, None if self._plan.counting else self._plan.n_states)
        self._candidates += shapes.candidates
        return shapes

    def _of_shapes(self, shapes: ShapeChoice) -> Chosen:
        assert self._recording is not None
        fit = shapes.fit(self._recording)
        credible = shapes.clear or shapes.best.n_states == 1
        return Chosen(fit, None if credible else "no shapes", self._candidates)

    def _find_levels(self) -> tuple[LevelSearch, LevelFit, Fault | None]:
        plan, search = self._plan, self._levels
        if plan.counting:
            # Each further phase of a long cycle would gain, so see first if two states are phases.
            long = self._period > thresholds.MOST_STATES and self._are_phases(search.quick().labels)
            most = 2 if long else thresholds.MOST_STATES
            n_states, tried = count_levels(self._positions, plan, most)
            search = LevelSearch(self._positions, plan._replace(n_states=n_states))
        fit = search.best()
        self._candidates += tried if plan.counting else [search.candidate(fit)]
        if fit.n_states == 1:
            return search, fit, None
        if self._are_phases(fit.labels):
            return search, fit, "phases"
        if search.are_bands(fit.labels):
            return search, fit, "drift"
        worthless = plan.counting and search.candidate(fit).score <= 0
        return search, fit, "chance" if worthless or search.is_chance(fit) else None

    def _needed_by_steps(self, shapes: ShapeChoice | None) -> float:
        """Return the gain at which steps that are not plain beat these shapes."""
        if shapes is None or not shapes.clear:
            return 0.0
        # Where a cycle changes, its level often jumps too, but that is not all that changes.
        return math.inf if self._period else min(thresholds.STEP_GAIN, shapes.evidence)

    def _may_be_levels(self, shapes: ShapeChoice) -> bool:
        """Return whether neighbours are about independent, once these states are known."""
        assert self._recording is not None
        cells, labels = shapes.best.cells, shapes.best.labels
        first = slice(0, 30_000)
        indices, labels = cells.indices[first], labels.repeat(cells.size)[first]
        z = np.nan_to_num(self._recording.signal.columns[:, indices].T).clip(-5, 5).astype(float)
        left = correlation_left(z, labels, np.arange(1, len(z)))
        return not self._period and left < thresholds.DRIFT_CORRELATION

    def _are_phases(self, labels: Ints) -> bool:
        """Return whether the states turn with the recording's cycle, and leave it unexplained."""
        if len(labels) / count_runs(labels) >= thresholds.CYCLES_PER_RUN * self._period:
            return False
        members = np.eye(labels.max() + 1)[labels]
        left = period_of(residuals(members, self._levels.z).T) or self._levels.leaves_drift(labels)
        return bool(period_of(members.T) and left)
