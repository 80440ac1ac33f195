"""scikit-learn's scores over all the items of all sequences. Keywords are passed on."""

from typing import Any

from sklearn import metrics

from margent._data.labels import pack_labels

__all__ = [
    "flat_accuracy_score",
    "flat_classification_report",
    "flat_f1_score",
    "flat_fbeta_score",
    "flat_precision_score",
    "flat_recall_score",
    "sequence_accuracy_score",
]


def flat_accuracy_score(y_true: Any, y_pred: Any, **kwargs: Any) -> Any:
    """Give the share of items with the right label."""
    return metrics.accuracy_score(*_flat(y_true, y_pred), **kwargs)


def flat_precision_score(y_true: Any, y_pred: Any, **kwargs: Any) -> Any:
    """Give the precision over items."""
    return metrics.precision_score(*_flat(y_true, y_pred), **kwargs)


def flat_recall_score(y_true: Any, y_pred: Any, **kwargs: Any) -> Any:
    """Give the recall over items."""
    return metrics.recall_score(*_flat(y_true, y_pred), **kwargs)


def flat_f1_score(y_true: Any, y_pred: Any, **kwargs: Any) -> Any:
    """Give the F1 over items. For whole entities, see `margent.metrics.entity_f1`."""
    return metrics.f1_score(*_flat(y_true, y_pred), **kwargs)


def flat_fbeta_score(y_true: Any, y_pred: Any, beta: float, **kwargs: Any) -> Any:
    """Give the F-beta over items."""
    return metrics.fbeta_score(*_flat(y_true, y_pred), beta=beta, **kwargs)


def flat_classification_report(y_true: Any, y_pred: Any, labels: Any = None, **kwargs: Any) -> Any:
    """Give a table of each label's scores over items."""
    return metrics.classification_report(*_flat(y_true, y_pred), labels=labels, **kwargs)


def sequence_accuracy_score(y_true: Any, y_pred: Any) -> float:
    """Give the share of sequences that are wholly right, or 0 if there are none."""
    true, predicted = _packed(y_true, y_pred)
    right = [a == b for a, b in zip(true.lists(), predicted.lists(), strict=True)]
    return sum(right) / max(len(right), 1)


def _packed(y_true: Any, y_pred: Any) -> tuple[Any, Any]:
    true, predicted = pack_labels(y_true, "y_true"), pack_labels(y_pred, "y_pred")
    predicted.check_lengths(true.offsets, "y_pred", "y_true")
    return true, predicted


def _flat(y_true: Any, y_pred: Any) -> list[list[Any]]:
    return [side.entries for side in _packed(y_true, y_pred)]
