"""The record of a training run, in the shape that python-crfsuite's log parser gives."""

import dataclasses
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from margent._native.types import Ids, Ints


class LabelScore(NamedTuple):
    """The counts of right, predicted and true items. A label with no true item has no scores."""

    match: int
    model: int
    ref: int
    precision: float | None
    recall: float | None
    f1: float | None


@dataclasses.dataclass
class TrainingLog:
    """The log of a training run. Each of the ``iterations`` is a dict of figures."""

    iterations: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    log: list[str] = dataclasses.field(default_factory=list)
    featgen_num_features: int | None = None
    featgen_seconds: float | None = None
    training_seconds: float | None = None
    storing_seconds: float | None = None

    @property
    def last_iteration(self) -> dict[str, Any] | None:
        return self.iterations[-1] if self.iterations else None

    @property
    def last_log(self) -> str:
        return self.log[-1] if self.log else ""


def held_out_figures(
    labels: list[str], offsets: Ints, true: Ids, predicted: Ints
) -> dict[str, Any]:
    right = true == predicted
    counts = [
        np.bincount(x, minlength=len(labels)).tolist() for x in (true[right], predicted, true)
    ]
    scores = {}
    for label, match, model, ref in zip(labels, *counts, strict=True):
        rates = (
            (match / max(model, 1), match / ref, 2 * match / (model + ref)) if ref else [None] * 3
        )
        scores[label] = LabelScore(match, model, ref, *rates)
    figures: dict[str, Any] = {"scores": scores}
    for name in ("precision", "recall", "f1"):
        figures[f"avg_{name}"] = sum(getattr(s, name) or 0 for s in scores.values()) / len(labels)
    for name, marks in (
        ("item", right),
        ("instance", np.logical_and.reduceat(right, offsets[:-1])),
    ):
        figures[f"{name}_accuracy"] = Fraction(int(marks.sum()), len(marks))
        figures[f"{name}_accuracy_float"] = float(marks.mean())
    return figures


def iteration_line(info: dict[str, Any]) -> str:
    line = "Iter {num:<3} time={time:<5.2f} loss={loss:<8.2f} active={active_features:<5} "
    if info["scores"]:
        line += (
            "precision={avg_precision:.3f} recall={avg_recall:.3f} F1={avg_f1:.3f} "
            "Acc(item/seq)={item_accuracy_float:.3f} {instance_accuracy_float:.3f} "
        )
    return (line + "feature_norm={feature_norm:.2f}\n").format(**info)
