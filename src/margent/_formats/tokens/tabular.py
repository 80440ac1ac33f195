"""Tokens in a table, with a row for each."""

import dataclasses
import functools
from collections.abc import Iterator

from margent._formats.layout import Layout
from margent._formats.roles import EMPTY, Role, numbers_stretches, role_of
from margent._formats.sequences import Block
from margent._formats.tabular import TableFile
from margent._formats.tokens.evidence import check_labels, usable_inputs

_BLOCK = 1 << 14


class TokenTable(TableFile):
    """A table of tokens. A sentence ends where its key changes; or without a key, at a gap."""

    @functools.cached_property
    def keys(self) -> list[int]:
        """The columns that name a row's sentence."""
        if (given := self.given_keys()) is not None:
            return given
        table, options = self.table, self.options
        used = {self.find(x) for x in [*(options.columns or ()), options.label] if x is not None}
        others = [j for j in range(self.width) if j not in used]
        named = [j for j in others if role_of(table.names[j]) == "sequence"]
        if table.has_breaks:
            return named
        numbered = [j for j in others[:-1] if numbers_stretches(table.names[j], table.sample[j])]
        return sorted({*named, *numbered})

    def _counter(self) -> tuple[int, str] | None:
        """Find a column that counts each sentence's tokens anew, and its starting value."""
        for j, cells in enumerate(self.table.sample):
            if role_of(self.table.names[j]) == "counter" and cells[:2] in (("0", "1"), ("1", "2")):
                return (j, cells[0]) if cells[0] in cells[2:] else None
        return None

    @property
    def layout(self) -> Layout:
        keys = [self.names[j] for j in self.keys] if self.names else []
        return dataclasses.replace(super().layout, sequence=keys)

    def blocks(self) -> Iterator[Block]:
        table, keys = self.table, self.keys
        block, key, after_gap = self.new_block(table.preamble), [""] * len(keys), True
        self.opening, counter = block.sequences, self._counter()
        # Under a column of sentences a blank row is a slip, and under one of documents it is not.
        gaps_count = not (
            table.double_spaced or any("sent" in table.names[j].lower() for j in keys)
        )
        for record in table.records():
            text = record.text
            if not any(record.cells) or "-DOCSTART-" in record.cells:
                after_gap = after_gap or gaps_count
            elif len(record.cells) == 1 < self.width and text.startswith("#"):
                pass  # A comment.
            else:
                cells = table.cells(record)
                if " " in text:
                    cells = [cell.strip(" ") or cell for cell in cells]
                if "\n" in text:
                    self._check_one_line(cells, record.line)
                new = [x if cells[j] in EMPTY else cells[j] for j, x in zip(keys, key, strict=True)]
                if after_gap or new != key or (counter and cells[counter[0]] == counter[1]):
                    if len(block.places) >= _BLOCK:
                        yield block
                        block = self.new_block([])
                    block.sequences.append([])
                block.sequences[-1].append(cells)
                block.places.append(len(block.lines))
                key, after_gap, text = new, False, table.aligned(record)
            block.lines.append(text)
            block.numbers.append(record.line)
        if block.lines:
            yield block

    def default_inputs(self, label: int | None) -> list[int]:
        """Return the inputs, with the word first, less ids, times and earlier predictions."""
        table = self.table
        named = dict(enumerate(map(role_of, table.names)))
        words = [j for role in ("word", "text") for j in named if named[j] == role]
        others = [
            j
            for j, role in named.items()
            if role not in ("prediction", "counter", "id", "sequence")
            and not (role == "answer" and table.names[j].lower().endswith("id"))
            and table.sample_role(j) not in (Role.TIME, Role.CLOCK)
        ]
        columns = [j for j in dict.fromkeys([*words[:1], *others]) if j not in (label, *self.keys)]
        return usable_inputs(self, columns, label)

    def check_choice(self, block: Block) -> None:
        check_labels(self, block)

    def _check_one_line(self, cells: list[str], line: int) -> None:
        """Raise if a quote that was meant as part of a token swallowed whole rows."""
        delimiter = self.table.delimiter
        rows = (row for cell in cells for row in cell.splitlines()[1:-1])
        if any(row.count(delimiter) == self.width - 1 > 0 for row in rows):
            raise ValueError(
                f"{self.place(line)}: a quote starts a cell that runs over whole rows. If it is "
                "part of a token, save the file with such cells in quotes and their quotes doubled."
            )
