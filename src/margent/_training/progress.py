"""Showing a solver's progress on standard error."""

import contextlib
import math
import sys
import time
from collections.abc import Callable, Iterator

from tqdm import tqdm

from margent._solvers.monitor import Record

_LOG_SECONDS = 2.0

Reporter = Callable[[str], None]


def silent(line: str) -> None:
    """Show nothing. This is the `Reporter` for when ``verbose`` is off."""


@contextlib.contextmanager
def status(*, verbose: bool) -> Iterator[Reporter]:
    """Give a function that shows a line: one live line on a terminal, and plain lines in a log."""
    if not verbose:
        yield silent
        return
    live, due = sys.stderr.isatty(), -math.inf
    with tqdm(bar_format="{desc} [{elapsed}]", disable=not live, leave=False) as bar:

        def report(line: str) -> None:
            nonlocal due
            bar.set_description_str(line, refresh=False)
            bar.update()
            if not live and time.monotonic() >= due:
                print(line, file=sys.stderr)
                due = time.monotonic() + _LOG_SECONDS

        yield report


@contextlib.contextmanager
def progress(tol: float, *, verbose: bool) -> Iterator[Callable[[Record], None] | None]:
    """Give a solver's report function."""
    with status(verbose=verbose) as report:
        yield (lambda record: report(_describe(record, tol))) if verbose else None


def _describe(record: Record, tol: float) -> str:
    parts = [f"pass {record['iteration']} ({record['solver']})"]
    if record["objective"] is not None:
        parts.append(f"objective {record['objective']:.7g}")
    if record["duality_gap"] is not None:
        parts.append(f"gap {record['duality_gap']:.1e}, aiming at {tol:g}")
    elif record["estimated_gap"] is not None:
        parts.append(f"gap about {record['estimated_gap']:.1e}, aiming at {tol:g}")
    return ", ".join(parts)
