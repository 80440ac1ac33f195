"""Prediction with a trained chain."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from margent._data.batch import Batch
from margent._data.labels import Label, PackedLabels, Targets, pack_labels
from margent._data.sparse import cut
from margent._model.container import Contents, merged, require
from margent._model.lattice import Lattice
from margent._model.scorer import Scorer
from margent._model.temperatures import finite_beta, restore_betas, store_betas
from margent._native.types import Bools, Floats, Ints
from margent._structures.chain import barrier_of


class ChainModel(NamedTuple):
    """A chain that was trained at ``beta``, with probabilities at ``prediction_beta``."""

    scorer: Scorer
    beta: float
    prediction_beta: float
    forbidden: Bools  # As `forbidden_pairs` gives it.
    # The labels in the order that breaks ties, if that is not their own: an imported model's.
    preference: Ints = np.empty(0, np.int64)

    def predict(self, X: Any, allowed: Any = None) -> list[list[Label]]:
        return self.predict_encoded(self.scorer.encoder.batches(X), allowed)

    def predict_encoded(self, batches: Iterable[Batch], allowed: Any = None) -> list[list[Label]]:
        labels = np.fromiter(self.scorer.classes, object)
        results: list[list[Label]] = []
        for lattice, _ in self.lattices(batches, allowed):
            results += cut(labels[self.decode(lattice)].tolist(), lattice.offsets)
        return results

    def decode(self, lattice: Lattice) -> Ints:
        """The number of each node's predicted label."""
        block = self.scorer.states_per_label
        if len(self.preference):
            return np.asarray(self.preference[lattice.reordered(self.preference).best()[0]])
        if block == 1 or self.beta == math.inf:
            return np.asarray(lattice.best()[0] // block)
        # The likeliest label sequence is NP-hard to find here, so each node has its likeliest.
        chances = self._by_label(lattice, self.beta)
        possible = lattice.nodes[:, : self.scorer.n_states : block] > -np.inf
        return legal_paths(
            lattice.offsets, np.where(possible, chances, -np.inf), self.forbidden
        ).best()[0]

    def predict_proba(self, X: Any, allowed: Any = None) -> list[Floats]:
        beta = finite_beta(self.prediction_beta)
        results: list[Floats] = []
        for lattice, _ in self.lattices(self.scorer.encoder.batches(X), allowed):
            results += cut(self._by_label(lattice, beta), lattice.offsets)
        return results

    def log_probability(self, X: Any, y: Any, allowed: Any = None) -> Floats:
        beta = finite_beta(self.prediction_beta)
        pairs = self.lattices(self.scorer.encoder.batches(X), allowed, pack_labels(y))
        return log_shares(pairs, beta)

    def lattices(
        self, batches: Iterable[Batch], allowed: Any, y: PackedLabels | None = None
    ) -> Iterator[tuple[Lattice, Lattice]]:
        """Yield each batch restricted to ``allowed``, and to the labels ``y`` as well."""
        scorer = self.scorer
        limits = gold = None
        if allowed is not None or y is not None:
            batches = list(batches)
            offsets = Batch.joined_offsets(batches)
            if allowed is not None:
                packed = pack_labels(allowed, "allowed", offsets)
                limits = packed.targets(scorer.classes, "allowed")
            if y is not None:
                y.check_lengths(offsets)
                gold = y.targets(scorer.classes, strict=False)
        barrier, sample, node = barrier_of(self.forbidden, scorer.states_per_label), 0, 0
        for batch in batches:
            free = Lattice(batch.offsets, scorer.scores(batch, sample), scorer.tables(batch))
            free = self._restrict(free, limits, node).with_barrier(barrier)
            if len(barrier) and (place := free.dead_end()):
                raise ValueError(
                    f"sample {sample + place[0]}, item {place[1]}: no labelling meets the "
                    f"constraints{'' if limits is None else ' and the allowed labels'}"
                )
            yield free, self._restrict(free, gold, node)
            sample, node = sample + batch.n_examples, node + len(free.nodes)

    def store(self) -> Contents:
        pairs = np.argwhere(self.forbidden).astype(np.int32)
        own = Contents({}, {"forbidden": pairs, "preference": self.preference})
        return merged(self.scorer.store(), store_betas(self), own)

    @classmethod
    def restore(cls, contents: Contents) -> "ChainModel":
        scorer = cls._restore_scorer(contents)
        pairs, side = contents.array("forbidden", np.int32, None, 2), len(scorer.classes) + 1
        require(((pairs >= 0) & (pairs < side)).all(), "a forbidden label is out of range")
        forbidden = np.zeros((side, side), bool)
        forbidden[pairs[:, 0], pairs[:, 1]] = True
        preference = contents.array("preference", np.int64, None)
        whole = sorted(preference) == list(range(scorer.n_states)) and scorer.states_per_label == 1
        require(whole or not len(preference), "the order of the labels is incomplete")
        return cls(scorer, *restore_betas(contents), forbidden, preference)

    @classmethod
    def _restore_scorer(cls, contents: Contents) -> Scorer:
        return Scorer.restore(contents, transitions=True)

    def _restrict(self, lattice: Lattice, targets: Targets | None, first_node: int) -> Lattice:
        if targets is None:
            return lattice
        rows = targets.allowed[targets.ids[first_node : first_node + len(lattice.nodes)]]
        nodes = lattice.nodes.copy()
        nodes[:, : self.scorer.n_states][~rows.repeat(self.scorer.states_per_label, 1)] = -np.inf
        return lattice._replace(nodes=nodes)

    def _by_label(self, lattice: Lattice, beta: float) -> Floats:
        shape = (len(lattice.nodes), len(self.scorer.classes), self.scorer.states_per_label)
        return np.asarray(np.minimum(lattice.marginals(beta)[0].reshape(shape).sum(axis=2), 1.0))


def legal_paths(offsets: Ints, scores: Floats, forbidden: Bools) -> Lattice:
    """The lattice of ``(n_nodes, n_classes)`` scores, with no transitions but the constraints."""
    lattice = Lattice.of(offsets, scores, np.zeros((scores.shape[1],) * 2))
    return lattice.with_barrier(barrier_of(forbidden, 1))


def log_shares(pairs: Iterable[tuple[Lattice, Lattice]], beta: float) -> Floats:
    """For each sample, the log-probability of the second lattice's paths within the first's."""
    differences = [part.marginals(beta)[1] - whole.marginals(beta)[1] for whole, part in pairs]
    return np.minimum(beta * np.concatenate([np.empty(0), *differences]), 0.0)
