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
_FIRST = 50
_BREAKS = re.compile("[\x85\u2028\u2029]")
_OPENING = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')


class Record(NamedTuple):
    fields: dict[str, Any]
    number: int  # Of its line, or of its place in an array, from 1.
    unit: str


def is_json(head: list[str], named: bool) -> bool:
    """Whether the opening lines are those of JSON. Less will do if the file is ``named`` so."""
    filled = [line.strip() for line in itertools.islice(filter(str.strip, head), 20)]
    if named and any(line.startswith(("[", "{", '"{')) for line in filled):
        return True
    return bool(_OPENING.match("\n".join(line[:1000] for line in filled[:3])))


def first_records(stream: TextStream) -> list[dict[str, Any]]:
    """The first few objects that can be read. The stream stays unread."""
    text = stream.read(MAX_DOCUMENT) if _is_one_value(stream) else stream.head(1)
    found: list[dict[str, Any]] = []
    at, decoder = 0, json.JSONDecoder()
    for _ in range(_FIRST):
        if (at := text.find("{", at)) < 0:
            break
        try:
            fields, at = decoder.raw_decode(text, at)
            found.append(fields)
        except (ValueError, RecursionError):
            at = text.find("\n", at) + 1 or len(text)
    return found


def records(stream: TextStream) -> Iterator[list[Record]]:
    """Yield the records as their lines arrive."""
    name, number = stream.name, 1
    if _is_one_value(stream):
        whole = _parse(name, stream.read(MAX_DOCUMENT), 1)
        listed = enumerate(whole if isinstance(whole, list) else [whole], 1)
        yield [_record(name, value, n, "record") for n, value in listed]
        return
    for group in stream.lines():
        filled = [(n, line) for n, line in enumerate(group, number) if line.strip()]
        yield [_record(name, _parse(name, line, n), n, "line") for n, line in filled]
        number += len(group)


def json_line(value: object, indent: int | None = None) -> str:
    """Text is written as itself, apart from what some readers take for the end of a line."""
    text = json.dumps(value, ensure_ascii=False, indent=indent, default=lambda x: x.item())
    return _BREAKS.sub(lambda match: f"\\u{ord(match[0]):04x}", text) + "\n"


def _is_one_value(stream: TextStream) -> bool:
    """Whether the file is an array or an indented object, as opposed to a record on each line."""
    return bool(re.match(r"\s*(\[|\{[ \t]*[\r\n])", stream.head(1)))


def _parse(name: str, text: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        quoted = text.startswith('"{')
        hint = ". A spreadsheet has put the line in quotes; use the tool's own export" * quoted
        raise ValueError(
            f"{name}, line {first_line + error.lineno - 1}: not valid JSON ({error.msg}, at "
            f"character {error.colno}){hint}"
        ) from None
    except (ValueError, RecursionError):
        raise ValueError(
            f"{name}, line {first_line}: the JSON nests too deeply, or has too long a number"
        ) from None


def _record(name: str, value: Any, number: int, unit: str) -> Record:
    if not isinstance(value, dict):
        hint = " Has a spreadsheet put it in quotes?" if isinstance(value, str) else ""
        raise ValueError(
            f"{name}, {unit} {number}: expected a JSON object; got {describe(value)}.{hint}"
        )
    return Record(value, number, unit)
