"""What each column of a table holds, by its name and its values. The values outrank the name."""

import enum
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from margent._formats.numerals import has_fraction, is_missing, is_numeric
from margent._formats.options import Column
from margent._native.types import Floats, Ints

PREDICTED = "predicted"
# What a name suggests, once it is in lower case with a space between words. The first fit wins.
_NAMES = {
    "prediction": rf"{PREDICTED}( \d+)?",
    "word": r"(word|token|form)s?",
    "text": r"texts?",
    "label": r"((ner|bio|iob|entity|gold|true) )?(tag|label)s?|ner|bio|iob|entity",
    "answer": r"(label|tag|state|class|target|activity|cluster|(ground )?truth)( id| \d+)?",
    "sequence": (
        r"(sent|sentence|doc|document|seq|sequence|series|session|subject|trial|run|recording"
        r"|utterance|participant|patient|user)"
        r"( ?(id|idx|index|no|nr|num|number))?"
    ),
    "counter": r"((word|token) ?)?(id|idx|index)|no",
    "id": r".+ id|row( ?(idx|index|names))?|unnamed \d+|",
    "time": r"(date ?)?time( ?stamp)?( (s|ms|sec|utc))?|(.* )?(date|timestamp)|frame|step|ts?",
    "calendar": r"year|month|week|day|hour|minute",
}
_DATE = re.compile(
    r"\s*(\d{1,4}[-/:]\d{1,2}\b|\d{1,4}\.\d{1,2}\.\d"
    r"|\d{1,2}[- ][A-Za-z]{3}|[A-Za-z]{3,9} \d{1,2},? \d{4})"
)
# R writes this for an empty cell.
EMPTY = ("", "NA")
# Fewer rises than this may be coincidence, and fewer rows for each id are no sequence.
_MIN_COUNT = 10
_MOST_ANSWERS = 100


class Role(enum.Enum):
    """What a column holds, as messages say it."""

    NUMBER = "number"
    TEXT = "text"
    SEQUENCE = "sequence"
    TIME = "date or time"
    CLOCK = "never falls, as time does"
    ID = "id"
    ANSWER = "labels"
    EMPTY = "empty"


def role_of(name: str) -> str | None:
    """Return the key of `_NAMES` that a column's name suggests."""
    words = _words(name)
    return next((role for role, names in _NAMES.items() if re.fullmatch(names, words)), None)


def is_header(cells: Sequence[str]) -> bool:
    """Return whether these names alone show a table of tokens or texts, whatever is below them."""
    named = [role_of(cell) for cell in cells if _words(cell[:100])]
    roles = set(named) - {None}
    decisive = {"word", "text"} & roles or {"sequence", "label"} <= roles
    return bool(decisive) and len(roles) > 1 and max(map(len, cells)) < 100


def find_column(names: Sequence[str], width: int, column: Column) -> int | None:
    """Find a column by its name, in any letter case; or by its number, from the end if negative."""
    text = str(column).strip()
    if text in names:
        return names.index(text)
    if alike := [j for j, name in enumerate(names) if _folded(name) == _folded(text)]:
        return alike[0]
    if text.removeprefix("-").isdecimal() and -width <= int(text) < width:
        return int(text) % width
    return None


def default_label(names: Sequence[str]) -> int:
    """Return the last column that is named as labels are, or else the last that could hold them."""
    roles = dict(enumerate(map(role_of, names)))
    others = [j for j, role in roles.items() if names[j] and role not in ("prediction", "sequence")]
    return ([j for j, role in roles.items() if role == "label"] or others or [len(names) - 1])[-1]


def filled_down(cells: Iterable[str]) -> list[str]:
    """Fill empty cells from above, since a spreadsheet saves only the first of merged cells."""
    stripped = [cell.strip() for cell in cells]
    return [*itertools.accumulate(stripped, _first_filled)] if {*EMPTY} & {*stripped} else stripped


def _count_runs(values: Iterable[object]) -> int:
    return sum(1 for _ in itertools.groupby(values))


def numbers_stretches(name: str, cells: Sequence[str]) -> bool:
    """Return whether a column has an id or a number for each run of rows, and never twice."""
    cells = filled_down(cells)
    runs, values = _count_runs(cells), set(cells)
    numbered = runs > 1 and all(re.search(r"\d", value) for value in values)
    like_ids = role_of(name) in ("id", "counter") or (numbered and not has_fraction(values))
    return like_ids and all(values) and 0 < runs == len(values) <= len(cells) / 2


def sequence_columns(names: Sequence[str], columns: Sequence[Sequence[str]]) -> list[int]:
    """Return the columns that are named as sequence ids are, and whose values recur as ids do."""
    keys = {}
    for j, name in enumerate(names):
        named = role_of(name)
        if named == "sequence" or (named != "answer" and _words(name).split()[-1:] == ["id"]):
            cells = filled_down(columns[j])
            values = set(cells)
            if named == "sequence":  # A counter of packets has a new value in every row.
                counts = len(values) > _MOST_ANSWERS and _count_runs(cells) == len(cells)
                recurs = 2 * len(values) <= len(cells) and any(values) and not counts
            else:
                recurs = _MIN_COUNT * len(values) <= len(cells) and not has_fraction(values)
            if recurs and (named == "sequence" or all(values)):
                keys[j] = cells
    return [j for j in keys if not _is_switch(names[j], keys[j], [keys[k] for k in keys if k != j])]


def column_role(name: str, cells: Sequence[str], numbers: Callable[[], Floats], ends: Ints) -> Role:
    """Infer a column's role. ``numbers`` parses it, and ``ends`` has each sequence's stop row."""
    named = role_of(name) or ""
    by_name = {"time": Role.TIME, "calendar": Role.TIME, "counter": Role.ID, "id": Role.ID}
    if all(map(is_missing, cells)):
        return Role.EMPTY
    if named == "prediction":
        return Role.ANSWER
    if not is_numeric(cells):
        if named in ("label", "answer"):
            return Role.ANSWER
        return Role.TIME if are_dates(cells) else by_name.get(named, Role.TEXT)
    try:
        values = numbers()
    except ValueError:
        if named in by_name:
            return by_name[named]
        raise
    steps = np.delete(np.diff(values), ends[:-1] - 1)
    steps = steps[~np.isnan(steps)]
    whole = not np.nan_to_num(values % 1).any()
    if (named in ("calendar", "id") and whole) or (named in by_name and _runs_on(steps)):
        return by_name[named]
    if named == "sequence" and len(np.unique(values)) > _MIN_COUNT and _runs_on(steps):
        return Role.ID
    if named in ("label", "answer") and whole and len(np.unique(values)) <= _MOST_ANSWERS:
        return Role.ANSWER
    forward, back = steps[steps > 0], np.count_nonzero(steps < 0)
    # An even clock may be set back, or start again, now and then.
    rises = len(forward) >= _MIN_COUNT and (
        not back or (100 * back <= len(forward) and is_even(forward))
    )
    counts_down = len(steps) >= _MIN_COUNT and (steps < 0).all() and is_even(steps)
    return Role.CLOCK if rises or counts_down else Role.NUMBER


def are_dates(cells: Sequence[str]) -> bool:
    """Return whether a column has dates or times of day."""
    first = list(itertools.islice(itertools.filterfalse(is_missing, cells), _MIN_COUNT))
    return bool(first) and all(map(_DATE.match, first)) and not is_numeric(first)


def is_even(steps: Floats) -> bool:
    """Return whether most of the steps are of one size."""
    return len(steps) > 0 and bool(
        np.isclose(steps, np.median(steps), rtol=0.01, atol=0).mean() >= 0.8
    )


def _first_filled(above: str, cell: str) -> str:
    return above if cell in EMPTY else cell


def _runs_on(steps: Floats) -> bool:
    """Return whether the values are almost monotonic, or count up and start again."""
    rises, falls = steps[steps > 0], steps[steps < 0]
    if 100 * min(len(rises), len(falls)) <= max(len(rises), len(falls)):
        return True
    restarts = len(falls) < len(rises) and -np.median(falls) > 1.5 * np.median(rises)
    return bool(restarts) and is_even(rises)


def _is_switch(name: str, cells: list[str], other_keys: list[list[str]]) -> bool:
    """Return whether a flag or an id comes back after long runs, as a state would."""
    flag = {cell.lower() for cell in set(cells)} <= {"0", "1", "false", "true", "off", "on"}
    if role_of(name) == "sequence" and not flag:
        return False
    rows = list(zip(cells, *other_keys, strict=True))
    return len(set(rows)) < _count_runs(rows) <= len(rows) / 4


def _words(name: str) -> str:
    """Return a name in lower case, with one space at each word boundary."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", name).lower()))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()
