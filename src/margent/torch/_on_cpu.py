"""Inference on CPU tensors, by the compiled kernels. `_on_device` documents the same names."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from margent._data.sparse_rows import offsets_of
from margent._inference import masked_chains
from margent._inference.lattice import Lattice
from margent._native.memory import require_memory
from margent._native.types import Bools, Floats
from margent.torch._rows import SKIPPED, ChainScores


def _array(tensor: Tensor, dtype: type | None = None) -> NDArray[Any]:
    return np.ascontiguousarray(tensor.numpy(force=True), dtype)


def _arrays(scores: ChainScores) -> tuple[masked_chains.Reals, Bools, Floats]:
    return _array(scores.emissions), _array(scores.active), _array(scores.table, np.float64)


def expectations(
    scores: ChainScores, labels: Tensor | None, costs: Tensor | None, beta: float
) -> tuple[Tensor, Tensor, Tensor]:
    values, by_node, by_table = masked_chains.expectations(
        *_arrays(scores),
        masked_chains.NO_LABELS if labels is None else _array(labels),
        masked_chains.NO_COSTS if costs is None else _array(costs),
        beta,
        torch.get_num_threads(),
    )
    return torch.from_numpy(values), torch.from_numpy(by_node), torch.from_numpy(by_table)


def best_paths(scores: ChainScores) -> tuple[Tensor, Tensor]:
    paths, values = masked_chains.best_paths(*_arrays(scores), SKIPPED, torch.get_num_threads())
    return torch.from_numpy(paths), torch.from_numpy(values)


def ranked_paths(scores: ChainScores, count: int) -> tuple[Tensor, Tensor]:
    emissions, active, table = _arrays(scores)
    require_memory(16 * count * (active.size + len(active)), f"{count:,} labellings", "Lower n.")
    paths = np.full((len(active), count, active.shape[1]), SKIPPED, np.int64)
    values = np.full((len(active), count), -math.inf)
    values[:, 0] = best_paths(scores)[1].numpy()
    if np.isfinite(values[:, 0]).all():
        nodes = emissions[active].astype(np.float64)
        lattice = Lattice.of(offsets_of(active.sum(axis=1)), nodes, table[:-2])
        ends = np.zeros((len(table), lattice.nodes.shape[1]))
        ends[-2:, : table.shape[1]] = table[-2:]
        for row, sweep in enumerate(lattice.with_barrier(ends).sweeps(math.inf)):
            for rank, (path, value) in enumerate(sweep.best_paths(count)):
                paths[row, rank, active[row]], values[row, rank] = path, value
    return torch.from_numpy(paths), torch.from_numpy(values)
