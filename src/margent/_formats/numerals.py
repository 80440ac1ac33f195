"""Numbers in the cells of a table."""

import contextlib
import re
from collections.abc import Callable, Sequence

import numpy as np

from margent._native.types import Floats

_MISSING = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "."])
_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?")
_GROUPED = re.compile(r"[-+]?\d{1,3}([,.'\s]\d{3})+([.,]\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def is_number(cell: str) -> bool:
    """Whether a person would take it for one. `parse` may still refuse it."""
    cell = _plain(cell)
    return bool(_NUMBER.fullmatch(cell) or _GROUPED.fullmatch(cell))


def is_numeric(cells: Sequence[str]) -> bool:
    """Whether most of a column's values are numbers."""
    present = [cell for cell in cells[:: len(cells) // 500 + 1] if not is_missing(cell)]
    present = present or [cell for cell in cells if not is_missing(cell)]
    return 2 * sum(map(is_number, present)) > len(present)


def parse(cells: Sequence[str], place: Callable[[int], str], *, semicolons: bool) -> Floats:
    """A column's numbers, with NaN for the missing. ``place`` names a row in an error."""
    with contextlib.suppress(ValueError):
        values = np.array(cells, np.float64)
        if not np.isinf(values).any() and "_" not in "".join(cells):
            return values
    present = {row: _plain(cell) for row, cell in enumerate(cells) if not is_missing(cell)}
    values = np.full(len(cells), np.nan)
    for row, cell in present.items():
        values[row] = float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else np.inf
        if np.isinf(values[row]) and _GROUPED.fullmatch(cell):
            raise ValueError(f"{place(row)}: write {cell!r} without a mark between the thousands")
        if np.isinf(values[row]):
            raise ValueError(
                f"{place(row)}: expected a finite number or nothing; got {cell[:60]!r}"
            )
    commas = [row for row, cell in present.items() if "," in cell]
    grouped = not semicolons and all(_THOUSANDS.fullmatch(present[row]) for row in commas)
    if commas and (grouped or any("." in cell for cell in present.values())):
        raise ValueError(
            f"{place(commas[0])}: cannot tell whether the comma in {present[commas[0]]!r} marks "
            "decimals or thousands. Write the column with decimal points alone."
        )
    return values


def _plain(cell: str) -> str:
    return cell.strip().replace("\N{MINUS SIGN}", "-")
