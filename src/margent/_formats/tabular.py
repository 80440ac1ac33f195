"""What tables of tokens and recordings share: their columns, and a new one for the output."""

from collections.abc import Collection, Iterable
from typing import Any

from margent._data.streams import BOM, TextStream
from margent._formats.layout import Layout
from margent._formats.options import ReadingOptions
from margent._formats.roles import PREDICTED, role_of
from margent._formats.sequences import Block, SequenceFile
from margent._formats.table import Table, TableRow, without_apostrophe


class TableFile(SequenceFile):
    """A CSV file. A block's lines are records, and the first block has the titles and header."""

    title = "CSV"

    def __init__(
        self,
        stream: TextStream,
        format: str,
        options: ReadingOptions,
        trained: Layout | None,
        labelled: bool,
    ) -> None:
        super().__init__(stream, format, options, trained, labelled)
        self.table = table = Table.of(stream, options.header)
        self.width, self.first_line = table.width, table.header.line if table.header else 1
        self.names = table.names if table.header else ()
        self.bom = BOM if stream.has_bom else ""  # Without it, Excel garbles UTF-8.
        self._started = False

    def given_keys(self) -> list[int] | None:
        """Return the columns that name a sequence, if the user or the training file gave them."""
        if self.options.sequence is not None:
            return [self.column("--sequence", column) for column in self.options.sequence]
        known = [self.find(name) for name in self.trained.sequence] if self.trained else []
        return [j for j in known if j is not None] if known and None not in known else None

    def new_block(self, records: Iterable[TableRow]) -> Block:
        """Start a block with these records, and no sequences yet."""
        records = list(records)
        return Block([x.text for x in records], [x.line for x in records], [], [], {})

    def meaning(self, cell: str, column: int, *, partial: bool) -> Any:
        predicted = role_of(self.table.names[column]) == "prediction" or not self.table.header
        label = without_apostrophe(cell.strip()) if predicted else cell.strip()
        return super().meaning(label, column, partial=partial)

    def with_labels(
        self, block: Block, labels: Iterable[str], classes: Collection[str]
    ) -> list[str]:
        return self._with_column(block, PREDICTED, list(labels))

    def with_states(self, block: Block, states: Iterable[str]) -> list[str]:
        return self._with_column(block, "state", list(states))

    def text(self, lines: list[str]) -> str:
        start, self._started = "" if self._started else self.bom, True
        return start + super().text(lines)

    def excerpts(self, block: Block, lines: list[str]) -> tuple[list[str], list[list[str]]]:
        head = lines[: len(self.table.preamble)] if block.numbers[0] == 1 else []
        return head, [[*rows, ""] for rows in super().excerpts(block, lines)[1]]

    def _with_column(self, block: Block, name: str, values: list[str]) -> list[str]:
        table, lines = self.table, list(block.lines)
        if table.header:  # Files that were joined have it more than once.
            old, new = table.header.text, table.header_with(name)
            lines = [new if line == old else line for line in lines]
        cells = {value: table.cell(value) for value in set(values)}
        for index, value in zip(block.places, values, strict=True):
            lines[index] += cells[value]
        return lines
