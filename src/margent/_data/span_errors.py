"""Comparing the predicted spans of one text with the true ones."""

import bisect
import itertools
from collections.abc import Hashable, Iterator
from typing import Literal, TypeAlias

from margent._data.spans import Discontinuous, Triple

ErrorKind: TypeAlias = Literal["missed", "spurious", "wrong label", "wrong boundary"]
KINDS: tuple[ErrorKind, ...] = ("missed", "spurious", "wrong label", "wrong boundary")
# Distinct spans, each under its label and then its ends.
Keyed: TypeAlias = dict[tuple[Hashable, ...], Triple]


def scored(true: list[Triple], predicted: list[Triple]) -> tuple[Keyed, Keyed]:
    """Return the spans that count. A prediction touching an unknown stretch counts only if true."""
    gold, pred = _keyed(true), _keyed(predicted)
    if unknown := sorted(span[:2] for span in true if span[2] is None):
        starts = [start for start, _ in unknown]
        reached = [0, *itertools.accumulate((stop for _, stop in unknown), max)]
        pred = {
            key: span
            for key, span in pred.items()
            if key in gold or reached[bisect.bisect_left(starts, span[1])] <= span[0]
        }
    return gold, pred


def errors(gold: Keyed, predicted: Keyed) -> list[tuple[ErrorKind, Triple | None, Triple | None]]:
    """List each error with its true and its predicted span, in order. No span is in two."""
    missed = {span for key, span in gold.items() if key not in predicted}
    spurious = {span for key, span in predicted.items() if key not in gold}
    listed: list[tuple[ErrorKind, Triple | None, Triple | None]] = []
    pairs = [(a, b) for a, b in _overlapping(missed, spurious) if a[:2] == b[:2] or a[2] == b[2]]
    for a, b in sorted(pairs, key=lambda pair: (_distance(*pair), *map(_order, pair))):
        if a in missed and b in spurious:
            missed.remove(a)
            spurious.remove(b)
            listed.append(("wrong boundary" if a[2] == b[2] else "wrong label", a, b))
    listed += [("missed", span, None) for span in missed]
    listed += [("spurious", None, span) for span in spurious]
    return sorted(listed, key=lambda error: [_order(span) for span in error[1:] if span])


def _keyed(spans: list[Triple]) -> Keyed:
    return {
        (span[2], *(span.pieces if isinstance(span, Discontinuous) else span[:2])): span
        for span in spans
        if span[2] is not None
    }


def _overlapping(true: set[Triple], predicted: set[Triple]) -> Iterator[tuple[Triple, Triple]]:
    sides = [*((span, 0) for span in true), *((span, 1) for span in predicted)]
    running: list[list[Triple]] = [[], []]
    for span, side in sorted(sides, key=lambda entry: entry[0][0]):
        running[1 - side] = others = [other for other in running[1 - side] if other[1] > span[0]]
        running[side].append(span)
        yield from ((other, span) if side else (span, other) for other in others)


def _distance(a: Triple, b: Triple) -> int:
    return abs(a[0] - b[0]) + abs(a[1] - b[1])


def _order(span: Triple) -> tuple[int, int, str]:
    return span[0], -span[1], str(span[2])
