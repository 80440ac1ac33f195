"""The forms of a file of raw text: lines, JSON, a table, a zip archive or a brat folder."""

import ast
import contextlib
import itertools
import json
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from margent._data.limits import MAX_DOCUMENT
from margent._data.streams import TextStream
from margent._formats import json_records
from margent._formats.json_records import JsonRecord
from margent._formats.options import CSV, SPANS, TEXT, Kind, ReadingOptions
from margent._formats.table import Table
from margent._formats.texts import brat
from margent._formats.texts.documents import Document
from margent._formats.texts.exports import read_export
from margent._formats.texts.tools import entries_of, is_span

_LIST = re.compile(r"""\s*(\{\s*["']\w+["']\s*:\s*)?\[\s*[\[({\]]""")
_ROWS = 1_000  # This many rows of a table are tagged together.


class TextsFile(NamedTuple):
    """One pass over a file of raw texts, which come in groups as they arrive."""

    name: str
    format: str
    title: str  # How messages name the format.
    options: ReadingOptions
    groups: Iterable[list[Document]]
    kind: Kind = Kind.TEXTS

    def documents(self) -> Iterator[Document]:
        return itertools.chain.from_iterable(self.groups)

    def texts(self) -> Iterator[str]:
        return (document.text for document in self.documents())


def from_folder(name: str, options: ReadingOptions, labelled: bool) -> TextsFile:
    documents = brat.documents(name, options.encoding, labelled=labelled)
    return TextsFile(name, SPANS, "a brat folder", options, ([each] for each in documents))


def from_archive(name: str, options: ReadingOptions, labelled: bool) -> TextsFile:
    """Open doccano's download, which has a file of JSON lines for each member of the project."""

    def groups() -> Iterator[list[Document]]:
        try:
            with zipfile.ZipFile(name) as archive:
                visible = (x for x in archive.namelist() if not x.split("/")[-1].startswith("."))
                members = sorted(x for x in visible if x.lower().endswith(json_records.SUFFIXES))
                if not members:
                    raise ValueError(f"{name}: the zip archive has no file of JSON; unpack it")
                for member in members:
                    with archive.open(member) as file:
                        file.name = f"{name}/{member}"  # type: ignore[misc]
                        stream = TextStream(file, options.encoding, MAX_DOCUMENT)
                        yield from from_json(stream, options, labelled).groups
        except (zipfile.BadZipFile, RuntimeError) as error:
            raise ValueError(f"{name}: cannot open the zip archive ({error})") from None

    return TextsFile(name, SPANS, "a zip archive", options, groups())


def from_lines(stream: TextStream, options: ReadingOptions, labelled: bool) -> TextsFile:
    groups = ([*map(Document, group)] for group in stream.lines())
    return TextsFile(stream.name, TEXT, "plain text", options, groups)


def from_json(stream: TextStream, options: ReadingOptions, labelled: bool) -> TextsFile:
    groups = read_export(stream.name, json_records.records(stream), options, labelled=labelled)
    return TextsFile(stream.name, SPANS, "JSON", options, groups)


def from_table(stream: TextStream, options: ReadingOptions, labelled: bool) -> TextsFile:
    """Open a table whose rows are records, in which a cell may have a list of spans."""
    table = Table.of(stream, options.header)
    # Offsets count the spaces at the start of a text, unless the file has one after each comma.
    spaced = table.header is not None and f"{table.delimiter} " in table.header.text

    def records() -> Iterator[JsonRecord]:
        for row in table.records(skip_spaces=spaced):
            if any(row.cells):
                pairs = enumerate(zip(table.names, table.cells(row), strict=True))
                yield JsonRecord(
                    {n or str(j): _value(x) for j, (n, x) in pairs if n or x}, row.line
                )

    rows = records()
    parts = iter(lambda: list(itertools.islice(rows, _ROWS)), [])
    groups = read_export(stream.name, parts, options, labelled=labelled)
    return TextsFile(stream.name, CSV, "CSV", options, groups)


def has_spans(cells: Sequence[str]) -> bool:
    """Return whether a table's column has lists of spans."""
    return any(isinstance(value, list) and value for value in map(_value, cells))


def _value(cell: str) -> Any:
    """Parse a cell's list of spans, in JSON or as a data frame prints it; or return the cell."""
    for parse in (json.loads, ast.literal_eval) if _LIST.match(cell) else ():
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            value = parse(cell)
            entries = entries_of(value)
            if isinstance(value, list | dict) and (not entries or is_span(entries[0])):
                return entries
    return cell
