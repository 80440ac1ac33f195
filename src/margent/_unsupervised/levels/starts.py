"""Labellings from which likelihood-ratio EM starts. Random ones lead nowhere."""

import numpy as np
import scipy.sparse
import scipy.stats

from margent._models.expansion import dense
from margent._native.types import Floats, Ints
from margent._unsupervised.k_means import k_means, unit_rows
from margent._unsupervised.levels.ratio import RatioData
from margent._unsupervised.positions import edge_heads

_POWER_STEPS, _SPARE_DIRECTIONS, _EXACT_WIDTH = 6, 10, 500
_SIZE_LAGS = range(1, 6)


def predictable(data: RatioData, count: int, rng: np.random.Generator) -> Floats:
    """Project the positions on the ``count`` directions where neighbours agree most, best first.

    With R the covariance of neighbours' features, they are the top eigenvectors of R R' + R' R.
    """
    rows, heads = data.rows, edge_heads(data.offsets, data.seen)
    entries = np.full(len(heads), 1 / max(len(heads), 1)), (data.ids[heads - 1], data.ids[heads])
    pairs = scipy.sparse.csr_matrix(entries, shape=(rows.shape[0],) * 2)
    mean = data.counts @ rows / data.counts.sum()

    def across(links: Floats, directions: Floats) -> Floats:
        linked = links @ (rows @ directions - mean @ directions)
        return np.asarray(rows.T @ linked - np.outer(mean, linked.sum(axis=0)))

    width = rows.shape[1]
    if width <= _EXACT_WIDTH:
        basis, steps = np.eye(width), 1
    else:
        basis, steps = rng.normal(size=(width, count + _SPARE_DIRECTIONS)), _POWER_STEPS
    for _ in range(steps):
        basis = np.linalg.qr(basis)[0]
        backward, forward = across(pairs, basis), across(pairs.T, basis)
        vectors = np.linalg.eigh(backward.T @ backward + forward.T @ forward)[1]
        best = basis @ vectors[:, ::-1][:, :count]
        if steps > 1:
            basis = across(pairs.T, backward) + across(pairs, forward)
    return np.asarray((dense(rows @ best) - mean @ best)[data.ids] * data.seen[:, None])


def spectral_spaces(data: RatioData, k: int, rng: np.random.Generator) -> list[Floats]:
    """Return spaces to cluster. Sparse rows get unit length, since rare words have long ones."""
    coordinates = predictable(data, 2 * k, rng)
    if not scipy.sparse.issparse(data.rows):
        return [coordinates[:, : k - 1]]
    leading = [coordinates[:, : k - 1]] if data.rows.shape[1] <= _EXACT_WIDTH else []
    return [*leading, unit_rows(coordinates)]


def clusters(rows: Floats, data: RatioData, k: int, rng: np.random.Generator) -> Ints:
    """Run k-means on the observed positions. Unused states get a few, or could never differ."""
    labels = rng.integers(k, size=len(rows))
    labels[data.seen] = k_means(rows[data.seen], k, rng)[0]
    for state in np.setdiff1d(np.arange(k), labels[data.seen]):
        labels[rng.random(len(rows)) < 0.5 / k] = state
    return labels


def local_means(rows: Floats, offsets: Ints, reach: int) -> Floats:
    """Average the rows up to ``reach`` away in the same sequence."""
    lengths, indices = np.diff(offsets), np.arange(len(rows))
    starts = np.maximum(indices - reach, offsets[:-1].repeat(lengths))
    stops = np.minimum(indices + reach + 1, offsets[1:].repeat(lengths))
    totals = np.vstack([np.zeros(rows.shape[1]), rows.cumsum(axis=0)])
    return np.asarray((totals[stops] - totals[starts]) / (stops - starts)[:, None])


def persistent_spreads(z: Floats, odds: float) -> Floats:
    """Rank the distances from the median, in the columns where those are autocorrelated.

    Chance would let a column through less than once in ``odds`` data sets.
    """
    ranks = scipy.stats.rankdata(np.abs(z - np.median(z, axis=0)), axis=0)
    ranks = (ranks - ranks.mean(axis=0)) / np.maximum(ranks.std(axis=0), 1e-12)
    sums = sum((ranks[lag:] * ranks[:-lag]).sum(axis=0) for lag in _SIZE_LAGS)
    threshold = np.sqrt(2 * np.log(odds * max(z.shape[1], 1)) * len(_SIZE_LAGS) * len(z))
    return np.asarray(ranks[:, sums > threshold])
