"""The labels of cells that ridge regression on their descriptions fits best.

That fit is a quadratic form in the labels, through the hat matrix. The affinity A is that matrix
less the pairs of cells that share positions, so no cell predicts itself. The gain of some labels is

    sum over states of (A summed within the state) / (its size),

and the search raises it, less a cost for each switch.
"""

import numpy as np
import scipy.linalg

from margent._inference.durations import with_min_duration
from margent._inference.lattice import Lattice
from margent._native.types import Bools, Floats, Ints, Singles

_ROUNDS = 10


def affinity(rows: Singles, ridge: float, band: int) -> Singles:
    """Make the hat matrix of cells more than ``band`` apart, centred, with a mean square of 1."""
    count, width = rows.shape
    if count <= width:
        hat = -np.linalg.inv((rows @ rows.T).astype(np.float64) + ridge * np.eye(count))
    else:
        inverse = np.linalg.inv(rows.T @ rows + ridge * np.eye(width))
        hat = rows @ inverse.astype(np.float32) @ rows.T
    far = scipy.linalg.toeplitz(np.arange(count, dtype=np.float32)) > band
    matrix, pairs = hat.astype(np.float32) * far, np.maximum(far.sum(axis=1), 1).astype(np.float32)
    for _ in range(2):
        means = matrix.sum(axis=1) / pairs
        matrix = (matrix - np.add.outer(means, means - means.mean())) * far
    return np.asarray(matrix / (np.sqrt(np.vdot(matrix, matrix) / pairs.sum()) + 1e-12))


def gain(matrix: Singles, members: Floats, prior: float) -> float:
    """Measure the gain from each cell's share in each state. Each size has ``prior`` added."""
    within = (members * (matrix @ members.astype(np.float32))).sum(axis=0)
    return float((within / np.maximum(members.sum(axis=0) + prior, 1)).sum())


def unexplained(matrix: Singles, labels: Ints) -> float:
    """Measure the share of the variance of the cells' `likeness` that lies within states."""
    k = labels.max() + 1
    scores, members = np.diff(likeness(matrix, labels, k)), np.eye(k)[labels]
    scores = scores - scores.mean(axis=0)
    sums = members.T @ scores
    between = sums.T @ (sums / np.maximum(members.sum(axis=0), 1)[:, None])
    explained = np.trace(np.linalg.solve(scores.T @ scores + 1e-9 * np.eye(k - 1), between))
    return float(1 - explained / (k - 1))


def best_labels(
    matrix: Singles, starts: list[Ints], switch: float, most: int, min_duration: int
) -> list[Ints]:
    """Merge each start's states one by one, and keep the best labels for each number of them."""
    best: dict[int, tuple[float, Ints]] = {}
    for labels in starts:
        for k in range(labels.max() + 1, 1, -1):
            if k <= most:
                value, labels = relabelled(matrix, labels, switch, min_duration)
                if k not in best or value > best[k][0]:
                    best[k] = (value, labels)
            labels = _merged(matrix, labels, switch)
    return [best[k][1] for k in sorted(best)]


def relabelled(
    matrix: Singles, labels: Ints, switch: float, min_duration: int, allowed: Bools | None = None
) -> tuple[float, Ints]:
    """Run kernel k-means with a cost for switches, while it gains and no state is lost."""
    k, best = labels.max() + 1, (-np.inf, labels)
    for _ in range(_ROUNDS):
        scores = likeness(matrix, labels, k)
        switches = np.count_nonzero(np.diff(labels))
        value = scores[np.arange(len(labels)), labels].sum() - switch * switches
        if value <= best[0]:
            break
        best, labels = (value, labels), sticky_path(scores, switch, min_duration, allowed)
        if not np.bincount(labels, minlength=k).all():
            break
    return best


def sticky_path(
    scores: Floats, switch: float, min_duration: int, allowed: Bools | None = None
) -> Ints:
    """Find the best path where every switch of state has one cost."""
    table = switch * (np.eye(scores.shape[1]) - 1)
    lattice = Lattice.of(np.array([0, len(scores)]), scores, table).restricted(allowed)
    return with_min_duration(lattice, min_duration).states()


def likeness(matrix: Singles, labels: Ints, k: int) -> Floats:
    """Return minus each cell's squared distance from each state's mean, up to a constant."""
    members = np.eye(k + 1, dtype=np.float32)[labels, :k]
    sizes, sums = members.sum(axis=0), matrix @ members
    return np.asarray(2 * sums / sizes - (members * sums).sum(axis=0) / sizes**2, np.float64)


def _merged(matrix: Singles, labels: Ints, switch: float) -> Ints:
    """Join the two states whose joining loses least."""
    members = np.eye(labels.max() + 1, dtype=np.float32)[labels]
    sizes, sums = members.sum(axis=0), members.T @ (matrix @ members)
    steps, within = members[1:].T @ members[:-1], sums.diagonal()
    gains = (np.add.outer(within, within) + 2 * sums) / np.add.outer(sizes, sizes)
    gains += switch * (steps + steps.T) - np.add.outer(within / sizes, within / sizes)
    np.fill_diagonal(gains, -np.inf)
    kept, gone = np.unravel_index(gains.argmax(), gains.shape)
    return np.unique(np.where(labels == gone, kept, labels), return_inverse=True)[1]
