"""From labelled cells to a model that scores each position, which also refines the boundaries."""

import functools
import math
from typing import NamedTuple

import numpy as np
import scipy.linalg

from margent._features.filters import Filters
from margent._models.shapes import Autoregression, FilterScores
from margent._models.states import Dynamics
from margent._native.types import Ints
from margent._unsupervised import thresholds
from margent._unsupervised.levels.ratio import estimate_dynamics
from margent._unsupervised.shapes.affinity import sticky_path
from margent._unsupervised.shapes.recording import Cells, Recording, count_runs, spread_indices

# A model is tried on this many positions.
_POSITIONS = 100_000
_FILTERS_PER_STEP, _LEVEL_FILTERS = 128, 1 / 8


class ShapeFit(NamedTuple):
    """A model of states of shape, and the labels that it gives to the positions at ``indices``."""

    emissions: FilterScores | Autoregression
    dynamics: Dynamics
    indices: Ints
    labels: Ints


def by_filters(recording: Recording, cells: Cells, labels: Ints) -> ShapeFit:
    """Fit linear discriminants, and scale them down until they give no more runs than the cells.

    Neighbouring positions repeat each other's evidence, by a factor that only the data can tell.
    """
    k, signal, rng = labels.max() + 1, recording.signal, recording.rng
    filters = Filters.drawn(signal, cells.steps, _FILTERS_PER_STEP, rng, _LEVEL_FILTERS)
    drawn = cells.sample(rng)
    mean, rows = filters.means(signal, drawn.ravel(), drawn.shape[1])
    spread = rows.std(axis=0) + 1e-4
    # Cells at a boundary would teach the model to keep it where it is.
    pure = np.ones(len(labels), bool)
    for change in np.flatnonzero(np.diff(labels)):
        pure[change : change + 2] = False
    pure |= (np.bincount(labels[pure], minlength=k) < 3)[labels]
    rows, members = rows[pure] / spread, np.eye(k)[labels[pure]]
    means = members.T @ rows / members.sum(axis=0)[:, None]
    centred = rows - means[labels[pure]].astype(np.float32)
    scatter = centred.T @ centred + thresholds.RIDGE * filters.width * np.eye(filters.width)
    weights = scipy.linalg.solve(scatter, means.T, assume_a="pos") * len(rows) / cells.size
    bias, weights = -(means.T * weights).sum(axis=0) / 2, weights / spread[:, None]
    groups = (mean.reshape(-1, 1) * weights).reshape(*mean.shape, k).sum(axis=1)
    emissions = FilterScores(filters, weights, bias / len(groups) - groups)

    sample = spread_indices(len(labels) * cells.size, _POSITIONS)
    indices, wanted = cells.indices[sample], labels.repeat(cells.size)[sample]
    scores = emissions.scores(signal, indices)
    dynamics = dynamics_of(labels.repeat(cells.size), k)
    switch = math.log(len(labels) * cells.size * max(k - 1, 1) / count_runs(labels))
    path = functools.partial(sticky_path, switch=switch, min_duration=recording.min_duration)
    factor, decoded = 1.0, path(scores)
    for _ in range(24):
        if count_runs(decoded) <= count_runs(wanted):
            break
        softer = path(scores * factor / 1.5)
        if np.mean(softer == wanted) < np.mean(decoded == wanted) - 0.02:
            break
        factor, decoded = factor / 1.5, softer
    # New recordings are less clear than the fitted one, so leave a margin if that costs nothing.
    if np.mean(path(scores * factor / 2) == decoded) > 0.995:
        factor /= 2
    softened = FilterScores(filters, factor * emissions.weights, factor * emissions.biases)
    return ShapeFit(softened, dynamics, indices, decoded)


def dynamics_of(labels: Ints, k: int) -> Dynamics:
    """Count the transitions. A recording may start in any state, as often as that state occurs."""
    steps = np.bincount(k * labels[:-1] + labels[1:], minlength=k * k).reshape(k, k)
    # Any switch may come in a new recording, so each state has one more that goes anywhere.
    pairs = steps + (1 - np.eye(k)) / max(k - 1, 1)
    shares = np.bincount(labels, minlength=k)[None].astype(np.float64)
    return estimate_dynamics(np.array([0, 1]), shares, pairs)
