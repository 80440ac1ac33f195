"""Finding spans in raw text."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import margent
from margent._formats.detect import open_texts
from margent._formats.highlight import highlight
from margent._formats.json_records import json_line
from margent._formats.texts.annotations import read_annotations
from margent._formats.texts.documents import Document
from margent._formats.texts.exports import record_of
from margent._formats.texts.files import TextsFile
from margent._models.spans import SpanModel
from margent._tasks.base import Arguments, Dataset, Report, Say, Suggested, Tuned
from margent._tasks.features import word_features
from margent._tasks.options import FeatureOptions, TagOptions
from margent._tasks.saved import SavedModel
from margent.metrics import span_report

if TYPE_CHECKING:
    from margent._training.audit import Doubt
    from margent._training.sequences import Inputs
    from margent._training.tuning import Grid

UNUSED: tuple[str, ...] = (
    *(
        "ignore",
        "label",
        "sequence",
        "partial",
        "tag_names",
        "scheme",
        "constraints",
        "class_prior",
    ),
    *("hidden_states", "scheduler", "allowed", "nbest", "sample", "explain"),
)


def read(first: TextsFile, later: Sequence[str], say: Say) -> Dataset:
    others = (open_texts(path, first.options, labelled=True) for path in later)
    samples, left_out = read_annotations(itertools.chain([first], others))
    if not (count := sum(len(sample.labels) for sample in samples)):
        raise ValueError(f"{first.name}: no text has a span, so there is nothing to learn or score")
    rest = f", and left out {left_out:,} that were rejected, skipped or never annotated"
    say(f"Read {len(samples):,} texts with {count:,} spans{rest if left_out else ''}.")
    return Dataset(first, samples, None)


def arguments(data: Dataset, features: FeatureOptions, given: Arguments, say: Say) -> Arguments:
    return {"features": word_features("auto", features, data, say, given["verbose"]), **given}


def fit(
    data: Dataset, arguments: Arguments, start: SavedModel | None, keep: Callable[..., None]
) -> Any:
    tagger = margent.SpanTagger(**arguments, warm_start=start is not None)
    if start is not None:
        tagger._model = _model(start)
    return tagger._fit(_inputs(data), keep)


def tune(
    data: Dataset, dev: Dataset | None, arguments: Arguments, grid: Grid, scoring: str | None
) -> Tuned:
    from margent._training.spans import search_spans
    from margent._training.tuning import BestParams

    if scoring == "accuracy":
        raise ValueError("--scoring: spans are scored by their F1")
    tagger, inputs = margent.SpanTagger(**arguments), _inputs(data)
    results = search_spans(inputs, _inputs(dev) if dev else None, tagger, grid)
    scores = results["mean_test_score"]
    k = scores.index(max(scores))
    beta, cost, l2 = results["beta"][k], results["cost_scale"][k], results["l2"][k]
    best = BestParams(beta=beta, cost=cost or None, l2=l2)
    return Tuned(tagger.set_params(**best).fit(*inputs), "span_f1", results, best)


def score(saved: SavedModel, data: Dataset, scheme: str | None) -> Report:
    texts, spans, *_ = zip(*data.samples, strict=True)
    found = _model(saved).find(texts, saved.threshold)
    # A file cannot say whether its label 1 is the model's "1".
    gold = [[s if type(s[2]) is str else (s[0], s[1], str(s[2])) for s in own] for own in spans]
    predicted = [[span._replace(label=str(span.label)) for span in own] for own in found]
    return {"texts": len(texts), **span_report(gold, predicted)}


def tag(saved: SavedModel, file: TextsFile, options: TagOptions) -> Iterator[str]:
    if options.html:
        texts = list(file.texts())
        yield highlight(texts, _model(saved).find(texts, saved.threshold))
    else:
        yield from (_records(saved, group) for group in file.groups)


def suggest(saved: SavedModel, file: TextsFile, budget: int) -> Suggested:
    from margent._models.suggestions import suggest_texts

    documents = list(file.documents())
    texts = [document.text for document in documents]
    if not any(map(str.strip, texts)):
        raise ValueError(f"{file.name}: there are no tokens in it")
    chosen = suggest_texts(_model(saved), texts, budget)
    return Suggested(_records(saved, [documents[n] for n in chosen]), len(chosen), len(texts))


def audit(data: Dataset, given: Arguments, cv: int) -> list[Doubt]:
    return margent.audit(margent.SpanTagger(**given), *_inputs(data)[:2], cv=cv)


def _records(saved: SavedModel, documents: list[Document]) -> str:
    """A line of JSON for each document, with the spans that the model finds."""
    texts = [document.text for document in documents]
    return "".join(
        map(json_line, map(record_of, documents, _model(saved).find(texts, saved.threshold)))
    )


def _model(saved: SavedModel) -> SpanModel:
    assert isinstance(saved.model, SpanModel)
    return saved.model


def _inputs(data: Dataset) -> Inputs:
    from margent._training.sequences import Inputs

    return Inputs([x.inputs for x in data.samples], [x.labels for x in data.samples])
