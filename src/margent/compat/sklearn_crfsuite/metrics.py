"""scikit-learn's scores over all the items of all sequences. Keywords are passed on."""

from typing import Any, Literal, TypeAlias, TypedDict, Unpack

from numpy.typing import ArrayLike
from sklearn import metrics

from margent._data.labels import PackedLabels, pack_labels
from margent._data.types import Classes, EntryLists, GivenLabel, SampleWeight

__all__ = [
    "flat_accuracy_score",
    "flat_classification_report",
    "flat_f1_score",
    "flat_fbeta_score",
    "flat_precision_score",
    "flat_recall_score",
    "sequence_accuracy_score",
]

# With average=None a score is an array. Any lets that through, and asks no test of other callers.
_Score: TypeAlias = float | Any


class _AccuracyOptions(TypedDict, total=False):
    """The keywords of scikit-learn's ``accuracy_score``."""

    normalize: bool
    sample_weight: SampleWeight


class _ScoreOptions(TypedDict, total=False):
    """The keywords of scikit-learn's precision, recall and F scores."""

    labels: Classes
    pos_label: GivenLabel | None
    average: Literal["binary", "macro", "micro", "samples", "weighted"] | None
    sample_weight: SampleWeight
    zero_division: Literal["warn"] | float


class _ReportOptions(TypedDict, total=False):
    """The keywords of scikit-learn's ``classification_report``."""

    target_names: ArrayLike | None
    sample_weight: SampleWeight
    digits: int
    output_dict: bool
    zero_division: Literal["warn"] | float


def flat_accuracy_score(
    y_true: EntryLists, y_pred: EntryLists, **kwargs: Unpack[_AccuracyOptions]
) -> float:
    """Give the share of items with the right label."""
    score: float = metrics.accuracy_score(*_flat(y_true, y_pred), **kwargs)
    return score


def flat_precision_score(
    y_true: EntryLists, y_pred: EntryLists, **kwargs: Unpack[_ScoreOptions]
) -> _Score:
    """Give the precision over items."""
    return metrics.precision_score(*_flat(y_true, y_pred), **kwargs)


def flat_recall_score(
    y_true: EntryLists, y_pred: EntryLists, **kwargs: Unpack[_ScoreOptions]
) -> _Score:
    """Give the recall over items."""
    return metrics.recall_score(*_flat(y_true, y_pred), **kwargs)


def flat_f1_score(
    y_true: EntryLists, y_pred: EntryLists, **kwargs: Unpack[_ScoreOptions]
) -> _Score:
    """Give the F1 over items. For whole entities, see `margent.metrics.entity_f1`."""
    return metrics.f1_score(*_flat(y_true, y_pred), **kwargs)


def flat_fbeta_score(
    y_true: EntryLists, y_pred: EntryLists, beta: float, **kwargs: Unpack[_ScoreOptions]
) -> _Score:
    """Give the F-beta over items."""
    return metrics.fbeta_score(*_flat(y_true, y_pred), beta=beta, **kwargs)


def flat_classification_report(
    y_true: EntryLists, y_pred: EntryLists, labels: Classes = None, **kwargs: Unpack[_ReportOptions]
) -> str | Any:
    """Give a table of each label's scores over items: text, or a dict with ``output_dict``."""
    return metrics.classification_report(*_flat(y_true, y_pred), labels=labels, **kwargs)


def sequence_accuracy_score(y_true: EntryLists, y_pred: EntryLists) -> float:
    """Give the share of sequences that are wholly right, or 0 if there are none."""
    true, predicted = _packed(y_true, y_pred)
    right = [a == b for a, b in zip(true.lists(), predicted.lists(), strict=True)]
    return sum(right) / max(len(right), 1)


def _packed(y_true: EntryLists, y_pred: EntryLists) -> tuple[PackedLabels, PackedLabels]:
    true, predicted = pack_labels(y_true, "y_true"), pack_labels(y_pred, "y_pred")
    predicted.check_lengths(true.offsets, "y_pred", "y_true")
    return true, predicted


def _flat(y_true: EntryLists, y_pred: EntryLists) -> list[list[Any]]:
    return [side.entries for side in _packed(y_true, y_pred)]
