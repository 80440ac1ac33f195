"""The tasks that tokens and recordings share, since both have a label for each item."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import margent
from margent._data.checks import warn
from margent._data.constraints import keeps_to_bioes
from margent._data.entity_tags import are_entity_tags
from margent._data.marks import QUERY
from margent._data.places import SampleError
from margent._data.types import Label
from margent._formats.json_records import json_line
from margent._formats.layout import Layout
from margent._formats.options import CRFSUITE, Kind, ReadingOptions
from margent._formats.sequences import Block, Sample, SequenceFile
from margent._models import chain_details
from margent._tasks.base import Arguments, Dataset, Keep, Report, TuningOutcome
from margent._tasks.options import TagOptions
from margent._tasks.report import score_labels
from margent._tasks.saved import SavedModel, open_like
from margent._tasks.trained import TrainedTagger, params_of

if TYPE_CHECKING:
    from margent._training.tuning import Grid

Allowed = list[list[set[Label] | None]] | None
_WRITABLE = re.compile(r"(?! )[^\t\r\n\ud800-\udfff]+(?<! )")


@dataclasses.dataclass(frozen=True)
class LaterFile:
    """A labelled file to read with the layout of the first. Any process may read it."""

    path: str
    options: ReadingOptions
    layout: Layout

    def samples(self) -> Iterator[Sample]:
        file = open_like(self.path, self.options.for_later_files(), self.layout, labelled=True)
        assert isinstance(file, SequenceFile)
        return file.samples()

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return for_fit(self.samples())


def for_fit(samples: Iterable[Sample]) -> Iterator[tuple[Any, ...]]:
    return (sample[:3] for sample in samples)


def read_all(first: SequenceFile, later: Sequence[str]) -> Dataset:
    """Stream the files' samples, reading the first at once to learn the layout."""
    samples = first.samples()
    start, layout = next(samples), first.layout
    rest = (x for path in later for x in LaterFile(path, first.options, layout).samples())
    every = itertools.chain([start], samples, rest)
    return Dataset(first, every if first.trained else _with_several_labels(every, first), layout)


def _with_several_labels(samples: Iterable[Sample], first: SequenceFile) -> Iterator[Sample]:
    """Yield the training samples, and then raise if they all have one and the same label."""
    labels: set[Label] = set()
    for sample in samples:
        if len(labels) < 2:
            labels.update(sample.labels)
        yield sample
    if len(labels) == 1 and None not in labels:
        column = first.column_name(first.selection.label or 0)
        raise ValueError(
            f"{first.name}: every label in {column} is {labels.pop()!r}, so there is nothing to "
            "learn. If the labels are in another column, name it with --label."
        )


def fit(data: Dataset, arguments: Arguments, start: SavedModel | None, keep: Keep) -> TrainedTagger:
    from margent._training.chains import train_chain

    return _train(train_chain, for_fit(data.samples), arguments, start, keep)


def fit_on_cluster(
    files: list[LaterFile],
    scheduler: str,
    arguments: Arguments,
    start: SavedModel | None,
    keep: Keep,
) -> TrainedTagger:
    from margent._training import dask_client

    with dask_client.connected(scheduler) as client:
        train = functools.partial(dask_client.train_on_dask, client)
        return _train(train, dask_client.as_partitions(files), arguments, start, keep)


def _train(
    train: Callable[..., Any], X: Any, arguments: Arguments, start: SavedModel | None, keep: Keep
) -> TrainedTagger:
    from margent._training.chain_options import ChainOptions
    from margent._training.options import options_of
    from margent._training.sequences import Inputs

    params = params_of("ChainTagger", arguments, warm_start=start is not None)
    trained = functools.partial(TrainedTagger.of, "ChainTagger", params)
    given = Inputs(X), ChainOptions.of(params), options_of(params), start and start.model.scorer
    return trained(*train(*given, lambda *unfinished: keep(trained(*unfinished))))


def tune(
    data: Dataset, dev: Dataset | None, arguments: Arguments, grid: Grid, scoring: str | None
) -> TuningOutcome:
    samples = list(for_fit(data.samples))
    X_val = [sample.inputs for sample in dev.samples] if dev else None
    y_val = [sample.labels for sample in dev.samples] if dev else None
    labels = set(itertools.chain(*(y_val or [sample[1] for sample in samples])))
    bare = arguments.get("constraints") == "bioes" and all(type(x) is str for x in labels)
    scoring = scoring or ("entity_f1" if bare or are_entity_tags(labels) else "accuracy")
    tagger = margent.ChainTaggerCV(**grid._asdict(), **arguments).set_params(scoring=scoring)
    tagger.fit(samples, X_val=X_val, y_val=y_val)
    return TuningOutcome(
        TrainedTagger.from_estimator(tagger), scoring, tagger.cv_results_, tagger.best_params_
    )


def audit(data: Dataset, arguments: Arguments, cv: int) -> list[margent.Doubt]:
    return margent.audit(margent.ChainTagger(**arguments), list(for_fit(data.samples)), cv=cv)


def score(saved: SavedModel, data: Dataset, scheme: str | None) -> Report:
    file, (X, y, *_) = data.first, map(list, zip(*data.samples, strict=True))
    assert isinstance(file, SequenceFile)
    _check_attributes(saved, file, X)
    if not file.options.partial and QUERY in file.label_lines and QUERY not in saved.classes:
        raise ValueError(
            f"{file.place(file.label_lines[QUERY])}: the model has no label '?'. If it means that "
            "the label is unknown, give --partial."
        )
    predicted = [list(map(str, labels)) for labels in saved.model.predict(X, None)]
    if not file.options.partial and set(itertools.chain(*y)).isdisjoint(map(str, saved.classes)):
        examples = ", ".join(map(repr, list(file.label_lines)[:3]))
        warn(f"{file.name}: the model knows none of the labels here, such as {examples}")
    closed = keeps_to_bioes(saved.model.forbidden, saved.classes)
    return score_labels(y, predicted, scheme, file, closed=closed)


def tag(saved: SavedModel, file: SequenceFile, options: TagOptions) -> Iterator[str]:
    if not options.writes_json:
        yield from (file.text(lines) for *_, lines in tagged(saved, file, options.allowed))
        return
    rng = np.random.default_rng(options.seed)
    for block, X, allowed in _input_blocks(saved, file, options.allowed):
        with _located(file, block):
            records = _details(saved, X, allowed, options, rng)
        yield "".join(map(json_line, records))


def tagged(
    saved: SavedModel, file: SequenceFile, restrict: bool
) -> Iterator[tuple[Block, list[Any], list[str]]]:
    """Yield each block with its sequences, and its lines with the predicted labels."""
    names = list(map(str, saved.classes))
    if (name := next(itertools.filterfalse(_WRITABLE.fullmatch, names), None)) is not None:
        raise ValueError(f"the model's label {name!r} cannot be written in a column; use --json")
    if len(set(names)) < len(names):
        raise ValueError("two of the model's labels have the same text; use --json")
    for block, X, allowed in _input_blocks(saved, file, restrict):
        with _located(file, block):
            labels = map(str, itertools.chain.from_iterable(saved.model.predict(X, allowed)))
        if saved.finds_states:
            yield block, X, file.with_states(block, labels)
        else:
            yield block, X, file.with_labels(block, labels, names)


def _input_blocks(
    saved: SavedModel, file: SequenceFile, restrict: bool
) -> Iterator[tuple[Block, list[Any], Allowed]]:
    """Yield each block, its sequences, and with ``restrict`` the labels that the file allows."""
    known, checked = {str(label): label for label in saved.classes}, False
    for block in file.blocks():
        X, allowed = file.inputs(block) if block.sequences else [], None
        if X and not checked:
            _check_attributes(saved, file, X)
            checked = True
        if X and restrict:
            if (column := file.selection.label) is None:
                raise ValueError(f"{file.name}: expected a last column of allowed labels")
            allowed = [
                [e and {known.get(x, x) for x in ([e] if isinstance(e, str) else e)} for e in row]
                for row in file.labels(block, column, partial=True)
            ]
        yield block, X, allowed


def _check_attributes(saved: SavedModel, file: SequenceFile, X: list[Any]) -> None:
    """Raise if no attribute is known: plain tokens would pass for labels, and be tagged alike."""
    encoder = saved.model.scorer.encoder
    if file.format == CRFSUITE and not len(next(encoder.batches(X)).sparse.indices):
        raise ValueError(
            f"{file.name}: the model takes attributes, and knows none of the first ones here. "
            f"Give a file in {file.title}, or use the model from Python."
        )


def _details(
    saved: SavedModel, X: list[Any], allowed: Allowed, wanted: TagOptions, rng: np.random.Generator
) -> list[dict[str, object]]:
    """Return each sequence's tokens and labels, and the details that are wanted."""
    model, labels = saved.model, saved.model.predict(X, allowed)
    out: dict[str, Sequence[object]] = {"tokens": X} if saved.kind is Kind.TOKENS else {}
    out["labels"] = labels
    if wanted.confidence:
        index = {label: k for k, label in enumerate(saved.classes)}
        pairs = zip(model.predict_proba(X, allowed), labels, strict=True)
        out["token_confidence"] = [[p[t, index[k]] for t, k in enumerate(y)] for p, y in pairs]
        out["confidence"] = np.exp(model.log_probability(X, labels, allowed)).tolist()
    if wanted.spans:
        spans = chain_details.spans(model, X, allowed)
        out["spans"] = [[span._asdict() for span in row] for row in spans]
    if wanted.nbest:
        best = chain_details.nbest(model, X, wanted.nbest, allowed)
        out["nbest"] = [[{"labels": y, "score": score} for y, score in row] for row in best]
    if wanted.sample:
        out["samples"] = chain_details.draws(model, X, wanted.sample, allowed, rng)
    if wanted.explain:
        out["explanation"] = chain_details.explanations(model, X, allowed)
    return [dict(zip(out, values, strict=True)) for values in zip(*out.values(), strict=True)]


@contextlib.contextmanager
def _located(file: SequenceFile, block: Block) -> Iterator[None]:
    """Name the file's line in an error about one of the block's items."""
    try:
        yield
    except SampleError as error:
        start = sum(map(len, block.sequences[: error.place.sample]))
        place = file.place_of(block, start, error.place.item or 0)
        raise ValueError(f"{place}: {error.reason}") from None
