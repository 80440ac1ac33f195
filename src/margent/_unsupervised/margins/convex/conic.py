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

    def __init__(self, programme: RelaxedProblem, *, edges_psd: bool) -> None:
        n, k, heads = programme.n_nodes, programme.n_states, programme.heads
        same, matrix = _unit_diagonal(n)
        nodes, edges, sizes = matrix - 1 / k, None, cp.sum(matrix, axis=1) / n
        self._psd = nodes >> 0
        self._sizes = [sizes <= 1 / k + programme.balance, sizes >= 1 / k - programme.balance]
        self._same = [same >= 0] if k > 2 else []  # For two states it follows from G being psd.
        self._pairs, self._edges = [], []
        if len(heads) == 1:
            edges = cp.Constant(np.full((1, 1), (1 - 1 / k) ** 2))
        elif len(heads):
            (both, pairs), (first, second) = _unit_diagonal(len(heads)), programme.ends()
            places = np.zeros((n, n), np.int64)
            places[np.triu_indices(n, 1)] = np.arange(same.size)
            upper = np.triu_indices(len(heads), 1)
            p, q = (same[places[np.ix_(end, end)][upper]] for end in (heads - 1, heads))
            self._pairs = [both >= 0, both <= p, both <= q, both >= p + q - 1]
            edges = pairs - (first @ matrix @ first.T + second @ matrix @ second.T) / k + 1 / k**2
            self._edges = [edges >> 0] * edges_psd
        self.related = Relations(nodes, edges)
        self.constraints = [self._psd, *self._sizes, *self._same, *self._pairs, *self._edges]

    def found(self) -> Relations:
        nodes, edges = self.related
        return Relations(nodes.value, None if edges is None else edges.value)

    def prices(self, factor: float = 1.0) -> Multipliers:
        """The solver's multipliers, if it minimised ``factor`` times the objective."""
        return Multipliers(
            price(self._psd).diagonal() / factor,
            (price(self._sizes[0]) - price(self._sizes[1])) / factor,
            price(self._same[0]) / factor if self._same else None,
            price(self._edges[0]) / factor if self._edges else None,
            np.array([price(each) / factor for each in self._pairs]) if self._pairs else None,
        )


class Loss:
    """The most that a rival labelling gains against these margins, as the dual of its choice."""

    def __init__(self, programme: RelaxedProblem, margins: Any, edge_margins: Any) -> None:
        c, slack = programme.stretch, cp.Variable(programme.n_nodes, nonneg=True)
        if edge_margins is None:
            self.value, self.constraints = cp.sum(slack), [slack >= 1 - c * margins]
            return
        left, right, both = (cp.Variable(len(programme.heads), nonneg=True) for _ in range(3))
        first, second = programme.ends()
        paid = slack + first.T @ (both - left) + second.T @ (both - right)
        gained = 1 - c * margins - c * (first + second).T @ edge_margins
        self.value = cp.sum(slack) + cp.sum(both)
        self.constraints = [paid >= gained, left + right - both >= c**2 * edge_margins]

    def rival(self, factor: float) -> AugmentedMarginals:
        """The one that the solver's multipliers describe."""
        wrong, *edges = (price(each) / factor for each in self.constraints)
        return AugmentedMarginals(wrong, edges[0] if edges else None)


class MarginValue:
    """An objective and constraints whose minimum is the max-margin value at G and H."""

    def __init__(self, programme: RelaxedProblem, related: Relations) -> None:
        gram = cp.multiply(programme.gram(), related.nodes)
        norm, margins, block = _reachable(gram, programme.l2)
        self.blocks, edge_margins = [block], None
        if related.edges is not None:
            l2 = programme.l2 / programme.transition_weight
            more, edge_margins, block = _reachable(related.edges, l2)
            norm, self.blocks = norm + more, [*self.blocks, block]
        self.loss = Loss(programme, margins, edge_margins)
        self.value = norm + self.loss.value
        self.constraints = self.blocks + self.loss.constraints


def rival_value(programme: RelaxedProblem, related: Relations, rival: AugmentedMarginals) -> Any:
    """The dual objective for one rival, which is linear in G and H and never above the value."""
    a, g = rival.weights(programme)
    norm = cp.sum(cp.multiply(programme.gram() * np.outer(a, a), related.nodes))
    if related.edges is not None:
        norm += programme.transition_weight * cp.sum(cp.multiply(np.outer(g, g), related.edges))
    return rival.wrong.sum() - norm / (2 * programme.l2)


def solve_directly(programme: RelaxedProblem, tol: float, max_iter: int) -> Relaxed:
    labellings = Labellings(programme, edges_psd=False)
    margin = MarginValue(programme, labellings.related)
    # The value shrinks with l2, and would fall below the solver's absolute tolerance.
    factor, held = 1 / min(programme.l2, 1.0), labellings.constraints + margin.constraints
    solution = minimise(factor * margin.value, held, tol, max_iter)
    rival, prices = margin.loss.rival(factor).feasible(programme.heads), labellings.prices(factor)
    # Each block's multiplier is the rival's outer product, plus one for its matrix being psd.
    (a, g), spare = rival.weights(programme), [price(b)[:-1, :-1] / factor for b in margin.blocks]
    excess = (spare[0].diagonal() - a**2 / (2 * programme.l2)) * programme.gram().diagonal()
    prices = prices._replace(diagonal=prices.diagonal + excess)
    if g is not None:
        own = programme.transition_weight * np.outer(g, g) / (2 * programme.l2)
        prices = prices._replace(edges=spare[1] - own)
    bound = conic_bound(programme, [rival], np.ones(1), prices)
    return Relaxed(root_of(labellings.found().nodes), solution.value / factor, bound, *solution[1:])


def solve_with_indicators(programme: RelaxedProblem, tol: float, max_iter: int) -> Relaxed:
    """The form that also keeps label indicators Y, with M - Y Y' psd.

    It is convex and symmetric in the labels, so Y = 1/k is optimal, and the best rival is then
    uniform too. What is left is that one rival's value.
    """
    labellings, share = Labellings(programme, edges_psd=True), 1 / programme.stretch
    n, count = programme.n_nodes, len(programme.heads)
    rival = AugmentedMarginals(np.full(n, share), np.full(count, share**2) if count else None)
    # Without the factor, a large l2 would leave the solver little to tell solutions apart by.
    factor = programme.l2 / n
    objective = factor * rival_value(programme, labellings.related, rival)
    solution = minimise(objective, labellings.constraints, tol, max_iter)
    bound = conic_bound(programme, [rival], np.ones(1), labellings.prices(factor))
    return Relaxed(root_of(labellings.found().nodes), solution.value / factor, bound, *solution[1:])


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


def price(constraint: Any) -> Floats:
    return np.nan_to_num(np.reshape(constraint.dual_value, constraint.shape))


def _unit_diagonal(side: int) -> tuple[Any, Any]:
    """A variable for each entry above the diagonal, and the symmetric matrix that they fill."""
    rows, columns = np.triu_indices(side, 1)
    free, cells = cp.Variable(len(rows)), np.append(rows * side + columns, columns * side + rows)
    entries = (np.ones(len(cells)), (cells, np.tile(np.arange(len(rows)), 2)))
    spread = scipy.sparse.csc_matrix(entries, shape=(side * side, len(rows)))
    return free, cp.reshape(spread @ free, (side, side), order="F") + np.eye(side)


def _reachable(gram: Any, l2: float) -> tuple[Any, Any, Any]:
    """Margins that some weights give, and those weights' penalty, by a Schur complement."""
    side = gram.shape[0]
    margins, norm = cp.Variable((side, 1)), cp.Variable((1, 1))
    block = cp.bmat([[gram, margins], [margins.T, norm]])
    return l2 / 2 * cp.sum(norm), margins[:, 0], block >> 0
