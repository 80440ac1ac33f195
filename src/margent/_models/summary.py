"""A description of a saved model, for people."""

from typing import Any

import numpy as np

from margent._data.contents import Contents, interpreting
from margent._data.types import FilePath
from margent._models import files
from margent._models.scorer import Scorer
from margent._native.types import Floats
from margent._storage.values import from_json


def summarise(path: FilePath, top: int) -> dict[str, Any]:
    """Return the options and results of training, and each state's ``top`` largest weights."""
    contents = files.read(path)
    with interpreting(path):
        scorer = _scorer(contents)
        params = {name: from_json(value) for name, value in contents.header["params"].items()}
        results = {name: from_json(value) for name, value in contents.header["results"].items()}
        estimator = str(contents.header["estimator"])
    dense, sparse, transitions = (
        scorer.weights.dense,
        scorer.weights.sparse,
        scorer.weights.transitions,
    )
    names, block = scorer.encoder.feature_names(), scorer.states_per_label
    states = [f"{x}/{k}" if block > 1 else str(x) for x in scorer.classes for k in range(block)]
    ends = states
    if scorer.weights.segments.size:  # Its transitions are between labels, and not between tags.
        ends = [*(tag[2:] for tag in states if tag[0] == "S"), "O"]
        transitions = scorer.weights.segments[: len(ends)]
    features, weights = len(dense) + sparse.row_of_entries(), {}
    for k, state in enumerate(states):
        of_state = sparse.indices == k
        values = np.concatenate([dense[:, k], sparse.values[of_state]])
        indices = np.concatenate([np.arange(len(dense)), features[of_state]])
        weights[state] = [(names[indices[j]], values[j]) for j in _largest(values, top)]
    return {
        "estimator": estimator,
        "labels": list(map(str, scorer.classes)),
        "features": [source.description for source in scorer.encoder.sources],
        "n_features": len(names),
        "n_weights": scorer.weights.count_nonzero(),
        "params": {name: _plain(value) for name, value in params.items() if name != "features"},
        "results": {
            name.rstrip("_"): _plain(value)
            for name, value in results.items()
            if not isinstance(value, list)
        },
        "transitions": [
            (f"{ends[j // len(ends)]} -> {ends[j % len(ends)]}", transitions.flat[j])
            for j in _largest(transitions.ravel(), top)
        ],
        "weights": weights,
    }


def _scorer(contents: Contents) -> Scorer:
    """Restore the scorer. A clustering's means and probabilities stand in for the weights."""
    if contents.header["estimator"] != "ChainClustering":
        return Scorer.restore(contents, chain=contents.arrays["transitions"].size > 0)
    from margent._models.states import StateScorer, chain_weights

    scorer = StateScorer.restore(contents, chain=True)
    width, zeros = scorer.encoder.n_dense + scorer.encoder.n_sparse, np.zeros(scorer.n_states)
    means = contents.array("means", np.float64, scorer.n_states, width)
    return Scorer(
        scorer.encoder,
        scorer.classes,
        chain_weights(means.T, zeros, zeros, scorer.dynamics.transitions),
    )


def _largest(values: Floats, top: int) -> list[int]:
    return [j for j in np.argsort(-values, kind="stable")[:top].tolist() if values[j] > 0]


def _plain(value: Any) -> Any:
    """Return the value itself if JSON has its type, and otherwise its text."""
    value = value.item() if isinstance(value, np.generic) else value
    finite = isinstance(value, float) and np.isfinite(value)
    return value if finite or value is None or isinstance(value, str | int) else repr(value)
