"""Checks of the arguments. Shapes are checked while tracing, and values inside the operators."""

import math
from typing import NoReturn

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from margent._data.checks import describe
from margent.torch._log_sums import LogSweep
from margent.torch._rows import ChainScores, Rows

_CAUSE = "the constraints or a score of -inf"


class LabelError(ValueError, IndexError):
    """A label out of range. It is also an `IndexError`, which is what PyTorch raises."""


def check_tensor(name: str, value: object, shape: tuple[int, ...], meaning: str) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a tensor of shape {meaning}; got {describe(value)}")
    if value.shape != shape:
        raise ValueError(
            f"{name} must have shape {meaning}, here {tuple(shape)}; got {tuple(value.shape)}"
        )
    return value


def check_on_device(
    name: str, value: object, shape: tuple[int, ...], meaning: str, device: torch.device
) -> Tensor:
    """Check a tensor that must be on the ``device`` of the emissions."""
    tensor = check_tensor(name, value, shape, meaning)
    if tensor.device != device:
        raise ValueError(
            f"{name} must be on the device of the emissions, {device}; got {tensor.device}"
        )
    return tensor


def check_emissions(emissions: object) -> None:
    expected = "emissions must be a floating-point tensor of shape (batch, length, n_classes)"
    if not isinstance(emissions, Tensor):
        raise TypeError(f"{expected}; got {describe(emissions)}")
    if not emissions.is_floating_point():
        raise TypeError(f"{expected}; got {emissions.dtype}")
    if emissions.dim() != 3 or emissions.shape[2] == 0:
        raise ValueError(f"{expected}; got {tuple(emissions.shape)}")


def check_no_tangent(*tensors: Tensor) -> None:
    """Refuse forward mode, in which PyTorch would take a custom operator's derivative as zero."""
    if any(unpack_dual(tensor).tangent is not None for tensor in tensors):
        raise NotImplementedError("margent's marginals have no forward mode derivative")


def check_boolean(name: str, tensor: Tensor) -> Tensor:
    if tensor.dtype != torch.bool:
        raise TypeError(f"{name} must have the type torch.bool; got {tensor.dtype}")
    return tensor


def active_positions(mask: Tensor) -> Tensor:
    """Return a mask of 0 and 1 as Booleans.

    An additive attention mask, where 0 means keep, would be read backwards, and is refused.
    """
    if mask.dtype == torch.bool:
        return mask
    active = mask == 1
    if (bad := mask != active).any():
        row, position = _first(bad)
        _refuse(row, position, f"a mask must hold 0 and 1; got {mask[row, position].item()}")
    return active


def all_in_range(labels: Tensor, n_classes: int) -> bool:
    """Return whether all labels are in range, which spares most batches `check_range`."""
    if not labels.numel():
        return True
    low, high = labels.aminmax()
    return int(low) >= 0 and int(high) < n_classes


def check_range(labels: Tensor, active: Tensor, n_classes: int, hint: str) -> None:
    if (bad := (labels != labels.clamp(0, n_classes - 1)) & active).any():
        row, position = _first(bad)
        raise LabelError(
            f"row {row}, position {position}: a label must be from 0 to {n_classes - 1}{hint}; "
            f"got {labels[row, position].item()}"
        )


def check_costs(costs: Tensor) -> None:
    if (bad := ~(costs >= 0) | costs.isinf() | (costs.diag() != 0).diag()).any():
        gold, predicted = _first(bad)
        raise ValueError(
            f"cost[{gold}, {predicted}] must be {'0' if gold == predicted else 'finite and >= 0'}; "
            f"got {costs[gold, predicted].item()}"
        )


def all_finite(values: Tensor) -> bool:
    return math.isfinite(sum(values.tolist()))


def require_labelling(
    scores: ChainScores, reason: str = f"no labelling is left by {_CAUSE}"
) -> None:
    """Raise at the first position of a row that no labelling reaches."""
    sweep = LogSweep.of(Rows.of(scores), math.inf)
    dead = (sweep.forward.amax(2) == -math.inf) & sweep.rows.live & (sweep.values == -math.inf)
    if dead.any():
        row, step = _first(dead.T)
        _refuse(row, int(sweep.rows.positions[step, row]), reason)


def require_legal(scores: ChainScores, labels: Tensor) -> None:
    """Raise at the first label that a score of -inf forbids."""
    emissions, table, active = scores
    for row in torch.where(active.any(1) & ~Rows.of(scores).invalid())[0].tolist():
        (positions,) = torch.where(active[row])
        path = labels[row, positions]
        into = torch.cat([table[-2, path[:1]], table[path[:-1], path[1:]]])
        banned = torch.minimum(into, emissions[row, positions, path]) == -math.inf
        banned[-1] |= table[-1, path[-1]] == -math.inf
        if not banned.any():
            continue
        (step,) = _first(banned)
        position, label = int(positions[step]), int(path[step])
        if emissions[row, position, label] == -math.inf:
            _refuse(row, position, f"the label {label} has an emission of -inf")
        if into[step] > -math.inf:
            where = "at the end"
        else:
            where = f"after the label {int(path[step - 1])}" if step else "at the start"
        _refuse(row, position, f"the label {label} is forbidden {where}, by {_CAUSE}")


def require_decodable(scores: ChainScores) -> None:
    """Raise unless every row has a best labelling, since labels cannot be NaN."""
    emissions, table, active = scores
    if not table.amax() < math.inf:
        raise ValueError(f"a transition, start or end score is {table.amax().item()}")
    tops = emissions.amax(2)
    if (bad := ~(tops < math.inf) & active).any():
        row, position = _first(bad)
        _refuse(row, position, f"an emission is {tops[row, position].item()}")
    require_labelling(scores)


def _first(marks: Tensor) -> list[int]:
    return [int(index) for index in marks.nonzero()[0]]


def _refuse(row: int, position: int, reason: str) -> NoReturn:
    raise ValueError(f"row {row}, position {position}: {reason}")
