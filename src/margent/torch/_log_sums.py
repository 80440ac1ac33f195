"""Chain recursions on scores, in tensor operations, which never underflow.

    forward[t, j] = nodes[t, j] + softmax over i of (forward[t - 1, i] + pairs[i, j])

where softmax is (1 / beta) log sum exp(beta .), or the maximum at ``beta = inf``. Read backwards,
the forward scores are a Markov chain, so everything after them handles probabilities alone.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from margent.torch._rows import Rows


def _weights(scores: Tensor, dim: int, beta: float) -> tuple[Tensor, Tensor]:
    """Return exp(beta (scores - top)), which is 0 where both are -inf, and the maximum ``top``."""
    top = scores.amax(dim, keepdim=True)
    return (scores - top.clamp(min=torch.finfo(top.dtype).min)).mul_(beta).exp_(), top


def _probabilities(scores: Tensor, dim: int, beta: float) -> Tensor:
    """Return probabilities in proportion to exp(beta scores), or zeros if every score is -inf."""
    weights = _weights(scores, dim, beta)[0]
    return weights.div_(weights.sum(dim, keepdim=True).clamp_(min=1.0))


def _soft_max(scores: Tensor, dim: int, beta: float) -> Tensor:
    if beta == math.inf:
        return scores.amax(dim)
    weights, top = _weights(scores, dim, beta)
    return weights.sum(dim).log_().div_(beta).add_(top.squeeze(dim))


class LogSweep(NamedTuple):
    """The forward scores of a batch of chains, and the inference that follows from them."""

    rows: Rows
    beta: float
    forward: Tensor  # (length, batch, n_classes), each row shifted to a maximum of 0.
    values: Tensor  # (batch,): the tempered maximum; NaN if the row has a score of NaN or +inf.

    @classmethod
    def of(cls, rows: Rows, beta: float) -> "LogSweep":
        forward, lowest = rows.nodes.clone(), torch.finfo(rows.nodes.dtype).min
        shifts, before = [], None
        for row in forward.unbind():
            if before is not None:
                row += _soft_max(before.unsqueeze(2) + rows.pairs, 1, beta)
            shifts.append(row.amax(1, keepdim=True))
            before = row.sub_(shifts[-1].clamp(min=lowest))
        values = torch.where(rows.live, torch.stack(shifts)[..., 0], 0.0).sum(0)
        values += torch.where(rows.last, _soft_max(forward, 2, beta), 0.0).sum(0)
        # What follows a row's end is no part of it, and may be NaN if the row is empty.
        forward.masked_fill_(~rows.live[..., None], -math.inf)
        return cls(rows, beta, forward, values.masked_fill_(rows.invalid(), math.nan))

    def predecessors(self, t: int) -> Tensor:
        """Return the probability ``[row, i, j]`` of state i at t - 1, given state j at t."""
        return _probabilities(self.forward[t - 1, :, :, None] + self.rows.pairs, 1, self.beta)

    def marginals(self) -> tuple[Tensor, Tensor]:
        """Compute each step's marginals and each row's expected pair counts, at a finite beta."""
        by_step = _probabilities(self.forward, 2, self.beta) * self.rows.last[..., None]
        _, batch, n_classes = by_step.shape
        by_pair = by_step.new_zeros(batch, n_classes, n_classes)
        for t in range(len(by_step) - 1, 0, -1):
            edge = self.predecessors(t).mul_(by_step[t, :, None])
            by_pair += edge
            by_step[t - 1] += edge.sum(2)
        return by_step, by_pair

    def trace(self, count: int, choose: Callable[[Tensor, int], Tensor]) -> Tensor:
        """Choose ``(length, batch, count)`` states, from the last step to the first.

        ``choose`` takes a step's ``(batch, count, n_classes)`` scores, given the later states.
        """
        # A row's last step is followed by an extra state, into which every score is 0.
        n_classes, steps = len(self.rows.pairs), self.forward[:, :, None].unbind()
        into = torch.cat([self.rows.pairs.T, self.rows.pairs.new_zeros(1, n_classes)])
        ended = (~self.rows.live[..., None]).unbind()
        states = [choose(steps[-1].expand(-1, count, -1), len(steps) - 1)]
        for t in range(len(steps) - 2, -1, -1):
            onward = torch.embedding(into, states[-1].masked_fill(ended[t + 1], n_classes))
            states.append(choose(onward.add_(steps[t]), t))
        return torch.stack(states[::-1])

    def best(self) -> Tensor:
        """Return the best states at ``beta = inf``. Ties go to the lowest, last step first."""
        return self.trace(1, lambda scores, _: scores.argmax(2))

    def draw(self, uniform: Tensor) -> Tensor:
        """Sample states, given ``(length, batch, count)`` uniform numbers in [0, 1)."""

        def choose(scores: Tensor, t: int) -> Tensor:
            weights = _weights(scores, 2, self.beta)[0]
            totals = weights.cumsum(2)
            # A parallel sum may round unevenly, so a weight of 0 is ruled out explicitly.
            reached = (totals >= uniform[t, ..., None] * totals[..., -1:]) & (weights > 0)
            return torch.where(reached, 2.0, weights).argmax(2)

        return self.trace(uniform.shape[2], choose)

    def covariances(self, outer: Tensor) -> tuple[Tensor, Tensor]:
        """Compute the gradients of f = sum(outer * marginals) by the nodes and each row's pairs.

        They are beta times the covariances of f's terms with each state and pair. ``past`` is the
        expected sum of the terms up to a step given its state, less f; ``future`` is that of the
        later terms, times the state's marginal.
        """
        marginals = self.marginals()[0]
        outer = torch.where(self.rows.live[..., None], outer, 0.0)
        # Each step's terms are centred, so that sums along a long chain do not cancel.
        outer -= (outer * marginals).sum(2, keepdim=True)
        past, future = outer.clone(), torch.zeros_like(outer)
        by_pair = outer.new_zeros(outer.shape[1], *self.rows.pairs.shape)
        for t in range(1, len(past)):
            past[t] += (self.predecessors(t) * past[t - 1, :, :, None]).sum(1)
        for t in range(len(past) - 1, 0, -1):
            back = self.predecessors(t)
            onward = back * (future[t] + marginals[t] * outer[t])[:, None]
            future[t - 1] = onward.sum(2)
            by_pair += onward + back * marginals[t, :, None] * past[t - 1, :, :, None]
        return self.beta * (marginals * past + future), self.beta * by_pair

    def span_probabilities(self, states: Tensor, kinds: Tensor, joins: Tensor) -> Tensor:
        """Compute the probability of each span of ``(length, batch)`` states, at its first step.

        ``kinds`` numbers each state's kind of span, and ``joins[i, j]`` says that state j continues
        the span of state i. ``inside`` is a state's joint probability with the rest of its span.
        """
        marginals, members = self.marginals()[0], kinds == kinds[states][..., None]
        continues = joins[states[:-1], states[1:]] & self.rows.live[1:]
        inside, probabilities = marginals[-1] * members[-1], torch.empty_like(marginals[..., 0])
        for t in range(len(states) - 1, 0, -1):
            back = self.predecessors(t)
            breaks = back * ~joins
            probabilities[t] = (breaks * inside[:, None]).sum((1, 2))
            longer = (back * joins * inside[:, None]).sum(2)
            ended = (breaks * marginals[t, :, None]).sum(2)
            ended = torch.where(self.rows.last[t - 1, :, None], marginals[t - 1], ended)
            inside = torch.where(continues[t - 1, :, None], longer, ended) * members[t - 1]
        probabilities[0] = inside.sum(1)
        return probabilities.clamp_(max=1.0)
