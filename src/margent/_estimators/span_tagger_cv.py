"""The tagger of raw text that chooses its own beta, cost and l2."""

from collections.abc import Hashable, Iterable
from typing import Self

from margent._data.public import public
from margent._data.spans import SpanLists
from margent._data.types import SampleWeight, Seed, Solver, SupportRule
from margent._estimators.trained_spans import TrainedSpans
from margent._features.tokens.words import Tokenizer
from margent._features.vectors.table import WordVectors
from margent._models.texts import check_threshold
from margent._training.report import RESULTS
from margent._training.sequences import Inputs
from margent._training.span_tuning import tune_spans
from margent._training.spans import SpanFeatures
from margent._training.tuning import BestParams, Folds, Results


@public
class SpanTaggerCV(TrainedSpans):
    """A `SpanTagger` that chooses ``beta``, ``cost`` and ``l2`` by strict F1 on held-out texts.

    It searches as `ChainTaggerCV` does, and then fits the best setting to all of ``X``.

    Parameters
    ----------
    betas : list of float, default=(1, 3, 9)
        May include ``inf``.
    cost_scales : list of float, default=(0, 1)
        Values for `SpanTagger`'s ``cost``. With 0 the model is a CRF.
    l2s : list of float, default=(1, 3, 9, 27)
    cv : int, splitter or iterable of (train, test) indices of texts, optional
        A number gives that many shuffled folds; the default is 3. Not for use with ``X_val``.
    l1, features, tokenizer, threshold, support, min_count, fit_intercept, solver, tol, max_iter, \
n_jobs, random_state, verbose
        As in `SpanTagger`. Settings are scored without the ``threshold``.

    Attributes
    ----------
    best_params_, best_score_, cv_results_
        As in `ChainTaggerCV`.

    The attributes of `SpanTagger` describe the final fit.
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
        cv: Folds = None,
        l1: float = 0.0,
        features: SpanFeatures = "auto",
        tokenizer: Tokenizer | None = None,
        threshold: float | None = None,
        support: SupportRule = "auto",
        min_count: int | None = None,
        fit_intercept: bool = True,
        solver: Solver = "auto",
        tol: float = 0.01,
        max_iter: int | None = None,
        n_jobs: int | None = None,
        random_state: Seed = 0,
        verbose: bool = False,
    ) -> None:
        self.betas = betas
        self.cost_scales = cost_scales
        self.l2s = l2s
        self.cv = cv
        self.l1 = l1
        self.features = features
        self.tokenizer = tokenizer
        self.threshold = threshold
        self.support = support
        self.min_count = min_count
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Iterable[str],
        y: SpanLists,
        sample_weight: SampleWeight = None,
        *,
        groups: Iterable[Hashable] | None = None,
        X_val: Iterable[str] | None = None,
        y_val: SpanLists | None = None,
        unlabelled: Iterable[str] | WordVectors | None = None,
    ) -> Self:
        """Try the settings, and train with the best. If this fails, nothing changes.

        Parameters
        ----------
        X, y, sample_weight, unlabelled
            As in `SpanTagger.fit`. Held-out scores are not weighted.
        groups : iterable of n_texts names, optional
            Texts of one group stay in one fold.
        X_val, y_val : optional
            Held-out texts and spans to score on, in place of cross-validation.

        Returns
        -------
        self
        """
        check_threshold(self.threshold)
        inputs, held_out = Inputs(X, y, sample_weight), Inputs(X_val, y_val)
        tuned = tune_spans(inputs, groups, held_out, self, unlabelled)
        self.best_params_ = tuned.best_params
        self.best_score_ = tuned.best_score
        self.cv_results_ = tuned.results
        return self._adopt(tuned.model, tuned.report)
