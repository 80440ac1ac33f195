"""A trained model of the spans in passages of tokens, flat or nested."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from margent._data.batch import Batch, Part
from margent._data.constraints import forbidden_pairs
from margent._data.contents import Contents, merged, require, stored_count
from margent._data.labels import is_label, sort_labels
from margent._data.limits import LARGEST_SCORE, MAX_NESTING, MAX_REACH
from margent._data.spans import Triple
from margent._data.sparse_rows import SparseRows, merge
from margent._data.types import Label
from margent._features.tokens.passages import UNITS, WRAPPINGS, PassageRules
from margent._inference.bioes import TagLattice
from margent._inference.entities import Entities, EntityLattice
from margent._inference.lattice import Lattice
from margent._inference.segments import SegmentLattice
from margent._models.base import restore_betas
from margent._models.layers import Layer, can_hold, label_of_states, n_contexts, tags_of
from margent._models.nodes import NodeModel, Request
from margent._models.products import add_sparse, with_whole_rows
from margent._models.scorer import Scorer
from margent._native.simd import LANES, padded
from margent._native.types import Bools, Floats, Ints
from margent._storage.stored_encoder import attach_code
from margent._storage.values import from_json, to_json
from margent._structures.chain import barrier_of
from margent._structures.segments import Segments


class SpanShape(NamedTuple):
    """What training fixes about the spans before it learns any weight."""

    scales: Floats  # These two are as in `Segments.of`.
    reach: int
    holders: Bools  # As in `can_hold`.

    def structure(self, offsets: Ints) -> Segments:
        return Segments.of(offsets, self.scales, self.reach)


class SpanConstraints(NamedTuple):
    """The fixed states and forbidden labels of the tokens of a batch."""

    fixed: Ints  # Each token's state, or -1. No span is found at a token that has one.
    forbidden: Bools  # (n_tokens, n_labels)

    def allowed(self, tokens: Ints) -> Bools:
        fixed, k = self.fixed[tokens, None], self.forbidden.shape[1]
        free = ~np.pad(self.forbidden[tokens], [(0, 0), (0, 1)])[:, label_of_states(k)]
        return np.asarray(np.where(fixed < 0, free, fixed == np.arange(4 * k + 1)))


@dataclasses.dataclass(frozen=True, eq=False)
class SpanModel(NodeModel):
    """A model of spans, whose lattices have the states of `tags_of`."""

    labels: list[Label]  # In their order as text.
    shape: SpanShape | None  # None for the chains of BIOES tags that format version 2 holds.
    rules: PassageRules
    custom_tokenizer: bool  # If so, a model from a file lacks it until it is given again.
    trained_on: Ints  # The fingerprints of the texts that were labelled for it.

    def parts(self, X: Any) -> Iterable[Part]:
        return self.scorer.encoder.parts(X, shares=True)

    def potentials(self, part: Batch, request: Request) -> EntityLattice:
        rows = self.scorer.scores(part, request.first)
        if self.shape is not None:
            return self._segments(part.offsets, rows)
        barrier = barrier_of(forbidden_pairs("bioes", self.scorer.classes), 1)
        chains = Lattice(part.offsets, rows, self.scorer.tables(part)).with_barrier(barrier)
        return TagLattice.of(chains, self.scorer_states)

    def lattice(self, batch: Batch, layer: Layer) -> EntityLattice:
        """Build the lattice of a layer of the batch's tokens."""
        part = batch.of_nodes(layer.offsets, layer.tokens)
        if layer.parents is None or not self.scorer.weights.inside.n_rows:
            return self.potentials(part, Request(0, None, 1))
        rows = self.inner_scorer.scores(part)
        add_sparse(*layer.contexts(len(self.labels)), *self._context_weights, rows)
        return self._segments(layer.offsets, rows)

    def entities(
        self,
        batch: Batch,
        threshold: float | None = None,
        constraints: SpanConstraints | None = None,
    ) -> tuple[Entities, Ints]:
        """Find the passages' spans, in order with each before those in it, and their depths.

        An inner span's confidence is its parent's, times its own probability in that parent.
        """
        layer = Layer(batch.offsets, np.arange(batch.offsets[-1]), None)
        lattice, beta = self.potentials(batch, Request(0, None, 1)), self.prediction_beta
        layers: list[Entities] = []
        parents = None
        while len(layers) < MAX_NESTING:
            lattice = lattice.restricted(constraints and constraints.allowed(layer.tokens))
            spans = lattice.best(beta) if threshold is None else lattice.likely(beta, threshold)
            if parents is not None:
                spans = _within(spans, parents, layer.offsets)
            if threshold is not None:
                spans = spans.take(spans.confidence >= threshold).apart(len(layer.tokens))
            spans = spans._replace(first=layer.tokens[spans.first], last=layer.tokens[spans.last])
            layers.append(
                spans := spans.take(constraints.fixed[spans.first] < 0) if constraints else spans
            )
            if self.shape is None or not (holding := can_hold(self.shape.holders, spans)).any():
                break
            parents = spans.take(holding)
            layer = Layer.of(parents.first, parents.last + 1, parents.label)
            lattice = self.lattice(batch, layer)
        spans = Entities(*map(np.concatenate, zip(*layers, strict=True)))
        depths = np.arange(len(layers)).repeat([len(each.first) for each in layers])
        order = np.argsort(spans.first, kind="stable")
        return spans.take(order), depths[order]

    def predict_parts(
        self, parts: Iterable[Part], allowed: Any = None, n_threads: int = 1
    ) -> list[list[Triple]]:
        """Predict each passage's spans, in tokens."""
        results: list[list[Triple]] = []
        for batch in self._encoded(parts, n_threads):
            assert isinstance(batch, Batch)
            table, spans = self.entities(batch)[0], [[] for _ in batch.offsets[1:]]  # type: Any, Any
            ids = np.searchsorted(batch.offsets, table.first, "right") - 1
            firsts, ends = (x - batch.offsets[ids] for x in (table.first, table.last + 1))
            for n, first, end, label in np.c_[ids, firsts, ends, table.label].tolist():
                spans[n].append((first, end, self.labels[label]))
            results += spans
        return results

    @functools.cached_property
    def scorer_states(self) -> Ints:
        """The scorer's number for each state, or -1: a stored chain has only the tags it saw."""
        index = {tag: state for state, tag in enumerate(self.scorer.classes)}
        return np.array([index.get(tag, -1) for tag in tags_of(self.labels)])

    @functools.cached_property
    def inner_scorer(self) -> Scorer:
        """The scorer of the tokens inside a span, less the features of their parent."""
        encoder, weights = self.scorer.encoder, self.scorer.weights
        if not weights.inside.n_rows:
            return self.scorer
        sparse = merge([weights.sparse, weights.inside.take(np.arange(encoder.n_sparse))])
        return Scorer(encoder, self.scorer.classes, weights._replace(sparse=sparse))

    @functools.cached_property
    def _context_weights(self) -> SparseRows:
        inside = self.scorer.weights.inside
        rows = inside.take(np.arange(self.scorer.encoder.n_sparse, inside.n_rows))
        return with_whole_rows(rows, padded(self.scorer.n_states))

    def _segments(self, offsets: Ints, rows: Floats) -> SegmentLattice:
        assert self.shape is not None
        table = self.scorer.weights.segments
        table = np.pad(table, [(0, 0), (0, -table.shape[1] % LANES)])
        return SegmentLattice(self.shape.structure(offsets), rows, table)

    def store(self) -> Contents:
        header: dict[str, Any] = {
            "labels": to_json(sort_labels(self.labels)),
            "unit": self.rules.unit,
            "wrapping": self.rules.wrapping,
            "tokenizer": "own" if self.custom_tokenizer else "unicode",
        }
        arrays: dict[str, Any] = {"trained_on": self.trained_on}
        if self.shape is not None:
            header["reach"] = self.shape.reach
            arrays |= {"scales": self.shape.scales, "holders": self.shape.holders.astype(np.uint8)}
        return merged(super().store(), Contents({"spans": header}, arrays))

    @classmethod
    def restore(cls, contents: Contents) -> Self:
        header = contents.header["spans"]
        labels, is_chain = from_json(header["labels"]), "reach" not in header
        require(type(labels) is list and all(map(is_label, labels)), "a label is of no known type")
        labels, scorer = sorted(labels, key=str), Scorer.restore(contents, chain=is_chain)
        tags, shape = tags_of(labels), None
        require(labels and len(set(tags)) == len(tags), "its labels are not distinct")
        require("O" in scorer.classes and set(tags) >= set(scorer.classes), "a tag has no label")
        require(scorer.states_per_label == 1, "its states are not BIOES tags")
        if not is_chain:
            require(scorer.classes == tags, "its states are not BIOES tags")
            shape = _restore_shape(contents, scorer, len(labels))
        # Format version 2 has no wrapping and no fingerprints.
        rules = PassageRules(header["unit"], header.get("wrapping", "none"), None)
        require(rules.unit in UNITS and rules.wrapping in WRAPPINGS, "its passages are unknown")
        require(header["tokenizer"] in ("own", "unicode"), "its tokenizer is of no known kind")
        trained_on = np.empty(0, np.int64)
        if "trained_on" in contents.arrays:
            trained_on = contents.array("trained_on", np.int64, None)
        has_tokenizer = header["tokenizer"] == "own"
        return cls(
            *restore_betas(contents), scorer, labels, shape, rules, has_tokenizer, trained_on
        )

    def code(self) -> dict[str, object]:
        functions = [source.option for source in self.scorer.encoder.sources if source.is_code]
        return {"features": functions or None, "tokenizer": self.rules.tokenizer}

    def with_code(self, code: Mapping[str, Any], origin: object) -> Self:
        tokenizer, features = code.get("tokenizer"), code.get("features")
        if self.custom_tokenizer and not callable(tokenizer):
            raise ValueError(
                f"{origin}: the model was trained with a tokenizer of your own. A model file holds "
                "no code, so it is passed again in Python: margent.load(path, tokenizer=function)."
            )
        if tokenizer is not None and not self.custom_tokenizer:
            raise ValueError(f"{origin}: the model was trained with margent's own tokenizer")
        entries = features if isinstance(features, list | tuple) else [features]
        attach_code(self.scorer.encoder, [*filter(callable, entries)] or None, origin)
        return dataclasses.replace(self, rules=self.rules._replace(tokenizer=tokenizer))


def _within(spans: Entities, parents: Entities, offsets: Ints) -> Entities:
    """Keep the spans that are new, and multiply in their parents' confidences.

    A span as long as its parent must have a later label, as it does in training.
    """
    samples = np.searchsorted(offsets, spans.first, "right") - 1
    shorter = spans.last - spans.first < (parents.last - parents.first)[samples]
    spans = spans._replace(confidence=spans.confidence * parents.confidence[samples])
    return spans.take(shorter | (spans.label > parents.label[samples]))


def _restore_shape(contents: Contents, scorer: Scorer, n_labels: int) -> SpanShape:
    reach, weights = stored_count(contents.header["spans"]["reach"]), scorer.weights
    scales = contents.array("scales", np.float64, n_labels + 1)
    holders = contents.array("holders", np.uint8, n_labels, 2) > 0
    require(0 < reach <= MAX_REACH and ((scales > 0) & (scales <= 1)).all(), "a bad span length")
    shape = SpanShape(scales, reach, holders)
    fits = weights.segments.shape == shape.structure(np.zeros(1, np.int64)).table_shape
    require(fits and (abs(weights.segments) < LARGEST_SCORE).all(), "a bad table of segments")
    n_rows = scorer.encoder.n_sparse + n_contexts(n_labels) if holders.any() else 0
    require(weights.inside.n_rows == n_rows, "the weights of inner spans are stray")
    return shape
