"""A batch of chains, as it is given and with each row's skipped positions squeezed out."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

SKIPPED = -100  # As `torch.nn.CrossEntropyLoss` has it.


class ChainScores(NamedTuple):
    """A batch of chains' scores, batch-first."""

    emissions: Tensor  # (batch, length, n_classes), float32 or float64.
    table: Tensor  # (n_classes + 2, n_classes): the transitions, the start and the end.
    active: Tensor  # (batch, length): the positions that are not skipped.


def precision(device: torch.device) -> torch.dtype:
    """Return the widest floating-point type that the device has."""
    return torch.float32 if device.type == "mps" else torch.float64


class Rows(NamedTuple):
    """Time-major chains whose step t is a row's t-th active position."""

    nodes: Tensor  # (length, batch, n_classes), with the start and end added; 0 after a row ends.
    pairs: Tensor  # (n_classes, n_classes)
    live: Tensor  # (length, batch): the steps that a row has.
    last: Tensor  # (length, batch): each row's last step.
    positions: Tensor  # (length, batch): each step's position, with the skipped ones at the end.

    @classmethod
    def of(cls, scores: ChainScores) -> "Rows":
        """Squeeze out the skipped positions. The batch must have a position, active or not."""
        active, dtype = scores.active.T, precision(scores.active.device)
        live, positions = active.sort(dim=0, descending=True, stable=True)
        last = live.clone()
        last[:-1] ^= live[1:]
        table = scores.table.detach().to(dtype)
        nodes = _by_step(scores.emissions.detach(), positions).to(dtype)
        nodes[0] += table[-2]
        nodes = torch.where(last[..., None], nodes + table[-1], nodes)
        return cls(nodes.masked_fill_(~live[..., None], 0.0), table[:-2], live, last, positions)

    def take(self, chosen: Tensor) -> "Rows":
        nodes, pairs, *fields = self
        return Rows(nodes[:, chosen], pairs, *(field[:, chosen] for field in fields))

    def by_step(self, values: Tensor) -> Tensor:
        """Turn ``(batch, length, n)`` values of positions into ``(length, batch, n)`` of steps."""
        return _by_step(values, self.positions)

    def by_position(self, values: Tensor) -> Tensor:
        """Turn ``(length, batch, n)`` values of steps into ``(batch, length, n)`` of positions."""
        length, batch, n = values.shape
        positions = self.positions.T[..., None].expand(-1, -1, n)
        return values.new_empty(batch, length, n).scatter_(1, positions, values.transpose(0, 1))

    def labels(self, states: Tensor) -> Tensor:
        """Turn ``(length, batch, n)`` states into ``(batch, n, length)`` labels."""
        labels = self.by_position(states.masked_fill(~self.live[..., None], SKIPPED))
        return labels.transpose(1, 2).contiguous()

    def gradients(self, by_step: Tensor, by_pair: Tensor) -> tuple[Tensor, Tensor]:
        """Lay out gradients by the nodes and by the pairs as the emissions and each row's table."""
        end = (by_step * self.last[..., None]).sum(0)
        return self.by_position(by_step), torch.cat([by_pair, by_step[0, :, None], end[:, None]], 1)

    def invalid(self) -> Tensor:
        """Return which rows have a score of NaN or +inf."""
        top = torch.maximum(self.nodes.amax((0, 2)), self.pairs.amax())
        return ~(top < math.inf) & self.live[0]


def _by_step(values: Tensor, positions: Tensor) -> Tensor:
    return values.transpose(0, 1).gather(0, positions[..., None].expand(-1, -1, values.shape[2]))
