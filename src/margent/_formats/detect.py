"""The one decision on what a file is: its format, and whether it has tokens, a recording or texts.

A name that the user gives settles the format. Otherwise the file's name and first lines do.
"""

import collections
import functools
import os
import pkgutil
import re
from collections.abc import Collection

from margent._data.checks import check_choice
from margent._data.limits import MAX_DOCUMENT, MAX_LINE
from margent._data.streams import TextFile, TextStream, name_of, split_lines
from margent._formats import json_records, roles
from margent._formats.layout import Layout
from margent._formats.numerals import has_fraction, is_numeric
from margent._formats.options import (
    AUTO,
    COLUMNS,
    CSV,
    FORMATS,
    JSON_LINES,
    SPANS,
    TEXT,
    Kind,
    ReadingOptions,
)
from margent._formats.recordings import RecordingFile
from margent._formats.roles import Role, find_column, role_of
from margent._formats.sequences import SequenceFile
from margent._formats.table import HEAD, Table
from margent._formats.table_kind import is_prose, kind_of
from margent._formats.texts import files
from margent._formats.texts.files import TextsFile
from margent._formats.tokens.json_lines import has_tokens
from margent._formats.tokens.lines import LineFile

DataFile = SequenceFile | TextsFile

# A file is in columns if this share of its opening lines have one number of cells. It is not all of
# them, so that a column file with a faulty row gets an error and is not taken for text.
_ALIKE = 0.8
_LONGEST_HEADER = 100_000
_NOT_READ = {
    (".xlsx", ".xls", ".ods"): "a workbook. Save its sheet as CSV.",
    (".parquet", ".arrow", ".feather"): "a binary table. Save it as CSV or JSON lines.",
    (".docx", ".pdf"): "a document. Save it as plain text.",
    (".tar", ".tgz", ".bz2", ".xz", ".7z"): "packed by another tool than gzip. Unpack it.",
    (".spacy",): "spaCy's binary DocBin. Write each Doc's to_json() on a line of a .jsonl file.",
    (".ann",): "one of brat's files. Give the folder that it is in.",
}
_USES = {
    Kind.TOKENS: "margent.read_conll and ChainTagger",
    Kind.RECORDING: "ChainTagger(features='recording') and a data frame",
    Kind.TEXTS: "margent.read_spans and SpanTagger",
}


def open_data(
    source: TextFile,
    options: ReadingOptions,
    kinds: Collection[Kind] = tuple(Kind),
    trained: Layout | None = None,
    *,
    labelled: bool,
) -> DataFile:
    """Open a file that is to be of one of these kinds, and ``labelled`` or not.

    ``trained`` is the layout of a model, or of the first training file.
    """
    check_choice("format", options.format, [AUTO, SPANS, TEXT, *FORMATS])
    name = name_of(source)
    is_folder = isinstance(source, str | os.PathLike) and source != "-" and os.path.isdir(source)
    if is_folder or _has_suffix(name, (".zip",)):
        _require(name, Kind.TEXTS, kinds)
        return (files.from_folder if is_folder else files.from_archive)(name, options, labelled)
    for suffixes, what in _NOT_READ.items():
        if options.format == AUTO and _has_suffix(name, suffixes):
            raise ValueError(f"{name}: this is {what}")
    # All of a .json file may be on one line.
    max_line = MAX_DOCUMENT if _has_suffix(name, (".json",)) else MAX_LINE
    stream = TextStream(source, options.encoding, max_line)
    format, kind = _Detector(stream, options, set(kinds), trained, labelled).decide()
    _require(name, kind, kinds)
    if kind is Kind.TEXTS:
        read = {CSV: files.from_table, TEXT: files.from_lines}.get(format, files.from_json)
        return read(stream, options, labelled)
    reader = RecordingFile if kind is Kind.RECORDING else _reader(format)
    return reader(stream, format, options, trained, labelled)


def open_sequences(
    source: TextFile,
    options: ReadingOptions,
    kinds: Collection[Kind],
    trained: Layout | None = None,
    *,
    labelled: bool,
) -> SequenceFile:
    """Open a file of tokens or a recording."""
    file = open_data(source, options, kinds, trained, labelled=labelled)
    assert isinstance(file, SequenceFile)
    return file


def open_texts(source: TextFile, options: ReadingOptions, *, labelled: bool) -> TextsFile:
    """Open a file of raw text."""
    file = open_data(source, options, [Kind.TEXTS], labelled=labelled)
    assert isinstance(file, TextsFile)
    return file


class _Detector:
    """Detects a file's format and kind from its first lines, which stay unread."""

    def __init__(
        self,
        stream: TextStream,
        options: ReadingOptions,
        kinds: set[Kind],
        trained: Layout | None,
        labelled: bool,
    ) -> None:
        self.stream, self.options, self.kinds = stream, options, kinds
        self.trained, self.labelled = trained, labelled
        # A model answers a pipe as soon as it has a first token or text.
        wanted = HEAD if labelled or len(kinds) > 1 else 1
        self.head = split_lines(stream.head(wanted, _is_content))[: 5 * HEAD]
        self.content = list(filter(_is_content, self.head))

    def decide(self) -> tuple[str, Kind]:
        """Return the format, and the kind of data."""
        format, name = self.options.format, self.stream.name
        only_texts = self.kinds == {Kind.TEXTS} or format == SPANS
        if format == TEXT:
            return format, Kind.TEXTS
        if format == CSV or (format == AUTO and self.kinds == {Kind.RECORDING}):
            return CSV, self._kind_of_table()
        if format in FORMATS:
            return format, Kind.TOKENS
        if json_records.is_json(self.head, _has_suffix(name, json_records.SUFFIXES)):
            tokens = not only_texts and has_tokens(json_records.first_records(self.stream))
            return JSON_LINES, Kind.TOKENS if tokens else Kind.TEXTS
        if only_texts:
            if (
                _has_suffix(name, (".csv", ".tsv"))
                or self._is_declared_table()
                or self._has_names()
            ):
                return CSV, Kind.TEXTS
            return JSON_LINES if self.labelled or format == SPANS else TEXT, Kind.TEXTS
        if detected := next((x for x in FORMATS if _has_suffix(name, _reader(x).suffixes)), None):
            return detected, Kind.TOKENS
        first = next(iter(self.content), "")
        detected = next((x for x in FORMATS if _reader(x).recognises(first, self.head)), None)
        if not detected and (self._is_declared_table() or self._looks_like_table()):
            return CSV, self._kind_of_table()
        if Kind.TEXTS in self.kinds and not self.labelled and not self._is_in_columns():
            return TEXT, Kind.TEXTS
        return detected or COLUMNS, Kind.TOKENS

    @functools.cached_property
    def _table(self) -> Table:
        """The file as it would be if it were a table."""
        return Table(self.stream, self.options.header)

    def _kind_of_table(self) -> Kind:
        as_trained = self.trained and self.trained.format == CSV and len(self.kinds) == 1
        if as_trained or self.kinds == {Kind.TEXTS}:
            return next(iter(self.kinds))
        return kind_of(self._table, self.options, self.kinds, self.labelled)

    def _is_declared_table(self) -> bool:
        """Return whether the user's options or the header's names say that the file is a table."""
        options, trained = self.options, self.trained
        if options.header is not None or options.sequence is not None:
            return True
        if max(map(len, self.head[:2]), default=0) > _LONGEST_HEADER:
            return False
        table = self._table
        asked = [*(options.columns or (trained.columns if trained else ())), options.label]
        present = (find_column(table.names, 0, x) is not None for x in asked if isinstance(x, str))
        return table.header is not None and (roles.is_header(table.names) or any(present))

    def _has_names(self) -> bool:
        """Return whether the first line is a header such as id,title,body, unlike any prose."""
        first = next(iter(self.content), "")[:_LONGEST_HEADER]
        names = re.split("[,;\t]", first)
        return len(names) > 1 and all(map(str.isidentifier, names)) and any(map(role_of, names))

    def _looks_like_table(self) -> bool:
        """Return whether the values show a table, where the names do not."""
        named_csv = _has_suffix(self.stream.name, (".csv",))
        if max(map(len, self.head), default=0) > 10 * _LONGEST_HEADER:
            return named_csv
        table = self._table
        if table.delimiter in ",;":
            return self._has_commas(table, named_csv)
        if all(re.match(r'".*"\s*$', line) for line in self.content):
            return True  # A spreadsheet has quoted every cell.
        if table.delimiter == "\t":
            may_have_texts = Kind.TEXTS in self.kinds and not self.labelled
            if may_have_texts and any(map(is_prose, table.sample)):
                return True
            numbered = roles.numbers_stretches("0", table.sample[0]) and is_numeric(table.sample[0])
            words = table.width > 2 and not is_numeric(table.sample[1])
            if numbered and words and not (table.has_breaks or self._expects_lines):
                return True
        return self._has_measurements(table)

    @property
    def _expects_lines(self) -> bool:
        return self.trained is not None and self.trained.format != CSV

    def _has_commas(self, table: Table, named_csv: bool) -> bool:
        """Return whether commas or semicolons are separators, and not part of a column's cells."""
        known = table.header is not None and any(map(role_of, filter(None, table.names)))
        if table.width == 1:
            return (named_csv and known) or self._has_measurements(table)
        numeric = any(map(is_numeric, table.sample))
        widths = [len(line.split()) for line in self.content]
        if named_csv:
            return numeric or known or min(widths, default=1) == 1
        padded = any(f"{table.delimiter} " in line for line in self.content[:1])
        explained = table.header or padded or any(map(roles.are_dates, table.sample))
        in_columns = len(set(widths)) == 1 and 1 not in widths and not explained
        if in_columns or self._expects_lines:
            return False
        return numeric or known or 2 * widths.count(1) > len(widths)

    def _has_measurements(self, table: Table) -> bool:
        """Return whether a file split by tabs or spaces is a recording, not columns of tokens."""
        numeric = [is_numeric(cells) for cells in table.sample]
        if Kind.RECORDING not in self.kinds or not any(numeric[:-1] if self.labelled else numeric):
            return False
        if table.header is None:
            column_roles = [table.sample_role(j) for j in range(table.width)]
            if Role.TEXT in column_roles[:-1] and Role.TIME not in column_roles:
                return False
            # Whole numbers in sentences are codes for words.
            coded = table.has_breaks and not any(map(has_fraction, table.sample))
            if coded and (self.labelled or not all(numeric)):
                return False
        return self._kind_of_table() is Kind.RECORDING

    def _is_in_columns(self) -> bool:
        lines = [line for line in self.content if not LineFile.ends_sentence(line)]
        cells = (line.rstrip().split("\t" if "\t" in line.strip() else None) for line in lines)
        widths = collections.Counter(map(len, cells))
        has_documents = len(lines) < len(self.content)
        return has_documents or (len(lines) > 1 and max(widths.values()) >= _ALIKE * len(lines))


def _require(name: str, kind: Kind, kinds: Collection[Kind]) -> None:
    if kind not in kinds:
        raise ValueError(
            f"{name}: expected {' or '.join(each.title for each in kinds)}; it has {kind.title}. "
            f"That is for a model trained on such a file, or in Python for {_USES[kind]}."
        )


def _reader(format: str) -> type[SequenceFile]:
    reader: type[SequenceFile] = pkgutil.resolve_name(FORMATS[format])
    return reader


def _has_suffix(name: str, suffixes: tuple[str, ...]) -> bool:
    return name.lower().removesuffix(".gz").endswith(suffixes)


def _is_content(line: str) -> bool:
    """Return whether a line is neither blank nor perhaps a comment."""
    return bool(line.strip(" \t")) and not line.startswith("#")
