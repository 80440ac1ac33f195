"""Numbers in the cells of a table."""

import contextlib
import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from margent._native.types import Floats

_MISSING = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "."])
_TRUTH = {"true": "1", "false": "0"}
_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?")
_GROUPED = re.compile(r"[-+]?\d{1,3}([,.'\s]\d{3})+([.,]\d+)?")
# With one kind of mark between the thousands, and perhaps another before the decimals.
_MARKED = re.compile(
    r"([-+]?[1-9][0-9]{0,2}([,.'\s])[0-9]{3}(?:\2[0-9]{3})*)(?:(?!\2)([.,])([0-9]+))?"
)
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[,.][0-9]{3}")


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def is_number(cell: str) -> bool:
    """Return whether a person would take the cell for a number. `parse` may still refuse it."""
    cell = _plain(cell)
    return bool(_NUMBER.fullmatch(cell) or _GROUPED.fullmatch(cell))


def is_numeric(cells: Sequence[str]) -> bool:
    """Return whether most of a column's values are numbers."""
    present = [cell for cell in cells[:: len(cells) // 500 + 1] if not is_missing(cell)]
    present = present or [cell for cell in cells if not is_missing(cell)]
    return 2 * sum(map(is_number, present)) > len(present)


def has_fraction(cells: Iterable[str]) -> bool:
    """Return whether any cell is a number with decimals."""
    return any(("." in cell or "," in cell) and is_number(cell) for cell in cells)


def has_decimal_comma(cells: Iterable[str]) -> bool:
    """Return whether any cell can only be a number with a decimal comma."""
    return any(_decimal_mark(_plain(cell)) == "," for cell in cells if "," in cell)


def parse(
    cells: Sequence[str], place: Callable[[int], str], *, semicolons: bool, commas: bool
) -> Floats:
    """Parse a column's numbers, with NaN for the missing. ``place`` names a row in an error.

    ``semicolons`` says that those separate the fields, and ``commas`` that the file has a decimal
    comma somewhere.
    """
    with contextlib.suppress(ValueError):
        values = np.array(cells, np.float64)
        if not commas and not np.isinf(values).any() and "_" not in "".join(cells):
            return values
    present = {row: _plain(cell) for row, cell in enumerate(cells) if not is_missing(cell)}
    marks = {_decimal_mark(cell) for cell in present.values()} - {None}
    if not marks:  # Only 1.020 or 1,020, if anything, and the file must say which they are.
        used = {mark for mark in ".," if any(mark in cell for cell in present.values())}
        likely = {","} if commas or (semicolons and used == {","}) else {"."}
        marks = set(likely) if used <= likely else set()
    elif not any(_MARKED.fullmatch(x) and _decimal_mark(x) for x in present.values()):
        # A column shows no sign of marking thousands, so another mark in it is in doubt.
        marks |= {mark for mark in ".," if any(mark in cell for cell in present.values())}
    if len(marks) != 1:
        _check_unambiguous(present, place, mixed=bool(marks))
    values = np.full(len(cells), np.nan)
    for row, cell in present.items():
        values[row] = _value(cell, marks)
        if np.isinf(values[row]):
            raise ValueError(
                f"{place(row)}: expected a finite number or nothing; got {cell[:60]!r}"
            )
    return values


def _check_unambiguous(cells: dict[int, str], place: Callable[[int], str], *, mixed: bool) -> None:
    """Raise if a cell is ambiguous, in a column that shows no decimal mark, or both (``mixed``)."""
    for row, cell in cells.items():
        if _THOUSANDS.fullmatch(cell):
            raise ValueError(
                f"{place(row)}: cannot tell whether the mark in {cell!r} is for decimals or "
                f"thousands, so it may be {cell.replace(',', '.')} or {re.sub('[.,]', '', cell)}. "
                "Write the file with one kind of decimal mark, and none between the thousands."
            )
    for row, cell in cells.items():
        if mixed and "," in cell:
            raise ValueError(
                f"{place(row)}: cannot tell whether the comma in {cell!r} marks decimals or "
                "thousands. Write the column with decimal points alone."
            )


def _decimal_mark(cell: str) -> str | None:
    """Return the decimal mark that a cell implies, if it can mean one number only."""
    if _THOUSANDS.fullmatch(cell):
        return None
    if marked := _MARKED.fullmatch(cell):
        return marked[3] or {",": ".", ".": ","}.get(marked[2])
    return next((mark for mark in ".," if mark in cell and _NUMBER.fullmatch(cell)), None)


def _value(cell: str, decimal_marks: set[str | None]) -> float:
    """Parse a cell, or return infinity if it is not a number."""
    marked = _MARKED.fullmatch(cell)
    if marked and not (_THOUSANDS.fullmatch(cell) and marked[2] in decimal_marks):
        return float(f"{marked[1].replace(marked[2], '')}.{marked[4] or 0}")
    return float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else np.inf


def _plain(cell: str) -> str:
    cell = cell.strip().replace("\N{MINUS SIGN}", "-").removesuffix("%")
    return _TRUTH.get(cell.lower(), cell)
