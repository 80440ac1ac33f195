"""States that the user knows at some positions, and their match with states that were found."""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from margent._data.checks import is_sequence
from margent._data.labels import pack_labels
from margent._data.places import Place, SampleError
from margent._data.types import Label
from margent._inference.durations import MinDurationLattice
from margent._inference.lattice import Lattice
from margent._native.types import Bools, Floats, Ints

# A found state that has this share of some name's positions is no further state.
_CLAIM = 0.1


class Known(NamedTuple):
    """The states known at some positions. Named states come first, in the order of the names."""

    names: list[Label]
    ids: Ints  # Each position's name, or -1.

    @classmethod
    def read(cls, known: Any, offsets: Ints, min_duration: int) -> "Known | None":
        """Validate the user's known states, and return None if nothing is known."""
        if known is None:
            return None
        entries = map(_with_nones, known) if is_sequence(known) else known
        labels = pack_labels(entries, "known", offsets)
        for node, entry in enumerate(labels.entries):
            if isinstance(entry, frozenset):
                raise SampleError(labels.locate(node), "expected one state, or None", "known")
        if not (names := labels.classes()):
            return None
        ids = labels.targets(names, "known").ids.astype(np.int64)
        self, k = cls(names, np.where(ids < len(names), ids, -1)), len(names)
        if min_duration > 1:
            free = Lattice.of(offsets, np.zeros((len(ids), k)), np.zeros((k, k)))
            lattice = MinDurationLattice(free.restricted(allowed_by(self.ids, k)), min_duration)
            if end := lattice.dead_end():
                reason = (
                    f"the states up to here need a run shorter than min_duration={min_duration}"
                )
                raise SampleError(Place(*end), reason, "known")
        return self

    def shares(self, labels: Ints, k: int) -> Floats:
        """Return how each name's positions are spread over the labels, as ``(n_names, k)``."""
        table, given = np.zeros((len(self.names), k)), self.ids >= 0
        np.add.at(table, (self.ids[given], labels[given]), 1.0)
        return np.asarray(table / np.maximum(table.sum(axis=1, keepdims=True), 1))

    def agreement(self, labels: Ints) -> float:
        """Average, over the names, the share of a name's positions that are labelled with it."""
        return float(self.shares(labels, max(labels.max() + 1, len(self.names))).diagonal().mean())

    def naming(self, labels: Ints, k: int, *, counting: bool) -> Ints:
        """Map each of k found states to the index of its name, or to an index after those.

        With ``counting``, several may get one name, and a name may get none.
        """
        table, mapping = self.shares(labels, k), np.full(k, -1)
        names, states = linear_sum_assignment(table, maximize=True)
        further = ~np.isin(np.arange(k), states)
        if counting:
            mapping, further = table.argmax(axis=0), table.max(axis=0) < _CLAIM
        mapping[states] = names
        mapping[further] = len(self.names) + np.arange(further.sum())
        return mapping

    def classes(self, k: int) -> list[Label]:
        """Return the names, and for further states the first whole numbers that look like none."""
        taken = {*self.names, *map(str, self.names)}
        free = (n for n in range(2 * k) if not {n, str(n)} & taken)
        return [*self.names, *free][:k]


def allowed_by(ids: Ints, k: int) -> Bools:
    return np.asarray((ids[:, None] < 0) | (ids[:, None] == np.arange(k)))


def _with_nones(states: Any) -> Any:
    """Replace NumPy's masked entries, NaN and pandas's missing values by None."""
    if not is_sequence(states):
        return states
    if hasattr(states, "isna"):
        return [None if gap else x for x, gap in zip(states, states.isna(), strict=True)]
    return [None if _is_gap(x) else x for x in states]


def _is_gap(entry: object) -> bool:
    return entry is np.ma.masked or (isinstance(entry, float | np.floating) and entry != entry)
