"""The probability of labels, as the share of a distribution that they leave."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from margent._native.types import Bools, Floats


class Distribution(Protocol):
    """The scored outputs of some consecutive samples."""

    def values(self, beta: float, *, upper: bool = False) -> Floats:
        """Compute each sample's tempered maximum. If inexact, ``upper`` says on which side."""

    def spread(self) -> float:
        """Return a typical range of the scores."""


class Evidence(NamedTuple):
    """All the outputs of some samples, and those that agree with their labels."""

    whole: Distribution
    labelled: Distribution
    informative: Bools  # The samples whose labels rule something out.

    def log_likelihoods(self, beta: float) -> Floats:
        """Compute each sample's log-probability of its labels: too low if inference is inexact."""
        total = self.whole.values(beta, upper=True)
        with np.errstate(over="ignore"):
            return np.asarray(np.minimum(beta * (self.labelled.values(beta) - total), 0.0))


class NoProbabilitiesError(ValueError, AttributeError):
    """The model has no probabilities. It is an `AttributeError` for scikit-learn's ``hasattr``."""


def finite_beta(beta: float) -> float:
    if beta == math.inf:
        raise NoProbabilitiesError(
            "a model trained at beta=inf has no probabilities until calibrate(X, y) has been "
            "run on held-out data"
        )
    return beta
