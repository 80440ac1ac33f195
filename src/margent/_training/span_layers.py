"""The samples that a corpus gives: runs of known tokens, and the insides of spans."""

import itertools
from typing import NamedTuple

import numpy as np

from margent._data.sparse_rows import offsets_of
from margent._data.types import Label
from margent._inference.entities import Entities
from margent._models.layers import Layer, can_hold, states_of
from margent._models.spans import SpanShape
from margent._native.types import Bools, Ids, Ints
from margent._training.alignment import Corpus

# Spans are told apart by their length up to that of this percentile, within these inner tokens.
_PERCENTILE, _REACH = 95, (1, 16)
_STOPS = frozenset(".!?\u0964\u3002\uff01\uff1f")


class Tagged(NamedTuple):
    """A layer, with the state of each of its nodes."""

    layer: Layer
    states: Ids

    def take(self, samples: Ints) -> "Tagged":
        layer, nodes = self.layer.take(samples)
        return Tagged(layer, self.states[nodes])


class Forest(NamedTuple):
    """A corpus's spans, as arrays."""

    spans: Entities  # A label that the model lacks is -1.
    parents: Ints
    n_labels: int

    @classmethod
    def of(cls, corpus: Corpus, labels: list[Label]) -> "Forest":
        numbers = {label: k for k, label in enumerate(labels)}
        rows = [(x.first, x.end - 1, numbers.get(x.label, -1), x.parent) for x in corpus.spans]
        first, last, label, parents = np.array(rows, np.int64).reshape(-1, 4).T
        return cls(Entities(first, last, label, np.ones(len(rows))), parents, len(labels))

    def shape(self) -> SpanShape:
        """Return the spans' shape. A label's inner tokens scale by 1 / sqrt(their mean number)."""
        first, last, label, _ = self.spans
        inner = np.maximum(last - first - 1, 0)
        scales = np.maximum(np.bincount(label, inner) / np.bincount(label), 1) ** -0.5
        reach = int(np.clip(np.percentile(inner, _PERCENTILE), *_REACH))
        return SpanShape(np.append(scales, scales.max()), reach, self.holders())

    def holders(self) -> Bools:
        """Mark the kinds of span that hold others here, as `can_hold` takes them."""
        holders = np.zeros((self.n_labels, 2), bool)
        first, last, label, _ = self.spans.take(self.parents[self.parents >= 0])
        holders[label, (last > first).astype(np.int64)] = True
        return holders


def layers_of(
    corpus: Corpus, forest: Forest, holders: Bools, longest: int | None = None
) -> list[Tagged]:
    """Return the outermost layer, and then the inner one if it has samples.

    An unknown stretch, or a span whose label the model lacks, is in no sample. An outermost
    sample ends at the first full stop after ``longest`` tokens, or at four times as many.
    """
    spans, parents, k = forest
    unknown, lacking = corpus.unknown.copy(), spans.take(spans.label < 0)
    unknown[Layer.of(lacking.first, lacking.last + 1).tokens] = True
    states = states_of(spans.take((parents < 0) & (spans.label >= 0)), len(unknown), k)
    known = ~unknown | (states != 3 * k)
    cuts = np.union1d(corpus.offsets(), np.flatnonzero(np.diff(known)) + 1)
    if longest:
        cuts = np.union1d(cuts, _more_cuts(corpus, cuts, (states < k) | (states >= 3 * k), longest))
    outer = Layer.of(cuts[:-1][known[cuts[:-1]]], cuts[1:][known[cuts[:-1]]])

    before = offsets_of(unknown)
    chosen = can_hold(holders, spans) & (before[spans.first] == before[spans.last + 1])
    # Spans that are given inside one say what it holds, whatever stretch it lies in.
    chosen[parents[parents >= 0]] = can_hold(holders, spans)[parents[parents >= 0]]
    chosen[parents[(parents >= 0) & (spans.label < 0)]] = False
    chosen &= spans.label >= 0
    inner = Layer.of(spans.first[chosen], spans.last[chosen] + 1, spans.label[chosen])
    shifts = np.zeros(len(chosen), np.int64)
    shifts[chosen] = inner.offsets[:-1] - spans.first[chosen]
    inside = (parents >= 0) & chosen[parents]
    children, shift = spans.take(inside), shifts[parents[inside]]
    children = children._replace(first=children.first + shift, last=children.last + shift)
    layers = [
        Tagged(outer, states[outer.tokens]),
        Tagged(inner, states_of(children, len(inner.tokens), k)),
    ]
    return [tagged for tagged in layers if len(tagged.states)]


def _more_cuts(corpus: Corpus, cuts: Ints, between_spans: Bools, longest: int) -> Ints:
    """Return further cuts, for the runs that are too long."""
    rows, extra = [*itertools.chain.from_iterable(corpus.passages)], []
    for run in np.flatnonzero(np.diff(cuts) > longest).tolist():
        last = int(cuts[run])
        for t in range(last + longest, cuts[run + 1]):
            stopped = rows[t - 1][0] in _STOPS and (rows[t][1] != "none" or rows[t - 1][0] > "?")
            if t - last >= longest * (1 if stopped else 4) and between_spans[t]:
                extra.append(last := t)
    return np.array(extra, np.int64)
