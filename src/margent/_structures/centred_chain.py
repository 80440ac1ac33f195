"""Chains whose transition table T acts as ``weight J T J``, with J = I - 1 / n_states.

A table with centred rows and columns cannot favour a state, only a pair. That is the chain which
the relaxations for unlabelled data bound.
"""

import math
from typing import NamedTuple

import numpy as np

from margent._native.jit import routine
from margent._native.pointers import at
from margent._native.simd import padded
from margent._native.types import Floats, Ints, Pointer
from margent._structures.base import implements, infer
from margent._structures.chain import Chain


class CentredChain(NamedTuple):
    """A chain with a centred transition table, and the plain ``chain``'s layout of potentials."""

    chain: Chain
    weight: float

    @property
    def offsets(self) -> Ints:
        return self.chain.offsets

    @property
    def n_states(self) -> int:
        return self.chain.n_states

    def sizes(self) -> Ints:
        return self.chain.sizes()

    def best_sizes(self) -> Ints:
        return np.asarray(np.diff(self.offsets) + self.n_states**2)

    def work_size(self) -> int:
        return self.chain.work_size()

    def effort(self) -> Floats:
        return self.chain.effort()

    def acting(self, table: Floats) -> Floats:
        """Return the transitions of the plain chain that scores labellings alike."""
        centre = np.eye(self.n_states) - 1 / self.n_states
        return np.asarray(self.weight * centre @ table @ centre)


@routine
def _centre_lines(table: Pointer, count: int, across: int, along: int, weight: float) -> None:
    for i in range(count):
        total = 0.0
        for j in range(count):
            total += table[i * across + j * along]
        for j in range(count):
            cell = i * across + j * along
            table[cell] = weight * (table[cell] - total / count)


@implements(CentredChain)
def _infer(
    centred: CentredChain,
    example: int,
    potentials: Pointer,
    beta: float,
    marginals: Pointer,
    work: Pointer,
) -> float:
    chain, n_states = centred.chain, centred.chain.n_states
    width = padded(n_states)
    start = (chain.offsets[example + 1] - chain.offsets[example]) * width
    root = math.sqrt(centred.weight)
    _centre_lines(at(potentials, start), n_states, width, 1, root)
    _centre_lines(at(potentials, start), n_states, 1, width, root)
    value = infer(chain, example, potentials, beta, marginals, work)
    # The map is symmetric, so it also takes the marginals back to the gradient.
    _centre_lines(at(marginals, start), n_states, width, 1, root)
    _centre_lines(at(marginals, start), n_states, 1, width, root)
    return value
