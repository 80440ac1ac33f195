"""Nested spans as flat problems: the outermost spans of a passage, and those directly in a span.

The tokens inside a span are labelled as a sample of their own. They keep the features that they
have in the passage. Each feature has a second set of weights, which is added inside any span, and
a few more features tell the parent's label and which tokens are its first and last.
"""

from typing import NamedTuple

import numpy as np

from margent._data.sparse_rows import SparseRows, gather_ranges, offsets_of
from margent._data.types import Label
from margent._inference.entities import Entities
from margent._native.types import Bools, Ids, Ints
from margent._structures.segments import PREFIXES


class Layer(NamedTuple):
    """Runs of tokens. Sample n has the tokens ``tokens[offsets[n]:offsets[n + 1]]``."""

    offsets: Ints
    tokens: Ints
    parents: Ints | None  # The label of the span that each sample is, unless they are outermost.

    @classmethod
    def of(cls, first: Ints, end: Ints, parents: Ints | None = None) -> "Layer":
        offsets = offsets_of(end - first)
        tokens = np.arange(offsets[-1]) + np.repeat(first - offsets[:-1], end - first)
        return cls(offsets, tokens, parents)

    @property
    def firsts(self) -> Ints:
        return np.asarray(self.tokens[self.offsets[:-1]])

    def take(self, samples: Ints) -> tuple["Layer", Ints]:
        """Return the chosen samples, and the old index of each of their nodes."""
        offsets, nodes = gather_ranges(self.offsets, samples)
        parents = None if self.parents is None else self.parents[samples]
        return Layer(offsets, self.tokens[nodes], parents), nodes

    def contexts(self, n_labels: int) -> SparseRows:
        """Return each node's features from its parent, of which there are `n_contexts`."""
        assert self.parents is not None
        labels = self.parents.repeat(np.diff(self.offsets))
        ends = np.zeros(len(labels), np.int64)
        ends[self.offsets[:-1]] += 1
        ends[self.offsets[1:] - 1] += 2
        # The label and the ends, together and apart. The last label stands for any, as does end 4.
        pairs = [(a, b) for a in (labels, n_labels) for b in (ends, np.full_like(ends, 4))]
        features = np.column_stack([5 * label + end for label, end in pairs]).astype(np.int32)
        return SparseRows(4 * np.arange(len(labels) + 1), features.ravel(), np.empty(0))


def n_contexts(n_labels: int) -> int:
    return 5 * (n_labels + 1)


def can_hold(holders: Bools, spans: Entities) -> Bools:
    """Return whether each span may hold others.

    ``holders[label]`` says so for spans of one token, and for longer ones.
    """
    return np.asarray(holders[spans.label, (spans.last > spans.first).astype(np.int64)])


def tags_of(labels: list[Label]) -> list[Label]:
    """Return the name of each state, for labels in their order as text. These are sorted too."""
    return [
        tag
        for prefix in PREFIXES
        for tag in (["O"] if prefix == "O" else [f"{prefix}-{x}" for x in labels])
    ]


def states_of(spans: Entities, n_nodes: int, n_labels: int) -> Ids:
    """Return the state of each node, in the labelling that has just these spans."""
    first, last, label, _ = spans
    states = np.full(n_nodes, 3 * n_labels, np.int32)
    states[Layer.of(first, last + 1).tokens] = 2 * n_labels + label.repeat(last + 1 - first)
    states[last] = n_labels + label
    states[first] = np.where(first < last, label, 3 * n_labels + 1 + label)
    return states


def label_of_states(n_labels: int) -> Ints:
    """Return each state's label, which for O is ``n_labels``."""
    labels = np.arange(n_labels)
    return np.concatenate([labels, labels, labels, [n_labels], labels])
