"""The elastic-net penalty."""

from typing import NamedTuple

import numpy as np

from margent._native.memory import aligned_zeros
from margent._native.types import Floats
from margent._native.vectors import inner


class Penalty(NamedTuple):
    """The penalty ``l1 |w|_1 + (l2 / 2) |w|^2``."""

    l1: float
    l2: float

    def value(self, weights: Floats) -> float:
        lasso = self.l1 * float(np.abs(weights).sum()) if self.l1 else 0.0
        return lasso + 0.5 * self.l2 * inner(weights, weights)

    def conjugate(self, vector: Floats) -> float:
        """Return the largest ``vector . w - penalty(w)``, for ``l2 > 0``."""
        shrunk = soft_threshold(vector, self.l1) if self.l1 else vector
        return inner(shrunk, shrunk) / (2 * self.l2)


def soft_threshold(vector: Floats, threshold: float) -> Floats:
    out = np.clip(vector, -threshold, threshold, out=aligned_zeros(len(vector)))
    return np.subtract(vector, out, out=out)
