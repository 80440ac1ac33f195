"""Choose a solver and run it."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from margent._native.memory import aligned_zeros, fits, require_memory
from margent._native.threads import keeping_threads
from margent._native.types import Floats
from margent._objective.penalty import Penalty
from margent._objective.problem import Problem
from margent._solvers.concave_convex import concave_convex
from margent._solvers.dual import DualSolver, dual_bytes
from margent._solvers.lbfgs import lbfgs_steps
from margent._solvers.monitor import Monitor, Record
from margent._solvers.newton import newton_effort, newton_steps
from margent._solvers.pieces import piece_steps, suits_pieces
from margent._solvers.sharded import ShardedLoss
from margent._solvers.shares import share_steps, suits_shares

SOLVERS = ("auto", "dual", "lbfgs")
# With fewer examples a dual pass is little more than one gradient step.
FEW_EXAMPLES = 10
_FIRST_TURN = 40
_NEWTON_STEPS = 16


class Settings(NamedTuple):
    """The options that say how to minimise, as opposed to what."""

    solver: str
    tol: float
    max_iter: int | None
    rng: np.random.Generator
    report: Callable[[Record], None] | None = None
    measure_every: int = 0
    interrupted: Callable[[Floats, Monitor], None] | None = None  # Gets the latest weights.


def minimise(
    problem: Problem | ShardedLoss,
    penalty: Penalty,
    settings: Settings,
    start: Floats | Monitor | None = None,
) -> Monitor:
    """Minimise the loss plus the penalty.

    ``start`` is weights, or the result for the same data and costs at another beta or l2.
    """
    # A small problem may have many more iterations, since they cost nothing.
    max_iter = int(np.clip(2e11 / problem.effort.sum(), 2_000, 50_000))
    monitor = Monitor(settings.tol, settings.max_iter or max_iter, settings.report)
    monitor.measure_every = settings.measure_every
    try:
        # Overflow in a trial step is routine, and any that matters is raised by the monitor.
        with np.errstate(over="ignore", invalid="ignore"), keeping_threads(problem.n_threads):
            _solve(problem, penalty, settings, start, monitor)
    except KeyboardInterrupt:
        if settings.interrupted and len(latest := monitor.latest_weights()):
            settings.interrupted(latest, monitor)
        raise
    return monitor


def _solve(
    problem: Problem | ShardedLoss,
    penalty: Penalty,
    settings: Settings,
    start: Floats | Monitor | None,
    monitor: Monitor,
) -> None:
    if isinstance(problem, Problem):
        solver = _choose(problem, penalty, settings.solver)
    else:
        solver = "dual" if problem.dual else "lbfgs"
    automatic = settings.solver == "auto"
    if automatic and isinstance(problem, Problem) and (first := _opening(problem, penalty, start)):
        _run(first(problem, penalty, settings.rng, monitor))
        if monitor.done:
            return None
        start = monitor.weights
    previous = None
    if isinstance(start, Monitor):
        previous = start.dual if problem.convex and solver != "lbfgs" else None
        start = None if previous else start.weights
    origin = aligned_zeros(problem.n_weights) if start is None else start
    if solver == "lbfgs":
        return _run(lbfgs_steps(problem, penalty, origin, monitor))
    if isinstance(problem, Problem):
        monitor.dual = dual = DualSolver(problem, penalty, settings.rng, start)
    else:
        assert problem.dual
        monitor.dual = dual = problem.dual(penalty, start)
    if previous:
        dual.take_over(previous)
    if isinstance(problem, Problem) and not problem.convex:
        return concave_convex(problem, penalty, dual, origin, monitor)
    if start is not None:
        monitor.offer(start, dual.objective(start))
    return _take_turns(problem, penalty, dual, monitor) if automatic else _run(dual.passes(monitor))


def _opening(
    problem: Problem, penalty: Penalty, start: Floats | Monitor | None
) -> Callable[[Problem, Penalty, np.random.Generator, Monitor], Iterator[None]] | None:
    """Return a specialised solver, which begins at zero and usually finishes, or None."""
    if start is None and _has_long_chains(problem, penalty):
        return piece_steps
    # `share_steps` is quicker from zero than L-BFGS is from another setting's result.
    fresh = start is None or (isinstance(start, Monitor) and _began_with(start, "stochastic"))
    return share_steps if fresh and suits_shares(problem, penalty) else None


def _began_with(monitor: Monitor, solver: str) -> bool:
    return bool(monitor.history) and monitor.history[0]["solver"] == solver


def _has_long_chains(problem: Problem, penalty: Penalty) -> bool:
    if not (problem.convex and problem.beta < math.inf):
        return False
    return bool(penalty.l2) and suits_pieces(problem) and fits(6 * dual_bytes(problem))


def _choose(problem: Problem, penalty: Penalty, solver: str) -> str:
    if solver == "dual" or problem.beta == math.inf:
        remedy = "Use solver='lbfgs' with a finite beta, or fewer labels or samples."
        require_memory(dual_bytes(problem), "the dual solver", remedy)
        return "dual"
    suits_dual = penalty.l2 and problem.convex and problem.n_examples >= FEW_EXAMPLES
    return solver if suits_dual and fits(3 * dual_bytes(problem)) else "lbfgs"


def _take_turns(
    problem: Problem | ShardedLoss, penalty: Penalty, dual: DualSolver, monitor: Monitor
) -> None:
    """Run the dual solver, giving another a turn whenever the end is not in sight.

    The dual solver is far faster on text, and L-BFGS on large or correlated dense features.
    Turns double in length, so the pair costs a small multiple of whichever is better. Newton's
    method gets one turn, once the others have cost as much as a short run of it.
    """
    turn, steps, passes = _FIRST_TURN, None, dual.passes(monitor)
    local = problem if isinstance(problem, Problem) else None
    patience = _NEWTON_STEPS * newton_effort(local, penalty) if local else math.inf
    while not monitor.done:
        _run(passes, turn // 2)
        halfway = monitor.estimate
        _run(passes, turn // 2)
        in_sight = monitor.estimate * min(monitor.estimate / halfway, 1) ** 6 <= monitor.tol
        if monitor.done or in_sight:
            pass
        elif local and len(monitor.history) >= patience:
            patience = math.inf
            from threadpoolctl import threadpool_limits

            with threadpool_limits(1):  # On matrices this small, threads only wait for each other.
                _run(newton_steps(local, penalty, dual.tangent, monitor))
        elif problem.beta < math.inf:
            steps = steps or lbfgs_steps(problem, penalty, monitor.weights, monitor)
            _run(steps, 2 * turn)
        turn *= 2


def _run(iterations: Iterator[None], count: int | None = None) -> None:
    for _ in itertools.islice(iterations, count):
        pass
