"""Max-margin clustering of rows."""

import math
from typing import Literal, Self

import numpy as np

from margent._data.checks import check_flag
from margent._data.contents import Contents, merged, require
from margent._data.public import public
from margent._data.types import KernelOption, MarginMethod, Matrix, Seed
from margent._estimators.clusterer import Clusterer
from margent._estimators.rows import RowEstimator
from margent._estimators.scikit import ClusterMixin
from margent._models.rows import RowModel
from margent._native.types import Floats, Ints
from margent._training.kernels import check_kernel
from margent._training.options import check_generator
from margent._training.progress import status
from margent._unsupervised.fitting import find_clusters
from margent._unsupervised.plan import ClusteringParams


@public
class MaxMarginClustering(ClusterMixin, RowEstimator[RowModel], Clusterer[RowModel]):
    """Find the balanced labels on which a support vector machine has the lowest objective.

    That objective is the one of ``MulticlassClassifier(beta=inf, cost="hamming", l2=l2)``, with
    the kernel scaled to a mean diagonal of 1.

    Parameters
    ----------
    n_clusters : int, default=2
    method : {"auto", "sdp", "alternating", "relabel"}, default="auto"
        "sdp" solves a convex relaxation and rounds it, at any size. "alternating" solves the same
        by cutting planes, for up to 300 rows, and needs the extra ``sdp``. "relabel" trains and
        relabels in turn, at any size, and its SVM has an intercept. "auto" is "relabel", which
        for two clusters of up to 5,000 rows also starts from the relaxation; for up to 200 rows it
        is "sdp", unless no ``balance`` is given and "relabel" finds a wider margin. ``n_init``,
        ``tol`` and ``max_iter`` have no say in that choice, and tune the method if it has them.
    l2 : float, default=10.0
    balance : float, optional
        How far each cluster's share may be from ``1 / n_clusters``. By default "relabel" asks only
        for 6% of an even share. The convex methods need less than ``1 / (k (k - 1))`` for k
        clusters, and their default is 0.9 of that or ``0.6 / k``, whichever is less.
    kernel : str or callable, optional
        A scikit-learn kernel's name, "precomputed", or a function of two matrices. None is linear.
    gamma, degree, coef0 : optional
        As in scikit-learn, for the kernels that have them.
    n_landmarks : int, optional
        Approximate the kernel by its values at this many random rows. Past 600 rows the default
        for "sdp" is 500.
    center : bool, default=True
        Centre the kernel. "relabel" leaves sparse rows as they are.
    n_init : int, optional
        The starts of "relabel", 2 by default: k-means, the top eigenvectors, then random labels.
    solver : {"auto", "low-rank", "conic"}, default="auto"
        The solver of "sdp", which by default descends on low-rank factors. "conic" solves the
        programme exactly with SCS, for up to 600 rows, and needs the extra ``sdp``.
    tol : float, optional
        The relative accuracy of the relaxation: 1e-3 for "sdp", and 1e-2 for "alternating".
    max_iter : int, optional
        10,000 solver iterations for "sdp", 50 cuts for "alternating", 100 rounds for "relabel".
    random_state : int, RandomState, Generator or None, default=0
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        What `predict` gives for the training rows.
    method_ : str
        The method that ran.
    solver_ : {"conic", "low-rank"} or None
        What solved the relaxation: SCS on whole matrices, or descent on their factors. None for
        "relabel".
    objective_ : float
        The SVM's objective on ``labels_``.
    lower_bound_ : float or None
        No balanced labels have a lower objective. This is proved, however early the solver
        stopped. None where nothing is proved: for "relabel", and for sparse rows too many to fill.
    equivalence_ : ndarray of shape (n_samples, n_samples) or None
        From "sdp" and "alternating", the relaxed answer to whether two rows share a cluster. None
        past 600 rows.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> X = [[0.0, 1.0], [0.2, 0.9], [0.1, 1.2], [4.0, 1.1], [4.2, 0.8], [3.9, 1.0]]
    >>> MaxMarginClustering(2).fit_predict(X).tolist()
    [0, 0, 0, 1, 1, 1]
    """

    labels_: Ints

    _model_type = RowModel

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        method: MarginMethod = "auto",
        l2: float = 10.0,
        balance: float | None = None,
        kernel: KernelOption | Literal["precomputed"] = None,
        gamma: float | None = None,
        degree: int | None = None,
        coef0: float | None = None,
        n_landmarks: int | None = None,
        center: bool = True,
        n_init: int | None = None,
        solver: Literal["auto", "low-rank", "conic"] = "auto",
        tol: float | None = None,
        max_iter: int | None = None,
        random_state: Seed = 0,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.method = method
        self.l2 = l2
        self.balance = balance
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.n_landmarks = n_landmarks
        self.center = center
        self.n_init = n_init
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Matrix, y: object = None) -> Self:
        """Find the clusters, which are numbered in the order of their first rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        params = ClusteringParams(
            chains=False,
            n_states=self.n_clusters,
            method=self.method,
            l2=self.l2,
            balance=self.balance,
            kernel=self.kernel,
            center=self.center,
            n_init=self.n_init,
            tol=self.tol,
            max_iter=self.max_iter,
            solver=self.solver,
        )
        kernel, rng = check_kernel(self, precomputed=True), check_generator(self.random_state)
        with status(verbose=check_flag("verbose", self.verbose)) as report:
            model, outcome, self.labels_ = find_clusters(X, params, kernel, rng, report)
        return self._adopt(model, outcome)

    def predict(self, X: Matrix) -> Ints:
        """Give each row's cluster.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        labels: Ints = self._fitted().predict(self._samples(X))
        return labels

    def predict_proba(self, X: Matrix) -> Floats:
        """Give a softmax of the scores, as sharp as the training clusters were distinct.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_clusters)
        """
        probabilities: Floats = self._fitted().predict_proba(self._samples(X))
        return probabilities

    def score(self, X: Matrix, y: object = None) -> float:
        """Give minus the mean hinge loss of the rows at their own clusters, which is 0 at best.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        float
        """
        scores = self._fitted().label_scores(self._samples(X))
        scores = np.sort(np.pad(scores, [(0, 0), (1, 0)], constant_values=-np.inf))
        return -float(np.maximum(1 - scores[:, -1] + scores[:, -2], 0.0).mean())

    def _store(self) -> Contents:
        return merged(super()._store(), Contents({}, {"labels": self.labels_.astype(np.int32)}))

    @classmethod
    def _restore(cls, contents: Contents) -> Self:
        self = super()._restore(contents)
        require(self._model.prediction_beta < math.inf, "it has no probabilities")
        self.labels_ = contents.array("labels", np.int32, None).astype(np.int64)
        return self
