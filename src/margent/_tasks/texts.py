"""Finding spans in raw text."""

from __future__ import annotations

import collections
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import margent
from margent._data.spans import SpanLists, check_spans, excerpt
from margent._formats.detect import open_texts
from margent._formats.highlight import highlight
from margent._formats.json_records import json_line
from margent._formats.texts.annotations import read_annotations
from margent._formats.texts.documents import Document
from margent._formats.texts.exports import record_of
from margent._formats.texts.files import TextsFile
from margent._models.texts import find_spans
from margent._tasks.base import Arguments, Dataset, Keep, Report, Say, Suggested, TuningOutcome
from margent._tasks.features import word_features
from margent._tasks.findings import error_of
from margent._tasks.options import FeatureOptions, TagOptions
from margent._tasks.saved import SavedModel
from margent._tasks.trained import TrainedTagger, params_of
from margent.metrics import span_errors, span_report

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


def fit(data: Dataset, arguments: Arguments, start: SavedModel | None, keep: Keep) -> TrainedTagger:
    from margent._training.options import options_of
    from margent._training.spans import SpanData

    params = params_of("SpanTagger", arguments, warm_start=start is not None)
    trained = functools.partial(TrainedTagger.of, "SpanTagger", params)
    spans = SpanData.read(_inputs(data), params)
    options, previous = options_of(params, spans.default_l2), start.spans if start else None
    return trained(*spans.train(options, previous, lambda *unfinished: keep(trained(*unfinished))))


def tune(
    data: Dataset, dev: Dataset | None, arguments: Arguments, grid: Grid, scoring: str | None
) -> TuningOutcome:
    if scoring == "accuracy":
        raise ValueError("--scoring: spans are scored by their F1")
    lists = {name: value for name, value in grid._asdict().items() if name != "cost"}
    X_val, y_val, _ = _inputs(dev) if dev else (None, None, None)
    tagger = margent.SpanTaggerCV(**lists, **arguments)
    tagger.fit(*_inputs(data), X_val=X_val, y_val=y_val)
    return TuningOutcome(
        TrainedTagger.from_estimator(tagger), "span_f1", tagger.cv_results_, tagger.best_params_
    )


def score(saved: SavedModel, data: Dataset, scheme: str | None) -> Report:
    return compare(data, predictions(saved, data), errors=False)


def predictions(saved: SavedModel, data: Dataset) -> SpanLists:
    return find_spans(saved.spans, [sample.inputs for sample in data.samples], saved.threshold)


def predictions_in(file: TextsFile, data: Dataset) -> SpanLists:
    """Return the spans that a file has for each of the data's texts, in any order in the file."""
    by_text = collections.defaultdict[str, list[Any]](list)
    for sample in read_annotations([file]).samples[::-1]:
        by_text[sample.inputs].append(sample.labels)
    predicted = []
    for sample in data.samples:
        if not (spans := by_text.get(sample.inputs)):
            raise ValueError(
                f"{sample.place(0)}: {file.name} lacks the text {excerpt(sample.inputs)}. "
                "It needs each of them exactly, with an empty list where nothing was found."
            )
        predicted.append(spans.pop() if spans[1:] else spans[0])
    return predicted


def compare(data: Dataset, spans: SpanLists, *, errors: bool) -> Report:
    """Score the predicted spans, and with ``errors`` list each error in its context."""
    samples = list(data.samples)
    # A file cannot say whether its label 1 is the model's "1".
    gold, predicted = (
        [[x if type(x[2]) is str else (x[0], x[1], str(x[2])) for x in row] for row in side]
        for side in ([sample.labels for sample in samples], check_spans(spans))
    )
    report = {"texts": len(samples), **span_report(gold, predicted)}
    if errors:
        report["errors"] = [error_of(x, samples[x["text"]]) for x in span_errors(gold, predicted)]
    return report


def tag(saved: SavedModel, file: TextsFile, options: TagOptions) -> Iterator[str]:
    if options.html:
        texts = list(file.texts())
        yield highlight(texts, find_spans(saved.spans, texts, saved.threshold))
    else:
        yield from (_records(saved, group) for group in file.groups)


def suggest(saved: SavedModel, file: TextsFile, budget: int) -> Suggested:
    from margent._models.suggestions import suggest_texts

    documents = list(file.documents())
    texts = [document.text for document in documents]
    if not any(map(str.strip, texts)):
        raise ValueError(f"{file.name}: there are no tokens in it")
    chosen = suggest_texts(saved.spans, texts, budget)
    return Suggested(_records(saved, [documents[n] for n in chosen]), len(chosen), len(texts))


def audit(data: Dataset, given: Arguments, cv: int) -> list[Doubt]:
    return margent.audit(margent.SpanTagger(**given), *_inputs(data)[:2], cv=cv)


def _records(saved: SavedModel, documents: list[Document]) -> str:
    """Format a line of JSON for each document, with the spans that the model finds."""
    texts = [document.text for document in documents]
    return "".join(
        map(json_line, map(record_of, documents, find_spans(saved.spans, texts, saved.threshold)))
    )


def _inputs(data: Dataset) -> Inputs:
    from margent._training.sequences import Inputs

    return Inputs([x.inputs for x in data.samples], [x.labels for x in data.samples])
