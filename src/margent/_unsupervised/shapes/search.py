"""States that only a stretch shows: labellings of two grids of cells, and one judge of them.

The judge is the `gain` of a labelling under a description that is drawn afresh, so that no
labelling was fitted to it; less a cost for each switch and for each state. But where
autoregressions describe the states, their likelihood is the sharper judge, and has the last word.
"""

import math
from typing import NamedTuple

import numpy as np

from margent._models.state_report import Candidate
from margent._native.types import Floats, Ints, Singles
from margent._unsupervised import thresholds
from margent._unsupervised.shapes import affinity, starts
from margent._unsupervised.shapes.autoregression import SwitchingAutoregression
from margent._unsupervised.shapes.readers import ShapeFit, by_filters
from margent._unsupervised.shapes.recording import Cells, Recording, count_runs, spread_indices

# If nothing is found, this much less of the recording is searched with cells that much smaller.
_ZOOM = 4
# Autoregressions are fitted to this many values, until this many more states gain nothing.
_VALUES, _PATIENCE = 30_000, 2


class CellLabelling(NamedTuple):
    """The labels of some cells, and their gain less the cost of their switches."""

    cells: Cells
    labels: Ints
    net_gain: float

    @property
    def n_states(self) -> int:
        return int(self.labels.max()) + 1

    @property
    def mean_run(self) -> float:
        return len(self.labels) * self.cells.size / count_runs(self.labels)


class ShapeChoice(NamedTuple):
    """The best labelling, whether any is beyond chance, and all those that were judged."""

    best: CellLabelling
    clear: bool
    candidates: list[Candidate]
    refined: ShapeFit | None = None
    evidence: float = 0.0  # What autoregressions gain from the labels, per position.

    def fit(self, recording: Recording) -> ShapeFit:
        """Return the autoregressions if they describe the states, and else weights for filters."""
        return self.refined or by_filters(recording, self.best.cells, self.best.labels)


def find_shapes(recording: Recording, n_states: int | None) -> ShapeChoice:
    """Search from the longest time scale down, until states appear. None chooses their number."""
    covered = min(recording.length, thresholds.CELLS * (recording.time_scale or recording.length))
    first = choice = _judged(recording, covered, n_states)
    while not (choice.clear or recording.time_scale) and covered > 8 * thresholds.FINE_CELLS:
        covered //= _ZOOM
        choice = _judged(recording, covered, n_states)
    return choice if choice.clear else first


def _judged(recording: Recording, covered: int, n_states: int | None) -> ShapeChoice:
    """Search grids over ``covered`` positions, and choose among the labellings."""
    coarse, fine = recording.grids(covered, n_states or 1)
    judge, indices = coarse_affinity(recording, coarse), coarse.sample(recording.rng)
    scored = []
    for cells, matrix, labellings in _searched(recording, coarse, fine, n_states or 1):
        cell_ids = cells.containing(indices)
        for labels in labellings:
            members = _shares(labels[cell_ids], labels.max() + 1)
            gain = affinity.gain(judge, members, thresholds.PRIOR_CELLS)
            cost = thresholds.JUDGED_SWITCH_COST * affinity.unexplained(matrix, labels)
            scored.append(CellLabelling(cells, labels, gain - cost * (count_runs(labels) - 1)))

    # Shorter runs are the phases of the cycle.
    least = recording.time_scale or thresholds.CYCLES_PER_RUN * recording.period
    valid = [one for one in scored if one.mean_run >= least]
    best_gain = max((one.net_gain / (one.n_states - 1) for one in valid), default=0.0)
    cost = max(thresholds.STATE_COST, thresholds.STATE_SHARE * best_gain)

    def score(one: CellLabelling) -> float:
        return one.net_gain - cost * (one.n_states - 1)

    valid.insert(0, CellLabelling(coarse, np.zeros(len(coarse.starts), np.int64), 0.0))
    best = max(valid, key=score)
    clear = best.n_states > 1
    if n_states:
        wanted = [[one for one in pool if one.n_states == n_states] for pool in (valid, scored)]
        best = max(wanted[0] or wanted[1] or [best], key=score)
    tried = [Candidate("filters", one.cells.span, one.n_states, score(one)) for one in valid]
    others = [one for one in valid[1:] if n_states in (None, one.n_states)]
    return _by_likelihood(recording, fine, ShapeChoice(best, clear, tried), others)


def _by_likelihood(
    recording: Recording, fine: Cells, judged: ShapeChoice, others: list[CellLabelling]
) -> ShapeChoice:
    """Prefer a labelling that autoregressions describe, if they gain more from it."""
    indices, most = fine.indices, max(_VALUES // len(recording.signal.columns), 4_000)
    indices = indices[spread_indices(len(indices), most)]

    def start(one: CellLabelling) -> Ints:
        return np.unique(one.labels[one.cells.containing(indices)], return_inverse=True)[1]

    switching = SwitchingAutoregression(recording, indices, start(judged.best))
    tried = list(judged.candidates)

    best = judged._replace(refined=switching.refined(start(judged.best)))
    if best.refined and len(best.refined.dynamics.shares) < best.best.n_states:
        best = judged
    top = switching.evidence(best.refined.labels if best.refined else start(best.best))
    clear = best.clear or (best.refined is not None and top > thresholds.LEAST_EVIDENCE)
    best, top = best._replace(clear=clear, evidence=top), max(top, thresholds.LEAST_EVIDENCE)
    reached = min((one.n_states for one in others), default=2)
    for one in sorted(others, key=lambda one: one.n_states):
        if one.n_states > reached + _PATIENCE:
            break
        fit = switching.refined(start(one))
        if fit and len(fit.dynamics.shares) == one.n_states:
            evidence = switching.evidence(fit.labels)
            tried.append(Candidate("autoregression", fine.span, one.n_states, evidence))
            if evidence > top:
                top, reached = evidence, one.n_states
                best = ShapeChoice(one, True, tried, fit, top)
    return best._replace(candidates=tried)


def coarse_affinity(recording: Recording, cells: Cells) -> Singles:
    return affinity.affinity(recording.describe(cells), thresholds.RIDGE, cells.band)


def fine_affinity(recording: Recording, cells: Cells) -> tuple[Singles, Singles]:
    """Return the affinity of fine cells, and the cells' descriptions."""
    rows = recording.describe(cells)
    return affinity.affinity(rows, thresholds.FINE_RIDGE, cells.band), rows


def _searched(
    recording: Recording, coarse: Cells, fine: Cells, n_states: int
) -> list[tuple[Cells, Singles, list[Ints]]]:
    """Find a few long runs in the coarse cells, and states that recur in the fine ones."""
    most = max(thresholds.MOST_STATES, n_states)
    # However long runs must be, the cells must hold one for each state that is wanted.
    long, short = (
        min(recording.min_duration // cells.size, len(cells.starts) // n_states)
        for cells in (coarse, fine)
    )
    wide, (narrow, rows) = coarse_affinity(recording, coarse), fine_affinity(recording, fine)
    cuts = starts.cuts(wide, {2, 4, 8, 16, 32, n_states}, long)
    window = math.ceil(fine.span / fine.size) + 1
    clusters = starts.clusters(rows, [2, 3, 4, 6, 9, most + 1], window)
    from_cuts = affinity.best_labels(wide, cuts, thresholds.SWITCH_COST, most, long)
    from_clusters = affinity.best_labels(narrow, clusters, thresholds.FINE_SWITCH_COST, most, short)
    return [(coarse, wide, from_cuts), (fine, narrow, from_clusters)]


def _shares(labels: Ints, k: int) -> Floats:
    """Compute the share of each of k labels in each row."""
    pairs = labels + k * np.arange(len(labels))[:, None]
    counts = np.bincount(pairs.ravel(), minlength=k * len(labels))
    return np.asarray(counts.reshape(-1, k) / labels.shape[1])
