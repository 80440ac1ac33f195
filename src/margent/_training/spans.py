"""Training a model of segments on raw text with spans."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np

from margent._data.batch import Batch
from margent._data.checks import (
    NoDataError,
    check_choice,
    check_flag,
    describe,
    require_training_data,
)
from margent._data.labels import Targets
from margent._data.spans import check_texts
from margent._data.sparse_rows import SparseRows, merge, offsets_of, stack
from margent._data.types import Label, SupportRule
from margent._features import fingerprints
from margent._features.encoding import Encoder
from margent._features.kinds.registry import Entry, sources_of
from margent._features.tokens.words import Tokenizer, unspaced_share
from margent._features.vectors.table import WordVectors
from margent._models.layers import Layer, n_contexts, states_of, tags_of
from margent._models.scorer import Scorer
from margent._models.spans import SpanModel
from margent._native.types import Floats, Ints
from margent._objective.costs import cost_matrix
from margent._objective.design import Design, Support
from margent._objective.layout import check_state_count
from margent._objective.problem import Problem
from margent._training import confidence
from margent._training.alignment import Corpus, read_corpus
from margent._training.centring import Centring
from margent._training.chain_options import check_min_count
from margent._training.nodes import Labelled, NodeSet
from margent._training.options import Options, Params
from margent._training.report import Report
from margent._training.sequences import Inputs
from margent._training.span_layers import Forest, Tagged, layers_of
from margent._training.training_set import solve_model

_SpanEntry: TypeAlias = Literal["auto"] | Entry
SpanFeatures: TypeAlias = _SpanEntry | list[_SpanEntry] | tuple[_SpanEntry, ...]

# With this share of tokens in a script without spaces, "auto" has the features of characters.
_UNSPACED = 0.05
# From this mean length on, spans are the parts of a passage, and "auto" includes "places".
_LONG_SPANS = 8
# The most weights with which support="auto" is "all".
_MAX_DENSE = 2_000_000
# The dual solver steps once for each sample, so it is slow on long ones. They are cut after so
# many tokens, or so many times a span's mean length if that is more.
_LONG_SAMPLE, _SPANS_IN_SAMPLE = 100, 40
# The default l2 and `Problem.stiffness` are these times the square root of a span's mean length.
_L2, _STIFFNESS = 2.0, 3.0
# A span that is not there costs this share of one that is missed, since entities are rare.
_SPURIOUS = 1 / 3
# The temperature that the cost of a span adds, for each unit.
_PER_COST = 1 / 8
# An encoder's row triples a token's squared length, so the default l2 and that temperature rise.
# The inner tokens of long spans are scaled down already, and those keep the usual ones.
_ENCODER_L2, _ENCODER_PER_COST = 3.0, 1 / 5
_CHECKED = 20_000  # The most training tokens that a model's confidence is checked on.


class SpanOptions(Protocol):
    """An estimator with a span model's options, as the user set them."""

    features: SpanFeatures
    tokenizer: Tokenizer | None
    support: SupportRule
    min_count: int | None
    fit_intercept: bool
    verbose: bool


class SpanParams(SpanOptions, Params, Protocol):
    """An estimator with a span model's options and the solver's."""


class SpanData:
    """A corpus, encoded once. The samples of ``batch`` are its passages."""

    def __init__(self, corpus: Corpus, params: SpanOptions, extra: list[Entry]) -> None:
        """Encode the corpus, with the features in ``extra`` beside the user's."""
        self.corpus, self.labels = corpus, sorted({x.label for x in corpus.spans}, key=str)
        if len(set(map(str, self.labels))) < len(self.labels):
            raise ValueError("two labels, such as 1 and '1', are written alike")
        self.classes = tags_of(self.labels)
        check_state_count(len(self.classes))
        forest = Forest.of(corpus, self.labels)
        self._length = float(np.mean(forest.spans.last + 1 - forest.spans.first))
        self._shape, self.default_l2 = forest.shape(), _L2 * math.sqrt(self._length)
        longest = max(_LONG_SAMPLE, int(_SPANS_IN_SAMPLE * self._length))
        self._layers = layers_of(corpus, forest, self._shape.holders, longest)

        support = check_choice("support", params.support, ("auto", "observed", "all"))
        self._intercepts = check_flag("fit_intercept", params.fit_intercept)
        min_count = check_min_count(params.min_count)
        self.encoder = encoder = Encoder(sources_of([*self._features(params.features), *extra]))
        self.batch = batch = encoder.fit(corpus.passages)
        self.batch = batch = encoder.without_rare(batch, min_count)
        encoder.adapt_columns(batch, len(self._layers[0].states))
        self._per_cost = _PER_COST
        if encoder.has_encoder and self._length < _LONG_SPANS:
            self.default_l2, self._per_cost = _ENCODER_L2 * self.default_l2, _ENCODER_PER_COST
        few = encoder.n_sparse * len(self.classes) * len(self._layers) <= _MAX_DENSE
        self._support = "all" if support == "auto" and few else support
        self._centring = Centring()
        if self._intercepts:
            self._centring = Centring.for_batch(encoder, batch, corpus.weights)
        self._trained_on = np.empty(0, np.int64)

    @classmethod
    def read(cls, inputs: Inputs, params: SpanOptions, unlabelled: Any = None) -> "SpanData":
        tokenizer, texts = params.tokenizer, check_texts(inputs.X)
        if tokenizer is not None and not callable(tokenizer):
            raise TypeError(f"tokenizer must be a function or None; got {describe(tokenizer)}")
        corpus = read_corpus(texts, inputs.y, inputs.sample_weight, tokenizer)
        if not corpus.spans:
            raise NoDataError("there is no training data: no text has a span")
        if not isinstance(unlabelled, WordVectors | None):
            verbose = bool(params.verbose)
            unlabelled = WordVectors.from_texts(unlabelled, tokenizer=tokenizer, verbose=verbose)
        self = cls(corpus, params, [] if unlabelled is None else [unlabelled])
        # A text with an unknown stretch is still worth suggesting.
        partial = set(corpus.owners[np.diff(offsets_of(corpus.unknown)[corpus.offsets()]) > 0])
        whole = (text for number, text in enumerate(texts) if number not in partial)
        self._trained_on = fingerprints.shortened(fingerprints.of_texts(whole))
        return self

    def train(
        self,
        options: Options,
        previous: SpanModel | None = None,
        keep: Callable[[SpanModel, Report], None] | None = None,
    ) -> tuple[SpanModel, Report]:
        """Train on all the passages. If that is interrupted, ``keep`` gets the model so far."""
        training = self.training_set()

        def model(weights: Floats) -> SpanModel:
            return self._tempered(self.model(training.scorer(weights), options.beta), options)

        start = training.start(options, previous.scorer if previous else None)
        return solve_model(training.problem(options), options, start, model, keep)

    def model(self, scorer: Scorer, beta: float) -> SpanModel:
        rules, custom = self.corpus.rules, self.corpus.rules.tokenizer is not None
        spans = (self.labels, self._shape, rules, custom, self._trained_on)
        return SpanModel(beta, beta, scorer, *spans)

    def passages_of(self, layer: Layer) -> Ints:
        """Return the passage that each sample lies in."""
        return np.asarray(np.searchsorted(self.batch.offsets, layer.firsts, "right") - 1)

    def layers_of(self, passages: Ints) -> list[Tagged]:
        """Return the samples in these passages, in the layers that have any."""
        chosen = (np.isin(self.passages_of(layer), passages) for layer, _ in self._layers)
        pairs = zip(self._layers, map(np.flatnonzero, chosen), strict=True)
        return [tagged.take(samples) for tagged, samples in pairs if len(samples)]

    def training_set(self, samples: Ints | None = None) -> NodeSet:
        """Build the training set of the chosen passages."""
        weights, n_states = self.corpus.weights, len(self.classes)
        if samples is not None:
            weights = weights * np.bincount(samples, None, len(weights))
        layers = self.layers_of(np.flatnonzero(weights))
        weights = np.concatenate([[], *(weights[self.passages_of(x)] for x, _ in layers)])
        require_training_data(weights)
        offsets = offsets_of(np.concatenate([np.diff(layer.offsets) for layer, _ in layers]))
        dense, tokens = self.batch.dense, np.concatenate([layer.tokens for layer, _ in layers])
        dense = dense if np.array_equal(tokens, np.arange(len(dense))) else dense[tokens]
        n_sparse = self.batch.n_sparse
        if self._shape.holders.any():
            n_sparse = 2 * n_sparse + n_contexts(len(self.labels))
        sparse = stack([self._sparse(layer) for layer, _ in layers])
        batch = self._centring.applied(Batch(offsets, dense, sparse, n_sparse))

        allowed = np.vstack([np.eye(n_states, dtype=bool), np.ones(n_states, bool)])
        targets = Targets(np.concatenate([states for _, states in layers]), allowed)
        first = {"observed": 0, "auto": self.encoder.first_named, "all": n_sparse}[self._support]
        support = Support(self._support == "observed", first, False, False, self._intercepts)
        structure, nodes = self._shape.structure(offsets), np.arange(offsets[-1])
        design = Design(
            batch, targets.ids, targets.observed(), support, nodes, segments=structure.table_shape
        )
        data = Labelled(self.encoder, batch, targets, weights, self.classes)
        training = _SegmentSet(data, structure, design).centred(self._centring)
        training.stiffness, training.n_sparse = _STIFFNESS * math.sqrt(self._length), n_sparse
        return training

    def _features(self, given: SpanFeatures) -> list[Any]:
        words = [word for passage in self.corpus.passages for word, _ in passage]
        usual = ["text", "characters"] if unspaced_share(words) >= _UNSPACED else ["text"]
        if self._length >= _LONG_SPANS:
            usual.append("places")
        entries: Any = given if isinstance(given, list | tuple) and given else [given]
        if any(entry is None for entry in entries):
            sources_of(entries)  # Raises the error that lists the valid features.
        return [each for entry in entries for each in (usual if entry == "auto" else [entry])]

    def _sparse(self, layer: Layer) -> SparseRows:
        """Return the features of a layer's nodes, numbered as `Weights.sparse` then ``inside``."""
        rows, n_sparse = self.batch.sparse, self.batch.n_sparse
        if layer.parents is None:
            return rows if len(layer.tokens) == rows.n_rows else rows.take(layer.tokens)
        rows = rows.take(layer.tokens)
        parts = enumerate([rows, rows, layer.contexts(len(self.labels))])
        return merge([part._replace(indices=part.indices + k * n_sparse) for k, part in parts])

    def _tempered(self, model: SpanModel, options: Options) -> SpanModel:
        """Return the model with probabilities that allow for the cost that it was trained with.

        New spans are no easier than the training ones, so its confidence in those may not exceed
        its precision.
        """
        if not confidence.has_margin(options):
            return model
        k, used = len(self.labels), np.flatnonzero(self.corpus.weights)
        missing = _span_costs(options, self.classes)[3 * k + 1 :, 3 * k].mean()
        highest = 1 / (1 / model.beta + self._per_cost * missing)
        stride = math.ceil(np.diff(self.batch.offsets)[used].sum() / _CHECKED)
        layer, gold = (self.layers_of(used[::stride]) or self._layers)[0]
        lattice = model.lattice(self.batch, layer)
        best = lattice.best(math.inf)
        wrong = offsets_of(states_of(best, len(gold), k) != gold)
        right = wrong[best.first] == wrong[best.last + 1]
        weights = self.corpus.weights[self.passages_of(layer)].repeat(np.diff(layer.offsets))

        def overconfident(beta: float) -> bool:
            return bool(weights[best.first] @ (lattice.best(beta).confidence - right) > 0)

        beta = confidence.highest_beta(overconfident, highest / confidence.HOTTEST, highest)
        return dataclasses.replace(model, prediction_beta=beta)


class _SegmentSet(NodeSet):
    """A training set of segments, with the rows of `Weights.inside` as more sparse features."""

    stiffness: float
    n_sparse: int

    def costs(self, options: Options) -> Floats:
        return _span_costs(options, self.classes)

    def problem(self, options: Options) -> Problem:
        problem = super().problem(options)
        problem.stiffness = self.stiffness
        return problem

    def scorer(self, weights: Floats) -> Scorer:
        whole = super().scorer(weights).weights
        outer, inner = np.split(np.arange(self.n_sparse), [self.encoder.n_sparse])
        parts = whole._replace(sparse=whole.sparse.take(outer), inside=whole.sparse.take(inner))
        return Scorer(self.encoder, self.classes, parts)

    def start(self, options: Options, previous: Scorer | None = None) -> Floats | None:
        if previous is None:
            return None
        old, weights = previous.weights, previous.weights_for(self.encoder, self.classes)
        if previous.classes == self.classes:
            weights = weights._replace(segments=old.segments)
            if old.inside.n_rows:
                copies, contexts = np.split(np.arange(old.inside.n_rows), [old.sparse.n_rows])
                inner = old._replace(sparse=old.inside.take(copies))
                scorer = Scorer(previous.encoder, self.classes, inner)
                parts = [
                    scorer.weights_for(self.encoder, self.classes).sparse,
                    old.inside.take(contexts),
                ]
                weights = weights._replace(sparse=stack([weights.sparse, *parts]))
        return self.design.pack(self._centring.for_solver(weights))


def _span_costs(options: Options, tags: list[Label]) -> Floats:
    """Return the cost of each ``(gold, predicted)`` pair of tags, which falls on the ends of spans.

    A cost for every token would grow with a span's length, and swamp the scores of long ones.
    """
    ends = np.array([{"B": 0.5, "E": 0.5, "S": 1.0}.get(str(tag)[0], 0.0) for tag in tags])
    given = cost_matrix(options.cost, tags)
    costs: Floats = given * np.maximum(ends[:, None], _SPURIOUS * ends)
    for gold, predicted in options.cost if isinstance(options.cost, Mapping) else ():
        pair = tags.index(gold), tags.index(predicted)
        costs[pair] = given[pair]
    return costs
