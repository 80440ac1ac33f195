"""A teacher's labels, and the temperature at which its student is calibrated.

No true labels are at hand. But a calibrated teacher's probability of one of the student's labels is
the probability that this label is right, so the student's mean confidence is made to equal the
mean of those.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from margent._data.spans import Span
from margent._data.types import Label
from margent._models.chain import ChainModel
from margent._models.spans import SpanModel
from margent._models.texts import find_spans
from margent._training.confidence import HOTTEST, highest_beta

_MIN_CONFIDENCE = 0.01


def label_sequences(
    teacher: ChainModel, X: list[Any], held_out: list[Any], n_threads: int
) -> tuple[list[list[Label]], Callable[[ChainModel], float]]:
    """Label ``X``, and return too a function that finds a student's beta on ``held_out``."""

    def calibrate(student: ChainModel) -> float:
        if teacher.prediction_beta == math.inf:
            return student.prediction_beta
        labels = [label for row in student.predict(held_out) for label in row]
        nodes = [t for t, label in enumerate(labels) if label != "O"]

        def confidence(model: ChainModel) -> float:
            columns = {label: k for k, label in enumerate(model.scorer.classes)}
            probabilities = np.vstack(model.predict_proba(held_out, None, n_threads))
            return float(probabilities[nodes, [columns[labels[t]] for t in nodes]].sum())

        return _matched_beta(student, confidence, confidence(teacher) if nodes else math.inf)

    return teacher.predict(X, None, n_threads), calibrate


def label_texts(
    teacher: SpanModel, texts: list[str], held_out: list[str], n_threads: int
) -> tuple[list[list[Span]], Callable[[SpanModel], float]]:
    """Label the texts, and return too a function that finds a student's beta on ``held_out``."""

    def calibrate(student: SpanModel) -> float:
        if teacher.prediction_beta == math.inf:
            return student.prediction_beta

        def confidence(model: SpanModel) -> float:
            return sum(x.confidence or 0.0 for spans in find_spans(model, held_out) for x in spans)

        # A span that loses to a likelier one of the teacher's counts as wrong.
        likely = find_spans(teacher, held_out, _MIN_CONFIDENCE, n_threads)
        known = [{span[:3]: span.confidence or 0.0 for span in spans} for spans in likely]
        pairs = zip(find_spans(student, held_out), known, strict=True)
        return _matched_beta(
            student, confidence, sum(table.get(x[:3], 0.0) for xs, table in pairs for x in xs)
        )

    return find_spans(teacher, texts, None, n_threads), calibrate


def _matched_beta(student: Any, confidence: Callable[[Any], float], expected: float) -> float:
    def overconfident(beta: float) -> bool:
        return confidence(dataclasses.replace(student, prediction_beta=beta)) > expected

    return highest_beta(overconfident, student.prediction_beta / HOTTEST**2, student.beta)
