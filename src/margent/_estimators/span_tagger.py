"""The tagger of raw text."""

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

from numpy.typing import NDArray

from margent._data.labels import label_array
from margent._data.public import public
from margent._data.ragged import Ragged
from margent._data.spans import Span, SpanLists, check_spans, check_texts
from margent._data.types import Cost, SampleWeight, Seed, Solver, SupportRule
from margent._estimators.supervised import Supervised
from margent._features.kinds.registry import restored_features
from margent._features.tokens.words import Tokenizer
from margent._features.vectors.table import WordVectors
from margent._models.spans import SpanModel, check_threshold
from margent._training.alignment import read_passages
from margent._training.options import options_of
from margent._training.report import Report
from margent._training.sequences import Inputs
from margent._training.spans import SpanFeatures, train_spans
from margent.metrics import span_report


@public
class SpanTagger(Supervised[SpanModel, Iterable[str], SpanLists]):
    """Find entities in raw text, as spans of its characters.

    It cuts each text into tokens, and trains a `ChainTagger`'s model on their BIOES tags.

    Parameters
    ----------
    beta, l2, l1, support, min_count, fit_intercept, solver, max_iter, warm_start, n_jobs, \
random_state, verbose
        As in `ChainTagger`.
    cost : None, "hamming", float or dict, default=3.0
        The cost of each wrong tag. None gives a CRF. A dict names pairs of tags, such as
        ``("B-PER", "O")``.
    tol : float, default=0.01
        Stop at this relative duality gap.
    features : "auto", "text", "characters", Terms, Template, WordVectors, callable or list
        As in `ChainTagger`. "auto" is "text", with "characters" if the texts are in a script
        without spaces. A token is a pair: its text, and "line", "space" or "none" for what comes
        before it.
    tokenizer : callable, optional
        Takes a text, and gives its tokens in order, as strings or as ``(start, stop)`` pairs. By
        default a token is a run of letters, a run of digits, or any other one character with its
        marks; scripts without spaces go by character.
    threshold : float in (0, 1], optional
        Predict every span with at least this confidence, and the likelier of two that overlap. A
        high value favours precision and a low one recall, and it can be changed after `fit`. By
        default the spans are those of the best labelling.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels of the spans, sorted.
    prediction_beta_, objective_, lower_bound_, duality_gap_, n_iter_, converged_, history_
        As in `ChainTagger`.

    Examples
    --------
    >>> texts = ["We flew to Lima.", "New York is far.", "We stayed at home."]
    >>> tagger = SpanTagger().fit(texts, [[(11, 15, "CITY")], [(0, 8, "CITY")], []])
    >>> [span[:3] for span in tagger.predict(["We flew to New York."])[0]]
    [('CITY', 11, 19)]
    """

    _model_type = SpanModel

    def __init__(
        self,
        *,
        beta: float = 1.0,
        cost: Cost = 3.0,
        l2: float = 1.0,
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
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = 0,
        verbose: bool = False,
    ) -> None:
        self.beta = beta
        self.cost = cost
        self.l2 = l2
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
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Iterable[str],
        y: SpanLists,
        sample_weight: SampleWeight = None,
        *,
        unlabelled: Iterable[str] | WordVectors | None = None,
    ) -> Self:
        """Train the model. If this fails, the estimator is left as it was.

        A span that cuts a token is learnt as the tokens that it touches. Of spans that overlap,
        the longer is learnt, or else the earlier. One warning counts these.

        Parameters
        ----------
        X : iterable of n_texts str
        y : iterable of n_texts lists of (start, stop, label) or of Span
            Offsets count characters, as in ``text[start:stop]``. All other text is no entity.
        sample_weight : array-like of shape (n_texts,), optional
            Multiplies each text's loss.
        unlabelled : iterable of str, or WordVectors, optional
            More texts, without spans. It learns `WordVectors` from them, and adds those to the
            features.

        Returns
        -------
        self
        """
        return self._fit(Inputs(X, y, sample_weight), None, unlabelled)

    def _fit(
        self, inputs: Inputs, keep: Callable[[Self], None] | None, unlabelled: Any = None
    ) -> Self:
        """``keep`` gets an unfinished tagger if the solver is interrupted."""
        options = options_of(self)
        check_threshold(self.threshold)

        def interrupted(model: SpanModel, report: Report) -> None:
            if keep is not None:
                keep(copy.copy(self)._adopt(model, report))

        previous = self._previous(options)
        return self._adopt(*train_spans(inputs, self, options, previous, interrupted, unlabelled))

    def predict(self, X: Iterable[str]) -> list[list[Span]]:
        """Find each text's entities. A text may be of any length.

        Parameters
        ----------
        X : iterable of n_texts str

        Returns
        -------
        list of n_texts lists of Span
            In order, and never overlapping. ``text[span.start:span.stop]`` is the entity. At
            ``beta=inf`` the confidence is None until `calibrate` has run.
        """
        return Ragged(self._fitted().find(check_texts(X), self.threshold, self._n_threads()))

    def score(self, X: Iterable[str], y: SpanLists) -> float:
        """Give the strict F1 of `predict`: a span's label and both its ends must be right.

        Parameters
        ----------
        X : iterable of n_texts str
        y : iterable of n_texts lists of spans
            They count as they are given, even those that overlap or cut a token.

        Returns
        -------
        float
            The ``f1`` of `margent.metrics.span_report`.
        """
        texts = check_texts(X)
        return span_report(check_spans(y, texts), self.predict(texts))["f1"]

    def calibrate(self, X: Iterable[str], y: SpanLists, sample_weight: SampleWeight = None) -> Self:
        """Scale the confidences to make held-out spans likeliest.

        Only a ``threshold``'s predictions change.

        Parameters
        ----------
        X : iterable of n_texts str, that were not used in training
        y : iterable of n_texts lists of spans
        sample_weight : array-like of shape (n_texts,), optional

        Returns
        -------
        self
        """
        model = self._fitted()
        own = read_passages(X, y, sample_weight, model.reading.tokenizer, model.reading.unit)
        self._model = model.calibrated(own.tokens, own.tags, own.weights, self._n_threads())
        return self

    @property
    def classes_(self) -> NDArray[Any]:
        return label_array(self._fitted().reading.labels)

    def _attach(self, code: Mapping[str, object], origin: object) -> None:
        super()._attach(code, origin)
        features = restored_features(self.features, self._model.scorer.encoder.sources)
        self.set_params(features=features, tokenizer=self._model.reading.tokenizer)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.string = False, True
        return tags
