"""A table of measurements, with a row for each time. It is read whole."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from margent._data.sparse_rows import cut, offsets_of
from margent._features.columns import Frame
from margent._formats import roles, times
from margent._formats.layout import Layout
from margent._formats.numerals import has_decimal_comma, is_missing, is_numeric, parse
from margent._formats.options import Kind
from margent._formats.roles import Role
from margent._formats.selection import Selection
from margent._formats.sequences import Block
from margent._formats.table import TableRow
from margent._formats.tabular import TableFile
from margent._native.collector import collector_paused
from margent._native.types import Floats, Ints

_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")
# Unlike a missing number, "none" or "-" may well be a label.
_UNKNOWN = frozenset(["", "?", "na", "n/a", "#n/a", "<na>", "nan"])
_MOST_CATEGORIES = 100
_STRETCH = 50


class RecordingFile(TableFile):
    """A table of measurements, in which the rows of sequences may be interleaved.

    Attributes
    ----------
    keys : list of int
        The columns that name a row's sequence.
    columns : list of sequences of str
        Each column's cells, in the order of the sequences.
    offsets : ndarray of shape (n_sequences + 1,)
        Where each sequence starts in those, and where the last one ends.
    """

    kind = Kind.RECORDING

    @collector_paused()
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        table = self.table
        self.names, records = table.names, list(table.records())
        indices = self._data_indices(records)
        rows = [table.cells(records[at]) for at in indices]
        self.columns: list[Sequence[str]] = list(zip(*rows, strict=True))
        self.keys = self._sequence_columns()
        sequence_ids = self._sequence_ids(np.array(indices))
        if (np.diff(sequence_ids) < 0).any():
            order = np.argsort(sequence_ids, kind="stable").tolist()
            indices, rows = [indices[t] for t in order], [rows[t] for t in order]
            self.columns = [[cells[t] for t in order] for cells in self.columns]
        self._numbers: dict[int, Floats] = {}
        self.offsets = offsets_of(np.bincount(sequence_ids))
        self.block = block = self.new_block([*table.preamble, *records])
        block.places.extend(at + len(table.preamble) for at in indices)
        if self.options.sequence != []:
            self.offsets = np.union1d(self.offsets, self._holes())
        for at in indices:
            if len(records[at].cells) != self.width:
                block.lines[at + len(table.preamble)] = table.aligned(records[at])
        block.sequences.extend(cut(rows, self.offsets))

    def blocks(self) -> Iterator[Block]:
        return iter([self.block])

    def role(self, column: int) -> Role:
        if column in self.keys:
            return Role.SEQUENCE
        numbers = functools.partial(self.numbers, column)
        name, cells = self.names[column], self.columns[column]
        return roles.column_role(name, cells, numbers, self.offsets[1:])

    def passed_through(self) -> dict[int, str]:
        """Map each column that is neither an input nor the label to the reason."""
        (inputs, label), options = self.selection, self.options
        ignored = [self.find(column) for column in options.ignore or ()]
        reasons = {}
        for j in sorted({*range(self.width)} - {*inputs, label}):
            reasons[j] = "ignored" if j in ignored else "not chosen"
            if j in self.keys or not (j in ignored or options.columns or self.trained):
                reasons[j] = self.role(j).value
        return reasons

    def summary(self, lengths: list[int]) -> str:
        """Tell the user how the file was read. ``lengths`` are of all the files' sequences."""
        (inputs, label), names, header = self.selection, self.names, self.table.header
        by = f", labelled by {names[label]}" if label is not None and not self.trained else ""
        lines = [
            f"Read {sum(lengths):,} rows in {len(lengths):,} sequence(s){by}.",
            f"Using: {', '.join(names[j] for j in inputs)}.",
        ]
        if self.options.header is None:
            assumed = f"line {header.line}" if header else "none"
            lines.append(f"Header: {assumed}. If that is wrong, give --header or --no-header.")
        if passed := [f"{names[j] or j} ({why})" for j, why in self.passed_through().items()]:
            lines.append(f"Passed through: {', '.join(passed)}.")
        return "\n".join(lines)

    def default_inputs(self, label: int | None) -> list[int]:
        ignored = [label, *map(self.find, self.options.ignore or ())]
        return [j for j in range(self.width) if j not in ignored and self.role(j) is Role.NUMBER]

    @functools.cached_property
    def layout(self) -> Layout:
        inputs, keys = self.selection.inputs, [self.names[j] for j in self.keys]
        categories = {self.names[j]: values for j in inputs if (values := self._categories(j))}
        return dataclasses.replace(
            super().layout, ragged=False, sequence=keys, categories=categories
        )

    def inputs(self, block: Block) -> list[Frame]:
        values, names = self.matrix()
        return [Frame(part, names) for part in cut(values, self.offsets)]

    def matrix(self) -> tuple[Floats, list[str]]:
        """Return the inputs, with text one-hot encoded, and their names as in training."""
        layout, parts, names = self.trained or self.layout, [], []
        for j, name in zip(self.selection.inputs, map(str, layout.columns), strict=True):
            if name not in layout.categories:
                parts.append(self.numbers(j))
                names.append(name)
                continue
            cells = np.array([cell.strip() for cell in self.columns[j]], object)
            missing = np.array([is_missing(cell) for cell in cells])
            parts += [np.where(missing, np.nan, cells == x) for x in layout.categories[name]]
            names += [f"{name}={value}" for value in layout.categories[name]]
        return np.column_stack(parts), names

    def numbers(self, column: int) -> Floats:
        if column not in self._numbers:
            self._numbers[column] = parse(
                self.columns[column],
                functools.partial(self.cell_place, column),
                semicolons=self.table.delimiter == ";",
                commas=self._has_decimal_commas,
            )
        return self._numbers[column]

    def cell_place(self, column: int, row: int) -> str:
        return f"{self.place_of(self.block, 0, row)}, column {self.names[column]!r}"

    def meaning(self, cell: str, column: int, *, partial: bool) -> Any:
        if cell.strip().lower() in _UNKNOWN:
            return None
        return super().meaning(cell, column, partial=partial)

    def require_labels(self, block: Block, *, partial: bool) -> None:
        unknown = (at for cell, at in self.label_lines.items() if cell.strip().lower() in _UNKNOWN)
        if not partial and (line := min(unknown, default=None)):
            raise ValueError(
                f"{self.place(line)}, column {self.names[self.selection.label or 0]!r}: the label "
                "is missing. If that means unknown, give --partial."
            )

    def check_choice(self, block: Block) -> None:
        """Raise if the label's column has measurements, which would be thousands of labels."""
        label = self.selection.label or 0
        cells = self.columns[label]
        if is_numeric(cells) and len(distinct := set(cells)) > max(20, np.sqrt(len(cells))):
            raise ValueError(
                f"{self.name}: column {self.names[label]!r} has {len(distinct):,} different "
                "numbers, so it holds no labels. Name their column with --label, or find states "
                "without labels by margent segment."
            )

    def label_columns(self) -> tuple[int, int] | None:
        if self.table.header and roles.role_of(self.names[-1]) != "prediction":
            raise ValueError(
                f"{self.name}: expected a last column named {roles.PREDICTED!r}. To score a model "
                "on its labelled file, run: margent eval MODEL FILE"
            )
        return super().label_columns()

    def _data_indices(self, records: list[TableRow]) -> list[int]:
        """Return the indices of the records that are rows of the recording."""
        indices = [at for at, record in enumerate(records) if record.cells]
        texts = [cells for cells in self.table.sample if not is_numeric(cells)]
        if any(2 * sum(map(is_missing, cells)) < len(cells) for cells in texts):
            # A gap keeps its date, so a row with nothing at all is a spreadsheet's blank line.
            indices = [at for at in indices if not all(map(is_missing, records[at].cells))]

        def title(at: int) -> str:
            return records[at].cells[0].strip(" :").lower()

        if indices and title(indices[-1]) in _SUMMARIES:
            indices = indices if title(indices[-1]) in map(title, indices[:-1]) else indices[:-1]
        if not indices:
            empty = "there is a header but no data" if self.table.header else "the file is empty"
            raise ValueError(f"{self.name}: {empty}")
        return indices

    def _sequence_columns(self) -> list[int]:
        if (keys := self.given_keys()) is None:
            options = self.options
            used = [
                *(options.columns or ()),
                options.label,
                self.trained.label if self.trained else None,
            ]
            taken = [self.find(column) for column in used if column is not None]
            if self.labelled and options.label is None and not self.trained:
                taken.append(self.default_label())
            keys = [j for j in roles.sequence_columns(self.names, self.columns) if j not in taken]
        for j in keys:
            self.columns[j] = roles.filled_down(self.columns[j])
        return keys

    def _sequence_ids(self, indices: Ints) -> Ints:
        """Return each row's sequence number: by its key, or else by the blank lines above it."""
        if self.keys:
            known: dict[tuple[str, ...], int] = {}
            rows = zip(*(self.columns[j] for j in self.keys), strict=True)
            ids = np.array([known.setdefault(row, len(known)) for row in rows])
            changes = np.diff(ids, prepend=0) != 0
            # A name that comes back after long stretches, as a trial's number does, is used again.
            return np.cumsum(changes) if _STRETCH * (changes.sum() + 1) <= len(ids) else ids
        after_gap = np.diff(indices, prepend=indices[0] - 1) > 1
        doubled = len(indices) > 1 and after_gap[1:].all()  # From doubled line endings.
        return np.zeros(len(indices), np.int64) if doubled else np.cumsum(after_gap)

    def _holes(self) -> Ints:
        """Return the rows that come after a gap in time."""
        clocks = (Role.TIME, Role.CLOCK)
        columns = [j for j in range(self.width) if self.table.sample_role(j) in clocks]
        if dated := [self.columns[j] for j in columns if roles.are_dates(self.columns[j])]:
            # A date and a time may have a column each, or there may be two of one.
            apart = len(dated) > 1 and ":" not in dated[0][0] and ":" in dated[1][0]
            steps = times.steps_in_seconds(
                [*map(" ".join, zip(*dated[:2], strict=True))] if apart else dated[0]
            )
        else:
            columns = [j for j in columns if roles.role_of(self.names[j]) != "calendar"]
            columns.sort(key=lambda j: roles.role_of(self.names[j]) != "time")
            steps = next(filter(np.size, map(self._clock_steps, columns)), None)
        if steps is None:
            return np.zeros(0, np.int64)
        steps[self.offsets[1:-1] - 1] = np.nan
        return np.flatnonzero(times.holes(steps)) + 1

    def _clock_steps(self, column: int) -> Floats:
        """Return the steps of a numeric column if it tells the time, or else an empty array."""
        with contextlib.suppress(ValueError):  # A column that is not used need not be readable.
            steps, role = np.diff(self.numbers(column)), self.role(column)
            if times.is_packed(self.numbers(column)):
                dates = len(self.columns[column][0]) == len("20010101")
                seconds = times.steps_in_seconds(self.columns[column]) if dates else None
                return np.zeros(0) if seconds is None else seconds
            # A running total never falls either, but its steps are of any size.
            if role is Role.TIME or (role is Role.CLOCK and roles.is_even(steps[steps > 0])):
                return steps
        return np.zeros(0)

    def _categories(self, column: int) -> list[str]:
        """Return the values of a column that holds text."""
        cells = self.columns[column]
        if is_numeric(cells):
            return []
        values = sorted({cell.strip() for cell in set(cells) if not is_missing(cell)})
        if len(values) > _MOST_CATEGORIES:
            raise ValueError(
                f"{self.name}: column {self.names[column]!r} has {len(values):,} texts, and at "
                f"most {_MOST_CATEGORIES} can be categories"
            )
        return values

    @functools.cached_property
    def _has_decimal_commas(self) -> bool:
        columns = (cells for cells in self.columns if is_numeric(cells))
        return has_decimal_comma(itertools.chain.from_iterable(columns))

    def _no_inputs(self) -> ValueError:
        listed = ", ".join(f"{name} ({self.role(j).value})" for j, name in enumerate(self.names))
        return ValueError(
            f"{self.name} has no column of measurements to use, among {listed}. Name them with "
            "--columns; text is taken as categories."
        )

    def as_trained(self, trained: Layout) -> Selection:
        if not trained.named:  # The model was trained in Python, on arrays.
            inputs = self.default_inputs(None)
            if len(inputs) == len(trained.columns) + 1:
                inputs = self.default_inputs(self.default_label())
            if len(inputs) != len(trained.columns):
                raise self._mismatch(trained, ", ".join(self.names[j] for j in inputs) or "none")
        else:
            self._check_unnamed(trained)
            inputs = [self.column("the model", name) for name in trained.columns]
        label = self.default_label() if trained.label is None else self.find(trained.label)
        return Selection(inputs, None if label in inputs else label)

    def _check_unnamed(self, trained: Layout) -> None:
        """Raise if a file without a header differs in width, unless by a missing last label."""
        lacks_label = (self.width, trained.label) == (trained.width - 1, str(self.width))
        if self.table.header or not trained.label or self.width == trained.width or lacks_label:
            return
        raise ValueError(
            f"{self.name}: it has no header, and {self.width} column(s) where the training file "
            f"had {trained.width}. Give it a header with {', '.join(map(str, trained.columns))}."
        )
