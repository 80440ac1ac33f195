"""A trained model of label sets: for each label a node that is off or on, and edges between."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from margent._data.checks import check_choice, describe
from margent._data.contents import Contents, merged, require
from margent._data.graphs import checked_edges
from margent._data.labels import Targets
from margent._data.limits import LARGEST_SCORE
from margent._features.columns import Columns, batch_of, is_sparse
from margent._inference.field import Field
from margent._models.base import restore_betas
from margent._models.nodes import NodeModel, Request
from margent._models.scorer import Scorer
from margent._native.simd import padded
from margent._native.types import Floats, Ids, Ints
from margent._structures.graph import Graphs
from margent._structures.graph_plan import INFERENCES, plan_graphs

_CHUNK = 1 << 17  # Nodes and edges at a time.
# A mark is 0, 1 or UNKNOWN. ALLOWED has the states that each mark allows.
UNKNOWN = 2
ALLOWED = np.array([[True, False], [False, True], [True, True]])


class _Scored(NamedTuple):
    """Some samples, with each label's score for being on."""

    offsets: Ints
    scores: Floats  # (n_samples, n_labels)


@dataclasses.dataclass(frozen=True, eq=False)
class LabelSetModel(NodeModel):
    """A field of labels, whose edges add their couplings if both ends are on.

    The scorer's state k is label k being on.
    """

    edges: Ints
    couplings: Floats
    inference: str

    shares_parts = True

    @property
    def columns(self) -> Columns:
        return self.scorer.encoder.matrices[0]

    @property
    def n_labels(self) -> int:
        return self.scorer.n_states

    def parts(self, X: Any) -> Iterator[_Scored]:
        scores = self.scorer.scores(batch_of(X, self.columns))[:, : self.n_labels]
        step = _CHUNK // (self.n_labels + len(self.edges)) + 1
        for chunk in np.split(scores, range(step, len(scores), step)):
            yield _Scored(np.arange(len(chunk) + 1) * self.n_labels, chunk)

    def potentials(self, part: _Scored, request: Request) -> Field:
        count, width = len(part.scores), padded(2)
        nodes = np.full((part.scores.size, width), -np.inf)
        tables = np.zeros((count * len(self.edges), 2, width))
        nodes[:, 0], nodes[:, 1] = 0.0, part.scores.ravel()
        tables[:, 1, 1] = np.tile(self.couplings, count)
        graphs = copies(count, self.n_labels, self.edges, self.inference)
        return Field(graphs, nodes, tables, request.n_threads).restricted(request.allowed)

    def decode(self, potentials: Field) -> Ints:
        return potentials.labels(self.beta)

    def targets(self, y: Any, offsets: Ints, name: str) -> Targets:
        return Targets(read_marks(y, name, len(offsets) - 1, self.n_labels).ravel(), ALLOWED)

    def arrange_labels(self, parts: Iterable[tuple[Ints, Ints]]) -> Ints:
        return np.concatenate([states for _, states in parts]).reshape(-1, self.n_labels)

    def arrange_probabilities(self, parts: Iterable[tuple[Ints, Floats]]) -> Floats:
        return np.concatenate([rows[:, 1] for _, rows in parts]).reshape(-1, self.n_labels)

    def store(self) -> Contents:
        arrays: dict[str, Any] = {"pairs": self.edges, "couplings": self.couplings}
        return merged(super().store(), Contents({"inference": self.inference}, arrays))

    @classmethod
    def restore(cls, contents: Contents) -> Self:
        scorer = Scorer.restore(contents, chain=False)
        encoder = scorer.encoder
        require(encoder.n_dense + encoder.n_sparse == encoder.matrices[0].width, "stray features")
        require(scorer.states_per_label == 1, "stray states")
        edges = checked_edges(contents.array("pairs", np.int64, None, 2), scorer.n_states, "pairs")
        couplings = contents.array("couplings", np.float64, len(edges))
        require((np.abs(couplings) < LARGEST_SCORE).all(), "a coupling is out of range")
        inference = check_choice("inference", contents.header["inference"], INFERENCES)
        return cls(*restore_betas(contents), scorer, edges, couplings, inference)


def copies(count: int, n_labels: int, edges: Ints, inference: str) -> Graphs:
    """Plan inference for ``count`` copies of the graph of labels."""
    steps = np.arange(count + 1)
    return plan_graphs(
        steps * n_labels, steps * len(edges), np.tile(edges, (count, 1)), 2, inference
    )


def read_marks(y: Any, name: str, count: int, n_labels: int | None = None) -> Ids:
    """Read a 0/1 indicator matrix, in which NaN becomes `UNKNOWN`."""
    try:
        y = list(y) if isinstance(y, Iterator) else y
        marks = np.asarray(y.toarray() if is_sparse(y) else y, np.float64)
    except (TypeError, ValueError):
        marks = np.empty(0)
    if marks.ndim != 2 or not marks.size or marks.shape != (count, n_labels or marks.shape[1]):
        raise ValueError(
            f"{name} must be a 0/1 matrix of shape ({count}, {n_labels or 'n_labels'}); got "
            f"{describe(y)}. scikit-learn's MultiLabelBinarizer makes one from sets of labels."
        )
    if len(bad := np.argwhere(~np.isnan(marks) & (marks != 0) & (marks != 1))):
        n, label = bad[0]
        raise ValueError(
            f"{name}, sample {n}, label {label}: expected 0, 1 or NaN; got {marks[n, label]:g}"
        )
    return np.ascontiguousarray(np.nan_to_num(marks, nan=UNKNOWN), np.int32)
