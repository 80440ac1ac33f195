"""Training a chain on raw text with spans, and choosing its settings."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any, Literal, Protocol, TypeAlias

from margent._data.checks import NoDataError, check_choice, check_flag, describe
from margent._data.labels import sort_labels
from margent._data.spans import Triple, check_texts
from margent._data.types import SupportRule
from margent._features import fingerprints
from margent._features.kinds.registry import Entry
from margent._features.tokens.words import Tokenizer, unspaced_share
from margent._features.vectors.table import WordVectors
from margent._models.chain import ChainModel
from margent._models.spans import Reading, SpanModel
from margent._training.alignment import Passages, read_passages, spans_of
from margent._training.chain_options import ChainOptions, check_min_count
from margent._training.chains import ChainData, train_chain
from margent._training.labelling import Labelling
from margent._training.options import Options, check_generator
from margent._training.path import Split
from margent._training.report import Report
from margent._training.sequences import Inputs
from margent._training.tuning import Grid, Results, SolverParams, folds, search
from margent.metrics import span_report

_SpanEntry: TypeAlias = Literal["auto"] | Entry
SpanFeatures: TypeAlias = _SpanEntry | list[_SpanEntry] | tuple[_SpanEntry, ...]

# With this share of tokens in a script without spaces, "auto" has the features of characters.
_UNSPACED = 0.05


class SpanParams(SolverParams, Protocol):
    """An estimator that has these options, as the user set them."""

    features: SpanFeatures
    tokenizer: Tokenizer | None
    support: SupportRule
    min_count: int | None
    fit_intercept: bool


def train_spans(
    inputs: Inputs,
    params: SpanParams,
    options: Options,
    previous: SpanModel | None,
    keep: Callable[[SpanModel, Report], None],
    unlabelled: Any = None,
) -> tuple[SpanModel, Report]:
    """``keep`` gets the model so far, if the solver is interrupted."""
    inputs = inputs._replace(X=check_texts(inputs.X))
    passages = checked_passages(inputs, params)
    labels, tokenizer = sort_labels(passages.labels), params.tokenizer
    reading = Reading(labels, passages.unit, tokenizer, tokenizer is not None)

    trained_on = fingerprints.shortened(fingerprints.of_texts(inputs.X))

    def completed(model: ChainModel) -> SpanModel:
        return SpanModel.of(dataclasses.replace(model, trained_on=trained_on), reading)

    def interrupted(model: ChainModel, report: Report) -> None:
        keep(completed(model), report)

    chain, start = chain_for(passages, params), previous.scorer if previous else None
    if unlabelled is not None:
        if not isinstance(unlabelled, WordVectors):
            verbose = options.verbose
            unlabelled = WordVectors.from_texts(unlabelled, tokenizer=tokenizer, verbose=verbose)
        chain = chain.with_vectors(unlabelled)
    model, report = train_chain(inputs_of(passages), chain, options, start, interrupted)
    return completed(model), report


def search_spans(
    inputs: Inputs, held_out: Inputs | None, params: SpanParams, grid: Grid
) -> Results:
    """Score each setting by span F1, on ``held_out`` or in folds that keep a text together."""
    passages = checked_passages(inputs, params)
    data = ChainData.read(chain_for(passages, params), inputs_of(passages))
    if held_out is None:
        rng = check_generator(params.random_state)
        splits = folds(grid.cv, passages.owners, data, passages.gold, rng)
    else:
        held = read_passages(*held_out, params.tokenizer, passages.unit)
        splits = iter([Split(data.training_set(), [*data.encoder.batches(held.tokens)], held.gold)])
    return search(data, splits, params, grid, _f1)


def _f1(gold: list[list[Triple]], predicted: list[list[str]]) -> float:
    return span_report(gold, map(spans_of, predicted))["f1"]


def checked_passages(inputs: Inputs, params: SpanParams) -> Passages:
    if params.tokenizer is not None and not callable(params.tokenizer):
        raise TypeError(f"tokenizer must be a function or None; got {describe(params.tokenizer)}")
    passages = read_passages(*inputs, params.tokenizer)
    if not passages.labels:
        raise NoDataError("there is no training data: no text has a span")
    if len(set(map(str, passages.labels))) < len(passages.labels):
        raise ValueError("two labels, such as 1 and '1', are written alike")
    return passages


def inputs_of(passages: Passages) -> Inputs:
    return Inputs(passages.tokens, passages.tags, passages.weights)


def chain_for(passages: Passages, params: SpanParams) -> ChainOptions:
    words = [word for rows in passages.tokens for word, _ in rows]
    usual = ["text", "characters"] if unspaced_share(words) >= _UNSPACED else ["text"]
    given = params.features
    entries: Any = given if isinstance(given, list | tuple) else [given]
    features: list[Any] = [each for x in entries for each in (usual if x == "auto" else [x])]
    return ChainOptions(
        features=features,
        support=check_choice("support", params.support, ("auto", "observed", "all")),
        min_count=check_min_count(params.min_count),
        constraints="bioes",
        hidden_states=1,
        intercepts=check_flag("fit_intercept", params.fit_intercept),
        labelling=Labelling.of({"O", *itertools.chain.from_iterable(passages.tags)}, None),
    )
