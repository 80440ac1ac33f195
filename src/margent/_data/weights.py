"""A model's weights by meaning, not by place in memory."""

from typing import NamedTuple

from margent._data.sparse import SparseRows
from margent._native.types import Floats


class Weights(NamedTuple):
    """The weights of node features, intercepts and transitions."""

    dense: Floats  # (n_dense, n_states)
    sparse: SparseRows  # For each sparse feature, the states with a non-zero weight.
    intercepts: Floats  # (3, n_states): at every node, at the first, and at the last.
    transitions: Floats  # (from, to), or (0, 0) if the structure has no edges.
