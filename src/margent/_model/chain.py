"""Prediction with a trained chain."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from margent._data.checks import check_number
from margent._data.labels import Label, Targets, pack_labels
from margent._data.sparse import offsets_of
from margent._model.container import Contents, merged
from margent._model.scorer import Scorer
from margent._model.values import from_json, to_json
from margent._native.memory import aligned_zeros
from margent._native.simd import padded
from margent._native.types import Floats, Ints
from margent._structures.chain import Chain, best_paths, node_marginals


class Lattice(NamedTuple):
    """The potentials of some consecutive samples."""

    offsets: Ints
    nodes: Floats  # (n_nodes, width)
    table: Floats  # (n_states, width)

    def best(self) -> Ints:
        """Each node's state on its sample's best path."""
        paths, values = np.empty(len(self.nodes)), np.empty(len(self.offsets) - 1)
        best_paths(*self, paths, values, self._work())
        return paths.astype(np.int64)

    def marginals(self, beta: float) -> tuple[Floats, Floats]:
        """Each node's marginals, and each sample's log-partition over beta."""
        out, values = np.zeros_like(self.nodes), np.empty(len(self.offsets) - 1)
        node_marginals(*self, beta, out, values, self._work())
        return out[:, : len(self.table)], values

    def _work(self) -> Floats:
        return aligned_zeros(Chain(self.offsets, len(self.table)).work_size() + self.table.size)


class ChainModel(NamedTuple):
    """A chain that was trained at ``beta``, with probabilities at ``prediction_beta``."""

    scorer: Scorer
    beta: float
    prediction_beta: float

    def predict(self, X: Any, allowed: Any = None) -> list[list[Label]]:
        labels = np.fromiter(self.scorer.classes, object)
        results: list[list[Label]] = []
        for lattice, _ in self.lattices(X, allowed):
            results += _cut(labels[self.decode(lattice)].tolist(), lattice.offsets)
        return results

    def decode(self, lattice: Lattice) -> Ints:
        """The number of each node's predicted label."""
        block = self.scorer.states_per_label
        if block == 1 or self.beta == math.inf:
            return np.asarray(lattice.best() // block)
        # The likeliest label sequence is NP-hard to find here, so each node has its likeliest.
        return np.asarray(self._by_label(lattice, self.beta).argmax(axis=1))

    def predict_proba(self, X: Any, allowed: Any = None) -> list[Floats]:
        beta = finite_beta(self.prediction_beta)
        results: list[Floats] = []
        for lattice, _ in self.lattices(X, allowed):
            results += _cut(self._by_label(lattice, beta), lattice.offsets)
        return results

    def log_probability(self, X: Any, y: Any, allowed: Any = None) -> Floats:
        beta = finite_beta(self.prediction_beta)
        differences = [
            clamped.marginals(beta)[1] - free.marginals(beta)[1]
            for free, clamped in self.lattices(X, allowed, pack_labels(y))
        ]
        return np.minimum(beta * np.concatenate([np.empty(0), *differences]), 0.0)

    def lattices(self, X: Any, allowed: Any, y: Any = None) -> Iterator[tuple[Lattice, Lattice]]:
        """Yield chunks of X restricted to ``allowed``, and to the packed labels ``y`` as well."""
        scorer = self.scorer
        batches: Any = scorer.encoder.batches(X)
        limits = gold = None
        if allowed is not None or y is not None:
            batches = list(batches)
            offsets = offsets_of([n for batch in batches for n in np.diff(batch.offsets)])
            if allowed is not None:
                packed = pack_labels(allowed, "allowed", offsets)
                limits = packed.targets(scorer.classes, "allowed")
            if y is not None:
                y.check_lengths(offsets)
                gold = y.targets(scorer.classes, strict=False)
        table = np.zeros((scorer.n_states, padded(scorer.n_states)))
        table[:, : scorer.n_states] = scorer.weights.transitions
        sample = node = 0
        for batch in batches:
            free = self._restrict(
                Lattice(batch.offsets, scorer.scores(batch, sample), table), limits, node
            )
            yield free, self._restrict(free, gold, node)
            sample, node = sample + batch.n_examples, node + len(free.nodes)

    def store(self) -> Contents:
        betas = {"beta": to_json(self.beta), "prediction_beta": to_json(self.prediction_beta)}
        return merged(self.scorer.store(), betas)

    @classmethod
    def restore(cls, contents: Contents) -> "ChainModel":
        beta, prediction_beta = (
            check_number(name, from_json(contents.header[name]), zero=False, infinite=True)
            for name in ("beta", "prediction_beta")
        )
        return cls(Scorer.restore(contents, transitions=True), beta, prediction_beta)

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


def finite_beta(beta: float) -> float:
    if beta == math.inf:
        raise ValueError(
            "a model trained at beta=inf has no probabilities until calibrate(X, y) has been "
            "run on held-out data"
        )
    return beta


def _cut(items: Any, offsets: Ints) -> list[Any]:
    return [items[start:stop] for start, stop in itertools.pairwise(offsets.tolist())]
