"""A chain whose states were found without labels."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import log_softmax, logsumexp

from margent._data.batch import Batch, joined_offsets
from margent._data.contents import Contents, merged, require, stored_count
from margent._data.places import Place, SampleError
from margent._data.sparse_rows import SparseRows
from margent._data.types import Label
from margent._data.weight_groups import Weights
from margent._features.encoding import Encoder
from margent._features.kinds.base import Reach
from margent._inference.durations import with_min_duration
from margent._inference.lattice import Lattice
from margent._models.chain import ChainModel
from margent._models.expansion import Expansion, separate
from margent._models.gaps import GapModel
from margent._models.kernel import attached_kernel, kernel_code
from margent._models.nodes import Request
from margent._models.scorer import Scorer
from margent._models.shapes import Shapes
from margent._models.state_report import StateReport
from margent._native.types import Bools, Floats, Ints
from margent._storage.stored_encoder import restore_encoder

# Features are made this many at a time.
_CHUNK = 1 << 21


class Dynamics(NamedTuple):
    """The Markov chain of the states."""

    shares: Floats
    start: Floats
    transitions: Floats

    def lattice(self, offsets: Ints, log_ratios: Floats) -> Lattice:
        lattice = Lattice.of(offsets, log_ratios, np.log(self.transitions))
        lattice.nodes[offsets[:-1][np.diff(offsets) > 0], : len(self.start)] += np.log(self.start)
        return lattice

    def gain(self, offsets: Ints, scores: Floats, seen: Bools, min_duration: int = 1) -> float:
        """Compute the log-likelihood gain per position over independent ones.

        ``scores`` are log likelihood ratios, which are first made to average 1 on these positions.
        Otherwise a model could gain by claiming that every position is a typical one.
        """
        ratios = np.zeros_like(scores)
        log_posteriors = log_softmax(scores[seen] + np.log(self.shares), axis=1)
        ratios[seen] = log_posteriors - logsumexp(log_posteriors, axis=0) + math.log(seen.sum())
        return float(
            with_min_duration(self.lattice(offsets, ratios), min_duration).values(1.0).sum()
            / seen.sum()
        )


class StateScorer(Scorer):
    """A scorer of the `Expansion` of positions, by dense weights; or else of their `Shapes`.

    ``beta`` times a score is a log likelihood ratio.
    """

    def __init__(
        self,
        encoder: Encoder,
        weights: Weights,
        expansion: Expansion,
        dynamics: Dynamics,
        gaps: GapModel,
        beta: float,
        shapes: Shapes | None = None,
        classes: list[Label] | None = None,
        min_duration: int = 1,
    ) -> None:
        super().__init__(encoder, classes or list(range(len(dynamics.shares))), weights)
        self.expansion, self.dynamics, self.gaps, self.beta = expansion, dynamics, gaps, beta
        self.shapes, self.min_duration = shapes, min_duration

    @property
    def reach(self) -> Reach:
        extra = self.expansion.window // 2 if self.shapes is None else self.shapes.reader.reach
        return Reach(*(extra + side for side in super().reach))

    def _add_features(self, batch: Batch, rows: Floats) -> None:
        values, attributes = separate(batch, self.expansion.numeric)
        scores = rows[:, : self.n_states]
        if self.shapes is not None:
            scores += self.shapes.scores(values, batch.offsets)
            return
        for part, features in self._expanded(values, attributes, batch.offsets):
            scores[part] += features @ self.weights.dense
        incomplete = np.flatnonzero(np.isnan(values).any(axis=1))
        if len(incomplete):
            ratios = self.gaps.log_ratios(values[incomplete], self.dynamics.shares) / self.beta
            # A position with attributes keeps its score, with missing measurements at their means.
            plain = np.diff(attributes.indptr)[incomplete] == 0
            scores[incomplete[plain]] = ratios[plain]

    def _expanded(self, values: Floats, attributes: Any, offsets: Ints) -> Iterator[Any]:
        expansion, count = self.expansion, len(values)
        width = len(expansion.landmarks) + expansion.window * (
            expansion.numbers.width + (attributes.shape[1] if expansion.kernel else 50)
        )
        step, reach = _CHUNK // width + 1, expansion.window // 2
        for start in range(0, count, step):
            first, last = max(start - reach, 0), min(start + step + reach, count)
            local_offsets = np.unique(offsets.clip(first, last)) - first
            features = expansion(values[first:last], attributes[first:last], local_offsets)
            yield slice(start, start + step), features[start - first :][:step]

    def store(self) -> Contents:
        arrays = {f"chain_{name}": array for name, array in self.dynamics._asdict().items()}
        chain = Contents({"score_beta": self.beta, "min_duration": self.min_duration}, arrays)
        shapes = [] if self.shapes is None else [self.shapes.store()]
        return merged(super().store(), self.expansion.store(), self.gaps.store(), chain, *shapes)

    @classmethod
    def restore(cls, contents: Contents, *, chain: bool) -> "StateScorer":
        encoder = restore_encoder(contents)
        encoder.gaps = True
        expansion, width = Expansion.restore(contents, encoder.n_dense, encoder.n_sparse)
        classes, weights = cls._restore_weights(contents, width, 0, chain=chain)
        k, beta = weights.n_states, float(contents.header["score_beta"])
        min_duration = stored_count(contents.header.get("min_duration", 1))
        require(
            len(classes) == k and 0 < beta < math.inf and min_duration, "the states are unsound"
        )
        dynamics = Dynamics(
            contents.array("chain_shares", np.float64, k),
            contents.array("chain_start", np.float64, k),
            contents.array("chain_transitions", np.float64, k, k),
        )
        valid = all((p > 0).all() and np.allclose(p.sum(axis=-1), 1) for p in dynamics)
        require(valid, "probabilities do not sum to 1")
        gaps = GapModel.restore(contents, k, len(expansion.numbers.shift))
        shapes = Shapes.restore(contents, len(expansion.numbers.shift), k)
        return cls(encoder, weights, expansion, dynamics, gaps, beta, shapes, classes, min_duration)


@dataclasses.dataclass(frozen=True, eq=False)
class StateModel(ChainModel):
    """A chain with a `StateScorer`, and perhaps a minimum duration."""

    scorer: StateScorer
    report: StateReport | None = dataclasses.field(default=None, kw_only=True)

    @property
    def min_duration(self) -> int:
        return self.scorer.min_duration

    @property
    def decodes_paths(self) -> bool:
        """Whether prediction decodes whole paths, and not each position's likeliest state."""
        needs_path = self.scorer.shapes is not None or self.min_duration > 1
        return bool(needs_path or self.beta == math.inf or self.forbidden.any())

    def potentials(self, part: Batch, request: Request) -> Any:
        lattice = with_min_duration(super().potentials(part, request), self.min_duration)
        if self.min_duration > 1 and request.allowed is not None and (dead := lattice.dead_end()):
            reason = f"the allowed labels leave no runs of min_duration={self.min_duration}"
            raise SampleError(Place(request.first + dead[0], dead[1]), reason)
        return lattice

    def decode(self, potentials: Lattice) -> Ints:
        if self.decodes_paths:
            return super().decode(potentials)
        return np.asarray(potentials.marginals(self.beta)[0].argmax(axis=1))

    def score(self, X: Any) -> float:
        """Compute the `Dynamics.gain` on these sequences."""
        scorer, batches = self.scorer, list(self.scorer.encoder.batches(X))
        seen = np.concatenate([np.empty(0, bool), *(is_observed(batch) for batch in batches)])
        if not seen.any():
            raise ValueError("there is nothing to score: X has no position with a value")
        scores, sample = [], 0
        for batch in batches:
            rows = scorer.scores(batch, sample)[:, : scorer.n_states]
            rows[batch.offsets[:-1][np.diff(batch.offsets) > 0]] -= scorer.weights.start
            scores.append(scorer.beta * rows)
            sample += batch.n_examples
        return scorer.dynamics.gain(
            joined_offsets(batches), np.concatenate(scores), seen, self.min_duration
        )

    def store(self) -> Contents:
        return merged(super().store(), *([self.report.store()] if self.report else []))

    @classmethod
    def restore(cls, contents: Contents) -> Self:
        self = super().restore(contents)
        report = StateReport.restore(contents, self.scorer.n_states, self.scorer.encoder.n_dense)
        return dataclasses.replace(self, report=report)

    @classmethod
    def _restore_scorer(cls, contents: Contents) -> Scorer:
        return StateScorer.restore(contents, chain=True)

    def code(self) -> dict[str, object]:
        return super().code() | kernel_code(self.scorer.expansion.kernel)

    def with_code(self, code: Mapping[str, object], origin: object) -> Self:
        super().with_code(code, origin)
        old = self.scorer.expansion
        self.scorer.expansion = old._replace(kernel=attached_kernel(old.kernel, code, origin))
        return self


def is_observed(batch: Batch) -> Bools:
    """Return whether each position is not wholly missing."""
    if not batch.dense.shape[1]:
        return np.ones(len(batch.dense), bool)
    return np.asarray(~np.isnan(batch.dense).all(axis=1) | (np.diff(batch.sparse.indptr) > 0))


def chain_weights(coefficients: Floats, bias: Floats, start: Floats, table: Floats) -> Weights:
    dense = np.ascontiguousarray(coefficients)
    return Weights(dense, SparseRows.empty(0), bias, start, np.zeros_like(bias), table)
