"""Training a classifier of rows, perhaps through a kernel."""

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from margent._data.batch import Batch
from margent._data.checks import check_sample_weight, require_training_data
from margent._data.labels import Targets, check_classes
from margent._data.marks import without_marks
from margent._data.types import Classes, Cost
from margent._features.columns import Columns, batch_of, is_sparse
from margent._features.encoding import Encoder
from margent._models.rows import RowModel, read_labels
from margent._models.scorer import Scorer
from margent._native.types import Floats, Ids, Ints
from margent._objective.costs import cost_matrix, cost_rows
from margent._solvers.monitor import Monitor
from margent._training.centring import Centring
from margent._training.kernels import KernelOptions, factorise
from margent._training.matrix import first_rows
from margent._training.nodes import Labelled, NodeSet, node_set
from margent._training.options import Options
from margent._training.report import Report
from margent._training.sequences import Inputs


class RowOptions(NamedTuple):
    """The options that only a classifier of rows has."""

    kernel: KernelOptions | None
    intercepts: bool
    classes: Classes


def train_rows(
    inputs: Inputs, config: RowOptions, options: Options, previous: RowModel | None
) -> tuple[RowModel, Report, Floats]:
    """Train a classifier, and return also each sample's distribution in the dual."""
    precomputed = config.kernel is not None and config.kernel.precomputed
    X, columns = first_rows(inputs.X, precomputed=precomputed)
    given = None if config.classes is None else check_classes(config.classes)
    labels = without_marks(read_labels(inputs.y, X.shape[0]), given)
    classes = given or labels.classes()
    targets = labels.targets(classes)
    weights = check_sample_weight(inputs.sample_weight, X.shape[0])
    weights[targets.ids == len(classes)] = 0.0
    require_training_data(weights)

    kept, copy_of = _distinct(X, targets.ids, weights)
    rows = X[kept][:, kept] if precomputed else X[kept]
    totals = np.bincount(copy_of[weights > 0], weights[weights > 0]).astype(np.float64)
    known = targets._replace(ids=targets.ids[kept])

    def training_set(encoder: Encoder, batch: Batch) -> NodeSet:
        return node_set(
            Labelled(encoder, batch, known, totals, classes), intercepts=config.intercepts
        )

    scorer, chosen, monitor = fit_rows(
        rows, columns, training_set, config, totals, options, previous
    )
    beta, kernel = options.beta, config.kernel.kernel if config.kernel else None
    landmarks = None if chosen is None else (kept if precomputed else rows)[chosen]
    model = RowModel(beta, beta, scorer, columns, kernel, landmarks)
    dual = _dual_distribution(model, X, targets, options.cost, copy_of, monitor)
    return model, Report.of(monitor), dual


def fit_rows(
    rows: Any,
    columns: Columns,
    training_set: Callable[[Encoder, Batch], NodeSet],
    config: RowOptions,
    weights: Floats,
    options: Options,
    previous: RowModel | None,
) -> tuple[Scorer, Ints | None, Monitor]:
    """Train on the rows, or on their kernel's features. Return the landmarks' indices too."""
    if config.kernel is None:
        encoder, batch = Encoder.of_matrix(columns), batch_of(rows, columns)
        centring = Centring.for_batch(encoder, batch, weights) if config.intercepts else Centring()
        training = training_set(encoder, centring.applied(batch)).centred(centring)
        warm = previous.scorer if previous is not None and previous.kernel is None else None
        scorer, monitor = training.fit(options, warm)
        return scorer, None, monitor
    factor = factorise(config.kernel, rows, options.settings.rng)
    mapped = Columns(len(factor.landmarks))
    training = training_set(Encoder.of_matrix(mapped), batch_of(factor.features, mapped))
    scorer, monitor = training.fit(options)
    expanded = scorer.weights._replace(dense=factor.coefficients(scorer.weights.dense))
    return Scorer(scorer.encoder, scorer.classes, expanded), factor.landmarks, monitor


def _dual_distribution(
    model: RowModel, X: Any, targets: Targets, cost: Cost, copy_of: Ints, monitor: Monitor
) -> Floats:
    classes = model.scorer.classes
    costs = cost_rows(targets.allowed, cost_matrix(cost, classes))
    scores = (model.scores(X) + costs[targets.ids])[:, : len(classes)]
    if model.beta < math.inf:
        return np.asarray(softmax(model.beta * scores, axis=1))
    # The scores do not say how ties are shared, so that is taken from the solver.
    solved = monitor.dual.marginals().reshape(-1, costs.shape[1])[:, : len(classes)].clip(0, 1)
    best = np.eye(len(classes))[scores.argmax(axis=1)]
    return np.asarray(np.where(copy_of[:, None] >= 0, solved[copy_of], best))


def _distinct(X: Any, ids: Ids, weights: Floats) -> tuple[Ints, Ints]:
    """Return the distinct weighted samples in a fixed order, and each sample's index there, or -1.

    The model then does not depend on the order of the rows, even at a loose ``tol``, and a weight
    is exactly a repetition.
    """
    if is_sparse(X):
        spans = itertools.pairwise(X.indptr.tolist())
        rows = [X.indices[a:b].tobytes() + X.data[a:b].tobytes() for a, b in spans]
    else:
        rows = [row.tobytes() for row in X]
    keys = list(zip(rows, ids.tolist(), strict=True))
    first = {keys[n]: n for n in np.flatnonzero(weights).tolist()}
    indices = {key: index for index, key in enumerate(sorted(first))}
    return np.array([first[key] for key in indices]), np.array([indices.get(k, -1) for k in keys])
