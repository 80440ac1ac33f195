"""From a user's unlabelled samples to a model: of chains' states, or of rows' clusters."""

import dataclasses
import math
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from margent._data.checks import check_integer, describe, warn
from margent._data.sparse_rows import SparseRows
from margent._data.weight_groups import Weights
from margent._features.columns import Columns
from margent._features.encoding import Encoder
from margent._features.kinds.registry import Features, sources_of
from margent._models.rows import RowModel
from margent._models.scorer import Scorer
from margent._models.state_report import StateReport
from margent._models.states import StateModel, is_observed
from margent._native.types import Floats, Ints
from margent._objective.layout import check_weight_count
from margent._training.kernels import KernelOptions, factorise
from margent._training.matrix import first_rows
from margent._training.progress import Reporter
from margent._unsupervised.margins.separation import confidence, separate_widely
from margent._unsupervised.outcome import Outcome
from margent._unsupervised.plan import ClusteringParams, Plan, make_plan
from margent._unsupervised.states.known import Known, allowed_by
from margent._unsupervised.states.segmentation import Segmenter

# Without a number of states, more names than this are taken for measurements given by mistake.
_MOST_KNOWN = 64
# A model that finds less than this share of a known state draws a warning.
_LEARNT = 0.6
# Loggers write these for a missing value, with either sign.
_GAP_CODES = (999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99999, 999999, 32767, 32768, 65535)


class States(NamedTuple):
    """A model of chains' states, with the training positions' labels and the states' means."""

    model: StateModel
    outcome: Outcome
    labels: list[list[Any]]
    means: Floats


class Clusters(NamedTuple):
    """A model of rows' clusters, with the training rows' labels."""

    model: RowModel
    outcome: Outcome
    labels: Ints


def find_states(
    X: Any,
    known: Any,
    features: Features,
    min_count: int | None,
    params: ClusteringParams,
    kernel: KernelOptions | None,
    rng: np.random.Generator,
    report: Reporter,
) -> States:
    sources = [source.unlabelled() for source in sources_of(features)]
    if min_count is None:
        min_count = max(source.unlabelled_min_count for source in sources)
    encoder = Encoder(sources, gaps=True)
    batch = encoder.fit(X, check_integer("min_count", min_count))
    _refuse_gap_codes(batch.dense, encoder)
    plan = make_plan(params, int(is_observed(batch).sum()), rng, report)
    check_weight_count((encoder.n_dense + encoder.n_sparse) * plan.n_states)
    if encoder.has_bigrams:
        raise ValueError("a template's bigram lines with macros need labels; leave them out")
    if plan.method == "ratio" and any(source.reads_neighbours for source in sources):
        raise ValueError(
            "the template reads neighbouring tokens, which would make them agree whatever the "
            "states are. Use rows of 0 only, as in %x[0,0], or method='relabel'."
        )
    given = Known.read(known, batch.offsets, plan.min_duration)
    if given is not None:
        _check_known(given, plan)
    with _one_thread():
        segmenter = Segmenter(encoder, batch, plan)
        if plan.method == "ratio":
            fitted = segmenter.by_default()
        else:
            fitted = segmenter.by_margin(plan.affordable(kernel))
        if given is None:
            model = segmenter.model(fitted, fitted.usual_order())
            labels, means = segmenter.label(model)
        else:
            fitted, model = segmenter.named(fitted, given, plan)
            labels, means = _label_clamped(given, segmenter, model)
    figures = StateReport.of(segmenter.candidates, labels, batch.offsets, batch.dense, len(means))
    model = dataclasses.replace(model, report=figures)
    for notice in segmenter.notices:
        warn(notice)
    fitted.outcome.warn_of_faults(segmenter.plan, labels)
    return States(model, fitted.outcome, model.arrange_labels([(batch.offsets, labels)]), means)


def _refuse_gap_codes(values: Floats, encoder: Encoder) -> None:
    """Raise if a column has one of `_GAP_CODES` far from its other values: it would be a state."""
    for j, column in enumerate(values.T):
        for code in (np.fmin.reduce(column), np.fmax.reduce(column)):
            rest = column[(column != code) & ~np.isnan(column)] if abs(code) in _GAP_CODES else []
            if len(rest) and np.abs(rest - code).min() > np.ptp(rest) > 0:
                raise ValueError(
                    f"column {encoder.column_names()[j]!r} has {code:g} in "
                    f"{np.count_nonzero(column == code):,} row(s), far from its other values. If "
                    "that means missing, replace it by NaN; if it is a measurement, rescale it."
                )


def _check_known(known: Known, plan: Plan) -> None:
    if plan.method != "ratio":
        raise ValueError(f"method={plan.method!r} cannot use known states; leave one of them out")
    if len(known.names) > (_MOST_KNOWN if plan.counting else plan.n_states):
        limit = f"at most {_MOST_KNOWN} are taken" if plan.counting else f"n_states={plan.n_states}"
        raise ValueError(
            f"known has {len(known.names):,} states, such as {describe(known.names[-1])}, but "
            f"{limit}. Give n_states as at least that many{'' if plan.counting else ', or auto'}."
        )


def _label_clamped(known: Known, segmenter: Segmenter, model: StateModel) -> tuple[Ints, Floats]:
    """Run `Segmenter.label` with the known positions clamped to their states."""
    classes = model.scorer.classes
    states = np.array([classes.index(name) for name in known.names])
    mapping = np.full(len(classes), len(states))
    mapping[states] = np.arange(len(states))
    shares = known.shares(mapping[segmenter.label(model)[0]], len(states) + 1).diagonal()
    if shares.min() < _LEARNT:
        segmenter.notices.append(
            f"unaided, the model finds only {shares.min():.0%} of the positions that are known to "
            f"be {known.names[shares.argmin()]!r}, so the data may not show that state"
        )
    ids = np.where(known.ids < 0, -1, states[known.ids])
    return segmenter.label(model, allowed_by(ids, len(classes)))


def find_clusters(
    X: Any,
    params: ClusteringParams,
    kernel: KernelOptions | None,
    rng: np.random.Generator,
    report: Reporter,
) -> Clusters:
    """Cluster the rows, and number the clusters in the order of their first rows."""
    X, columns = first_rows(X, precomputed=kernel is not None and kernel.precomputed)
    plan = make_plan(params, X.shape[0], rng, report)
    kernel = plan.affordable(kernel)
    check_weight_count(columns.width * plan.n_states if kernel is None else 0)
    factor = None if kernel is None else factorise(kernel, X, rng)
    with _one_thread():
        result = separate_widely(X if factor is None else factor.features, None, plan)

    k, inputs, function, landmarks = plan.n_states, columns, None, None
    order = np.argsort(np.unique(np.append(result.labels, np.arange(k)), return_index=True)[1])
    coefficients = np.ascontiguousarray(result.coefficients[:, order])
    if kernel is not None and factor is not None:
        inputs, coefficients = Columns(len(factor.landmarks)), factor.coefficients(coefficients)
        function = kernel.kernel
        landmarks = factor.landmarks if kernel.precomputed else X[factor.landmarks]
    sparse, dense = np.split(coefficients, [inputs.width * inputs.sparse])
    weights = Weights(dense, SparseRows.from_array(sparse), result.bias[order])
    scorer = Scorer(Encoder.of_matrix(inputs), list(range(k)), weights)
    model = RowModel(math.inf, math.inf, scorer, columns, function, landmarks)
    scores = model.scores(X)[:, :k]
    labels, outcome = scores.argmax(axis=1), result.outcome(plan.method)
    outcome.warn_of_faults(plan, labels)
    model = dataclasses.replace(model, prediction_beta=confidence(scores, labels))
    return Clusters(model, outcome, labels)


def _one_thread() -> AbstractContextManager[object]:
    """Limit NumPy, SciPy and k-means to one thread, since threads slow down small products."""
    limits: AbstractContextManager[object] = threadpool_limits(1)
    return limits
