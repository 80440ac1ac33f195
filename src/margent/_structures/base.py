"""What a structure gives to the objective.

The potentials of one example are a flat vector: a row per node, padded to whole vectors, then
whatever tables the structure uses. A potential of -inf forbids its state, and the padding of a
node's row must be forbidden. Marginals have the same layout, and are the gradient of the value

    A(potentials) = (1 / beta) log sum_y exp(beta score(y)),

which at ``beta = inf`` is the best score; the marginals then indicate one best labelling.

A structure is a named tuple that follows `CompiledStructure` and registers its compiled
inference with `implements`.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from margent._native.jit import F, by_class, inlined
from margent._native.simd import exp, splat, where_above
from margent._native.types import Floats, Ints, Pointer, Vector

_IMPLEMENTATIONS: dict[type, Callable[..., float]] = {}


class CompiledStructure(Protocol):
    """The output spaces of a set of examples."""

    @property
    def offsets(self) -> Ints:
        """The node offsets: example n has the nodes ``offsets[n]:offsets[n + 1]``."""

    @property
    def n_states(self) -> int:
        """The number of states of a node."""

    def sizes(self) -> Ints:
        """Return the length of each example's potentials, a multiple of the vector length."""

    def best_sizes(self) -> Ints:
        """Return the most non-zero marginals that each example can have at ``beta = inf``."""

    def work_size(self) -> int:
        """Return the length of the scratch buffer that inference needs for any one example."""

    def effort(self) -> Floats:
        """Estimate how many multiply-adds inference takes for each example."""


class Builder(Protocol):
    """The class of a structure that needs only its nodes."""

    def __call__(self, offsets: Ints, n_states: int, /) -> CompiledStructure: ...


class Slack(NamedTuple):
    """The error bound that a structure has as ``slack`` if its inference stops before converging.

    `infer` then returns the exact score plus entropy of the marginals that it writes, which keeps
    every lower bound true. Adding the slack gives a true upper bound.
    """

    wanted: Floats  # One number: the slack for each node at which inference may stop.
    left: Floats  # (n_examples, 2): after the last call without clamps, and the last with.


@by_class(_IMPLEMENTATIONS)
def infer(
    structure: CompiledStructure,
    example: int,
    potentials: Pointer,
    beta: float,
    marginals: Pointer,
    work: Pointer,
) -> float:
    """Return A(potentials) and write the marginals; -inf means that no labelling is allowed.

    The potentials may be overwritten.
    """
    raise TypeError("infer can be called from compiled code only")


def implements(kind: type) -> Callable[[F], F]:
    """Register a function with the signature of `infer` as the inference of ``kind``."""

    def register(function: F) -> F:
        _IMPLEMENTATIONS[kind] = function
        return function

    return register


@inlined
def weigh(scores: Vector, top: Vector, beta: float) -> Vector:
    """Compute exp(beta (scores - top)), or 0 where that is tiny or both are -inf."""
    power = splat(beta) * (scores - top)
    return where_above(power, splat(-700.0), exp(power))
