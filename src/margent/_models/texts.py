"""Finding spans of characters in raw text, with a `SpanModel`."""

import collections
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from margent._data.batch import Batch, Part
from margent._data.checks import check_number
from margent._data.spans import Span, Triple
from margent._features.tokens.passages import Passage
from margent._features.tokens.words import Tokens
from margent._inference.entities import Entities
from margent._inference.probability import finite_beta
from margent._models.layers import states_of
from margent._models.spans import SpanConstraints, SpanModel
from margent._native.threads import in_order
from margent._native.types import Bools, Ints

# A long passage is tagged this many tokens at a time, with a margin of context on each side.
_WINDOW, _MARGIN = 4096, 64


class FixedSpans(NamedTuple):
    """For each text, the spans that the caller fixes, and stretches where some are forbidden."""

    fixed: list[list[Triple]]
    forbidden: list[list[Triple]]  # A label of None stands for all.


class _Marks(NamedTuple):
    """One text's `FixedSpans`, token by token."""

    spans: Ints  # The number of its fixed span, or -1,
    labels: Ints  # and of that span's label, or -1 if the model lacks it.
    forbidden: Bools


class _Found:
    """One text's spans so far."""

    def __init__(self) -> None:
        self.spans: list[Span] = []
        self._root: int | None = None  # The index of the last outermost span that `add` was given.

    def add(self, tree: list[Span]) -> None:
        """Add a span with those in it. Two windows may see one span, or a part of it each."""
        span, spans = tree[0], self.spans
        if self._root is None or spans[self._root].stop <= span.start:
            self._root = len(spans)
            spans += tree
        elif (old := spans[self._root]).label == span.label and old.stop < span.stop:
            confidence = span.confidence and min(span.confidence, old.confidence or 0.0)
            spans[self._root] = Span(span.label, old.start, span.stop, confidence)
            spans += [inner for inner in tree[1:] if inner.start >= old.stop]


class _Window(NamedTuple):
    """A passage, or a part of one that answers for the spans that touch its ``core``."""

    passage: Passage
    collector: _Found  # Shared by the windows of one text.
    core: range | None  # In characters.
    marks: _Marks | None


def find_spans(
    model: SpanModel,
    texts: Iterable[str],
    threshold: Any = None,
    n_threads: int = 1,
    fixed_spans: FixedSpans | None = None,
) -> list[list[Span]]:
    """Find each text's spans: those of the best labelling, or all that reach the threshold."""
    least = check_threshold(threshold)
    if least is not None:
        finite_beta(model.prediction_beta)
    results: list[list[Span]] = []
    waiting: collections.deque[_Window] = collections.deque()

    def passages() -> Iterator[Passage]:
        for number, text in enumerate(texts):
            results.append((collector := _Found()).spans)
            for window in _windows(model, text, number, fixed_spans, collector):
                waiting.append(window)
                yield window.passage

    def tag(job: tuple[Part, list[_Window]]) -> tuple[list[_Window], Ints, Entities, Ints]:
        batch, windows = model.scorer.encoder.encode(job[0]), job[1]
        assert isinstance(batch, Batch)
        constraints = fixed_spans and _constraints(model, batch.offsets, windows)
        return windows, batch.offsets, *model.entities(batch, least, constraints)

    jobs = (
        (part, [waiting.popleft() for _ in part.offsets[1:]]) for part in model.parts(passages())
    )
    for tagged in in_order(tag, jobs, n_threads):
        _distribute(model, *tagged)
    for spans, fixed in zip(results, fixed_spans.fixed if fixed_spans else (), strict=False):
        spans += [Span(label, start, stop, 1.0) for start, stop, label in dict.fromkeys(fixed)]
        spans.sort(key=lambda span: (span.start, -span.stop))
    return results


def check_threshold(threshold: Any) -> float | None:
    if threshold is not None and check_number("threshold", threshold, zero=False) > 1:
        raise ValueError(f"threshold is a probability, so at most 1; got {threshold}")
    return None if threshold is None else float(threshold)


def _windows(
    model: SpanModel, text: str, number: int, fixed_spans: FixedSpans | None, collector: _Found
) -> Iterator[_Window]:
    tokens = model.rules.tokens(text, number)
    marks = fixed_spans and _marks(model, tokens, fixed_spans, number)
    for first, end in itertools.pairwise(model.rules.cuts(text, tokens)):
        for start in range(first, end, _WINDOW):
            low, high = max(start - _MARGIN, first), min(start + _WINDOW + _MARGIN, end)
            core = None
            if end - first > _WINDOW:
                core = range(tokens.starts[start], tokens.stops[min(start + _WINDOW, end) - 1])
            part = marks and _Marks(*(column[low:high] for column in marks))  # type: ignore[arg-type]
            yield _Window(Passage.of(text, tokens, low, high), collector, core, part)


def _marks(model: SpanModel, tokens: Tokens, fixed_spans: FixedSpans, number: int) -> _Marks:
    index, count = {label: k for k, label in enumerate(model.labels)}, len(tokens.rows)
    marks = _Marks(np.full(count, -1), np.full(count, -1), np.zeros((count, len(index)), bool))

    def touched(start: int, stop: int) -> slice:
        return slice(tokens.stops.searchsorted(start, "right"), tokens.starts.searchsorted(stop))

    for k, (start, stop, label) in enumerate(
        sorted(fixed_spans.fixed[number], key=lambda x: x[1] - x[0])
    ):
        marks.spans[touched(start, stop)] = k
        # A stored chain may lack one of the label's tags.
        marks.labels[touched(start, stop)] = index.get(label, -1) if model.shape else -1
    for start, stop, label in fixed_spans.forbidden[number]:
        if label is not None and label not in index:
            raise ValueError(f"text {number}: {label!r} is forbidden, but is not one of the labels")
        marks.forbidden[touched(start, stop), slice(None) if label is None else index[label]] = True
    return marks


def _constraints(model: SpanModel, offsets: Ints, windows: list[_Window]) -> SpanConstraints:
    marks = (window.marks for window in windows if window.marks)
    spans, labels, forbidden = map(np.concatenate, zip(*marks, strict=True))
    cuts = np.union1d(offsets, np.flatnonzero(np.diff(spans)) + 1)
    runs = Entities(cuts[:-1], cuts[1:] - 1, labels[cuts[:-1]], np.ones(len(cuts) - 1))
    states = states_of(runs.take(runs.label >= 0), len(spans), len(model.labels))
    return SpanConstraints(np.where(spans < 0, -1, states), forbidden)


def _distribute(
    model: SpanModel, windows: list[_Window], offsets: Ints, entities: Entities, depths: Ints
) -> None:
    """Add the spans of some windows to those of their texts."""
    starts = np.concatenate([window.passage.starts for window in windows])[entities.first]
    stops = np.concatenate([window.passage.stops for window in windows])[entities.last]
    labels = np.fromiter(model.labels, object)[entities.label]
    scores = (
        entities.confidence.tolist() if model.prediction_beta < math.inf else [None] * len(labels)
    )
    columns = zip(labels.tolist(), starts.tolist(), stops.tolist(), scores, strict=True)
    spans = [*map(tuple.__new__, itertools.repeat(Span), columns)]  # Twice as fast as Span(...).
    bounds = itertools.pairwise(np.searchsorted(entities.first, offsets).tolist())
    for window, (first, end) in zip(windows, bounds, strict=True):
        if window.core is None:
            window.collector.spans.extend(spans[first:end])
            continue
        roots = [*(first + np.flatnonzero(depths[first:end] == 0)).tolist(), end]
        for root, next_root in itertools.pairwise(roots):
            if spans[root].stop > window.core.start and spans[root].start < window.core.stop:
                window.collector.add(spans[root:next_root])
