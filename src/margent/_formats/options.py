"""What a user may say about a file. ``margent --help`` reads this, so it imports no reader."""

import dataclasses
import enum
from collections.abc import Sequence
from typing import Self, TypeAlias

# A number from 0, or from the end if negative; or a name.
Column: TypeAlias = int | str

AUTO, COLUMNS, CRFSUITE, CSV, JSON_LINES = "auto", "columns", "crfsuite", "csv", "jsonl"
SPANS, TEXT = "spans", "text"  # An annotation tool's export, and a text on each line.
# The reader of tokens in each format, as module:class.
FORMATS = {
    COLUMNS: "margent._formats.tokens.columns:ColumnFile",
    "conllu": "margent._formats.tokens.conllu:ConlluFile",
    CRFSUITE: "margent._formats.tokens.crfsuite:CrfsuiteFile",
    CSV: "margent._formats.tokens.tabular:TokenTable",
    JSON_LINES: "margent._formats.tokens.json_lines:JsonTokenFile",
}
OFFSETS = ("characters", "utf-16", "graphemes")


class Kind(enum.Enum):
    """What a file holds, whatever its format."""

    TOKENS = "tokens"
    RECORDING = "recording"
    TEXTS = "texts"

    @property
    def title(self) -> str:
        return {"tokens": "tokens", "recording": "a recording", "texts": "raw text"}[self.value]


@dataclasses.dataclass(frozen=True)
class ReadingOptions:
    """The reading flags, each a field; the last field is no flag. None lets the reader choose."""

    encoding: str | None = None
    format: str = AUTO
    columns: Sequence[Column] | None = None
    ignore: Sequence[Column] | None = None
    label: Column | None = None
    sequence: Sequence[Column] | None = None
    header: bool | None = None
    partial: bool = False
    tag_names: Sequence[str] | None = None
    offsets: str | None = None
    by_position: bool = False  # A template counts the columns, so none may be left out.

    def for_later_files(self) -> Self:
        """Drop the choice of columns, which later files take from the first one's layout."""
        return dataclasses.replace(self, columns=None, ignore=None, label=None)
