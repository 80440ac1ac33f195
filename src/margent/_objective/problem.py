"""The data term of the objective, as solvers see it.

    loss(w) = sum_n weight_n (A(J_n w + cost_n) - A(J_n w + clamp_n))

The second term is convex too. Replacing it by its tangent at some weights leaves a convex upper
bound on the loss, which is the loss itself when every node has one allowed state.
"""

import functools
from typing import NamedTuple

import numpy as np

from margent._data.labels import Targets
from margent._data.sparse import offsets_of
from margent._native.memory import aligned_zeros, require_memory
from margent._native.threads import run_spans, split
from margent._native.types import Floats
from margent._native.vectors import inner
from margent._objective.costs import clamp_rows, cost_rows
from margent._objective.layout import Layout
from margent._objective.oracle import Examples, Workspace, sweep
from margent._structures.base import Structure

_NOTHING = np.empty(0)


class Tangent(NamedTuple):
    """The clamped term's tangent at ``weights``: ``counts . w + weighted sum of entropies``."""

    weights: Floats
    counts: Floats
    entropies: Floats  # Each example's, over beta.


class Problem:
    """A training set with its costs, at one temperature. Examples must not be empty."""

    def __init__(
        self,
        structure: Structure,
        layout: Layout,
        targets: Targets,
        costs: Floats,
        sample_weight: Floats,
        beta: float,
        n_threads: int = 1,
    ) -> None:
        self.structure, self.beta, self.n_threads = structure, beta, n_threads
        self.scales, self.n_weights = layout.scales, layout.n_weights
        self.sample_weight, self.n_examples = sample_weight, len(sample_weight)
        self.convex = targets.complete
        self.costs = cost_rows(targets.allowed, costs)
        self.clamps = clamp_rows(targets.allowed)

        linear, sizes = layout.linear, structure.sizes()
        self.examples = Examples(linear, targets.ids, sample_weight, offsets_of(sizes))
        per_node = linear.width * linear.dense.shape[1]
        entries = np.diff(linear.bounds[::2])
        mapping = (
            3.0 * per_node * (np.diff(linear.offsets) + 4) + (12 * linear.width + 50) * entries
        )
        self.effort = structure.effort() + mapping
        self._spans = split(self.effort, n_threads)
        buffers = [int(sizes.max())] * 3 + [structure.work_size(), per_node]
        require_memory(
            8 * n_threads * sum(buffers),
            "inference on the largest sample",
            "Split it into shorter ones, or use fewer labels.",
        )
        self.spaces = [Workspace(*map(aligned_zeros, buffers)) for _ in range(n_threads)]

    def sweep(
        self,
        rows: Floats,
        weights: Floats,
        gradient: Floats = _NOTHING,
        stored: Floats = _NOTHING,
        extras: Floats = _NOTHING,
    ) -> Floats:
        """Run `oracle.sweep` over every example, and return their values."""
        values = np.empty(self.n_examples)
        parts = [gradient] + [aligned_zeros(len(gradient)) for _ in self.spaces[1:]]

        def work(thread: int, start: int, stop: int) -> None:
            inputs = (self.structure, self.examples, start, stop, rows, self.beta, weights)
            sweep(*inputs, self.spaces[thread], values, parts[thread], stored, extras)

        run_spans(work, self._spans, self.n_threads)
        for part in parts[1:]:
            gradient += part
        return values

    def tangent(self, weights: Floats, stored: Floats = _NOTHING) -> Tangent:
        """Linearise the clamped term, adding its marginals to ``stored`` if that is given."""
        counts, entropies = aligned_zeros(self.n_weights), np.empty(self.n_examples)
        self.sweep(self.clamps, weights, counts, stored, entropies)
        return Tangent(weights, counts, entropies)

    @functools.cached_property
    def _gold(self) -> Tangent:
        return self.tangent(aligned_zeros(self.n_weights))

    def upper_bound(self, weights: Floats, tangent: Tangent, gradient: Floats = _NOTHING) -> float:
        """The convex bound on the loss that ``tangent`` gives. Overwrites ``gradient``."""
        if len(gradient):
            np.negative(tangent.counts, out=gradient)
        values = self.sweep(self.costs, weights, gradient) - tangent.entropies
        return float((self.sample_weight * values).sum()) - inner(tangent.counts, weights)

    def loss(self, weights: Floats, gradient: Floats = _NOTHING) -> float:
        """The loss. Overwrites ``gradient``."""
        tangent = self._gold if self.convex else self.tangent(weights)
        return self.upper_bound(weights, tangent, gradient)
