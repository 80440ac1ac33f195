"""Scores for labelled sequences. Each takes the true labels first."""

import collections
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias, TypedDict

import numpy as np

from margent._data.checks import check_choice, check_sample_weight, is_sequence
from margent._data.entity_tags import OUTSIDE, Tag, parse_tags
from margent._data.labels import PackedLabels, pack_labels, sort_labels
from margent._data.marks import without_ignore_index
from margent._data.span_errors import Keyed, errors, scored
from margent._data.spans import Span, SpanLists, check_spans
from margent._data.types import Entries, EntryLists, GivenLabel, SampleWeight
from margent._native.types import Floats

__all__ = [
    "covering",
    "entity_f1",
    "entity_report",
    "many_to_one_error",
    "one_to_one_error",
    "span_errors",
    "span_report",
    "token_accuracy",
]

_Predictions: TypeAlias = Iterable[Iterable[GivenLabel]]


class _Scheme(NamedTuple):
    """A tagging scheme: its prefixes, and those that an entity may start and end with."""

    prefixes: str
    first: str
    last: str


_LENIENT = _Scheme("BIOES", "BIES", "BIES")
_SCHEMES = {
    **dict.fromkeys(["bio", "iob2"], _Scheme("BIO", "B", "BI")),
    **dict.fromkeys(["bioes", "iobes", "bilou", "bmes"], _Scheme("BIOES", "BS", "ES")),
    "ioe2": _Scheme("IOE", "IE", "E"),
}


class Scores(TypedDict):
    """Three rates between 0 and 1, and the counts that they come from."""

    precision: float
    recall: float
    f1: float
    gold: int
    found: int
    correct: int


class EntityReport(Scores):
    """The scores over all entities, and over those of each type."""

    types: dict[str, Scores]


def token_accuracy(
    y_true: EntryLists, y_pred: _Predictions, *, sample_weight: SampleWeight = None
) -> float:
    """Give the share of items with the right label.

    Parameters
    ----------
    y_true : iterable of n_samples label lists
        An item labelled None is left out, and any member of a set is right.
    y_pred : iterable of n_samples label lists
    sample_weight : array-like of shape (n_samples,), optional
        The weight of each item of a sample.

    Returns
    -------
    float
    """
    true, predicted = _pair(y_true, y_pred)
    lengths = np.diff(true.offsets)
    weights = np.repeat(check_sample_weight(sample_weight, len(lengths)), lengths)
    weights[[entry is None for entry in true.entries]] = 0.0
    if not weights.any():
        raise ValueError("there are no labelled items to score")
    right = [
        guess in gold if isinstance(gold, frozenset) else guess == gold
        for gold, guess in zip(true.entries, predicted.entries, strict=True)
    ]
    return float(np.average(right, weights=weights))


def entity_report(
    y_true: EntryLists, y_pred: Iterable[Iterable[str]], *, scheme: str | None = None
) -> EntityReport:
    """Score entities as the CoNLL shared tasks did: the type and both ends must be right.

    Tags are ``O`` or a prefix and a type, as in ``B-PER``, in the IOB1, IOB2, IOE, IOBES, BILOU or
    BMES scheme. They may instead all be spelt ``B_PER``, or all ``PER-B``.

    Parameters
    ----------
    y_true, y_pred : iterable of n_samples lists of str
    scheme : {"bio", "iob2", "bioes", "iobes", "bilou", "bmes", "ioe2"}, optional
        Score strictly: a run of tags is an entity only if it starts and ends as the scheme says.
        By default an ``I-`` tag that continues nothing starts an entity, and none needs an ``E-``.

    Returns
    -------
    dict
        ``precision``, ``recall`` and ``f1`` between 0 and 1; the counts ``gold``, ``found`` and
        ``correct``; and ``types``, which has the same six for each type.
    """
    rules = _LENIENT
    if scheme is not None:
        name = scheme.lower() if isinstance(scheme, str) else scheme
        rules = _SCHEMES[check_choice("scheme", name, _SCHEMES)]
    true, predicted = _pair(y_true, y_pred)
    tags = _tags({"y_true": true, "y_pred": predicted}, rules)
    return _report(*(set(_entities(labels, tags, rules)) for labels in (true, predicted)))


def entity_f1(
    y_true: EntryLists, y_pred: Iterable[Iterable[str]], *, scheme: str | None = None
) -> float:
    """Give the overall F1 of `entity_report`, for use with scikit-learn's ``make_scorer``.

    Parameters
    ----------
    y_true, y_pred : iterable of n_samples lists of str
    scheme : str, optional
        As in `entity_report`.

    Returns
    -------
    float
    """
    return float(entity_report(y_true, y_pred, scheme=scheme)["f1"])


def span_report(y_true: SpanLists, y_pred: SpanLists) -> EntityReport:
    """Score spans strictly: the label and both ends must be right.

    Spans count as they are given, even if they overlap. One that is repeated counts once. A
    true span whose label is None is an unknown stretch, in which no prediction counts as wrong.

    Parameters
    ----------
    y_true, y_pred : iterable of n_texts lists of (start, stop, label) or of Span

    Returns
    -------
    dict
        As from `entity_report`.
    """
    texts = list(enumerate(_span_pair(y_true, y_pred)))
    return _report(*({(key[0], n, *key[1:]) for n, x in texts for key in x[k]} for k in (0, 1)))


def span_errors(y_true: SpanLists, y_pred: SpanLists) -> list[dict[str, Any]]:
    """List what `span_report` counts as wrong.

    Parameters
    ----------
    y_true, y_pred : iterable of n_texts lists of (start, stop, label) or of Span

    Returns
    -------
    list of dict
        Each has the number of its ``text``, a ``true`` and a ``predicted`` `Span` or None, and a
        ``kind``: "wrong label" if they have the same ends, "wrong boundary" if they overlap and
        have the same label, and otherwise "missed" or "spurious". No span is in two errors.

    Examples
    --------
    >>> found = [[(4, 8, "CITY"), (9, 11, "CITY")]]
    >>> [error["kind"] for error in span_errors([[(0, 8, "CITY")]], found)]
    ['wrong boundary', 'spurious']
    """
    return [
        {
            "text": number,
            "kind": kind,
            "true": true and Span(true[2], *true[:2]),
            "predicted": predicted and Span(predicted[2], *predicted[:2]),
        }
        for number, sides in enumerate(_span_pair(y_true, y_pred))
        for kind, true, predicted in errors(*sides)
    ]


def one_to_one_error(y_true: EntryLists | Entries, y_pred: EntryLists | Entries) -> float:
    """Give the share of wrong items when each state stands for a different label, at best.

    Parameters
    ----------
    y_true, y_pred : iterable of n_samples label lists, or of n_samples labels
        An item whose true label is None is left out.

    Returns
    -------
    float
    """
    from scipy.optimize import linear_sum_assignment

    counts = _confusion(y_true, y_pred)
    return float(1 - counts[linear_sum_assignment(counts, maximize=True)].sum() / counts.sum())


def many_to_one_error(y_true: EntryLists | Entries, y_pred: EntryLists | Entries) -> float:
    """Give the share of wrong items when each state stands for its commonest label.

    More states make this smaller, so compare only models with equally many.

    Parameters
    ----------
    y_true, y_pred : iterable of n_samples label lists, or of n_samples labels
        An item whose true label is None is left out.

    Returns
    -------
    float
    """
    counts = _confusion(y_true, y_pred)
    return float(1 - counts.max(axis=0).sum() / counts.sum())


def covering(y_true: EntryLists | Entries, y_pred: EntryLists | Entries) -> float:
    """Give how well the found runs cover the true ones, from 0 to 1. Labels' names do not matter.

    Each true run scores its best intersection over union with a found run, weighed by its length.

    Parameters
    ----------
    y_true, y_pred : iterable of n_samples label lists, or the labels of one sequence
        A run whose true label is None is left out.

    Returns
    -------
    float
    """
    true, predicted = _sequences(y_true, y_pred)
    true_cuts, pred_cuts = (
        np.union1d(
            side.offsets, [t + 1 for t, (a, b) in enumerate(pairwise(side.entries)) if a != b]
        ).astype(np.int64)
        for side in (true, predicted)
    )
    lengths = np.diff(true_cuts) * [true.entries[t] is not None for t in true_cuts[:-1].tolist()]
    if not lengths.any():
        raise ValueError("there are no labelled items to score")
    # Each piece between two boundaries of either side is the whole intersection of two runs.
    cuts, best = np.union1d(true_cuts, pred_cuts), np.zeros(len(lengths))
    true_run, pred_run = (
        np.searchsorted(side, cuts[:-1], side="right") - 1 for side in (true_cuts, pred_cuts)
    )
    unions = np.diff(true_cuts)[true_run] + np.diff(pred_cuts)[pred_run] - np.diff(cuts)
    np.maximum.at(best, true_run, np.diff(cuts) / unions)
    return float(best @ lengths / lengths.sum())


def _span_pair(y_true: SpanLists, y_pred: SpanLists) -> Iterator[tuple[Keyed, Keyed]]:
    true, predicted = check_spans(y_true, unknown=True), check_spans(y_pred)
    if len(true) != len(predicted):
        raise ValueError(f"there are {len(true)} texts in y_true but {len(predicted)} in y_pred")
    return map(scored, true, predicted)


def _sequences(y_true: Any, y_pred: Any) -> tuple[PackedLabels, PackedLabels]:
    """Pack both sides as `_pair` does, where a side may also be the labels of one sequence."""
    sides = [list(y) if is_sequence(y) else y for y in (y_true, y_pred)]
    return _pair(
        *([y] if isinstance(y, list) and y and not is_sequence(y[0]) else y for y in sides)
    )


def _confusion(y_true: Any, y_pred: Any) -> Floats:
    """Count each pair of a true and a predicted label."""
    true, predicted = _sequences(y_true, y_pred)
    pairs = collections.Counter(zip(true.entries, predicted.entries, strict=True))
    pairs = collections.Counter({pair: n for pair, n in pairs.items() if pair[0] is not None})
    if not pairs:
        raise ValueError("there are no labelled items to score")
    if any(x is None or isinstance(x, frozenset) for pair in pairs for x in pair):
        raise ValueError("states are matched to single labels, not to sets or a predicted None")
    rows, columns = ({x: i for i, x in enumerate({pair[s] for pair in pairs})} for s in (0, 1))
    counts = np.zeros((len(rows), len(columns)))
    for (label, state), count in pairs.items():
        counts[rows[label], columns[state]] = count
    return counts


def _pair(y_true: EntryLists, y_pred: EntryLists) -> tuple[PackedLabels, PackedLabels]:
    true, predicted = (
        without_ignore_index(pack_labels(y_true, "y_true")),
        pack_labels(y_pred, "y_pred"),
    )
    predicted.check_lengths(true.offsets, "the prediction", "the true labels")
    return true, predicted


def _scores(gold: int, found: int, correct: int) -> Scores:
    return {
        "precision": correct / max(found, 1),
        "recall": correct / max(gold, 1),
        "f1": 2 * correct / max(gold + found, 1),
        "gold": gold,
        "found": found,
        "correct": correct,
    }


def _report(gold: set[Any], predicted: set[Any]) -> EntityReport:
    """Score two sets of entities, each a tuple that starts with its type."""
    counts = [
        collections.Counter(span[0] for span in s) for s in (gold, predicted, gold & predicted)
    ]
    kinds = sort_labels(counts[0] | counts[1])
    types = {kind: _scores(*(count[kind] for count in counts)) for kind in kinds}
    return {**_scores(*(count.total() for count in counts)), "types": types}


def _tags(sides: dict[str, PackedLabels], scheme: _Scheme) -> dict[Any, Tag]:
    def place(label: Any) -> str:
        name, labels = next(side for side in sides.items() if label in side[1].entries)
        return f"{name}, {labels.locate(labels.entries.index(label))}"

    counts = collections.Counter(entry for labels in sides.values() for entry in labels.entries)
    tags = {}
    for label, tag in parse_tags(counts, named=scheme is not _LENIENT).items():
        if tag is None:
            hint = ". For bare B, M, E and S, name the scheme 'bmes'" if label == "M" else ""
            raise ValueError(
                f"{place(label)}: expected an entity tag such as O, B-PER or I-PER; "
                f"got {label!r}{hint}"
            )
        if tag.prefix not in scheme.prefixes:
            raise ValueError(f"{place(label)}: the scheme has no tag such as {label!r}")
        tags[label] = tag
    return tags


def _entities(
    labels: PackedLabels, tags: dict[Any, Tag], scheme: _Scheme
) -> Iterator[tuple[str, int, int]]:
    """Yield each entity's type, first item and the item after its last."""
    offsets, start, first, previous = set(labels.offsets.tolist()), 0, OUTSIDE, OUTSIDE
    for t, tag in enumerate([*map(tags.__getitem__, labels.entries), OUTSIDE]):
        if t in offsets or not tag.continues(previous):
            if first.prefix in scheme.first and previous.prefix in scheme.last:
                yield previous.kind, start, t
            start, first = t, tag
        previous = tag
