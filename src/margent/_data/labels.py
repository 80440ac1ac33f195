"""Labels, and what is known about each node: one label, a set of them, or nothing."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from margent._data.checks import describe, is_sequence
from margent._data.limits import check_label_count
from margent._data.places import Place, SampleError, locate
from margent._data.sparse_rows import cut, offsets_of
from margent._data.types import Label
from margent._native.types import Bools, Ids, Ints

_LABEL_TYPES = (str, int, np.integer, np.bool_)
_SET_TYPES = (set, frozenset)


class Targets(NamedTuple):
    """The allowed labels of each node: node t may have those in row ``ids[t]`` of ``allowed``.

    With K labels, rows 0 to K - 1 are the single labels and row K is "unknown".
    """

    ids: Ids
    allowed: Bools

    @property
    def complete(self) -> bool:
        """Whether every node has exactly one label."""
        return bool((self.allowed.sum(axis=1) == 1)[self.ids].all())

    def any_known(self, offsets: Ints) -> Bools:
        """Return a mask of the samples that have a node whose label is not wholly unknown."""
        return np.asarray(np.diff(offsets_of(self.ids != self.allowed.shape[1])[offsets]) > 0)

    def observed(self) -> Bools:
        """Return ``allowed`` with the row of the unknown label cleared."""
        observed = self.allowed.copy()
        observed[self.allowed.shape[1]] = False
        return observed


class PackedLabels(NamedTuple):
    """The entries of ``y`` in one list, with sets frozen."""

    offsets: Ints
    entries: list[Any]
    single: bool = False  # Whether a sample is one entry, and so has no items.

    def locate(self, node: int) -> Place:
        return Place(node) if self.single else locate(self.offsets, node)

    def check_lengths(self, offsets: Ints, name: str = "y", other: str = "X") -> None:
        """Raise unless these labels match the samples that have ``offsets``."""
        if len(offsets) != len(self.offsets):
            shorter = min(len(offsets), len(self.offsets)) - 1
            raise ValueError(
                f"there are {len(offsets) - 1} samples in {other} but {len(self.offsets) - 1} in "
                f"{name}: sample {shorter} is in only one of them"
            )
        items, labels = np.diff(offsets), np.diff(self.offsets)
        if len(unequal := np.flatnonzero(items != labels)):
            n = unequal[0]
            raise ValueError(
                f"sample {n} has {items[n]} items in {other} but {labels[n]} in {name}"
            )

    def lists(self) -> list[list[Any]]:
        return cut(self.entries, self.offsets)

    def classes(self) -> list[Label]:
        """Return the labels that appear, alone or in a set, sorted."""
        distinct = dict.fromkeys(self.entries)
        members = (entry if isinstance(entry, frozenset) else [entry] for entry in distinct)
        return sort_labels(x for x in itertools.chain.from_iterable(members) if x is not None)

    def targets(self, classes: Sequence[Label], name: str = "y", *, strict: bool = True) -> Targets:
        """Number the labels. Unless ``strict``, one outside ``classes`` allows nothing."""
        check_label_count(len(classes))
        index = {label: k for k, label in enumerate(classes)}
        rows: dict[frozenset[int], int] = {}
        ids: dict[Any, int] = {None: len(classes)}
        for entry in dict.fromkeys(self.entries):
            if entry is None:
                continue
            members = entry if isinstance(entry, frozenset) else [entry]
            for label in members:
                if strict and label not in index:
                    reason = f"{label!r} is not one of the {len(classes)} known labels"
                    raise SampleError(self.locate(self.entries.index(entry)), reason, name)
            chosen = frozenset(index[label] for label in members if label in index)
            if len(chosen) == 1:
                ids[entry] = min(chosen)
            else:
                ids[entry] = rows.setdefault(chosen, len(classes) + 1 + len(rows))
        allowed = np.eye(len(classes) + 1 + len(rows), len(classes), dtype=bool)
        allowed[len(classes)] = True
        for chosen, row in rows.items():
            allowed[row, list(chosen)] = True
        return Targets(
            np.fromiter(map(ids.get, self.entries), np.int32, len(self.entries)), allowed
        )


class LabelReader:
    """Packs label lists one at a time. If ``shared``, equal labels become one object."""

    def __init__(self, name: str = "y", *, shared: bool = False) -> None:
        self.entries: list[Any] = []
        self._name, self._ends = name, [0]
        self._known: dict[Any, Any] | None = {} if shared else None

    def rows(self, y: Any) -> Iterator[Any]:
        if not is_sequence(y):
            raise TypeError(
                f"{self._name} must hold a list of labels for each sample; got {describe(y)}"
            )
        rows: Iterator[Any] = iter(y)
        return rows

    def add(self, labels: Any) -> None:
        if type(labels) is not list:
            if not is_sequence(labels):
                raise TypeError(
                    f"{self._name}, sample {len(self._ends) - 1}: expected a list of labels, one "
                    f"per item, as in {self._name}=[['DET', 'NOUN'], ['VERB']]; "
                    f"got {describe(labels)}"
                )
            labels = list(labels)
        if self._known is not None:
            with contextlib.suppress(TypeError):  # A set, or what `finish` will refuse.
                labels = list(map(self._known.setdefault, labels, labels))
        self.entries += labels
        self._ends.append(len(self.entries))

    def finish(self) -> PackedLabels:
        return _checked(PackedLabels(np.array(self._ends), self.entries), self._name)


def pack_labels(y: Any, name: str = "y", samples: Ints | None = None) -> PackedLabels:
    """Validate a list of label lists, against the offsets of the ``samples`` if they are given."""
    reader = LabelReader(name)
    for labels in reader.rows(y):
        reader.add(labels)
    packed = reader.finish()
    if samples is not None:
        packed.check_lengths(samples, name)
    return packed


def pack_single_labels(entries: list[Any], name: str) -> PackedLabels:
    """Validate one entry per sample."""
    return _checked(PackedLabels(np.arange(len(entries) + 1), entries, single=True), name)


def _checked(labels: PackedLabels, name: str) -> PackedLabels:
    entries = labels.entries
    if not all(issubclass(kind, (*_LABEL_TYPES, type(None))) for kind in set(map(type, entries))):
        for node, entry in enumerate(entries):
            members = entry if isinstance(entry, _SET_TYPES) else [entry]
            if entry is not None and not (members and all(map(is_label, members))):
                raise TypeError(
                    f"{name}, {labels.locate(node)}: a label must be a string or an integer, or "
                    f"else a non-empty set of them or None; got {describe(entry)}"
                )
            if isinstance(entry, set):
                entries[node] = frozenset(entry)
    return labels


def is_label(value: object) -> bool:
    """Return whether it is a string, an integer, or a whole float, as NumPy often gives."""
    whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return whole or isinstance(value, _LABEL_TYPES)


def sort_labels(labels: Iterable[Label]) -> list[Label]:
    """Sort the distinct labels, numbers before strings."""
    return sorted(dict.fromkeys(labels), key=lambda label: (isinstance(label, str), label))


def check_classes(classes: Any) -> list[Label]:
    if isinstance(classes, Sized) and is_sequence(classes):
        check_label_count(len(classes))
    labels = list(classes) if is_sequence(classes) or isinstance(classes, _SET_TYPES) else []
    if not labels or not all(map(is_label, labels)):
        raise TypeError(f"classes must be a list of strings or integers; got {describe(classes)}")
    return sort_labels(labels)


def label_array(classes: Sequence[Label]) -> NDArray[Any]:
    """Make an array of labels. Strings stay objects, since NumPy's strings lose a final NUL."""
    has_text = any(isinstance(label, str) for label in classes)
    return np.array(classes, dtype=object if has_text else None)
