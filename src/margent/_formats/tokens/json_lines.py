"""JSON lines of tokens and tags, as Hugging Face's data sets export them."""

import collections
import json
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from margent._data.checks import describe, warn
from margent._data.limits import MAX_COLUMNS
from margent._data.types import Label
from margent._formats.faults import Faults
from margent._formats.json_records import JsonRecord, records
from margent._formats.roles import PREDICTED, role_of
from margent._formats.sequences import Block, Row, SequenceFile
from margent._formats.table import new_name

_TOKEN_KEYS = ("tokens", "words")
# In place of the cells of a list that a record lacks. It is a fault only if the list is used.
_ABSENT = object()


def has_tokens(first: list[dict[str, Any]]) -> bool:
    """Return whether most of a file's first records are of tokens, as opposed to texts."""
    return 2 * sum(map(_has_tokens, first)) >= max(len(first), 1)


def _has_tokens(fields: dict[str, Any]) -> bool:
    """Return whether a record is of tokens. Prodigy's are objects, beside a text with spans."""
    tokens = next((fields[key] for key in _TOKEN_KEYS if key in fields), None)
    plain = isinstance(tokens, list) and not any(isinstance(token, dict) for token in tokens)
    return plain and not ("text" in fields and "spans" in fields and len(_lists(fields)) < 2)


class JsonTokenFile(SequenceFile):
    """JSON records, each a sequence. The columns are the tokens and other lists of their length."""

    title = "JSON"
    _records: list[JsonRecord]  # The valid records of the last block.
    _unit = "line"
    _numbered = False

    def blocks(self) -> Iterator[Block]:
        faults = Faults("records")
        for group in records(self.stream):
            if not self.width:
                self._name_columns(group)
            self._records, sequences = [], []
            for record in group:
                self._unit, lists = record.unit, _lists(record.fields)
                if fault := record.fault or self._fault(record.fields, lists):
                    faults.add(f"{self.place(record.number)}: {fault}")
                else:
                    self._records.append(record)
                    sequences.append(self._rows(lists))
                    faults.passed()
            places = [at for at, rows in enumerate(sequences) for _ in rows]
            numbers = [record.number for record in self._records]
            yield Block([], numbers, [rows for rows in sequences if rows], places, {})
        faults.settle()

    def place(self, line: int) -> str:
        return f"{self.name}, {self._unit} {line}"

    def _name_columns(self, group: list[JsonRecord]) -> None:
        """Take as columns the lists that fit most records' tokens, or are named as labels are."""
        filled = [record for record in group if _tokens(record.fields)]
        if not filled:
            return
        fitting = collections.Counter(key for record in filled for key in _lists(record.fields))
        lists = {k: 0 for x in filled for k, value in x.fields.items() if isinstance(value, list)}
        word = max(_TOKEN_KEYS, key=fitting.__getitem__)
        others = (x for x in lists if 2 * fitting[x] >= len(filled) or role_of(x) == "label")
        self.names = tuple(dict.fromkeys([word, *others]))
        self.width, self.first_line = len(self.names), filled[0].number
        if self.width > MAX_COLUMNS:
            raise ValueError(f"{self.name}: the records have more than {MAX_COLUMNS:,} lists")

    def _fault(self, fields: dict[str, Any], lists: dict[str, list[Any]]) -> str | None:
        """Describe what is wrong with the lists to be used of a record, if anything."""
        key = self.names[0] if self.names else next(iter(lists), "tokens")
        tokens = fields.get(key)
        if not isinstance(tokens, list) or set(map(type, tokens)) - {str}:
            return f"expected {key!r} to be a list of strings; got {describe(tokens)}"
        if not tokens:
            return None
        inputs, label = self.selection
        for column in [*inputs, *([label] if self.labelled and label is not None else [])]:
            name = self.names[column]
            if name not in lists or (column != label and None in lists[name]):
                return _expected(name, len(tokens), fields.get(name))
        return None

    def _rows(self, lists: dict[str, list[Any]]) -> list[Row]:
        count = len(lists[self.names[0]]) if self.names else 0
        columns = [lists.get(name) or [_ABSENT] * count for name in self.names]
        return [
            [str(x) if type(x) is int else x for x in row] for row in zip(*columns, strict=True)
        ]

    def default_inputs(self, label: int | None) -> list[int]:
        """Return the word's column alone, since the other lists are annotations too."""
        return [0] if label != 0 else []

    def labels(self, block: Block, column: int, *, partial: bool) -> list[list[Label]]:
        key = self.names[column]
        for rows, start in zip(block.sequences, block.starts(), strict=False):
            record = self._records[block.places[start]]
            if rows[0][column] is _ABSENT:
                fault = _expected(key, len(rows), record.fields.get(key))
                raise ValueError(f"{self.place(record.number)}: {fault}")
            if not (self._numbered or self.tag_names) and type(record.fields[key][0]) is int:
                self._numbered = True
                warn(
                    f"{self.name}: the tags in {key!r} are numbers, and are labels as they stand. "
                    "For entities and their scores, give --tag-names, or tag_names= in Python."
                )
        return super().labels(block, column, partial=partial)

    def with_labels(
        self, block: Block, labels: Iterable[str], classes: Collection[str]
    ) -> list[str]:
        """Write each record on a line, with the prediction as one more list."""
        name = new_name(PREDICTED, self.names)
        lists: list[list[str]] = [[] for _ in self._records]
        for index, label in zip(block.places, labels, strict=True):
            lists[index].append(label)
        pairs = zip(self._records, lists, strict=True)
        return [json.dumps({**record.fields, name: tags}) for record, tags in pairs]


def _expected(key: str, count: int, value: object) -> str:
    got = (
        f"{len(value)} entries"
        if isinstance(value, list) and len(value) != count
        else describe(value)
    )
    return (
        f"expected {key!r} to be a list with a string or an integer for each of the {count} "
        f"tokens; got {got}"
    )


def _tokens(fields: dict[str, Any]) -> list[Any]:
    return next((fields[key] for key in _TOKEN_KEYS if isinstance(fields.get(key), list)), [])


def _lists(fields: dict[str, Any]) -> dict[str, list[Any]]:
    """Return the fields that have a string, an integer or null for each token."""
    tokens = _tokens(fields)
    return {
        key: value
        for key, value in fields.items()
        if isinstance(value, list)
        and len(value) == len(tokens)
        and set(map(type, value)) <= {str, int, type(None)}
    }
