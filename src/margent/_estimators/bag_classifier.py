"""The classifier of bags of instances."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from margent._data.checks import check_flag
from margent._data.public import public
from margent._data.sparse_rows import cut
from margent._data.types import (
    Classes,
    Cost,
    Entries,
    GivenLabel,
    KernelOption,
    Matrix,
    SampleWeight,
    Seed,
    Solver,
)
from margent._estimators.classifier import Classifier
from margent._models.bags import BagModel
from margent._native.types import Floats
from margent._training.bags import BagOptions, train_bags
from margent._training.kernels import check_kernel
from margent._training.options import options_of
from margent._training.rows import RowOptions
from margent._training.sequences import Inputs


@public
class BagClassifier(Classifier[BagModel, Iterable[Matrix]]):
    """Classify bags of instances, where a bag is positive if at least one of its instances is.

    Only bags have labels. The objective is that of `ChainTagger`, with the instances' labels
    hidden and the cost on the bag's. At ``beta=1`` this is a noisy-or of logistic instances, and
    at ``beta=inf`` a latent SVM. It is not convex, so there is no certificate.

    Parameters
    ----------
    beta, cost, l2, l1, classes, solver, tol, max_iter, warm_start, n_jobs, random_state, verbose
        As in `ChainTagger`.
    kernel, gamma, degree, coef0, n_landmarks, fit_intercept
        As in `MulticlassClassifier`, on the instances; "precomputed" is not available.
    standardize : bool, default=False
        First give each feature zero mean and unit variance over the training instances, which
        scikit-learn's scalers cannot do for bags. Sparse features are scaled but not centred.
    pos_label : label, optional
        The label that one instance is enough to give. The default is ``classes_[1]``, the later
        in sorted order, so set this for labels such as "active" and "inactive".

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
    coef_ : ndarray of shape (2, n_features)
        The weights of an instance's two labels, after any standardisation. Only without a kernel.
    intercept_ : ndarray of shape (2,)
    feature_names_in_ : ndarray of shape (n_features,)
        Only if the bags were data frames. A frame must then have these columns, in this order.
    prediction_beta_, objective_, lower_bound_, duality_gap_, n_iter_, converged_, history_
        As in `ChainTagger`.

    Examples
    --------
    >>> bags = [[[0], [5]], [[0], [1]], [[4]], [[1], [0], [1]]]
    >>> model = BagClassifier(l2=0.1).fit(bags, [1, 0, 1, 0])
    >>> int(model.instance_scores([[[1], [0], [6]]])[0].argmax())
    2
    """

    _model_type = BagModel

    def __init__(
        self,
        *,
        beta: float = 1.0,
        cost: Cost = None,
        l2: float = 1.0,
        l1: float = 0.0,
        kernel: KernelOption = None,
        gamma: float | None = None,
        degree: int | None = None,
        coef0: float | None = None,
        n_landmarks: int | None = None,
        standardize: bool = False,
        pos_label: GivenLabel | None = None,
        fit_intercept: bool = True,
        classes: Classes = None,
        solver: Solver = "auto",
        tol: float = 1e-3,
        max_iter: int | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = 0,
        verbose: bool = False,
    ) -> None:
        self.beta = beta
        self.cost = cost
        self.l2 = l2
        self.l1 = l1
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.n_landmarks = n_landmarks
        self.standardize = standardize
        self.pos_label = pos_label
        self.fit_intercept = fit_intercept
        self.classes = classes
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Iterable[Matrix], y: Entries, sample_weight: SampleWeight = None) -> Self:
        """Train the model. If this fails, the estimator is left as it was.

        Parameters
        ----------
        X : iterable of n_samples arrays or sparse matrices of shape (n_instances, n_features)
        y : iterable of n_samples labels, of two kinds
            A bag labelled None, or with the set of both labels, is left out.
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        options = options_of(self)
        kernel = check_kernel(self, options, precomputed=False)
        rows = RowOptions(kernel, check_flag("fit_intercept", self.fit_intercept), self.classes)
        config = BagOptions(rows, check_flag("standardize", self.standardize), self.pos_label)
        inputs = Inputs(X, y, sample_weight)
        return self._adopt(*train_bags(inputs, config, options, self._previous(options)))

    def instance_scores(self, X: Iterable[Matrix]) -> list[Floats]:
        """Score each instance. The highest in a bag does most to make it positive.

        Parameters
        ----------
        X : iterable of n_samples bags

        Returns
        -------
        list of n_samples arrays of shape (n_instances,)
            The score of the positive label less that of the other. Above 0, an instance is
            enough to make its bag positive.
        """
        (offsets, rows), positive = self._fitted().instances(X), self._model.positive
        return cut(rows[:, positive] - rows[:, 1 - positive], offsets)

    @property
    def feature_names_(self) -> NDArray[np.object_]:
        return self._fitted().columns.feature_names()

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        if self._fitted().columns.names is None:
            raise AttributeError("the training data had no feature names")
        return self.feature_names_

    @property
    def n_features_in_(self) -> int:
        return int(self._fitted().columns.width)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.classifier_tags.multi_class = False
        return tags
