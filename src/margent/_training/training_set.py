"""An encoded training set: the one place where a problem is put together and solved."""

import dataclasses
from collections.abc import Callable
from typing import TypeVar

from margent._data.labels import Targets
from margent._data.types import Label
from margent._native.types import Floats
from margent._objective.costs import cost_matrix
from margent._objective.layout import WeightLayout
from margent._objective.prior import Prior
from margent._objective.problem import Problem
from margent._solvers.minimise import minimise
from margent._solvers.monitor import Monitor
from margent._solvers.sharded import ShardedLoss
from margent._structures.base import CompiledStructure
from margent._training.options import Options
from margent._training.progress import progress
from margent._training.report import Report

M = TypeVar("M")


@dataclasses.dataclass(eq=False)
class TrainingSet:
    """A structure, a layout and targets, to which models can be fitted with any options."""

    structure: CompiledStructure
    layout: WeightLayout
    targets: Targets  # Over states.
    sample_weight: Floats
    classes: list[Label]
    prior: Prior | None = None
    # Whether some target allows several outputs although it names one state.
    latent: bool = False

    @property
    def states_per_label(self) -> int:
        return self.structure.n_states // len(self.classes)

    def costs(self, options: Options) -> Floats:
        """Return the cost of each ``(gold, predicted)`` pair of classes."""
        return cost_matrix(options.cost, self.classes)

    def problem(self, options: Options) -> Problem:
        block = self.states_per_label
        costs = self.costs(options).repeat(block, 0).repeat(block, 1)
        inputs = (self.structure, self.layout, self.targets, costs, self.sample_weight)
        problem = Problem(*inputs, options.beta, options.n_threads, self.prior)
        problem.convex &= not self.latent
        return problem

    def solve(self, options: Options, start: Floats | Monitor | None = None) -> Monitor:
        return solve(self.problem(options), options, start)


def solve_model(
    problem: Problem | ShardedLoss,
    options: Options,
    start: Floats | None,
    model: Callable[[Floats], M],
    keep: Callable[[M, Report], None] | None,
) -> tuple[M, Report]:
    """Solve, and make a ``model`` from the weights. If interrupted, ``keep`` gets that model."""

    def interrupted(weights: Floats, monitor: Monitor) -> None:
        if keep is not None:
            keep(model(weights), Report.unfinished(monitor))

    settings = options.settings._replace(interrupted=interrupted)
    monitor = solve(problem, options._replace(settings=settings), start)
    return model(monitor.weights), Report.of(monitor)


def solve(
    problem: Problem | ShardedLoss, options: Options, start: Floats | Monitor | None
) -> Monitor:
    """Minimise, showing progress if the options ask for it."""
    with progress(options.settings.tol, verbose=options.verbose) as report:
        settings = options.settings._replace(report=report or options.settings.report)
        return minimise(problem, options.penalty, settings, start)
