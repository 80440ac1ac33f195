"""A trained chain."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from margent._data.batch import Batch, Part
from margent._data.contents import Contents, merged, require
from margent._data.places import Place, SampleError
from margent._data.schemes import fills_any_length
from margent._inference.lattice import Lattice
from margent._models.base import restore_betas
from margent._models.nodes import NodeModel, Request
from margent._models.scorer import Scorer
from margent._native.types import Bools, Floats, Ints
from margent._storage.stored_encoder import attach_code
from margent._structures.chain import barrier_of

# With more states, a word's summed rows cost more than its features' few weights.
_MOST_SHARED = 64


@dataclasses.dataclass(frozen=True, eq=False)
class ChainModel(NodeModel):
    """A linear chain over the labels or their hidden states, with some transitions forbidden."""

    forbidden: Bools  # As `forbidden_pairs` gives it.
    # The labels in the order that breaks ties, if not the sorted one, as in an imported model.
    preference: Ints = dataclasses.field(default_factory=lambda: np.empty(0, np.int64))
    # Whether ``forbidden`` is only the scheme that the training tags kept to, and not the user's.
    inferred: bool = dataclasses.field(default=False, kw_only=True)
    # The fingerprints of the samples that were labelled for it.
    trained_on: Ints = dataclasses.field(
        default_factory=lambda: np.empty(0, np.int64), kw_only=True
    )

    @property
    def min_duration(self) -> int:
        return 1

    def parts(self, X: Any) -> Iterable[Part]:
        plain = type(self.scorer) is Scorer and self.scorer.n_states <= _MOST_SHARED
        return self.scorer.encoder.parts(X, shares=plain)

    def potentials(self, part: Batch, request: Request) -> Lattice:
        scorer, barrier = self.scorer, barrier_of(self.forbidden, self.scorer.states_per_label)
        lattice = Lattice(part.offsets, scorer.scores(part, request.first), scorer.tables(part))
        free = lattice.restricted(request.allowed)
        lattice = free.with_barrier(barrier)
        if self.inferred:  # The scheme fits any length, and yields to the allowed labels.
            return free if request.allowed is not None and lattice.dead_end() else lattice
        if len(barrier) and (dead_end := lattice.dead_end()):
            more = "" if request.allowed is None else " and the allowed labels"
            reason = f"no labelling meets the constraints{more}"
            raise SampleError(Place(request.first + dead_end[0], dead_end[1]), reason)
        return lattice

    def decode(self, potentials: Lattice) -> Ints:
        block = self.scorer.states_per_label
        if len(self.preference):
            return np.asarray(self.preference[potentials.reordered(self.preference).states()])
        if block == 1 or self.beta == math.inf:
            return np.asarray(potentials.states() // block)
        # The likeliest label sequence is NP-hard to find here, so each node has its likeliest.
        possible = potentials.nodes[:, : self.scorer.n_states : block] > -np.inf
        scores = np.where(possible, self.probabilities(potentials, self.beta), -np.inf)
        return legal_paths(potentials.offsets, scores, self.forbidden).states()

    def store(self) -> Contents:
        pairs = np.argwhere(self.forbidden).astype(np.int32)
        arrays: dict[str, Any] = {"forbidden": pairs, "preference": self.preference}
        arrays["trained_on"] = self.trained_on
        return merged(super().store(), Contents({"inferred": self.inferred}, arrays))

    @classmethod
    def restore(cls, contents: Contents) -> Self:
        scorer = cls._restore_scorer(contents)
        pairs, side = contents.array("forbidden", np.int32, None, 2), len(scorer.classes) + 1
        require(((pairs >= 0) & (pairs < side)).all(), "a forbidden label is out of range")
        forbidden = np.zeros((side, side), bool)
        forbidden[pairs[:, 0], pairs[:, 1]] = True
        preference = contents.array("preference", np.int64, None)
        valid = sorted(preference) == list(range(scorer.n_states)) and scorer.states_per_label == 1
        require(valid or not len(preference), "the order of the labels is incomplete")
        # Format versions before 3 have neither of these.
        inferred, trained_on = contents.header.get("inferred") is True, np.empty(0, np.int64)
        if "trained_on" in contents.arrays:
            trained_on = contents.array("trained_on", np.int64, None)
        require(not inferred or fills_any_length(forbidden), "its scheme leaves no labelling")
        betas = restore_betas(contents)
        return cls(*betas, scorer, forbidden, preference, inferred=inferred, trained_on=trained_on)

    @classmethod
    def _restore_scorer(cls, contents: Contents) -> Scorer:
        return Scorer.restore(contents, chain=True)

    def code(self) -> dict[str, object]:
        functions = [source.option for source in self.scorer.encoder.sources if source.is_code]
        return {"features": functions or None}

    def with_code(self, code: Mapping[str, object], origin: object) -> Self:
        attach_code(self.scorer.encoder, code.get("features"), origin)
        return self


def legal_paths(offsets: Ints, scores: Floats, forbidden: Bools) -> Lattice:
    """Build a lattice of ``(n_nodes, n_classes)`` scores whose transitions are only constraints."""
    lattice = Lattice.of(offsets, scores, np.zeros((scores.shape[1],) * 2))
    return lattice.with_barrier(barrier_of(forbidden, 1))


def unconstrained(n_classes: int) -> Bools:
    return np.zeros((n_classes + 1,) * 2, bool)
