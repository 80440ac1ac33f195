"""The features of likelihood-ratio EM. Each comes from one position alone, since overlapping
windows would make neighbours depend on each other whatever the states.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from margent._models.expansion import NO_ROWS, FeatureMap, joined, normal_scores
from margent._native.types import Floats, Ints
from margent._unsupervised.k_means import k_means
from margent._unsupervised.levels.ratio import RatioData
from margent._unsupervised.positions import Positions

_KNOTS = 256
# Attributes are rarely active, so their weights need less restraint than whitened columns'.
_ATTRIBUTE_PENALTY = 1 / 3
_RIDGE = 1e-6


class View(NamedTuple):
    """The features ``(feature_map(values) - mean) @ whitening``, then the scaled attributes."""

    feature_map: FeatureMap
    mean: Floats
    whitening: Floats
    attribute_scale: Floats

    @classmethod
    def of(cls, positions: Positions, feature_map: FeatureMap) -> "View":
        features = feature_map(positions.values[positions.seen])
        mean = features.mean(axis=0)
        squares = np.asarray(positions.attributes.power(2).sum(axis=0)).ravel()
        scale = np.sqrt(len(features) / (squares + 10))
        return cls(feature_map, mean, whitening(features - mean), scale)

    def data(self, positions: Positions) -> RatioData:
        kept = np.flatnonzero(positions.seen)
        ids = np.where(positions.seen, positions.seen.cumsum() - 1, -1)
        attributes = positions.attributes[kept]
        if not len(self.mean):
            # Equal rows have equal random sums, and others almost never do.
            sums = attributes @ np.random.default_rng(0).normal(size=attributes.shape[1])
            _, firsts, ids[kept] = np.unique(sums, return_index=True, return_inverse=True)
            kept, attributes = kept[firsts], attributes[firsts]
        columns = np.empty((len(kept), self.whitening.shape[1]), order="F")
        for start in range(0, len(kept), 1 << 15):
            part = slice(start, start + (1 << 15))
            values = positions.values[kept[part]]
            columns[part] = (self.feature_map(values) - self.mean) @ self.whitening
        rows = joined(columns, attributes @ scipy.sparse.diags(self.attribute_scale))
        penalty = np.append(np.ones(columns.shape[1]), _ATTRIBUTE_PENALTY * self.attribute_scale**2)
        return RatioData(rows, ids, positions.offsets, penalty)

    def unfolded(self, weights: Floats) -> tuple[Floats, Floats]:
        """Return equivalent weights for the unwhitened features and attributes, and the bias."""
        rank = self.whitening.shape[1]
        columns = self.whitening @ weights[:rank]
        attributes = self.attribute_scale[:, None] * weights[rank:-1]
        return np.vstack([columns, attributes]), weights[-1] - self.mean @ columns


def knots_of(values: Floats) -> Floats:
    levels = (np.arange(_KNOTS) + 0.5) / _KNOTS
    return np.asarray(np.quantile(values, levels, axis=0, method="inverted_cdf"))


def standardising(values: Floats, *, clip: bool) -> FeatureMap:
    """Fit a standardising map. ``clip`` cuts the tails, where an outlier could flatten the rest."""
    limits = NO_ROWS
    if clip and values.shape[1]:
        limits = knots_of(values)[[0, -1]]
        # A rare flag would otherwise vanish.
        limits = np.where(limits[0] < limits[1], limits, [values.min(axis=0), values.max(axis=0)])
        values = values.clip(*limits)
    size = np.abs(values).max(axis=0)
    size[size == 0] = 1.0
    mean, spread = (values / size).mean(axis=0), (values / size).std(axis=0)
    return FeatureMap(mean * size, np.where(spread > 1e-14, spread, 1.0) * size, limits)


def persistent(feature_map: FeatureMap, z: Floats, heads: Ints) -> FeatureMap | None:
    """Make constant the columns whose neighbours agree only by chance. None if all or none do."""
    agreement = np.abs((z[heads - 1] * z[heads]).sum(axis=0))
    kept = agreement**2 > 2 * np.log(20 * z.shape[1]) * len(heads)
    if kept.all() or not kept.any():
        return None
    return feature_map._replace(limits=np.where(kept, feature_map.limits, feature_map.shift))


def with_basis(
    feature_map: FeatureMap, values: Floats, n_centres: int, rng: np.random.Generator
) -> FeatureMap:
    if not values.shape[1]:
        return feature_map
    z = feature_map.linear(values)
    knots = knots_of(z)
    centres = k_means(normal_scores(z, knots), n_centres, rng, tries=1)[1] if n_centres else NO_ROWS
    return feature_map._replace(knots=knots, centres=centres)


def whitening(centred: Floats, ridge: float = _RIDGE) -> Floats:
    """Return a map to uncorrelated columns of unit variance, less those that do not vary."""
    variances, directions = np.linalg.eigh(centred.T @ centred / len(centred))
    kept = variances > 1e-3 * _RIDGE
    return np.asarray(directions[:, kept] / np.sqrt(variances[kept] + ridge))
