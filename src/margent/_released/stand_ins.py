"""The classes of release 50a63a2 whose shape has changed, and how each becomes today's.

The oldest pickle protocols fill a tuple without calling its class. So each model is a plain tuple
here, and the estimator that holds it calls ``upgraded``.
"""

from typing import Any, NamedTuple

from margent._data import weight_groups
from margent._data.sparse_rows import SparseRows
from margent._estimators.structured_predictor import StructuredPredictor as StructuredPredictor
from margent._features import encoding
from margent._features.kinds import base
from margent._features.kinds.function import Function
from margent._features.kinds.given import Given
from margent._features.kinds.templated import Templated
from margent._features.kinds.text import Text, token_patterns
from margent._features.kinds.text import context_patterns as context_patterns
from margent._models import scorer, states
from margent._models.bags import BagModel
from margent._models.base import Model
from margent._models.expansion import Expansion as Expansion
from margent._models.expansion import FeatureMap
from margent._models.states import Dynamics as Dynamics
from margent._native.types import Floats


class Weights(NamedTuple):
    """The old groups of weights, with the bias, start and end weights in one array."""

    dense: Floats
    sparse: SparseRows
    intercepts: Floats
    transitions: Floats
    edges: SparseRows

    def upgraded(self) -> weight_groups.Weights:
        dense, sparse, (bias, start, end), transitions, edges = self
        if len(transitions):
            return weight_groups.Weights(dense, sparse, bias, start, end, transitions, edges)
        return weight_groups.Weights(dense, sparse, bias, edges=edges)


class Source:
    """The old source of features, which had one class for every kind."""

    kind: str
    function: Any
    template: Any
    patterns: Any

    def upgraded(self) -> base.Source:
        if self.kind == "template":
            return Templated(self.template, self.patterns.patterns)
        if self.kind == "text":
            return Text(self.patterns.patterns)
        return Function(self.function) if self.kind == "function" else Given()


class Encoder:
    """The old encoder. It changes its own class, since the drop-in's trainers hold one too."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, sources=[source.upgraded() for source in state["sources"]])
        self.__class__ = encoding.Encoder  # type: ignore[assignment]


def Scorer(encoder: encoding.Encoder, classes: list[Any], weights: Weights) -> scorer.Scorer:
    return scorer.Scorer(encoder, classes, weights.upgraded())


def StateScorer(encoder: encoding.Encoder, weights: Weights, *rest: Any) -> states.StateScorer:
    return states.StateScorer(encoder, weights.upgraded(), *rest)


class _Record(tuple[Any, ...]):
    """An old model, whose first field (the scorer or the weights) now follows the two betas."""

    def __new__(cls, *fields: Any) -> "_Record":
        return super().__new__(cls, fields)

    def upgraded(self, kind: type[Model]) -> Model:
        first, beta, prediction_beta, *rest = self
        return kind(beta, prediction_beta, *[first, *rest])


ChainModel = SegmentModel = GraphModel = LabelSetModel = _Model = _Record
Numbers, own_patterns = FeatureMap, token_patterns


class RowModel(_Record):
    """The old model of rows, which served for bags too."""

    def upgraded(self, kind: type[Model]) -> Model:
        first, beta, prediction_beta, columns, shift, scale, kernel, landmarks, positive = self
        fields = [first, columns, kernel, landmarks, shift, scale]
        if kind is BagModel:
            fields.append(positive)
        return kind(beta, prediction_beta, *fields)
