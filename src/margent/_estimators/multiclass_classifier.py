"""The classifier of single rows."""

from typing import Literal, Self

import numpy as np

from margent._data.checks import check_flag
from margent._data.contents import Contents, merged
from margent._data.public import public
from margent._data.types import (
    Classes,
    Cost,
    Entries,
    KernelOption,
    Matrix,
    SampleWeight,
    Seed,
    Solver,
)
from margent._estimators.classifier import Classifier
from margent._estimators.rows import RowEstimator
from margent._models.rows import RowModel
from margent._native.types import Floats
from margent._training.kernels import check_kernel
from margent._training.options import options_of
from margent._training.rows import RowOptions, train_rows
from margent._training.sequences import Inputs


@public
class MulticlassClassifier(Classifier[RowModel, Matrix], RowEstimator[RowModel]):
    """Logistic regression, the Crammer-Singer SVM, or anything between, with or without a kernel.

    The objective is that of `ChainTagger`, for samples of one item. In ``y``, a set means one of
    those labels and None means unknown.

    Parameters
    ----------
    beta, cost, l2, l1, classes, solver, tol, max_iter, warm_start, n_jobs, random_state, verbose
        As in `ChainTagger`. scikit-learn's ``C`` is ``1 / l2``.
    kernel : str or callable, optional
        The name of a scikit-learn kernel, "precomputed", or a function of two matrices that
        returns their ``(n, m)`` kernel values. It must be positive semi-definite.
    gamma, degree, coef0 : float, optional
        The named kernel's options, with the defaults of ``sklearn.metrics.pairwise``.
    n_landmarks : int, optional
        Approximate the kernel with this many Nystroem features. The default is exact, and needs
        memory for the Gram matrix.
    fit_intercept : bool, default=True
        Whether each label has a bias. It is penalised. With no kernel, dense columns are then
        centred, and scaled up if they are tiny.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_classes, n_features)
        Only without a kernel. There is a row for each label, even if there are two.
    intercept_ : ndarray of shape (n_classes,)
    dual_distribution_ : ndarray of shape (n_samples, n_classes)
        Each training sample's distribution ``u`` in the dual. With ``l1=0`` the optimal weights of
        label k are ``sum_n weight_n ([y_n = k] - u[n, k]) x_n / l2``, for ``x`` as the solver
        sees it.
    prediction_beta_, objective_, lower_bound_, duality_gap_, n_iter_, converged_, history_
        As in `ChainTagger`.

    Examples
    --------
    >>> X, y = [[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1]
    >>> MulticlassClassifier(kernel="rbf", beta=float("inf"), cost=1).fit(X, y).predict(X)
    array([0, 0, 1, 1])
    """

    dual_distribution_: Floats

    _model_type = RowModel

    def __init__(
        self,
        *,
        beta: float = 1.0,
        cost: Cost = None,
        l2: float = 1.0,
        l1: float = 0.0,
        kernel: KernelOption | Literal["precomputed"] = None,
        gamma: float | None = None,
        degree: int | None = None,
        coef0: float | None = None,
        n_landmarks: int | None = None,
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
        self.fit_intercept = fit_intercept
        self.classes = classes
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Matrix, y: Entries, sample_weight: SampleWeight = None) -> Self:
        """Train the model. If this fails, the estimator is left as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : iterable of n_samples labels, sets of labels or None
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        options = options_of(self)
        kernel = check_kernel(self, options, precomputed=True)
        config = RowOptions(kernel, check_flag("fit_intercept", self.fit_intercept), self.classes)
        inputs, previous = Inputs(X, y, sample_weight), self._previous(options)
        model, report, self.dual_distribution_ = train_rows(inputs, config, options, previous)
        return self._adopt(model, report)

    def _store(self) -> Contents:
        return merged(super()._store(), Contents({}, {"dual": self.dual_distribution_}))

    @classmethod
    def _restore(cls, contents: Contents) -> Self:
        self = super()._restore(contents)
        shape = (None, self._model.scorer.n_states)
        self.dual_distribution_ = contents.array("dual", np.float64, *shape)
        return self
