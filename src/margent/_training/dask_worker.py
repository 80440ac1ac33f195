"""What a worker does with one partition of the data, in three rounds before training.

It is read against a vocabulary of its own, which the client then merges with the others; it says
which weights it needs; and it is built into a shard, with all the weights that its features have.
"""

import contextlib
import threading
import warnings
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from margent._data.checks import NoDataError
from margent._data.schemes import Neighbours, count_neighbours
from margent._data.types import Label
from margent._data.weight_groups import Weights
from margent._features.encoding import Encoder
from margent._native.types import Ints
from margent._objective.penalty import Penalty
from margent._solvers.sharded import Shard
from margent._solvers.sharded_dual import Relay, ShardDual
from margent._training.centring import Centring, Extent
from margent._training.chain_options import ChainOptions
from margent._training.chains import ChainData
from margent._training.options import Options
from margent._training.sequences import Encoded, Inputs

# Warnings are caught through a global, so a worker reads one partition at a time.
_READING = threading.Lock()
# Dask may copy or spill a task's result at any time, so what changes is kept out of its reach.
_SOLVERS: dict[tuple[Any, ...], ShardDual] = {}
_LOCKS: dict[tuple[Any, ...], threading.Lock] = {}
_ENDED: set[str] = set()


class PartitionSummary(NamedTuple):
    """What the client needs of a partition. ``counts`` has each sparse feature's occurrences."""

    encoder: Encoder
    counts: Ints
    seen: list[Label]  # The labels that occur.
    has_unknown: bool
    notices: list[str]
    checksum: int
    n_items: int
    extent: Extent
    neighbours: Neighbours


class Partition(NamedTuple):
    """One encoded partition, with the warnings from reading it."""

    number: int
    sequences: Encoded
    notices: list[str]


class GlobalSettings(NamedTuple):
    """What holds for the whole data, and the checksum that a partition had in its survey."""

    options: ChainOptions
    classes: list[Label]
    named: bool
    centring: Centring
    checksum: int


def read(options: ChainOptions, number: int, X: Any, y: Any, weights: Any) -> Partition | None:
    """Encode a partition, or return None if it is empty."""
    with (
        _READING,
        warnings.catch_warnings(record=True) as caught,
        _prefixed_errors(number),
        contextlib.suppress(NoDataError),
    ):
        warnings.simplefilter("always", UserWarning)
        sequences = options.read(Inputs(X, y, weights))
        notices = [f"partition {number}: {w.message}" for w in caught if w.category is UserWarning]
        return Partition(number, sequences, notices)
    return None


def survey(partition: Partition | None) -> PartitionSummary | None:
    if partition is None:
        return None
    encoder, batch, labels, weights = partition.sequences
    counts = np.bincount(batch.sparse.indices, minlength=batch.n_sparse)
    seen = labels.classes()
    inputs = (seen, None in labels.entries, partition.notices, _checksum(partition))
    targets = labels.targets(seen)
    neighbours = count_neighbours(targets, batch.offsets, seen)
    extent = Extent.of(encoder, batch, weights * targets.any_known(batch.offsets))
    return PartitionSummary(encoder, counts, *inputs, len(labels.entries), extent, neighbours)


def needs(partition: Partition, settings: GlobalSettings) -> Weights | None:
    """Mark the weights that the partition would have alone; None if it has no training data."""
    with _prefixed_errors(partition.number), contextlib.suppress(NoDataError):
        return _data(partition, settings).training_set().design.marks()
    return None


def build(
    partition: Partition, settings: GlobalSettings, numbered: Weights, options: Options
) -> Shard:
    with _prefixed_errors(partition.number):
        training = _data(partition, settings).training_set(pattern=numbered)
        return Shard(training.problem(options), training.design.pack(numbered))


class SolverHandle(NamedTuple):
    """A key to one shard's dual solver, which its worker makes on demand in `_SOLVERS`."""

    fit: str
    number: int
    penalty: Penalty
    seed: int
    warm: bool

    def call(self, shard: Shard, method: Callable[..., Any], *arguments: Any) -> Any:
        # A task that Dask has given up on may still be running.
        with _LOCKS.setdefault(self[:2], threading.Lock()), np.errstate(all="ignore"):
            if self[:2] not in _SOLVERS:
                _SOLVERS[self[:2]] = ShardDual(shard, self.penalty, self.seed, warm=self.warm)
            try:
                return method(_SOLVERS[self[:2]], *arguments)
            except BaseException:
                _SOLVERS.pop(self[:2], None)  # It may have changed only in part.
                raise
            finally:
                if self.fit in _ENDED:  # Such a task may also outlast its fit.
                    forget(self.fit)


def lap(
    shard: Shard, handle: SolverHandle, number: int, first: Relay | None, *passed: Relay
) -> Relay:
    """Run one lap on a shard. The relay is the ``first`` of a pass, or else ``passed`` on."""
    relay: Relay = handle.call(shard, ShardDual.lap, first or passed[0], handle.number, number)
    return relay


def forget(fit: str) -> None:
    _ENDED.add(fit)
    for kept in (_SOLVERS, _LOCKS):
        for key in [key for key in list(kept) if key[0] == fit]:
            kept.pop(key, None)


def _data(partition: Partition, settings: GlobalSettings) -> ChainData:
    if _checksum(partition) != settings.checksum:
        raise ValueError(
            "read again after its worker was lost, came out differently. Partitions must not "
            "change during training."
        )
    return ChainData(
        settings.options,
        partition.sequences,
        settings.classes,
        named=settings.named,
        centring=settings.centring,
    )


def _checksum(partition: Partition) -> int:
    encoder, batch, labels, weights = partition.sequences
    names, total = encoder.vocabulary.packed(), 0
    arrays = (batch.offsets, batch.dense, *batch.sparse, weights, names.data[: names.offsets[-1]])
    for array in (*arrays, labels.targets(labels.classes()).ids):
        total = zlib.crc32(np.ascontiguousarray(array).ravel().data, total)
    return total


@contextlib.contextmanager
def _prefixed_errors(number: int) -> Iterator[None]:
    """Name the partition in errors, since samples are numbered within it."""
    try:
        yield
    except (ValueError, TypeError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"partition {number}, {error}") from error
