"""The options that all supervised estimators share, validated."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from margent._data.checks import check_choice, check_flag, check_integer, check_number, warn
from margent._data.types import Cost, Seed, Solver
from margent._native.threads import thread_count
from margent._objective.costs import check_cost
from margent._objective.penalty import Penalty
from margent._solvers.minimise import SOLVERS, Settings


class Options(NamedTuple):
    """What to minimise, and how."""

    beta: float
    cost: Cost
    penalty: Penalty
    settings: Settings
    n_threads: int = 1
    warm_start: bool = False
    verbose: bool = False


class Params(Protocol):
    """An estimator with the objective's and the solver's options, as the user set them."""

    beta: float
    cost: Cost
    l2: Any
    l1: float
    solver: Solver
    tol: float
    max_iter: int | None
    warm_start: bool
    n_jobs: int | None
    random_state: Seed
    verbose: bool


def options_of(params: Params, default_l2: float | None = None) -> Options:
    """Validate an estimator's options. ``default_l2`` stands in for an ``l2`` of None."""
    l2: Any = default_l2 if params.l2 is None else params.l2
    return check_options(
        beta=params.beta,
        cost=params.cost,
        l2=l2,
        l1=params.l1,
        solver=params.solver,
        tol=params.tol,
        max_iter=params.max_iter,
        warm_start=params.warm_start,
        n_jobs=params.n_jobs,
        random_state=params.random_state,
        verbose=params.verbose,
    )


def check_options(
    *,
    beta: float = 1.0,
    cost: Cost = None,
    l2: float = 1.0,
    l1: float = 0.0,
    solver: Solver = "auto",
    tol: float = 1e-3,
    max_iter: int | None = None,
    warm_start: bool = False,
    n_jobs: int | None = None,
    random_state: Seed = 0,
    verbose: bool = False,
) -> Options:
    beta = check_number("beta", beta, zero=False, infinite=True)
    penalty = Penalty(check_number("l1", l1), check_number("l2", l2))
    check_choice("solver", solver, SOLVERS)
    has_cost = check_cost(cost)
    if beta == math.inf and not has_cost:
        raise ValueError("with beta=inf and no cost the best weights are all 0: set cost='hamming'")
    if beta == math.inf and solver == "lbfgs":
        raise ValueError("solver='lbfgs' needs a finite beta; use solver='dual' or 'auto'")
    if not penalty.l2 and (beta == math.inf or solver == "dual"):
        raise ValueError(f"{'beta=inf' if beta == math.inf else 'the dual solver'} needs l2 > 0")
    settings = Settings(
        solver,
        check_number("tol", tol),
        None if max_iter is None else check_integer("max_iter", max_iter),
        check_generator(random_state),
    )
    flags = check_flag("warm_start", warm_start), check_flag("verbose", verbose)
    options = Options(beta, cost, penalty, settings, check_jobs(n_jobs), *flags)
    if beta != 1 and not has_cost:
        warn(
            f"with no cost, beta={beta:g} only rescales l2: the model is that of beta=1 and "
            f"l2={penalty.l2 / beta:g}. Set cost='hamming' to train with a margin.",
        )
    return options


def check_jobs(n_jobs: int | None) -> int:
    """Validate ``n_jobs``, and return the number of threads."""
    if n_jobs is not None and check_integer("n_jobs", n_jobs, -math.inf) == 0:
        raise ValueError("n_jobs must not be 0; use None for one thread or -1 for every core")
    return thread_count(None if n_jobs is None else int(n_jobs))


def check_generator(random_state: Seed) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state)
    return np.random.default_rng(check_integer("random_state", random_state, 0))
