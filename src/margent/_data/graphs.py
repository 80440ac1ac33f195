"""A sample that is a graph."""

import dataclasses
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from margent._data.checks import check_integer, describe
from margent._data.public import public
from margent._data.types import Matrix, Sparse
from margent._native.types import Ints


@public
@dataclasses.dataclass(frozen=True, eq=False)
class Graph:
    """One sample for a `GraphTagger`, which checks it.

    Parameters
    ----------
    nodes : array, sparse matrix or data frame of shape (n_nodes, n_features)
        Or a feature dict or attribute list for each node.
    edges : array-like of shape (n_edges, 2)
        Pairs of node numbers, from 0. An edge that is listed twice counts twice.
    edge_features : array or sparse matrix of shape (n_edges, n_edge_features), optional
    """

    nodes: Iterable[object] | Sparse
    edges: ArrayLike | Iterable[Iterable[int]]
    edge_features: Matrix | None = None


def grid_edges(rows: int, columns: int, neighbours: Literal[4, 8] = 4) -> Ints:
    """Give the edges of a grid whose nodes are numbered row by row.

    Parameters
    ----------
    rows, columns : int
    neighbours : {4, 8}, default=4

    Returns
    -------
    ndarray of shape (n_edges, 2)
        All the edges that go right, then those that go down; and with 8 neighbours, those that go
        down and right, then down and left.

    Examples
    --------
    >>> grid_edges(2, 2).tolist()
    [[0, 1], [2, 3], [0, 2], [1, 3]]
    """
    shape = (check_integer("rows", rows), check_integer("columns", columns))
    if check_integer("neighbours", neighbours) not in (4, 8):
        raise ValueError(f"neighbours must be 4 or 8; got {neighbours}")
    grid = np.arange(shape[0] * shape[1]).reshape(shape)
    pairs = [(grid[:, :-1], grid[:, 1:]), (grid[:-1], grid[1:])]
    pairs += [(grid[:-1, :-1], grid[1:, 1:]), (grid[:-1, 1:], grid[1:, :-1])]
    return np.vstack([np.column_stack([a.ravel(), b.ravel()]) for a, b in pairs[: neighbours // 2]])


def checked_edges(edges: Any, n_nodes: int, place: str) -> Ints:
    try:
        array = np.asarray(edges if hasattr(edges, "__array__") else list(edges))
    except (TypeError, ValueError):
        array = np.array(None)
    if array.ndim and not array.size:
        return np.empty((0, 2), np.int64)
    if array.ndim != 2 or array.shape[1] != 2:
        hint = ". Pass its transpose, edges.T." if array.ndim == 2 and len(array) == 2 else ""
        raise ValueError(
            f"{place}: edges must have the shape (n_edges, 2); got {describe(edges)}{hint}"
        )
    if array.dtype.kind not in "iuf" or (array != array.round()).any():
        raise TypeError(f"{place}: edges must hold whole node numbers; got {array.dtype} values")
    if len(outside := np.flatnonzero(((array < 0) | (array >= n_nodes)).any(axis=1))):
        e = outside[0]
        raise ValueError(
            f"{place}, edge {e}: {array[e].tolist()} is out of range, since the {n_nodes} nodes "
            "are numbered from 0"
        )
    if len(loops := np.flatnonzero(array[:, 0] == array[:, 1])):
        e = loops[0]
        raise ValueError(f"{place}, edge {e}: {array[e].tolist()} is a self-loop")
    return np.ascontiguousarray(array, np.int64)
