"""Texts and their spans of characters, as passages of tokens and spans of those tokens."""

import bisect
import collections
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from margent._data.checks import check_sample_weight, warn
from margent._data.nesting import nest
from margent._data.spans import Discontinuous, Triple, check_spans, check_texts, excerpt
from margent._data.sparse_rows import offsets_of
from margent._data.types import Label, SampleWeight
from margent._features.tokens.passages import (
    UNITS,
    Passage,
    PassageRules,
    Wrapping,
    breaks,
    unwrapped,
)
from margent._features.tokens.words import Tokenizer, Tokens, tokenise
from margent._native.collector import collector_paused
from margent._native.types import Bools, Floats, Ints

# Texts are tagged in the smallest unit that no more than this share of the spans reach out of.
_MAX_CROSSING = 0.005
# Lines are not wrapped, although this share of them look it, if spans cross their ends this rarely
# beside other spaces.
_MANY_FULL, _RARELY_CROSSED = 1 / 3, 0.2
# If no more than this share of the lines end before they are full, all breaks are spaces.
_FEW_SHORT = 0.1
_FAULTS = {
    "cut": "start or end inside a token or on a space, and are learnt as the tokens they touch",
    "cross": "cross the end of a longer or earlier one, and are left out",
    "blank": "have no token, and are left out",
}


class TokenSpan(NamedTuple):
    """A span of the tokens ``first:end``."""

    first: int
    end: int
    label: Label
    parent: int  # The number of the span that it lies directly in, or -1.


class Corpus(NamedTuple):
    """Annotated passages. Their tokens are numbered end to end."""

    passages: list[Passage]
    owners: Ints  # The number of each passage's text.
    weights: Floats  # The weight of each passage.
    # Each passage's spans as they were given, in its own tokens, with its unknown stretches. One
    # that no prediction can match has a negative start.
    gold: list[list[Triple]]
    spans: list[TokenSpan]  # The spans that can be learnt, parents before their children.
    unknown: Bools  # Which tokens lie in a stretch whose labels are unknown.
    rules: PassageRules

    def offsets(self) -> Ints:
        """Return the offsets by which passage n has the tokens ``offsets[n]:offsets[n + 1]``."""
        return offsets_of([*map(len, self.passages)])

    def characters(self) -> tuple[Ints, Ints]:
        """Return where each token starts and stops in its text."""
        starts = np.concatenate([passage.starts for passage in self.passages])
        return starts, np.concatenate([passage.stops for passage in self.passages])


class _Text(NamedTuple):
    """One text, with its spans aligned to its tokens."""

    text: str
    tokens: Tokens
    learnt: list[TokenSpan]
    gold: list[tuple[int, Triple]]  # Each with a token near it.
    unknown: list[tuple[int, int]]


@collector_paused()
def read_corpus(
    X: Any,
    y: Any,
    weights: SampleWeight,
    tokenizer: Tokenizer | None,
    rules: PassageRules | None = None,
) -> Corpus:
    """Tokenise and align the texts. Unless given, the ``rules`` are chosen from the spans."""
    texts = check_texts(X)
    given, per_text = check_spans(y, texts, unknown=True), check_sample_weight(weights, len(texts))
    faults: list[tuple[str, int, Triple]] = []
    aligned = [
        _align(text, tokenise(text, tokenizer, number), spans, number, faults)
        for number, (text, spans) in enumerate(zip(texts, given, strict=True))
    ]
    if faults:
        counts = collections.Counter(fault for fault, *_ in faults)
        _, number, span = faults[0]
        warn(
            f"of {sum(map(len, given)):,} spans, "
            + "; ".join(f"{count:,} {_FAULTS[fault]}" for fault, count in counts.items())
            + f". The first is {tuple(span)} in text {number}, "
            f"{excerpt(texts[number][span[0] : span[1]])}. Scores count them as they were given."
        )
    wrapping = rules.wrapping if rules else _wrapping(aligned)
    aligned = [x._replace(tokens=unwrapped(x.text, x.tokens, wrapping)) for x in aligned]
    rules = rules or _rules(aligned, wrapping, tokenizer)

    passages, gold, owners, shift = [], [], [], 0
    spans: list[TokenSpan] = []
    unknown = np.zeros(sum(len(x.tokens.rows) for x in aligned), bool)
    for number, text in enumerate(aligned):
        for passage, passage_gold in _passages(text, rules):
            passages.append(passage)
            gold.append(passage_gold)
            owners.append(number)
        before = len(spans)
        spans += [
            TokenSpan(first + shift, end + shift, label, parent + before * (parent >= 0))
            for first, end, label, parent in text.learnt
        ]
        for first, end in text.unknown:
            unknown[first + shift : end + shift] = True
        shift += len(text.tokens.rows)
    numbers = np.array(owners, np.int64)
    return Corpus(passages, numbers, per_text[numbers], gold, spans, unknown, rules)


def _align(text: str, tokens: Tokens, spans: list[Triple], number: int, faults: list[Any]) -> _Text:
    """Align spans to tokens, and add to ``faults`` each one that cannot be learnt as it is."""
    starts, stops = tokens.starts.tolist(), tokens.stops.tolist()

    def touched(span: Triple) -> tuple[int, int]:
        return bisect.bisect_right(stops, span[0]), bisect.bisect_left(starts, span[1])

    unknown = [touched(span) for span in spans if span[2] is None]
    broken = [span for span in spans if isinstance(span, Discontinuous)]
    whole = dict.fromkeys(x for x in spans if x[2] is not None and not isinstance(x, Discontinuous))
    pieces = list(whole | dict.fromkeys((*piece, x[2]) for x in broken for piece in x.pieces))
    ranges = [touched(span) for span in pieces]
    learnt: list[TokenSpan] = []
    numbers, new_faults = {-1: -1}, []
    for k, parent in nest(pieces, ranges, number):
        numbers[k] = len(learnt)
        learnt.append(TokenSpan(*ranges[k], pieces[k][2], numbers[parent]))

    gold = [(touched(span)[0], (-1 - k, 0, span[2])) for k, span in enumerate(broken)]
    for k, (span, (first, end)) in enumerate(zip(pieces, ranges, strict=True)):
        fits = first < end and (starts[first], stops[end - 1]) == span[:2]
        if span in whole:
            gold.append((first, (first, end, span[2]) if fits else (-1 - len(gold), 0, span[2])))
        if k not in numbers or not fits:
            fault = "cut" if k in numbers else "blank" if first >= end else "cross"
            new_faults.append((fault, number, span))
    faults += sorted(new_faults, key=lambda fault: fault[2][:2])
    return _Text(text, tokens, learnt, gold, unknown)


def _crossings(text: _Text, cuts: list[int]) -> int:
    """Count the cuts, which are in order, that lie inside a span."""
    outermost = (span for span in text.learnt if span.parent < 0) if cuts else ()
    return sum(bisect.bisect_left(cuts, x.end) - bisect.bisect(cuts, x.first) for x in outermost)


def _wrapping(texts: list[_Text]) -> Wrapping:
    """Decide which line breaks are mere spaces in texts like these."""
    n_breaks = n_full = n_crossed = 0
    for text in texts:
        every = breaks(text.text, text.tokens, "line")
        kept = unwrapped(text.text, text.tokens, "full lines").lines
        full = sorted(set(every).difference(kept))
        n_breaks += len(every) - len(breaks(text.text, text.tokens, "paragraph"))
        n_full += len(full)
        n_crossed += _crossings(text, full)
    inner = sum(x.end - x.first - 1 for text in texts for x in text.learnt if x.parent < 0)
    expected = n_full * inner / max(sum(len(text.tokens.rows) for text in texts), 1)
    if n_full > _MANY_FULL * n_breaks and n_crossed < _RARELY_CROSSED * expected:
        return "none"
    return "full lines" if n_breaks - n_full > _FEW_SHORT * n_breaks else "all"


def _rules(texts: list[_Text], wrapping: Wrapping, tokenizer: Tokenizer | None) -> PassageRules:
    most = _MAX_CROSSING * sum(len(text.learnt) for text in texts)
    unit = next(
        unit
        for unit in UNITS
        if sum(_crossings(x, breaks(x.text, x.tokens, unit)) for x in texts) <= most
    )
    return PassageRules(unit, wrapping, tokenizer)


def _passages(text: _Text, rules: PassageRules) -> Iterator[tuple[Passage, list[Triple]]]:
    """Yield each passage with its part of `Corpus.gold`."""
    cuts = rules.cuts(text.text, text.tokens, (x[:2] for x in text.learnt if x.parent < 0))
    gold: list[list[Any]] = [[] for _ in cuts[1:]]
    for near, (first, end, label) in text.gold if cuts else ():
        k = min(bisect.bisect(cuts, near), len(gold)) - 1
        gold[k].append((first - cuts[k], end - cuts[k], label))
    for first, end in (span for span in text.unknown if span[0] < span[1]):
        for k in range(bisect.bisect(cuts, first) - 1, bisect.bisect_left(cuts, end)):
            gold[k].append((first - cuts[k], end - cuts[k], None))
    for (first, end), spans in zip(itertools.pairwise(cuts), gold, strict=True):
        yield Passage.of(text.text, text.tokens, first, end), spans
