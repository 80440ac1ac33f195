"""The graph tagger."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from margent._data.checks import check_choice, check_flag
from margent._data.graphs import Graph
from margent._data.labels import label_array
from margent._data.public import public
from margent._data.types import (
    Classes,
    ClassPrior,
    Cost,
    EntryLists,
    Inference,
    Label,
    SampleWeight,
    Seed,
    Solver,
)
from margent._estimators.base import read_only
from margent._estimators.supervised import Supervised
from margent._models.graph import GraphModel
from margent._native.types import Floats
from margent._structures.graph_plan import INFERENCES
from margent._training.graphs import GraphOptions, train_graphs
from margent._training.labelling import LabelOptions
from margent._training.options import options_of
from margent._training.sequences import Inputs
from margent.metrics import token_accuracy


@public
class GraphTagger(Supervised[GraphModel, Iterable[Graph], EntryLists]):
    """Label the nodes of graphs: a pairwise CRF, a max-margin Markov network, or between.

    The objective is that of `ChainTagger`. A labelling's score is ::

        sum over nodes of    coef_[y_node] . features + intercept_[y_node]
        + sum over edges of  (transitions_ + edge_features . edge_coef_)[y_first, y_second]

    A sample of ``X`` is a `Graph`, and one of ``y`` has a label for each node: a string or an
    integer, a set of them, or None if it is unknown.

    Parameters
    ----------
    beta, cost, l2, l1
        As for `ChainTagger`.
    directed : bool, default=True
        Whether it matters which end of an edge is the first. If not, the tables are symmetric.
    inference : {"auto", "exact", "relaxed"}, default="auto"
        Forests are always exact. "auto" is exact on other graphs while that is cheap, and otherwise
        uses a convex relaxation, whose loss is an upper bound on the true one.
    fit_intercept : bool, default=True
        Whether labels have a bias, and edges that have features a table that they all share.
    class_prior, classes, solver, tol, max_iter, warm_start, n_jobs, random_state, verbose
        As for `ChainTagger`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    feature_names_ : ndarray of shape (n_features,)
    coef_ : ndarray of shape (n_classes, n_features)
    intercept_ : ndarray of shape (n_classes,)
    transitions_ : ndarray of shape (n_classes, n_classes)
    edge_coef_ : ndarray of shape (n_edge_features, n_classes, n_classes)
    exact_ : bool
        Whether inference was exact on every training graph. If not, the objective, its lower bound
        and the gap are those of the relaxed problem.
    prediction_beta_, objective_, lower_bound_, duality_gap_, n_iter_, converged_, history_
        As for `ChainTagger`.

    Examples
    --------
    >>> graph = Graph([[2.0], [0.1], [-0.1], [-2.0]], [(0, 2), (1, 3)])
    >>> GraphTagger(l2=0.1).fit([graph], [["up", "down", "up", "down"]]).predict([graph])
    [['up', 'down', 'up', 'down']]
    """

    _model_type = GraphModel

    def __init__(
        self,
        *,
        beta: float = 1.0,
        cost: Cost = None,
        l2: float = 1.0,
        l1: float = 0.0,
        directed: bool = True,
        inference: Inference = "auto",
        fit_intercept: bool = True,
        class_prior: ClassPrior = None,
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
        self.directed = directed
        self.inference = inference
        self.fit_intercept = fit_intercept
        self.class_prior = class_prior
        self.classes = classes
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Iterable[Graph], y: EntryLists, sample_weight: SampleWeight = None) -> Self:
        """Train the model. If this fails, the estimator is left as it was.

        Parameters
        ----------
        X : iterable of n_samples Graph
        y : iterable of n_samples label lists
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        options = options_of(self)
        config = GraphOptions(
            check_flag("directed", self.directed),
            check_choice("inference", self.inference, INFERENCES),
            check_flag("fit_intercept", self.fit_intercept),
            LabelOptions.of(self.classes, self.class_prior),
        )
        previous = model.scorer if (model := self._previous(options)) else None
        return self._adopt(*train_graphs(Inputs(X, y, sample_weight), config, options, previous))

    def predict(
        self, X: Iterable[Graph], *, allowed: EntryLists | None = None
    ) -> list[list[Label]]:
        """Find the best labelling of each graph.

        Where inference is relaxed, each node gets its likeliest label; or at ``beta=inf`` the
        relaxation is rounded.

        Parameters
        ----------
        X : iterable of n_samples Graph
        allowed : iterable of n_samples lists, optional
            For each node a label, a set of labels, or None for any.

        Returns
        -------
        list of n_samples label lists
        """
        labels: list[list[Label]] = self._fitted().predict(X, allowed, self._n_threads())
        return labels

    def predict_proba(
        self, X: Iterable[Graph], *, allowed: EntryLists | None = None
    ) -> list[Floats]:
        """Give each node's label probabilities, which are approximate where inference is relaxed.

        Parameters
        ----------
        X : iterable of n_samples Graph
        allowed : iterable of n_samples lists, optional

        Returns
        -------
        list of n_samples arrays of shape (n_nodes, n_classes)
        """
        probabilities: list[Floats] = self._fitted().predict_proba(X, allowed, self._n_threads())
        return probabilities

    def log_probability(
        self, X: Iterable[Graph], y: EntryLists, *, allowed: EntryLists | None = None
    ) -> Floats:
        """Give the logarithm of each labelling's probability, too low where inference is relaxed.

        Parameters
        ----------
        X : iterable of n_samples Graph
        y : iterable of n_samples label lists
            A set or None sums over those labels. A label outside ``classes_`` gives ``-inf``.
        allowed : iterable of n_samples lists, optional

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._fitted().log_probability(X, y, allowed, self._n_threads())

    def score(
        self,
        X: Iterable[Graph],
        y: EntryLists,
        sample_weight: SampleWeight = None,
        *,
        allowed: EntryLists | None = None,
    ) -> float:
        """Give the share of nodes that `predict` labels rightly.

        Parameters
        ----------
        X : iterable of n_samples Graph
        y : iterable of n_samples label lists
        sample_weight : array-like of shape (n_samples,), optional
        allowed : iterable of n_samples lists, optional

        Returns
        -------
        float
        """
        return token_accuracy(y, self.predict(X, allowed=allowed), sample_weight=sample_weight)

    @property
    def classes_(self) -> NDArray[Any]:
        return label_array(self._fitted().scorer.classes)

    @property
    def feature_names_(self) -> NDArray[np.object_]:
        return read_only(self._fitted().scorer.feature_names)

    @property
    def coef_(self) -> Floats:
        return read_only(self._fitted().scorer.coefficients)

    @property
    def intercept_(self) -> Floats:
        return read_only(self._fitted().scorer.weights.bias)

    @property
    def transitions_(self) -> Floats:
        table: Floats = self._fitted().scorer.edge_coefficients[0]
        return read_only(table)

    @property
    def edge_coef_(self) -> Floats:
        return read_only(self._fitted().scorer.edge_coefficients[1:])

    @property
    def exact_(self) -> bool:
        return bool(self._fitted().exact)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags
