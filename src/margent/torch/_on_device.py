"""Inference in tensor operations, for devices other than the CPU. `_on_cpu` has the same names."""

import math

import torch
from torch import Tensor

from margent.torch._log_sums import LogSweep
from margent.torch._rows import SKIPPED, ChainScores, Rows
from margent.torch._scaled_sums import scaled_marginals


def expectations(
    scores: ChainScores, labels: Tensor | None, costs: Tensor | None, beta: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Compute each row's tempered maximum, and its gradients by the emissions and by the table.

    With ``labels``, their ``costs`` are added first, and their score is then subtracted.
    """
    rows = Rows.of(scores)
    if labels is None:
        values, by_step, by_pair = _infer(rows, beta)
    else:
        states = rows.by_step(labels[..., None]).mul_(rows.live[..., None])
        nodes = rows.nodes if costs is None else rows.nodes + costs[states[..., 0]]
        values, by_step, by_pair = _infer(rows._replace(nodes=nodes), beta)
        terms = rows.nodes.gather(2, states)[..., 0]
        terms[1:] += rows.pairs.take(_tally(rows, states, -1.0, by_step, by_pair))
        values -= torch.where(rows.live, terms, 0.0).sum(0)
    return values, *rows.gradients(by_step, by_pair)


def best_paths(scores: ChainScores) -> tuple[Tensor, Tensor]:
    """Return each row's best labelling, and its score."""
    sweep = LogSweep.of(Rows.of(scores), math.inf)
    return sweep.rows.labels(sweep.best())[:, 0], sweep.values


def ranked_paths(scores: ChainScores, count: int) -> tuple[Tensor, Tensor]:
    """Return each row's best labellings and scores, by keeping ``count`` for every state."""
    rows = Rows.of(scores)
    _, batch, n_classes = rows.nodes.shape
    kept = rows.nodes.new_full((batch, n_classes, count), -math.inf)
    kept[:, :, 0] = rows.nodes[0]
    # An empty row has one labelling.
    kept[:, 1:].masked_fill_(~rows.live[0, :, None, None], -math.inf)
    into, pointers = rows.pairs.T.repeat_interleave(count, 1), []
    for nodes, live in zip(rows.nodes[1:], rows.live[1:], strict=True):
        longer, pointer = (kept.view(batch, 1, -1) + into).topk(count)
        kept = torch.where(live[:, None, None], longer + nodes[..., None], kept)
        pointers.append(pointer.view(batch, -1))
    values, entry = kept.view(batch, -1).topk(count)
    entries = [entry]
    for t in range(len(pointers), 0, -1):
        entry = torch.where(rows.live[t, :, None], pointers[t - 1].gather(1, entry), entry)
        entries.append(entry)
    paths = rows.labels(torch.stack(entries[::-1]) // count)
    paths.masked_fill_((values == -math.inf)[..., None], SKIPPED)
    return paths, values.masked_fill_(rows.invalid()[:, None], math.nan)


def _infer(rows: Rows, beta: float) -> tuple[Tensor, Tensor, Tensor]:
    if beta == math.inf or rows.nodes.dtype != torch.float64:
        return _infer_in_logs(rows, beta)
    values, by_step, by_pair, trusted = scaled_marginals(rows, beta)
    if not trusted.all():
        (retry,) = torch.where(~trusted)
        values[retry], by_step[:, retry], by_pair[retry] = _infer_in_logs(rows.take(retry), beta)
    return values, by_step, by_pair


def _infer_in_logs(rows: Rows, beta: float) -> tuple[Tensor, Tensor, Tensor]:
    sweep = LogSweep.of(rows, beta)
    if beta < math.inf:
        by_step, by_pair = sweep.marginals()
    else:
        by_step = torch.zeros_like(rows.nodes)
        by_pair = by_step.new_zeros(len(sweep.values), *rows.pairs.shape)
        _tally(rows, sweep.best(), 1.0, by_step, by_pair)
    invalid = sweep.values.isnan()
    by_step.masked_fill_(invalid[:, None], math.nan).masked_fill_(~rows.live[..., None], 0.0)
    by_pair.masked_fill_(invalid[:, None, None], math.nan)
    return sweep.values, by_step, by_pair.masked_fill_(~rows.live[0, :, None, None], 0.0)


def _tally(rows: Rows, states: Tensor, sign: float, by_step: Tensor, by_pair: Tensor) -> Tensor:
    """Add the counts of ``(length, batch, 1)`` states, and return the cells of their pairs."""
    weights = rows.live.to(by_step.dtype).mul_(sign)
    by_step.scatter_add_(2, states, weights[..., None])
    cells = states[1:, :, 0].add(states[:-1, :, 0], alpha=len(rows.pairs))
    # Whole numbers are summed apart, so the order of a device's additions cannot matter.
    counts = torch.zeros_like(by_pair)
    counts.view(len(counts), -1).scatter_add_(1, cells.T, weights[1:].T)
    by_pair += counts
    return cells
