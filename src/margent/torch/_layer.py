"""The layer: the functions, with transitions to learn."""

from collections.abc import Mapping
from typing import TypedDict

import torch
from torch import Tensor, nn

from margent._data.checks import check_choice
from margent._data.spans import Span
from margent._data.types import Label
from margent._objective.costs import check_cost, cost_matrix
from margent.torch import _functions
from margent.torch._arguments import (
    REDUCTIONS,
    Classes,
    Cost,
    Reduction,
    beta_of,
    classes_of,
    costs_of,
)
from margent.torch._checks import check_costs, check_emissions
from margent.torch._meta import start_at_zero_off_meta


class _Shared(TypedDict):
    """The keyword arguments that the layer passes to every function."""

    mask: Tensor | None
    start: Tensor
    end: Tensor
    forbidden: Tensor | None


class CRF(nn.Module):
    """A chain of labels on top of an encoder. Calling it gives the loss; tensors are batch-first.

    Parameters
    ----------
    classes : int or list
        The labels, in the order of the emissions, or how many there are. Tensors of labels hold
        their indices in this list.
    beta : float, default=1.0
        The inverse temperature: 1 for the CRF, and infinity with a cost for the structured SVM.
    cost : "hamming", float, dict or Tensor, optional
        What a wrong label costs. ``{(gold, predicted): value}`` changes single pairs of the
        ``classes`` from 1, and an ``(n_classes, n_classes)`` tensor gives them all.
    constraints : "bio", "bioes" or list of pairs, optional
        A tagging scheme, or the forbidden ``(from, to)`` pairs, with None for the start or end.
    reduction : {"mean", "sum", "token_mean", "none"}, default="mean"
        How the rows' losses are joined, as in `loss`.
    device, dtype : optional
        Those of the parameters.

    Attributes
    ----------
    transitions : Parameter of shape (n_classes, n_classes)
        The score of each ``(from, to)`` pair. The parameters start at zero.
    start_transitions, end_transitions : Parameter of shape (n_classes,)
        The scores of a row's first and last labels.
    """

    __module__ = "margent.torch"  # Pickles name it so, which leaves this file free to move.

    def __init__(
        self,
        classes: Classes,
        *,
        beta: float = 1.0,
        cost: Cost | Mapping[tuple[Label, Label], float] = None,
        constraints: _functions.Constraints | None = None,
        reduction: Reduction = "mean",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        check_choice("reduction", reduction, REDUCTIONS)
        self.classes, self.beta, self.reduction = classes_of(classes), beta_of(beta), reduction
        n_classes = len(self.classes)
        # The cost and the constraints are not buffers: half() would round one, and a model that is
        # built on the meta device and then loaded would lose both.
        if isinstance(cost, Mapping):
            check_cost(cost)
            cost = torch.from_numpy(cost_matrix(cost, self.classes))
        if (costs := costs_of(cost, torch.empty(0, 0, n_classes, device="cpu"))) is not None:
            check_costs(costs)
        self.cost: Cost = cost
        self.forbidden: Tensor | None = None
        if constraints is not None:
            self.forbidden = _functions.forbidden_transitions(constraints, self.classes)

        def zeros(*shape: int) -> nn.Parameter:
            return nn.Parameter(torch.zeros(shape, device=device, dtype=dtype))

        self.start_transitions, self.end_transitions = zeros(n_classes), zeros(n_classes)
        self.transitions = zeros(n_classes, n_classes)
        start_at_zero_off_meta(self)

    def reset_parameters(self) -> None:
        """Set the parameters to zero."""
        for parameter in (self.start_transitions, self.end_transitions, self.transitions):
            nn.init.zeros_(parameter)

    def extra_repr(self) -> str:
        cost = "Tensor" if isinstance(self.cost, Tensor) else repr(self.cost)
        return f"{len(self.classes)}, beta={self.beta}, cost={cost}, reduction={self.reduction!r}"

    def forward(self, emissions: Tensor, labels: Tensor, mask: Tensor | None = None) -> Tensor:
        """The `loss` of ``(batch, length)`` labels, or ``(batch, length, n_classes)`` sets."""
        return _functions.loss(
            emissions,
            self.transitions,
            labels,
            beta=self.beta,
            cost=self.cost,
            reduction=self.reduction,
            **self._shared(emissions, mask),
        )

    def log_probability(
        self,
        emissions: Tensor,
        labels: Tensor,
        mask: Tensor | None = None,
        *,
        beta: float | None = None,
    ) -> Tensor:
        """Each row's `log_probability` of its labels, at the layer's ``beta`` or another."""
        shared, beta = self._shared(emissions, mask), self._beta(beta)
        return _functions.log_probability(emissions, self.transitions, labels, beta=beta, **shared)

    def decode(
        self, emissions: Tensor, mask: Tensor | None = None, *, allowed: Tensor | None = None
    ) -> Tensor:
        """Each row's best labelling, as ``(batch, length)``, with -100 at the skipped positions."""
        shared = self._shared(emissions, mask)
        return _functions.decode(emissions, self.transitions, allowed=allowed, **shared)

    def marginals(
        self,
        emissions: Tensor,
        mask: Tensor | None = None,
        *,
        allowed: Tensor | None = None,
        beta: float | None = None,
    ) -> Tensor:
        """Each label's probability, shaped as the emissions, at the layer's ``beta`` or another."""
        shared, beta = self._shared(emissions, mask), self._beta(beta)
        return _functions.marginals(
            emissions, self.transitions, allowed=allowed, beta=beta, **shared
        )

    def nbest(
        self,
        emissions: Tensor,
        mask: Tensor | None = None,
        *,
        n: int,
        allowed: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The ``(batch, n, length)`` best labellings, and their ``(batch, n)`` scores."""
        shared = self._shared(emissions, mask)
        return _functions.nbest(emissions, self.transitions, n, allowed=allowed, **shared)

    def sample(
        self,
        emissions: Tensor,
        mask: Tensor | None = None,
        *,
        n: int = 1,
        allowed: Tensor | None = None,
        beta: float | None = None,
        generator: torch.Generator | None = None,
    ) -> Tensor:
        """Draw ``(batch, n, length)`` labellings, at the layer's ``beta`` or another."""
        shared, beta = self._shared(emissions, mask), self._beta(beta)
        return _functions.sample(
            emissions,
            self.transitions,
            n,
            allowed=allowed,
            beta=beta,
            generator=generator,
            **shared,
        )

    def spans(
        self,
        emissions: Tensor,
        mask: Tensor | None = None,
        *,
        allowed: Tensor | None = None,
        beta: float | None = None,
    ) -> list[list[Span]]:
        """Each row's entities as ``(label, start, stop, confidence)``, as `spans` gives them."""
        shared, beta = self._shared(emissions, mask), self._beta(beta)
        return _functions.spans(
            emissions, self.transitions, self.classes, allowed=allowed, beta=beta, **shared
        )

    def _beta(self, beta: float | None) -> float:
        return self.beta if beta is None else beta

    def _shared(self, emissions: Tensor, mask: Tensor | None) -> _Shared:
        check_emissions(emissions)
        if emissions.shape[2] != len(self.classes):
            raise ValueError(
                f"emissions must have shape (batch, length, {len(self.classes)}), with a score for "
                f"each class; got {tuple(emissions.shape)}"
            )
        start, end = self.start_transitions, self.end_transitions
        return {"mask": mask, "start": start, "end": end, "forbidden": self.forbidden}
