"""Label Studio's exports."""

import contextlib
import re
from collections.abc import Hashable
from typing import Any, ClassVar

from margent._data.checks import describe
from margent._formats.texts.documents import Mark
from margent._formats.texts.tools import BadRecord, Export, Fields, entries_of, entry_marks, is_span

_ADDRESS = re.compile(r"(https?://|s3://|gs://|azure-blob://|/data/)\S+")


class LabelStudioShort(Export):
    """JSON-MIN and CSV: a record for each annotation, with regions under their tags' names."""

    title = "Label Studio's export"
    bookkeeping: ClassVar[tuple[str, ...]] = (
        *("annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement"),
    )

    @staticmethod
    def recognises(fields: Fields) -> bool:
        return fields.keys() >= {"annotation_id", "annotator", "lead_time"}

    def marks(self, fields: Fields, place: str) -> list[Mark] | None:
        if fields.get("annotation_id") in (None, ""):
            return None
        # Spans that came with the imported data have a label, where its regions have labels.
        entries = (x for value in fields.values() for x in entries_of(value) if isinstance(x, dict))
        return _regions([x for x in entries if not x.keys() & {"label", "type"}], place)

    def is_silent(self, fields: Fields) -> bool:
        return False

    def identity(self, fields: Fields) -> tuple[Hashable, float | None]:
        number = str(fields.get("annotation_id")).removesuffix(".0")
        return (LabelStudioShort, str(fields.get("id"))), int(
            number[:18]
        ) if number.isdecimal() else 0

    def check_text(self, text: str, marks: list[Mark] | None) -> None:
        if _ADDRESS.fullmatch(text) and not any(x.quote and x.quote in text for x in marks or ()):
            raise BadRecord(
                f"the export has the address {text[:80]!r} and not its text, since the task was "
                "imported as a file. Put each file's text in place of its address."
            )


class LabelStudio(LabelStudioShort):
    """The full JSON, with a record for each task."""

    bookkeeping = ("annotations", "completions", "drafts")

    def __init__(self, records: list[Fields]) -> None:
        super().__init__([])
        # The Text tag is usually named after its column.
        for fields in records[:100]:
            with contextlib.suppress(BadRecord):
                tags = (str(result.get("to_name")) for result in _results(fields) or ())
                self.text_names = tuple(dict.fromkeys([*tags, *self.text_names]))

    @staticmethod
    def recognises(fields: Fields) -> bool:
        annotated = "annotations" in fields or "completions" in fields
        return isinstance(fields.get("data"), dict) and (annotated or "text" not in fields)

    def texts(self, fields: Fields) -> Fields:
        return data if isinstance(data := fields.get("data"), dict) else {}

    def marks(self, fields: Fields, place: str) -> list[Mark] | None:
        if (results := _results(fields)) is None:
            return None
        if not (results := [x for x in results if isinstance(x.get("value"), dict)]):
            return []
        if len({str(x.get("to_name")) for x in results if "labels" in x["value"]}) > 1:
            raise BadRecord("expected one annotated text in 'data', and its regions are in several")
        return _regions([result["value"] for result in results], place)

    def identity(self, fields: Fields) -> tuple[Hashable, float | None]:
        return None, None


def _regions(values: list[Fields], place: str) -> list[Mark]:
    """Return the marks among Label Studio's results, skipping choices, comments and relations.

    A taxonomy is a region's label only if nothing else is.
    """
    regions = [value for value in values if is_span(value)]
    if any("labels" not in region for region in regions):
        labelled = {_extent(region) for region in regions if region.get("labels")}
        regions = [x for x in regions if "labels" in x or _extent(x) not in labelled]
    return [mark for region in regions for mark in entry_marks(region, place)]


def _extent(region: Fields) -> str:
    return f"{region.get('start')} {region.get('end')}"


def _results(task: Fields) -> list[Fields] | None:
    """Return the results of a task's last ground truth, or else its newest annotation, if any."""
    annotations = _objects(task.get("annotations", task.get("completions")))
    done = [x for x in annotations if not (x.get("was_cancelled") or x.get("skipped"))]
    if len(done) > 1:
        done.sort(key=lambda x: (bool(x.get("ground_truth")), type(x.get("id")) is int and x["id"]))
    return _objects(done[-1].get("result")) if done else None


def _objects(value: Any) -> list[Fields]:
    if value is None or (type(value) is list and all(type(x) is dict for x in value)):
        return value or []
    raise BadRecord(
        f"expected a list of objects, as in Label Studio's JSON export; got {describe(value)}"
    )
