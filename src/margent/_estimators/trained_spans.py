"""What the taggers of raw text can do once they are trained."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

from numpy.typing import NDArray

from margent._data.labels import label_array, sort_labels
from margent._data.ragged import Ragged
from margent._data.spans import Span, SpanLists, check_spans, check_texts
from margent._data.types import SampleWeight
from margent._estimators.supervised import Supervised
from margent._features.kinds.registry import restored_features
from margent._models.spans import SpanModel
from margent._models.texts import FixedSpans, find_spans
from margent._training import span_reports
from margent._training.sequences import Inputs
from margent._training.spans import SpanFeatures
from margent.metrics import span_report


class TrainedSpans(Supervised[SpanModel, Iterable[str], SpanLists]):
    """A tagger of raw text, with everything but its options and ``fit``."""

    features: SpanFeatures
    threshold: float | None

    _model_type = SpanModel

    def predict(
        self,
        X: Iterable[str],
        *,
        fixed: SpanLists | None = None,
        forbidden: SpanLists | None = None,
    ) -> list[list[Span]]:
        """Find each text's entities. A text may be of any length.

        Parameters
        ----------
        X : iterable of n_texts str
        fixed : iterable of n_texts lists of spans, optional
            They are returned as they are, with a confidence of 1. The rest of the text is tagged
            to suit them, and nothing else is found on their tokens.
        forbidden : iterable of n_texts lists of spans, optional
            No span with that label is found that touches that stretch. None stands for any label.

        Returns
        -------
        list of n_texts lists of Span
            In order, with each before those that lie in it. ``text[span.start:span.stop]`` is the
            entity. At ``beta=inf`` the confidence is None until `calibrate` has run.
        """
        model, texts, settled = self._fitted(), check_texts(X), None
        if fixed is not None or forbidden is not None:
            nothing: SpanLists = [[]] * len(texts)
            settled = FixedSpans(
                check_spans(nothing if fixed is None else fixed, texts),
                check_spans(nothing if forbidden is None else forbidden, texts, unknown=True),
            )
        return Ragged(find_spans(model, texts, self.threshold, self._n_threads(), settled))

    def explain(self, X: Iterable[str], y: SpanLists | None = None) -> list[list[dict[str, Any]]]:
        """Say why each span scores more than no span would, or less.

        Parameters
        ----------
        X : iterable of n_texts str
        y : iterable of n_texts lists of spans, optional
            The spans to explain, such as one that was missed. By default those of `predict`.

        Returns
        -------
        list of n_texts lists with a dict for each span
            ``span``; its ``score``, which is how much the score of its passage would fall without
            it; ``features``, from each name to its part of that, the largest in size first; and
            ``prior``, the rest, which comes from its label, length, neighbours and parent.
        """
        texts = check_texts(X)
        spans = self.predict(texts) if y is None else y
        return span_reports.explanations(self._fitted(), texts, spans)

    def score(self, X: Iterable[str], y: SpanLists) -> float:
        """Give the strict F1 of `predict`: a span's label and both its ends must be right.

        Parameters
        ----------
        X : iterable of n_texts str
        y : iterable of n_texts lists of spans
            They count as they are given, even those that cross or cut a token.

        Returns
        -------
        float
            The ``f1`` of `margent.metrics.span_report`.
        """
        texts = check_texts(X)
        return span_report(check_spans(y, texts, unknown=True), self.predict(texts))["f1"]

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
        self._model = span_reports.calibrated(self._fitted(), Inputs(X, y, sample_weight))
        return self

    @property
    def classes_(self) -> NDArray[Any]:
        return label_array(sort_labels(self._fitted().labels))

    def _attach(self, code: Mapping[str, object], origin: object) -> None:
        super()._attach(code, origin)
        features = restored_features(self.features, self._model.scorer.encoder.sources)
        self.set_params(features=features, tokenizer=self._model.rules.tokenizer)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.string = False, True
        return tags
