"""CRF++ feature templates."""

import os
import re

from margent._data.checks import describe
from margent._data.streams import read_text
from margent._features.patterns import MAX_REACH, Macro, Pattern

_MACRO = re.compile(r"%x\[\s*([-+]?[0-9]{1,9})\s*,\s*([0-9]{1,9})\s*\]")
# A mistyped macro would otherwise pass as literal text, and the model would quietly be worse.
_MACRO_LIKE = re.compile(r"%[A-Za-z]?\s*[\[(]|%[xX]")


class Template:
    """Feature templates in the syntax of CRF++.

    Each ``U`` line makes one attribute per token: the whole line, with every ``%x[row,column]``
    replaced by that column (from 0) of the token ``row`` places away. Before the start of the
    sequence the macro gives ``_B-1``, ``_B-2`` and so on, and past its end ``_B+1``. A ``B`` line
    turns on the weights between neighbouring labels. Lines that start with ``#`` are comments.

    Parameters
    ----------
    text : str
        The lines of the template. For a file, use `from_file`.

    Examples
    --------
    >>> Template("U0:%x[0,0]\\nU1:%x[-1,0]/%x[0,0]\\nB")
    Template('U0:%x[0,0]\\nU1:%x[-1,0]/%x[0,0]\\nB')
    """

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise TypeError(
                f"a Template takes the template's text; got {describe(text)}. "
                "For a file, use Template.from_file(path)."
            )
        self._text = text
        self._patterns: list[Pattern] = []
        self._transitions = False
        for number, raw in enumerate(re.split(r"\r\n?|\n", text), 1):
            line = raw.strip()
            try:
                if line and not line.startswith("#"):
                    self._add(line)
            except ValueError as error:
                hint = " For a file, use Template.from_file(path)." if os.path.isfile(text) else ""
                raise ValueError(f"template line {number}: {error}; got {line!r}.{hint}") from None
        if not self._patterns and not self._transitions:
            raise ValueError("the template has no U or B line")

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], *, encoding: str | None = None) -> "Template":
        """Read a template file.

        Parameters
        ----------
        path : str or path-like
            The file.
        encoding : str, optional
            Needed only if the file is not UTF-8 and has no byte-order mark.

        Returns
        -------
        Template
        """
        text = read_text(path, encoding)
        try:
            return cls(text)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None

    @property
    def text(self) -> str:
        """The template as it was given."""
        return self._text

    def __repr__(self) -> str:
        return f"Template({self._text!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Template) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)

    def _add(self, line: str) -> None:
        if re.fullmatch(r"B\d*:?", line):
            self._transitions = True
            return
        if not line.startswith("U"):
            raise ValueError("expected a line that starts with U, or a B with no macro")
        parts = _MACRO.split(line)
        if any(_MACRO_LIKE.search(literal) for literal in parts[::3]):
            raise ValueError("expected each macro to look like %x[row,column]")
        pattern: list[str | Macro] = [parts[0]]
        for row, column, literal in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
            if abs(int(row)) > MAX_REACH:
                raise ValueError(f"expected rows between -{MAX_REACH} and {MAX_REACH}")
            pattern += [Macro(int(row), int(column)), literal]
        self._patterns.append([piece for piece in pattern if piece != ""])
