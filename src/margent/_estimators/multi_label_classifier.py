"""The multi-label classifier."""

from collections.abc import Iterable
from typing import Any, Self, TypeAlias

import numpy as np

from margent._data.checks import check_choice, check_flag, check_sample_weight
from margent._data.public import public
from margent._data.types import Cost, Inference, Matrix, SampleWeight, Seed, Solver
from margent._estimators.base import read_only
from margent._estimators.rows import RowEstimator
from margent._estimators.scikit import ClassifierMixin
from margent._estimators.supervised import Supervised, needs_probabilities
from margent._models.label_sets import ALLOWED, UNKNOWN, LabelSetModel, copies, read_marks
from margent._native.types import Floats, Ints
from margent._structures.graph_plan import INFERENCES
from margent._training.label_sets import Edges, LabelSetOptions, train_label_sets
from margent._training.options import options_of
from margent._training.sequences import Inputs

Marks: TypeAlias = Matrix | Iterable[Iterable[float | None]]


@public
class MultiLabelClassifier(
    ClassifierMixin, Supervised[LabelSetModel, Matrix, Marks], RowEstimator[LabelSetModel]
):
    """Give each row a set of labels, allowing for which labels go together.

    The objective is that of `ChainTagger`. The score of a 0/1 row ``y`` is ::

        y . (coef_ x + intercept_) + sum over edges_ (a, b) of edge_coef_ y[a] y[b]

    With no edges, ``beta=1`` and no cost, it is a logistic regression for each label.

    Parameters
    ----------
    edges : {"tree", "independent", "full"} or array-like of shape (n_edges, 2), default="tree"
        Which labels interact: along the Chow-Liu tree of their mutual information, none, all
        pairs, or these pairs.
    beta, cost, l2, l1
        As for `ChainTagger`. In a dict of costs the labels are 0 and 1.
    inference : {"auto", "exact", "relaxed"}, default="auto"
        As for `GraphTagger`. With all pairs, "auto" is exact for up to 13 labels.
    fit_intercept, solver, tol, max_iter, warm_start, n_jobs, random_state, verbose
        As for `ChainTagger`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_labels,)
        The numbers of the columns of ``y``.
    coef_ : ndarray of shape (n_labels, n_features)
    intercept_ : ndarray of shape (n_labels,)
    edges_ : ndarray of shape (n_edges, 2)
    edge_coef_ : ndarray of shape (n_edges,)
    exact_ : bool
        Whether inference is exact.
    prediction_beta_, objective_, lower_bound_, duality_gap_, n_iter_, converged_, history_
        As for `ChainTagger`.

    Examples
    --------
    >>> X, y = [[2.0], [1.0], [-1.0], [-2.0]], [[1, 1, 0], [1, 1, 0], [0, 0, 1], [0, 0, 1]]
    >>> MultiLabelClassifier().fit(X, y).predict([[1.5]]).tolist()
    [[1, 1, 0]]
    """

    _model_type = LabelSetModel

    def __init__(
        self,
        *,
        edges: Edges = "tree",
        beta: float = 1.0,
        cost: Cost = None,
        l2: float = 1.0,
        l1: float = 0.0,
        inference: Inference = "auto",
        fit_intercept: bool = True,
        solver: Solver = "auto",
        tol: float = 1e-3,
        max_iter: int | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = 0,
        verbose: bool = False,
    ) -> None:
        self.edges = edges
        self.beta = beta
        self.cost = cost
        self.l2 = l2
        self.l1 = l1
        self.inference = inference
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Matrix, y: Marks, sample_weight: SampleWeight = None) -> Self:
        """Train the model. If this fails, the estimator is left as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like or sparse matrix of shape (n_samples, n_labels)
            0 or 1; or None or NaN where it is unknown.
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        options = options_of(self)
        config = LabelSetOptions(
            self.edges,
            check_choice("inference", self.inference, INFERENCES),
            check_flag("fit_intercept", self.fit_intercept),
        )
        inputs = Inputs(X, y, sample_weight)
        return self._adopt(*train_label_sets(inputs, config, options, self._previous(options)))

    def predict(self, X: Matrix, *, allowed: Marks | None = None) -> Ints:
        """Find each row's best set of labels, as `GraphTagger.predict` does.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        allowed : array-like of shape (n_samples, n_labels), optional
            0 or 1 to fix a label, and None or NaN to leave it free.

        Returns
        -------
        ndarray of shape (n_samples, n_labels)
        """
        marks: Ints = self._fitted().predict(self._samples(X), allowed, self._n_threads())
        return marks

    @needs_probabilities
    def predict_proba(self, X: Matrix, *, allowed: Marks | None = None) -> Floats:
        """Give each label's probability.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        allowed : array-like of shape (n_samples, n_labels), optional

        Returns
        -------
        ndarray of shape (n_samples, n_labels)
        """
        probabilities: Floats = self._fitted().predict_proba(
            self._samples(X), allowed, self._n_threads()
        )
        return probabilities

    def log_probability(self, X: Matrix, y: Marks, *, allowed: Marks | None = None) -> Floats:
        """Give the logarithm of each set's probability, too low if inference is relaxed.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y, allowed : array-like of shape (n_samples, n_labels)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._fitted().log_probability(self._samples(X), y, allowed, self._n_threads())

    def score(self, X: Matrix, y: Marks, sample_weight: SampleWeight = None) -> float:
        """Give the share of rows whose known labels are all right.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples, n_labels)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        float
        """
        predicted = self.predict(X)
        marks = read_marks(y, "y", *predicted.shape)
        weights = check_sample_weight(sample_weight, len(marks)) * (marks != UNKNOWN).any(axis=1)
        if not weights.any():
            raise ValueError("there are no labelled items to score")
        return float(np.average(ALLOWED[marks, predicted].all(axis=1), weights=weights))

    @property
    def classes_(self) -> Ints:
        return np.arange(self._fitted().n_labels)

    @property
    def coef_(self) -> Floats:
        return read_only(self._fitted().scorer.coefficients)

    @property
    def intercept_(self) -> Floats:
        return read_only(self._fitted().scorer.weights.bias)

    @property
    def edges_(self) -> Ints:
        return read_only(self._fitted().edges)

    @property
    def edge_coef_(self) -> Floats:
        return read_only(self._fitted().couplings)

    @property
    def exact_(self) -> bool:
        model = self._fitted()
        return copies(1, model.n_labels, model.edges, model.inference).exact

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.single_output, tags.target_tags.multi_output = False, True
        tags.classifier_tags.multi_class, tags.classifier_tags.multi_label = False, True
        return tags
