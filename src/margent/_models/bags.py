"""A trained model of bags, whose instances are scored as rows."""

import dataclasses
from typing import Any, Self

import numpy as np

from margent._data.batch import Batch, joined_offsets
from margent._data.contents import Contents, merged, require
from margent._data.sparse_rows import stack
from margent._features.columns import Columns
from margent._features.encoding import Encoder
from margent._models.expansion import csr_of
from margent._models.rows import RowModel, Scored
from margent._native.simd import padded
from margent._native.types import Floats, Ints
from margent._structures.bag import bag_margins


@dataclasses.dataclass(frozen=True, eq=False)
class BagModel(RowModel):
    """A model that sums out each bag's instances at ``beta``, which leaves the bag one node."""

    positive: int = 1  # The label that one instance is enough to give.

    def instances(self, X: Any) -> tuple[Ints, Floats]:
        """Return the offsets of the bags, and each instance's padded scores."""
        batches = list(Encoder.of_matrix(self.columns).batches(X))
        offsets = joined_offsets(batches)
        rows = matrix_of(batches, self.columns) if batches else np.empty((0, self.columns.width))
        return offsets, self.scores(rows, offsets)

    def parts(self, X: Any) -> list[Scored]:
        offsets, rows = self.instances(X)
        margins, work = np.empty(len(offsets) - 1), np.empty(len(rows) + 1)
        bag_margins(offsets, rows, self.positive, self.beta, margins, work)
        scores = np.full((len(margins), padded(2)), -np.inf)
        scores[:, self.positive], scores[:, 1 - self.positive] = margins, 0.0
        return [Scored(scores)]

    def store(self) -> Contents:
        return merged(super().store(), {"positive": self.positive})

    @classmethod
    def restore(cls, contents: Contents) -> Self:
        self, positive = super().restore(contents), contents.header["positive"]
        require(self.scorer.n_states == 2 and positive in (0, 1), "bags need two labels")
        return dataclasses.replace(self, positive=int(positive))


def matrix_of(batches: list[Batch], columns: Columns) -> Any:
    if columns.sparse:
        return csr_of(stack([batch.sparse for batch in batches]), columns.width)
    return np.concatenate([batch.dense for batch in batches])
