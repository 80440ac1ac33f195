"""CoNLL-U, the format of Universal Dependencies, and CoNLL-U Plus, which names its own fields."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from margent._data.checks import warn
from margent._data.types import Label
from margent._formats.layout import Layout
from margent._formats.options import Column
from margent._formats.selection import Selection
from margent._formats.sequences import Block, Row, Sample
from margent._formats.tokens.lines import LineFile, rewritten

_FIELDS = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")
_UPOS = "ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X"
_ID = re.compile(r"[0-9]+([-.][0-9]+)?")
_DECLARED = re.compile(r"#\s*global\.columns\s*=(.*\S.*)")
# The fields that are lists of key=value, and the value of a key that a word does not have.
_KEYED = {"MISC": "O", "FEATS": "_"}


class ConlluFile(LineFile):
    """A CoNLL-U file. A field's key, such as ``MISC:name``, is a further column once asked for."""

    title = "CoNLL-U"
    suffixes = (".conllu", ".conllup", ".cupt")
    names: tuple[str, ...] = _FIELDS
    holds_both_labels = False
    _keys: tuple[tuple[int, str], ...] = ()  # For each further column, its field and its key.

    @staticmethod
    def recognises(first: str, head: list[str]) -> bool:
        cells = _cells(first)
        like = len(cells) == 10 and cells[0].partition("-")[0] in ("1", "0.1")
        # Ten numeric columns are not CoNLL-U, which always has an unused field.
        plain = like and ("_" in cells or head[0][:1] == "#")
        return plain or bool(_DECLARED.match(next(filter(str.strip, head), "")))

    def split(self, line: str, number: int) -> Row:
        """Return a word's fields, or nothing for a comment, a range or an empty node."""
        row, numbered = _cells(line), self.names[0] == "ID"
        if declared := _DECLARED.match(line):
            fields = tuple(declared[1].upper().split())
            if self.width and fields != self.names:
                raise ValueError(f"{self.place(number)}: the fields differ from those above")
            self.names = fields
            return []
        if line.startswith("#") and (numbered or "\t" not in line):
            return []
        whole = len(row) == len(self.names) and all(row)
        name = row[self.names.index("ID")] if whole and "ID" in self.names else "1"
        if not whole or not _ID.fullmatch(name):
            start = ", starting with an ID" if numbered else ""
            raise ValueError(
                f"{self.place(number)}: expected the {len(self.names)} fields of CoNLL-U"
                f"{start}; got {sum(map(bool, row))} in "
                f"{line[:80]!r}. If the file is not CoNLL-U, set its format to 'columns'."
            )
        if not self.width:  # A range shows the file's form as well as a word does.
            self.width, self.first_line = len(row), number
        return row if name.isdigit() else []

    def default_label(self) -> int:
        return self.names.index("UPOS") if "UPOS" in self.names else self.width - 1

    def default_inputs(self, label: int | None) -> list[int]:
        return [self.column("--columns", "FORM")]

    def _first_inputs(self, trained: Layout) -> Selection:
        if len(trained.columns) != 1:
            raise self._mismatch(trained, self.title)
        return Selection(self.default_inputs(None), self.default_label())

    def column_name(self, column: int) -> str:
        if column < self.width:
            return self.names[column]
        field, key = self._keys[column - self.width]
        return f"{self.names[field]}:{key}"

    def find(self, column: Column) -> int | None:
        field, _, key = str(column).partition(":")
        index, keyed = super().find(column), field.upper() in {*_KEYED} & {*self.names}
        if index is not None or not (key and keyed):
            return index
        wanted = (self.names.index(field.upper()), key)
        self._keys = tuple(dict.fromkeys([*self._keys, wanted]))
        return self.width + self._keys.index(wanted)

    def inputs(self, block: Block) -> list[Any]:
        keyed = max(self.selection.inputs) >= self.width
        return super().inputs(self._widened(block) if keyed else block)

    def labels(self, block: Block, column: int, *, partial: bool) -> list[list[Label]]:
        block = self._widened(block) if column >= self.width else block
        return super().labels(block, column, partial=partial)

    def _widened(self, block: Block) -> Block:
        def value(row: Row, field: int, key: str) -> str:
            entries = dict(entry.partition("=")[::2] for entry in row[field].split("|"))
            return str(entries.get(key) or _KEYED[self.names[field]])

        wide = [[[*r, *(value(r, *k) for k in self._keys)] for r in s] for s in block.sequences]
        return block._replace(sequences=wide)

    def meaning(self, cell: str, column: int, *, partial: bool) -> Any:
        if cell == "_" and self.column_name(column) in ("UPOS", "XPOS", "HEAD", "DEPREL"):
            return None
        return super().meaning(cell, column, partial=partial)

    def samples(self) -> Iterator[Sample]:
        yield from super().samples()
        name = self.column_name(self.selection.label or 0)
        field, _, key = name.partition(":")
        if self.trained is None and key and [*self.label_lines] == [_KEYED.get(field)]:
            raise ValueError(
                f"{self.name}: no word has a label under {name}. The key's letter case counts."
            )

    def check_choice(self, block: Block) -> None:
        name, labels = self.column_name(self.selection.label or 0), self.label_lines
        keys = sorted({entry.partition("=")[0] for x in labels for entry in x.split("|")} - {"_"})
        if name == "MISC" and len(keys) > 1:
            warn(
                f"{self.name}: the label is the whole of MISC, which has the keys "
                f"{', '.join(keys[:9])}. To learn one of them, give --label MISC:{keys[-1]}."
            )

    def with_labels(
        self, block: Block, labels: Iterable[str], classes: Collection[str]
    ) -> list[str]:
        """Write the labels. Another format's model replaces UPOS only if most are UPOS tags."""
        same_format = block.sequences and self.trained and self.trained.format == self.format
        if same_format and (label := self.selection.label) is not None:
            return self._with_field(block, labels, self.column_name(label))
        upos = "UPOS" in self.names and 2 * len({*classes} & {*_UPOS.split()}) > len(classes)
        return self._with_field(block, labels, "UPOS" if upos else "MISC:Label")

    def with_states(self, block: Block, states: Iterable[str]) -> list[str]:
        return self._with_field(block, states, "MISC:State")

    def excerpts(self, block: Block, lines: list[str]) -> tuple[list[str], list[list[str]]]:
        declared = [line for line in lines[:9] if _DECLARED.match(line)]
        _, sentences = super().excerpts(block, lines)
        return declared, [[line for line in rows if line not in declared] for rows in sentences]

    def _with_field(self, block: Block, values: Iterable[str], name: str) -> list[str]:
        """Return the block's lines, with these values in the field or the key of that name."""
        rows = [list(row) for row in block.rows()]
        column = self.column("the output", name) if rows else 0
        for row, value in zip(rows, values, strict=True):
            if column < self.width:
                row[column] = value
            else:
                field, key = self._keys[column - self.width]
                row[field] = self._with_entry(row[field], key, value)
        return rewritten(block, map("\t".join, rows))

    def _with_entry(self, cell: str, key: str, value: str) -> str:
        if "|" in value:
            raise ValueError(
                f"{self.name}: the label {value!r} cannot be a key's value; use --json"
            )
        entries = [entry for entry in cell.split("|") if entry != "_"]
        keys = [entry.partition("=")[0] for entry in entries]
        at = keys.index(key) if key in keys else len(keys)
        entries[at : at + 1] = [] if value == "_" else [f"{key}={value}"]
        return "|".join(entries) or "_"


def _cells(line: str) -> list[str]:
    line = line.strip(" \t")
    return line.split("\t") if "\t" in line else [cell for cell in line.split(" ") if cell]
