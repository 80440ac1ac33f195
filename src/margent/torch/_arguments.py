"""Checking the public functions' arguments, and putting them in the operators' form."""

import math
from collections.abc import Sequence
from typing import Literal, TypeAlias

import torch
from torch import Tensor

from margent._data.checks import check_integer, check_number, describe, is_sequence
from margent._data.labels import is_label
from margent._data.limits import check_label_count
from margent._data.types import Label
from margent._objective.costs import check_cost
from margent.torch._checks import check_boolean, check_emissions, check_on_device, check_tensor
from margent.torch._rows import precision

Classes: TypeAlias = int | Sequence[Label]
Cost: TypeAlias = Tensor | float | Literal["hamming"] | None
Reduction: TypeAlias = Literal["none", "sum", "mean", "token_mean"]
REDUCTIONS = ("none", "sum", "mean", "token_mean")

_SCORES = "(batch, length, n_classes)"
_POSITIONS = "(batch, length)"
_PAIRS = "(n_classes, n_classes)"


def operands(
    emissions: Tensor,
    transitions: Tensor,
    mask: Tensor | None,
    allowed: Tensor | None,
    start: Tensor | None,
    end: Tensor | None,
    forbidden: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the emissions in at least single precision, the table of `ChainScores`, and a mask."""
    check_emissions(emissions)
    (batch, length, n_classes), device = emissions.shape, emissions.device
    check_on_device("transitions", transitions, (n_classes, n_classes), _PAIRS, device)
    parts = [transitions]
    for name, row in (("start", start), ("end", end)):
        row = transitions.new_zeros(n_classes) if row is None else row
        parts.append(check_on_device(name, row, (n_classes,), "(n_classes,)", device))
    dtypes = {emissions.dtype, *(part.dtype for part in parts)}
    if dtypes != {dtype := torch.float64 if torch.float64 in dtypes else torch.float32}:
        emissions, parts = emissions.to(dtype), [part.to(dtype) for part in parts]
    table = torch.vstack(parts)

    if forbidden is not None:
        shape = (n_classes + 1, n_classes + 1)
        check_tensor("forbidden", forbidden, shape, "(n_classes + 1, n_classes + 1)")
        check_boolean("forbidden", forbidden)
        banned = torch.cat([forbidden[:, :-1], forbidden[None, :-1, -1]])
        table = table.masked_fill(banned.to(device), -math.inf)
    if allowed is not None:
        check_on_device("allowed", allowed, emissions.shape, _SCORES, device)
        emissions = emissions.masked_fill(~check_boolean("allowed", allowed), -math.inf)
    if mask is None:
        return emissions, table, emissions.new_ones(batch, length, dtype=torch.bool)
    return emissions, table, check_on_device("mask", mask, (batch, length), _POSITIONS, device)


def labels_of(labels: Tensor, emissions: Tensor) -> Tensor:
    """Check the labels, and return them as int64, or label sets as they are."""
    if isinstance(labels, Tensor) and labels.dim() == 3:
        check_on_device("label sets", labels, emissions.shape, _SCORES, emissions.device)
        return check_boolean("label sets", labels)
    check_on_device("labels", labels, emissions.shape[:2], _POSITIONS, emissions.device)
    if labels.is_floating_point() or labels.dtype == torch.bool:
        raise TypeError(f"labels must be integers; got {labels.dtype}")
    return labels.long()


def costs_of(cost: Cost, emissions: Tensor) -> Tensor | None:
    """Return the cost of each ``(gold, predicted)`` pair, or None if there is no cost."""
    if cost is None:
        return None
    n_classes, device = emissions.shape[2], emissions.device
    if isinstance(cost, Tensor):
        check_tensor("cost", cost, (n_classes, n_classes), _PAIRS)
        if cost.requires_grad:
            raise ValueError("cost has no gradient, so it cannot be learnt; pass cost.detach()")
        return cost.to(device, precision(device))
    if isinstance(cost, dict):
        raise TypeError("cost must be a number, 'hamming' or a tensor; only CRF(...) takes a dict")
    if not check_cost(cost):
        return None
    hamming = 1.0 - torch.eye(n_classes, dtype=precision(device), device=device)
    return hamming * float(cost) if cost and not isinstance(cost, str) else hamming


def beta_of(beta: float) -> float:
    return check_number("beta", beta, zero=False, infinite=True)


def finite_beta(beta: float) -> float:
    if beta_of(beta) == math.inf:
        raise ValueError(
            "there are no probabilities at beta=inf; pass a finite beta, chosen on held-out data"
        )
    return float(beta)


def classes_of(classes: Classes) -> list[Label]:
    if not is_sequence(classes):
        check_label_count(count := check_integer("classes", classes))
        return list(range(count))
    assert not isinstance(classes, int)
    names = list(classes)
    if not names or not all(map(is_label, names)) or len(set(names)) < len(names):
        raise ValueError(
            "classes must be a count, or a list of distinct strings or integers; "
            f"got {describe(classes)}"
        )
    check_label_count(len(names))
    return names
