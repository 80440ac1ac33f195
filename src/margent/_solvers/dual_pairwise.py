"""Dual steps at ``beta = inf``: re-weigh a few remembered outputs of each example.

Plain Frank-Wolfe steps can only shrink a bad output's share, never remove it, and so crawl near
the optimum. Here each example keeps a small set of outputs ("atoms") with their Gram matrix. A
visit adds the current best output, then moves weight between pairs of atoms until the example's
own small problem is solved (after Osokin, Alayrac, Lukasewitz, Dokania and Lacoste-Julien, 2016).

Atom 0 is the dense `DualPoint.marginals`. It starts as the gold output and absorbs the lightest
atom whenever the set is full, so memory is bounded and the dual stays feasible.
"""

from typing import NamedTuple

import numpy as np

from margent._data.sparse_rows import offsets_of
from margent._native.jit import inlined, kernel, routine
from margent._native.memory import aligned_zeros
from margent._native.pointers import at
from margent._native.rows import dot, fill, scale
from margent._native.types import Floats, Ids, Ints, Pointer
from margent._objective.oracle import Examples, Workspace, push, respond, set_potentials, size_of
from margent._objective.penalty import Penalty
from margent._solvers.dual_mixing import DualPoint
from margent._structures.base import CompiledStructure

_MAX_PAIR_STEPS = 200


class Atoms(NamedTuple):
    """Each example's atoms. Those after the first are sparse marginals."""

    starts: Ints  # Example n's atoms can each hold starts[n + 1] - starts[n] entries.
    indices: Ids
    values: Floats
    counts: Ids  # (n_examples, n_atoms): the entries in use.
    shares: Floats  # (n_examples, n_atoms), summing to 1 once the example has been visited.
    costs: Floats  # (n_examples, n_atoms)
    gram: Floats  # (n_examples, n_atoms, n_atoms): inner products of J' atom.
    scores: Floats  # Scratch, (n_atoms,).
    moves: Floats  # Scratch, (n_atoms,).
    zeros: Floats  # Scratch, a weight vector.


def atom_bytes(best_sizes: Ints, n_atoms: int) -> int:
    return n_atoms * (12 * int(best_sizes.sum()) + (8 * n_atoms + 20) * len(best_sizes))


def no_atoms(best_sizes: Ints, n_atoms: int, n_weights: int) -> Atoms:
    starts, shape = offsets_of(best_sizes), (len(best_sizes), n_atoms)
    capacity = int(starts[-1]) * n_atoms
    return Atoms(
        starts,
        np.zeros(capacity, np.int32),
        np.zeros(capacity),
        np.zeros(shape, np.int32),
        np.zeros(shape),
        np.zeros(shape),
        np.zeros((*shape, n_atoms)),
        np.zeros(n_atoms),
        np.zeros(n_atoms),
        aligned_zeros(n_weights),
    )


def mixed_marginals(atoms: Atoms, dense: Floats, starts: Ints) -> Floats:
    """Return the marginals of each example's mixture of atoms, end to end."""
    n_atoms, counts = len(atoms.scores), atoms.counts.ravel()
    # An example that has not been visited is all atom 0.
    out = dense * (1 - atoms.shares[:, 1:].sum(axis=1)).repeat(np.diff(starts))
    firsts = atoms.starts[:-1, None] * n_atoms + np.outer(np.diff(atoms.starts), range(n_atoms))
    entries = np.arange(counts.sum()) + (firsts.ravel() - offsets_of(counts)[:-1]).repeat(counts)
    indices = atoms.indices[entries] + starts[:-1].repeat(atoms.counts.sum(axis=1))
    np.add.at(out, indices, atoms.values[entries] * atoms.shares.ravel().repeat(counts))
    return np.asarray(out)


@inlined
def _first_entry(atoms: Atoms, n: int, atom: int) -> int:
    first: int = atoms.starts[n] * len(atoms.scores)
    capacity: int = atoms.starts[n + 1] - atoms.starts[n]
    return first + atom * capacity


@routine
def _dot_atoms(atoms: Atoms, n: int, dense: Pointer, size: int, x: Pointer, out: Pointer) -> None:
    out[0] = dot(dense, x, size)
    for atom in range(1, len(atoms.scores)):
        first, total = _first_entry(atoms, n, atom), 0.0
        for j in range(first, first + atoms.counts[n, atom]):
            total += atoms.values[j] * x[atoms.indices[j]]
        out[atom] = total


@inlined
def _add_atom(atoms: Atoms, n: int, atom: int, factor: float, out: Pointer) -> None:
    first = _first_entry(atoms, n, atom)
    for j in range(first, first + atoms.counts[n, atom]):
        out[atoms.indices[j]] += factor * atoms.values[j]


@routine
def _set_gram(
    examples: Examples,
    atoms: Atoms,
    n: int,
    atom: int,
    x: Pointer,
    dense: Pointer,
    space: Workspace,
) -> None:
    """Fill the Gram matrix's row and column for the atom whose marginals are ``x``."""
    count, image, zeros = len(atoms.scores), at(space.shifted, 0), at(atoms.zeros, 0)
    push(examples, n, x, 1.0, zeros, space)
    set_potentials(examples, n, zeros, 0.0, image, space)
    push(examples, n, x, -1.0, zeros, space)
    gram = at(atoms.gram, n * count * count)
    _dot_atoms(atoms, n, dense, size_of(examples, n), image, at(gram, atom * count))
    for other in range(count):
        gram[other * count + atom] = gram[atom * count + other]


@routine
def _free_atom(atoms: Atoms, n: int, dense: Pointer, size: int) -> int:
    """Return an atom with no share, merging the lightest into atom 0 if there is none."""
    count, scores = len(atoms.scores), atoms.scores
    shares, gram = at(atoms.shares, n * count), at(atoms.gram, n * count * count)
    atom = 1
    for other in range(2, count):
        if shares[other] < shares[atom] or (
            shares[other] == shares[atom] and scores[other] < scores[atom]
        ):
            atom = other
    if shares[atom] > 0.0:
        part = shares[atom] / (shares[0] + shares[atom])
        scale(dense, dense, size, 1.0 - part)
        _add_atom(atoms, n, atom, part, dense)
        atoms.costs[n, 0] += part * (atoms.costs[n, atom] - atoms.costs[n, 0])
        scores[0] += part * (scores[atom] - scores[0])
        for other in range(count):
            gram[other] += part * (gram[atom * count + other] - gram[other])
        gram[0] += part * (gram[atom] - gram[0])
        for other in range(1, count):
            gram[other * count] = gram[other]
        shares[0] += shares[atom]
        shares[atom] = 0.0
    return atom


@routine
def _balance(atoms: Atoms, n: int, rate: float, tol: float) -> None:
    """Move share from low scores to high ones, recording the net change in ``moves``."""
    count, scores, moves = len(atoms.scores), atoms.scores, atoms.moves
    shares, gram = at(atoms.shares, n * count), at(atoms.gram, n * count * count)
    for atom in range(count):
        moves[atom] = 0.0
    for _ in range(_MAX_PAIR_STEPS):
        up, down = 0, -1
        for atom in range(count):
            if scores[atom] > scores[up]:
                up = atom
            if shares[atom] > 0.0 and (down < 0 or scores[atom] < scores[down]):
                down = atom
        slope = scores[up] - scores[down]
        if not slope > tol:
            break
        rising, falling = at(gram, up * count), at(gram, down * count)
        curvature = rate * (rising[up] + falling[down] - 2.0 * rising[down])
        step = shares[down] if slope >= shares[down] * curvature else slope / curvature
        shares[up] += step
        shares[down] -= step
        moves[up] += step
        moves[down] -= step
        for atom in range(count):
            scores[atom] -= step * rate * (rising[atom] - falling[atom])


@kernel
def pairwise_steps(
    structure: CompiledStructure,
    examples: Examples,
    order: Ints,
    costs: Floats,
    beta: float,
    penalty: Penalty,
    point: DualPoint,
    space: Workspace,
    atoms: Atoms,
) -> None:
    weights, scores, count = at(point.weights, 0), atoms.scores, len(atoms.scores)
    potentials, best = at(space.potentials, 0), at(space.marginals, 0)
    for i in range(len(order)):
        n = order[i]
        value = respond(
            structure, examples, n, costs, beta, weights, penalty.l1 / penalty.l2, space
        )
        size, dense = size_of(examples, n), at(point.marginals, examples.starts[n])
        if atoms.shares[n, 0] == 0.0 and atoms.counts[n, 1] == 0:
            atoms.shares[n, 0], atoms.costs[n, 0] = 1.0, point.extras[n]
            _set_gram(examples, atoms, n, 0, dense, dense, space)

        _dot_atoms(atoms, n, dense, size, potentials, at(scores, 0))
        mean, top = 0.0, -np.inf
        for atom in range(count):
            in_use = atom == 0 or atoms.counts[n, atom] > 0
            scores[atom] = scores[atom] + atoms.costs[n, atom] if in_use else -np.inf
            top = max(top, scores[atom])
            if in_use:
                mean += atoms.shares[n, atom] * scores[atom]
        gap = value - mean
        point.gaps[n] = max(gap, 0.0)
        if not gap > 1e-14 * abs(value):
            continue

        if value - top > 1e-3 * gap:
            atom = _free_atom(atoms, n, dense, size)
            first = end = _first_entry(atoms, n, atom)
            for j in range(size):
                if best[j] != 0.0:
                    atoms.indices[end], atoms.values[end] = j, best[j]
                    end += 1
            atoms.counts[n, atom] = end - first
            atoms.costs[n, atom] = value - dot(potentials, best, size)
            scores[atom] = value
            _set_gram(examples, atoms, n, atom, best, dense, space)

        rate = examples.sample_weight[n] / penalty.l2
        _balance(atoms, n, rate, 0.05 * gap)
        fill(best, size, 0.0)
        if atoms.moves[0]:
            scale(best, dense, size, atoms.moves[0])
        point.extras[n] = atoms.shares[n, 0] * atoms.costs[n, 0]
        for atom in range(1, count):
            if atoms.moves[atom]:
                _add_atom(atoms, n, atom, atoms.moves[atom], best)
            point.extras[n] += atoms.shares[n, atom] * atoms.costs[n, atom]
        push(examples, n, best, -rate, weights, space)
