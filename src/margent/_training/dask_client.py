"""Training a chain on a Dask cluster: the client's side.

Every result on the workers is that of a task, never scattered, so the scheduler can make it again
from the user's partition if its worker dies.
"""

import contextlib
import functools
import math
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from typing import Any

import numpy as np

from margent._data.checks import NoDataError, describe, warn
from margent._data.labels import sort_labels
from margent._data.schemes import Neighbours
from margent._models.chain import ChainModel
from margent._models.scorer import Scorer
from margent._native.types import Floats, Ints
from margent._objective.layout import check_weight_count
from margent._solvers.sharded import Shard, ShardedLoss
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


def train_on_dask(
    client: object,
    inputs: Inputs,
    chain: ChainOptions,
    options: Options,
    previous: Scorer | None,
    keep: Keep | None,
) -> tuple[ChainModel, Report]:
    """As `train_chain`, for ``inputs`` that are in partitions."""
    data = DaskData(client, chain, options, inputs)
    return solve_model(data.problem, options, data.start(previous), data.model, keep)


class DaskData:
    """Shards on the workers, and on the client their vocabulary, labels and weights."""

    def __init__(self, client: Any, chain: ChainOptions, options: Options, inputs: Inputs) -> None:
        _check(client, chain, options)
        self._client, self._chain, self._options = client, chain, options
        read = delayed(functools.partial(dask_worker.read, chain), pure=False)
        parts = client.compute([read(n, *own) for n, own in enumerate(_partitions(*inputs))])
        parts, terms, rows = self._merge_features(parts)

        kept, marks = [], []
        for k, found in enumerate(_results(self._map(dask_worker.needs, parts, terms))):
            if found is not None:
                kept.append(k)
                marks.append((found, *rows[k]))
        if not kept:
            raise NoDataError("there is no training data: no sample of positive weight has a label")
        self._numbered = NumberedWeights.union(marks, self.encoder.n_dense, self.encoder.n_sparse)
        check_weight_count(self._numbered.size)

        own = (self._numbered.places.for_features(*rows[k]) for k in kept)
        build = functools.partial(dask_worker.build, options=options)
        self._shards = self._map(build, [parts[k] for k in kept], [terms[k] for k in kept], own)
        outlines = _results(self._map(Shard.outline, self._shards))
        self.problem = ShardedLoss(outlines, self._numbered.size, options.beta, self._evaluate)

    def start(self, previous: Scorer | None) -> Floats | None:
        if previous is None or previous.states_per_label > 1:
            return None
        weights = previous.weights_for(self.encoder, self.classes)
        return self._numbered.pack(self._centring.for_solver(weights))

    def model(self, weights: Floats) -> ChainModel:
        found = self._centring.for_user(self._numbered.unpack(weights))
        scorer, unknown = Scorer(self.encoder, self.classes, found), np.empty(0, np.int64)
        model = self._chain.chain_model(scorer, self.problem.beta, self._neighbours, unknown)
        return confidence.for_cost(model, self._options)

    def _merge_features(
        self, parts: list[Any]
    ) -> tuple[list[Any], list[dask_worker.Terms], list[tuple[Ints, Ints]]]:
        """The partitions with data, their terms, and their dense and sparse features' numbers."""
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
        terms = [dask_worker.Terms(*whole, checksum) for checksum in checksums]
        return filled, terms, [(dense, numbers[sparse].astype(np.int64)) for dense, sparse in rows]

    def _map(self, function: Any, *columns: Iterable[Any]) -> list[Any]:
        # The arguments are weights, which are large by their nature.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            return [
                # Bound, so that Dask does not search our named tuples for futures and rebuild them.
                self._client.submit(_Call(function, rest), first, pure=False)
                for first, *rest in zip(*columns, strict=True)
            ]

    def _evaluate(self, weights: Iterable[Floats]) -> Iterator[tuple[float, Floats]]:
        return _results(self._map(Shard.loss, self._shards, weights))


class _Call:
    def __init__(self, function: Any, arguments: list[Any]) -> None:
        self._function, self._arguments = function, arguments
        self.__name__ = "margent_" + getattr(function, "func", function).__name__

    def __call__(self, first: Any) -> Any:
        return self._function(first, *self._arguments)


@contextlib.contextmanager
def connected(address: str) -> Iterator[Any]:
    with distributed.Client(address, set_as_default=False) as client:
        yield client


def as_partitions(iterables: Iterable[Any]) -> list[Any]:
    """Small objects that yield samples, each to be read by a worker."""
    return [delayed(iterable, traverse=False) for iterable in iterables]


def _results(futures: list[Any]) -> Iterator[Any]:
    """In order, letting go of each once it has come."""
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
    """A cluster may be still starting, or may scale on demand, so having no workers is no error."""
    told = False
    while True:
        try:
            return future.result(timeout=_PATIENCE)
        except TimeoutError:
            if future.done():
                return future.result()
        if not told and not future.client.nthreads():
            told = True
            warn(
                f"the Dask cluster at {future.client.scheduler.address} has no workers, and "
                "training waits until one joins. Start workers, as with cluster.scale(4)."
            )


def _partitions(*collections: Any) -> Iterator[tuple[Any, ...]]:
    """Each partition of ``X``, with those of ``y`` and the weights, or None."""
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
    if not isinstance(client, distributed.Client) or client.asynchronous:
        raise TypeError(f"client must be a blocking distributed.Client; got {describe(client)}")
    refusals = {
        "beta=inf; a large finite beta gives nearly the same model": options.beta == math.inf,
        "solver='dual'": options.settings.solver == "dual",
        "hidden_states": chain.hidden_states > 1,
        "class_prior": chain.labelling.share is not None,
    }
    for option in filter(refusals.get, refusals):
        raise ValueError(f"a cluster trains by L-BFGS from one start, and cannot take {option}")
