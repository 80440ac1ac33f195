"""Choosing the beta, cost and l2 of a model of spans on held-out texts."""

from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np

from margent._data.spans import check_texts
from margent._models.spans import SpanModel
from margent._training.alignment import read_corpus
from margent._training.options import check_generator
from margent._training.path import Hyperparameters, Split
from margent._training.sequences import Inputs
from margent._training.spans import SpanData, SpanOptions
from margent._training.tuning import (
    BestParams,
    Folds,
    Grid,
    SolverParams,
    Tuned,
    check_held_out,
    fold_indices,
    options_at,
    search,
    split_of,
)
from margent.metrics import span_report


class SpanTuningParams(SpanOptions, SolverParams, Protocol):
    """An estimator of spans with a grid of settings to search."""

    betas: Iterable[float]
    cost_scales: Iterable[float]
    l2s: Iterable[float]
    cv: Folds


def tune_spans(
    inputs: Inputs, groups: Any, held_out: Inputs, params: SpanTuningParams, unlabelled: Any
) -> Tuned[SpanModel]:
    """Score each setting by strict F1, on ``held_out`` or in folds of texts, and train the best."""
    check_held_out(held_out, params.cv, groups)
    grid, texts = Grid(params.betas, params.cost_scales, params.l2s), check_texts(inputs.X)
    data = SpanData.read(inputs._replace(X=texts), params, unlabelled)
    corpus = data.corpus
    if held_out.X is None:
        folds = fold_indices(params.cv, groups, len(texts), check_generator(params.random_state))
        passages = ([np.flatnonzero(np.isin(corpus.owners, side)) for side in x] for x in folds)
        splits: Iterable[Split] = (split_of(data, corpus.gold, *sides) for sides in passages)
    else:
        val = read_corpus(*held_out, params.tokenizer, corpus.rules)
        splits = [Split(data.training_set(), [*data.encoder.batches(val.passages)], val.gold)]
    results = search(data, splits, params, grid, _f1)
    k = int(np.argmax(results["mean_test_score"]))
    point = Hyperparameters(results["beta"][k], results["cost_scale"][k], results["l2"][k])
    options = options_at(params, grid.cost, point, data)
    best = BestParams(beta=options.beta, cost=options.cost, l2=options.penalty.l2)
    return Tuned(*data.train(options), best, results["mean_test_score"][k], results)


def _f1(gold: list[list[Any]], predicted: list[list[Any]]) -> float:
    return span_report(gold, predicted)["f1"]
