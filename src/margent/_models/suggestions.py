"""Which unlabelled samples are most worth labelling.

An item's uncertainty is the probability that its likeliest label is wrong. A sample's gain is the
sum of its distinct words' uncertainties, per item that must be labelled. A word counts for more if
it is common in the data, and for less each time that it has been chosen, so the choice is greedy.
"""

import collections
import heapq
import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from margent._data.batch import Batch
from margent._data.checks import NoDataError, check_integer
from margent._data.sparse_rows import offsets_of, stack
from margent._features import fingerprints
from margent._features.chunks import check_samples
from margent._features.tokens.passages import Passage
from margent._models.chain import ChainModel
from margent._models.nodes import NodeModel
from margent._models.spans import SpanModel
from margent._native.threads import in_order
from margent._native.types import Bools, Floats, Ints

_FREQUENCY_POWER, _DECAY, _OVERHEAD = 0.25, 0.5, 2
# A near duplicate has this share of its pairs of neighbours in one sample that is already chosen.
_MIN_OVERLAP = 0.7
# Rows of numbers are alike if they round alike, in steps of this share of each feature's scale.
_GRID = 0.5
# The top sample is chosen if it has kept this share of its gain, so that few gains are recomputed.
_LAZY_RATIO = 0.99

_Pairs = frozenset[tuple[int, int]]


class Pool(NamedTuple):
    """The unlabelled samples, with a key and an uncertainty for each item."""

    offsets: Ints
    keys: Ints  # Items that are alike, such as those of one word, share a key.
    uncertainties: Floats
    hashes: Ints  # Of each sample's features.


def suggest_sequences(model: ChainModel, X: Any, budget: int, n_threads: int = 1) -> list[int]:
    budget = check_integer("budget", budget)
    check_samples(X)
    X = [*map(_rereadable, X)]
    pool = _pool(model, X, n_threads)
    return _choose(pool, budget, fingerprints.are_among(pool.hashes, model.trained_on))


def suggest_texts(model: SpanModel, texts: list[str], budget: int, n_threads: int = 1) -> list[int]:
    budget, passages, lengths = check_integer("budget", budget), [], []
    for number, text in enumerate(texts):
        tokens = model.rules.tokens(text, number)
        cuts = itertools.pairwise(model.rules.cuts(text, tokens))
        passages += [Passage.of(text, tokens, first, end) for first, end in cuts]
        lengths.append(len(tokens.rows))
    pool = _pool(model, passages, n_threads)._replace(offsets=offsets_of(lengths))
    return _choose(
        pool, budget, fingerprints.are_among(fingerprints.of_texts(texts), model.trained_on)
    )


def _rereadable(sample: Any) -> Any:
    """Turn an iterator into a list, since each sample is read twice."""
    return list(sample) if hasattr(sample, "__next__") else sample


def _pool(model: NodeModel, X: list[Any], n_threads: int) -> Pool:
    # A margin is on the scale of its costs, so at beta=inf a beta of 1 will do to rank by.
    beta = model.prediction_beta if model.prediction_beta < math.inf else 1.0

    def assess(part: Any) -> tuple[Ints, Floats, Ints]:
        batch = encoder.encode(part)
        [probabilities] = model.each(lambda p: model.probabilities(p, beta), [batch], None)
        return (
            np.diff(batch.offsets),
            1 - probabilities.max(axis=1),
            fingerprints.of_samples(encoder, batch),
        )

    encoder = model.scorer.encoder
    parts = list(in_order(assess, encoder.parts(X), n_threads))
    if not any(lengths.any() for lengths, *_ in parts):
        raise NoDataError("there is nothing to choose from: X has no samples, or only empty ones")
    lengths, uncertainties, hashes = map(np.concatenate, zip(*parts, strict=True))
    if encoder.reads_tokens:
        known: dict[str, int] = {}
        words = (x if isinstance(x, str) else x[0] for x in itertools.chain.from_iterable(X))
        keys = np.array([known.setdefault(word.lower(), len(known)) for word in words])
    else:
        keys = _feature_keys(list(encoder.batches(X)))
    return Pool(offsets_of(lengths), keys, uncertainties, hashes)


def _feature_keys(batches: list[Batch]) -> Ints:
    """Number the distinct rounded rows by their random sums, which almost never collide."""
    rng, dense = np.random.default_rng(0), np.vstack([batch.dense for batch in batches])
    steps = _GRID * np.where((spread := dense.std(axis=0)) > 0, spread, 1.0)
    sums = (np.round(dense / steps) * rng.random(len(steps))).sum(axis=1)
    rows, count = stack([batch.sparse for batch in batches]), batches[0].n_sparse
    values = rows.all_values()
    sizes = np.bincount(rows.indices, abs(values), count) / np.maximum(
        np.bincount(rows.indices, None, count), 1
    )
    steps = _GRID * np.where(sizes > 0, sizes, 1.0)[rows.indices]
    terms = np.round(values / steps) * rng.random(count)[rows.indices]
    sums += np.bincount(rows.row_of_entries(), terms, rows.n_rows)
    return np.unique(sums, return_inverse=True)[1]


def _choose(pool: Pool, budget: int, labelled: Bools) -> list[int]:
    """Choose samples by lazy greedy selection, of those that are not ``labelled`` already."""
    offsets, keys, uncertainties, _ = pool
    weights, lengths = np.bincount(keys) ** _FREQUENCY_POWER, np.diff(offsets)

    def gain(n: int) -> float:
        items = slice(offsets[n], offsets[n + 1])
        words, firsts = np.unique(keys[items], return_index=True)
        return float(weights[words] @ uncertainties[items][firsts] / (lengths[n] + _OVERHEAD))

    # A sample's gain only falls, so it is recomputed only when its stale value is the largest.
    samples = np.arange(len(lengths)).repeat(lengths)
    totals = np.bincount(samples, weights[keys] * uncertainties, len(lengths))
    bounds = totals / (lengths + _OVERHEAD)
    heap = sorted((-bounds[n], n) for n in np.flatnonzero((lengths > 0) & ~labelled).tolist())
    chosen, duplicates = [], _NearDuplicates()
    while heap and budget:
        stale, n = heapq.heappop(heap)
        sample_keys = keys[offsets[n] : offsets[n + 1]]
        pairs = frozenset(itertools.pairwise([-1, *sample_keys.tolist(), -1]))
        if lengths[n] > budget or pairs in duplicates:
            continue
        if heap and (entry := (-gain(n), n)) > heap[0] and entry[0] > _LAZY_RATIO * stale:
            heapq.heappush(heap, entry)
            continue
        chosen.append(n)
        budget -= int(lengths[n])
        weights[sample_keys] *= _DECAY
        duplicates.add(pairs)
    return chosen


class _NearDuplicates:
    """The chosen samples, each as its pairs of neighbours. It contains their near duplicates."""

    def __init__(self) -> None:
        self._holders = collections.defaultdict[tuple[int, int], list[_Pairs]](list)

    def add(self, pairs: _Pairs) -> None:
        for pair in pairs:
            self._holders[pair].append(pairs)

    def __contains__(self, pairs: _Pairs) -> bool:
        # A sample with enough of the pairs cannot lack all of these rarest ones.
        needed = math.ceil(_MIN_OVERLAP * len(pairs))
        postings = sorted((self._holders.get(pair, []) for pair in pairs), key=len)
        rarest = itertools.chain.from_iterable(postings[: len(pairs) - needed + 1])
        return any(len(pairs & other) >= needed for other in rarest)
