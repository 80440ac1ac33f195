"""Parameters that are built on the meta device, and start at zero when they leave it.

transformers' ``from_pretrained`` and PyTorch's ``to_empty`` give such a parameter its memory with
``torch.empty_like``. The first then fills only the kinds of layer that it knows.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn


class _Unfilled(nn.Parameter):
    """A parameter with no memory yet, for which ``torch.empty_like`` gives zeros."""

    def __new__(cls, data: torch.Tensor, requires_grad: bool = True) -> Any:
        # Loaders wrap the real values in the old parameter's class.
        if not data.is_meta:
            return nn.Parameter(data, requires_grad)
        return super().__new__(cls, data, requires_grad)

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        function = torch.zeros_like if function is torch.empty_like else function
        return nn.Parameter.__torch_function__(function, types, args, kwargs or {})


def start_at_zero_off_meta(layer: nn.Module) -> None:
    """Make the layer's meta parameters start at zero, unless a checkpoint has values for them."""
    for name, parameter in list(layer.named_parameters(recurse=False)):
        if parameter.is_meta:
            setattr(layer, name, _Unfilled(parameter))
