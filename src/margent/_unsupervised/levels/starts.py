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


def predictable(series: RatioData, count: int, rng: np.random.Generator) -> Floats:
    """Each position along the ``count`` directions in which neighbours agree most, the best first.

    With R the covariance of neighbours' features, they are the top eigenvectors of R R' + R' R.
    """
    rows, heads = series.rows, edge_heads(series.offsets, series.seen)
    entries = (
        np.full(len(heads), 1 / max(len(heads), 1)),
        (series.ids[heads - 1], series.ids[heads]),
    )
    pairs = scipy.sparse.csr_matrix(entries, shape=(rows.shape[0],) * 2)
    mean = series.counts @ rows / series.counts.sum()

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
    return np.asarray((dense(rows @ best) - mean @ best)[series.ids] * series.seen[:, None])


def spectral_spaces(series: RatioData, k: int, rng: np.random.Generator) -> list[Floats]:
    """Spaces to cluster. In a large vocabulary rare words have long rows, so length is dropped."""
    places = predictable(series, 2 * k, rng)
    if not scipy.sparse.issparse(series.rows):
        return [places[:, : k - 1]]
    return [places[:, : k - 1]] * (series.rows.shape[1] <= _EXACT_WIDTH) + [unit_rows(places)]


def clusters(rows: Floats, series: RatioData, k: int, rng: np.random.Generator) -> Ints:
    """k-means on the observed positions. Unused states get a few, or they could never differ."""
    labels = rng.integers(k, size=len(rows))
    labels[series.seen] = k_means(rows[series.seen], k, rng)[0]
    for state in np.setdiff1d(np.arange(k), labels[series.seen]):
        labels[rng.random(len(rows)) < 0.5 / k] = state
    return labels


def local_means(rows: Floats, offsets: Ints, reach: int) -> Floats:
    """The mean of the rows up to ``reach`` away in the same sequence."""
    lengths, places = np.diff(offsets), np.arange(len(rows))
    starts = np.maximum(places - reach, offsets[:-1].repeat(lengths))
    stops = np.minimum(places + reach + 1, offsets[1:].repeat(lengths))
    totals = np.vstack([np.zeros(rows.shape[1]), rows.cumsum(axis=0)])
    return np.asarray((totals[stops] - totals[starts]) / (stops - starts)[:, None])


def lasting_sizes(z: Floats, odds: float) -> Floats:
    """The ranks of the distances from the middle, in the columns where they last.

    Chance would let a column through less than once in ``odds`` data sets.
    """
    sizes = scipy.stats.rankdata(np.abs(z - np.median(z, axis=0)), axis=0)
    sizes = (sizes - sizes.mean(axis=0)) / np.maximum(sizes.std(axis=0), 1e-12)
    sums = sum((sizes[lag:] * sizes[:-lag]).sum(axis=0) for lag in _SIZE_LAGS)
    chance = np.sqrt(2 * np.log(odds * max(z.shape[1], 1)) * len(_SIZE_LAGS) * len(z))
    return np.asarray(sizes[:, sums > chance])
