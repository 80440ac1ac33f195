"""Forward-backward in scaled products, in tensor operations: fast, with a bound on its error.

With p and E the exponentiated nodes and pairs, each shifted to a maximum of 1,

    forward[t] = (forward[t - 1] E) * p[t],    backward[t] = (E backward[t + 1]) * p[t].

The two run as one batch, the second on reversed rows, so a step is two operations.

Every factor below `_FLOOR` is raised to it, zeros included, so no message can underflow and the
result is exact for the raised factors. That differs from the true result by at most the probability
that a labelling uses a raised factor, which the marginals bound. If that is not lost in rounding,
the row is not trusted.
"""

import math

import torch
from torch import Tensor

from margent.torch._rows import Rows

# A step shrinks a message's sum by at most the floor, and an entry is at least the sum before times
# its square. So with these steps between rescalings, every product is a normal double.
_FLOOR = 1e-50
_RESCALE_EVERY = 4
_MAX_ERROR = 1e-17


def _factors(scores: Tensor, top: Tensor, beta: float) -> tuple[Tensor, Tensor]:
    """Return exp(beta (scores - top)), floored, and which entries were raised to the floor."""
    powers = (scores - top).mul_(beta)
    raised = powers < math.log(_FLOOR)
    return powers.clamp_(min=math.log(_FLOOR)).exp_(), raised


def _normalise(rows: Tensor) -> Tensor:
    return rows.div_(rows.sum(-1, keepdim=True))


def scaled_marginals(rows: Rows, beta: float) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Compute the values, the marginals of steps and of pairs, and which rows can be trusted."""
    live, tops, top = rows.live[..., None], rows.nodes.amax(2, keepdim=True), rows.pairs.amax()
    local, raised = _factors(rows.nodes, tops, beta)
    table, raised_pairs = _factors(rows.pairs, top, beta)

    # Counting the live steps from each one on gives the step that mirrors it.
    mirror = (live.flip(0).cumsum(0).flip(0) - 1).clamp_(min=0).expand_as(local)
    messages, tables = (
        torch.stack([local, local.gather(0, mirror)], 1),
        torch.stack([table, table.T]),
    )
    steps = messages.unbind()
    for t in range(1, len(steps)):
        steps[t].mul_(torch.bmm(steps[t - 1], tables))
        if t % _RESCALE_EVERY == 0:
            _normalise(steps[t])
    forward, backward = _normalise(messages).unbind(1)

    arriving = torch.cat([torch.ones_like(forward[:1]), forward[:-1] @ table])
    logs = (arriving * local).sum(2, keepdim=True).log_().div_(beta).add_(tops)
    logs[1:] += top
    values = torch.where(live, logs, 0.0).sum((0, 2))

    by_step = _normalise(backward.gather(0, mirror).mul_(arriving)).mul_(live)
    onward = (by_step / arriving)[1:].transpose(0, 1)
    by_pair = torch.bmm(forward[:-1].permute(1, 2, 0), onward).mul_(table)
    error = (by_step * raised).sum((0, 2)) + (by_pair * raised_pairs).sum((1, 2))
    by_step.masked_fill_(raised, 0.0)
    return values, by_step, by_pair.masked_fill_(raised_pairs, 0.0), error < _MAX_ERROR
