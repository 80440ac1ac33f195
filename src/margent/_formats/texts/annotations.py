"""From the documents of some files to checked samples: one for each text that was annotated."""

import collections
import re
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from margent._data.checks import check_choice, warn
from margent._data.spans import Discontinuous, Triple, excerpt, range_fault
from margent._formats.faults import Faults
from margent._formats.options import OFFSETS
from margent._formats.sequences import Sample
from margent._formats.texts.documents import Document, Mark
from margent._formats.texts.files import TextsFile
from margent._formats.texts.offsets import choose_unit, in_characters
from margent._native.collector import collector_paused

_REACH = 1_000  # How many characters from its offsets a quote is looked for.
_MOVED = "were moved to the text that they quote, which their offsets missed"
_EMPTY = "have no label or no text, and were left out"
_BROKEN = "are discontinuous. Each is learnt as its pieces, and scored as one span"


class Annotations(NamedTuple):
    """The merged samples of some files, and the number of records left out."""

    samples: list[Sample]
    left_out: int  # The records that were rejected, skipped or never annotated.


@collector_paused()
def read_annotations(files: Iterable[TextsFile]) -> Annotations:
    """Read and check the files, merging all annotations of one text into one sample."""
    merged: dict[Hashable, tuple[Document, list[Triple]]] = {}
    left_out = 0
    for file in files:
        every = list(file.documents())
        documents = [document for document in every if document.marks is not None]
        left_out += len(every) - len(documents)
        if not documents:
            why = f": all {len(every):,} were rejected, skipped or never annotated" if every else ""
            raise ValueError(f"{file.name}: there are no annotated texts in it{why}")
        for document, spans in _checked(documents, file.options.offsets):
            key = len(merged) if document.key is None else (document.key, document.text)
            earlier, before = merged.get(key, (document, []))
            if earlier.rank is None or document.rank is None:
                merged[key] = earlier, list(dict.fromkeys([*before, *spans]))
            elif document.rank >= earlier.rank:
                merged[key] = document, spans
    samples = [Sample(doc.text, spans, None, doc.place_of) for doc, spans in merged.values()]
    return Annotations(samples, left_out)


def _checked(
    documents: list[Document], offsets: str | None
) -> Iterator[tuple[Document, list[Triple]]]:
    """Yield each document with its spans, none of which covers other text than it quotes."""
    unit = choose_unit(documents, offsets and check_choice("offsets", offsets, OFFSETS))
    faults, notes = Faults("spans"), collections.defaultdict[str, list[str]](list)
    for document in documents:
        text, spans = document.text, []
        for given in in_characters(document, unit):
            mark = _at_its_quote(text, given) if given.misquotes(text) else given
            if mark is None:
                quote, covered = excerpt(given.quote or ""), excerpt(given.covered(text))
                faults.add(f"{given.place}: a span quotes {quote}, but its offsets give {covered}")
            elif outside := [x for x in mark.pieces if not 0 <= x[0] <= x[1] <= len(text)]:
                faults.add(f"{mark.place}: {range_fault(text, (*outside[0], mark.label))}")
            else:
                faults.passed()
                if span := _span(text, mark):
                    spans.append(span)
                if type(span) is not tuple or mark is not given:
                    note = _MOVED if type(span) is tuple else _BROKEN if span else _EMPTY
                    notes[note].append(f"{mark.place}, {excerpt(mark.covered(text))}")
        yield document, spans
    faults.settle()
    for note, places in notes.items():
        warn(f"{len(places):,} span(s) {note}. The first is at {places[0]}.")


def _at_its_quote(text: str, mark: Mark) -> Mark | None:
    """Move the mark to the nearest occurrence of its quote, if no other is almost as near."""
    (start, _), *more = mark.pieces
    words = (mark.quote or "").replace("\\n", " ").split()
    if more or not words:
        return None
    low = max(start - _REACH, 0)
    near = text[low : start + _REACH + len(mark.quote or "")]
    matches = re.finditer(r"\s+".join(map(re.escape, words)), near)
    hits = sorted((abs(low + x.start() - start), low + x.start(), low + x.end()) for x in matches)
    if not hits or (hits[1:] and hits[1][0] < 2 * hits[0][0]):
        return None
    return mark._replace(pieces=[hits[0][1:]])


def _span(text: str, mark: Mark) -> Triple | None:
    """Trim white space from a mark, and join the pieces that have only that between them."""
    (start, stop), *more = mark.pieces
    if not more and start < stop and not (text[start].isspace() or text[stop - 1].isspace()):
        return None if mark.label is None else (start, stop, mark.label)  # As most are.
    pieces: list[tuple[int, int]] = []
    for start, stop in sorted(mark.pieces):
        covered = text[start:stop]
        start, stop = stop - len(covered.lstrip()), start + len(covered.rstrip())
        if start >= stop:
            continue
        if pieces and not text[pieces[-1][1] : start].strip():
            pieces[-1] = (pieces[-1][0], max(stop, pieces[-1][1]))
        else:
            pieces.append((start, stop))
    if mark.label is None or not pieces:
        return None
    return Discontinuous(pieces, mark.label) if pieces[1:] else (*pieces[0], mark.label)
