"""The temperature at which a chain that was trained with a cost gives its probabilities.

A cost pushes the scores apart by a margin, so at the training's own beta they are too sure.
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
HOTTEST, _STEPS = 4, 8


def has_margin(options: Options) -> bool:
    """Whether the model will have probabilities, and a cost will have made them too sure."""
    return options.beta < math.inf and check_cost(options.cost)


def for_cost(model: ChainModel, options: Options) -> ChainModel:
    """The model with a share of its mean cost added to the temperature ``1 / beta``."""
    costs = cost_matrix(options.cost, model.scorer.classes)
    if not has_margin(options) or not costs.any():
        return model
    mean = costs.sum() / (costs.size - len(costs))
    return dataclasses.replace(model, prediction_beta=1 / (1 / model.beta + _PER_COST * mean))


def honest_beta(
    model: ChainModel, options: Options, batches: list[Batch], gold: Ids, weights: Floats
) -> float:
    """The highest beta, up to the model's, at which it is no surer of its labels than it is right.

    ``gold`` and ``weights`` have an entry for each node. Those that it tags ``O`` are not counted.
    """
    lattices, classes = [*model.each(lambda own: own, batches, None)], model.scorer.classes
    predicted = np.concatenate([model.decode(lattice) for lattice in lattices])
    counted = np.array([label != "O" for label in classes])[predicted] & (gold < len(classes))
    nodes = np.flatnonzero(counted)
    predicted, weights = predicted[nodes], weights[nodes]
    right = weights @ (predicted == gold[nodes])

    def is_too_sure(beta: float) -> bool:
        probabilities = np.concatenate([model.probabilities(lattice, beta) for lattice in lattices])
        return bool(weights @ probabilities[nodes, predicted] > right)

    lowest = for_cost(model, options).prediction_beta / HOTTEST
    return highest_beta(is_too_sure, lowest, model.prediction_beta)


def highest_beta(is_too_sure: Callable[[float], bool], low: float, high: float) -> float:
    """The highest in that range at which the model is not too sure, or else the lowest."""
    if not is_too_sure(high):
        return high
    for _ in range(_STEPS):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if is_too_sure(middle) else (middle, high)
    return low
