"""What the files of tokens and of recordings share: their samples, and writing labels back."""

import abc
import functools
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, ClassVar, NamedTuple, TypeAlias

from margent._data.streams import TextStream
from margent._data.types import Label
from margent._formats.layout import Layout
from margent._formats.options import ReadingOptions
from margent._formats.roles import role_of
from margent._formats.selection import ColumnChooser

# An item's cells. They are text, except the one that holds attributes in CRFsuite's format.
Row: TypeAlias = list[Any]
Token: TypeAlias = tuple[str, ...]


class Block(NamedTuple):
    """Consecutive lines or records of a file, ending where a sequence does."""

    lines: list[str]
    numbers: list[int]  # For each of them, its number in the file.
    sequences: list[list[Row]]
    places: list[int]  # For each item, its index in ``lines``.
    weights: dict[int, float]  # By sequence, for those that the file gives one.

    def rows(self) -> Iterator[Row]:
        return itertools.chain.from_iterable(self.sequences)

    def starts(self) -> Iterator[int]:
        """Yield the number of items before each sequence, and then the total."""
        return itertools.accumulate(map(len, self.sequences), initial=0)


class Sample(NamedTuple):
    """A labelled sequence or text. ``place`` names the file and line of an item or character."""

    inputs: Any
    labels: list[Any]
    weight: float | None
    place: Callable[[int], str]


class SequenceFile(ColumnChooser, abc.ABC):
    """One pass over a file of tokens or a recording. A format gives `blocks` and `with_labels`."""

    suffixes: ClassVar[tuple[str, ...]] = ()  # Ends of file names that settle the format.
    # Whether a tagged file in this format has both the true and the predicted label.
    holds_both_labels: ClassVar[bool] = True
    bom = ""  # What the output must start with.

    def __init__(
        self,
        stream: TextStream,
        format: str,
        options: ReadingOptions,
        trained: Layout | None,
        labelled: bool,
    ) -> None:
        super().__init__(stream.name, format, options, trained, labelled)
        self.stream = stream
        self.opening: list[list[Row]] = []  # The first block's sequences, which `blocks` sets.
        self.label_lines: dict[str, int] = {}  # Where `labels` first met each label.

    @staticmethod
    def recognises(first: str, head: list[str]) -> bool:
        """Detect the format from the opening lines, ``head``, and their ``first`` with content."""
        return False

    @abc.abstractmethod
    def blocks(self) -> Iterator[Block]:
        """Yield sequences as soon as they are whole, so that a pipe gets prompt answers."""

    def samples(self) -> Iterator[Sample]:
        """Yield one labelled sequence or more."""
        partial, count = self.options.partial, 0
        for block in self.blocks():
            if not block.sequences:
                continue
            inputs, label = self.selection
            if label is None:
                raise self.no_labels(len(inputs))
            X, y = self.inputs(block), self.labels(block, label, partial=partial)
            self.require_labels(block, partial=partial)
            if not count and self.trained is None:
                self.check_choice(block)
            count += len(block.places)
            places = (functools.partial(self.place_of, block, start) for start in block.starts())
            yield from map(Sample, X, y, map(block.weights.get, itertools.count()), places)
        if not count:
            under = "or rows under its header" if self.names and self.width else "in it"
            raise ValueError(f"{self.name}: there are no tokens {under}")

    def place_of(self, block: Block, start: int, item: int) -> str:
        """Name the file and line of an item, in the sequence that starts at item ``start``."""
        return self.place(block.numbers[block.places[start + item]])

    def inputs(self, block: Block) -> list[Any]:
        """Return the sequences as a model takes them."""
        columns = self.selection.inputs
        return [[tuple([row[c] for c in columns]) for row in rows] for rows in block.sequences]

    def labels(self, block: Block, column: int, *, partial: bool) -> list[list[Label]]:
        """Read a column's labels. With ``partial``, one may be None, or a set written A|B."""
        cells = [[row[column] for row in rows] for rows in block.sequences]
        distinct = set().union(*cells) - {None}
        if not distinct <= self.label_lines.keys():
            for cell, index in zip(itertools.chain(*cells), block.places, strict=True):
                if cell is not None and cell not in self.label_lines:
                    self.label_lines[cell] = block.numbers[index]
        meanings = {cell: self.meaning(cell, column, partial=partial) for cell in distinct}
        if all(cell == meaning for cell, meaning in meanings.items()):
            return cells
        return [[meanings.get(cell) for cell in row] for row in cells]

    def meaning(self, cell: str, column: int, *, partial: bool) -> Any:
        """Return the label that a cell stands for."""
        if (partial and cell in ("?", "")) or (cell == "-100" and self.tag_names):
            return None
        several = partial and "|" in cell and all(cell.split("|"))
        if several:
            return frozenset(self._named(part, cell) for part in cell.split("|"))
        return self._named(cell, cell)

    def _named(self, label: str, cell: str) -> str:
        """Return the name of a label that is a number, if the tags have been given names."""
        if not self.tag_names or not label.isdecimal():
            return label
        if len(label) > 9 or int(label) >= len(self.tag_names):
            line = self.label_lines.get(cell, self.first_line)
            raise ValueError(
                f"{self.place(line)}: the tag {label[:20]} has no name among the "
                f"{len(self.tag_names)} tag names, which count from 0"
            )
        return self.tag_names[int(label)]

    def require_labels(self, block: Block, *, partial: bool) -> None:
        """Raise if an item's label was left out. `labels` has read the block."""
        if "" in self.label_lines and not partial:
            raise ValueError(
                f"{self.place(self.label_lines[''])}: the label's cell is empty. If that means "
                "unknown, give --partial, or partial=True in Python."
            )

    def no_labels(self, n_inputs: int) -> ValueError:
        name = self.trained.label if self.trained and self.names else None
        if isinstance(name, str):
            return ValueError(f"{self.name} has no column {name!r}, for the true labels")
        return ValueError(
            f"{self.name}: expected a column of true labels after the {n_inputs} input column(s)"
        )

    def check_choice(self, block: Block) -> None:
        """Raise if the first block of a training file shows that the wrong columns were chosen."""

    def label_columns(self) -> tuple[int, int] | None:
        """Return the true and predicted labels' columns, if this may be a tagged file."""
        if not self.holds_both_labels or self.width < 2:
            return None
        tagged = self.names and role_of(self.names[-1]) == "prediction"
        return self.default_label() if tagged else self.width - 2, self.width - 1

    @abc.abstractmethod
    def with_labels(
        self, block: Block, labels: Iterable[str], classes: Collection[str]
    ) -> list[str]:
        """Return the block's lines with a predicted label for each item, one of ``classes``."""

    def with_states(self, block: Block, states: Iterable[str]) -> list[str]:
        """Return the block's lines with a state for each item, keeping its labels."""
        return self.with_labels(block, states, ())

    def text(self, lines: list[str]) -> str:
        """Return the output for lines from `with_labels` or `with_states`."""
        return "\n".join([*lines, ""])

    def excerpts(self, block: Block, lines: list[str]) -> tuple[list[str], list[list[str]]]:
        """Split the lines from `with_labels` into the file's preamble and each sequence's."""
        pairs = itertools.pairwise(block.starts())
        return [], [[lines[at] for at in dict.fromkeys(block.places[a:b])] for a, b in pairs]
