"""Live use, against inference on each prefix of the whole sequence's scores."""

import itertools
import pickle

import chains
import numpy as np
import pandas as pd
import pytest
import recordings
import scipy.sparse
from numpy.testing import assert_allclose

from margent import ChainClustering, ChainTagger, Template, Terms, WordVectors
from margent._inference.durations import with_min_duration
from margent._inference.lattice import Lattice
from margent._structures.chain import barrier_of

RNG = np.random.default_rng(0)
WORDS = [RNG.choice(["New", "York", "is", "far", "x1"], 30).tolist() for _ in range(4)]
TAGS = [[{"New": "B-X", "York": "B-Y"}.get(word, "O") for word in words] for words in WORDS]
CLOSED = [["B-X", "I-X", "E-X", "O", "S-X"] * 6] * 4
ROWS, STATES = chains.family("gaussian", 0, count=4, length=40)
BIGRAMS = Template("U0:%x[-3,0]\nU1:%x[1,0]\nB1:%x[-1,0]/%x[0,0]\nB")


def with_gaps(x):
    x = x.copy()
    x[[20, 21, 22, 50, 90, 91, 92, 93, 94]] = np.nan
    return x


def shapes(kind, model):
    x, y = recordings.made_up(kind, 0, changes=10)
    middle = np.argmax(y != y[0])
    return model.fit([x], [y]), with_gaps(x[middle - 70 : middle + 70])


def svm():
    return ChainTagger(beta=np.inf, cost=1).fit(ROWS, STATES).calibrate(ROWS, STATES), ROWS[0]


def words(y=TAGS, **options):
    return ChainTagger(**options).fit(WORDS, y), WORDS[0]


def rows(model, form=np.asarray):
    X = [form(x) for x in ROWS]
    return model.fit(X, list(STATES)), X[0]


# How to make each model and its sequence; and how far its features look ahead.
CASES = {
    "matrix": (lambda: rows(ChainTagger()), 0),
    "frame": (lambda: rows(ChainTagger(), lambda x: pd.DataFrame(x, columns=["a", "b"])), 0),
    "sparse": (lambda: rows(ChainTagger(), scipy.sparse.csr_matrix), 0),
    "dicts": (lambda: rows(ChainTagger(), lambda x: [{"a": a, "b": b} for a, b in x]), 0),
    "hidden": (lambda: rows(ChainTagger(hidden_states=2, beta=2, cost=1, tol=0.05)), 0),
    "svm": (svm, 0),
    "text": (lambda: words(features="text"), 2),
    "constraints": (lambda: words(CLOSED, features="characters", constraints="bioes"), 2),
    "bigrams": (lambda: words(features=BIGRAMS), 1),
    "terms": (lambda: words(features=Terms(["new york", "is"])), 6),
    "vectors": (lambda: words(features=WordVectors(WORDS * 5)), 1),
    "levels": (lambda: rows(ChainClustering(3)), 0),
    "durations": (lambda: rows(ChainClustering(3, min_duration=4)), 0),
    "window": (lambda: rows(ChainClustering(3, method="relabel", window=5)), 2),
    "autoregression": (lambda: shapes("resonances", ChainClustering(2)), 5),
    "filters": (lambda: shapes("waveforms", ChainClustering(2)), None),
    "recording": (lambda: shapes("tones", ChainTagger(features="recording")), 41),
}


def on_prefixes(estimator, x, delay):
    model = estimator._model
    scorer, k = model.scorer, model.scorer.n_states
    [batch] = scorer.encoder.batches([x])
    nodes, tables = scorer.scores(batch), scorer.tables(batch)
    nodes[-1, :k] -= scorer.weights.end
    if len(barrier := barrier_of(model.forbidden, scorer.states_per_label).copy()):
        barrier[-1] = 0.0
    found = []
    for t in range(len(nodes) - delay):
        stop = t + delay + 1
        prefix = Lattice(np.array([0, stop]), nodes[:stop], tables[:stop]).with_barrier(barrier)
        found.append(
            model.probabilities(
                with_min_duration(prefix, model.min_duration), model.prediction_beta
            )[t]
        )
    return np.array(found)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_it_is_inference_on_each_prefix(name, rng):
    make, ahead = CASES[name]
    model, x = make()
    length, within = len(model.predict([x])[0]), 1e-9 if ahead is not None and ahead < 9 else 2e-3
    for delay in (0, 5):
        stream, expected = model.stream(delay), on_prefixes(model, x, delay)
        assert ahead is None or stream.lag == delay + ahead
        for cuts in (range(length + 1), [0, *np.sort(rng.integers(length, size=8)), length]):
            found = np.empty((0, len(model.classes_)))
            for start, stop in itertools.pairwise(cuts):
                found = np.vstack([found, stream.update(x[start:stop])])
                assert len(found) == max(stop - stream.lag, 0)
            assert_allclose(found, expected[: len(found)], atol=within)
            assert_allclose(stream.finish(), model.predict_proba([x])[0][len(found) :], atol=within)
    assert stream.finish().shape == (0, len(model.classes_))


def test_its_memory_is_constant_and_it_copies_what_it_keeps():
    model, x = rows(ChainClustering(3, method="relabel", window=5))
    stream, row, sizes, found = model.stream(3), np.empty((1, 2)), [], []
    for _ in range(8):
        for row[0] in x:
            found.append(stream.update(row))
        sizes.append(len(pickle.dumps({**vars(stream), "_model": None})))
    assert max(sizes) - min(sizes) < 8
    assert_allclose(np.vstack(found), model.stream(3).update(np.tile(x, (8, 1))), atol=1e-9)


def test_a_bad_position_leaves_it_as_it_was():
    model, x = rows(ChainTagger())
    stream = model.stream(2)
    found = [stream.update(x[:5])]
    for bad, message in [
        (x[5], r"positions: expected a \(length, n_features\) matrix.*\[position\]"),
        ([[1.0, np.nan]], "positions: item 0, column 1: a feature value must be finite"),
        ([[0, 0], [1e308, 0]], "position 6: the feature values are so large"),
        ("ab", "positions: expected it to be a whole sequence"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            stream.update(bad)
    found += [stream.update([]), stream.update(x[5:])]
    assert_allclose(np.vstack(found), model.stream(2).update(x))


def test_refusals():
    with pytest.raises(ValueError, match="cannot for a Python function"):
        words(features=["text", lambda tokens: [[w] for w in tokens]])[0].stream()
    with pytest.raises(ValueError, match="reads fixed places"):
        words(features=Template("u:%x[@-1,0]\nb"))[0].stream()
    with pytest.raises(ValueError, match="no probabilities"):
        rows(ChainTagger(beta=np.inf, cost=1))[0].stream()
    with pytest.raises(ValueError, match="delay must be at least 0"):
        rows(ChainTagger())[0].stream(-1)
