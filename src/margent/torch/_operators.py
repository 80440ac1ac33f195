"""The custom operators, which `torch.compile` sees as single steps with known shapes.

Whatever looks at the values in a tensor is inside one, errors included. Each takes the emissions,
the table of `ChainScores`, and a mask.
"""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn, TypeVar, cast

import torch
from torch import Tensor

from margent.torch import _checks, _on_cpu, _on_device
from margent.torch._log_sums import LogSweep
from margent.torch._rows import SKIPPED, ChainScores, Rows, precision

F = TypeVar("F", bound=Callable[..., Any])

is_tracing: Callable[[], bool] = torch.jit.is_tracing  # type: ignore[attr-defined, unused-ignore]

USE_KERNELS = True  # Tests and benchmarks turn it off, to run the other devices' path on the CPU.


def operator(shapes: Callable[..., Any], name: str = "") -> Callable[[F], F]:
    """Register a function as ``torch.ops.margent.NAME``. ``shapes`` makes empty results for it.

    `torch.library.custom_op` would import the compiler, and add to the time of every call.
    """

    def register(function: F) -> F:
        op_name = name or function.__name__
        torch.library.define(
            f"margent::{op_name}", torch.library.infer_schema(function, mutates_args=())
        )
        torch.library.impl(f"margent::{op_name}", "default", function)
        torch.library.register_fake(f"margent::{op_name}", shapes)
        return cast(F, getattr(torch.ops.margent, op_name).default)

    return register


def scores_of(emissions: Tensor, table: Tensor, mask: Tensor) -> ChainScores:
    return ChainScores(emissions, table, _checks.active_positions(mask))


def _backend(emissions: Tensor) -> ModuleType:
    """Choose the backend. The kernels also take a batch of no positions, from any device."""
    return _on_cpu if (USE_KERNELS and emissions.is_cpu) or not emissions.numel() else _on_device


def _loss_shapes(emissions: Tensor, table: Tensor, *_: Any) -> tuple[Tensor, Tensor, Tensor]:
    batch, new = emissions.shape[0], emissions.new_empty
    return new(batch), new(emissions.shape), new(batch, *table.shape)


def _losses(
    emissions: Tensor,
    table: Tensor,
    mask: Tensor,
    labels: Tensor | None,
    costs: Tensor | None,
    beta: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """Compute each row's loss, or its log-partition without labels, and its two gradients."""
    scores = scores_of(emissions, table, mask)
    if costs is not None:
        _checks.check_costs(costs)
    if labels is None:
        values, by_node, by_table = _backend(emissions).expectations(scores, None, None, beta)
    else:
        compute = _set_losses if labels.dim() == 3 else _label_losses
        values, by_node, by_table = compute(scores, labels, costs, beta)
    if by_node.dtype != emissions.dtype or not emissions.is_cpu:
        by_node, by_table = by_node.to(emissions), by_table.to(emissions)
    return values.to(emissions), by_node, by_table


def _label_losses(
    scores: ChainScores, labels: Tensor, costs: Tensor | None, beta: float
) -> list[Tensor]:
    emissions, table, active = scores
    if not _checks.all_in_range(labels, table.shape[1]):
        scores = ChainScores(emissions, table, active & (labels != SKIPPED))
        _checks.check_range(labels, scores.active, table.shape[1], f", or {SKIPPED} to be skipped")
    results = list(_backend(emissions).expectations(scores, labels, costs, beta))
    if not _checks.all_finite(results[0]):
        _checks.require_legal(scores, labels)
    return results


def _set_losses(
    scores: ChainScores, sets: Tensor, costs: Tensor | None, beta: float
) -> list[Tensor]:
    """Compute A(emissions + cost) - A(emissions + clamp), with the least cost over each set."""
    expectations = _backend(scores.emissions).expectations
    nodes = scores.emissions.to(precision(sets.device))
    # Adding the clamp, and not filling it in, keeps a NaN that it would hide.
    clamped = scores._replace(emissions=nodes + sets.to(nodes.dtype).log())
    clamped_terms = expectations(clamped, None, None, beta)
    if not _checks.all_finite(clamped_terms[0]):
        _checks.require_labelling(clamped, "the label sets and the constraints leave no labelling")
    if costs is not None:
        least = torch.full_like(nodes, math.inf)
        for members, row in zip(sets[..., None].unbind(2), costs, strict=True):
            least = torch.where(members, torch.minimum(least, row), least)
        nodes = nodes + least
    free_terms = expectations(scores._replace(emissions=nodes), None, None, beta)
    return [a - b for a, b in zip(free_terms, clamped_terms, strict=True)]


def _no_second_derivative(*_: Any) -> NoReturn:
    raise NotImplementedError("margent's losses and marginals can be differentiated only once")


def _keep_gradients(ctx: Any, inputs: Any, output: tuple[Tensor, ...]) -> None:
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*output[1:])


def _losses_backward(ctx: Any, outer: Tensor | None, *second: Tensor | None) -> Any:
    if any(gradient is not None for gradient in second):
        _no_second_derivative()
    if outer is None:
        return (None,) * 6
    (by_node, by_table), weights = ctx.saved_tensors, outer.view(outer.shape[0], 1, 1)
    return weights * by_node, (weights * by_table).sum(0), None, None, None, None


_traced_losses = operator(_loss_shapes, "losses")(_losses)
torch.library.register_autograd("margent::losses", _losses_backward, setup_context=_keep_gradients)
_plain_losses = operator(_loss_shapes, "plain_losses")(_losses)


class _EagerLosses(torch.autograd.Function):
    """The eager loss, without `register_autograd`'s layers, which cost as much as a small batch."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> tuple[Tensor, Tensor, Tensor]:
        output = _plain_losses(*inputs)
        _keep_gradients(ctx, inputs, output)
        return output

    backward = staticmethod(_losses_backward)


def losses(
    emissions: Tensor,
    table: Tensor,
    mask: Tensor,
    labels: Tensor | None,
    costs: Tensor | None,
    beta: float,
) -> Tensor:
    recorded = torch.compiler.is_compiling() or is_tracing()
    run = _traced_losses if recorded else _EagerLosses.apply
    return run(emissions, table, mask, labels, costs, beta)[0]


@operator(lambda emissions, *_: emissions.new_empty(emissions.shape))
def marginals(emissions: Tensor, table: Tensor, mask: Tensor, beta: float) -> Tensor:
    scores = scores_of(emissions, table, mask)
    values, by_node, _ = _backend(emissions).expectations(scores, None, None, beta)
    if not _checks.all_finite(values):
        _checks.require_labelling(scores)
    return cast(Tensor, by_node.to(emissions).clamp_(max=1.0))


@operator(lambda emissions, table, *_: tuple(x.new_empty(x.shape) for x in (emissions, table)))
def marginals_gradient(
    emissions: Tensor, table: Tensor, mask: Tensor, beta: float, outer: Tensor
) -> tuple[Tensor, Tensor]:
    if not emissions.numel():
        return emissions.new_zeros(emissions.shape), table.new_zeros(table.shape)
    rows = Rows.of(scores_of(emissions, table, mask))
    outer = rows.by_step(outer).to(rows.nodes)
    by_node, by_table = rows.gradients(*LogSweep.of(rows, beta).covariances(outer))
    return by_node.to(emissions), by_table.sum(0).to(table)


def _keep_inputs(ctx: Any, inputs: Any, output: Tensor) -> None:
    *tensors, ctx.beta = inputs
    ctx.save_for_backward(*tensors)


def _marginals_backward(ctx: Any, outer: Tensor) -> Any:
    emissions, table, mask = ctx.saved_tensors
    return *marginals_gradient(emissions, table, mask, ctx.beta, outer), None, None


torch.library.register_autograd(
    "margent::marginals", _marginals_backward, setup_context=_keep_inputs
)
torch.library.register_autograd("margent::marginals_gradient", _no_second_derivative)


def _labels_shape(emissions: Tensor, *counts: int) -> Tensor:
    return emissions.new_empty(emissions.shape[0], *counts, emissions.shape[1], dtype=torch.int64)


@operator(lambda emissions, *_: _labels_shape(emissions))
def best_paths(emissions: Tensor, table: Tensor, mask: Tensor) -> Tensor:
    if not emissions.numel():
        return _labels_shape(emissions)
    scores = scores_of(emissions, table, mask)
    paths, values = _backend(emissions).best_paths(scores)
    if not _checks.all_finite(values):
        _checks.require_decodable(scores)
    return cast(Tensor, paths)


@operator(lambda e, _, __, count: (_labels_shape(e, count), e.new_empty(e.shape[0], count)))
def ranked_paths(
    emissions: Tensor, table: Tensor, mask: Tensor, count: int
) -> tuple[Tensor, Tensor]:
    scores = scores_of(emissions, table, mask)
    paths, values = _backend(emissions).ranked_paths(scores, count)
    if not _checks.all_finite(values[:, 0]):
        _checks.require_decodable(scores)
    return paths.to(emissions.device), values.to(emissions)


@operator(lambda emissions, *rest: _labels_shape(emissions, rest[-1].shape[2]))
def drawn_paths(
    emissions: Tensor, table: Tensor, mask: Tensor, beta: float, uniform: Tensor
) -> Tensor:
    """Sample labellings, given ``(length, batch, count)`` uniform numbers in [0, 1)."""
    if not emissions.numel():
        return _labels_shape(emissions, uniform.shape[2])
    scores = scores_of(emissions, table, mask)
    sweep = LogSweep.of(Rows.of(scores), beta)
    if not _checks.all_finite(sweep.values):
        _checks.require_decodable(scores)
    return sweep.rows.labels(sweep.draw(uniform))
