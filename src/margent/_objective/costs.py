"""The ``cost`` option, and the rows that costs and clamps add to a node's potentials."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from margent._data.checks import check_number, describe
from margent._data.types import Label
from margent._native.simd import padded
from margent._native.types import Bools, Floats


def check_cost(cost: Any) -> bool:
    """Validate what can be validated without the labels. Return whether there is any cost."""
    if cost is None:
        return False
    if isinstance(cost, Mapping):
        for pair, value in cost.items():
            if not isinstance(pair, tuple) or len(pair) != 2:
                raise TypeError(f"a key of cost must be (gold, predicted); got {describe(pair)}")
            if check_number(f"cost[{pair!r}]", value) and pair[0] == pair[1]:
                raise ValueError(f"cost[{pair!r}] must be 0, since that prediction is right")
        return True
    if isinstance(cost, str):
        if cost != "hamming":
            raise ValueError(
                f"cost must be None, 'hamming', a number or a dict of label pairs; got {cost!r}"
            )
        return True
    return check_number("cost", cost) > 0


def cost_matrix(cost: Any, classes: Sequence[Label]) -> Floats:
    """Return the cost of each ``(gold, predicted)`` pair, for a ``cost`` already checked."""
    hamming = 1.0 - np.eye(len(classes))
    if not isinstance(cost, Mapping):
        return hamming * (1.0 if isinstance(cost, str) else float(cost or 0.0))
    index = {label: k for k, label in enumerate(classes)}
    for pair, value in cost.items():
        for label in pair:
            if label not in index:
                raise ValueError(f"cost[{pair!r}]: {label!r} is not one of the labels")
        hamming[index[pair[0]], index[pair[1]]] = value
    return hamming


def scaled_cost(cost: Any, factor: float, classes: Sequence[Label]) -> Any:
    """Return the ``cost`` option that gives ``factor`` times this cost."""
    if factor in (0, 1):
        return cost if factor else None
    if not isinstance(cost, Mapping):
        return factor * (1.0 if isinstance(cost, str) else float(cost))
    values = (factor * cost_matrix(cost, classes)).ravel().tolist()
    return dict(zip(itertools.product(classes, repeat=2), values, strict=True))


def cost_rows(allowed: Bools, costs: Floats) -> Floats:
    """Return, for each label set, each state's smallest cost over the allowed labels."""
    return _forbid_padding(np.array([costs[row].min(axis=0) for row in allowed]))


def clamp_rows(allowed: Bools) -> Floats:
    """Return a row for each label set, with 0 on its states and -inf elsewhere."""
    return _forbid_padding(np.where(allowed, 0.0, -np.inf))


def _forbid_padding(rows: Floats) -> Floats:
    out = np.full((len(rows), padded(rows.shape[1])), -np.inf)
    out[:, : rows.shape[1]] = rows
    return out
