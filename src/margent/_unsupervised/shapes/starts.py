"""Labellings of cells from which the search starts."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.ndimage import uniform_filter1d

from margent._native.types import Ints, Singles

# The fewest cells in a run, and the most principal components that are clustered.
_SHORTEST, _COMPONENTS = 3, 40


def cuts(matrix: Singles, counts: set[int], min_duration: int) -> list[Ints]:
    """For each count that fits, find the best cut into so many runs with a state each."""
    side = len(matrix) + 1
    sums = np.pad(matrix.cumsum(axis=0).cumsum(axis=1), (1, 0))
    lengths = np.subtract.outer(np.arange(side), np.arange(side)).astype(np.float32)
    within = (np.add.outer(sums.diagonal(), sums.diagonal()) - 2 * sums) / np.maximum(lengths, 1)
    least = np.full((side, side), max(_SHORTEST, min_duration))
    least[:, 0] = least[-1] = _SHORTEST
    runs = np.where(lengths >= least, within, -np.inf)
    best, starts, labellings = np.append(0, np.full(side - 1, -np.inf)).astype(np.float32), [], []
    for count in range(1, max(counts) + 1):
        totals = runs + best
        starts.append(totals.argmax(axis=1))
        best = totals[np.arange(side), starts[-1]]
        if count > 1 and count in counts and best[-1] > -np.inf:
            bounds = [side - 1]
            for earlier in reversed(starts):
                bounds.append(earlier[bounds[-1]])
            labellings.append(np.repeat(np.arange(count), np.diff(bounds[::-1])))
    return labellings


def clusters(rows: Singles, counts: list[int], window: int) -> list[Ints]:
    """Cluster the cells along the directions in which a window of them agrees with a later one."""
    means, gap = uniform_filter1d(rows, window, axis=0), 2 * window - 1
    # A randomised singular value decomposition, since few of the components are wanted.
    sketch = np.random.default_rng(0).normal(size=(len(means), _COMPONENTS + 10)).astype(np.float32)
    for _ in range(2):
        sketch = np.linalg.qr(means @ (means.T @ sketch))[0]
    left, sizes, _ = np.linalg.svd(sketch.T @ means, full_matrices=False)
    kept = max(min(_COMPONENTS, len(means) // (2 * window)), 2)
    left, sizes = left[:, :kept], sizes[:kept]
    white = sketch @ left * (sizes / np.sqrt(sizes**2 + 0.05 * np.mean(sizes**2) + 1e-12))
    lagged = white[:-gap].T @ white[gap:]
    strengths, directions = np.linalg.eigh(lagged + lagged.T)
    step = max(window // 2, len(means) // 256, 1)
    coordinates = (white @ (directions * strengths.clip(0)))[::step, ::-1]
    groups = (fcluster(linkage(coordinates[:, : k - 1], "ward"), k, "maxclust") for k in counts)
    return [(labels - 1).astype(np.int64).repeat(step)[: len(rows)] for labels in groups]
