"""Dense columns in units that suit the penalty, and the way back for their weights.

With an intercept, the solver sees each column of a matrix less its mean, so that a constant added
to it changes nothing. Columns in tiny units are scaled up: all alike until the widest has a range
of 1, and then each to a range of at least ``1 / sqrt(n_columns)``. Others keep their size.
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from margent._data.batch import Batch
from margent._data.weight_groups import Weights
from margent._features.encoding import Encoder
from margent._native.types import Floats

# A range this small beside the column's values is rounding, and no signal.
_ROUNDING = 1e-12


class Extent(NamedTuple):
    """The weighted sums and the ranges of the user's dense columns. Parts can be joined."""

    weight: float
    sums: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, encoder: Encoder, batch: Batch, sample_weight: Floats) -> Self:
        weights = sample_weight.repeat(np.diff(batch.offsets))
        rows, used = batch.dense[:, : len(encoder.given_columns())], weights[:, None] > 0
        where = True if used.all() else used
        low, high = (
            rows.min(0, initial=np.inf, where=where),
            rows.max(0, initial=-np.inf, where=where),
        )
        # Not a product of matrices, whose rounding would depend on the number of threads.
        return cls(float(weights.sum()), np.einsum("i,ij->j", weights, rows), low, high)

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        weights, sums, lows, highs = zip(*parts, strict=True)
        return cls(sum(weights), np.sum(sums, 0), np.min(lows, 0), np.max(highs, 0))


class Centring(NamedTuple):
    """The map ``(x - shift) * factor`` through which the solver sees the first dense columns."""

    shift: Floats = np.empty(0)
    factor: Floats = np.empty(0)

    @classmethod
    def of(cls, encoder: Encoder, extent: Extent) -> Self:
        given = encoder.given_columns()
        if not given.any() or not extent.weight:
            return cls()
        ranges, size = extent.high - extent.low, np.maximum(abs(extent.low), abs(extent.high))
        varies = given & (ranges > _ROUNDING * size)
        widest = ranges[varies].max(initial=0.0)
        varies &= ranges > _ROUNDING * np.finfo(float).eps ** 0.25 * widest
        factor = np.ones(len(given))
        if varies.any():
            least = 1 / np.sqrt(np.count_nonzero(varies)) / ranges[varies]
            factor[varies] = np.maximum(max(1 / widest, 1.0), least)
        return cls(np.where(given, extent.sums / extent.weight, 0.0), factor)

    @classmethod
    def for_batch(cls, encoder: Encoder, batch: Batch, sample_weight: Floats) -> Self:
        return cls.of(encoder, Extent.of(encoder, batch, sample_weight))

    def applied(self, batch: Batch) -> Batch:
        if not (count := len(self.shift)):
            return batch
        dense = batch.dense - np.pad(self.shift, (0, batch.dense.shape[1] - count))
        if (self.factor != 1).any():
            dense[:, :count] *= self.factor
        return batch._replace(dense=dense)

    def for_user(self, weights: Weights) -> Weights:
        """Convert the solver's weights to ones that give the same scores on the user's columns."""
        dense, count = weights.dense.copy(), len(self.shift)
        dense[:count] *= self.factor[:, None]
        return weights._replace(dense=dense, bias=weights.bias - self.shift @ dense[:count])

    def for_solver(self, weights: Weights) -> Weights:
        """Convert weights for the user's columns to the solver's, inverting `for_user`."""
        dense, count = weights.dense.copy(), len(self.shift)
        bias = weights.bias + self.shift @ dense[:count]
        dense[:count] /= self.factor[:, None]
        return weights._replace(dense=dense, bias=bias)
