"""The temperature at which a chain that was trained with a cost gives its probabilities.

A cost pushes the scores apart by a margin, so at the training's beta they are overconfident.
"""

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from margent._data.batch import Batch
from margent._models.chain import ChainModel
from margent._native.types import Floats, Ids
from margent._objective.costs import check_cost, cost_matrix
from margent._training.options import Options

# The temperature that a unit of cost adds. It was chosen on ten development sets of spans.
_PER_COST = 1 / 3
# The search goes up to so many times that temperature, and halves its range so often.
HOTTEST, _BISECTIONS = 4, 8


def has_margin(options: Options) -> bool:
    """Return whether the model will have probabilities that a cost has made overconfident."""
    return options.beta < math.inf and check_cost(options.cost)


def for_cost(model: ChainModel, options: Options) -> ChainModel:
    """Return the model with a share of its mean cost added to the temperature ``1 / beta``."""
    costs = cost_matrix(options.cost, model.scorer.classes)
    if not has_margin(options) or not costs.any():
        return model
    mean = costs.sum() / (costs.size - len(costs))
    return dataclasses.replace(model, prediction_beta=1 / (1 / model.beta + _PER_COST * mean))


def matched_beta(
    model: ChainModel, options: Options, batches: list[Batch], gold: Ids, weights: Floats
) -> float:
    """Find the highest beta, up to the model's, at which confidence does not exceed accuracy.

    ``gold`` and ``weights`` have an entry for each node. Those that it tags ``O`` are not counted.
    """
    lattices, classes = [*model.each(lambda part: part, batches, None)], model.scorer.classes
    predicted = np.concatenate([model.decode(lattice) for lattice in lattices])
    counted = np.array([label != "O" for label in classes])[predicted] & (gold < len(classes))
    nodes = np.flatnonzero(counted)
    predicted, weights = predicted[nodes], weights[nodes]
    right = weights @ (predicted == gold[nodes])

    def overconfident(beta: float) -> bool:
        probabilities = np.concatenate([model.probabilities(lattice, beta) for lattice in lattices])
        return bool(weights @ probabilities[nodes, predicted] > right)

    lowest = for_cost(model, options).prediction_beta / HOTTEST
    return highest_beta(overconfident, lowest, model.prediction_beta)


def highest_beta(overconfident: Callable[[float], bool], low: float, high: float) -> float:
    """Bisect for the highest beta in the range that is not overconfident, or else ``low``."""
    if not overconfident(high):
        return high
    for _ in range(_BISECTIONS):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if overconfident(middle) else (middle, high)
    return low
