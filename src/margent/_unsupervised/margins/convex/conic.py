"""The relaxation as a semidefinite programme over whole matrices, for SCS."""

import warnings
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse

from margent._native.types import Floats
from margent._unsupervised.margins.convex.bounds import Multipliers, conic_bound
from margent._unsupervised.margins.convex.problem import (
    AugmentedMarginals,
    Relaxed,
    RelaxedProblem,
    root_of,
)


class Relations(NamedTuple):
    """G and H, as arrays or as expressions. H is None if there are no edges."""

    nodes: Any
    edges: Any


class Solution(NamedTuple):
    """Where SCS stopped."""

    value: float
    n_iter: int
    converged: bool


class Labellings:
    """Variables for G and H, and the ``constraints`` that every balanced labelling meets."""

    def __init__(self, problem: RelaxedProblem, *, edges_psd: bool) -> None:
        n, k, heads = problem.n_nodes, problem.n_states, problem.heads
        same, matrix = _unit_diagonal(n)
        nodes, edges, sizes = matrix - 1 / k, None, cp.sum(matrix, axis=1) / n
        self._psd = nodes >> 0
        self._sizes = [sizes <= 1 / k + problem.balance, sizes >= 1 / k - problem.balance]
        self._same = [same >= 0] if k > 2 else []  # For two states it follows from G being psd.
        self._pairs, self._edges = [], []
        if len(heads) == 1:
            edges = cp.Constant(np.full((1, 1), (1 - 1 / k) ** 2))
        elif len(heads):
            (both, pairs), (first, second) = _unit_diagonal(len(heads)), problem.ends()
            indices = np.zeros((n, n), np.int64)
            indices[np.triu_indices(n, 1)] = np.arange(same.size)
            upper = np.triu_indices(len(heads), 1)
            p, q = (same[indices[np.ix_(end, end)][upper]] for end in (heads - 1, heads))
            self._pairs = [both >= 0, both <= p, both <= q, both >= p + q - 1]
            edges = pairs - (first @ matrix @ first.T + second @ matrix @ second.T) / k + 1 / k**2
            self._edges = [edges >> 0] if edges_psd else []
        self.relations = Relations(nodes, edges)
        self.constraints = [self._psd, *self._sizes, *self._same, *self._pairs, *self._edges]

    def solved(self) -> Relations:
        nodes, edges = self.relations
        return Relations(nodes.value, None if edges is None else edges.value)

    def multipliers(self, factor: float = 1.0) -> Multipliers:
        """Return the solver's multipliers, if it minimised ``factor`` times the objective."""
        return Multipliers(
            multiplier(self._psd).diagonal() / factor,
            (multiplier(self._sizes[0]) - multiplier(self._sizes[1])) / factor,
            multiplier(self._same[0]) / factor if self._same else None,
            multiplier(self._edges[0]) / factor if self._edges else None,
            np.array([multiplier(each) / factor for each in self._pairs]) if self._pairs else None,
        )


class Loss:
    """The loss-augmented maximum at these margins, as the dual of its linear programme."""

    def __init__(self, problem: RelaxedProblem, margins: Any, edge_margins: Any) -> None:
        c, slack = problem.c, cp.Variable(problem.n_nodes, nonneg=True)
        if edge_margins is None:
            self.value, self.constraints = cp.sum(slack), [slack >= 1 - c * margins]
            return
        left, right, both = (cp.Variable(len(problem.heads), nonneg=True) for _ in range(3))
        first, second = problem.ends()
        paid = slack + first.T @ (both - left) + second.T @ (both - right)
        gained = 1 - c * margins - c * (first + second).T @ edge_margins
        self.value = cp.sum(slack) + cp.sum(both)
        self.constraints = [paid >= gained, left + right - both >= c**2 * edge_margins]

    def marginals(self, factor: float) -> AugmentedMarginals:
        """Return the loss-augmented marginals, which are the multipliers of the constraints."""
        wrong, *edges = (multiplier(each) / factor for each in self.constraints)
        return AugmentedMarginals(wrong, edges[0] if edges else None)


class MarginValue:
    """An objective and constraints whose minimum is the max-margin value at G and H."""

    def __init__(self, problem: RelaxedProblem, relations: Relations) -> None:
        gram = cp.multiply(problem.gram(), relations.nodes)
        norm, margins, block = _reachable(gram, problem.l2)
        self.blocks, edge_margins = [block], None
        if relations.edges is not None:
            l2 = problem.l2 / problem.transition_weight
            more, edge_margins, block = _reachable(relations.edges, l2)
            norm, self.blocks = norm + more, [*self.blocks, block]
        self.loss = Loss(problem, margins, edge_margins)
        self.value = norm + self.loss.value
        self.constraints = self.blocks + self.loss.constraints


def dual_objective(
    problem: RelaxedProblem, relations: Relations, marginals: AugmentedMarginals
) -> Any:
    """Return the dual objective at fixed marginals: linear in G and H, and at most the value."""
    a, g = marginals.weights(problem)
    norm = cp.sum(cp.multiply(problem.gram() * np.outer(a, a), relations.nodes))
    if relations.edges is not None:
        norm += problem.transition_weight * cp.sum(cp.multiply(np.outer(g, g), relations.edges))
    return marginals.wrong.sum() - norm / (2 * problem.l2)


def solve_directly(problem: RelaxedProblem, tol: float, max_iter: int) -> Relaxed:
    labellings = Labellings(problem, edges_psd=False)
    margin = MarginValue(problem, labellings.relations)
    # The value shrinks with l2, and would fall below the solver's absolute tolerance.
    factor, held = 1 / min(problem.l2, 1.0), labellings.constraints + margin.constraints
    solution = minimise(factor * margin.value, held, tol, max_iter)
    marginals = margin.loss.marginals(factor).feasible(problem.heads)
    multipliers, (a, g) = labellings.multipliers(factor), marginals.weights(problem)
    # Each block's multiplier is the outer product of a or g, plus one for its matrix being psd.
    spare = [multiplier(block)[:-1, :-1] / factor for block in margin.blocks]
    excess = (spare[0].diagonal() - a**2 / (2 * problem.l2)) * problem.gram().diagonal()
    multipliers = multipliers._replace(diagonal=multipliers.diagonal + excess)
    if g is not None:
        outer = problem.transition_weight * np.outer(g, g) / (2 * problem.l2)
        multipliers = multipliers._replace(edges=spare[1] - outer)
    bound = conic_bound(problem, [marginals], np.ones(1), multipliers)
    rows = root_of(labellings.solved().nodes)
    return Relaxed(rows, solution.value / factor, bound, *solution[1:])


def solve_with_indicators(problem: RelaxedProblem, tol: float, max_iter: int) -> Relaxed:
    """Solve the form that also keeps label indicators Y, with M - Y Y' psd.

    It is convex and symmetric in the labels, so Y = 1/k is optimal, and the loss-augmented
    marginals are then uniform too. What is left is their dual value.
    """
    labellings, share = Labellings(problem, edges_psd=True), 1 / problem.c
    n, count = problem.n_nodes, len(problem.heads)
    marginals = AugmentedMarginals(np.full(n, share), np.full(count, share**2) if count else None)
    # Without the factor, a large l2 would leave the solver little to tell solutions apart by.
    factor = problem.l2 / n
    objective = factor * dual_objective(problem, labellings.relations, marginals)
    solution = minimise(objective, labellings.constraints, tol, max_iter)
    bound = conic_bound(problem, [marginals], np.ones(1), labellings.multipliers(factor))
    rows = root_of(labellings.solved().nodes)
    return Relaxed(rows, solution.value / factor, bound, *solution[1:])


def minimise(objective: Any, constraints: list[Any], tol: float, max_iter: int) -> Solution:
    """Run SCS, which leaves its answer in the variables and the constraints."""
    problem = cp.Problem(cp.Minimize(objective), constraints)
    options = {"eps_abs": tol, "eps_rel": tol, "max_iters": max_iter}
    data, chain, inverse = problem.get_problem_data(cp.SCS)
    raw = chain.solve_via_data(problem, data, solver_opts=options)
    report = raw["info"]
    if "interrupted" in report["status"]:  # SCS catches Ctrl-C itself.
        raise KeyboardInterrupt
    if not report["status"].startswith("solved"):
        raise ValueError(
            f"the semidefinite solver ended with {report['status']!r} after {report['iter']} "
            "iterations. Raise max_iter or l2, or use method='relabel'."
        )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        problem.unpack_results(raw, chain, inverse)
    value = float(problem.solution.opt_val)
    return Solution(value, int(report["iter"]), report["status"] == "solved")


def multiplier(constraint: Any) -> Floats:
    return np.nan_to_num(np.reshape(constraint.dual_value, constraint.shape))


def _unit_diagonal(side: int) -> tuple[Any, Any]:
    """Make a variable for each entry above the diagonal, and the symmetric matrix they fill."""
    rows, columns = np.triu_indices(side, 1)
    free, cells = cp.Variable(len(rows)), np.append(rows * side + columns, columns * side + rows)
    entries = (np.ones(len(cells)), (cells, np.tile(np.arange(len(rows)), 2)))
    spread = scipy.sparse.csc_matrix(entries, shape=(side * side, len(rows)))
    return free, cp.reshape(spread @ free, (side, side), order="F") + np.eye(side)


def _reachable(gram: Any, l2: float) -> tuple[Any, Any, Any]:
    """Return a penalty, the margins that weights of that penalty reach, and their Schur block."""
    side = gram.shape[0]
    margins, norm = cp.Variable((side, 1)), cp.Variable((1, 1))
    block = cp.bmat([[gram, margins], [margins.T, norm]])
    return l2 / 2 * cp.sum(norm), margins[:, 0], block >> 0
