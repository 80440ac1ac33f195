"""The documents of a file of raw text, in each of its forms."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from margent._data.streams import TextStream
from margent._formats import json_records
from margent._formats.options import CSV, SPANS, TEXT, Kind, ReadingOptions
from margent._formats.roles import role_of
from margent._formats.table import Table
from margent._formats.texts import brat
from margent._formats.texts.documents import Document
from margent._formats.texts.exports import document_of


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


def from_folder(name: str, options: ReadingOptions) -> TextsFile:
    return TextsFile(
        name, SPANS, "brat", options, ([x] for x in brat.documents(name, options.encoding))
    )


def from_lines(stream: TextStream, options: ReadingOptions) -> TextsFile:
    groups = ([Document(line, None) for line in group] for group in stream.lines())
    return TextsFile(stream.name, TEXT, "plain text", options, groups)


def from_json(stream: TextStream, options: ReadingOptions) -> TextsFile:
    def placed(record: json_records.Record) -> Document:
        place = f"{stream.name}, {record.unit} {record.number}"
        return document_of(stream.name, record)._replace(place=place)

    groups = ([*map(placed, group)] for group in json_records.records(stream))
    return TextsFile(stream.name, SPANS, "JSON", options, groups)


def from_table(table: Table, options: ReadingOptions) -> TextsFile:
    sizes = [sum(map(len, set(cells))) for cells in table.sample]
    named = [j for j, name in enumerate(table.names) if role_of(name) == "text"]
    column = named[0] if named else sizes.index(max(sizes))
    rows = (table.cells(record) for record in table.records() if any(record.cells))
    return TextsFile(
        table.name, CSV, "CSV", options, ([Document(row[column], None)] for row in rows)
    )
