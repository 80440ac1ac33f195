"""Choosing beta, cost and l2 on held-out data."""

import contextlib
import dataclasses
import functools
import itertools
import math
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, Generic, Literal, NamedTuple, Protocol, TypeAlias, TypedDict, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, KFold, check_cv

from margent import metrics
from margent._data.batch import joined_offsets
from margent._data.checks import (
    check_choice,
    check_integer,
    check_number,
    describe,
    is_sequence,
    warn,
)
from margent._data.labels import pack_labels
from margent._data.types import Cost, Label, Seed, Solver
from margent._models.chain import ChainModel
from margent._native.types import Floats, Ints
from margent._objective.costs import check_cost, scaled_cost
from margent._training.chain_options import ChainOptions, ChainParams
from margent._training.chains import ChainData, Extend
from margent._training.confidence import has_margin
from margent._training.options import Options, check_generator, check_options
from margent._training.path import Hyperparameters, Split, Tunable, follow_path, held_out_beta
from margent._training.report import Report
from margent._training.sequences import Inputs


class Splitter(Protocol):
    """A cross-validator, as scikit-learn has them."""

    def split(self, X: Any, /) -> Iterable[Any]: ...


Metric: TypeAlias = Callable[[list[list[Label]], list[list[Label]]], float]
Scoring: TypeAlias = Literal["accuracy", "entity_f1"] | Metric | None
Folds: TypeAlias = int | Splitter | Iterable[tuple[ArrayLike, ArrayLike]] | None

_METRICS: dict[str, Metric] = {"accuracy": metrics.token_accuracy, "entity_f1": metrics.entity_f1}
_FOLDS = 3

M = TypeVar("M")


class Grid(NamedTuple):
    """The settings to try and the folds to try them in, as `ChainTaggerCV` takes them."""

    betas: Iterable[float] = (1, 3, 9)
    cost_scales: Iterable[float] = (0, 1)
    l2s: Iterable[float] = (1, 3, 9, 27)
    cost: Cost = "hamming"
    cv: Folds = None


class SolverParams(Protocol):
    """An estimator with the solver's options, as the user set them."""

    l1: float
    solver: Solver
    tol: float
    max_iter: int | None
    n_jobs: int | None
    random_state: Seed
    verbose: bool


class TuningParams(ChainParams, SolverParams, Protocol):
    """An estimator of chains with a grid of settings to search."""

    betas: Iterable[float]
    cost_scales: Iterable[float]
    l2s: Iterable[float]
    cost: Cost
    cv: Folds
    scoring: Scoring


class BestParams(TypedDict):
    """The type of ``best_params_``."""

    beta: float
    cost: Cost
    l2: float


class Results(TypedDict):
    """The type of ``cv_results_``, with an entry for each setting."""

    beta: list[float]
    cost_scale: list[float]
    l2: list[float]
    mean_test_score: list[float]
    std_test_score: list[float]
    n_iter: list[int]
    converged: list[bool]


class Tuned(NamedTuple, Generic[M]):
    """The final model, with the results of the search."""

    model: M
    report: Report
    best_params: BestParams
    best_score: float
    results: Results


def tune_chain(
    inputs: Inputs,
    groups: Any,
    held_out: Inputs,
    params: TuningParams,
    chain: ChainOptions,
    extend: Extend | None,
) -> Tuned[ChainModel]:
    """Score each setting on ``held_out``, or by cross-validation, and train with the best."""
    grid = Grid(params.betas, params.cost_scales, params.l2s, params.cost, params.cv)
    points, scoring = _points(grid), params.scoring or "accuracy"
    metric = scoring if callable(scoring) else _METRICS[check_choice("scoring", scoring, _METRICS)]
    check_held_out(held_out, params.cv, groups)
    data = ChainData.read(chain, inputs)
    options = [options_at(params, grid.cost, point, data) for point in points]
    if metric is metrics.entity_f1 and "M" in data.classes and params.constraints == "bioes":
        metric = functools.partial(metrics.entity_f1, scheme="bmes")
    whole = functools.cache(data.training_set)
    if held_out.X is None:
        rng = check_generator(params.random_state)
        splits = folds(params.cv, groups, data, data.labels.lists(), rng)
    else:
        batches, labels = list(data.encoder.batches(held_out.X)), pack_labels(held_out.y, "y_val")
        labels.check_lengths(joined_offsets(batches), "y_val", "X_val")
        splits = iter([Split(whole(), batches, labels.lists())])

    def checked(split: Split) -> Split:
        # A metric that refuses these labels should do so before any training.
        metric(split.labels, [[data.classes[0]] * len(row) for row in split.labels])
        return split

    # Inferred labels would carry the held-out ones into training, so only the last fit has them.
    final = extend(data).training_set() if extend and whole() else None
    first = [*itertools.islice(splits, 1)]
    splits = map(checked, itertools.chain(first, splits))
    results = _search(data, splits, params, grid.cost, points, metric)
    best = int(np.argmax(results["mean_test_score"]))
    chosen = options[best]
    scorer, monitor = (final or whole()).fit(chosen)
    model = data.model(scorer, chosen.beta)
    if has_margin(chosen):
        model = dataclasses.replace(model, prediction_beta=held_out_beta(data, first[0], chosen))
    return Tuned(
        model,
        Report.of(monitor),
        BestParams(beta=chosen.beta, cost=chosen.cost, l2=chosen.penalty.l2),
        results["mean_test_score"][best],
        results,
    )


def check_held_out(held_out: Inputs, cv: Folds, groups: Any) -> None:
    if (held_out.X is None) != (held_out.y is None):
        raise ValueError("X_val and y_val must be given together")
    if held_out.X is not None and (cv is not None or groups is not None):
        raise ValueError(
            f"{'cv' if groups is None else 'groups'} has no effect when X_val is given"
        )


def search(
    data: Tunable, splits: Iterable[Split], params: SolverParams, grid: Grid, metric: Metric
) -> Results:
    """Score each setting on the splits."""
    return _search(data, splits, params, grid.cost, _points(grid), metric)


def folds(
    cv: Folds, groups: Any, data: Tunable, truth: list[list[Any]], rng: np.random.Generator
) -> Iterator[Split]:
    """Yield a split for each fold. ``truth`` is what each sample is scored against."""
    for train, test in fold_indices(cv, groups, data.batch.n_examples, rng):
        yield split_of(data, truth, train, test)


def split_of(data: Tunable, truth: list[list[Any]], train: Ints, test: Ints) -> Split:
    return Split(data.training_set(train), [data.batch.take(test)[0]], [truth[n] for n in test])


def fold_indices(
    cv: Folds, groups: Any, n_samples: int, rng: np.random.Generator
) -> Iterator[tuple[Ints, Ints]]:
    """Yield the samples to train on and to score, for each fold."""
    cv, samples = _FOLDS if cv is None else cv, np.arange(n_samples)
    if groups is not None and is_sequence(cv):
        raise ValueError("groups has no effect when cv lists the folds")
    numbers = None if groups is None else _group_numbers(groups, len(samples))
    if not hasattr(cv, "split") and not is_sequence(cv):
        count, kind = check_integer("cv", cv, 2), KFold if numbers is None else GroupKFold
        if (available := n_samples if numbers is None else numbers.max() + 1) < count:
            raise ValueError(
                f"{count} folds need as many {'samples' if numbers is None else 'groups'}; got "
                f"{available}. Give fewer folds, or held-out data."
            )
        cv = kind(count, shuffle=True, random_state=rng.integers(2**31))
    for train, test in check_cv(cv).split(
        samples, **({} if groups is None else {"groups": numbers})
    ):
        yield samples[train], samples[test]


def _group_numbers(groups: Any, n_samples: int) -> Ints:
    names = list(groups) if is_sequence(groups) else []
    if len(names) != n_samples or not all(isinstance(name, Hashable) for name in names):
        raise ValueError(
            f"groups must name a group for each of the {n_samples} samples; got {describe(groups)}"
        )
    known: dict[object, int] = {}
    return np.array([known.setdefault(name, len(known)) for name in names])


def _points(grid: Grid) -> list[Hyperparameters]:
    """Return the distinct settings, in the order of the path."""
    betas = _numbers("betas", grid.betas, zero=False, infinite=True)
    scales = _numbers("cost_scales", grid.cost_scales)
    if not check_cost(grid.cost):
        raise ValueError("cost is what cost_scales multiplies; for none, set cost_scales=[0]")
    distinct: dict[Hyperparameters, Hyperparameters] = {}
    for beta, scale, l2 in itertools.product(betas, scales, _numbers("l2s", grid.l2s)):
        if scale or beta < math.inf:
            point = (
                Hyperparameters(beta, scale, l2) if scale else Hyperparameters(1.0, 0.0, l2 / beta)
            )
            distinct.setdefault(point.canonical(), point)
    if not distinct:
        raise ValueError("beta=inf needs a cost: cost_scales must have a positive entry")
    return [distinct[key] for key in sorted(distinct, key=lambda s: (s.line(), s.beta, -s.l2))]


def _numbers(name: str, values: Iterable[float], **limits: bool) -> list[float]:
    numbers = list(values) if is_sequence(values) else []
    if not numbers:
        raise TypeError(f"{name} must be a list of one or more numbers; got {describe(values)}")
    return [check_number(f"each of {name}", number, **limits) for number in numbers]


def options_at(params: SolverParams, cost: Cost, point: Hyperparameters, data: Tunable) -> Options:
    return check_options(
        beta=point.beta,
        cost=scaled_cost(cost, point.scale, data.classes),
        l2=point.l2,
        l1=params.l1,
        solver=params.solver,
        tol=params.tol,
        max_iter=params.max_iter,
        n_jobs=params.n_jobs,
        random_state=params.random_state,
        verbose=params.verbose,
    )


def _search(
    data: Tunable,
    splits: Iterable[Split],
    params: SolverParams,
    cost: Cost,
    points: list[Hyperparameters],
    metric: Metric,
) -> Results:
    options = [options_at(params, cost, point.canonical(), data) for point in points]
    trials = []
    with contextlib.closing(follow_path(data, splits, points, options)) as path:
        for trial in path:
            score = float(metric(trial.labels, trial.predicted))
            if math.isnan(score):
                raise ValueError("the scoring function gave NaN")
            trials.append((score, trial.n_iter, trial.converged))
            if options[0].verbose:
                name = "beta {:g}, cost scale {:g}, l2 {:g}".format(*trial.point)
                print(f"{name}: held-out score {score:.4f}", file=sys.stderr)
    if not trials:
        raise ValueError("cv gave no splits")
    return _results(points, np.reshape(trials, (-1, len(points), 3)))


def _results(points: list[Hyperparameters], trials: Floats) -> Results:
    """Summarise ``trials``: the score, passes and convergence of each split and setting."""
    scores, converged = trials[:, :, 0], trials[:, :, 2].all(axis=0)
    if not converged.all():
        warn(
            f"{np.count_nonzero(~converged)} of {len(points)} settings did not converge, so "
            "their scores may be too low: see cv_results_. Raise max_iter, or scale features.",
            ConvergenceWarning,
        )
    return Results(
        beta=[point.beta for point in points],
        cost_scale=[point.scale for point in points],
        l2=[point.l2 for point in points],
        mean_test_score=scores.mean(axis=0).tolist(),
        std_test_score=scores.std(axis=0).tolist(),
        n_iter=trials[:, :, 1].sum(axis=0).astype(int).tolist(),
        converged=np.asarray(converged).tolist(),
    )
