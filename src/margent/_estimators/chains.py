"""What a fitted chain can infer, with or without labels in its training."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from margent._data.ragged import Ragged
from margent._data.spans import Span
from margent._data.time_index import noting_times, with_times
from margent._data.types import EntryLists, Label, Seed, Sequences
from margent._estimators.base import Estimator, read_only
from margent._features.chunks import check_samples
from margent._features.columns import Columns
from margent._features.kinds.registry import Features, restored_features
from margent._models import chain_details
from margent._models.chain import ChainModel
from margent._models.stream import Stream
from margent._native.types import Floats
from margent._training.options import check_generator

C = TypeVar("C", bound=ChainModel)


class ChainEstimator(Estimator[C]):
    """An estimator whose samples are sequences."""

    features: Features

    def predict(self, X: Sequences, *, allowed: EntryLists | None = None) -> list[list[Label]]:
        """Find the best labelling of each sequence.

        With hidden states and a finite ``beta``, or states from the method "ratio" and no
        ``min_duration``, each item gets its likeliest label.

        Parameters
        ----------
        X : iterable of n_samples sequences
        allowed : iterable of n_samples lists, optional
            For each item a label, a set of labels, or None for any.

        Returns
        -------
        list of n_samples label lists
        """
        return Ragged(self._fitted().predict(X, allowed, self._n_threads()))

    def predict_proba(self, X: Sequences, *, allowed: EntryLists | None = None) -> list[Floats]:
        """Give each item's label probabilities, with ``p(y)`` proportional to ``exp(beta s(y))``.

        For a tagger, ``beta`` here is ``prediction_beta_``.

        Parameters
        ----------
        X : iterable of n_samples sequences
        allowed : iterable of n_samples lists, optional
            As in `predict`. The probabilities are conditional on it.

        Returns
        -------
        list of n_samples arrays of shape (length, n_classes)
            The columns follow ``classes_``.
        """
        probabilities: list[Floats] = self._fitted().predict_proba(X, allowed, self._n_threads())
        return probabilities

    def log_probability(
        self, X: Sequences, y: EntryLists, *, allowed: EntryLists | None = None
    ) -> Floats:
        """Give the natural logarithm of each whole labelling's probability.

        Parameters
        ----------
        X : iterable of n_samples sequences
        y : iterable of n_samples label lists
            A set or None sums over those labels. A label outside ``classes_`` gives ``-inf``.
        allowed : iterable of n_samples lists, optional
            As in `predict`. The probabilities are conditional on it.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._fitted().log_probability(X, y, allowed, self._n_threads())

    def predict_nbest(
        self, X: Sequences, n: int, *, allowed: EntryLists | None = None
    ) -> list[list[tuple[list[Label], float]]]:
        """Find the ``n`` best labellings of each sequence, exactly.

        Parameters
        ----------
        X : iterable of n_samples sequences
        n : int
        allowed : iterable of n_samples lists, optional
            As in `predict`.

        Returns
        -------
        list of n_samples lists of (labels, score)
            The best first, and fewer than ``n`` if there are no more. With hidden states these are
            paths of states, so labels may repeat.
        """
        return chain_details.nbest(self._fitted(), X, n, allowed)

    def predict_spans(self, X: Sequences, *, allowed: EntryLists | None = None) -> list[list[Span]]:
        """Give the entities of the best labelling; or if labels are not tags, its runs of labels.

        Parameters
        ----------
        X : iterable of n_samples sequences
        allowed : iterable of n_samples lists, optional
            As in `predict`.

        Returns
        -------
        list of n_samples lists of Span
            The span is ``x[start:stop]``. Its confidence is the probability that a labelling has
            exactly this span, or None if the model has no probabilities. For a data frame with an
            index of times, it also has ``first_time`` and ``last_time``.
        """
        model, indexes = self._fitted(), list[Any]()
        check_samples(X)
        spans = chain_details.spans(model, noting_times(X, indexes), allowed)
        return list(map(with_times, spans, indexes))

    def sample(
        self,
        X: Sequences,
        n: int = 1,
        *,
        allowed: EntryLists | None = None,
        random_state: Seed = None,
    ) -> list[list[list[Label]]]:
        """Draw labellings of each sequence with their probabilities.

        Parameters
        ----------
        X : iterable of n_samples sequences
        n : int, default=1
        allowed : iterable of n_samples lists, optional
            As in `predict`.
        random_state : int, RandomState or Generator, optional

        Returns
        -------
        list of n_samples lists of n label lists
        """
        return chain_details.draws(self._fitted(), X, n, allowed, check_generator(random_state))

    def stream(self, delay: int = 0) -> Stream:
        """Start a sequence whose positions will arrive one by one, or a few at a time.

        The features must not include a function, since no one knows how far that reads.

        Parameters
        ----------
        delay : int, default=0
            How many later positions each one's probabilities take into account. With 0 they come
            from the past alone, and from whatever the features look ahead to.

        Returns
        -------
        Stream
        """
        return Stream()._open(self._fitted(), delay)

    @property
    def feature_names_(self) -> NDArray[np.object_]:
        return read_only(self._fitted().scorer.feature_names)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        columns = self._columns()
        if columns.names is None:
            raise AttributeError("the training data had no feature names")
        return columns.feature_names()

    @property
    def n_features_in_(self) -> int:
        return self._columns().width

    def _columns(self) -> Columns:
        if (columns := self._fitted().scorer.encoder.input_columns) is None:
            raise AttributeError("the training samples were not matrices")
        return columns

    def _attach(self, code: Mapping[str, object], origin: object) -> None:
        super()._attach(code, origin)
        sources = self._model.scorer.encoder.sources
        if any(source.is_code or source.holds_option for source in sources):
            self.set_params(features=restored_features(self.features, sources))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags
