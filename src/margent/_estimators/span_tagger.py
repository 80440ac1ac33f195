"""The tagger of raw text."""

from collections.abc import Iterable
from typing import Self

from margent._data.public import public
from margent._data.spans import SpanLists
from margent._data.types import Cost, SampleWeight, Seed, Solver, SupportRule
from margent._estimators.trained_spans import TrainedSpans
from margent._features.tokens.words import Tokenizer
from margent._features.vectors.table import WordVectors
from margent._models.texts import check_threshold
from margent._training.options import options_of
from margent._training.sequences import Inputs
from margent._training.spans import SpanData, SpanFeatures


@public
class SpanTagger(TrainedSpans):
    """Find entities in raw text, as spans of its characters.

    Spans may be of any length, and may lie inside each other. It cuts each text into tokens, and
    trains a semi-Markov model of their segments.

    Parameters
    ----------
    beta, l1, min_count, fit_intercept, solver, max_iter, warm_start, n_jobs, random_state, verbose
        As in `ChainTagger`.
    cost : None, "hamming", float or dict, default=3.0
        The cost of missing a span, half for each of its ends; a span that is not there costs a
        third of that. None gives a CRF, and "hamming" is 1. A dict changes that for pairs of BIOES
        tags, such as ``("B-PER", "O")``.
    l2 : float, optional
        As in `ChainTagger`. The default is twice the square root of a span's mean length in tokens,
        and three times that for short spans with a `Pretrained` encoder.
    support : {"auto", "observed", "all"}, default="auto"
        As in `ChainTagger`, but "auto" is "all" while that makes at most two million weights.
    tol : float, default=0.01
        Stop at this relative duality gap.
    features : "auto", "text", "characters", "places", Terms, Template, WordVectors, \
Pretrained, callable or list
        As in `ChainTagger`. "auto" is "text", with "characters" for a script without spaces and
        "places" for long spans. A token is a pair: its text, and "line", "space" or "none" for what
        comes before it. A function gets a passage's tokens as a list that also has the whole
        ``text``, and the tokens' ``starts`` and ``stops`` in it.
    tokenizer : callable, optional
        Takes a text, and gives its tokens in order, as strings or as ``(start, stop)`` pairs. By
        default a token is a run of letters, a run of digits, or any other one character with its
        marks; scripts without spaces go by character.
    threshold : float in (0, 1], optional
        Predict every span with at least this confidence, and the likelier of two that compete. A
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

    def __init__(
        self,
        *,
        beta: float = 1.0,
        cost: Cost = 3.0,
        l2: float | None = None,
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

        A span that cuts a token is learnt as the tokens that it touches. Of two spans that cross,
        the longer is learnt, or else the earlier. One warning counts these.

        Parameters
        ----------
        X : iterable of n_texts str
        y : iterable of n_texts lists of (start, stop, label) or of Span
            Offsets count characters, as in ``text[start:stop]``. All other text is no entity,
            except in a stretch whose label is None: its labels are unknown.
        sample_weight : array-like of shape (n_texts,), optional
            Multiplies each text's loss.
        unlabelled : iterable of str, or WordVectors, optional
            More texts, without spans. It learns `WordVectors` from them, and adds those to the
            features.

        Returns
        -------
        self
        """
        options_of(self, 1.0)  # A bad option is refused before the texts are read.
        check_threshold(self.threshold)

        data = SpanData.read(Inputs(X, y, sample_weight), self, unlabelled)
        options = options_of(self, data.default_l2)
        return self._adopt(*data.train(options, self._previous(options)))
