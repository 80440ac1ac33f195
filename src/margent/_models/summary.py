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
    """The options and results of training, and the ``top`` largest weights of each state."""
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
        own = sparse.indices == k
        values = np.concatenate([dense[:, k], sparse.values[own]])
        numbers = np.concatenate([np.arange(len(dense)), features[own]])
        weights[state] = [(names[numbers[j]], values[j]) for j in _largest(values, top)]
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
    """For states found without labels, their means and chances stand in for the weights."""
    if contents.header["estimator"] != "ChainClustering":
        return Scorer.restore(contents, chain=contents.arrays["transitions"].size > 0)
    from margent._models.states import StateScorer, chain_weights

    own = StateScorer.restore(contents, chain=True)
    width, none = own.encoder.n_dense + own.encoder.n_sparse, np.zeros(own.n_states)
    means = contents.array("means", np.float64, own.n_states, width)
    return Scorer(
        own.encoder, own.classes, chain_weights(means.T, none, none, own.dynamics.transitions)
    )


def _largest(values: Floats, top: int) -> list[int]:
    return [j for j in np.argsort(-values, kind="stable")[:top].tolist() if values[j] > 0]


def _plain(value: Any) -> Any:
    """The value itself if JSON has it, and otherwise its text."""
    value = value.item() if isinstance(value, np.generic) else value
    finite = isinstance(value, float) and np.isfinite(value)
    return value if finite or value is None or isinstance(value, str | int) else repr(value)
