"""The marks that people write for "no label", which must not be learnt as labels."""

import string
from collections.abc import Iterable
from typing import Any

from margent._data.labels import PackedLabels
from margent._data.types import Label

QUERY = "?"
_STOPS = frozenset(".,")
_SAMPLES = 200  # This many sequences show whether full stops and commas tag only themselves.


class Queries:
    """Watches sequences go by, to tell where the label ``?`` means that it is unknown.

    It is a true label on the token ``?``, and in data that labels words with the punctuation
    that follows them.
    """

    def __init__(self) -> None:
        self._literal: set[int] = set()  # The positions among all labels where ? tags the token ?.
        self._count, self._restores_punctuation = 0, False

    def see(self, items: Any, entries: list[Any], start: int) -> None:
        """Inspect one sequence, whose labels are ``entries[start:]``."""
        if not isinstance(items, list | tuple):
            return
        labels, self._count = entries[start:], self._count + 1
        wanted = {QUERY, *_STOPS} if self._count <= _SAMPLES else {QUERY}
        if not _has_any(labels, wanted):
            return
        for position, (item, label) in enumerate(zip(items, labels, strict=False), start):
            if type(label) is str and label in wanted:
                if _spells(item, label):
                    self._literal.add(position)
                elif label != QUERY and not _spells(item, "!?;:"):
                    self._restores_punctuation = True

    def unknown(self, labels: PackedLabels, classes: Iterable[Label] | None) -> PackedLabels:
        """Replace each mark of an unknown label by None, unless it is among ``classes``."""
        distinct = set(labels.entries)
        # Without tokens to go by, other marks among the labels show that this is one too.
        unseen = not self._count and distinct & set(string.punctuation) - {QUERY}
        if QUERY in distinct - set(classes or ()) and not (self._restores_punctuation or unseen):
            pairs = enumerate(labels.entries)
            entries = [None if x == QUERY and t not in self._literal else x for t, x in pairs]
            labels = labels._replace(entries=entries)
        return without_ignore_index(labels, distinct - set(classes or ()))


def without_marks(labels: PackedLabels, classes: Iterable[Label] | None) -> PackedLabels:
    """Replace the marks of unknown labels by None, in samples that have no tokens."""
    return Queries().unknown(labels, classes)


def without_ignore_index(labels: PackedLabels, distinct: set[Any] | None = None) -> PackedLabels:
    """Replace PyTorch's and Hugging Face's -100 by None. Beside other negatives it is a label."""
    distinct = set(labels.entries) if distinct is None else distinct
    marks = {label for label in distinct if str(label).startswith("-")}
    if {str(mark) for mark in marks} not in ({"-100"}, {"-100.0"}) or distinct & {100, "100"}:
        return labels
    return labels._replace(entries=[None if x in marks else x for x in labels.entries])


def _has_any(labels: list[Any], wanted: set[str]) -> bool:
    try:
        return not wanted.isdisjoint(labels)
    except TypeError:  # Some are sets of labels.
        return any(type(label) is str and label in wanted for label in labels)


def _spells(item: Any, marks: str) -> bool:
    """Return whether a token, or one of an item's features, has one of these characters."""
    if isinstance(item, dict):
        item = [*item.values(), *item]
    parts = item if isinstance(item, list | tuple) else [item]
    words = parts[:1] if isinstance(item, tuple) else parts
    return any(isinstance(word, str) and mark in word for word in words for mark in marks)
