"""Which columns of a file are the inputs, and which is the label."""

import functools
from collections.abc import Sequence
from numbers import Integral
from typing import Any, ClassVar, NamedTuple

from margent._data.checks import check_integer
from margent._formats.layout import Layout
from margent._formats.options import CRFSUITE, Column, Kind, ReadingOptions
from margent._formats.roles import default_label, find_column, role_of


class Selection(NamedTuple):
    """The indices of the input columns, and of the label's if there is one."""

    inputs: list[int]
    label: int | None


class ColumnChooser:
    """Chooses columns by the user's options, or else as in training, or else by default.

    Parameters
    ----------
    trained : Layout or None
        The layout of the model, or of the first training file. This file may then lack the label.
    labelled : bool
        Whether the file is to have labels, if there is no ``trained``.
    """

    kind: ClassVar[Kind] = Kind.TOKENS
    title: ClassVar[str]  # How messages name the format.
    names: Sequence[str] = ()  # The columns' names, if they have any.

    def __init__(
        self,
        name: str,
        format: str,
        options: ReadingOptions,
        trained: Layout | None,
        labelled: bool,
    ) -> None:
        self.name, self.format, self.options = name, format, options
        self.trained, self.labelled = trained, labelled
        self.tag_names = options.tag_names or (trained.tag_names if trained else None)
        self.width = self.first_line = 0  # Both are known once a first item has been read.
        # How many columns are read, and whether a row may have others.
        given: list[Any] = [*(options.columns or ()), options.label]
        numbers = [int(x) for x in given if isinstance(x, Integral) and int(x) >= 0]
        self.needs, self.ragged = max(numbers, default=-1) + 1, len(numbers) == len(given) > 1
        if trained and options.columns is None:
            alike = trained.format == format and not trained.named
            self.ragged = alike and trained.ragged
            self.needs = trained.width if alike else len(trained.columns) + 1
            if self.ragged:
                self.needs = max(map(int, [*trained.columns, trained.label or 0])) + 1

    @functools.cached_property
    def selection(self) -> Selection:
        """The columns to read. It may be asked for once a first item has been read."""
        options, trained = self.options, self.trained
        label = None if options.label is None else self.column("--label", options.label)
        if trained and options.columns is None and not options.ignore:
            inputs, trained_label = self.as_trained(trained)
            label = trained_label if label is None else label
        elif trained:
            inputs = self._chosen(label)
            if len(inputs) != len(trained.columns):
                raise self._mismatch(trained, ", ".join(map(self.column_name, inputs)))
            if label is None and self.default_label() not in inputs:
                label = self.default_label()
        else:
            label = self.default_label() if label is None and self.labelled else label
            inputs = self._chosen(label)
        if label is not None and label in inputs:
            column = self.column_name(label)
            raise ValueError(f"{self.name}: {column} is both an input and the label")
        return Selection(inputs, label)

    @property
    def layout(self) -> Layout:
        def stored(column: int) -> Column:
            return self.column_name(column) if self.names else column

        inputs, label = self.selection
        target = None if label is None else stored(label)
        columns, names = [*map(stored, inputs)], [*self.tag_names] if self.tag_names else None
        return Layout(
            self.kind, self.format, self.width, columns, target, self.ragged, tag_names=names
        )

    def place(self, line: int) -> str:
        return f"{self.name}, line {line}"

    def column_name(self, column: int) -> str:
        return self.names[column] if self.names else f"column {column}"

    def column(self, option: str, column: Column) -> int:
        """Return the number of the column that an option names."""
        if not isinstance(column, str):
            column = check_integer(option, column, -float("inf"))
        if (index := self.find(column)) is None:
            listed = ", ".join(map(repr, self.names)) or f"{self.width}, numbered from 0"
            raise ValueError(
                f"{self.name} has no column {column!r}, which {option} names. It has {listed}."
            )
        return index

    def find(self, column: Column) -> int | None:
        return find_column(self.names, self.width, column)

    def default_label(self) -> int:
        return default_label(self.names) if self.names else self.width - 1

    def default_inputs(self, label: int | None) -> list[int]:
        """Return the default input columns, with the word first."""
        return [column for column in range(self.width) if column != label]

    def _chosen(self, label: int | None) -> list[int]:
        options = self.options
        ignored = [self.column("--ignore", column) for column in options.ignore or ()]
        if options.columns is not None:
            inputs = [self.column("--columns", column) for column in options.columns]
        else:
            inputs = self.default_inputs(label)
            if self.kind is Kind.TOKENS and not (self.labelled or ignored):
                inputs = inputs[:1]  # The other columns may hold the answer.
        if not (inputs := [column for column in inputs if column not in ignored]):
            raise self._no_inputs()
        return inputs

    def _no_inputs(self) -> ValueError:
        if self.options.ignore:
            return ValueError(f"{self.name}: every column is ignored")
        return ValueError(
            f"{self.name}: expected one token per line, with its label in the last column; "
            "there is no column besides the label. If it is CSV, give --format csv."
        )

    def as_trained(self, trained: Layout) -> Selection:
        """Return the columns that match those of the training file."""
        if (trained.format == CRFSUITE) != (self.format == CRFSUITE):
            wanted = "attributes in CRFsuite's format" if trained.format == CRFSUITE else "tokens"
            raise ValueError(
                f"{self.name}: the model takes {wanted}, and the file was read as {self.format}"
            )
        if not self.names:
            return self._by_position(trained)
        if trained.named and trained.format == self.format:
            inputs = [self.column("the model", column) for column in trained.columns]
            return Selection(inputs, None if trained.label is None else self.find(trained.label))
        return self._first_inputs(trained)

    def _first_inputs(self, trained: Layout) -> Selection:
        """Choose the columns of a file with names, for a model that knows none of them."""
        label, count = self.default_label(), len(trained.columns)
        inputs = self.default_inputs(label if role_of(self.names[label]) == "label" else None)
        if len(inputs) < count:
            raise self._mismatch(trained, f"{len(inputs)} input column(s)")
        return Selection(inputs[:count], None if label in inputs[:count] else label)

    def _by_position(self, trained: Layout) -> Selection:
        """Choose the columns of a file without names: as in training, or inputs then label."""
        count, width = len(trained.columns), self.width
        if trained.format == self.format and not trained.named:
            inputs = [*map(int, trained.columns)]
            label = None if trained.label is None else int(trained.label)
            # A file without its labels, or with the inputs and then the label, comes first.
            moved = width in (trained.width - 1, count + 1) and label != self.needs - 1
            if width == trained.width or (self.ragged and width >= self.needs and not moved):
                return Selection(inputs, label)
            if width == trained.width - 1 and label is not None:
                return Selection([column - (column > label) for column in inputs], None)
        if width not in (count, count + 1):
            raise self._mismatch(trained, f"{width} column(s)")
        return Selection(list(range(count)), count if width > count else None)

    def _mismatch(self, trained: Layout, got: str) -> ValueError:
        rows = "one token per line" if self.kind is Kind.TOKENS else "a row for each time"
        return ValueError(
            f"{self.place(self.first_line)}: the model expects {rows}, with "
            f"{len(trained.columns)} input column(s) and then perhaps a label; got {got}. "
            "Name the inputs with --columns."
        )
