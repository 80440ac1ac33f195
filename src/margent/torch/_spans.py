"""The spans of the best labellings, and their probabilities."""

import math

import numpy as np
import torch
from torch import Tensor

from margent._data.spans import Span
from margent._data.types import Label
from margent._models.chain import unconstrained
from margent._models.chain_details import runs, span_rules
from margent.torch import _operators
from margent.torch._log_sums import LogSweep
from margent.torch._rows import Rows


def find_spans(
    scores: tuple[Tensor, Tensor, Tensor],
    classes: list[Label],
    forbidden: Tensor | None,
    beta: float,
) -> list[list[Span]]:
    """Find each row's spans from `operands`. The constraints say whether bare letters are tags."""
    labels = _operators.best_paths(*scores)
    if not labels.numel():
        return [[] for _ in labels]
    pairs = unconstrained(len(classes)) if forbidden is None else forbidden.numpy(force=True)
    kinds, joins = span_rules(classes, pairs)
    rows = Rows.of(_operators.scores_of(*scores))
    states, probabilities = rows.by_step(labels[..., None])[..., 0].clamp(min=0), None
    if beta < math.inf:
        kind_ids = states.new_tensor([kinds.index(kind) for kind in kinds])
        joined = torch.as_tensor(joins, device=states.device)
        probabilities = (
            LogSweep.of(rows, beta).span_probabilities(states, kind_ids, joined).T.tolist()
        )

    spans, lengths = [], rows.live.sum(0).tolist()
    for n, (path, positions) in enumerate(
        zip(states.T.tolist(), rows.positions.T.tolist(), strict=True)
    ):
        row_spans = runs(np.array(path[: lengths[n]], np.int64), kinds, joins)
        spans.append(
            [
                Span(
                    kind,
                    positions[a],
                    positions[b - 1] + 1,
                    probabilities[n][a] if probabilities else None,
                )
                for kind, a, b, _ in row_spans
            ]
        )
    return spans
