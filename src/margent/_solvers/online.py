"""Solvers that correct one mistake at a time, and minimise no fixed objective.

With d the features of the true labelling less those of the predicted one, each adds ``step d``:

- the averaged perceptron (Collins, 2002), with a step of 1;
- passive-aggressive (Crammer, Dekel, Keshet, Shalev-Shwartz and Singer, 2006), with the step that
  gives the true labelling a margin;
- AROW (Crammer, Kulesza and Dredze, 2009), which keeps a variance for each weight and moves the
  uncertain ones most.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from margent._native.jit import inlined, kernel
from margent._native.memory import aligned_zeros
from margent._native.pointers import at
from margent._native.rows import add_scaled, dot
from margent._native.threads import split
from margent._native.types import Floats, Ints
from margent._objective.oracle import Examples, Workspace, infer_with, push, respond, size_of
from margent._objective.problem import Problem
from margent._solvers.monitor import check_finite
from margent._structures.base import CompiledStructure

PERCEPTRON, PASSIVE_AGGRESSIVE, AROW = range(3)


class StepRule(NamedTuple):
    """A rule whose step is ``min(largest, loss / (softness + |d|^2))``, or the perceptron's 1."""

    kind: int
    averaging: bool
    error_sensitive: bool = True
    softness: float = 0.0
    largest: float = math.inf
    variance: float = 1.0


class _State(NamedTuple):
    """The vectors that an online solver updates, each with an entry per weight."""

    weights: Floats
    extra: Floats  # AROW's variances; or each change times its time, which gives the average.
    change: Floats  # Zero between examples.


def online_passes(
    problem: Problem, rule: StepRule, rng: np.random.Generator
) -> Iterator[tuple[Floats, float]]:
    """Yield the weights and the summed loss of each pass. The problem has labels, and no costs."""
    assert problem.convex
    assert not problem.layout.linear.dense.size
    state = _State(*(aligned_zeros(problem.n_weights) for _ in range(3)))
    state.extra[:] = rule.variance if rule.kind == AROW else 0.0
    fixed, time = (problem.costs, problem.clamps, rule, state, problem.spaces[0]), 1
    while True:
        order, loss = rng.permutation(problem.n_examples), 0.0
        for start, stop in split(problem.effort[order]):
            loss += _steps(problem.structure, problem.examples, order[start:stop], time, *fixed)
            time += stop - start
        check_finite(loss + state.weights.sum())
        yield state.weights - (state.extra / time if rule.averaging else 0.0), loss


@inlined
def _visit(
    examples: Examples, n: int, rule: StepRule, state: _State, step: float, time: int
) -> float:
    """Apply and clear the change. With a step of 0, only return its squared norm."""
    linear, total, last = examples.linear, 0.0, -1
    for e in range(linear.bounds[2 * n], linear.bounds[2 * n + 2]):
        first = int(linear.entries[e, 0])
        for slot in range(first, first + int(linear.entries[e, 2]) * (first != last)):
            change = state.change[slot]
            if change != 0.0:
                scale = state.extra[slot] if rule.kind == AROW else 1.0
                total += scale * change * change
                if step != 0.0:
                    state.weights[slot] += step * scale * change
                    state.change[slot] = 0.0
                    if rule.kind == AROW:
                        state.extra[slot] = 1.0 / (1.0 / scale + change * change / rule.softness)
                    else:
                        state.extra[slot] += time * step * change
        last = first
    return total


@kernel
def _steps(
    structure: CompiledStructure,
    examples: Examples,
    order: Ints,
    time: int,
    costs: Floats,
    clamps: Floats,
    rule: StepRule,
    state: _State,
    space: Workspace,
) -> float:
    predicted, change, total = at(space.marginals, 0), at(space.clamped, 0), 0.0
    offsets, width = examples.linear.offsets, examples.linear.width
    for i in range(len(order)):
        n = order[i]
        respond(structure, examples, n, costs, math.inf, at(state.weights, 0), 0.0, space)
        errors = float(offsets[n + 1] - offsets[n])
        for t in range(offsets[n], offsets[n + 1]):
            errors -= predicted[(t - offsets[n]) * width + examples.targets[t]]
        if errors == 0.0:
            continue
        infer_with(structure, examples, n, clamps, math.inf, change, space)
        add_scaled(change, predicted, size_of(examples, n), -1.0)
        push(examples, n, change, 1.0, at(state.change, 0), space)
        loss, step = errors / (offsets[n + 1] - offsets[n]), 1.0
        if rule.kind != PERCEPTRON:
            margin = (
                errors if rule.kind == AROW else math.sqrt(errors) if rule.error_sensitive else 1
            )
            loss = margin - dot(change, at(space.potentials, 0), size_of(examples, n))
            norm = rule.softness + _visit(examples, n, rule, state, 0.0, 0)
            # Two labellings may have the same features, and then there is nothing to move.
            step = min(rule.largest, loss / norm) if norm > 0.0 else 1.0
        _visit(examples, n, rule, state, step, time + i)
        total += loss
    return total
