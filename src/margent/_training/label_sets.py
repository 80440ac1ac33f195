"""Training a model of label sets."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.special import rel_entr

from margent._data.checks import check_choice, check_sample_weight, require_training_data
from margent._data.graphs import checked_edges
from margent._data.labels import Targets
from margent._features.columns import batch_of
from margent._features.encoding import Encoder
from margent._models.label_sets import ALLOWED, UNKNOWN, LabelSetModel, copies, read_marks
from margent._models.scorer import Scorer
from margent._native.types import Floats, Ids, Ints
from margent._objective.label_design import LabelDesign
from margent._objective.layout import check_state_count
from margent._training.centring import Centring
from margent._training.matrix import first_rows
from margent._training.options import Options
from margent._training.report import Report
from margent._training.sequences import Inputs
from margent._training.training_set import TrainingSet

Edges: TypeAlias = Literal["tree", "independent", "full"] | Iterable[Iterable[int]]


class LabelSetOptions(NamedTuple):
    """The options that only a model of label sets has."""

    edges: Edges
    inference: str
    intercept: bool


def train_label_sets(
    inputs: Inputs, config: LabelSetOptions, options: Options, previous: LabelSetModel | None
) -> tuple[LabelSetModel, Report]:
    X, columns = first_rows(inputs.X)
    marks = read_marks(inputs.y, "y", X.shape[0])
    weights = check_sample_weight(inputs.sample_weight, len(marks)) * (marks != UNKNOWN).any(axis=1)
    require_training_data(weights)
    X, marks, weights = X[weights > 0], marks[weights > 0], weights[weights > 0]
    check_state_count(marks.shape[1])
    _check_not_one_sided(marks)
    edges, n_labels = _choose_edges(config.edges, marks, weights), marks.shape[1]

    encoder, batch = Encoder.of_matrix(columns), batch_of(X, columns)
    centring = Centring.for_batch(encoder, batch, weights) if config.intercept else Centring()
    design = LabelDesign(centring.applied(batch), n_labels, len(edges), intercept=config.intercept)
    graphs, start = copies(len(marks), n_labels, edges, config.inference), None
    if previous and (previous.n_labels, previous.columns.width) == (n_labels, columns.width):
        old = dict(zip(map(frozenset, previous.edges.tolist()), previous.couplings, strict=True))
        couplings = np.array([old.get(frozenset(pair), 0.0) for pair in edges.tolist()])
        warm = previous.scorer.weights._replace(dense=previous.scorer.coefficients.T)
        warm = centring.for_solver(warm)
        start = design.pack(np.vstack([warm.dense, warm.bias * config.intercept]), couplings)
    training = TrainingSet(graphs, design.layout, Targets(marks.ravel(), ALLOWED), weights, [0, 1])
    monitor = training.solve(options, start)
    unpacked, couplings = design.unpack(monitor.weights)
    scorer, beta = Scorer(encoder, list(range(n_labels)), centring.for_user(unpacked)), options.beta
    return LabelSetModel(beta, beta, scorer, edges, couplings, config.inference), Report.of(monitor)


def _check_not_one_sided(marks: Ids) -> None:
    if (marks == UNKNOWN).any() and (marks == 1).any() and not (marks == 0).any():
        raise ValueError(
            "y has only 1s and unknowns, so the model would give every row every label. Mark with "
            "0 the labels that are known to be absent, or if most are, all the unknown ones."
        )


def _choose_edges(edges: Edges, marks: Ids, weights: Floats) -> Ints:
    n_labels = marks.shape[1]
    if not isinstance(edges, str):
        return checked_edges(edges, n_labels, "the labels").copy()
    if check_choice("edges", edges, ("tree", "independent", "full")) != "tree":
        return np.column_stack(np.triu_indices(n_labels if edges == "full" else 0, 1))
    sides = [(marks == value) * np.sqrt(weights / weights.mean())[:, None] for value in (0, 1)]
    joint = np.array([[a.T @ b for b in sides] for a in sides]) + 1e-9
    joint /= joint.sum(axis=(0, 1))
    information = rel_entr(
        joint, joint.sum(axis=1, keepdims=True) * joint.sum(axis=0, keepdims=True)
    )
    # The lengths are kept above zero, which would mean no edge.
    tree = minimum_spanning_tree(np.triu(1 - information.sum(axis=(0, 1)), 1))
    return np.column_stack(tree.nonzero()).astype(np.int64)
