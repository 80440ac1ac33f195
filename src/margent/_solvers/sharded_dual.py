"""The dual solver on shards of the data, which take turns with the weights.

Shards that step at the same time correct the same errors twice. So the weights visit one shard
after another, in a few laps for each pass, and each visit steps on a random part of its examples.

A shard's distributions never leave it. A bound is made only from what every shard says of its
present distributions, so it is true whatever was lost on the way. A shard that has lost its
distributions begins again from its labels, and the weights are then summed afresh.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from margent._native.memory import aligned_zeros
from margent._native.types import Floats
from margent._native.vectors import add_scaled
from margent._objective.penalty import Penalty
from margent._objective.problem import Tangent
from margent._solvers.dual import DualSolver
from margent._solvers.dual_mixing import DualPoint
from margent._solvers.sharded import Shard, ShardedLoss

LAPS = 4


class Relay(NamedTuple):
    """The state that goes from shard to shard in one pass."""

    weights: Floats
    mean: Floats  # Of the weights over the pass, or empty.
    inner: Penalty
    gap: float  # For each unit of the nodes' weight.
    # For each shard: how often its distributions have changed, or -1 if it disagreed on that;
    versions: list[int]
    terms: Floats  # and its linear term of the dual, and its examples' gaps.


class ShardDual(DualSolver):
    """One shard's distributions. Its methods take and give the weights that the shard has."""

    def __init__(self, shard: Shard, penalty: Penalty, seed: int, *, warm: bool) -> None:
        origin = aligned_zeros(shard.problem.n_weights)
        super().__init__(
            shard.problem, penalty, np.random.default_rng(seed), origin if warm else None
        )
        self._shard, self._version = shard, 0
        self._counted = origin  # Its part of `_counts`, kept while the steps are in doubles.
        self._laps: list[Any] = []

    def lap(self, relay: Relay, number: int, lap: int) -> Relay:
        """Step on one part of the examples, as shard ``number``."""
        versions, terms = relay.versions.copy(), relay.terms.copy()
        if versions[number] != self._version or -1 in versions:
            versions[number] = -1
            return relay._replace(versions=versions)
        if not lap:
            self._narrow()
            if self._single and self._is_too_coarse(relay.gap * self._problem.total_weight):
                self._counted = self._exact_counts()
                self._widen()
                self._single = None
            self._laps, self._passes = np.array_split(self._order(), LAPS), self._passes + 1
        shard, weights, self._inner = self._shard, relay.weights.copy(), relay.inner
        self._point.weights[shard.slots] = before = weights[shard.places]
        self._steps([self._laps[lap]] if len(self._laps[lap]) else [])
        weights[shard.places] = after = self._point.weights[shard.slots]
        if not self._single:
            self._counted[shard.slots] += relay.inner.l2 * (after - before)
        versions[number] = self._version = self._version + 1
        terms[number] = self._linear(), self._problem.sample_weight @ self._point.gaps
        mean = relay.mean + weights / (LAPS * len(versions)) if len(relay.mean) else relay.mean
        return Relay(weights, mean, relay.inner, relay.gap, versions, terms)

    def account(self) -> tuple[int, float, Floats]:
        """Return the shard's version, its linear term of the dual, and its part of the counts."""
        single = self._point.marginals.dtype == np.float32
        counts = self._exact_counts() if single else self._counted
        return self._version, self._linear(), counts[self._shard.slots]

    def loss(self, weights: Floats) -> float:
        return self._upper_bound(self._shard.laid_out(weights))

    def response(self, start: Floats) -> tuple[float, Floats]:
        """Return what the dual's linear term and the counts gain from the best response."""
        gain, direction, _ = self._response(self._shard.laid_out(start))
        return gain, direction[self._shard.slots]

    def mix(self, start: Floats, share: float) -> None:
        """Mix in that share of the best response, unless the distributions have changed."""
        if not self._version:
            flat, self._version = self._shard.laid_out(start), 1
            self._widen()
            _, direction, extras = self._response(flat)
            self._mix(flat, share, extras)
            self._counted = share * direction

    def _move_towards(self, start: Floats) -> None:
        """Do nothing, since all the shards must choose the share together."""

    def _exact_counts(self) -> Floats:
        assert self._single
        return self.tangent.counts - self._single.counts(self._point.marginals)


class Cluster(NamedTuple):
    """The functions that reach each shard's `ShardDual`."""

    # Calls that method of each at the same time, with the given arguments, and yields in order.
    each: Callable[[Callable[..., Any], Iterable[tuple[Any, ...]]], Iterable[Any]]
    # Takes the relay through every lap of every shard.
    circuit: Callable[[Relay], Relay]


class ShardedDual(DualSolver):
    """The solver on the client. Its point has no marginals, and an entry for each shard."""

    def __init__(
        self, loss: ShardedLoss, cluster: Cluster, penalty: Penalty, start: Floats | None
    ) -> None:
        self._loss, self._cluster, count = loss, cluster, len(loss.places)
        self._problem, self._penalty, self._single = loss, penalty, None  # type: ignore[assignment]
        self.tangent = Tangent(np.empty(0), np.zeros(count))
        terms = np.zeros(count), np.zeros(count)
        self._point = DualPoint(np.empty(0), *terms, aligned_zeros(loss.n_weights))
        self._versions, self._gap = [0] * count, math.inf
        self._begin(start)

    def _pass(self, *, averaged: bool) -> None:
        point, mean = self._point, np.zeros(self._loss.n_weights if averaged else 0)
        terms, gap = (
            np.column_stack([point.extras, point.gaps]),
            self._gap / self._loss.total_weight,
        )
        relay = self._cluster.circuit(
            Relay(point.weights, mean, self._inner, gap, self._versions, terms)
        )
        point.weights[:], self._versions = relay.weights, relay.versions
        point.extras[:], point.gaps[:] = relay.terms.T
        self._mean = relay.mean if averaged else point.weights
        if -1 in self._versions:
            self._recount(np.empty(0))
            self._mean = point.weights

    def _settle(self, bound: float, gap: float, *, measured: bool) -> float:
        self._gap = gap
        if not measured:
            return 0.0
        self._recount(np.empty(0))
        return self.lower_bound()

    def _linear(self) -> float:
        return float(self._point.extras.sum())

    def _recount(self, widened: Floats) -> None:
        counts = aligned_zeros(self._loss.n_weights)
        accounts = self._cluster.each(ShardDual.account, [()] * len(self._versions))
        for k, (version, linear, part) in enumerate(accounts):
            self._versions[k], self._point.extras[k] = version, linear
            counts[self._loss.places[k]] += part
        add_scaled(counts, self._centre, self._inner.l2 - self._penalty.l2)
        np.divide(counts, self._inner.l2, out=self._point.weights)

    def _upper_bound(self, weights: Floats) -> float:
        parts = ((weights[index],) for index in self._loss.places)
        return float(sum(self._cluster.each(ShardDual.loss, parts)))

    def _move_towards(self, start: Floats) -> None:
        indices, direction, gain = self._loss.places, aligned_zeros(self._loss.n_weights), 0.0
        responses = self._cluster.each(ShardDual.response, ((start[index],) for index in indices))
        for index, (gained, part) in zip(indices, responses, strict=True):
            gain += gained
            direction[index] += part
        if share := self._best_share(gain, direction):
            list(self._cluster.each(ShardDual.mix, ((start[index], share) for index in indices)))
            self._recount(np.empty(0))
