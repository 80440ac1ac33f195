"""What each picture needs of a model."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from numpy.typing import ArrayLike

from margent._data.types import Label, Sequences
from margent._native.types import Floats


class HasHistory(Protocol):
    """An estimator that was fitted to labels."""

    @property
    def history_(self) -> Sequence[Mapping[str, object]]: ...


class HasCVResults(Protocol):
    """A `ChainTaggerCV`."""

    @property
    def cv_results_(self) -> Mapping[str, object]: ...


class HasTransitionWeights(Protocol):
    """A tagger of chains or graphs."""

    @property
    def transitions_(self) -> ArrayLike: ...

    @property
    def classes_(self) -> Iterable[Label]: ...


class HasTransitionMatrix(Protocol):
    """A `ChainClustering`."""

    @property
    def transition_matrix_(self) -> ArrayLike: ...


class HasCandidates(Protocol):
    """A `ChainClustering`."""

    method_: str

    @property
    def n_states_(self) -> int: ...

    @property
    def candidates_(self) -> Sequence[Mapping[str, object]]: ...


class HasEquivalence(Protocol):
    """An estimator that was fitted without labels."""

    @property
    def equivalence_(self) -> ArrayLike | None: ...


class SequenceLabeller(Protocol):
    """A tagger of chains, or a `ChainClustering`."""

    @property
    def features(self) -> object: ...

    def predict(self, X: Sequences, /) -> Sequence[Sequence[Label]]: ...

    def predict_proba(self, X: Sequences, /) -> Sequence[Floats]: ...

    def predict_spans(self, X: Sequences, /) -> object: ...
