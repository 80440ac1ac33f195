"""JSON lines of tokens and tags, as Hugging Face's data sets export them."""

import json
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from margent._data.checks import describe, warn
from margent._data.limits import MAX_COLUMNS
from margent._data.types import Label
from margent._formats.json_records import Record, records
from margent._formats.roles import PREDICTED
from margent._formats.sequences import Block, Row, SequenceFile
from margent._formats.table import new_name

_TOKEN_KEYS = ("tokens", "words")
# In place of the cells of a list that a record lacks. It is a fault only if the list is used.
_ABSENT = object()


def has_tokens(first: list[dict[str, Any]]) -> bool:
    """Whether most of a file's first records are of tokens, as opposed to texts."""
    return 2 * sum(map(_has_tokens, first)) >= max(len(first), 1)


def _has_tokens(fields: dict[str, Any]) -> bool:
    """Prodigy has tokens too, but as objects, and beside a text with spans."""
    tokens = next((fields[key] for key in _TOKEN_KEYS if key in fields), None)
    plain = isinstance(tokens, list) and not any(isinstance(token, dict) for token in tokens)
    return plain and not ("text" in fields and "spans" in fields and len(_lists(fields)) < 2)


class JsonTokenFile(SequenceFile):
    """A record is a sequence. Its columns are the tokens, and each other list of their length."""

    title = "JSON"
    _records: list[Record]  # Those of the last block.
    _unit = "line"
    _numbered = False

    def blocks(self) -> Iterator[Block]:
        for group in records(self.stream):
            self._records = group
            sequences = [self._rows(record) for record in self._records]
            places = [at for at, rows in enumerate(sequences) for _ in rows]
            numbers = [record.number for record in self._records]
            yield Block([], numbers, [rows for rows in sequences if rows], places, {})

    def place(self, line: int) -> str:
        return f"{self.name}, {self._unit} {line}"

    def _rows(self, record: Record) -> list[Row]:
        fields, self._unit = record.fields, record.unit
        key = next((key for key in self.names[:1] or _TOKEN_KEYS if key in fields), "tokens")
        tokens = fields.get(key)
        if not isinstance(tokens, list) or not all(isinstance(token, str) for token in tokens):
            raise ValueError(
                f"{self.place(record.number)}: expected {key!r} to be a list of strings; "
                f"got {describe(tokens)}"
            )
        lists = _lists(fields)
        if tokens and not self.width:
            others = [name for name in fields if name != key and isinstance(fields[name], list)]
            self.names = (key, *([name for name in others if name in lists] or others))
            if len(self.names) > MAX_COLUMNS:
                raise ValueError(f"{self.place(record.number)}: more than {MAX_COLUMNS:,} lists")
            self.width, self.first_line = len(self.names), record.number
        columns = [lists.get(name) or [_ABSENT] * len(tokens) for name in self.names]
        return [
            [str(x) if type(x) is int else x for x in row] for row in zip(*columns, strict=True)
        ]

    def default_inputs(self, label: int | None) -> list[int]:
        """The word alone, since the other lists are answers too."""
        return [0] if label != 0 else []

    def inputs(self, block: Block) -> list[Any]:
        for column in self.selection.inputs:
            self._require(block, column, (_ABSENT, None))
        return super().inputs(block)

    def labels(self, block: Block, column: int, *, partial: bool) -> list[list[Label]]:
        self._require(block, column, (_ABSENT,))
        key = self.names[column]
        tags = (tag for record in self._records for tag in _lists(record.fields).get(key, ()))
        if not self._numbered and any(type(tag) is int for tag in tags):
            self._numbered = True
            warn(
                f"{self.name}: the tags in {key!r} are numbers, and the file does not name them. "
                "They are labels as they stand; for entities and their scores, export the names."
            )
        return super().labels(block, column, partial=partial)

    def _require(self, block: Block, column: int, faults: tuple[object, ...]) -> None:
        for row, place in zip(block.rows(), block.places, strict=True):
            if row[column] in faults:
                raise ValueError(
                    f"{self.place(block.numbers[place])}: expected {self.names[column]!r} to be a "
                    "list with a string or an integer for each token"
                )

    def with_labels(
        self, block: Block, labels: Iterable[str], classes: Collection[str]
    ) -> list[str]:
        """Each record on a line, with the prediction as one more list."""
        name = new_name(PREDICTED, self.names)
        lists: list[list[str]] = [[] for _ in self._records]
        for place, label in zip(block.places, labels, strict=True):
            lists[place].append(label)
        pairs = zip(self._records, lists, strict=True)
        return [json.dumps({**record.fields, name: own}) for record, own in pairs]


def _lists(fields: dict[str, Any]) -> dict[str, list[Any]]:
    """Those with a string, an integer or null for each token."""
    tokens: list[Any] = next(
        (fields[key] for key in _TOKEN_KEYS if isinstance(fields.get(key), list)), []
    )
    return {
        key: value
        for key, value in fields.items()
        if isinstance(value, list)
        and len(value) == len(tokens)
        and set(map(type, value)) <= {str, int, type(None)}
    }
