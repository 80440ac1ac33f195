"""Prediction for every model whose samples have nodes to label.

Samples are cut into `parts`, and each part becomes `potentials`. Labels, their probabilities and
the evidence for calibration are worked out from those here, so a subclass only says how its
samples, potentials or results differ.
"""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from margent._data.batch import Part, joined_offsets
from margent._data.contents import Contents, merged
from margent._data.labels import Targets, pack_labels
from margent._data.sparse_rows import cut, offsets_of
from margent._inference.potentials import Packed, Potentials
from margent._inference.probability import Evidence, finite_beta
from margent._models.base import Model, Query, restore_betas
from margent._models.scorer import Scorer
from margent._native.threads import in_order
from margent._native.types import Bools, Floats, Ints
from margent._structures.base import Builder
from margent._structures.independent import Independent

T = TypeVar("T")


class Request(NamedTuple):
    """The position, allowed states and threads with which one part is scored."""

    first: int  # The number of its first sample.
    allowed: Bools | None  # (n_nodes, n_states)
    n_threads: int


@dataclasses.dataclass(frozen=True, eq=False)
class NodeModel(Model):
    """A model of nodes. By default a sample is a list of items, and its structure has no tables."""

    scorer: Scorer

    structure: ClassVar[Builder] = Independent
    # Threads take a part each, unless parts may be so slow that the threads must share one.
    shares_parts: ClassVar[bool] = False

    def parts(self, X: Any) -> Iterable[Part]:
        """Cut the samples into parts. Those that are a `Chunk` are then encoded, in any thread."""
        return self.scorer.encoder.parts(X)

    def potentials(self, part: Any, request: Request) -> Potentials:
        """Compute the potentials of an encoded part, with only the allowed states."""
        structure = self.structure(part.offsets, self.scorer.n_states)
        return Packed(structure, self.scorer.scores(part, request.first)).restricted(
            request.allowed
        )

    def decode(self, potentials: Any) -> Ints:
        """Return the index of each node's predicted label."""
        states: Ints = potentials.states()
        return states

    def targets(self, y: Any, offsets: Ints, name: str) -> Targets:
        """Read ``y``, in which a label that the model lacks allows nothing; or ``allowed``."""
        return pack_labels(y, name, offsets).targets(self.scorer.classes, name, strict=name != "y")

    def arrange_labels(self, parts: Iterable[tuple[Ints, Ints]]) -> Any:
        """Arrange each part's offsets and result of `decode` as the user's labels."""
        labels = np.fromiter(self.scorer.classes, object)
        return [sample for offsets, ids in parts for sample in cut(labels[ids].tolist(), offsets)]

    def arrange_probabilities(self, parts: Iterable[tuple[Ints, Floats]]) -> Any:
        """Arrange each part's offsets and result of `probabilities` as the user's arrays."""
        return [sample for offsets, rows in parts for sample in cut(rows, offsets)]

    def store(self) -> Contents:
        return merged(self.scorer.store(), super().store())

    @classmethod
    def restore(cls, contents: Contents) -> Self:
        return cls(*restore_betas(contents), Scorer.restore(contents, chain=False))

    def predict(self, X: Any, allowed: Any = None, n_threads: int = 1) -> Any:
        return self.predict_parts(self.parts(X), allowed, n_threads)

    def predict_parts(self, parts: Iterable[Part], allowed: Any = None, n_threads: int = 1) -> Any:
        decoded = self.each(lambda p: (p.offsets, self.decode(p)), parts, allowed, n_threads)
        return self.arrange_labels(decoded)

    def predict_proba(self, X: Any, allowed: Any = None, n_threads: int = 1) -> Any:
        beta, parts = finite_beta(self.prediction_beta), self.parts(X)
        return self.arrange_probabilities(
            self.each(lambda p: (p.offsets, self.probabilities(p, beta)), parts, allowed, n_threads)
        )

    def probabilities(self, potentials: Potentials, beta: float) -> Floats:
        """Compute each node's probability of each label, as the sum over the label's states."""
        rows, block = potentials.marginals(beta)[0], self.scorer.states_per_label
        by_label = rows.reshape(len(rows), rows.shape[1] // block, block).sum(axis=2)
        return np.asarray(np.minimum(by_label, 1.0))

    def evidence(self, use: Callable[[Evidence], T], query: Query, n_threads: int) -> Iterator[T]:
        parts = self._encoded(self.parts(query.X), n_threads)
        gold = self.targets(query.y, joined_offsets(parts), "y")
        if query.lenient:
            gold = gold._replace(allowed=gold.allowed | ~gold.allowed.any(axis=1, keepdims=True))

        def work(whole: Potentials, first_node: int) -> T:
            mask = self._state_mask(gold, first_node, whole.offsets)
            narrowed = np.asarray(~mask.all(axis=1))
            informative = np.diff(offsets_of(narrowed)[whole.offsets]) > 0
            return use(Evidence(whole, whole.restricted(mask), informative))

        return self._each(work, parts, query.allowed, n_threads)

    def each(
        self, infer: Callable[[Any], T], parts: Iterable[Part], allowed: Any, n_threads: int = 1
    ) -> Iterator[T]:
        """Apply ``infer`` to the `potentials` of each part."""
        return self._each(lambda potentials, _: infer(potentials), parts, allowed, n_threads)

    def _each(
        self,
        infer: Callable[[Potentials, int], T],
        parts: Iterable[Part],
        allowed: Any,
        n_threads: int,
    ) -> Iterator[T]:
        targets = None
        if allowed is not None:
            parts = self._encoded(parts, n_threads)
            targets = self.targets(allowed, joined_offsets(parts), "allowed")
        across, within = (1, n_threads) if self.shares_parts else (n_threads, 1)

        def work(job: tuple[Part, int, int]) -> T:
            part, sample, node = job
            mask = None if targets is None else self._state_mask(targets, node, part.offsets)
            request = Request(sample, mask, within)
            return infer(self.potentials(self.scorer.encoder.encode(part), request), node)

        return in_order(work, _with_starts(parts), across)

    def _encoded(self, parts: Iterable[Part], n_threads: int) -> list[Part]:
        return list(in_order(self.scorer.encoder.encode, parts, n_threads))

    def _state_mask(self, targets: Targets, first_node: int, offsets: Ints) -> Bools:
        """Return the mask of the states that each node of one part may take."""
        ids = targets.ids[first_node : first_node + offsets[-1]]
        return np.asarray(targets.allowed[ids].repeat(self.scorer.states_per_label, axis=1))


def _with_starts(parts: Iterable[Part]) -> Iterator[tuple[Part, int, int]]:
    """Yield each part with the indices of its first sample and node."""
    sample = node = 0
    for part in parts:
        yield part, sample, node
        sample, node = sample + len(part.offsets) - 1, node + int(part.offsets[-1])
