"""The records of a file of JSON: one on each line, or all in one array."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from margent._data.checks import describe
from margent._data.limits import MAX_DOCUMENT
from margent._data.streams import TextStream

SUFFIXES = (".json", ".jsonl", ".ndjson")
_FIRST = 50  # This many records show what the rest are like.
_UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029]")
# An object, or an array of them; or spaCy's pairs of a text and an object.
_OPENING = re.compile(r'\s*(\[\s*)*("(\\.|[^"\\\n])*+"\s*,\s*)?\{\s*"[^"\n]*"\s*:')
_ONE_VALUE = re.compile(r'\s*(\[(?![ \t]*")|\{[ \t]*[\r\n])')


class JsonRecord(NamedTuple):
    """An object of JSON, or a row of a table by the names of its columns."""

    fields: dict[str, Any]
    number: int  # Of its line, or of its position in an array, from 1.
    unit: str = "line"
    fault: str | None = None  # Why it could not be read, if so.

    def place(self, name: str) -> str:
        return f"{name}, {self.unit} {self.number}"


def is_json(head: list[str], named: bool) -> bool:
    """Return whether the opening lines are JSON. Less will do if the file is ``named`` so."""
    filled = [line.strip() for line in itertools.islice(filter(str.strip, head), _FIRST)]
    if named and any(line.startswith(("[", "{", '"{')) for line in filled):
        return True
    opens = sum(_OPENING.match(line) is not None for line in filled)
    return 2 * opens > len(filled) or bool(_OPENING.match("\n".join(filled[:5])))


def first_records(stream: TextStream) -> list[dict[str, Any]]:
    """Return the first few objects that can be read. The stream stays unread."""
    text = stream.read(MAX_DOCUMENT) if _ONE_VALUE.match(stream.head(1)) else stream.head(1)
    objects: list[dict[str, Any]] = []
    at, decoder = 0, json.JSONDecoder()
    for _ in range(_FIRST):
        if (at := text.find("{", at)) < 0:
            break
        try:
            fields, at = decoder.raw_decode(text, at)
            objects.append(fields)
        except (ValueError, RecursionError):
            at = text.find("\n", at) + 1 or len(text)
    return objects


def records(stream: TextStream) -> Iterator[list[JsonRecord]]:
    """Yield the records as their lines arrive."""
    if _ONE_VALUE.match(stream.head(1)):
        yield _parse(stream.read(MAX_DOCUMENT), 1)
        return
    number = 1
    for group in stream.lines():
        yield [x for n, line in enumerate(group, number) if line.strip() for x in _parse(line, n)]
        number += len(group)


def json_line(value: object, indent: int | None = None) -> str:
    """Encode a line of JSON, escaping only what a terminal acts on or may end a line."""
    text = json.dumps(value, ensure_ascii=False, indent=indent, default=lambda x: x.item())
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text) + "\n"


def _parse(text: str, line: int) -> list[JsonRecord]:
    """Parse the record, or the array of records, in a text that starts on ``line``."""
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        fault = f"not valid JSON ({error.msg}, at character {error.colno})"
        if text.startswith('"{'):
            fault += ". A spreadsheet has put the line in quotes; use the tool's own export"
        return [JsonRecord({}, line + error.lineno - 1, fault=fault)]
    except (ValueError, RecursionError):
        return [JsonRecord({}, line, fault="the JSON nests too deeply, or has too long a number")]
    if isinstance(value, dict) and value.keys() == {"classes", "annotations"}:
        # Annotators for spaCy wrap its pairs so, and have null for a text that was skipped.
        value = [*filter(None, pairs)] if isinstance(pairs := value["annotations"], list) else value
    if isinstance(value, list) and not _is_pair(value) and line == 1:
        return [_record(each, number, "record") for number, each in enumerate(value, 1)]
    return [_record(value, line, "line")]


def _record(value: Any, number: int, unit: str) -> JsonRecord:
    if isinstance(value, dict):
        return JsonRecord(value, number, unit)
    if _is_pair(value):
        return JsonRecord({"text": value[0], **value[1]}, number, unit)
    hint = " Has a spreadsheet put it in quotes?" if isinstance(value, str) else ""
    return JsonRecord({}, number, unit, f"expected a JSON object; got {describe(value)}.{hint}")


def _is_pair(value: Any) -> bool:
    return isinstance(value, list) and [*map(type, value[:3])] == [str, dict]
