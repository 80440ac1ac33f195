"""A shortest run, against enumeration and in fitting."""

import io
import itertools

import brute
import chains
import numpy as np
import pytest
import recordings
from numpy.testing import assert_allclose
from scipy.special import logsumexp

import margent
from margent import ChainClustering
from margent._inference.durations import MinDurationLattice
from margent._inference.lattice import Lattice
from margent.metrics import one_to_one_error


def inner_runs(path):
    return [len(list(run)) for _, run in itertools.groupby(path)][1:-1]


def legal(paths, shortest):
    return np.array([min(inner_runs(path), default=shortest) >= shortest for path in paths])


@pytest.mark.parametrize("shortest", [2, 3, 5, 40])
@pytest.mark.parametrize(("beta", "size"), [(1.0, 1.0), (2.5, 1.0), (1.0, 300.0)])
def test_inference_is_that_of_the_paths_that_keep_it(rng, shortest, beta, size):
    offsets, table = np.array([0, 7, 7, 8, 14]), rng.normal(size=(3, 3))
    scores = size * rng.normal(size=(14, 3))
    scores[[2, 10, 11], [0, 1, 1]] = -np.inf
    lattice = MinDurationLattice(Lattice.of(offsets, scores, table), shortest)
    (probabilities, values, pairs), expected = lattice.expectations(beta), np.zeros((3, 3))
    for n, start, stop in [(0, 0, 7), (2, 7, 8), (3, 8, 14)]:
        paths = brute.paths(stop - start, 3)
        paths = paths[legal(paths, shortest)]
        totals = scores[np.arange(start, stop), paths].sum(axis=1)
        totals += table[paths[:, :-1], paths[:, 1:]].sum(axis=1)
        shares = brute.distribution(totals, beta)
        assert values[n] == pytest.approx(logsumexp(beta * totals) / beta)
        assert lattice.values(np.inf)[n] == pytest.approx(totals.max())
        assert lattice.states()[start:stop].tolist() == paths[totals.argmax()].tolist()
        assert_allclose(
            probabilities[start:stop], np.tensordot(shares, np.eye(3)[paths], 1), atol=1e-9
        )
        np.add.at(expected, (paths[:, :-1], paths[:, 1:]), shares[:, None])
    assert_allclose(pairs, expected, atol=1e-9)


def test_every_prediction_keeps_it(rng):
    X, _ = chains.family("gaussian", 0, count=5)
    model, x = ChainClustering(3, min_duration=3).fit(X), [0.3 * rng.normal(size=(7, 2))]
    file = io.BytesIO()
    model.save(file)
    model, paths = margent.load(file.getvalue()), brute.paths(7, 3)
    shares = np.exp(model.log_probability(x * len(paths), paths))
    assert shares.sum() == pytest.approx(1)
    assert ((shares > 0) == legal(paths, 3)).all()
    best = paths[np.argsort(-shares)[:9]].tolist()
    assert model.predict(x) == best[:1]
    assert [path for path, _ in model.predict_nbest(x, 9)[0]] == best
    probabilities = np.tensordot(shares, np.eye(3)[paths], 1)
    assert_allclose(model.predict_proba(x)[0], probabilities, atol=1e-9)
    draws = np.array(model.sample(x, 2000, random_state=0)[0])
    assert legal(draws, 3).all()
    assert_allclose(np.eye(3)[draws].mean(axis=0), probabilities, atol=0.04)

    allowed = [[0, None, None, 1, None, None, 2]]
    kept = shares * (paths[:, [0, 3, 6]] == [0, 1, 2]).all(axis=1)
    spans = model.predict_spans(x, allowed=allowed)[0]
    assert len(spans) == 3
    for state, start, stop, confidence in spans:
        inside = np.pad(paths == state, [(0, 0), (1, 1)])
        exact = inside[:, start + 1 : stop + 1].all(axis=1) & ~inside[:, [start, stop + 1]].any(1)
        assert confidence == pytest.approx(kept[exact].sum() / kept.sum())
    with pytest.raises(ValueError, match=r"sample 0, item 3: .* min_duration=3"):
        model.predict(x, allowed=[[None, 0, 1, 0, None, None, None]])


@pytest.mark.slow
def test_it_holds_in_fitting_and_so_chooses_the_slower_states(rng):
    quick, slow = chains.states(rng, 1, 3000, 2, 0.9)[0], recordings.runs(rng, 29, 2, 150)[:3000]
    x = np.column_stack([4.0 * quick, 0.7 * slow]) + rng.normal(size=(3000, 2))
    assert one_to_one_error(quick, ChainClustering(2).fit_predict([x])[0]) < 0.05
    model = ChainClustering(2, min_duration=70).fit([x])
    assert one_to_one_error(slow, model.labels_[0]) < 0.08
    assert min(inner_runs(model.labels_[0])) >= 70


@pytest.mark.filterwarnings("ignore:no stretches differ", "ignore:only . of the")
@pytest.mark.parametrize(
    ("kind", "shortest"), [("tones", 100), ("waveforms", 450), ("tones", 2000)]
)
def test_states_of_shape_keep_it(kind, shortest):
    x, y = recordings.made_up(kind, 0, changes=9, k=3)
    model = ChainClustering(3, kind="shape", min_duration=shortest).fit([x])
    assert model.labels_ == model.predict([x])
    assert min(inner_runs(model.labels_[0]), default=shortest) >= shortest
    assert shortest > 150 or one_to_one_error(y, model.labels_[0]) < 0.03


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_duration": 0}, "at least 1"),
        ({"min_duration": 2.5}, "must be an integer"),
        ({"min_duration": 51}, "more than the 50"),
        ({"min_duration": 3, "method": "sdp"}, "cannot keep to min_duration"),
    ],
)
def test_refusals(rng, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ChainClustering(**options).fit([rng.normal(size=(50, 1))])
