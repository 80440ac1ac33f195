"""Training a classifier of bags."""

from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import StandardScaler

from margent._data.batch import Batch
from margent._data.checks import check_sample_weight, require_training_data
from margent._data.labels import check_classes, is_label
from margent._data.marks import without_marks
from margent._data.sparse_rows import gather_ranges
from margent._data.types import Label
from margent._features.encoding import Encoder
from margent._models.bags import BagModel, matrix_of
from margent._models.rows import read_labels, standardised
from margent._structures.bag import Bag
from margent._training.nodes import Labelled, NodeSet, node_set
from margent._training.options import Options
from margent._training.report import Report
from margent._training.rows import RowOptions, fit_rows
from margent._training.sequences import Inputs


class BagOptions(NamedTuple):
    """The options that only a classifier of bags has."""

    rows: RowOptions
    standardize: bool
    pos_label: Label


def train_bags(
    inputs: Inputs, config: BagOptions, options: Options, previous: BagModel | None
) -> tuple[BagModel, Report]:
    (kernel, intercepts, given), reader = config.rows, Encoder()
    bags = reader.fit(inputs.X)
    if not reader.matrices:
        raise TypeError("each bag must be a matrix of numbers, with a row for each instance")
    columns, sizes = reader.matrices[0], np.diff(bags.offsets)
    given = None if given is None else check_classes(given)
    labels = without_marks(read_labels(inputs.y, len(sizes)), given)
    classes = given or labels.classes()
    positive, targets = _positive(config.pos_label, classes), labels.targets(classes)
    if len(empty := np.flatnonzero((sizes == 0) & (targets.ids == positive))):
        raise ValueError(f"sample {empty[0]}: a bag with no instances cannot be positive")
    weights = check_sample_weight(inputs.sample_weight, len(sizes))
    kept = np.flatnonzero((weights * sizes > 0) & (targets.ids < 2))
    require_training_data(weights[kept])

    offsets, instances = gather_ranges(bags.offsets, kept)
    rows, shift, scale = matrix_of([bags], columns)[instances], np.empty(0), np.empty(0)
    if config.standardize:
        scaler = StandardScaler(with_mean=not columns.sparse)
        scale = scaler.fit(rows, sample_weight=weights[kept].repeat(sizes[kept])).scale_
        shift = 0 * scale if columns.sparse else scaler.mean_
        rows = standardised(rows, shift, scale)

    def training_set(encoder: Encoder, batch: Batch) -> NodeSet:
        known = targets._replace(ids=targets.ids[kept])
        data = Labelled(encoder, batch, known, weights[kept], classes)
        return _bag_set(data, Bag(offsets + np.arange(len(offsets)), positive), intercepts)

    scorer, chosen, monitor = fit_rows(
        rows,
        columns,
        training_set,
        config.rows,
        weights[kept].repeat(sizes[kept]),
        options,
        previous,
    )
    beta = options.beta
    function, landmarks = (kernel.kernel, rows[chosen]) if kernel else (None, None)
    model = BagModel(beta, beta, scorer, columns, function, landmarks, shift, scale, positive)
    return model, Report.of(monitor)


def _positive(pos_label: Label, classes: list[Label]) -> int:
    if len(classes) != 2:
        raise ValueError(f"bags need exactly two classes; got {len(classes)}: {classes[:5]}")
    if pos_label is None:
        return 1
    if not is_label(pos_label) or pos_label not in classes:
        raise ValueError(f"pos_label must be one of {classes}; got {pos_label!r}")
    return classes.index(pos_label)


def _bag_set(data: Labelled, bags: Bag, intercepts: bool) -> NodeSet:
    """Build the training set from a row for each instance and a label for each bag.

    Each bag then ends with a node that has its label and no features.
    """
    _, instances, labels, weights, classes = data
    sizes = np.diff(bags.offsets) - 1
    ends = np.cumsum(sizes)
    indptr = np.insert(instances.sparse.indptr, ends, instances.sparse.indptr[ends])
    dense = np.insert(instances.dense, ends, 0.0, axis=0)
    batch = Batch(bags.offsets, dense, instances.sparse._replace(indptr=indptr), instances.n_sparse)
    ids = np.insert(np.full(instances.n_examples, len(classes), np.int32), ends, labels.ids)
    whole = data._replace(batch=batch, targets=labels._replace(ids=ids))

    def inherited() -> NodeSet:
        """Give every instance its bag's label, and an equal share of the bag's weight."""
        guessed = labels._replace(ids=labels.ids.repeat(sizes))
        flat = data._replace(targets=guessed, sample_weight=(weights / sizes).repeat(sizes))
        return node_set(flat, intercepts=intercepts)

    design = whole.design(np.flatnonzero(ids == len(classes)), intercepts=intercepts)
    return NodeSet(whole, bags, design, inherited)
