"""Turning a user's sequences and labels into a chain's training set."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from margent._data.batch import Batch
from margent._data.checks import (
    check_choice,
    check_flag,
    check_integer,
    check_sample_weight,
    require_training_data,
)
from margent._data.constraints import forbidden_pairs, repair_stray_tags
from margent._data.entity_tags import are_entity_tags
from margent._data.labels import Targets, check_classes, pack_labels, sort_labels
from margent._estimators.training import TrainingSet
from margent._features.encoder import Encoder
from margent._features.sources import sources_of, wants_transitions
from margent._model.chain import ChainModel, legal_paths
from margent._model.scorer import Scorer
from margent._native.memory import require_memory
from margent._native.types import Floats, Ints
from margent._objective.design import Design, Support
from margent._objective.edges import chain_edge_group
from margent._objective.prior import Prior, check_prior
from margent._structures.chain import barrier_of


class ChainData:
    """Labelled sequences, encoded once."""

    def __init__(self, params: Mapping[str, Any], X: Any, y: Any, sample_weight: Any) -> None:
        self._support = check_choice("support", params["support"], ("auto", "observed", "all"))
        self._intercepts = check_flag("fit_intercept", params["fit_intercept"])
        self._block = check_integer("hidden_states", params["hidden_states"])
        self._prior = None if params["class_prior"] is None else check_prior(params["class_prior"])
        min_count = check_integer("min_count", params["min_count"])
        classes = None if params["classes"] is None else check_classes(params["classes"])
        self.encoder = Encoder(sources_of(params["features"]))
        self.labels, constraints = pack_labels(y), params["constraints"]
        if isinstance(constraints, str) and constraints == "bio":
            self.labels = repair_stray_tags(self.labels)
        self.batch = self.encoder.fit(X, min_count)
        self.labels.check_lengths(self.batch.offsets)
        self.sample_weight = check_sample_weight(sample_weight, self.batch.n_examples)
        seen = self.labels.classes()
        self.classes = classes or sort_labels([*seen, *(self._prior or [])[:1]])
        if self._prior and self._prior[0] not in self.classes:
            raise ValueError(f"class_prior: {self._prior[0]!r} is not one of the classes")
        n_states = len(self.classes) * self._block
        require_memory(80 * n_states**2, f"{n_states:,} states", "Use fewer labels or states.")
        self._targets = self.labels.targets(self.classes)
        self._forbidden = forbidden_pairs(constraints, self.classes)
        if self._forbidden.any():
            self._check_labels_are_legal()
        if seen and not self._prior and (self._targets.ids == len(self.classes)).any():
            _warn_if_one_sided(seen, self.classes)

    def training_set(self, samples: Ints | None = None) -> TrainingSet:
        """The set of the chosen samples, less those that can teach nothing."""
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
        return self._build(batch, targets, weights[useful], final=True)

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
        self, batch: Batch, targets: Targets, weights: Floats, *, final: bool
    ) -> TrainingSet:
        whole = batch
        encoder, choice, block = self.encoder, self._support, self._block if final else 1
        first = {"observed": 0, "auto": encoder.first_named, "all": encoder.n_sparse}[choice]
        # Few neighbours may both be labelled, and then an unseen transition means little.
        named = not encoder.matrices and len(encoder.vocabulary) > 0 and targets.complete
        support = Support(
            dense_observed=choice == "observed",
            first_observed=first,
            transitions_observed=choice == "observed" or (choice == "auto" and named),
            transitions=wants_transitions(encoder.sources),
            intercepts=self._intercepts,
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
        return self._build(runs, known, weights[owners[starts]], final=False)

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
        warnings.warn(
            f"the label {missing!r} never occurs and some labels are unknown, so the model will "
            f"give every item another label. If unknown items are often {missing!r}, give "
            f"its share of all items, as in class_prior={{{missing!r}: 0.85}} or --class-prior "
            f"{missing}=0.85.",
            UserWarning,
            stacklevel=4,
        )
