"""Teaching a fast tagger with the labels of a slow one."""

import dataclasses
import math
from collections.abc import Iterable
from typing import Any, overload

from margent._data.checks import NoDataError, describe
from margent._data.spans import check_texts
from margent._data.types import Sequences
from margent._estimators.chain_tagger import ChainTagger
from margent._estimators.chain_tagger_cv import ChainTaggerCV
from margent._estimators.span_tagger import SpanTagger
from margent._estimators.span_tagger_cv import SpanTaggerCV
from margent._features.chunks import check_samples
from margent._features.kinds.pretrained import Contextual
from margent._training import distillation

# So large a share of the samples, up to so many, set the confidences and are not trained on.
_HELD_OUT, _MOST_HELD_OUT = 0.1, 400
_INHERITED = ("constraints", "tokenizer", "threshold", "n_jobs", "random_state", "verbose")


@overload
def distil(tagger: ChainTagger | ChainTaggerCV, raw: Sequences) -> ChainTagger: ...
@overload
def distil(tagger: SpanTagger | SpanTaggerCV, raw: Iterable[str]) -> SpanTagger: ...
def distil(tagger: Any, raw: Any) -> Any:
    """Make a fast tagger that has learnt from the labels which a slow one gives to raw data.

    It has the slow one's features, less the pretrained encoder. It is as sure of its labels as the
    slow one expects them to be right, on some samples that are held out for that.

    Parameters
    ----------
    tagger : fitted ChainTagger, ChainTaggerCV, SpanTagger or SpanTaggerCV
    raw : iterable of sequences, or of texts for a tagger of spans
        Samples without labels. It takes some tens of thousands of tokens to gain much.

    Returns
    -------
    ChainTagger or SpanTagger
    """
    if not isinstance(tagger, ChainTagger | ChainTaggerCV | SpanTagger | SpanTaggerCV):
        raise TypeError(f"expected a fitted tagger of tokens or of spans; got {describe(tagger)}")
    teacher: Any = tagger._fitted()
    student: Any
    label: Any
    if isinstance(tagger, SpanTagger | SpanTaggerCV):
        samples: list[Any] = [text for text in check_texts(raw) if text.strip()]
        student, label = SpanTagger(), distillation.label_texts
    else:
        check_samples(raw)
        samples = [list(x) if hasattr(x, "__next__") else x for x in raw]
        student, label = ChainTagger(cost=3.0, tol=0.01), distillation.label_sequences
    if not samples:
        raise NoDataError("there is nothing to learn from: the raw data is empty")
    sources = teacher.scorer.encoder.sources
    features = [source.option for source in sources if not isinstance(source, Contextual)]
    options = {name: getattr(tagger, name) for name in _INHERITED if hasattr(tagger, name)}
    student.set_params(
        features=(features or ["text"])[0] if len(features) < 2 else features, **options
    )

    step = max(round(1 / _HELD_OUT), math.ceil(len(samples) / _MOST_HELD_OUT))
    held_out = samples[step - 1 :: step] or samples
    training = [sample for n, sample in enumerate(samples, 1) if n % step]
    labels, calibrate = label(teacher, training, held_out, tagger._n_threads())
    model = student.fit(training, labels)._model
    # The raw samples are no more labelled than they were, so `suggest` may still choose them.
    known = teacher.trained_on if isinstance(student, SpanTagger) else teacher.trained_on[:0]
    student._model = dataclasses.replace(model, prediction_beta=calibrate(model), trained_on=known)
    student._layout = tagger._layout
    return student
