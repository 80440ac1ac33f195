"""Training a chain."""

import dataclasses
import functools
import math
from collections.abc import Callable

import numpy as np

from margent._data.batch import Batch
from margent._data.checks import require_training_data
from margent._data.labels import Targets
from margent._data.places import Place, SampleError
from margent._data.schemes import Neighbours, count_neighbours
from margent._data.sparse_rows import offsets_of
from margent._data.types import Label
from margent._data.weight_groups import Weights
from margent._features import fingerprints
from margent._models.chain import ChainModel, legal_paths
from margent._models.scorer import Scorer
from margent._native.types import Floats, Ints
from margent._objective.design import Design, Support
from margent._objective.edges import chain_edge_group
from margent._structures.chain import barrier_of
from margent._training import confidence
from margent._training.centring import Centring
from margent._training.chain_options import ChainOptions
from margent._training.nodes import Labelled, NodeSet
from margent._training.options import Options
from margent._training.report import Report
from margent._training.sequences import Encoded, Inputs
from margent._training.training_set import solve_model

# Gets the model so far, if the solver is interrupted.
Keep = Callable[[ChainModel, Report], None]
# Adds samples to the labelled ones.
Extend = Callable[["ChainData"], "ChainData"]

_CHECKED = 500  # The most training samples that a model's confidence is checked on.


class ChainData:
    """Labelled sequences, encoded once.

    ``named`` is `Encoder.only_named` of the whole data. A part is given its ``centring`` too.
    """

    def __init__(
        self,
        options: ChainOptions,
        sequences: Encoded,
        classes: list[Label],
        *,
        named: bool,
        centring: Centring | None = None,
    ) -> None:
        self._options, self._labelling, self._named = options, options.labelling, named
        self._data, self.labels = sequences.labelled(classes), sequences.labels
        self.encoder, self.batch, self.classes = sequences.encoder, sequences.batch, classes
        self.sample_weight, self.forbidden = sequences.sample_weight, options.forbidden(classes)
        if centring is None and options.intercepts:
            informative = self._labelling.informative(self._data.targets, self.batch.offsets)
            centring = Centring.for_batch(
                self.encoder, self.batch, self.sample_weight * informative
            )
        self._centring = centring or Centring()
        self._data = self._data._replace(batch=self._centring.applied(self.batch))
        if self.forbidden.any():
            self._check_labels_are_legal()

    @classmethod
    def read(cls, options: ChainOptions, inputs: Inputs) -> "ChainData":
        encoder, batch, labels, weights = options.read(inputs)
        batch = encoder.without_rare(batch, options.min_count)
        encoder.adapt_columns(batch, len(labels.entries) - labels.entries.count(None))
        classes = options.choose_classes(labels.classes(), None in labels.entries)
        sequences = Encoded(encoder, batch, labels, weights)
        return cls(options, sequences, classes, named=encoder.only_named)

    def extended(self, batch: Batch, labels: list[Label], weight: float) -> "ChainData":
        """Append samples with the given labels and weight. ``batch`` has the old ones first."""
        joined = self.labels._replace(offsets=batch.offsets, entries=self.labels.entries + labels)
        weights = np.append(
            self.sample_weight, [weight] * (batch.n_examples - self.batch.n_examples)
        )
        sequences = Encoded(self.encoder, batch, joined, weights)
        return ChainData(self._options, sequences, self.classes, named=self._named)

    def training_set(self, samples: Ints | None = None, pattern: Weights | None = None) -> NodeSet:
        """Build the set of the chosen samples, less uninformative ones. See `Support.pattern`."""
        data, offsets, count = self._data, self.batch.offsets, self.batch.n_examples
        if samples is not None:
            data = data._replace(
                sample_weight=data.sample_weight * np.bincount(samples, None, count)
            )
        require_training_data(data.sample_weight[data.targets.any_known(offsets)])
        useful = np.flatnonzero(
            self._labelling.informative(data.targets, offsets) * data.sample_weight
        )
        data = data.take(useful) if len(useful) < count else data
        return self._build(data, pattern, final=True).centred(self._centring)

    def model(self, scorer: Scorer, beta: float) -> ChainModel:
        return self._options.chain_model(scorer, beta, self._neighbours, self.fingerprints)

    def calibrated_model(self, scorer: Scorer, options: Options) -> ChainModel:
        """Build the model, with probabilities that allow for the cost that it was trained with."""
        model = confidence.for_cost(self.model(scorer, options.beta), options)
        if not confidence.has_margin(options):
            return model
        # New labels are no easier than these, so noisy ones show without any held-out data.
        samples = np.flatnonzero(self.sample_weight)
        samples = samples[:: math.ceil(len(samples) / _CHECKED)]
        batch, nodes = self.batch.take(samples)
        weights = self.sample_weight[samples].repeat(np.diff(batch.offsets))
        beta = confidence.matched_beta(
            model, options, [batch], self._data.targets.ids[nodes], weights
        )
        return dataclasses.replace(model, prediction_beta=beta)

    @functools.cached_property
    def _neighbours(self) -> Neighbours:
        return count_neighbours(self._data.targets, self.batch.offsets, self.classes)

    @functools.cached_property
    def fingerprints(self) -> Ints:
        """The fingerprints of the samples that are labelled in full."""
        if self.encoder.has_encoder and not self.encoder.n_sparse:  # They would all be alike.
            return np.empty(0, np.int64)
        n_partial = np.diff(
            offsets_of(self._data.targets.ids >= len(self.classes))[self.batch.offsets]
        )
        hashes = fingerprints.of_samples(self.encoder, self.batch)
        return fingerprints.shortened(hashes[n_partial == 0])

    def _check_labels_are_legal(self) -> None:
        targets = self._data.targets
        scores = np.where(targets.allowed, 0.0, -np.inf)[targets.ids]
        if place := legal_paths(self.batch.offsets, scores, self.forbidden).dead_end():
            label = self.labels.entries[self.batch.offsets[place[0]] + place[1]]
            name = "any label" if label is None else repr(label)
            raise SampleError(Place(*place), f"the constraints do not allow {name} here", "y")

    def _build(self, data: Labelled, pattern: Weights | None, *, final: bool) -> NodeSet:
        encoder, batch, targets, weights, classes = data
        choice, block = self._options.support, self._options.hidden_states if final else 1
        first = {"observed": 0, "auto": encoder.first_named, "all": encoder.n_sparse}[choice]
        # Few neighbours may both be labelled, and then an unseen transition means little.
        named = self._named and targets.complete
        support = Support(
            dense_observed=choice == "observed",
            first_observed=first,
            transitions_observed=choice == "observed" or (choice == "auto" and named),
            transitions=any(source.has_transitions for source in encoder.sources),
            intercepts=self._options.intercepts,
            pattern=pattern,
        )
        observed, prior = targets.observed(), None
        of_nodes = weights.repeat(np.diff(batch.offsets))
        if final and (prior := self._labelling.prior(classes, targets, of_nodes)):
            observed[len(classes)] = prior.states
            prior = prior._replace(states=prior.states.repeat(block))
        observed, n_states, bigrams = observed.repeat(block, axis=1), len(classes) * block, None
        if encoder.has_bigrams and (of_edges := encoder.bigram_mask()).any():
            chosen = of_edges[batch.sparse.indices]
            inputs = (batch.offsets, batch.sparse.select(chosen), batch.n_sparse, targets.ids)
            bigrams = chain_edge_group(*inputs, None if choice == "all" else observed, n_states)
            batch = batch._replace(sparse=batch.sparse.select(~chosen))
        barrier = barrier_of(self.forbidden & final, block)
        design = Design(
            batch, targets.ids, observed, support, bigrams=bigrams, constrained=bool(len(barrier))
        )
        return NodeSet(
            data._replace(targets=Targets(targets.ids, targets.allowed.repeat(block, axis=1))),
            design.chain(barrier),
            design,
            lambda: self._known_part(data),
            prior,
        )

    def _known_part(self, data: Labelled) -> NodeSet | None:
        """Make a sample of each run of known labels. With a prior, unknown ones get its label."""
        encoder, batch, (ids, allowed), weights, classes = data
        if self._labelling.share:
            label = classes.index(self._labelling.share[0])
            ids = np.where(allowed[ids, label], label, ids).astype(np.int32)
        nodes = np.flatnonzero(ids < len(classes))
        if not len(nodes):
            return None
        owners = np.searchsorted(batch.offsets, nodes, side="right") - 1
        starts = np.flatnonzero(np.diff(nodes + owners, prepend=-2) > 1)
        offsets = np.append(starts, len(nodes))
        runs = Batch(offsets, batch.dense[nodes], batch.sparse.take(nodes), batch.n_sparse)
        known = Labelled(
            encoder, runs, Targets(ids[nodes], allowed), weights[owners[starts]], classes
        )
        return self._build(known, None, final=False)


def train_chain(
    inputs: Inputs,
    chain: ChainOptions,
    options: Options,
    previous: Scorer | None = None,
    keep: Keep | None = None,
    extend: Extend | None = None,
) -> tuple[ChainModel, Report]:
    data = ChainData.read(chain, inputs)
    training = data.training_set()
    data.fingerprints  # noqa: B018  Now, before the solver has taken its memory.
    if extend is not None:
        training = extend(data).training_set()

    def model(weights: Floats) -> ChainModel:
        return data.calibrated_model(training.scorer(weights), options)

    problem, start = training.problem(options), training.start(options, previous)
    return solve_model(problem, options, start, model, keep)
