"""Labels for unlabelled measurements, by likelihood-ratio EM with the known labels clamped.

It is the method of `ratio`, started from a logistic regression on the known labels. The tagger is
then trained on both parts, so its model is an ordinary one.

EM assumes that the labels are all that makes neighbours alike. Where its result shows otherwise, it
has followed something else, such as drift, and the tagger is trained on the known labels alone.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.special import log_softmax, logsumexp

from margent._data.batch import Batch, joined_offsets
from margent._data.limits import MAX_UNLABELLED_COLUMNS
from margent._data.sparse_rows import stack
from margent._models.chain import legal_paths
from margent._native.memory import require_memory
from margent._native.types import Bools, Floats, Ints
from margent._structures.chain import barrier_of
from margent._training.chains import ChainData
from margent._unsupervised.levels.drift import residuals
from margent._unsupervised.levels.ratio import RatioData, estimate_dynamics, regress
from margent._unsupervised.levels.views import whitening
from margent._unsupervised.positions import edge_heads

_ROUNDS, _START_ROUNDS, _L2, _RIDGE = 15, 6, 1.0, 1.0
# In EM, the known labels together weigh at least this share of the others.
_KNOWN_SHARE = 0.1
# The most that neighbours' scores may correlate within states. Independent noise gave up to 0.11,
# and recordings that EM did harm to at least 0.22.
_MAX_CORRELATION = 0.15
# In the tagger's fit, the inferred labels together weigh at most this many times the known ones.
_INFERRED_WEIGHT = 3.0


def with_inferred_labels(matrices: Iterable[Any], data: ChainData) -> ChainData:
    if (width := data.encoder.n_dense + data.encoder.n_sparse) > MAX_UNLABELLED_COLUMNS:
        raise ValueError(
            f"unlabelled matrices may have {MAX_UNLABELLED_COLUMNS:,} columns; got {width:,}"
        )
    try:
        parts = [data.batch, *data.encoder.batches(matrices)]
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"unlabelled must have matrices like those of X, but its {error}") from None
    offsets, n = joined_offsets(parts), len(data.labels.entries)
    require_memory(32 * offsets[-1] * width, "the unlabelled data", "Give less of it.")
    dense, sparse = np.vstack([part.dense for part in parts]), stack([p.sparse for p in parts])
    batch = Batch(offsets, dense, sparse, data.batch.n_sparse)

    targets = data.labels.targets(data.classes)
    weights = data.sample_weight.repeat(np.diff(data.batch.offsets))
    allowed = np.ones((offsets[-1], len(data.classes)), bool)
    allowed[:n] = targets.allowed[targets.ids] | (weights == 0)[:, None]
    columns = np.hstack([dense, sparse.to_array(batch.n_sparse)])
    states = _infer(_whitened(columns), offsets, allowed, data.forbidden)
    if states is None:
        return data
    weight = min(weights[weights > 0].mean(), _INFERRED_WEIGHT * weights.sum() / (len(states) - n))
    return data.extended(batch, [data.classes[k] for k in states[n:].tolist()], weight)


def _whitened(columns: Floats) -> Floats:
    columns = columns / np.where((peak := np.abs(columns).max(axis=0)) > 0, peak, 1.0)
    columns -= columns.mean(axis=0)
    columns /= np.where((std := columns.std(axis=0)) > 1e-14, std, 1.0)
    return columns @ whitening(columns, _RIDGE)


def _infer(rows: Floats, offsets: Ints, allowed: Bools, forbidden: Bools) -> Ints | None:
    """Find each position's likeliest legal label, or None if the data does not suit EM."""
    known = allowed.sum(axis=1) == 1
    if not known.any():
        raise ValueError("to label the unlabelled matrices, y must give some item a single label")
    offsets, one_hot = np.unique(offsets), (allowed & known[:, None]).astype(np.float64)
    data = RatioData(rows, np.arange(len(rows)), offsets, np.ones(rows.shape[1]))
    weights = np.zeros((rows.shape[1] + 1, allowed.shape[1]))
    for _ in range(_START_ROUNDS):
        weights = regress(data._replace(rows=rows[known]), one_hot[known].T.copy(), weights, _L2)
    heads = edge_heads(offsets)
    dynamics = estimate_dynamics(offsets, one_hot, one_hot[heads - 1].T @ one_hot[heads])

    row_weights = np.where(known, max(1.0, _KNOWN_SHARE * (~known).sum() / known.sum()), 1.0)
    for _ in range(_ROUNDS):
        log_proba = log_softmax(rows @ weights[:-1] + weights[-1], axis=1)
        lattice = dynamics.lattice(offsets, log_proba - logsumexp(log_proba, axis=0))
        lattice = lattice.restricted(allowed).with_barrier(barrier_of(forbidden, 1))
        posterior, values, pairs = lattice.expectations(1.0)
        if not np.isfinite(values).all():
            raise ValueError("the constraints allow no labelling of an unlabelled sample")
        dynamics = estimate_dynamics(offsets, posterior, pairs)
        weights = regress(data, (posterior * row_weights[:, None]).T.copy(), weights, _L2)
    states = legal_paths(offsets, posterior, forbidden).states()
    return None if _correlated_within_states(rows @ weights[:-1], states, heads) else states


def _correlated_within_states(scores: Floats, states: Ints, heads: Ints) -> bool:
    """Return whether neighbours' scores still correlate once each state's mean is removed."""
    # Scores and not columns, since a slow column that EM ignores does no harm.
    scores = scores - scores.mean(axis=1, keepdims=True)
    errors = residuals(np.eye(scores.shape[1])[states], scores)
    lagged = np.vdot(errors[heads], errors[heads - 1])
    variance = np.vdot(errors[heads], errors[heads])
    return bool(abs(lagged) > _MAX_CORRELATION * variance)
