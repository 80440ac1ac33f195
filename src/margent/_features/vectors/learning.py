"""From the counts of neighbours to a vector for each word, and a rule for unseen ones.

A word's contexts are its neighbours' keys, last two letters and shapes, and its own shape. With C
the square roots of their counts, the vectors are the leading left singular vectors of

    C[i, j] / (row sum[i] ** 0.5 * column sum[j] ** 0.375),

less the first, which follows frequency, and with rows of length 1. A ridge regression then predicts
them from spelling, and a word that was seen n times is pulled towards that by 3 / (n + 3). Last,
the vectors lose their mean over the text and get a length of 1 again, which the pull had shortened.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from margent._data.limits import FEWEST_TO_FORGET
from margent._data.strings import name_hashes
from margent._data.vocabulary import Vocabulary
from margent._features.tokens.transforms import TRANSFORMS, Transformed
from margent._features.vectors.counting import GAP, Neighbours
from margent._features.vectors.spelling import keys_of, of_unit_length, spellings
from margent._native.types import Ids, Ints, Singles

# The commonest keys have vectors of their own, and the commonest contexts are used.
MOST_WORDS = 100_000
_MAX_CONTEXTS = 100_000
_PRIOR_COUNT, _RIDGE = 3.0, 3.0
_POWER_STEPS, _OVERSAMPLING, _RIDGE_STEPS = 5, 20, 25


class LearntVectors(NamedTuple):
    """The vectors of the known keys, and the weights that predict a vector from spelling."""

    keys: Vocabulary
    of_keys: Singles  # (n_keys, dimensions)
    spellings: Vocabulary
    of_spellings: Singles  # (n_spellings + 1, dimensions): the last row is the intercept.


def learn(neighbours: Neighbours, dimensions: int) -> LearntVectors:
    words, pairs = neighbours
    keys = Vocabulary()
    key_of = keys.add(keys_of(words))
    frequency = np.asarray(pairs.sum(axis=1)) * (np.arange(len(key_of)) != GAP)
    counts = np.bincount(key_of, frequency)
    kept = _commonest(counts, MOST_WORDS)
    members = _indicators(key_of).T.tocsr()[kept]

    views = Transformed(words)
    suffix, shape = (
        _indicators(Vocabulary.distinct(views.by(TRANSFORMS[name]))[1])
        for name in ("suffix2", "shape")
    )
    of_words, pairs = scipy.sparse.hstack([_indicators(key_of), suffix, shape]), pairs.astype("f4")
    shapes = members @ (scipy.sparse.diags_array(frequency.astype("f4")) @ shape)
    sides = [members @ side @ of_words for side in (pairs, pairs.T.tocsr())]
    contexts = scipy.sparse.hstack([*sides, shapes], format="csr")
    del sides
    with threadpool_limits(1):  # The rounding of BLAS depends on its number of threads.
        vectors = _embed(contexts[:, _commonest(contexts.sum(axis=0), _MAX_CONTEXTS)], dimensions)

    keys, trust = keys.subset(kept), (counts[kept] / (counts[kept] + _PRIOR_COUNT)).astype("f4")
    # A key is spelt in its commonest form, since the shape of that tells a name from a noun.
    order = np.lexsort((-frequency, key_of))
    names, uses = spellings(words, order[np.searchsorted(key_of[order], kept)])
    affixes = Vocabulary()
    spelt = _indicators(affixes.add(names)[uses])
    # A piece that one word alone has says nothing of any other.
    shared = np.flatnonzero(spelt.sum(axis=0) > 1)
    spelt, mean = spelt[:, shared], np.average(vectors, 0, trust)
    weights = _ridge(spelt, vectors - mean, trust)
    vectors += (1 - trust[:, None]) * (spelt @ weights + mean - vectors)
    centre = np.average(vectors, 0, counts[kept]).astype("f4")
    of_spellings = np.vstack([weights, mean - centre])
    # The vectors are stored, so they must not spell out what the text has once, nor its order.
    stored = _by_count(keys, counts[kept], 2 if frequency.sum() >= FEWEST_TO_FORGET else 1)
    pieces = _by_count(affixes := affixes.subset(shared), np.asarray(spelt.sum(axis=0)), 1)
    of_keys = of_unit_length(vectors - centre)[stored]
    return LearntVectors(
        keys.subset(stored), of_keys, affixes.subset(pieces), of_spellings[[*pieces, -1]]
    )


def _by_count(names: Vocabulary, counts: NDArray[Any], min_count: int) -> Ints:
    """Return the ids of names with ``min_count``, or else the commonest, by count and then hash."""
    order = np.lexsort((name_hashes(names.packed()), -counts))
    return order[: max(np.count_nonzero(counts >= min_count), 1)]


def _commonest(counts: NDArray[Any], limit: int) -> Ints:
    return np.argsort(-counts, kind="stable")[: min(limit, np.count_nonzero(counts))]


def _indicators(ids: Ids) -> Any:
    """Build a sparse row for each entry or row of ``ids``, with a 1 in each column it names."""
    indptr = np.arange(0, ids.size + 1, ids.size // len(ids), dtype=np.int32)
    return scipy.sparse.csr_array((np.ones(ids.size, "f4"), ids.ravel(), indptr))


def _embed(counts: Any, dimensions: int) -> Singles:
    """Compute the vectors by randomised subspace iteration (Halko, Martinsson and Tropp, 2011)."""
    np.sqrt(counts.data, out=counts.data)
    by_row, by_column = (np.maximum(counts.sum(axis=axis), 1.0) for axis in (1, 0))
    counts.data *= (by_row**-0.5).repeat(np.diff(counts.indptr))
    counts.data *= (by_column**-0.375)[counts.indices]
    width = min(dimensions + _OVERSAMPLING, *counts.shape)
    # The start is fixed, so that the vectors are reproducible.
    image = np.random.default_rng(0).standard_normal((counts.shape[1], width), np.float32)
    for _ in range(_POWER_STEPS):
        basis = scipy.linalg.qr(counts @ image, mode="economic", overwrite_a=True)[0]
        image = counts.T @ basis
    eigenvalues, rotation = np.linalg.eigh((image.T @ image).astype(np.float64))
    # A small text has fewer directions than were asked for, and the rest stay zero.
    leading = np.flatnonzero(eigenvalues > 1e-5 * eigenvalues[-1])[::-1][1 : dimensions + 1]
    vectors = np.zeros((len(basis), dimensions), np.float32)
    vectors[:, : len(leading)] = basis @ rotation[:, leading].astype("f4")
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return vectors


def _ridge(inputs: Any, targets: Singles, weights: Singles) -> Singles:
    """Solve a weighted ridge regression for every target, by Jacobi-preconditioned CG."""
    weighted = (inputs.T @ scipy.sparse.diags_array(weights)).tocsr()
    diagonal, residual = weighted.sum(axis=1)[:, None] + _RIDGE, weighted @ targets
    solution, direction = np.zeros_like(residual), np.zeros_like(residual)
    last_rho, tiny = np.ones(targets.shape[1], "f4"), np.float32(1e-20)
    for _ in range(_RIDGE_STEPS):
        scaled = residual / diagonal
        rho = np.einsum("ij,ij->j", residual, scaled) + tiny
        direction, last_rho = scaled + rho / last_rho * direction, rho
        image = weighted @ (inputs @ direction) + _RIDGE * direction
        step = rho / (np.einsum("ij,ij->j", direction, image) + tiny)
        solution += step * direction
        residual -= step * image
    return np.asarray(solution, np.float32)
