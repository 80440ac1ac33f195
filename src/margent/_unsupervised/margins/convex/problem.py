"""The relaxation of "choose the labels whose max-margin model is best", as its solvers see it.

docs/relaxation.md derives it. Labels appear only through M[t, s], which is 1 where positions t
and s agree, and N[e, f], which is 1 where edges e and f have the same pair of labels. They enter as

    G = M - 1/k,    H = N - (Mp + Mq) / k + 1/k^2,

with Mp and Mq the entries of M at the edges' first and second ends.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from margent._native.types import Floats, Ints


class RelaxedProblem(NamedTuple):
    """The data of the relaxation. An edge joins each position in ``heads`` to the one before it."""

    features: Any  # An array; or for the low-rank solvers, a sparse matrix.
    heads: Ints
    n_states: int
    l2: float
    transition_weight: float
    balance: float

    @property
    def n_nodes(self) -> int:
        return int(self.features.shape[0])

    @property
    def c(self) -> float:
        """The constant c = k / (k - 1), the inverse of G's diagonal."""
        return self.n_states / (self.n_states - 1)

    def gram(self) -> Floats:
        return np.asarray(self.features @ self.features.T)

    def ends(self) -> tuple[Any, Any]:
        """Return matrices that pick each edge's first position, and its second."""
        identity = scipy.sparse.identity(self.n_nodes, format="csr")
        return identity[self.heads - 1], identity[self.heads]


class AugmentedMarginals(NamedTuple):
    """The probabilities that the loss-augmented labelling is wrong."""

    wrong: Any  # At each position.
    edge_wrong: Any  # At both ends of each edge. None if there are no edges.

    def weights(self, problem: RelaxedProblem) -> tuple[Any, Any]:
        """Return a and g of the dual value sum(wrong) - [a' (K * G) a + eta g' H g] / (2 l2)."""
        c, (first, second) = problem.c, problem.ends()
        if self.edge_wrong is None:
            return c * self.wrong, None
        return c * self.wrong, c * (first + second) @ self.wrong - c**2 * self.edge_wrong

    def feasible(self, heads: Ints) -> "AugmentedMarginals":
        """Clip away a solver's errors, so that these are the marginals of some distribution."""
        wrong = np.nan_to_num(self.wrong).clip(0, 1)
        if self.edge_wrong is None:
            return AugmentedMarginals(wrong, None)
        p, q = wrong[heads - 1], wrong[heads]
        least, most = np.maximum(p + q - 1, 0), np.minimum(p, q)
        return AugmentedMarginals(wrong, np.nan_to_num(self.edge_wrong).clip(least, most))


class Relaxed(NamedTuple):
    """The relaxed labels that a solver ends with: ``rows @ rows.T`` is G."""

    rows: Floats
    value: float  # The relaxation's objective there.
    lower_bound: float | None
    n_iter: int
    converged: bool


def root_of(matrix: Floats) -> Floats:
    """Return R with R R' = the matrix less its negative eigenvalues, the longest column first."""
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors * np.sqrt(values.clip(0)))[:, ::-1]
