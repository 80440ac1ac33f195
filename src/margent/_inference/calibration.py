"""Choosing the temperature of a model's probabilities."""

import math
from collections.abc import Callable

import numpy as np

from margent._data.checks import warn
from margent._inference.probability import Evidence
from margent._native.types import Floats

# The range of log(beta) on each side of the scores' own scale.
_REACH = 12.0


def calibrated_beta(parts: list[Evidence], weights: Floats) -> float:
    """Find the beta at which the labels are likeliest, with a weight for each sample."""

    def log_probs(beta: float) -> Floats:
        return np.concatenate([np.empty(0), *(part.log_likelihoods(beta) for part in parts)])

    informative = np.concatenate([np.empty(0, bool), *(part.informative for part in parts)])
    # Labels that break the constraints are impossible at every temperature.
    useful = informative & (weights > 0) & np.isfinite(log_probs(1.0))
    if not useful.any():
        raise ValueError("there is nothing to calibrate on: no sample has one of the labels")
    weights = weights[useful] / weights[useful].mean()
    spread = float(np.mean([part.whole.spread() for part in parts]))
    return _best_beta(lambda beta: -float(weights @ log_probs(beta)[useful]), spread)


def _best_beta(loss: Callable[[float], float], spread: float) -> float:
    """Minimise the held-out negative log-likelihood. ``spread`` is a typical range of scores."""
    import scipy.optimize  # Late, since tagging needs no SciPy.

    centre = -math.log(spread) if spread > 0 else 0.0
    grid = centre + np.linspace(-_REACH, _REACH, 13)
    values = np.array([loss(math.exp(x)) for x in grid])
    if values.min() < 1e-6:
        warn(
            "the model makes no mistake on this data, so its probabilities will be too sure. "
            "Calibrate on more data, none of which was used in training.",
        )
        return math.exp(grid[np.argmax(values < 1e-2)])
    # With partial labels there may be several minima, so the grid comes first.
    best = grid[values.argmin()]
    result = scipy.optimize.minimize_scalar(
        lambda x: loss(math.exp(x)), bounds=(best - 2, best + 2), method="bounded"
    )
    return math.exp(result.x)
