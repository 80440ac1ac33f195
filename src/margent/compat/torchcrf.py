"""A stand-in for pytorch-crf. Its checkpoints load as they are."""

import margent.torch as chains  # First, since it says how to get PyTorch.

# isort: split
from typing import cast

import torch
from torch import Tensor, nn

from margent.torch._arguments import REDUCTIONS, Reduction, labels_of, operands
from margent.torch._checks import active_positions, all_in_range, check_range
from margent.torch._meta import start_at_zero_off_meta
from margent.torch._operators import is_tracing, losses, operator

__all__ = ["CRF"]


@operator(lambda mask, *_: mask.new_empty(mask.shape, dtype=torch.bool))
def torchcrf_mask(mask: Tensor, tags: Tensor | None, num_tags: int) -> Tensor:
    """Copy a batch-first mask as Booleans, after the checks that only pytorch-crf makes."""
    active = active_positions(mask)
    if not active[:, 0].all():
        raise ValueError("mask of the first timestep must all be on")
    if tags is not None and not all_in_range(tags, num_tags):
        check_range(tags, active, num_tags, " where the mask is on")
    return active.clone(memory_format=torch.contiguous_format)


def _log_partition(
    emissions: Tensor, mask: Tensor, start: Tensor, transitions: Tensor, end: Tensor
) -> Tensor:
    """Run the forward recursion on time-major tensors, in operations that TorchScript has."""
    forward = start + emissions[0]
    for t in range(1, emissions.size(0)):
        stepped = torch.logsumexp(forward.unsqueeze(2) + transitions, 1) + emissions[t]
        forward = torch.where(mask[t].unsqueeze(1), stepped, forward)
    return torch.logsumexp(forward + end, 1)


class CRF(nn.Module):
    """pytorch-crf's ``CRF``. Calling it gives the log-likelihood, which is minus the loss.

    Parameters
    ----------
    num_tags : int
        The number of labels.
    batch_first : bool, default=False
        Whether tensors start with ``(batch, length)``, and not ``(length, batch)``.
    """

    def __init__(self, num_tags: int, batch_first: bool = False) -> None:
        if num_tags <= 0:
            raise ValueError(f"invalid number of tags: {num_tags}")
        super().__init__()
        self.num_tags, self.batch_first = num_tags, batch_first
        self.start_transitions = nn.Parameter(torch.empty(num_tags))
        self.end_transitions = nn.Parameter(torch.empty(num_tags))
        self.transitions = nn.Parameter(torch.empty(num_tags, num_tags))
        self.reset_parameters()
        start_at_zero_off_meta(self)

    def reset_parameters(self) -> None:
        """Draw the parameters from -0.1 to 0.1. A seed gives the same ones as in pytorch-crf."""
        for parameter in (self.start_transitions, self.end_transitions, self.transitions):
            nn.init.uniform_(parameter, -0.1, 0.1)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(num_tags={self.num_tags})"

    def forward(
        self,
        emissions: Tensor,
        tags: Tensor,
        mask: Tensor | None = None,
        reduction: Reduction = "sum",
    ) -> Tensor:
        """The log-likelihood of the tags: "sum", "mean", "token_mean", or "none" for each row's."""
        self._validate(emissions, tags, mask)
        if reduction not in REDUCTIONS:
            raise ValueError(f"invalid reduction: {reduction}")
        emissions = self._batch_first(emissions)
        tags, mask = labels_of(self._batch_first(tags), emissions), self._mask(emissions, mask)
        if not (is_tracing() or self._is_customised()):
            return -chains.loss(
                emissions,
                self.transitions,
                tags,
                mask=self._active(mask, tags),
                start=self.start_transitions,
                end=self.end_transitions,
                reduction=reduction,
            )
        emissions, tags, mask = (x.transpose(0, 1) for x in (emissions, tags, mask))
        rows = self._compute_score(emissions, tags, mask)
        rows = rows - self._compute_normalizer(emissions, mask)
        if reduction == "token_mean":
            return rows.sum() / mask.sum()
        return {"none": rows, "sum": rows.sum(), "mean": rows.mean()}[reduction]

    def decode(self, emissions: Tensor, mask: Tensor | None = None) -> list[list[int]]:
        """Each row's best tags, one for each position where the mask is on."""
        self._validate(emissions, mask=mask)
        emissions = self._batch_first(emissions)
        return self._viterbi_decode(emissions.transpose(0, 1), self._mask(emissions, mask).T)

    # Programs call and override the next three, which are time-major whatever batch_first is.

    def _compute_score(self, emissions: Tensor, tags: Tensor, mask: Tensor) -> Tensor:
        """Give the score of each row's tags."""
        active = self._active(mask.T, tags.T).T
        tags = tags.long().masked_fill(~active, 0)
        # Each position that is off repeats the latest tag that was on.
        steps = torch.ones_like(tags).cumsum(0) - 1
        tags = tags.gather(0, (steps * active).cummax(0).values)
        nodes = emissions.gather(2, tags[..., None])[..., 0].masked_fill(~active, 0)
        edges = self.transitions[tags[:-1], tags[1:]].masked_fill(~active[1:], 0)
        ends = self.start_transitions[tags[0]] + self.end_transitions[tags[-1]]
        precision = torch.promote_types(nodes.dtype, torch.float32)
        return ends + nodes.sum(0, dtype=precision) + edges.sum(0, dtype=precision)

    def _compute_normalizer(self, emissions: Tensor, mask: Tensor) -> Tensor:
        """Give each row's log-partition."""
        active, start, end = self._active(mask.T), self.start_transitions, self.end_transitions
        if is_tracing():
            # Scripted, so that a trace takes any length, and runs where margent is not installed.
            scripted = torch.jit.script(_log_partition)
            return cast(Tensor, scripted(emissions, active.T, start, self.transitions, end))
        rows = emissions.transpose(0, 1)
        return losses(
            *operands(rows, self.transitions, active, None, start, end, None), None, None, 1.0
        )

    def _viterbi_decode(self, emissions: Tensor, mask: Tensor) -> list[list[int]]:
        """Give each row's best tags."""
        paths = chains.decode(
            emissions.transpose(0, 1),
            self.transitions,
            mask=self._active(mask.T),
            start=self.start_transitions,
            end=self.end_transitions,
        )
        return [path[path >= 0].tolist() for path in paths.numpy(force=True)]

    def _batch_first(self, tensor: Tensor) -> Tensor:
        return tensor if self.batch_first else tensor.transpose(0, 1)

    def _is_customised(self) -> bool:
        """Return whether a subclass overrides the score or normaliser, which fusing would skip."""
        kind = type(self)
        return (
            kind._compute_score is not CRF._compute_score
            or kind._compute_normalizer is not CRF._compute_normalizer
        )

    def _mask(self, emissions: Tensor, mask: Tensor | None) -> Tensor:
        """Give the mask batch-first, or one that is all on, for batch-first emissions."""
        if mask is None:
            return emissions.new_ones(emissions.shape[:2], dtype=torch.bool)
        return self._batch_first(mask)

    def _active(self, mask: Tensor, tags: Tensor | None = None) -> Tensor:
        """Check a batch-first mask and make it Boolean, unless a trace would record the check."""
        return mask != 0 if is_tracing() else torchcrf_mask(mask, tags, self.num_tags)

    def _validate(
        self, emissions: Tensor, tags: Tensor | None = None, mask: Tensor | None = None
    ) -> None:
        """Check the shapes, with pytorch-crf's messages, since programs and tests match them."""
        if emissions.dim() != 3:
            raise ValueError(f"emissions must have dimension of 3, got {emissions.dim()}")
        if emissions.size(2) != self.num_tags:
            raise ValueError(
                f"expected last dimension of emissions is {self.num_tags}, got {emissions.size(2)}"
            )
        for name, tensor in (("tags", tags), ("mask", mask)):
            if tensor is not None and tensor.shape != emissions.shape[:2]:
                raise ValueError(
                    f"the first two dimensions of emissions and {name} must match, "
                    f"got {tuple(emissions.shape[:2])} and {tuple(tensor.shape)}"
                )
