"""Missing measurements in training: drawing stand-ins, and the model that scores gaps later."""

import numpy as np
from scipy.special import ndtr

from margent._models.expansion import normal_scores
from margent._models.gaps import GapModel
from margent._native.types import Bools, Floats, Ints
from margent._unsupervised.levels.views import knots_of
from margent._unsupervised.positions import Positions

_SWEEPS, _MOST_ROWS, _MOST_RANK = 15, 20_000, 16
_LEAST_NOISE = 1e-3


def filled(positions: Positions, rng: np.random.Generator) -> Positions:
    """Draw each missing value given the rest of its position and both neighbours.

    A fixed stand-in, such as the mean, would make a sensor's outage look like a state. This is
    Gibbs sampling of a Gaussian over the columns' normal scores, refitted at each sweep.
    """
    values, missing = positions.values, np.isnan(positions.values)
    if not missing.any():
        return positions
    count, width = values.shape
    knots = np.column_stack([knots_of(c[~np.isnan(c)]) for c in values.T])
    # The extra row of zeros is the neighbour of a position that has none.
    scores = np.vstack([normal_scores(values, knots), np.zeros(width)])
    gappy = np.flatnonzero(missing.any(axis=0))
    for j in gappy:
        _start(scores[:-1, j], missing[:, j], rng)
    around = _neighbourhoods(positions.offsets)
    observed = np.flatnonzero(positions.seen)
    chosen = around[rng.choice(observed, min(len(observed), _MOST_ROWS), replace=False)]
    for _ in range(_SWEEPS):
        sample = scores[chosen].reshape(len(chosen), -1)
        ridge = (1e-4 + width / len(chosen)) * np.eye(3 * width)
        mean, precision = sample.mean(axis=0), np.linalg.inv(np.cov(sample.T, bias=True) + ridge)
        for j in gappy:
            for parity in (0, 1):
                rows = 2 * np.flatnonzero(missing[parity::2, j]) + parity
                pull = (scores[around[rows]].reshape(len(rows), 3 * width) - mean) @ precision[j]
                noise = rng.normal(size=len(rows)) * np.sqrt(precision[j, j])
                scores[rows, j] += (noise - pull) / precision[j, j]
    ranks = (ndtr(scores[:count]) * len(knots)).astype(np.int64).clip(0, len(knots) - 1)
    drawn = np.take_along_axis(knots, ranks, 0)
    return positions._replace(values=np.where(missing, drawn, values))


def gap_model(values: Floats, posterior: Floats, rng: np.random.Generator) -> GapModel:
    """Fit each state's Gaussian to complete values. One with few is shrunk towards the whole's."""
    chosen = rng.choice(len(values), min(len(values), _MOST_ROWS), replace=False)
    knots, width = knots_of(values[chosen]), values.shape[1]
    scores, means, factors, noises = normal_scores(values[chosen], knots), [], [], []
    for weights in posterior[chosen].T + 1 / len(chosen):
        means.append(weights @ scores / weights.sum())
        centred = (scores - means[-1]) * np.sqrt(weights / weights.sum())[:, None]
        variances, directions = np.linalg.eigh(centred.T @ centred)
        factors.append((directions * np.sqrt(variances.clip(0))).T[max(width - _MOST_RANK, 0) :])
        residual = (centred**2).sum(axis=0) - (factors[-1] ** 2).sum(axis=0)
        noises.append(residual + _LEAST_NOISE + 1 / weights.sum())
    return GapModel(knots, np.array(means), np.array(factors), np.array(noises))


def _start(column: Floats, missing: Bools, rng: np.random.Generator) -> None:
    """Fill the gaps in place, with a line for a smooth column and with noise for a rough one."""
    steps = np.diff(column)
    steps = steps[~np.isnan(steps)]
    memory = max(1 - float(steps @ steps) / (2 * len(steps)), 0.0) if len(steps) else 0.0
    line = np.interp(np.flatnonzero(missing), np.flatnonzero(~missing), column[~missing])
    column[missing] = memory * line + np.sqrt(1 - memory**2) * rng.normal(size=len(line))


def _neighbourhoods(offsets: Ints) -> Ints:
    """Return each position, the one before and the one after. At an end, one stands for both."""
    here = np.arange(offsets[-1])
    before, after, firsts, lasts = here - 1, here + 1, offsets[:-1], offsets[1:] - 1
    before[firsts], after[lasts] = firsts + 1, lasts - 1
    alone = firsts[firsts == lasts]
    before[alone] = after[alone] = len(here)
    return np.column_stack([here, before, after])
