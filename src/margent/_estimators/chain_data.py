"""Turning a user's sequences and labels into a chain's training set."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from margent._data.batch import Batch
from margent._data.checks import (
    check_choice,
    check_flag,
    check_integer,
    require_training_data,
    warn,
)
from margent._data.constraints import forbidden_pairs, repair_stray_tags
from margent._data.entity_tags import are_entity_tags
from margent._data.labels import Label, Targets, check_classes, sort_labels
from margent._data.weights import Weights
from margent._estimators.sequences import Sequences, read_sequences
from margent._estimators.training import TrainingSet
from margent._features.encoder import Encoder
from margent._features.sources import sources_of, wants_transitions
from margent._model.chain import ChainModel, legal_paths
from margent._model.scorer import Scorer
from margent._native.types import Bools, Floats, Ints
from margent._objective.design import Design, Support
from margent._objective.edges import chain_edge_group
from margent._objective.layout import check_state_count
from margent._objective.prior import Prior, check_prior
from margent._structures.chain import barrier_of


class ChainOptions(NamedTuple):
    """The options that shape a chain's training set, validated."""

    features: Any
    support: str
    min_count: int
    constraints: Any
    hidden_states: int
    prior: tuple[Label, float] | None
    intercepts: bool
    classes: list[Label] | None

    @classmethod
    def of(cls, params: Mapping[str, Any]) -> "ChainOptions":
        return cls(
            params["features"],
            check_choice("support", params["support"], ("auto", "observed", "all")),
            check_integer("min_count", params["min_count"]),
            params["constraints"],
            check_integer("hidden_states", params["hidden_states"]),
            None if params["class_prior"] is None else check_prior(params["class_prior"]),
            check_flag("fit_intercept", params["fit_intercept"]),
            None if params["classes"] is None else check_classes(params["classes"]),
        )

    def encoder(self) -> Encoder:
        return Encoder(sources_of(self.features))

    def read(self, X: Any, y: Any, sample_weight: Any) -> Sequences:
        sequences = read_sequences(self.encoder(), X, y, sample_weight)
        if isinstance(self.constraints, str) and self.constraints == "bio":
            return sequences._replace(labels=repair_stray_tags(sequences.labels))
        return sequences

    def choose_classes(self, seen: list[Label], has_unknown: bool) -> list[Label]:
        classes = self.classes or sort_labels([*seen, *(self.prior or [])[:1]])
        if self.prior and self.prior[0] not in classes:
            raise ValueError(f"class_prior: {self.prior[0]!r} is not one of the classes")
        check_state_count(len(classes) * self.hidden_states)
        if seen and has_unknown and not self.prior:
            _warn_if_one_sided(seen, classes)
        return classes

    def forbidden(self, classes: list[Label]) -> Bools:
        return forbidden_pairs(self.constraints, classes)


class ChainData:
    """Labelled sequences, encoded once. ``named`` is `Encoder.only_named` of the whole data."""

    def __init__(
        self, options: ChainOptions, sequences: Sequences, classes: list[Label], *, named: bool
    ) -> None:
        self._options, self._prior, self._named = options, options.prior, named
        self.encoder, self.batch, self.labels, self.sample_weight = sequences
        self.classes, self._targets = classes, self.labels.targets(classes)
        self._forbidden = options.forbidden(classes)
        if self._forbidden.any():
            self._check_labels_are_legal()

    @classmethod
    def read(cls, params: Mapping[str, Any], X: Any, y: Any, sample_weight: Any) -> "ChainData":
        options = ChainOptions.of(params)
        encoder, batch, labels, weights = options.read(X, y, sample_weight)
        batch = encoder.without_rare(batch, options.min_count)
        classes = options.choose_classes(labels.classes(), None in labels.entries)
        sequences = Sequences(encoder, batch, labels, weights)
        return cls(options, sequences, classes, named=encoder.only_named)

    def training_set(
        self, samples: Ints | None = None, pattern: Weights | None = None
    ) -> TrainingSet:
        """The set of the chosen samples, less those that teach nothing. See `Support.pattern`."""
        batch, targets = self.batch, self._targets
        known = targets.any_known(batch.offsets)
        weights = self.sample_weight
        if samples is not None:
            weights = weights * np.bincount(samples, minlength=batch.n_examples)
        require_training_data(weights[known])
        # A prior makes use of unlabelled samples too.
        useful = np.flatnonzero((np.diff(batch.offsets) if self._prior else known) * weights > 0)
        if len(useful) < batch.n_examples:
            batch, nodes = batch.take(useful)
            targets = targets._replace(ids=targets.ids[nodes])
        return self._build(batch, targets, weights[useful], pattern, final=True)

    def model(self, training: TrainingSet, weights: Floats, beta: float) -> ChainModel:
        scorer = Scorer(self.encoder, self.classes, training.design.unpack(weights))
        return ChainModel(scorer, beta, beta, self._forbidden)

    def _check_labels_are_legal(self) -> None:
        scores = np.where(self._targets.allowed, 0.0, -np.inf)[self._targets.ids]
        if place := legal_paths(self.batch.offsets, scores, self._forbidden).dead_end():
            label = self.labels.entries[self.batch.offsets[place[0]] + place[1]]
            raise ValueError(
                f"y, sample {place[0]}, item {place[1]}: the constraints do not allow "
                f"{'any label' if label is None else repr(label)} here"
            )

    def _build(
        self,
        batch: Batch,
        targets: Targets,
        weights: Floats,
        pattern: Weights | None,
        *,
        final: bool,
    ) -> TrainingSet:
        whole, encoder, choice = batch, self.encoder, self._options.support
        block = self._options.hidden_states if final else 1
        first = {"observed": 0, "auto": encoder.first_named, "all": encoder.n_sparse}[choice]
        # Few neighbours may both be labelled, and then an unseen transition means little.
        named = self._named and targets.complete
        support = Support(
            dense_observed=choice == "observed",
            first_observed=first,
            transitions_observed=choice == "observed" or (choice == "auto" and named),
            transitions=wants_transitions(encoder.sources),
            intercepts=self._options.intercepts,
            pattern=pattern,
        )
        observed, prior = targets.observed(), None
        if self._prior and final:
            label = self.classes.index(self._prior[0])
            self._check_share(targets, label, weights.repeat(np.diff(batch.offsets)))
            observed[len(self.classes), label] = True
            prior = Prior((np.arange(len(self.classes)) == label).repeat(block), self._prior[1])
        observed, n_states, edges = observed.repeat(block, axis=1), len(self.classes) * block, None
        if (of_edges := encoder.edge_mask()).any():
            chosen = of_edges[batch.sparse.indices]
            inputs = (batch.offsets, batch.sparse.select(chosen), batch.n_sparse, targets.ids)
            edges = chain_edge_group(*inputs, None if choice == "all" else observed, n_states)
            batch = batch._replace(sparse=batch.sparse.select(~chosen))
        design = Design(batch, targets.ids, observed, support, edges=edges)
        return TrainingSet(
            design.chain(barrier_of(self._forbidden & final, block)),
            design,
            Targets(targets.ids, targets.allowed.repeat(block, axis=1)),
            weights,
            self.classes,
            lambda: self._known_part(whole, targets, weights),
            prior,
        )

    def _known_part(self, batch: Batch, targets: Targets, weights: Floats) -> TrainingSet | None:
        """Each run of known labels as a sample. With a prior, the unknown ones get its label."""
        ids = targets.ids
        if self._prior:
            label = self.classes.index(self._prior[0])
            ids = np.where(targets.allowed[ids, label], label, ids).astype(np.int32)
        nodes = np.flatnonzero(ids < len(self.classes))
        if not len(nodes):
            return None
        owners = np.searchsorted(batch.offsets, nodes, side="right") - 1
        starts = np.flatnonzero(np.diff(nodes + owners, prepend=-2) > 1)
        offsets = np.append(starts, len(nodes))
        runs = Batch(offsets, batch.dense[nodes], batch.sparse.take(nodes), batch.n_sparse)
        known = targets._replace(ids=ids[nodes])
        return self._build(runs, known, weights[owners[starts]], None, final=False)

    def _check_share(self, targets: Targets, label: int, weights: Floats) -> None:
        assert self._prior is not None
        least = np.average(targets.ids == label, weights=weights)
        most = np.average(targets.allowed[targets.ids, label], weights=weights)
        if not least < self._prior[1] < most:
            raise ValueError(
                f"class_prior gives {self._prior[0]!r} a share of {self._prior[1]:g} of all items, "
                f"but the labels in y leave it more than {least:.4g} and less than {most:.4g}"
            )


def _warn_if_one_sided(seen: list[Any], classes: list[Any]) -> None:
    entities = are_entity_tags(seen) and "O" not in seen
    missing = "O" if entities else next((label for label in classes if label not in seen), None)
    if missing is not None:
        warn(
            f"the label {missing!r} never occurs and some labels are unknown, so the model will "
            f"give every item another label. If unknown items are often {missing!r}, give "
            f"its share of all items, as in class_prior={{{missing!r}: 0.85}} or --class-prior "
            f"{missing}=0.85.",
        )
