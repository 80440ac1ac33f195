"""Texts with spans in JSON, as Prodigy, doccano and Label Studio export them."""

from collections.abc import Iterator
from typing import Any

from margent._data.checks import describe
from margent._data.spans import Span, is_offset
from margent._formats.json_records import Record
from margent._formats.texts.documents import Document, Mark

# Prodigy's, and then those of doccano's versions and of Label Studio's short export.
_SPAN_KEYS = ("spans", "label", "labels", "entities", "annotations")


def document_of(name: str, record: Record) -> Document:
    fields, place = record.fields, f"{name}, {record.unit} {record.number}"
    if isinstance(fields.get("data"), dict):
        return _label_studio(fields, place)
    text = fields.get("text", fields.get("data"))
    if not isinstance(text, str):
        raise ValueError(
            f"{place}: expected JSON with 'text' and its 'spans' or 'label', or 'tokens' and a "
            f"list of tags, or Label Studio's 'data'; got the keys {describe(list(fields))[5:]}"
        )
    if not _accepted(fields):
        return Document(text, None)
    given = [fields[key] for key in _SPAN_KEYS if fields.get(key) is not None]
    lists = [value for value in given if isinstance(value, list)]
    if given and not lists and "answer" not in fields:
        raise ValueError(f"{place}: expected a list of spans; got {describe(given[0])}")
    entries = lists[0] if isinstance(fields.get("spans"), list) else max(lists, key=len, default=[])
    marks = [mark for entry in entries if _accepted(entry) for mark in _marks(entry, place)]
    return Document(text, marks, from_browser="spans" not in fields)


def record_of(text: str, spans: list[Span]) -> dict[str, object]:
    """A text and its predicted spans, in Prodigy's form."""
    entries = [
        {"start": start, "end": stop, "label": label, "text": text[start:stop], "confidence": sure}
        for label, start, stop, sure in spans
    ]
    return {"text": text, "spans": entries}


def _accepted(entry: Any) -> bool:
    answer = entry.get("answer") if isinstance(entry, dict) else None
    return str(answer).strip().lower() not in ("reject", "ignore")


def _marks(entry: Any, place: str) -> Iterator[Mark]:
    start: Any = None
    stop: Any = None
    labels, quote = [], None
    if isinstance(entry, list) and len(entry) == 3:
        start, stop, *labels = entry
    elif isinstance(entry, dict):
        start, stop = (entry.get(key, entry.get(f"{key}_offset")) for key in ("start", "end"))
        labels, quote = entry.get("labels", [entry.get("label")]), entry.get("text")
    # A data frame turns whole numbers into floats.
    start, stop = (int(x) if type(x) is float and x.is_integer() else x for x in (start, stop))
    named = isinstance(labels, list) and all(type(x) in (str, int) and x != "" for x in labels)
    if not (is_offset(start) and is_offset(stop) and named and labels):
        raise ValueError(
            f"{place}: expected each span to have a start and an end, as whole numbers, and a "
            f"label; got {describe(entry)}"
        )
    for label in labels:
        yield Mark([(start, stop)], label, quote if isinstance(quote, str) else None, place)


def _label_studio(task: dict[str, Any], place: str) -> Document:
    """Of several annotations, the last that is ground truth counts, or else the last."""
    annotations = _objects(task.get("annotations", task.get("completions")), place)
    done = [own for own in annotations if not (own.get("was_cancelled") or own.get("skipped"))]
    chosen = ([own for own in done if own.get("ground_truth")] or done or [{}])[-1]
    results = _objects(chosen.get("result"), place)
    results = [own for own in results if _has_labels(own)]
    texts = {key: value for key, value in task["data"].items() if isinstance(value, str)}
    targets = {str(own.get("to_name")) for own in results}
    keys = [key for key in [*targets, "text"] if key in texts][:1] or list(texts)
    if len(keys) != 1 or len(targets) > 1:
        raise ValueError(
            f"{place}: expected one annotated text in 'data', under 'text' or the name of its Text "
            f"tag; got the keys {describe(list(texts))[5:]}"
        )
    marks = [mark for own in results for mark in _marks(own.get("value"), place)]
    return Document(texts[keys[0]], marks if done else None)


def _has_labels(result: dict[str, Any]) -> bool:
    """Other results are choices, comments or relations."""
    value = result.get("value")
    labelled = isinstance(value, dict) and any(key.endswith("labels") for key in value)
    return labelled or result.get("type") == "labels"


def _objects(value: Any, place: str) -> list[dict[str, Any]]:
    if value is not None and not (type(value) is list and all(type(x) is dict for x in value)):
        raise ValueError(
            f"{place}: expected a list of objects, as in Label Studio's JSON export; "
            f"got {describe(value)}"
        )
    return value or []
