"""What states leave unexplained.

Cutting a slowly wandering signal into bands gives long runs, which any HMM rewards. But then
neighbours still agree once each state's mean is taken away.
"""

import numpy as np

from margent._native.types import Floats, Ints
from margent._unsupervised.levels.views import whitening

# Noise of less variance than this, such as a clock's, counts for little.
RESOLUTION = 1e-3
# An autoregression reads the means of this many last values, or states would serve as its memory.
_MEANS = (1, 2, 3, 8, 32)


def correlation_left(z: Floats, labels: Ints, heads: Ints) -> float:
    """Find the largest correlation of neighbours within states, or 0 if chance could give it."""
    rest = residuals(np.eye(labels.max() + 1)[labels], z)
    white = rest @ whitening(rest)
    lagged = white[heads - 1].T @ white[heads] / max(len(heads), 1)
    largest = float(np.linalg.eigvalsh((lagged + lagged.T) / 2).max(initial=0.0))
    return largest if largest > 2 * np.sqrt(z.shape[1] / max(len(heads), 1)) else 0.0


def history(z: Floats, offsets: Ints, heads: Ints) -> Floats:
    """Return the inputs of a plain autoregression at ``heads``: means of recent values, and 1."""
    starts = offsets[np.searchsorted(offsets, heads, side="right") - 1]
    sums = np.pad(z.cumsum(axis=0), [(1, 0), (0, 0)])
    firsts = (np.maximum(heads - length, starts) for length in _MEANS)
    means = [(sums[heads] - sums[first]) / (heads - first)[:, None] for first in firsts]
    return np.column_stack([*means, np.ones(len(heads))])


def gain_over_autoregression(z: Floats, labels: Ints, offsets: Ints, heads: Ints) -> float:
    """Compute the log-likelihood per position that labels add to the `history`, less their cost.

    Nothing happens in the data when the edge of a band is crossed, so bands gain less than nothing.
    """
    members = np.eye(labels.max() + 1)[labels]
    past = history(z, offsets, heads)
    plain, informed = (
        residuals(inputs, z[heads])
        for inputs in (past, np.hstack([past, members[heads], members[heads - 1]]))
    )
    floor = RESOLUTION * len(heads) * np.eye(z.shape[1])
    log_dets = [np.linalg.slogdet(errors.T @ errors + floor)[1] for errors in (plain, informed)]
    pairs = members[heads - 1].T @ members[heads]
    penalty = -(pairs * np.log((pairs + 0.5) / (pairs + 0.5).sum(axis=1, keepdims=True))).sum()
    penalty += (len(pairs) - 1) * z.shape[1] * np.log(len(heads))  # BIC's, for the weights.
    return float((log_dets[0] - log_dets[1]) / 2 - penalty / len(heads))


def residuals(inputs: Floats, outputs: Floats) -> Floats:
    """Return the residuals of the least squares regression of the outputs on the inputs."""
    return np.asarray(outputs - inputs @ np.linalg.lstsq(inputs.T @ inputs, inputs.T @ outputs)[0])
