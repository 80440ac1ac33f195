"""Sequences of items as named attributes, which is all that a CRFsuite model knows."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from margent._data.checks import describe, is_sequence
from margent._data.sparse_rows import SparseRows, cut, merge, offsets_of
from margent._data.vocabulary import Attributes, Strings, Vocabulary, to_bytes, to_text
from margent._features.items import read_items


class ItemSequence:
    """A sequence's features, converted once.

    Parameters
    ----------
    pyseq : iterable of feature dicts or attribute lists
    """

    def __init__(self, pyseq: Any) -> None:
        if isinstance(pyseq, ItemSequence):
            self._parts: list[Attributes] = pyseq._parts
        else:
            self._parts = attributes_of(as_items(pyseq, ""), "item {}".format)

    def items(self) -> list[dict[str, float]]:
        """Give each item's attributes with their values. Repeats are added up."""
        items: list[dict[str, float]] = [{} for _ in range(len(self))]
        for indptr, (offsets, data), values in self._parts:
            names = map(to_text, cut(data[: offsets[-1]].tobytes(), offsets))
            pairs = list(zip(names, values.tolist() or [1.0] * indptr[-1], strict=True))
            for item, attributes in zip(items, cut(pairs, indptr), strict=True):
                for name, value in attributes:
                    item[name] = item.get(name, 0.0) + value
        return items

    def __len__(self) -> int:
        return len(self._parts[0].indptr) - 1

    def __repr__(self) -> str:
        return f"<ItemSequence of size {len(self)}>"


def as_items(sequence: Any, prefix: str) -> list[Any]:
    if type(sequence) is list:
        return sequence
    if not is_sequence(sequence):
        raise TypeError(
            f"{prefix}expected a sequence of items, as in [{{'word': 'the'}}, {{'word': 'dog'}}]; "
            f"got {describe(sequence)}"
        )
    return list(sequence)


def attributes_of(items: list[Any], where: Callable[[int], object]) -> list[Attributes]:
    """Read the items' attributes, then those for each key with vectors, named as in ``key[0]``."""
    named, vectors = read_items(items, where, {})
    parts = [named]
    for key, matrix in vectors.items():
        names = [to_bytes(f"{key}[{j}]") for j in range(matrix.shape[1])]
        packed = Strings.pack([names[j] for j in np.nonzero(matrix)[1]])
        parts.append(Attributes(offsets_of((matrix != 0).sum(axis=1)), packed, matrix[matrix != 0]))
    return parts


def numbered(parts: list[Attributes], vocabulary: Vocabulary, *, grow: bool) -> SparseRows:
    """Number the attributes. Unless the vocabulary may ``grow``, a new one has the index -1."""
    number = vocabulary.add if grow else vocabulary.find
    return merge([SparseRows(indptr, number(names), values) for indptr, names, values in parts])


def parts_of(sequence: Any, sample: int | None = None) -> list[Attributes]:
    if isinstance(sequence, ItemSequence):
        return sequence._parts
    prefix = "" if sample is None else f"sample {sample}, "
    return attributes_of(as_items(sequence, prefix), functools.partial("{}item {}".format, prefix))
