"""Fitting many settings of beta, cost and l2, each from the solution of a neighbour."""

import copy
import itertools
import math
import threading
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future
from typing import Any, NamedTuple, Protocol

import numpy as np

from margent._data.batch import Batch, joined_offsets
from margent._data.types import Label
from margent._models.nodes import NodeModel
from margent._models.scorer import Scorer
from margent._native.threads import in_order
from margent._native.types import Ints
from margent._solvers.monitor import Monitor
from margent._training.chains import ChainData
from margent._training.confidence import matched_beta
from margent._training.nodes import NodeSet
from margent._training.options import Options

# Held-out scores settle long before the objective does.
_TOL_FACTOR, _LOOSEST = 30, 0.05


class Tunable(Protocol):
    """Labelled samples, encoded once, on any of which a model can be trained."""

    batch: Batch
    classes: list[Label]

    def training_set(self, samples: Ints | None = None) -> NodeSet: ...

    def model(self, scorer: Scorer, beta: float) -> NodeModel: ...


class Hyperparameters(NamedTuple):
    """One setting of beta, the cost's scale and l2."""

    beta: float
    scale: float
    l2: float

    def canonical(self) -> "Hyperparameters":
        """Return the equivalent setting with a scale of 1; or with no cost, a beta of 1."""
        if not self.scale:
            return Hyperparameters(1.0, 0.0, _rounded(self.l2 / self.beta))
        return Hyperparameters(
            _rounded(self.beta * self.scale), 1.0, _rounded(self.l2 * self.scale)
        )

    def line(self) -> float:
        """Return a key for settings that warm-start each other: CRFs, or one canonical l2."""
        return -self.canonical().l2 if self.scale else -math.inf


class Split(NamedTuple):
    """What to train on, and the held-out samples with their labels."""

    training: NodeSet
    batches: list[Batch]
    labels: list[list[Any]]


class Trial(NamedTuple):
    """The held-out predictions of one setting on one split."""

    point: Hyperparameters
    labels: list[list[Any]]
    predicted: list[list[Any]]
    n_iter: int
    converged: bool


class _Line(NamedTuple):
    """Fits that warm-start each other. The first starts from ``before``, and sets ``head``."""

    split: Split
    steps: list[tuple[Hyperparameters, Options]]
    before: Future[Monitor] | None
    head: Future[Monitor]


def follow_path(
    data: Tunable, splits: Iterable[Split], points: list[Hyperparameters], options: list[Options]
) -> Generator[Trial, None, None]:
    """Try every setting on each split. A line has one thread, so ``n_jobs`` changes nothing."""
    abandoned = threading.Event()

    def watch(_: Any) -> None:
        if abandoned.is_set():
            raise CancelledError

    def single_threaded(given: Options) -> Options:
        rough = _rough(given)
        return rough._replace(n_threads=1, settings=rough.settings._replace(report=watch))

    def lines() -> Iterator[_Line]:
        for split in splits:
            before, steps = None, zip(points, map(single_threaded, options), strict=True)
            for _, group in itertools.groupby(steps, lambda step: step[0].line()):
                line = _Line(split, list(group), before, Future())
                before = line.head if line.steps[0][0].scale else None
                yield line

    for trials in in_order(lambda line: _fit(data, line), lines(), options[0].n_threads, abandoned):
        yield from trials


def held_out_beta(data: ChainData, split: Split, options: Options) -> float:
    """Find the beta at which a fit to the split has held-out confidence equal to accuracy."""
    model = data.model(split.training.fit(_rough(options))[0], options.beta)
    gold = model.targets(split.labels, joined_offsets(split.batches), "y")
    # A label that the model lacks is a mistake, where None is not counted.
    ids = np.where(gold.allowed.sum(axis=1)[gold.ids], gold.ids, -1)
    return matched_beta(model, options, split.batches, ids, np.ones(len(ids)))


def _rough(options: Options) -> Options:
    tol, rng = options.settings.tol, copy.deepcopy(options.settings.rng)
    loose = max(min(_TOL_FACTOR * tol, _LOOSEST), tol)
    return options._replace(verbose=False, settings=options.settings._replace(tol=loose, rng=rng))


def _fit(data: Tunable, line: _Line) -> list[Trial]:
    training, batches, labels = line.split
    trials: list[Trial] = []
    try:
        monitor = line.before and line.before.result()
        for point, options in line.steps:
            monitor = training.solve(options, monitor or training.start(options))
            if not trials:
                line.head.set_result(monitor)
            model = data.model(training.scorer(monitor.weights), options.beta)
            predicted = model.predict_parts(batches)
            trials.append(Trial(point, labels, predicted, len(monitor.history), monitor.converged))
    finally:
        line.head.cancel()  # After a failure, the next line must not wait for ever.
    return trials


def _rounded(number: float) -> float:
    return float(f"{number:.12g}")
