"""CSV and its relatives as people save them: the separator, titles, the header, and writing."""

import collections
import contextlib
import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from margent._data.entity_tags import are_entity_tags
from margent._data.streams import TextStream
from margent._formats import roles
from margent._formats.numerals import is_missing, is_number, parse
from margent._formats.roles import Role, is_header, role_of

# This many lines or rows show what a table is like, and the header is among the first few.
HEAD, _TITLES = 400, 20
# A tie goes to the earlier: a file with semicolons may have commas in its numbers too.
_DELIMITERS = ("\t", ";", ",", "|", " ")
# Fewer rows than this cannot show whether the first is like the others.
_MIN_ROWS = 10
_OPEN, _QUOTED = re.compile(r'"(?:[^"]|"")*+'), re.compile(r'"(?:[^"]|"")*+"')
# What a spreadsheet would run. An apostrophe before it keeps it text.
_FORMULA = re.compile(r"'*\s*[-+=@].", re.DOTALL)


class TableRow(NamedTuple):
    """A parsed row, with its text and the number of its first line."""

    cells: list[str]  # Empty for a blank line.
    text: str  # Without its last line's ending. A quoted cell may have others.
    line: int


class Table:
    """A table under any titles and an optional header, as its first rows show it to be.

    Any file can be looked at in this way. What is wrong with it is raised only by `records`.

    Attributes
    ----------
    names : list of str
        The header's names, or else the columns' numbers.
    header : TableRow or None
    preamble : list of TableRow
        All that is above the data: titles, the header and units.
    sample : list of sequences of str
        Each column's first cells.
    has_breaks, double_spaced : bool
        Whether there are blank lines among those: here and there, or from doubled line endings.
    """

    def __init__(self, stream: TextStream, header: bool | None) -> None:
        """Inspect the first rows. ``header`` says whether the first full row is the header."""
        self._stream, self.name = stream, stream.name
        lines = list(itertools.islice(io.StringIO(stream.head(1), newline=""), 5 * HEAD))
        self.delimiter, self.width = _delimiter_of(lines)
        self._fault: str | None = None
        records: list[TableRow] = []
        with contextlib.suppress(ValueError):
            records += itertools.islice(self._parse(lines, skip_spaces=True), HEAD)
        rows = [record for record in records if record.cells]
        top, first = self._find_header([row.cells for row in rows], header)
        self.header = None if top is None else rows[top]
        data = [row.cells for row in rows[first:] if len(row.cells) == self.width]
        self.sample: list[Sequence[str]] = list(zip(*data, strict=True)) or [()] * self.width
        self.names = self._names()
        start = records.index(rows[first]) if first < len(rows) else len(records)
        self.preamble = records[:start]
        filled = (any(record.cells) for record in records[start:])
        stretches = [len(list(run)) for full, run in itertools.groupby(filled) if full]
        self.double_spaced = len(stretches) > 2 and max(stretches) == 1
        self.has_breaks = len(stretches) > 1 and not self.double_spaced

    @classmethod
    def of(cls, stream: TextStream, header: bool | None) -> Self:
        """Wait for enough lines to show what the table is like."""
        stream.head(HEAD)
        return cls(stream, header)

    def records(self, *, skip_spaces: bool = True) -> Iterator[TableRow]:
        """Yield the rows of data. A header that is repeated counts as a blank line."""
        if self._fault:
            raise ValueError(self._fault)
        lines = itertools.chain.from_iterable(io.StringIO(x, newline="") for x in self._stream)
        records = self._parse(lines, skip_spaces=skip_spaces)
        header = self.header and self.header.text
        for record in itertools.islice(records, len(self.preamble), None):
            yield record._replace(cells=[]) if record.text == header else record

    def cells(self, record: TableRow) -> list[str]:
        """Return a cell for each column, dropping extra empty ones and filling unnamed ones."""
        cells, width = record.cells, self.width
        if len(cells) == width:
            return cells
        if any(cells[width:]) or any(self.names[len(cells) :]):
            raise ValueError(
                f"{self.name}, line {record.line}: expected {width} cell(s) separated by "
                f"{self.delimiter!r}, as in most rows; got {len(cells)}"
            )
        return [*cells[:width], *[""] * (width - len(cells))]

    def sample_role(self, column: int) -> Role:
        """Infer a column's role from its first cells."""
        cells = self.sample[column]
        try:
            return roles.column_role(
                self.names[column],
                cells,
                lambda: parse(cells, str, semicolons=self.delimiter == ";", commas=False),
                np.array([len(cells)]),
            )
        except ValueError:
            return Role.NUMBER  # Reading it in earnest will say what is wrong.

    def aligned(self, record: TableRow) -> str:
        """Return a row's text, padded or cut to the table's width so that a cell can follow."""
        if not (extra := len(record.cells) - self.width):
            return record.text
        if extra < 0:
            return record.text + self.delimiter * -extra
        return record.text.rsplit(self.delimiter, extra)[0]

    def header_with(self, name: str) -> str:
        """Return the header's text with one more name, which gets a number if it is taken."""
        assert self.header is not None
        # Only the count of the cells matters, and it must be of those that head a column.
        header = self.header._replace(cells=[""] * (len(self.header.cells) + self._header_shift))
        return self.aligned(header) + self.delimiter + new_name(name, self.names)

    def cell(self, value: str) -> str:
        """Return a new cell for the end of a row, with its separator."""
        text = inert(value)
        plain = not set(text) & {*'"\r\n,;', self.delimiter}
        return self.delimiter + (text if plain else '"{}"'.format(text.replace('"', '""')))

    def _parse(self, lines: Iterable[str], *, skip_spaces: bool) -> Iterator[TableRow]:
        delimiter, number = self.delimiter, 1
        taken: list[str] = []

        def feed() -> Iterator[str]:
            for line, following in itertools.pairwise(itertools.chain(lines, [""])):
                taken.append(line)
                if delimiter == " ":
                    line = line.strip(" \r\n") + "\n"
                yield self._escaped(line, following) if '"' in line and len(taken) == 1 else line

        spaces = skip_spaces or delimiter == " "
        reader = csv.reader(feed(), delimiter=delimiter, skipinitialspace=spaces, strict=True)
        try:
            for cells in reader:
                text = "".join(taken).rstrip("\r\n")
                yield TableRow(cells if len(cells) > 1 or text.strip() else [], text, number)
                number += len(taken)
                taken.clear()
        except csv.Error as error:
            remedy = ". Save such long texts as JSON lines" if "limit" in str(error) else ""
            raise ValueError(
                f"{self.name}, line {number}: not valid CSV ({error}){remedy}"
            ) from None

    def _escaped(self, line: str, following: str) -> str:
        """Escape the bare quotes that a program that quotes nothing wrote in a full row.

        Such a row is told by a lone quote; or between tabs or spaces, by one that does not close
        its cell, unless that cell may go on in the ``following`` line.
        """
        delimiter, cells = self.delimiter, line.rstrip("\r\n").split(self.delimiter)
        if len(cells) != self.width:
            return line
        goes_on = following and following.count(delimiter) != self.width - 1
        for j, cell in enumerate(cells):
            is_open = goes_on and j == self.width - 1 and _OPEN.fullmatch(cell)
            stray = cell[:1] == '"' and not (is_open or _QUOTED.fullmatch(cell))
            if cell == '"' or (stray and delimiter in "\t "):
                cells[j] = '"{}"'.format(cell.replace('"', '""'))
        return delimiter.join(cells) + line[len(line.rstrip("\r\n")) :]

    def _find_header(self, rows: list[list[str]], given: bool | None) -> tuple[int | None, int]:
        """Return the index of the header among the rows, if any, and of the first row of data."""
        width = self.width
        least = min(width, 2)  # A title may be padded with empty cells.
        fits = [abs(len(row) - width) <= 1 and sum(map(bool, row)) >= least for row in rows]
        full = next((n for n, row in enumerate(rows) if fits[n] and len(row) == width), 0)
        if given is False or not rows:
            return None, full
        for n, row in enumerate(rows[: min(full + 1, _TITLES)]):
            if fits[n] and is_header(row) and {"word", "text"} & {*map(role_of, row)}:
                return n, n + 1
        numeric = _numeric_columns([row for row in rows if len(row) == width])
        if numeric:
            # A logger's settings above the header have numbers too, in fewer cells.
            top = max(range(min(len(rows), _TITLES)), key=lambda n: sum(map(bool, rows[n])))
            top = 0 if any(map(is_number, rows[top])) or len(rows[top]) > width + 1 else top
            first = top + _first_numbers(rows[top:], width, numeric)
        else:
            first = full + (given or self._is_unlike(rows[full], rows[full + 1 :]))
        first = max(first, full + 1) if given and not any(fits[:first]) else first
        return max(range(first), key=lambda n: _fullness(rows[n], width), default=None), first

    def _is_unlike(self, first: list[str], rest: list[list[str]]) -> bool:
        """Return whether the first row of a table without numbers is its header."""
        columns = zip(*(row for row in rest if len(row) == len(first)), strict=True)
        pairs = list(zip(first, columns, strict=False))
        if any(cell and cell in column for cell, column in pairs):
            return False
        known = any(map(role_of, filter(None, first)))
        if known or any(not _has_digit(x) and all(map(_has_digit, column)) for x, column in pairs):
            return True
        if (
            len(rest) >= _MIN_ROWS
            and pairs
            and pairs[-1][0].isupper()
            and all(x == x.upper() for x in pairs[-1][1])
        ):
            return False  # It is spelt as the tags below it are.
        if are_entity_tags(first[-1:]) or any(len(x.split()) > 3 or len(x) > 40 for x in first):
            return False
        prose = any(len(cell.split()) > 2 for row in rest for cell in row)
        if len(rest) < _MIN_ROWS and not prose:
            self._fault = (
                f"{self.name}: cannot tell whether {self.delimiter.join(first)[:80]!r} is a "
                "header. Give --header or --no-header, or name the columns, as in word,tag."
            )
        return True

    def _names(self) -> list[str]:
        width, self._header_shift = self.width, 0
        if self.header is None:
            return [str(j) for j in range(width)]
        names = [cell.strip() for cell in self.header.cells]
        if names[0] == "#" and len(names) > width:  # NumPy writes the names as a comment.
            names, self._header_shift = names[1:], -1
        names[0] = names[0].lstrip("# ")
        while len(names) > width and not names[-1]:
            names.pop()
        while len(names) < width and not any(self.sample[len(names)]):
            names.append("")
        if len(names) == width - 1 and len(set(self.sample[0])) == len(self.sample[0]):
            names, self._header_shift = ["", *names], 1  # R does not name its row numbers.
        elif len(names) == 1 < width and not (self.delimiter == "," and width == 2):
            self.header = None  # It was a title.
            return self._names()
        if len(names) != width:
            self._fault = (
                f"{self.name}, line {self.header.line}: the header has {len(names)} name(s), but "
                f"the rows have {width} cells separated by {self.delimiter!r}. If numbers have "
                "decimal commas, separate the cells with semicolons."
            )
            return [str(j) for j in range(width)]
        counts = collections.Counter(names)
        return [n if counts[n] == 1 or not n else f"{n}[{j}]" for j, n in enumerate(names)]


def inert(text: str) -> str:
    """Escape a cell so that a spreadsheet will not run it as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not is_number(text) else text


def without_apostrophe(cell: str) -> str:
    """Remove the apostrophe that `inert` adds."""
    return cell[1:] if cell[:1] == "'" and inert(cell[1:]) == cell else cell


def new_name(name: str, taken: Iterable[str]) -> str:
    used = {each.casefold() for each in taken}
    names = itertools.chain([name], (f"{name}_{n}" for n in itertools.count(2)))
    return next(each for each in names if each not in used)


def _delimiter_of(lines: list[str]) -> tuple[str, int]:
    """Return the delimiter that gives the most rows one width, or else a comma; and that width."""
    filled, shares, widths = [line for line in lines if line.strip()], {}, {}
    titled = any(is_header(line.split(x)) for line in filled[1:_TITLES] for x in ",;\t")
    if filled and role_of(filled[0][:100]) in ("word", "text") and not titled:
        return ",", 1  # The header has one name.
    for delimiter in _DELIMITERS:
        rows = _split(filled, delimiter)
        # A tie goes to the later, since titles come first.
        counts = collections.Counter(len(row) for row in reversed(rows or [[""]]))
        [(widths[delimiter], count)] = counts.most_common(1)
        share = count / counts.total()
        shares[delimiter] = share if widths[delimiter] > 1 and share >= 0.5 else 0.0
    # Text with spaces in it is one cell, unless the words are numbers, names or in quotes.
    spaced = shares.pop(" ") and not any(shares.values())
    if spaced and (
        2 * sum(map(_has_digit, filled[-1].split())) >= len(filled[-1].split())
        or is_header(filled[0].split())
        or '" "' in filled[0]
    ):
        return " ", widths[" "]
    best = max(shares, key=shares.__getitem__) if any(shares.values()) else ","
    return best, widths[best]


def _split(lines: list[str], delimiter: str) -> list[list[str]]:
    """Split the first lines into cells, up to any fault."""
    rows: list[list[str]] = []
    cut = (line.strip(" \r\n") if delimiter == " " else line for line in lines)
    with contextlib.suppress(csv.Error):
        rows += itertools.islice(csv.reader(cut, delimiter=delimiter, skipinitialspace=True), HEAD)
    return rows


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))


def _numeric_columns(rows: list[list[str]]) -> list[int]:
    present = ([c for c in column if not is_missing(c)] for column in zip(*rows, strict=True))
    return [
        j
        for j, cells in enumerate(present)
        if cells and 2 * sum(map(is_number, cells)) >= len(cells)
    ]


def _first_numbers(rows: list[list[str]], width: int, numeric: list[int]) -> int:
    """Return the index of the first row that has numbers where the rest do."""
    timed = "time" in map(role_of, rows[0]) and len(rows[0]) == width  # Other names may be numbers.
    named = timed or _is_numbered_header(rows[0], rows[-1])
    for index, cells in enumerate(rows):
        if index == 0 and named:
            continue
        values = [cells[j] for j in numeric if j < len(cells) and not is_missing(cells[j])]
        if any(map(is_number, values)) and (named or 2 * sum(map(is_number, values)) > len(values)):
            return index
        if named and not values:  # Nothing was measured yet.
            return index
        named = named or _fullness(cells, width)[0] or width == 1
    return len(rows)


def _is_numbered_header(cells: list[str], later: list[str]) -> bool:
    """Return whether these are pandas' default names 0, 1, 2, over numbers that are not whole."""
    pairs = [(cell, below) for cell, below in zip(cells, later, strict=False) if is_number(cell)]
    counted = all(cell == str(j) and not below.isdecimal() for j, (cell, below) in enumerate(pairs))
    return len(pairs) > 1 and counted


def _fullness(cells: list[str], width: int) -> tuple[bool, bool, int]:
    """Rank a row by how well it fills the width, as a header does better than a title or units."""
    names = len({cell for cell in cells if cell.strip()})
    return abs(len(cells) - width) <= 1 and names > 1, len(cells) == width, names
