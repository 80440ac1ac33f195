"""Turning a user's sequences and labels into a chain's training problem."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from margent._data.checks import check_choice, check_flag, check_integer, check_sample_weight
from margent._data.labels import check_classes, pack_labels
from margent._estimators.options import Options
from margent._features.encoder import Encoder
from margent._features.sources import sources_of, wants_transitions
from margent._model.chain import ChainModel
from margent._model.scorer import Scorer
from margent._native.types import Floats
from margent._objective.costs import cost_matrix
from margent._objective.design import Design, Support
from margent._objective.problem import Problem
from margent._structures.chain import Chain


class ChainData:
    """A training set, encoded once for any number of fits."""

    def __init__(self, params: Mapping[str, Any], X: Any, y: Any, sample_weight: Any) -> None:
        support = check_choice("support", params["support"], ("auto", "observed", "all"))
        intercepts = check_flag("fit_intercept", params["fit_intercept"])
        min_count = check_integer("min_count", params["min_count"])
        classes = None if params["classes"] is None else check_classes(params["classes"])
        self.encoder = encoder = Encoder(sources_of(params["features"]))
        labels = pack_labels(y)
        batch = encoder.fit(X, min_count)
        labels.check_lengths(batch.offsets)
        weights = check_sample_weight(sample_weight, batch.n_examples)
        self.classes = classes or labels.classes()
        targets = labels.targets(self.classes)

        known = np.concatenate([[0], np.cumsum(targets.ids != len(self.classes))])
        useful = np.flatnonzero((np.diff(known[batch.offsets]) > 0) & (weights > 0))
        if not len(useful):
            raise ValueError("there is no training data: no sample of positive weight has a label")
        if len(useful) < batch.n_examples:
            batch, nodes = batch.take(useful)
            targets = targets._replace(ids=targets.ids[nodes])
        self._targets, self._sample_weight = targets, weights[useful]
        self._structure = Chain(batch.offsets, len(self.classes))

        observed = support == "observed"
        first_observed = {"observed": 0, "auto": encoder.first_named, "all": encoder.n_sparse}
        named = support == "auto" and not encoder.matrices and len(encoder.vocabulary) > 0
        transitions = wants_transitions(encoder.sources)
        wanted = Support(
            observed, first_observed[support], observed or named, transitions, intercepts
        )
        self._design = Design(batch, targets, wanted)

    def problem(self, options: Options) -> Problem:
        return Problem(
            self._structure,
            self._design.layout,
            self._targets,
            cost_matrix(options.cost, self.classes),
            self._sample_weight,
            options.beta,
            options.n_threads,
        )

    def flat_weights(self, scorer: Scorer) -> Floats:
        """A start from another model's weights."""
        return self._design.pack(scorer.weights_for(self.encoder, self.classes))

    def model(self, weights: Floats, beta: float) -> ChainModel:
        scorer = Scorer(self.encoder, self.classes, self._design.unpack(weights))
        return ChainModel(scorer, beta, beta)
