"""Training a user's own `Structure`, by calling its Python code from the compiled solvers."""

import math

import numpy as np

from margent._data.checks import check_sample_weight, require_training_data
from margent._data.labels import Targets
from margent._data.sparse_rows import offsets_of
from margent._models.user import UserModel, listed, outputs_for
from margent._native.memory import aligned_zeros
from margent._native.simd import LANES, padded
from margent._native.types import Floats
from margent._objective.layout import WeightLayout, lay_out, table_group
from margent._structures.callback import calling
from margent._structures.user import MUST_DEFINE, Structure, defines
from margent._structures.user_examples import UserExamples
from margent._training.options import Options
from margent._training.report import Report
from margent._training.sequences import Inputs
from margent._training.training_set import TrainingSet


def train_structure(
    inputs: Inputs, structure: Structure, options: Options, previous: UserModel | None
) -> tuple[UserModel, Report]:
    needed = "best" if options.beta == math.inf else "expectation"
    if not defines(structure, "outputs") and not defines(structure, "best", needed):
        raise TypeError(f"{type(structure).__name__} {MUST_DEFINE}")
    X = listed("X", inputs.X)
    y = outputs_for(X, inputs.y)
    weights = check_sample_weight(inputs.sample_weight, len(X)) * [gold is not None for gold in y]
    require_training_data(weights)
    kept = np.flatnonzero(weights)
    examples, count = UserExamples(structure, X, y, kept), len(kept)

    size = padded(examples.n_features)
    table = table_group(np.arange(size) < examples.n_features, np.full(count, LANES))
    no_dense = (np.empty((count, 0)), np.zeros((0, 2), bool))
    layout = lay_out(offsets_of([1] * count), *no_dense, {"joint": table})
    targets = Targets(np.zeros(count, np.int32), np.array([[True, False]]))
    latent = any(len(features) > 1 for features in examples.right)
    start = None if previous is None else _start(previous.weights, layout)
    with calling(examples.infer, count, LANES + size) as callback:
        training = TrainingSet(callback, layout, targets, weights[kept], [0, 1], latent=latent)
        # The structure's own code adds its cost.
        monitor = training.solve(options._replace(cost=None), start)
    if (monitor.lower_bound or 0.0) > monitor.objective + 1e-6 * weights.sum():
        raise ValueError(
            "the lower bound passed the objective, so the structure's inference is not exact "
            "or does not match its joint features and cost"
        )
    coef = monitor.weights[layout.slots["joint"]]
    return UserModel(options.beta, options.beta, coef), Report.of(monitor)


def _start(weights: Floats, layout: WeightLayout) -> Floats:
    slots, start = layout.slots["joint"], aligned_zeros(layout.n_weights)
    if len(weights) != len(slots):
        raise ValueError(
            f"warm_start needs {len(weights)} joint features as before; got {len(slots)}"
        )
    start[slots] = weights
    return start
