"""python-crfsuite's ``Tagger``."""

import contextlib
import dataclasses
import functools
import math
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from margent._data.contents import interpreting
from margent._data.places import locate
from margent._data.sparse_rows import offsets_of
from margent._data.vocabulary import Attributes, to_text
from margent._inference.lattice import Lattice
from margent._models.scorer import Scorer
from margent._native.threads import in_order
from margent._native.types import Floats, Ints
from margent._storage import crfsuite
from margent.compat._items import ItemSequence, as_items, attributes_of, numbered, parts_of

T = TypeVar("T")
_Part = tuple[list[Attributes], Ints | None, int]  # The arguments of `Model.lattice`.

_CHUNK = 1 << 14
_HEADER_FIELDS = ("magic", "size", "type", "version", "num_features", "num_labels", "num_attrs")
_OFFSET_FIELDS = ("off_features", "off_labels", "off_attrs", "off_labelrefs", "off_attrrefs")


@dataclasses.dataclass
class ParsedDump:
    """A model's contents. Ids are strings, and weights have six decimals."""

    header: dict[str, str]
    labels: dict[str, str]
    attributes: dict[str, str]
    transitions: dict[tuple[str, str], float]
    state_features: dict[tuple[str, str], float]


class Model:
    """The bytes of a model file, checked and ready for use."""

    def __init__(self, content: bytes, name: Any) -> None:
        with interpreting(name):
            self.content, self.scorer = content, Scorer(*crfsuite.parse(content))
        self.labels: list[str] = self.scorer.classes
        self.index = {label: k for k, label in enumerate(self.labels)}

    def lattice(
        self, parts: list[Attributes], offsets: Ints | None = None, first: int = 0
    ) -> Lattice:
        """Build the lattice of one sequence, or of several if ``offsets`` cut the items."""
        rows = numbered(parts, self.scorer.encoder.vocabulary, grow=False)
        nodes = self.scorer.attribute_scores(rows)
        if nodes is None:
            raise ValueError(
                f"from sample {first} on: the feature values are so large that the scores overflow"
            )
        return Lattice(
            np.array([0, len(nodes)]) if offsets is None else offsets, nodes, self.scorer.table
        )

    def each(
        self, infer: Callable[[Lattice], T], X: Iterable[Any], n_threads: int
    ) -> Iterator[tuple[Ints, T]]:
        """Apply ``infer`` to the lattice of each part of many sequences, and give its offsets."""

        def work(part: _Part) -> tuple[Ints, T]:
            lattice = self.lattice(*part)
            return lattice.offsets, infer(lattice)

        return in_order(work, self._parts(X), n_threads)

    def _parts(self, X: Iterable[Any]) -> Iterator[_Part]:
        items: list[Any] = []
        lengths: list[int] = []
        first = 0

        def pending() -> _Part:
            offsets = offsets_of(lengths)
            where = functools.partial(locate, offsets, first_sample=first)
            return attributes_of(items, where), offsets, first

        for number, sequence in enumerate(X):
            converted = isinstance(sequence, ItemSequence)
            if not converted:
                new_items = as_items(sequence, f"sample {number}: ")
                items += new_items
                lengths.append(len(new_items))
            if converted or len(items) >= _CHUNK:
                if lengths:
                    yield pending()
                if converted:
                    yield parts_of(sequence), None, number
                items, lengths, first = [], [], number + 1
        if lengths:
            yield pending()

    def info(self) -> ParsedDump:
        values = crfsuite.HEADER.unpack_from(self.content)
        texts = [value.decode() if isinstance(value, bytes) else str(value) for value in values]
        header = dict(zip(_HEADER_FIELDS, texts, strict=False))
        header |= {name: f"0x{at:X}" for name, at in zip(_OFFSET_FIELDS, values[7:], strict=True)}
        labels, names = self.labels, self.scorer.encoder.vocabulary.names()
        states, table = self.scorer.weights.sparse, self.scorer.weights.transitions
        columns = (
            states.row_of_entries().tolist(),
            states.indices.tolist(),
            states.values.tolist(),
        )
        return ParsedDump(
            header,
            {label: str(k) for k, label in enumerate(labels)},
            {name: str(j) for j, name in enumerate(names)},
            {(labels[i], labels[j]): round(float(table[i, j]), 6) for i, j in np.argwhere(table)},
            {(names[j], labels[k]): round(w, 6) for j, k, w in zip(*columns, strict=True)},
        )


class _Current:
    """A thread's current sequence, as its lattice under one model."""

    def __init__(self, model: Model, lattice: Lattice) -> None:
        self.model, self.lattice = model, lattice

    @functools.cached_property
    def marginals(self) -> tuple[Floats, Floats]:
        return self.lattice.marginals(1.0)


class Tagger:
    """Labels sequences with a ``.crfsuite`` model. Each thread has its own current sequence."""

    def __init__(self) -> None:
        self._model: Model | None = None
        self._local = threading.local()

    def open(self, name: Any) -> "contextlib.closing[Tagger]":
        """Open a model file. The result may be used in ``with``, which then closes it."""
        self._model = Model(crfsuite.read_bytes(name), os.fsdecode(name))
        return contextlib.closing(self)

    def open_inmemory(self, value: bytes) -> "contextlib.closing[Tagger]":
        """Open a model from the bytes of its file."""
        self._model = Model(bytes(value), "the model in memory")
        return contextlib.closing(self)

    def close(self) -> None:
        """Forget the model."""
        self._model = None

    def labels(self) -> list[str]:
        """Give the labels, in the model's order."""
        return list(self._opened().labels)

    def set(self, xseq: Any) -> None:
        """Make this the current sequence."""
        model, self._local.current = self._opened(), None
        self._local.current = _Current(model, model.lattice(parts_of(xseq)))

    def tag(self, xseq: Any = None) -> list[str]:
        """Give the best labels of ``xseq``, which becomes current, or of the current sequence."""
        if xseq is not None:
            self.set(xseq)
        current = self._current()
        return [current.model.labels[k] for k in current.lattice.best()[0].tolist()]

    def probability(self, yseq: Any) -> float:
        """Give the probability of these labels for the current sequence."""
        current, path = self._current(), [self._number(label) for label in yseq]
        _, nodes, [table] = current.lattice
        if len(path) != len(nodes):
            raise ValueError(
                f"The numbers of items and labels differ: |x| = {len(nodes)}, |y| = {len(path)}"
            )
        score = nodes[range(len(path)), path].sum() + table[path[:-1], path[1:]].sum()
        return math.exp(min(score - current.marginals[1][0], 0.0))

    def marginal(self, y: Any, pos: int) -> float:
        """Give the probability of the label ``y`` at a position of the current sequence."""
        probabilities = self._current().marginals[0]
        if not 0 <= pos < len(probabilities):
            raise ValueError(
                f"the position {pos} is outside the sequence of {len(probabilities)} items"
            )
        return min(float(probabilities[pos, self._number(y)]), 1.0)

    def info(self) -> ParsedDump:
        """Give ``header``, ``labels``, ``attributes``, ``transitions`` and ``state_features``."""
        return self._opened().info()

    def dump(self, filename: Any = None) -> None:
        """Write the model as text, to a file or to standard output."""
        info = self.info()
        sections = {
            "FILEHEADER": [f"{key}: {value}" for key, value in info.header.items()],
            "LABELS": [f"{number:>5}: {name}" for name, number in info.labels.items()],
            "ATTRIBUTES": [f"{number:>5}: {name}" for name, number in info.attributes.items()],
            "TRANSITIONS": [f"(1) {a} --> {b}: {w:f}" for (a, b), w in info.transitions.items()],
            "STATE_FEATURES": [
                f"(0) {a} --> {b}: {w:f}" for (a, b), w in info.state_features.items()
            ],
        }
        text = "".join(
            "".join([f"{title} = {{\n", *(f"  {line}\n" for line in lines), "}\n\n"])
            for title, lines in sections.items()
        )
        if filename is None:
            sys.stdout.write(text)
        else:
            with open(filename, "w", encoding="utf-8", errors="backslashreplace") as file:
                file.write(text)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_local"}
        return state | {"_model": self._model and self._model.content}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _local=threading.local())
        if isinstance(content := state["_model"], bytes):
            self._model = Model(content, "the pickled model")

    def _opened(self) -> Model:
        if self._model is None:
            raise ValueError("The tagger is not opened")
        return self._model

    def _current(self) -> _Current:
        model, current = self._opened(), getattr(self._local, "current", None)
        if not isinstance(current, _Current) or current.model is not model:
            raise ValueError("there is no current sequence: call set, or tag with a sequence")
        return current

    def _number(self, label: Any) -> int:
        try:
            return self._opened().index[label_text(label)]
        except KeyError:
            raise UnknownLabelError(f"the model has no label {label!r}") from None


class UnknownLabelError(ValueError, RuntimeError):
    """The model lacks a label. It is also a `RuntimeError`, as python-crfsuite raises."""


def label_text(label: Any) -> str:
    return to_text(label) if isinstance(label, bytes) else str(label)
