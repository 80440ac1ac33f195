"""The sequence tagger that chooses its own beta, cost and l2."""

from collections.abc import Hashable, Iterable
from typing import Self

from margent._data.public import public
from margent._data.types import (
    Classes,
    ClassPrior,
    Constraints,
    Cost,
    EntryLists,
    SampleWeight,
    Seed,
    Sequences,
    Solver,
    SupportRule,
)
from margent._estimators.trained_chains import TrainedChains
from margent._features.kinds.registry import Features
from margent._features.vectors.table import WordVectors
from margent._semisupervised.unlabelled import use_unlabelled
from margent._training.chain_options import ChainOptions
from margent._training.report import RESULTS
from margent._training.sequences import Inputs
from margent._training.tuning import BestParams, Folds, Results, Scoring, tune_chain


@public
class ChainTaggerCV(TrainedChains):
    """A `ChainTagger` that chooses ``beta``, the cost's scale and ``l2`` on held-out data.

    The features are encoded once. Of the settings that the scaling identity makes equal, only the
    first is tried. For each ``l2`` the fits go from the lowest ``beta`` up, each starting from
    the last and stopping at a gap of ``30 tol``. The best setting is then fitted to all of ``X``.
    If it has a cost, its probabilities are calibrated on the first split.

    Parameters
    ----------
    betas : list of float, default=(1, 3, 9)
        May include ``inf``.
    cost_scales : list of float, default=(0, 1)
        Factors for ``cost``. With 0 the model is a CRF.
    l2s : list of float, default=(1, 3, 9, 27)
    cost : "hamming", float or dict, default="hamming"
        The cost at a scale of 1.
    cv : int, splitter or iterable of (train, test) indices, optional
        A number gives that many shuffled folds; the default is 3. Not for use with ``X_val``.
    scoring : {"accuracy", "entity_f1"} or callable, optional
        The default is accuracy. A function takes the true and the predicted label lists, and
        higher is better. A model file keeps neither a function nor a splitter.
    l1, features, support, min_count, constraints, hidden_states, class_prior, fit_intercept, \
classes, solver, tol, max_iter, n_jobs, random_state, verbose
        As in `ChainTagger`.

    Attributes
    ----------
    best_params_ : dict
        The ``beta``, ``cost`` and ``l2`` to give `ChainTagger` for the same model.
    best_score_ : float
        Their mean held-out score.
    cv_results_ : dict of lists
        For each setting tried: ``beta``, ``cost_scale``, ``l2``, ``mean_test_score``,
        ``std_test_score``, the total ``n_iter``, and whether every fit ``converged``.

    The attributes of `ChainTagger` describe the final fit.
    """

    best_params_: BestParams
    best_score_: float
    cv_results_: Results

    _saved_results = (*RESULTS, "best_params_", "best_score_", "cv_results_")

    def __init__(
        self,
        *,
        betas: Iterable[float] = (1, 3, 9),
        cost_scales: Iterable[float] = (0, 1),
        l2s: Iterable[float] = (1, 3, 9, 27),
        cost: Cost = "hamming",
        cv: Folds = None,
        scoring: Scoring = None,
        l1: float = 0.0,
        features: Features = None,
        support: SupportRule = "auto",
        min_count: int | None = None,
        constraints: Constraints = None,
        hidden_states: int = 1,
        class_prior: ClassPrior = None,
        fit_intercept: bool = True,
        classes: Classes = None,
        solver: Solver = "auto",
        tol: float = 1e-3,
        max_iter: int | None = None,
        n_jobs: int | None = None,
        random_state: Seed = 0,
        verbose: bool = False,
    ) -> None:
        self.betas = betas
        self.cost_scales = cost_scales
        self.l2s = l2s
        self.cost = cost
        self.cv = cv
        self.scoring = scoring
        self.l1 = l1
        self.features = features
        self.support = support
        self.min_count = min_count
        self.constraints = constraints
        self.hidden_states = hidden_states
        self.class_prior = class_prior
        self.fit_intercept = fit_intercept
        self.classes = classes
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Sequences,
        y: EntryLists | None = None,
        sample_weight: SampleWeight = None,
        *,
        groups: Iterable[Hashable] | None = None,
        X_val: Sequences | None = None,
        y_val: EntryLists | None = None,
        unlabelled: Sequences | WordVectors | None = None,
    ) -> Self:
        """Try the settings, and train with the best. If this fails, nothing changes.

        Parameters
        ----------
        X : iterable of n_samples sequences
        y : iterable of n_samples label lists, optional
            As in `ChainTagger.fit`.
        sample_weight : array-like of shape (n_samples,), optional
            Multiplies each sequence's loss. Held-out scores are not weighted.
        groups : iterable of n_samples names, optional
            Sequences of one group, such as a document's sentences, stay in one fold. A splitter
            in ``cv`` is given the groups.
        X_val, y_val : optional
            Held-out sequences and labels to score on, in place of cross-validation.
        unlabelled : iterable of sequences, or WordVectors, optional
            As in `ChainTagger.fit`. Word vectors are learnt once, for all the folds. Matrices are
            used in the final fit alone.

        Returns
        -------
        self
        """
        chain, extend = use_unlabelled(
            ChainOptions.of(self), unlabelled, verbose=bool(self.verbose)
        )
        inputs, held_out = Inputs(X, y, sample_weight), Inputs(X_val, y_val)
        tuned = tune_chain(inputs, groups, held_out, self, chain, extend)
        self.best_params_ = tuned.best_params
        self.best_score_ = tuned.best_score
        self.cv_results_ = tuned.results
        return self._adopt(tuned.model, tuned.report)
