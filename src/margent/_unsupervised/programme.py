"""The semidefinite relaxation of "choose the labels whose max-margin model is best".

docs/unsupervised.md derives it. Labels appear only through M[t, s], which is 1 where positions t
and s agree, and N[e, f], which is 1 where edges e and f have the same pair of labels. They enter as

    G = M - 1/k,    H = N - (Mp + Mq) / k + 1/k^2,

with Mp and Mq the entries of M at the edges' first and second ends.
"""

import warnings
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse

from margent._native.types import Floats, Ints


class Programme(NamedTuple):
    """An edge joins each position in ``after`` to the one before it."""

    gram: Floats
    after: Ints
    n_states: int
    l2: float
    transition_weight: float
    balance: float

    @property
    def stretch(self) -> float:
        return self.n_states / (self.n_states - 1)

    def ends(self) -> tuple[Any, Any]:
        """Matrices that pick each edge's first position, and its second."""
        identity = scipy.sparse.identity(len(self.gram), format="csr")
        return identity[self.after - 1], identity[self.after]


class Relations(NamedTuple):
    """G and H, as arrays or as expressions. H is None if there are no edges."""

    nodes: Any
    edges: Any

    def value(self) -> "Relations":
        return Relations(self.nodes.value, None if self.edges is None else self.edges.value)


class Outcome(NamedTuple):
    """``bound`` is None unless the solver met its tolerance."""

    value: float
    bound: float | None
    n_iter: int


class Relaxed(NamedTuple):
    """The G that a convex method ends with."""

    nodes: Floats
    lower_bound: float | None
    n_iter: int
    converged: bool


def relations(programme: Programme, *, edges_psd: bool) -> tuple[Relations, list[Any]]:
    """Variables, and the constraints that every balanced labelling meets."""
    n, k, after = len(programme.gram), programme.n_states, programme.after
    same, matrix = _unit_diagonal(n)
    nodes, sizes = matrix - 1 / k, cp.sum(matrix, axis=1) / n
    constraints = [
        nodes >> 0,
        sizes <= 1 / k + programme.balance,
        sizes >= 1 / k - programme.balance,
    ]
    if k > 2:  # For two states it follows from G being psd.
        constraints.append(same >= 0)
    if not len(after):
        return Relations(nodes, None), constraints
    first, second = programme.ends()
    if len(after) == 1:
        return Relations(nodes, cp.Constant(np.full((1, 1), (1 - 1 / k) ** 2))), constraints
    both, pairs = _unit_diagonal(len(after))
    places = np.zeros((n, n), np.int64)
    places[np.triu_indices(n, 1)] = np.arange(same.size)
    upper = np.triu_indices(len(after), 1)
    p, q = (same[places[np.ix_(end, end)][upper]] for end in (after - 1, after))
    constraints += [both >= 0, both <= p, both <= q, both >= p + q - 1]
    edges = pairs - (first @ matrix @ first.T + second @ matrix @ second.T) / k + 1 / k**2
    return Relations(nodes, edges), constraints + [edges >> 0] * edges_psd


def loss(programme: Programme, margins: Any, edge_margins: Any) -> tuple[Any, list[Any]]:
    """The most that a rival labelling gains against these margins, as the dual of its choice."""
    c, slack = programme.stretch, cp.Variable(len(programme.gram), nonneg=True)
    if edge_margins is None:
        return cp.sum(slack), [slack >= 1 - c * margins]
    left, right, both = (cp.Variable(len(programme.after), nonneg=True) for _ in range(3))
    first, second = programme.ends()
    paid = slack + first.T @ (both - left) + second.T @ (both - right)
    gained = 1 - c * margins - c * (first + second).T @ edge_margins
    return cp.sum(slack) + cp.sum(both), [
        paid >= gained,
        left + right - both >= c**2 * edge_margins,
    ]


def margin_value(programme: Programme, related: Relations) -> tuple[Any, list[Any]]:
    """An objective and constraints whose minimum is the max-margin value at G and H."""
    norm, margins, constraints = _reachable(
        cp.multiply(programme.gram, related.nodes), programme.l2
    )
    edge_margins = None
    if related.edges is not None:
        more, edge_margins, held = _reachable(
            related.edges, programme.l2 / programme.transition_weight
        )
        norm, constraints = norm + more, constraints + held
    value, held = loss(programme, margins, edge_margins)
    return norm + value, constraints + held


def rival_value(programme: Programme, related: Relations, wrong: Any, edge_wrong: Any) -> Any:
    """The dual objective for one rival, which is linear in G and H and never above the value.

    ``wrong`` is the rival's chance to be wrong at each position, and ``edge_wrong`` at both ends
    of each edge.
    """
    a, g = rival_weights(programme, wrong, edge_wrong)
    norm = cp.sum(cp.multiply(programme.gram * np.outer(a, a), related.nodes))
    if related.edges is not None:
        norm += programme.transition_weight * cp.sum(cp.multiply(np.outer(g, g), related.edges))
    return wrong.sum() - norm / (2 * programme.l2)


def rival_weights(programme: Programme, wrong: Any, edge_wrong: Any) -> tuple[Any, Any]:
    c, (first, second) = programme.stretch, programme.ends()
    if edge_wrong is None:
        return c * wrong, None
    return c * wrong, c * (first + second) @ wrong - c**2 * edge_wrong


def solve_directly(programme: Programme, tol: float, max_iter: int) -> Relaxed:
    related, constraints = relations(programme, edges_psd=False)
    objective, held = margin_value(programme, related)
    outcome = minimise(objective, constraints + held, tol, max_iter)
    return Relaxed(related.nodes.value, outcome.bound, outcome.n_iter, outcome.bound is not None)


def solve_with_indicators(programme: Programme, tol: float, max_iter: int) -> Relaxed:
    """The form that also keeps label indicators Y, with M - Y Y' psd.

    It is convex and symmetric in the labels, so Y = 1/k is optimal, and the best rival is then
    uniform too. What is left is that one rival's value.
    """
    related, constraints = relations(programme, edges_psd=True)
    share = 1 / programme.stretch
    wrong, edge_wrong = np.full(len(programme.gram), share), np.full(len(programme.after), share**2)
    # Without the factor, a large l2 would leave the solver little to tell solutions apart by.
    factor = programme.l2 / len(wrong)
    objective = factor * rival_value(programme, related, wrong, edge_wrong)
    outcome = minimise(objective, constraints, tol, max_iter)
    bound = None if outcome.bound is None else outcome.bound / factor
    return Relaxed(related.nodes.value, bound, outcome.n_iter, bound is not None)


def minimise(objective: Any, constraints: list[Any], tol: float, max_iter: int) -> Outcome:
    """Run SCS, which leaves its answer in the variables."""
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
    # The dual point is feasible only to the tolerance, so that much is given away.
    bound = value - max(report["pobj"] - report["dobj"], 0.0) - tol * abs(value)
    return Outcome(value, bound if report["status"] == "solved" else None, int(report["iter"]))


def _unit_diagonal(side: int) -> tuple[Any, Any]:
    """A variable for each entry above the diagonal, and the symmetric matrix that they fill."""
    rows, columns = np.triu_indices(side, 1)
    free, cells = cp.Variable(len(rows)), np.append(rows * side + columns, columns * side + rows)
    entries = (np.ones(len(cells)), (cells, np.tile(np.arange(len(rows)), 2)))
    spread = scipy.sparse.csc_matrix(entries, shape=(side * side, len(rows)))
    return free, cp.reshape(spread @ free, (side, side), order="F") + np.eye(side)


def _reachable(gram: Any, l2: float) -> tuple[Any, Any, list[Any]]:
    """Margins that some weights give, and those weights' penalty, by a Schur complement."""
    side = gram.shape[0]
    margins, norm = cp.Variable((side, 1)), cp.Variable((1, 1))
    block = cp.bmat([[gram, margins], [margins.T, norm]])
    return l2 / 2 * cp.sum(norm), margins[:, 0], [block >> 0]
