"""CRFsuite's text data: on each line a label, then attributes as ``name`` or ``name:weight``."""

import math
import re
from collections.abc import Collection, Iterable
from typing import Any

from margent._formats.selection import Selection
from margent._formats.sequences import Block, Row
from margent._formats.tokens.lines import LineFile, rewritten

_FIELD = re.compile(r"((?:\\[:\\]|[^:])*+)(?::(.*))?", re.DOTALL)
_ESCAPE = re.compile(r"\\([:\\])")
# What C's atof reads, less the forms that are not finite.
_NUMBER = re.compile(r"\s*[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_NOT_FINITE = ("nan", "inf", "infinity")
_ATTRIBUTE = re.compile(r"\S=.|\]=|[^\W\d]:[-.\d]+$|^(__)?[BE]OS(__)?$")
_WEIGHT_LINE = "@weight:"

Item = list[str] | dict[str, float]


class CrfsuiteFile(LineFile):
    """A file in CRFsuite's format, in which a row is the label and the item."""

    title = "CRFsuite's format"
    holds_both_labels = False

    @staticmethod
    def recognises(first: str, head: list[str]) -> bool:
        """Return whether the first field is like a label, and the last and most like attributes."""
        label, *fields = [cell for cell in first.split("\t") if cell] or [""]
        named = [_ATTRIBUTE.search(cell) is not None for cell in fields]
        like = "=" not in label and len(named) >= 2 and named[-1] and 2 * sum(named) > len(named)
        return like or first.startswith(_WEIGHT_LINE)

    def split(self, line: str, number: int) -> Row:
        try:
            if line.startswith(_WEIGHT_LINE):
                self._weight = _parse_weight(line)
                return []
            label, item = _parse_item(line)
            if label.startswith("@"):
                raise ValueError(f"expected a label or {_WEIGHT_LINE}; got {label[:60]!r}")
        except ValueError as error:
            raise ValueError(f"{self.place(number)}: {error}") from None
        return [label, item]

    @property
    def selection(self) -> Selection:
        options = self.options
        if options.columns is not None or options.label is not None or options.ignore:
            raise ValueError(f"{self.name}: {self.title} has no columns to choose from")
        if not (self.labelled or self.trained):
            raise ValueError(f"{self.name}: expected tokens; if they are, give --format columns")
        return self.as_trained(self.trained) if self.trained else Selection([1], 0)

    def inputs(self, block: Block) -> list[Any]:
        [column] = self.selection.inputs
        return [[row[column] for row in rows] for rows in block.sequences]

    def require_labels(self, block: Block, *, partial: bool) -> None:
        for index in block.places:
            if block.lines[index].startswith("\t"):
                line = self.place(block.numbers[index])
                raise ValueError(f"{line}: it starts with a tab, so has no label")

    def check_choice(self, block: Block) -> None:
        if not any(item for _, item in block.rows()):
            raise ValueError(f"{self.name}: no line has attributes, which must follow tabs")

    def with_labels(
        self, block: Block, labels: Iterable[str], classes: Collection[str]
    ) -> list[str]:
        """Write the true and the predicted label alone, as CRFsuite does."""
        pairs = zip(block.rows(), labels, strict=True)
        lines = rewritten(block, (f"{row[0] or '_'}\t{label}" for row, label in pairs))
        return [line for line in lines if not line.startswith(_WEIGHT_LINE)]


def _parse_item(line: str) -> tuple[str, Item]:
    """Parse the label and the attributes. A colon that no number follows is part of a name."""
    label, *fields = line.split("\t")
    if ":" not in line and "\\" not in line:
        return label, [field for field in fields if field]
    item: dict[str, float] = {}
    for field in filter(None, fields):
        name, text = _split(field)
        weight = 1.0
        if text and _NUMBER.fullmatch(text.rstrip()):
            weight = float(text)
        elif text:
            name = _ESCAPE.sub(r"\1", field)
        if not math.isfinite(weight) or (text or "").strip(" +-").lower() in _NOT_FINITE:
            raise ValueError(f"the weight in {field[:60]!r} must be finite")
        item[name] = item.get(name, 0.0) + weight
    return _split(label)[0], item


def _parse_weight(line: str) -> float:
    text = line.removeprefix(_WEIGHT_LINE).strip()
    if not _NUMBER.fullmatch(text) or not 0 <= float(text) < math.inf:
        raise ValueError(f"expected a weight of 0 or more, as in @weight:2.5; got {line[:60]!r}")
    return float(text)


def _split(field: str) -> tuple[str, str | None]:
    if "\\" not in field:
        name, _, weight = field.partition(":")
        return name, weight
    match = _FIELD.fullmatch(field)
    assert match is not None
    return _ESCAPE.sub(r"\1", match[1]), match[2]
