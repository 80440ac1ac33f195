"""What a model remembers of its training file, to read later files in the same way."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

from margent._data.contents import require
from margent._formats.options import Column, Kind


@dataclasses.dataclass(frozen=True)
class Layout:
    """A training file's columns: by name if it had names, and otherwise by number."""

    kind: Kind
    format: str
    width: int  # The file's number of columns, or 0 if that is not known.
    columns: list[Column]  # The inputs.
    label: Column | None
    ragged: bool = False  # Whether a row needs only these columns.
    sequence: list[str] = dataclasses.field(default_factory=list)  # Columns that name a sequence.
    # The values of each input of a recording that has text.
    categories: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    tag_names: list[str] | None = None  # What the labels 0, 1, 2 and so on stand for.

    @property
    def named(self) -> bool:
        return isinstance(self.columns[0], str)

    def store(self) -> dict[str, Any]:
        return {**dataclasses.asdict(self), "kind": self.kind.value}

    @classmethod
    def restore(cls, stored: Mapping[str, Any]) -> Self:
        self = cls(**{**stored, "kind": Kind(stored["kind"])})
        typed = type(self.format) is str and type(self.width) is int and type(self.columns) is list
        require(typed and self.columns, "the file layout is incomplete")
        used = [*self.columns, *([] if self.label is None else [self.label])]
        names: list[object] = [
            *self.sequence,
            *(x for values in self.categories.values() for x in values),
        ]
        names += self.tag_names or ()
        if self.named:
            names += used
        else:
            inside = all(type(column) is int and 0 <= column < self.width for column in used)
            require(inside, "the file layout is out of range")
        require(all(type(name) is str for name in names), "the file layout has the wrong names")
        return self
