"""Telling states from slow drift.

Cutting a slowly wandering signal into bands gives long runs, which any HMM rewards. But an
autoregression predicts such a signal better than its bands do, and nothing happens in the data when
a band's edge is crossed. Real states still tell something once the last position is known.
"""

import numpy as np

from margent._models.expansion import Numbers
from margent._native.types import Floats, Ints
from margent._unsupervised.levels.views import whitening

# A correlation between neighbours below this fools no one.
_SLOW = 0.3
# Each state's covariance of steps is taken to be at least this share of the common one, or a
# sensor that sticks at one value would outweigh all else.
_FLOOR = 0.1
# Steps of less variance than this, such as a clock's, count for little.
_RESOLUTION = 1e-3
_MOST_CUTS = 3


def slow_directions(z: Floats, after: Ints) -> tuple[Floats, Floats]:
    """Correlations between neighbours, the largest first, and a row of weights that gives each."""
    centred = z - z.mean(axis=0)
    unit = whitening(centred)
    white = centred @ unit
    lagged = white[after - 1].T @ white[after] / max(len(after), 1)
    correlations, vectors = np.linalg.eigh((lagged + lagged.T) / 2)
    return correlations[::-1], (unit @ vectors).T[::-1]


def leaves_drift(z: Floats, posterior: Floats, after: Ints) -> bool:
    """Whether neighbours still agree, beyond chance, once each state's mean is taken away."""
    members = np.eye(posterior.shape[1])[posterior.argmax(axis=1)]
    correlations = slow_directions(residuals(members, z), after)[0]
    chance = 2 * np.sqrt(z.shape[1] / max(len(after), 1))
    return bool(correlations.max(initial=0.0) > max(_SLOW, chance))


def without_drift(numbers: Numbers, z: Floats, after: Ints) -> list[Numbers]:
    """Versions that lack the slowest directions, cut off where the time scale drops most."""
    correlations, directions = slow_directions(z, after)
    scales = np.log(1 - correlations.clip(0, 1 - 1e-9))
    drops = np.diff(scales)[correlations[:-1] > _SLOW]
    versions = []
    for cut in np.argsort(-drops)[:_MOST_CUTS]:
        slow = directions[: cut + 1]
        loadings = np.linalg.lstsq(z @ slow.T, z)[0].astype(np.float64)
        versions.append(numbers._replace(directions=np.ascontiguousarray(slow), loadings=loadings))
    return versions


def switching_gain(z: Floats, labels: Ints, n_states: int, after: Ints) -> float:
    """The log-likelihood per step that the labels add to a Gaussian autoregression of order 2.

    It has three parts: a step's mean may depend on the states, so may its covariance, and the
    labels must be paid for as a Markov chain. The second counts half, because the size of a
    drifting signal's steps often follows its level too.
    """
    deep = after[np.isin(after - 1, after)]
    after, lags = (deep, (1, 2)) if 2 * len(deep) > len(after) else (after, (1,))
    members = np.eye(n_states)[labels]
    past = np.column_stack([*(z[after - lag] for lag in lags), np.ones(len(after))])
    plain = residuals(past, z[after])
    plain = plain @ whitening(plain, _RESOLUTION)
    rest = residuals(np.hstack([past, *(members[after - lag] for lag in (0, *lags))]), plain)
    jumps = _log_volume(plain, _RESOLUTION) - _log_volume(rest, _RESOLUTION)
    spreads = _log_volume(rest, _FLOOR)
    for state in np.unique(labels[after]):
        own = rest[labels[after] == state]
        spreads -= len(own) / len(after) * _log_volume(own, _FLOOR)
    pairs = members[after - 1].T @ members[after]
    price = -(pairs * np.log((pairs + 0.5) / (pairs + 0.5).sum(axis=1, keepdims=True))).sum()
    return float(jumps + spreads / 2 - price / len(after))


def residuals(inputs: Floats, outputs: Floats) -> Floats:
    return np.asarray(outputs - inputs @ np.linalg.lstsq(inputs.T @ inputs, inputs.T @ outputs)[0])


def _log_volume(rows: Floats, floor: float) -> float:
    covariance = rows.T @ rows / len(rows) + floor * np.eye(rows.shape[1])
    return float(np.linalg.slogdet(covariance)[1] / 2)
