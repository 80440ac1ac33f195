"""The file of ``margent segment --runs``: a row for each run of one state."""

import collections
import contextlib
import csv
import io
import itertools
from collections.abc import Sequence

from margent._formats.recordings import RecordingFile
from margent._formats.roles import Role
from margent._formats.sequences import SequenceFile
from margent._formats.table import inert


def runs_text(states: Sequence[Sequence[object]], file: SequenceFile) -> str:
    """Format the runs as CSV. ``start`` and ``stop`` are as in a slice of the run's sequence."""
    names, times = _names_and_times(file) if isinstance(file, RecordingFile) else ([], [])
    out, first, rows = io.StringIO(), 0, collections.Counter[object]()
    writer = csv.writer(out, lineterminator="\n")
    clock = ["first_time", "last_time"] if times else []
    writer.writerow(["sequence", "state", "start", "stop", "length", *clock])
    for number, sequence in enumerate(states):
        name = inert(names[first]) if names else number
        # A named sequence goes on counting after a hole in its time.
        start = origin = rows[name]
        for state, run in itertools.groupby(sequence):
            stop = start + sum(1 for _ in run)
            ends = [times[first + t - origin] for t in (start, stop - 1)] if times else []
            writer.writerow([name, inert(str(state)), start, stop, stop - start, *map(inert, ends)])
            start = stop
        first, rows[name] = first + len(sequence), start
    return file.bom + out.getvalue()


def _names_and_times(file: RecordingFile) -> tuple[list[str], list[str]]:
    """Return each row's sequence name and time, as the file spells them, if it has them."""
    roles = {}
    for j in file.passed_through():
        with contextlib.suppress(ValueError):  # A column that is not used need not be readable.
            roles[j] = file.role(j)
    clocks = ([j for j in roles if roles[j] is role] for role in (Role.TIME, Role.CLOCK))

    def joined(columns: Sequence[int]) -> list[str]:
        rows = zip(*(file.columns[j] for j in columns), strict=True)
        return [" ".join(cell.strip() for cell in row) for row in rows]

    return joined(file.keys), joined(next(filter(None, clocks), []))
