"""The feature templates of CRF++ and Wapiti."""

import os
import re
from typing import Any

from margent._data.checks import describe
from margent._data.limits import MAX_REACH, MAX_TEMPLATE
from margent._data.public import public
from margent._data.streams import TextStream, split_lines
from margent._features.tokens.patterns import EDGE, Macro, Pattern
from margent._features.tokens.wapiti_regex import Regex

_MACRO = re.compile(
    r"""%([xtmXTM])\[\s*(@?)([-+]?[0-9]{1,9})\s*,\s*([0-9]{1,9})\s*(?:,\s*"((?:\\.|[^"\\])*)"\s*)?\]"""
)
# A mistyped macro would otherwise pass as literal text, and the model would quietly be worse.
_MACRO_LIKE = re.compile(r"%[A-Za-z]?\s*[\[(]|%[xX]")
# A file's name such as basic.tpl, given in place of its text, would pass for a B line.
_PATH = re.compile(r"[\w-]*[./\\][^%\n]*")
_WAPITI = re.compile(r"^[ub*]|%[tmXTM]\[|%x\[\s*@")


@public
class Template:
    """Feature templates in the syntax of CRF++ or Wapiti.

    Each ``U`` line makes one attribute per token: the whole line, with every ``%x[row,column]``
    replaced by that column (from 0) of the token ``row`` places away. Before the start of the
    sequence the macro gives ``_B-1``, ``_B-2`` and so on, and past its end ``_B+1``. A ``B`` line
    turns on the weights between neighbouring labels; with macros, its attribute has weights for
    each pair of labels. Lines that start with ``#`` are comments. Wapiti adds ``*`` lines, which
    are both kinds; ``%X`` for lower case; ``%t`` and ``%m`` for regular expressions; and rows such
    as ``@1``, the first token.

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
        if len(text) > MAX_TEMPLATE:
            raise ValueError(f"a template may have {MAX_TEMPLATE:,} characters; got {len(text):,}")
        self._text = text
        self._patterns: list[Pattern] = []
        self._transitions = False
        self._widest = (0, 0, "")  # How many columns it reads, and the first line that does.
        lines = [line.strip() for line in re.split(r"\r\n?|\n", text)]
        wapiti = any(_WAPITI.search(line) for line in lines if not line.startswith("#"))
        for number, line in enumerate(lines, 1):
            try:
                width = self._add(line, wapiti=wapiti) if line and line[0] != "#" else 0
            except ValueError as error:
                hint = " For a file, use Template.from_file(path)." if os.path.isfile(text) else ""
                raise ValueError(
                    f"template line {number}: {error}; got {line[:200]!r}.{hint}"
                ) from None
            if width > self._widest[0]:
                self._widest = (width, number, line)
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
        text = "\n".join(split_lines(TextStream(path, encoding).read(MAX_TEMPLATE)))
        try:
            return cls(text)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None

    @property
    def text(self) -> str:
        """The template as it was given."""
        return self._text

    def __getstate__(self) -> dict[str, object]:
        """Return the state without the patterns, since their classes are private."""
        return {name: value for name, value in vars(self).items() if name != "_patterns"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        Template.__init__(self, self._text)

    def __repr__(self) -> str:
        return f"Template({self._text!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Template) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)

    def _add(self, line: str, *, wapiti: bool) -> int:
        """Add a line's patterns, and return how many columns the line reads."""
        if wapiti:
            line = line[0].lower() + line[1:].partition("#")[0].rstrip()
        kind, end = line[0].lower(), 0
        pattern: list[str | Macro] = []
        for match in _MACRO.finditer(line):
            pattern += [line[end : match.start()], _macro_of(match, wapiti=wapiti)]
            end = match.end()
        pattern.append(line[end:])
        if kind not in "ub*" or (kind == "b" and _PATH.fullmatch(self._text)):
            raise ValueError("expected a line that starts with U, B or *")
        if any(isinstance(piece, str) and _MACRO_LIKE.search(piece) for piece in pattern):
            raise ValueError("expected each macro to look like %x[row,column]")
        pieces = [piece for piece in pattern if piece != ""]
        if kind != "b":
            self._patterns.append(pieces)
        if kind != "u" and end:
            self._patterns.append([EDGE, *pieces])
        self._transitions |= kind != "u" and not end
        return max((piece.column + 1 for piece in pieces if isinstance(piece, Macro)), default=0)


def _macro_of(match: re.Match[str], *, wapiti: bool) -> Macro:
    command, absolute, row, column, regex = match.groups()
    if abs(int(row)) > MAX_REACH:
        raise ValueError(f"expected rows between -{MAX_REACH} and {MAX_REACH}")
    if absolute and not int(row):
        raise ValueError("expected @1 for the first token or @-1 for the last, not @0")
    if (regex is None) != (command in "xX"):
        raise ValueError('expected %x[row,column], %t[row,column,"re"] or %m[row,column,"re"]')
    Regex(regex or "")  # To report a fault here, with its line.
    transform = "lower" if command.isupper() else "same"
    kind = command.lower() if wapiti else ""
    return Macro(int(row), int(column), transform, kind, regex or "", bool(absolute))
