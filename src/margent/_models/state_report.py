"""What a fit without labels tells of its states, and of the choice of their number."""

from typing import Any, NamedTuple

import numpy as np

from margent._data.contents import Contents, require
from margent._native.types import Floats, Ints

SEARCHES = ("steps", "filters", "autoregression", "ratio")


class Candidate(NamedTuple):
    """A number of states that a search tried, and its score among that search's others."""

    search: str
    time_scale: int
    n_states: int
    score: float


class StateReport(NamedTuple):
    """The candidates, and the states' figures in the training data. An unused state has zeros."""

    candidates: list[Candidate]
    shares: Floats  # (n_states,)
    durations: Floats  # (n_states,): the median length of a run.
    spreads: Floats  # (n_states, n_columns)

    @classmethod
    def of(
        cls, candidates: list[Candidate], labels: Ints, offsets: Ints, values: Floats, k: int
    ) -> "StateReport":
        bounds = np.union1d(offsets, np.flatnonzero(np.diff(labels)) + 1)
        lengths, states = np.diff(bounds), labels[bounds[:-1]]
        durations, spreads = np.zeros(k), np.zeros((k, values.shape[1]))
        for state in np.unique(states):
            durations[state], rows = np.median(lengths[states == state]), values[labels == state]
            for j, column in enumerate(rows.T):
                if len(known := column[~np.isnan(column)]):
                    size = np.abs(known).max() or 1.0  # So that no square overflows.
                    spreads[state, j] = size * (known / size).std()
        return cls(candidates, np.bincount(labels, minlength=k) / len(labels), durations, spreads)

    def store(self) -> Contents:
        rows = [(SEARCHES.index(search), *rest) for search, *rest in self.candidates]
        arrays: dict[str, Any] = self._asdict() | {
            "candidates": np.array(rows, float).reshape(-1, 4)
        }
        return Contents({}, {f"report_{name}": array for name, array in arrays.items()})

    @classmethod
    def restore(cls, contents: Contents, k: int, width: int) -> "StateReport | None":
        """Restore the report, or return None for a file of a format version before 3."""
        if "report_shares" not in contents.arrays:
            return None
        rows = contents.array("report_candidates", np.float64, None, 4)
        require(np.isin(rows[:, 0], range(len(SEARCHES))).all(), "a search is unknown")
        candidates = [
            Candidate(SEARCHES[int(a)], int(b), int(c), d) for a, b, c, d in rows.tolist()
        ]
        shapes = {"shares": (k,), "durations": (k,), "spreads": (k, width)}
        arrays = (contents.array(f"report_{name}", np.float64, *shapes[name]) for name in shapes)
        return cls(candidates, *arrays)
