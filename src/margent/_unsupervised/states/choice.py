"""The default's choice, without labels, between states of level and states of shape.

Level states come first, unless the recording has a quick cycle. There the likeliest of them are the
cycle's phases, which would hide any others.
"""

import copy

import numpy as np

from margent._features.filters import Signal
from margent._models.shapes import Autoregression
from margent._unsupervised.levels.counting import Levels, find_levels, more_levels
from margent._unsupervised.plan import Plan
from margent._unsupervised.positions import Positions
from margent._unsupervised.shapes.readers import Reading
from margent._unsupervised.shapes.recording import QUICK_CYCLE, Recording, count_runs, period_of
from margent._unsupervised.shapes.search import ShapeSearch
from margent._unsupervised.shapes.switching import Switching

# Shapes replace sound levels if an autoregression gains this many times as much from them.
_CLEARLY = 1.2
# Positions in a run, and the gain per position.
_LONG, _PLAIN_STEPS = 128, 0.25


class Choice:
    """``positions`` have stand-ins for their gaps. The ``recording`` is None if shapes are out."""

    def __init__(self, positions: Positions, recording: Recording | None, plan: Plan) -> None:
        self._positions, self._recording, self._plan = positions, recording, plan
        self._search: ShapeSearch | None = None

    def make(self) -> Levels | Reading:
        """Choose the kind of state under the default tuning, and only then apply the user's."""
        plan, usual = self._plan, self._plan.untuned()
        if self._recording is None or plan == usual:
            return self._choose()
        usual = usual._replace(rng=copy.deepcopy(plan.rng))
        chosen = Choice(self._positions, self._recording, usual)._choose()
        if not isinstance(chosen, Levels):
            return chosen
        plan = plan._replace(n_states=chosen.n_states)
        return find_levels(self._positions, plan)

    def _choose(self) -> Levels | Reading:
        plan, recording = self._plan, self._recording
        if plan.kind == "shape":
            return self._shapes().clear() or self._shapes().best()
        period = 0 if recording is None else recording.period
        first = 0 < period <= QUICK_CYCLE
        reading = self._shapes().clear() if first else None
        if reading and self._positions.values.shape[1] == 1:
            return reading
        levels = self._levels()
        phases = recording is not None and self._are_phases(recording, levels)
        # A few of many states may be phases, and the rest sound.
        useless = first and phases and _usual_run(levels) < period
        if recording is not None and reading:
            # One column's cycle need not hide the levels of the others.
            unsound = levels.fault or useless
            if unsound or self._evidence(recording, reading) > self._of_levels(recording, levels):
                return reading
        elif recording is not None and not first:
            if levels.fault or phases:
                reading = self._shapes().clear()
            else:
                reading = self._better(recording, levels)
            if reading and (not levels.fault or self._evidence(recording, reading) > 0):
                return reading
        if not plan.counting:
            return self._shapes().best() if useless else levels
        if levels.fault or useless:
            return find_levels(self._positions, plan._replace(n_states=1), guarded=False)
        return levels

    def _levels(self) -> Levels:
        plan, recording = self._plan, self._recording
        levels = find_levels(self._positions, plan)
        if not plan.counting or levels.fault == "chance":
            return levels
        if recording is None:
            return more_levels(self._positions, plan, levels)
        if self._are_phases(recording, levels) and _usual_run(levels) < recording.period:
            # They may be a staircase with too few steps, if more leave nothing of the cycle.
            more = more_levels(self._positions, plan, levels, guarded=False)
            return levels if more.fault else more
        levels = more_levels(self._positions, plan, levels)
        # Under noise, bands of slow drift leave no trace. But long runs cost little to describe, so
        # real ones would add to a long autoregression, or show plain steps to a short one.
        doubtful = _usual_run(levels) > _LONG and levels.switching_gain() < _PLAIN_STEPS
        if doubtful and levels.search.is_slow() and self._of_levels(recording, levels) <= 0:
            return levels._replace(fault="drift")
        return levels

    def _shapes(self) -> ShapeSearch:
        if self._search is None:
            assert self._recording is not None
            self._plan.report("looking for states that differ in shape")
            wanted = None if self._plan.counting else self._plan.n_states
            self._search = ShapeSearch(self._recording, wanted)
        return self._search

    def _are_phases(self, recording: Recording, levels: Levels) -> bool:
        """Whether the states turn with the recording's cycle, and leave it unexplained."""
        labels = levels.best.fit.labels
        if not recording.period or recording.holds_cycles(labels):
            return False
        if not period_of(np.eye(levels.n_states, dtype=np.float32)[labels].T):
            return False
        # Where one state may be the answer, it takes less to doubt them.
        left = levels.search.residuals(levels.best).T.astype(np.float32)
        return (self._plan.counting and levels.drifts) or period_of(left) > 0

    def _better(self, recording: Recording, levels: Levels) -> Reading | None:
        """Shapes, if they have much longer runs than these levels, or tell much more."""
        reading, labels = self._shapes().clear(), levels.best.fit.labels
        if reading is None or (evidence := self._evidence(recording, reading)) <= 0:
            return None
        own, other = (len(x) / count_runs(x) for x in (labels, reading.labels))
        if levels.drifts and own < recording.filters.span and other > 10 * own:
            return reading
        if not isinstance(reading.reader, Autoregression):
            return None  # It would be judged by a model that does not describe it.
        theirs = self._of_levels(recording, levels)
        if not levels.drifts:  # An autoregression misses levels that are far from normal.
            theirs = max(theirs, levels.best.fit.gain)
        return reading if evidence > _CLEARLY * theirs else None

    def _of_levels(self, recording: Recording, levels: Levels) -> float:
        """Their `_evidence`."""
        (offsets, values, *_), labels = levels.search.positions, levels.best.fit.labels
        signal = Signal(recording.units.columns(values, offsets), offsets)
        return Switching(signal, np.arange(len(labels))).evidence(labels)

    def _evidence(self, recording: Recording, reading: Reading) -> float:
        """What a switching autoregression gains from its labels."""
        return Switching(recording.signal, reading.places).evidence(reading.labels)


def _usual_run(levels: Levels) -> float:
    """The mean, over the positions, of the length of their run."""
    labels = levels.best.fit.labels
    lengths = np.bincount(np.cumsum(np.diff(labels, prepend=labels[0]) != 0))
    return float(lengths @ lengths / len(labels))
