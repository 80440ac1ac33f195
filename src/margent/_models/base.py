"""What every trained model gives, and what follows from that: its probabilities."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from margent._data.checks import check_number, check_sample_weight
from margent._data.contents import Contents
from margent._data.types import SampleWeight
from margent._inference.calibration import calibrated_beta
from margent._inference.probability import Evidence, finite_beta
from margent._native.types import Floats
from margent._storage.values import from_json, to_json

T = TypeVar("T")


class Query(NamedTuple):
    """Samples with their labels, as the user gave them."""

    X: Any
    y: Any
    allowed: Any = None
    lenient: bool = False  # Whether a label that the model lacks is unknown, or impossible.


@dataclasses.dataclass(frozen=True, eq=False)
class Model(ABC):
    """A model that was trained at ``beta``, with probabilities at ``prediction_beta``."""

    beta: float
    prediction_beta: float

    @abstractmethod
    def evidence(self, use: Callable[[Evidence], T], query: Query, n_threads: int) -> Iterator[T]:
        """Apply ``use`` to the `Evidence` of each part of the samples."""

    def log_probability(self, X: Any, y: Any, allowed: Any = None, n_threads: int = 1) -> Floats:
        beta = finite_beta(self.prediction_beta)
        parts = self.evidence(lambda e: e.log_likelihoods(beta), Query(X, y, allowed), n_threads)
        return np.concatenate([np.empty(0), *parts])

    def calibrated(
        self, X: Any, y: Any, sample_weight: SampleWeight = None, n_threads: int = 1
    ) -> Self:
        parts = list(self.evidence(lambda evidence: evidence, Query(X, y, lenient=True), n_threads))
        weights = check_sample_weight(sample_weight, sum(len(part.informative) for part in parts))
        return dataclasses.replace(self, prediction_beta=calibrated_beta(parts, weights))

    def store(self) -> Contents:
        """Return the contents of the model's file."""
        betas = {"beta": to_json(self.beta), "prediction_beta": to_json(self.prediction_beta)}
        return Contents(betas, {})

    @classmethod
    @abstractmethod
    def restore(cls, contents: Contents) -> Self:
        """Invert `store`, for contents that are not trusted."""

    def code(self) -> dict[str, object]:
        """Return each option that may be code, which no file holds, as that code or None."""
        return {}

    def with_code(self, code: Mapping[str, object], origin: object) -> Self:
        """Complete a model that was just restored. ``origin`` names it in an error."""
        return self


def restore_betas(contents: Contents) -> tuple[float, float]:
    beta, prediction_beta = (
        check_number(name, from_json(contents.header[name]), zero=False, infinite=True)
        for name in ("beta", "prediction_beta")
    )
    return beta, prediction_beta
