"""Column files: a token on each line, with tabs or spaces between its cells."""

import collections
import itertools
import re
from collections.abc import Collection, Iterable, Iterator

from margent._formats.sequences import Block, Row
from margent._formats.tokens.lines import LineFile, rewritten

_SETTING = re.compile(r"# +[^\s=][^=\t]* =( |$)")
_SENTENCES = [re.compile(rf" *(\S+{mark}[^\s{mark}]+( +|$))++") for mark in (r"\|", "/")]
_SAMPLE = 200
# Label Studio puts these between a token and its tag, whose type may have spaces.
_FILLERS = " -X- _ "
_TAG = r"O(?!\S)|[BIESLU]-\S+"
_SPACED_CELL = re.compile(rf"[BI]-\S+(?: (?!{_TAG})\S+)*|\S+")
# A spreadsheet quotes a cell that has a quote or a separator in it.
_QUOTED = re.compile(r'"((?:[^",;]*(?:""|[,;]))+[^",;]*)"')


class ColumnFile(LineFile):
    """A column file, whose first token's line decides the separator.

    Deciding line by line would read "New York" in a tab-separated file, with its label missing, as
    the word "New" with the label "York".
    """

    title = "columns"
    _tabs = False
    # What two tabs in a row mean here: an empty cell, or only a way to line the columns up.
    _keeps_empty: bool | None = None
    _numbered = False  # Whether each line starts with its token's number.
    _plain_ends = False  # Whether no token's last cell has a digit or an equals sign.
    _known: frozenset[str] = frozenset()  # The first values of the last column that is needed.

    def line_groups(self) -> Iterator[list[str]]:
        groups = self.stream.lines()
        return itertools.chain(self._look_ahead(groups), groups)

    def is_comment(self, line: str) -> bool:
        if line[0] != "#":
            return False
        cells = self._cells(line)
        # Such as "# id 17", where the tokens' last cells are words or tags.
        numbered = line[:2] == "# " and self._plain_ends and re.search(r"[=\d]", cells[-1])
        return bool(self._numbered or numbered or _SETTING.match(line) or not self._fits(cells))

    def split(self, line: str, number: int) -> Row:
        row = line.split("\t" if self._tabs else " ")
        plain = (" " not in line and '"' not in line) if self._tabs else "\t" not in line
        if plain and len(row) == self.width and all(row):
            return row  # As most lines are.
        row = self._cells(line)
        if self._keeps_empty is None and self._tabs and "\t\t" in line.rstrip(" \t"):
            self._keeps_empty = "" in row  # The first such line decides for the rest.
        if len(row) != self.width:
            self._check_odd_row(row, line, number)
        return row

    def _look_ahead(self, groups: Iterator[list[str]]) -> list[list[str]]:
        """Settle the separator and the width, from lines that cannot be comments."""
        held: list[list[str]] = []
        for group in groups:
            held.append(group)
            if any(line[:1] != "#" and not self.ends_sentence(line) for line in group):
                break
        numbered = [
            pair
            for pair in enumerate(itertools.chain.from_iterable(held), 1)
            if not self.ends_sentence(pair[1]) and not _SETTING.match(pair[1])
        ]
        numbered = [pair for pair in numbered if pair[1][0] != "#"] or numbered[-1:]
        if not numbered:
            return held
        with_tabs = [pair for pair in numbered[:_SAMPLE] if "\t" in pair[1].strip(" \t")]
        if len(with_tabs) > 10 * (len(numbered[:_SAMPLE]) - len(with_tabs)):
            numbered = numbered[numbered.index(with_tabs[0]) :]  # A title must not decide.
        (self.first_line, first), lines = numbered[0], [line for _, line in numbered]
        # A file of lone tokens may have tokens with spaces further on.
        self._tabs = "\t" in first.strip(" \t") or " " not in first.strip(" \t")
        if not self._tabs and any(all(map(s.fullmatch, lines[:_SAMPLE])) for s in _SENTENCES):
            raise ValueError(
                f"{self.place(self.first_line)}: the file seems to have a sentence on each "
                "line, as word|TAG or word/TAG. One token per line is needed, with its label in a "
                "column and a blank line after each sentence."
            )
        if self._tabs:
            held += self._settle_tabs(lines, groups)
        if not self.width:
            widths = [len(self._cells(line)) for line in lines[: _SAMPLE if self.ragged else 1]]
            self.width = collections.Counter(widths).most_common(1)[0][0]
        rows = [self._cells(line) for line in lines[:_SAMPLE]]
        self._numbered = len(rows) > 1 and all(len(x) > 1 and x[0].isdecimal() for x in rows)
        self._plain_ends = not any(re.search(r"[=\d]", row[-1]) for row in rows if row)
        if self.ragged:
            needed = min(self.needs, self.width) - 1
            self._known = frozenset(row[needed] for row in rows if self._fits(row))
        return held

    def _settle_tabs(self, lines: list[str], groups: Iterator[list[str]]) -> list[list[str]]:
        """Decide what an empty cell means, if there is one. Return the further lines read."""
        shapes, more = set(map(_filled, lines)), []
        while len(shapes) == 1 and not all(_trimmed(min(shapes))) and not self.needs:
            # So far it may be a wide gap, or a column that is seldom filled.
            if (group := next(groups, None)) is None:
                break
            more.append(group)
            shapes |= {_filled(x) for x in group if x[:1] != "#" and not self.ends_sentence(x)}
        widths = {len(_trimmed(shape)) for shape in shapes}
        if len(widths) > 1 and len(set(map(len, shapes))) > 1:
            aligned = len(set(map(sum, shapes))) == 1
            self._keeps_empty = False if aligned else self.ragged or None
        elif len(shapes := set(map(_trimmed, shapes))) > 1 or sum(min(shapes)) < self.needs:
            if not all(len(shape) == sum(shape) == max(widths) for shape in shapes):
                self._keeps_empty, self.width = True, max(widths)
        elif not all(min(shapes)):
            self._keeps_empty = False
        return more

    def _cells(self, line: str) -> Row:
        if not self._tabs and _FILLERS in line:
            token, _, tags = line.partition(_FILLERS)
            return [*token.split(" "), *_FILLERS.split(), *_SPACED_CELL.findall(tags)]
        if not self._tabs:
            return [cell for cell in line.replace("\t", " ").split(" ") if cell]
        cells = [cell.strip(" ") or cell for cell in line.rstrip(" \t").split("\t")]
        if '"' in line:
            cells = [x[1].replace('""', '"') if (x := _QUOTED.fullmatch(c)) else c for c in cells]
        if self._keeps_empty is False:
            return [cell for cell in cells if cell]
        if len(cells) < self.width:
            cells += [""] * (min(line.count("\t") + 1, self.width) - len(cells))
        if "" in cells and self._keeps_empty is None and len(cells) != self.width:
            filled = [cell for cell in cells if cell]
            return filled if len(filled) == self.width or not self.width else cells
        return cells

    def _fits(self, row: Row) -> bool:
        return len(row) == self.width

    def _check_odd_row(self, row: Row, line: str, number: int) -> None:
        if not self.ragged or len(row) < min(self.needs, self.width):
            remedy = ""
            if len(row) > 1 and not self.ragged:
                remedy = ". If the rest are not needed, give --columns and --label"
            raise ValueError(
                f"{self.place(number)}: expected {self.width} column(s) separated by "
                f"{'tabs' if self._tabs else 'spaces'}, as on line {self.first_line}; "
                f"got {len(row)} in {line[:80]!r}{remedy}"
            )
        last = row[min(self.needs, self.width) - 1]
        if not self._tabs and last not in self._known and not re.fullmatch(_TAG, last):
            raise ValueError(
                f"{self.place(number)} has {len(row)} columns where most have {self.width}, so "
                f"{last[:60]!r} is out of place. If a token holds a space, separate the columns "
                "with tabs."
            )

    def with_labels(
        self, block: Block, labels: Iterable[str], classes: Collection[str]
    ) -> list[str]:
        """Append the prediction as a last column, and O to a full-width ``-DOCSTART-`` line."""
        separator = "\t" if self._tabs or any(" " in label for label in classes) else " "
        pairs = zip(block.rows(), labels, strict=True)
        lines = rewritten(block, (separator.join([*row, label]) for row, label in pairs))
        for index, line in enumerate(lines):
            if "-DOCSTART-" in line and self.ends_sentence(line) and self._fits(line.split()):
                lines[index] = separator.join([*line.split(), "O"])
        return lines


def _filled(line: str) -> tuple[bool, ...]:
    return tuple(map(bool, line.rstrip(" ").split("\t")))


def _trimmed(shape: tuple[bool, ...]) -> tuple[bool, ...]:
    return shape[: len(shape) - shape[::-1].index(True)]
