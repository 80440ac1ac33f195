"""Scorers for scikit-learn's searches."""

from typing import Protocol

from sklearn.metrics import make_scorer

from margent._data.types import EntryLists, SampleWeight, Sequences
from margent.compat.sklearn_crfsuite import metrics

__all__ = ["flat_accuracy", "sequence_accuracy"]


class _Scorer(Protocol):
    """The signature of a scikit-learn scorer on sequences."""

    def __call__(
        self,
        estimator: object,
        X: Sequences,
        y_true: EntryLists,
        *,
        sample_weight: SampleWeight = None,
    ) -> float: ...


flat_accuracy: _Scorer = make_scorer(metrics.flat_accuracy_score)
sequence_accuracy: _Scorer = make_scorer(metrics.sequence_accuracy_score)
