"""The compiled view of the objective: everything that is done to one example at a time."""

from typing import NamedTuple

from margent._native.jit import inlined, kernel, routine
from margent._native.pointers import at
from margent._native.rows import add_scaled, dot, fill, scale
from margent._native.simd import LANES, load, store
from margent._native.types import Floats, Ids, Ints, Pointer
from margent._objective.linear import LinearMap, add_potentials, add_transpose, prepare_transpose
from margent._structures.base import CompiledStructure, infer


class Examples(NamedTuple):
    """The training set, apart from its structure."""

    linear: LinearMap
    targets: Ids  # For each node, its row in a table of costs or clamps.
    sample_weight: Floats
    starts: Ints  # Where each example begins when all their marginals are stored end to end.


class Workspace(NamedTuple):
    """One thread's buffers, each large enough for any example."""

    potentials: Floats
    shifted: Floats  # The potentials plus costs or clamps; free again once `respond` returns.
    marginals: Floats
    clamped: Floats
    work: Floats
    spare: Floats


@inlined
def size_of(examples: Examples, n: int) -> int:
    size: int = examples.starts[n + 1] - examples.starts[n]
    return size


@inlined
def set_potentials(
    examples: Examples, n: int, weights: Pointer, threshold: float, out: Pointer, space: Workspace
) -> None:
    """out = J soft_threshold(weights)"""
    fill(out, size_of(examples, n), 0.0)
    add_potentials(examples.linear, n, weights, threshold, out, at(space.spare, 0))


@inlined
def push(
    examples: Examples, n: int, vector: Pointer, factor: float, out: Pointer, space: Workspace
) -> None:
    """out += factor J' vector"""
    prepare_transpose(examples.linear, n, vector, at(space.spare, 0))
    add_transpose(examples.linear, n, vector, at(space.spare, 0), factor, out)


@routine
def infer_with(
    structure: CompiledStructure,
    examples: Examples,
    n: int,
    rows: Floats,
    beta: float,
    marginals: Pointer,
    space: Workspace,
) -> float:
    """Return A(potentials + rows), for the potentials in ``space``."""
    potentials, shifted = at(space.potentials, 0), at(space.shifted, 0)
    first, width = examples.linear.offsets[n], examples.linear.width
    length = examples.linear.offsets[n + 1] - first
    for t in range(length):
        row = at(rows, examples.targets[first + t] * width)
        for j in range(0, width, LANES):
            store(shifted, t * width + j, load(potentials, t * width + j) + load(row, j))
    tables = length * width
    scale(at(shifted, tables), at(potentials, tables), size_of(examples, n) - tables, 1.0)
    return infer(structure, n, shifted, beta, marginals, at(space.work, 0))


@inlined
def respond(
    structure: CompiledStructure,
    examples: Examples,
    n: int,
    rows: Floats,
    beta: float,
    weights: Pointer,
    threshold: float,
    space: Workspace,
) -> float:
    """Return A(potentials + rows), leaving the potentials and the marginals in ``space``."""
    set_potentials(examples, n, weights, threshold, at(space.potentials, 0), space)
    return infer_with(structure, examples, n, rows, beta, at(space.marginals, 0), space)


@kernel
def node_totals(examples: Examples, rows: Floats, stored: Floats, out: Floats) -> None:
    """Write each example's expected sum of its nodes' finite ``rows``, by stored marginals."""
    offsets, width = examples.linear.offsets, examples.linear.width
    for n in range(len(out)):
        out[n] = 0.0
        for t in range(offsets[n + 1] - offsets[n]):
            row = at(rows, examples.targets[offsets[n] + t] * width)
            out[n] += dot(row, at(stored, examples.starts[n] + t * width), width)


@kernel
def sweep(
    structure: CompiledStructure,
    examples: Examples,
    start: int,
    stop: int,
    rows: Floats,
    less: Floats,
    beta: float,
    weights: Floats,
    space: Workspace,
    values: Floats,
    gradient: Floats,
    stored: Floats,
    extras: Floats,
) -> None:
    """Write each example's A(J weights + rows) to ``values``. The other outputs may be empty.

    ``gradient`` gains the weighted J' marginals. ``stored`` gains the marginals, and ``extras``
    gets the part of the value that is not expected score: expected cost plus entropy / beta.
    Unless ``less`` is empty, the value and marginals with those rows are subtracted first.
    """
    marginals, clamped = at(space.marginals, 0), at(space.clamped, 0)
    for n in range(start, stop):
        values[n] = respond(structure, examples, n, rows, beta, at(weights, 0), 0.0, space)
        if len(less):
            values[n] -= infer_with(structure, examples, n, less, beta, clamped, space)
            add_scaled(marginals, clamped, size_of(examples, n), -1.0)
        if len(gradient):
            push(examples, n, marginals, examples.sample_weight[n], at(gradient, 0), space)
        if len(stored):
            add_scaled(at(stored, examples.starts[n]), marginals, size_of(examples, n), 1.0)
        if len(extras):
            extras[n] = values[n] - dot(at(space.potentials, 0), marginals, size_of(examples, n))
