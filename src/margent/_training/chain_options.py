"""The options that shape a chain's training set."""

from typing import Any, NamedTuple, Protocol

from margent._data.checks import check_choice, check_flag, check_integer
from margent._data.constraints import forbidden_pairs, repair_stray_tags
from margent._data.schemes import Neighbours, kept_scheme
from margent._data.types import Classes, ClassPrior, Constraints, Label, SupportRule
from margent._features.encoding import Encoder
from margent._features.kinds.registry import Features, sources_of
from margent._features.vectors.table import WordVectors
from margent._models.chain import ChainModel
from margent._models.scorer import Scorer
from margent._native.types import Bools, Ints
from margent._objective.layout import check_state_count
from margent._training.labelling import LabelOptions
from margent._training.sequences import Encoded, Inputs, read_sequences


class ChainParams(Protocol):
    """An estimator with a chain's options, as the user set them."""

    features: Features
    support: SupportRule
    min_count: int | None
    constraints: Constraints
    hidden_states: int
    class_prior: ClassPrior
    fit_intercept: bool
    classes: Classes


class ChainOptions(NamedTuple):
    """A chain's options, all validated apart from ``features`` and ``constraints``."""

    features: Features
    support: str
    min_count: int | None
    constraints: Constraints
    hidden_states: int
    intercepts: bool
    labelling: LabelOptions

    @classmethod
    def of(cls, params: ChainParams) -> "ChainOptions":
        return cls(
            params.features,
            check_choice("support", params.support, ("auto", "observed", "all")),
            check_min_count(params.min_count),
            params.constraints,
            check_integer("hidden_states", params.hidden_states),
            check_flag("fit_intercept", params.fit_intercept),
            LabelOptions.of(params.classes, params.class_prior),
        )

    def with_vectors(self, vectors: WordVectors) -> "ChainOptions":
        given: Any = self.features
        entries = given if isinstance(given, list | tuple) else [given]
        return self._replace(features=[*entries, vectors])

    def encoder(self) -> Encoder:
        return Encoder(sources_of(self.features))

    def read(self, inputs: Inputs) -> Encoded:
        sequences = read_sequences(self.encoder(), *inputs, classes=self.labelling.classes)
        if isinstance(self.constraints, str) and self.constraints == "bio":
            return sequences._replace(labels=repair_stray_tags(sequences.labels))
        return sequences

    def choose_classes(self, seen: list[Label], has_unknown: bool) -> list[Label]:
        classes = self.labelling.choose(seen, has_unknown)
        check_state_count(len(classes), self.hidden_states)
        return classes

    def forbidden(self, classes: list[Label]) -> Bools:
        return forbidden_pairs(self.constraints, classes)

    def chain_model(
        self, scorer: Scorer, beta: float, neighbours: Neighbours, trained_on: Ints
    ) -> ChainModel:
        """Build the model, which keeps to the tags' scheme if no constraints were given."""
        forbidden, inferred = self.forbidden(scorer.classes), self.constraints is None
        if inferred:
            forbidden = kept_scheme(neighbours, scorer.classes)
        return ChainModel(beta, beta, scorer, forbidden, inferred=inferred, trained_on=trained_on)


def check_min_count(min_count: int | None) -> int | None:
    return None if min_count is None else check_integer("min_count", min_count)
