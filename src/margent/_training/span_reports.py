"""What a trained model of spans makes of given ones: its temperature, and its reasons."""

import collections
import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from margent._data.batch import Batch
from margent._data.spans import Span
from margent._data.sparse_rows import stack
from margent._inference.calibration import calibrated_beta
from margent._inference.entities import EntityLattice
from margent._inference.probability import Evidence
from margent._models.layers import Layer, label_of_states
from margent._models.scorer import largest_first
from margent._models.spans import SpanModel
from margent._native.types import Bools, Ints
from margent._training.alignment import Corpus, read_corpus
from margent._training.sequences import Inputs
from margent._training.span_layers import Forest, layers_of

_LONGEST = 4096  # Longer passages are calibrated on in parts.


def calibrated(model: SpanModel, inputs: Inputs) -> SpanModel:
    """Return the model at the temperature that makes these spans likeliest."""
    corpus = read_corpus(*inputs, model.rules.tokenizer, model.rules)
    forest, k = Forest.of(corpus, model.labels), len(model.labels)
    holders = model.shape.holders if model.shape else np.zeros((k, 2), bool)
    parts, weights = [], [np.empty(0)]
    for _, layer, states, lattice in _lattices(model, corpus, forest, holders, _LONGEST):
        labelled = lattice.restricted(np.eye(4 * k + 1, dtype=bool)[states])
        parts.append(Evidence(lattice, labelled, np.ones(len(layer.offsets) - 1, bool)))
        weights.append(corpus.weights[np.searchsorted(corpus.offsets(), layer.firsts, "right") - 1])
    return dataclasses.replace(
        model, prediction_beta=calibrated_beta(parts, np.concatenate(weights))
    )


def explanations(model: SpanModel, texts: list[str], spans: Any) -> list[list[dict[str, Any]]]:
    """Explain how much each span adds to its labelling's score, feature by feature."""
    corpus, k = (
        read_corpus(texts, spans, None, model.rules.tokenizer, model.rules),
        len(model.labels),
    )
    if unseen := {span.label for span in corpus.spans}.difference(model.labels):
        raise ValueError(f"{next(iter(unseen))!r} is not one of the model's labels")
    forest, results = Forest.of(corpus, model.labels), [[] for _ in texts]  # type: Forest, Any
    for batch, layer, states, lattice in _lattices(model, corpus, forest, forest.holders(), None):
        (starts, stops), scales = corpus.characters(), lattice.scales()
        owners = corpus.owners.repeat(np.diff(batch.offsets))
        scorer = model.scorer if layer.parents is None else model.inner_scorer
        firsts = np.flatnonzero((states < k) | (states > 3 * k)).tolist()
        ends = (np.flatnonzero((states // k == 1) | (states > 3 * k)) + 1).tolist()
        without = states.copy()
        for first, end in zip(firsts, ends, strict=True):
            without[first:end] = 3 * k
            score = lattice.score(states, first, end) - lattice.score(without, first, end)
            without[first:end], tokens = states[first:end], layer.tokens[first:end]
            parts: collections.Counter[str] = collections.Counter()
            for token, given in zip(tokens.tolist(), states[first:end].tolist(), strict=True):
                for state, factor in ((given, scales[given]), (3 * k, -scales[3 * k])):
                    if (column := model.scorer_states[state]) >= 0:
                        shares = scorer.contributions(batch, token, column).items()
                        parts.update({name: float(factor * x) for name, x in shares})
            label = model.labels[label_of_states(k)[states[first]]]
            results[owners[tokens[0]]].append(
                {
                    "span": Span(label, int(starts[tokens[0]]), int(stops[tokens[-1]])),
                    "score": score,
                    "features": largest_first(dict(parts)),
                    "prior": score - sum(parts.values()),
                }
            )
    return [sorted(row, key=lambda x: (x["span"].start, -x["span"].stop)) for row in results]


def _lattices(
    model: SpanModel, corpus: Corpus, forest: Forest, holders: Bools, longest: int | None
) -> Iterator[tuple[Batch, Layer, Ints, EntityLattice]]:
    """Yield each layer of the corpus, with all the features, its given states and its lattice."""
    if not (parts := list(model.scorer.encoder.batches(corpus.passages))):
        return
    dense, sparse = np.vstack([x.dense for x in parts]), stack([x.sparse for x in parts])
    batch = Batch(corpus.offsets(), dense, sparse, parts[0].n_sparse)
    for layer, states in layers_of(corpus, forest, holders, longest):
        yield batch, layer, states.astype(np.int64), model.lattice(batch, layer)
