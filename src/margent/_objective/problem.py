"""The data term of the objective, as solvers see it.

    loss(w) = sum_n weight_n (A(J_n w + cost_n) - A(J_n w + clamp_n))

The second term is convex too. Replacing it by its tangent at some weights leaves a convex upper
bound on the loss, which is the loss itself when every node has one allowed state.
"""

import functools
from typing import NamedTuple

import numpy as np

from margent._data.labels import Targets
from margent._data.sparse_rows import offsets_of
from margent._native.memory import aligned_zeros, require_memory
from margent._native.threads import run_spans, split
from margent._native.types import Floats
from margent._native.vectors import inner
from margent._objective.costs import clamp_rows, cost_rows
from margent._objective.layout import WeightLayout
from margent._objective.oracle import Examples, Workspace, node_totals, sweep
from margent._objective.prior import Prior, ShiftSearch
from margent._structures.base import CompiledStructure, Slack

_NOTHING, _NO_ROWS = np.empty(0), np.empty((0, 0))


class Tangent(NamedTuple):
    """The clamped term's tangent at some weights: ``counts . w + weighted sum of entropies``."""

    counts: Floats
    entropies: Floats  # Each example's entropy / beta.
    offset: float = 0.0  # What is left of a prior's term, since its search is not exact.


class Problem:
    """A training set with its costs, at one temperature. Examples must not be empty."""

    def __init__(
        self,
        structure: CompiledStructure,
        layout: WeightLayout,
        targets: Targets,
        costs: Floats,
        sample_weight: Floats,
        beta: float,
        n_threads: int = 1,
        prior: Prior | None = None,
    ) -> None:
        self.structure, self.beta, self.n_threads = structure, beta, n_threads
        self.layout, self.n_weights = layout, layout.n_weights
        self.sample_weight, self.n_examples = sample_weight, len(sample_weight)
        self.scales, self.frequencies = layout.scales, layout.frequencies
        self.convex, self.sample_total = targets.complete, float(sample_weight.sum())
        self.label_costs, self.costs = costs, cost_rows(targets.allowed, costs)
        self.clamps = clamp_rows(targets.allowed)
        self.total_weight = float((sample_weight * np.diff(structure.offsets)).sum())
        self._slack: Slack | None = getattr(structure, "slack", None)
        self.slack = 0.0  # How much of the last loss may be inexact inference.
        self.stiffness = 1.0  # How many times as far a dual step moves the weights as a chain's.
        self.prior, self._search = prior, ShiftSearch(0.1 * min(beta, 1.0))

        linear, sizes = layout.outline, structure.sizes()
        self.n_nodes, self.squares = len(targets.ids), layout.squares
        self.largest_cost = float(self.costs.max())
        # The examples with their dense features alone.
        self.outline = Examples(linear, targets.ids, sample_weight, offsets_of(sizes))
        per_node = linear.width * linear.dense.shape[1]
        entries = layout.n_entries[::2] + layout.n_entries[1::2]
        mapping = (
            3.0 * per_node * (np.diff(linear.offsets) + 4) + (12 * linear.width + 50) * entries
        )
        self.effort = structure.effort() + mapping
        self._spans = split(self.effort, n_threads + (n_threads > 1))
        n_lanes = min(n_threads + (n_threads > 1), len(self._spans))
        self._lanes = {start: k % n_lanes for k, (start, _) in enumerate(self._spans)}
        n_threads = min(n_threads, len(self._spans))
        buffers = [int(sizes.max())] * 4 + [structure.work_size(), per_node]
        require_memory(
            8 * n_threads * sum(buffers),
            "inference on the largest sample",
            "Split it into shorter ones, or use fewer labels.",
        )
        self.spaces = [Workspace(*map(aligned_zeros, buffers)) for _ in range(n_threads)]
        self._gradients = [aligned_zeros(self.n_weights) for _ in range(1, n_lanes)]

    @functools.cached_property
    def examples(self) -> Examples:
        return self.outline._replace(linear=self.layout.linear)

    def sweep(
        self,
        rows: Floats,
        weights: Floats,
        gradient: Floats = _NOTHING,
        stored: Floats = _NOTHING,
        extras: Floats = _NOTHING,
        less: Floats = _NO_ROWS,
    ) -> Floats:
        """Run `oracle.sweep` over every example, and return their values."""
        values = np.empty(self.n_examples)
        parts = [gradient, *(part[: len(gradient)] for part in self._gradients)]

        def work(thread: int, start: int, stop: int) -> None:
            lane = self._lanes[start]
            if lane and start == self._spans[lane][0]:
                parts[lane].fill(0.0)
            inputs = (self.structure, self.examples, start, stop, rows, less, self.beta, weights)
            sweep(*inputs, self.spaces[thread], values, parts[lane], stored, extras)

        run_spans(work, self._spans, len(self.spaces), len(parts))
        for part in parts[1:]:
            gradient += part
        return values

    def tangent(self, weights: Floats, stored: Floats = _NOTHING) -> Tangent:
        """Linearise the clamped term, writing its marginals to ``stored``, which holds zeros."""
        if self.prior is not None:
            return self._tangent_with(self.prior, weights, stored)
        counts, entropies = aligned_zeros(self.n_weights), np.empty(self.n_examples)
        self.sweep(self.clamps, weights, counts, stored, entropies)
        return Tangent(counts, entropies)

    def _tangent_with(self, prior: Prior, weights: Floats, stored: Floats) -> Tangent:
        marginals = stored if len(stored) else aligned_zeros(int(self.examples.starts[-1]))
        counts, (extras, totals) = aligned_zeros(self.n_weights), np.empty((2, self.n_examples))
        label = np.zeros_like(self.clamps)
        label[:, : len(prior.states)] = prior.states

        def excess(shift: float) -> float:
            counts[:] = marginals[:] = 0.0
            self.sweep(self.clamps + shift * label, weights, counts, marginals, extras)
            node_totals(self.examples, label, marginals, totals)
            return float((self.sample_weight * totals).sum()) / self.total_weight - prior.share

        shift, error = self._search.run(excess, 1e-5 * min(prior.share, 1 - prior.share))
        return Tangent(counts, extras - shift * totals, shift * error * self.total_weight)

    def expected_costs(self, marginals: Floats) -> Floats:
        out = np.empty(self.n_examples)
        node_totals(self.examples, self.costs.clip(min=0.0), marginals, out)
        return out

    @functools.cached_property
    def _gold(self) -> Tangent:
        return self.tangent(aligned_zeros(self.n_weights))

    def tolerate(self, slack: float) -> None:
        """Let inexact inference leave an error of ``slack`` in the whole loss."""
        if self._slack is not None:
            self._slack.wanted[0] = max(slack / self.total_weight, 1e-14)

    def _total(self, values: Floats) -> float:
        if self._slack is not None:
            self.slack = float(self.sample_weight @ self._slack.left[:, 0])
        return float((self.sample_weight * values).sum()) + self.slack

    def upper_bound(self, weights: Floats, tangent: Tangent, gradient: Floats = _NOTHING) -> float:
        """Return the loss's convex bound from ``tangent``, and overwrite ``gradient``."""
        if len(gradient):
            np.negative(tangent.counts, out=gradient)
        values = self.sweep(self.costs, weights, gradient) - tangent.entropies
        clamped = inner(tangent.counts, weights) + tangent.offset
        return self._total(values) - clamped

    def loss(self, weights: Floats, gradient: Floats = _NOTHING) -> float:
        """Return the loss, and overwrite ``gradient``."""
        if not self.convex and self.prior is None:
            gradient[:] = 0.0
            values = self.sweep(self.costs, weights, gradient, less=self.clamps)
            return self._total(values)
        tangent = self._gold if self.convex else self.tangent(weights)
        return self.upper_bound(weights, tangent, gradient)
