"""What the classifiers of rows and of bags share: one label for each sample."""

from typing import Any, Generic, TypeVar

from numpy.typing import NDArray

from margent._data.labels import label_array
from margent._data.types import Entries, SampleWeight
from margent._estimators.base import read_only
from margent._estimators.scikit import ClassifierMixin
from margent._estimators.supervised import Samples, Supervised, needs_probabilities
from margent._models.rows import RowModel, read_labels
from margent._native.types import Floats
from margent.metrics import token_accuracy

R = TypeVar("R", bound=RowModel)


class Classifier(ClassifierMixin, Supervised[R, Samples, Entries], Generic[R, Samples]):
    """A scikit-learn classifier that also takes sets of labels."""

    def predict(self, X: Samples, *, allowed: Entries | None = None) -> NDArray[Any]:
        """Give each sample's best label.

        Parameters
        ----------
        X : n_samples samples, as in `fit`
        allowed : iterable of n_samples entries, optional
            For each sample a label, a set of labels, or None for any.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        labels: NDArray[Any] = self._fitted().predict(self._samples(X), allowed)
        return labels

    def decision_function(self, X: Samples, *, allowed: Entries | None = None) -> Floats:
        """Give the labels' scores.

        Parameters
        ----------
        X : n_samples samples, as in `fit`
        allowed : iterable of n_samples entries, optional
            As in `predict`. Other labels score ``-inf``.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or (n_samples,) for two classes
            With two, it is the second label's score less the first's.
        """
        scores = self._fitted().label_scores(self._samples(X), allowed)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    @needs_probabilities
    def predict_proba(self, X: Samples, *, allowed: Entries | None = None) -> Floats:
        """Give the labels' probabilities. At ``beta=inf`` this needs `calibrate` first.

        Parameters
        ----------
        X : n_samples samples, as in `fit`
        allowed : iterable of n_samples entries, optional
            As in `predict`. The probabilities are conditional on it.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        probabilities: Floats = self._fitted().predict_proba(self._samples(X), allowed)
        return probabilities

    @needs_probabilities
    def log_probability(self, X: Samples, y: Entries, *, allowed: Entries | None = None) -> Floats:
        """Give the natural logarithm of each label's probability.

        Parameters
        ----------
        X : n_samples samples, as in `fit`
        y : iterable of n_samples entries
            A set or None sums over those labels. A label outside ``classes_`` gives ``-inf``.
        allowed : iterable of n_samples entries, optional
            As in `predict`.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._fitted().log_probability(self._samples(X), y, allowed)

    def score(
        self,
        X: Samples,
        y: Entries,
        sample_weight: SampleWeight = None,
        *,
        allowed: Entries | None = None,
    ) -> float:
        """Give the share of labelled samples that `predict` labels rightly.

        Parameters
        ----------
        X : n_samples samples, as in `fit`
        y : iterable of n_samples entries
            None is left out, and any member of a set is right.
        sample_weight : array-like of shape (n_samples,), optional
        allowed : iterable of n_samples entries, optional
            As in `predict`.

        Returns
        -------
        float
        """
        model = self._fitted()
        best = model.label_scores(self._samples(X), allowed).argmax(axis=1)
        labels = read_labels(y, len(best))
        targets = labels.targets(model.scorer.classes, strict=False)
        gold = [[None if entry is None else True] for entry in labels.entries]
        right = targets.allowed[targets.ids, best]
        return token_accuracy(gold, right[:, None], sample_weight=sample_weight)

    @property
    def classes_(self) -> NDArray[Any]:
        return label_array(self._fitted().scorer.classes)

    @property
    def coef_(self) -> Floats:
        if self._fitted().kernel is not None:
            raise AttributeError("a kernel model has no coef_")
        return read_only(self._model.scorer.coefficients)

    @property
    def intercept_(self) -> Floats:
        return read_only(self._fitted().scorer.weights.bias)
