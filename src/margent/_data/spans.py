"""Labelled stretches of a text or a sequence, and the checks on those that a user gives."""

import numbers
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self, TypeAlias

from margent._data.checks import describe, is_sequence
from margent._data.labels import is_label
from margent._data.public import public
from margent._data.types import Label


@public
class Span(NamedTuple):
    """An entity: ``text[start:stop]``, or those items of a sequence.

    Attributes
    ----------
    label : str or int
    start, stop : int
    confidence : float or None
        The probability that there is an entity of exactly this label and extent, if the model
        has probabilities.
    """

    label: Label
    start: int
    stop: int
    confidence: float | None = None


Triple: TypeAlias = tuple[int, int, Label]
SpanLists: TypeAlias = Iterable[
    Iterable[Span | tuple[int, int, Label | None] | list[Any] | Mapping[str, Any]]
]


class Discontinuous(tuple[int, int, Label]):
    """A span with gaps. As a tuple it runs from the first of its pieces to the last."""

    pieces: list[tuple[int, int]]

    def __new__(cls, pieces: list[tuple[int, int]], label: Label) -> Self:
        self = super().__new__(cls, (min(pieces)[0], max(stop for _, stop in pieces), label))
        self.pieces = pieces
        return self

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.pieces, self[2]


def check_texts(texts: Any) -> list[str]:
    if not is_sequence(texts) or getattr(texts, "ndim", 1) > 1:
        raise TypeError(
            f"expected a list of texts; got {describe(texts)}. For a single one, pass [text]."
        )
    checked = list(texts)
    for number, text in enumerate(checked):
        if not isinstance(text, str):
            hint = " For tokens, use ChainTagger." if is_sequence(text) else ""
            raise TypeError(f"text {number}: expected a string; got {describe(text)}.{hint}")
    return checked


def check_spans(
    spans: Any, texts: list[str] | None = None, *, unknown: bool = False
) -> list[list[Triple]]:
    """Return each text's spans as triples. With ``texts``, they must lie inside them.

    ``unknown`` admits None as a label.
    """
    if not is_sequence(spans):
        raise TypeError(f"expected a list of spans for each text; got {describe(spans)}")
    triples = []
    for number, text_spans in enumerate(spans):
        if not is_sequence(text_spans) and not isinstance(text_spans, set | frozenset):
            raise TypeError(f"text {number}: expected a list of spans; got {describe(text_spans)}")
        triples.append([_triple(span, number, unknown=unknown) for span in text_spans])
    if texts is not None:
        if len(texts) != len(triples):
            raise ValueError(f"there are {len(texts)} texts but {len(triples)} lists of spans")
        for number, (text, text_spans) in enumerate(zip(texts, triples, strict=True)):
            for span in text_spans:
                if fault := range_fault(text, span):
                    raise ValueError(f"text {number}: {fault}")
    return triples


def range_fault(text: str, span: Triple) -> str | None:
    if 0 <= span[0] < span[1] + (span[2] is None) and span[1] <= len(text):
        return None
    return (
        f"the span {tuple(span)} is out of range: expected 0 <= start < stop <= {len(text)}, "
        f"the length of {excerpt(text)}"
    )


def excerpt(text: str) -> str:
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def is_offset(value: object) -> bool:
    return type(value) is int or (
        isinstance(value, numbers.Integral) and not isinstance(value, bool)
    )


def _triple(span: Any, number: int, *, unknown: bool) -> Triple:
    if isinstance(span, Discontinuous):
        return span
    if type(span) is tuple and [*map(type, span)] == [int, int, str]:  # As most are.
        return span
    parts = tuple(span) if is_sequence(span) else ()
    if isinstance(span, Mapping):
        parts = (span.get("start"), span.get("stop", span.get("end")), span.get("label", ()))
    # A `Span` that has been through JSON, or has lost its confidence.
    elif len(parts) == 4 or (len(parts) == 3 and isinstance(parts[0], str)):
        fraction = parts[3:] == (None,) or all(isinstance(x, float | int) for x in parts[3:])
        parts = (*parts[1:3], parts[0]) if fraction else ()
    labelled = len(parts) == 3 and (is_label(parts[2]) or (unknown and parts[2] is None))
    if labelled and is_offset(parts[0]) and is_offset(parts[1]):
        return int(parts[0]), int(parts[1]), parts[2]
    raise TypeError(
        f"text {number}: expected each span to be (start, stop, label) or a margent.Span, in a "
        f"list for each text; got {describe(span)}"
    )
