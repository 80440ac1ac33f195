"""Where a record has its spans: in general, and in the exports of Prodigy and doccano."""

import re
from collections.abc import Hashable, Iterator
from typing import Any, ClassVar, TypeAlias

from margent._data.checks import describe
from margent._data.spans import is_offset
from margent._formats.texts.documents import Mark

Fields: TypeAlias = dict[str, Any]
_USUAL_KEYS = ("spans", "label", "labels", "entities", "ents", "annotations")
_NOT_SPANS = ("tokens", "sents", "sentences", "noun_chunks")


class BadRecord(ValueError):
    """Why a record cannot be read. Whoever catches it knows where that is."""


class Export:
    """Texts with lists of spans under any keys, as spaCy, ``margent tag`` and scripts write them.

    It is made once for a file, from its first records. Each subclass follows one tool's own source.
    """

    title: ClassVar[str] = "JSON"
    unit: ClassVar[str] = "characters"
    # What the tool says about an annotation, which must not go with a model's spans.
    bookkeeping: ClassVar[tuple[str, ...]] = ()
    text_names: tuple[str, ...] = ("text", "data", "content", "body", "sentence")

    def __init__(self, records: list[Fields]) -> None:
        # The keys under which the file has had a list of spans so far.
        self.span_keys = {key for x in records for key in _USUAL_KEYS if x.get(key) == []}
        for fields in records:
            self.keys_with_spans(fields)
        # With no better key, an error will say what is wrong with the usual one.
        usual = [key for key in _USUAL_KEYS if any(x.get(key) is not None for x in records)]
        self._last_resort = [] if self.span_keys else usual

    def keys_with_spans(self, fields: Fields) -> list[str]:
        """Return the keys that have spans in this record, or had in an earlier one."""
        for key, value in fields.items():
            entries = [] if type(value) is str or key in _NOT_SPANS else entries_of(value)
            if entries and is_span(entries[0]):
                self.span_keys.add(key)
        return [key for key in fields if key in self.span_keys]

    @staticmethod
    def recognises(fields: Fields) -> bool:
        return True

    def texts(self, fields: Fields) -> Fields:
        """Return the fields that may hold the text."""
        return fields

    def marks(self, fields: Fields, place: str) -> list[Mark] | None:
        """Return the record's spans; or None, if it was rejected, skipped or never annotated."""
        keys = self.keys_with_spans(fields) or ([] if self.span_keys else self._last_resort)
        keys = [key for key in keys if fields.get(key) not in (None, "")]
        # A tool hands back the guesses that it was given, beside a person's own labels.
        manual = [key for key in keys if not _are_guesses(key, fields[key])] or keys
        marks = [mark for key in manual for mark in marks_of(fields[key], place)]
        return marks if keys and _accepted(fields) else None

    def is_silent(self, fields: Fields) -> bool:
        """Return whether a record that has no marks does not say why."""
        return _accepted(fields)

    def identity(self, fields: Fields) -> tuple[Hashable, float | None]:
        """Return the ``key`` and ``rank`` of the record's `Document`."""
        return None, None

    def check_text(self, text: str, marks: list[Mark] | None) -> None:
        """Raise if the text is not what was annotated."""


class Prodigy(Export):
    """Prodigy's export, with a record for each pass over a text. Their spans are joined."""

    title, bookkeeping = "Prodigy's export", ("answer",)

    @staticmethod
    def recognises(fields: Fields) -> bool:
        return str(fields.get("answer")).strip().lower() in ("accept", "reject", "ignore")

    def marks(self, fields: Fields, place: str) -> list[Mark] | None:
        if not self.recognises(fields):
            return super().marks(fields, place)
        return marks_of(fields.get("spans") or [], place) if _accepted(fields) else None

    def identity(self, fields: Fields) -> tuple[Hashable, float | None]:
        return (Prodigy, str(fields["_input_hash"])) if "_input_hash" in fields else None, None


class Doccano(Export):
    """doccano's export, with every text once for each member, without spans if they skipped it."""

    title, unit = "doccano's export", "utf-16"

    @staticmethod
    def recognises(fields: Fields) -> bool:
        exported = "Comments" in fields or fields.keys() >= {"entities", "relations"}
        return exported and isinstance(fields.get(Doccano._key(fields)), list)

    @staticmethod
    def _key(fields: Fields) -> str:
        """Return the spans' key, which relations or intents change. Others are from the import."""
        return (
            "entities"
            if "entities" in fields and fields.keys() & {"relations", "cats"}
            else "label"
        )

    def marks(self, fields: Fields, place: str) -> list[Mark] | None:
        entries = fields.get(self._key(fields))
        return None if entries is None else marks_of(entries, place)

    def identity(self, fields: Fields) -> tuple[Hashable, float | None]:
        key = (Doccano, str(fields["id"])) if "id" in fields else None
        return key, bool(fields.get(self._key(fields)))


def is_span(entry: Any) -> bool:
    """Return whether a list's entry is meant as a span. A token or a sentence has no label."""
    if isinstance(entry, dict):
        placed = "start" in entry or "start_offset" in entry
        return placed and any(
            key in ("label", "type", "taxonomy") or str(key).endswith("labels") for key in entry
        )
    shape = [is_offset(_whole(x)) for x in entry[:4]] if type(entry) in (list, tuple) else []
    return shape[:2] == [True, True] and len(shape) == 3 and type(entry[2]) is str


def marks_of(value: Any, place: str) -> list[Mark]:
    """Return the marks of a list of spans, less any that were rejected."""
    if not isinstance(value, list | dict) or (value and not entries_of(value)):
        raise BadRecord(f"expected a list of spans; got {describe(value)}")
    return [
        mark
        for entry in entries_of(value)
        if _accepted(entry)
        for mark in entry_marks(entry, place)
    ]


def entry_marks(entry: Any, place: str) -> Iterator[Mark]:
    """Yield a mark for each label of one span."""
    start: Any = None
    stop: Any = None
    labels, quote = None, None
    if isinstance(entry, list | tuple) and len(entry) == 3:
        start, stop, *labels = entry
    elif isinstance(entry, dict):
        start, stop = (entry.get(key, entry.get(f"{key}_offset")) for key in ("start", "end"))
        labels, quote = (
            entry.get("labels", [entry.get("label", entry.get("type"))]),
            entry.get("text"),
        )
        if "taxonomy" in entry and "labels" not in entry:
            labels = [
                "/".join(map(str, entries_of(path))) for path in entries_of(entry["taxonomy"])
            ]
        if isinstance(start, str) and "startOffset" in entry:
            raise BadRecord(
                "its regions are in HTML or in paragraphs, so their offsets are not those of a "
                "plain text. Annotate in Label Studio's Text tag."
            )
    start, stop = _whole(start), _whole(stop)
    named = isinstance(labels, list) and all(type(x) in (str, int) and x != "" for x in labels)
    if not (is_offset(start) and is_offset(stop) and named):
        raise BadRecord(
            "expected each span to have a start and an end, as whole numbers, and a label; "
            f"got {describe(entry)}"
        )
    for label in labels or [None]:
        yield Mark([(start, stop)], label, quote if isinstance(quote, str) else None, place)


def entries_of(value: Any) -> list[Any]:
    """Return the entries of a list; or of an object of lists, as spaCy stores span groups."""
    if isinstance(value, dict) and all(isinstance(group, list) for group in value.values()):
        return [entry for group in value.values() for entry in group]
    return value if isinstance(value, list) else []


def _whole(offset: Any) -> Any:
    """Restore an integer that a data frame made a float, or a spreadsheet made text."""
    if type(offset) is str and offset.isdecimal() and len(offset) < 19:
        return int(offset)
    return int(offset) if type(offset) is float and offset.is_integer() else offset


def _accepted(entry: Any) -> bool:
    answer = entry.get("answer") if isinstance(entry, dict) else None
    return answer is None or str(answer).strip().lower() not in ("reject", "ignore")


def _are_guesses(key: str, value: Any) -> bool:
    scored = (isinstance(entry, dict) and "confidence" in entry for entry in entries_of(value))
    return bool(re.match(r"pred(icted|ictions?)?(_|$)", key.lower())) or any(scored)
