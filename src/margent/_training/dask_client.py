"""Training a chain on a Dask cluster: the client's side.

Every result on the workers is that of a task, never scattered, so the scheduler can make it again
from the user's partition if its worker dies.
"""

import contextlib
import functools
import itertools
import math
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from typing import Any

import numpy as np

from margent._data.checks import NoDataError, describe, warn
from margent._data.labels import sort_labels
from margent._data.schemes import Neighbours
from margent._features.pretrained.option import Pretrained
from margent._models.chain import ChainModel
from margent._models.scorer import Scorer
from margent._native.types import Floats, Ints
from margent._objective.layout import check_weight_count
from margent._objective.penalty import Penalty
from margent._solvers.minimise import FEW_EXAMPLES
from margent._solvers.sharded import Shard, ShardedLoss
from margent._solvers.sharded_dual import LAPS, Cluster, Relay, ShardedDual
from margent._training import confidence, dask_worker
from margent._training.centring import Centring, Extent
from margent._training.chain_options import ChainOptions
from margent._training.chains import Keep
from margent._training.numbered import NumberedWeights
from margent._training.options import Options
from margent._training.report import Report
from margent._training.sequences import Inputs
from margent._training.training_set import solve_model

try:
    import dask
    import distributed
    from dask.delayed import Delayed, delayed
except ImportError:
    raise ImportError(
        "training on a cluster needs Dask; install it with: pip install 'dask[distributed]'"
    ) from None

_PATIENCE = 2.0  # Seconds.
# The dual solver does about a sixteenth of L-BFGS's work, but on one worker at a time.
_MANY_WORKERS = 16


def train_on_dask(
    client: Any,
    inputs: Inputs,
    chain: ChainOptions,
    options: Options,
    previous: Scorer | None,
    keep: Keep | None,
) -> tuple[ChainModel, Report]:
    """Train a chain as `train_chain` does, on ``inputs`` that are in partitions."""
    data = DaskData(client, chain, options, inputs)
    try:
        return solve_model(data.problem, options, data.start(previous), data.model, keep)
    finally:
        with contextlib.suppress(OSError, RuntimeError):  # The connection may have ended.
            client.run(dask_worker.forget, data.name, on_error="ignore")


class DaskData:
    """Shards on the workers, and on the client their vocabulary, labels and weights."""

    def __init__(self, client: Any, chain: ChainOptions, options: Options, inputs: Inputs) -> None:
        _check(client, chain, options)
        self._client, self._chain, self._options = client, chain, options
        read = delayed(functools.partial(dask_worker.read, chain), pure=False)
        parts = client.compute([read(n, *part) for n, part in enumerate(_partitions(*inputs))])
        parts, settings, rows = self._merge_features(parts)

        kept, marks = [], []
        for k, needed in enumerate(_results(self._map(dask_worker.needs, parts, settings))):
            if needed is not None:
                kept.append(k)
                marks.append((needed, *rows[k]))
        if not kept:
            raise NoDataError("there is no training data: no sample of positive weight has a label")
        self._numbered = NumberedWeights.union(marks, self.encoder.n_dense, self.encoder.n_sparse)
        check_weight_count(self._numbered.size)

        numbered = (self._numbered.numbers.for_features(*rows[k]) for k in kept)
        build = functools.partial(dask_worker.build, options=options)
        self._shards = self._map(
            build, [parts[k] for k in kept], [settings[k] for k in kept], numbered
        )
        outlines = _results(self._map(Shard.outline, self._shards))
        self.problem = ShardedLoss(outlines, self._numbered.size, options.beta, self._evaluate)
        self.name = uuid.uuid4().hex
        if _suits_dual(self.problem, options, sum(client.nthreads().values())):
            self.problem.dual = self._dual

    def start(self, previous: Scorer | None) -> Floats | None:
        if previous is None or previous.states_per_label > 1:
            return None
        weights = previous.weights_for(self.encoder, self.classes)
        return self._numbered.pack(self._centring.for_solver(weights))

    def model(self, weights: Floats) -> ChainModel:
        unpacked = self._centring.for_user(self._numbered.unpack(weights))
        scorer, unknown = Scorer(self.encoder, self.classes, unpacked), np.empty(0, np.int64)
        model = self._chain.chain_model(scorer, self.problem.beta, self._neighbours, unknown)
        return confidence.for_cost(model, self._options)

    def _merge_features(
        self, parts: list[Any]
    ) -> tuple[list[Any], list[dask_worker.GlobalSettings], list[tuple[Ints, Ints]]]:
        """Return the non-empty partitions, their settings, and their dense and sparse indices."""
        self.encoder, counts = self._chain.encoder(), np.zeros(0, np.int64)
        filled: list[Any] = []
        checksums, rows, seen, has_unknown = [], [], set(), False
        extents, n_items, self._neighbours = [], 0, Neighbours()
        for n, survey in enumerate(_results(self._map(dask_worker.survey, parts))):
            if survey is None:
                continue
            rows.append(self.encoder.absorb(survey.encoder, f"partition {n}", first=not filled))
            if len(counts) < self.encoder.n_sparse:
                counts = np.pad(counts, (0, self.encoder.n_sparse))
            counts[rows[-1][1]] += survey.counts
            filled.append(parts[n])
            checksums.append(survey.checksum)
            seen.update(survey.seen)
            extents.append(survey.extent)
            self._neighbours += survey.neighbours
            n_items += survey.n_items
            has_unknown |= survey.has_unknown
            for notice in survey.notices:
                warn(notice)
        if not seen:
            raise NoDataError("there is no training data: no partition has a label")
        numbers = self.encoder.drop_rare(
            counts[: self.encoder.n_sparse], self._chain.min_count, n_items
        )
        self.classes = self._chain.choose_classes(sort_labels(seen), has_unknown)
        centring = Centring.of(self.encoder, Extent.joined(extents))
        self._centring = centring if self._chain.intercepts else Centring()
        whole = (self._chain, self.classes, self.encoder.only_named, self._centring)
        settings = [dask_worker.GlobalSettings(*whole, checksum) for checksum in checksums]
        indices = [(dense, numbers[sparse].astype(np.int64)) for dense, sparse in rows]
        return filled, settings, indices

    def _map(self, function: Any, *columns: Iterable[Any]) -> list[Any]:
        rows = zip(*columns, strict=True)
        return [self._submit(_Call(function, rest), first) for first, *rest in rows]

    def _submit(self, call: "_Call", *futures: Any, **placement: Any) -> Any:
        # The arguments are weights, which are large by their nature.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            return self._client.submit(call, *futures, pure=False, **placement)

    def _dual(self, penalty: Penalty, start: Floats | None) -> ShardedDual:
        seeds = self._options.settings.rng.integers(2**63, size=len(self._shards)).tolist()
        warm = start is not None
        self._handles = [
            dask_worker.SolverHandle(self.name, k, penalty, x, warm) for k, x in enumerate(seeds)
        ]
        self._workers: list[str | None] = [None] * len(seeds)
        return ShardedDual(self.problem, Cluster(self._each, self._circuit), penalty, start)

    def _placements(self) -> list[dict[str, Any]]:
        """Send each shard's tasks to the worker that has its solver, while that has the shard."""
        holders = self._client.who_has(self._shards)
        for k, shard in enumerate(self._shards):
            if self._workers[k] not in (workers := holders.get(shard.key, ())):
                self._workers[k] = min(workers, default=None)
        return [{"workers": [x], "allow_other_workers": True} if x else {} for x in self._workers]

    def _each(self, method: Any, arguments: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
        rows = zip(self._handles, arguments, self._shards, self._placements(), strict=True)
        return _results(
            [
                self._submit(_Call(handle.call, [method, *x]), shard, **at)
                for handle, x, shard, at in rows
            ]
        )

    def _circuit(self, relay: Relay) -> Relay:
        """Submit a whole pass at once, so that the weights go from worker to worker."""
        placements, last = self._placements(), []  # type: list[dict[str, Any]], list[Any]
        for lap, k in itertools.product(range(LAPS), range(len(self._shards))):
            call = _Call(dask_worker.lap, [self._handles[k], lap, None if last else relay])
            last = [self._submit(call, self._shards[k], *last, **placements[k])]
        return Relay(*next(_results(last)))

    def _evaluate(self, weights: Iterable[Floats]) -> Iterator[tuple[float, Floats]]:
        return _results(self._map(Shard.loss, self._shards, weights))


class _Call:
    """A function with its later arguments, which Dask would otherwise search and rebuild."""

    def __init__(self, function: Any, arguments: list[Any]) -> None:
        self._function, self._arguments = function, arguments
        self.__name__ = "margent_" + getattr(function, "func", function).__name__

    def __call__(self, first: Any, *last: Any) -> Any:
        return self._function(first, *self._arguments, *last)


@contextlib.contextmanager
def connected(address: str) -> Iterator[Any]:
    with distributed.Client(address, set_as_default=False) as client:
        yield client


def as_partitions(iterables: Iterable[Any]) -> list[Any]:
    """Wrap small objects that yield samples, each to be read by a worker."""
    return [delayed(iterable, traverse=False) for iterable in iterables]


def _results(futures: list[Any]) -> Iterator[Any]:
    """Yield the results in order, releasing each future once it has finished."""
    futures.reverse()
    try:
        while futures:
            yield _awaited(futures.pop())
    except distributed.KilledWorker as error:
        raise OSError(
            "workers kept dying on one partition, which usually means that it does not fit in "
            "their memory. Make the partitions smaller."
        ) from error
    except CancelledError as error:
        raise OSError(
            "the cluster lost data that it cannot make again, or the connection ended. Scattered "
            "partitions die with their worker; those that are read from files do not."
        ) from error


def _awaited(future: Any) -> Any:
    """Wait for a result, even with no workers: a cluster may be starting, or scale on demand."""
    warned = False
    while True:
        try:
            return future.result(timeout=_PATIENCE)
        except TimeoutError:
            if future.done():
                return future.result()
        if not warned and not future.client.nthreads():
            warned = True
            warn(
                f"the Dask cluster at {future.client.scheduler.address} has no workers, and "
                "training waits until one joins. Start workers, as with cluster.scale(4)."
            )


def _partitions(*collections: Any) -> Iterator[tuple[Any, ...]]:
    """Pair each partition of ``X`` with those of ``y`` and the weights, or with None."""
    columns: list[list[Any]] = []
    for name, given in zip(("X", "y", "sample_weight"), collections, strict=True):
        if given is None and columns:
            columns.append([None] * len(columns[0]))
            continue
        is_bag = hasattr(given, "to_delayed") and hasattr(given, "pluck")
        parts = given.to_delayed() if is_bag else given
        lazy = (Delayed, distributed.Future)
        if not isinstance(parts, list | tuple) or not all(isinstance(p, lazy) for p in parts):
            raise TypeError(
                f"with a client, {name} must be a Dask bag, or a list with a delayed object or a "
                f"future for each partition; got {describe(given)}"
            )
        if columns and len(parts) != len(columns[0]):
            raise ValueError(f"X has {len(columns[0])} partitions, but {name} has {len(parts)}")
        columns.append(list(parts))
    return zip(*columns, strict=True)


def _check(client: Any, chain: ChainOptions, options: Options) -> None:
    if chain.encoder().recorded:
        raise ValueError(
            "features='recording' must see all the data at once, so it takes no client"
        )
    if any(isinstance(source.option, Pretrained) for source in chain.encoder().sources):
        raise ValueError(
            "Pretrained features are fitted to all the data at once, so take no client"
        )
    if not isinstance(client, distributed.Client) or client.asynchronous:
        raise TypeError(f"client must be a blocking distributed.Client; got {describe(client)}")
    refusals = {"hidden_states": chain.hidden_states > 1, "class_prior": chain.labelling.share}
    if option := next(filter(refusals.get, refusals), None):
        raise ValueError(f"a cluster trains from one start, and cannot take {option}")


def _suits_dual(problem: ShardedLoss, options: Options, n_threads: int) -> bool:
    solver = options.settings.solver
    if solver == "dual" or problem.beta == math.inf:
        if not problem.convex:
            raise ValueError(
                "with partial labels a cluster trains by L-BFGS, and cannot take beta=inf or "
                "solver='dual'. A large finite beta gives nearly the same model."
            )
        return True
    few = min(n_threads, len(problem.places)) < _MANY_WORKERS
    suits = problem.convex and options.penalty.l2 > 0 and problem.n_examples >= FEW_EXAMPLES
    return solver == "auto" and suits and few
