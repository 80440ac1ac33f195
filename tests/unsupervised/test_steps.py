"""Levels that switch in steps, under filtered noise and under drift."""

import brute
import chains
import numpy as np
import pytest
import recordings
from scipy.special import logsumexp
from scipy.stats import norm

from margent import ChainClustering
from margent._unsupervised.levels import steps
from margent.metrics import one_to_one_error


def test_a_round_of_em_is_that_of_enumeration(rng, monkeypatch):
    monkeypatch.setattr(steps, "RESOLUTION", 0.0)
    z, start = rng.normal(size=(10, 1)), np.array([0, 0, 1, 1, 0, 1, 1, 1, 0, 0])
    search = steps.StepSearch(z, np.array([0, 10]), np.arange(1, 10), 1, rng)

    def inputs(path):
        return np.column_stack([z[:-1], np.eye(2)[path[1:]], np.eye(2)[path[:-1]]])

    weights = np.linalg.lstsq(inputs(start), z[1:, 0])[0]
    spread = (z[1:, 0] - inputs(start) @ weights).std()
    pairs = np.eye(2)[start[:-1]].T @ np.eye(2)[start[1:]] + 0.1
    table, paths = np.log(pairs / pairs.sum(axis=1, keepdims=True)), brute.paths(10, 2)
    scores = np.array([norm.logpdf(z[1:, 0], inputs(p) @ weights, spread).sum() for p in paths])
    scores += table[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    expected = np.tensordot(np.exp(scores - logsumexp(scores)), np.eye(2)[paths], 1)
    np.testing.assert_allclose(search._fit(start, 2, 1).posterior, expected, atol=2e-3)


@pytest.mark.parametrize("n_states", ["auto", 4])
def test_quick_levels_under_filtered_noise(n_states):
    x, y = recordings.quick_levels(1)
    model = ChainClustering(n_states).fit([x])
    assert (model.n_states_, model.kind_, model.method_) == (4, "level", "steps")
    assert one_to_one_error(y, model.labels_[0]) < 0.01


def test_levels_are_counted_beside_a_drifting_column():
    X, y = chains.family("drift", 2, count=1, length=5000)
    assert one_to_one_error(y, ChainClustering("auto").fit_predict(X)) < 0.08


def test_a_clock_is_no_state(rng):
    y = np.arange(600) // 120 % 2
    x = np.column_stack([4 * y + rng.normal(size=600), rng.normal(size=600), 5.0 * np.arange(600)])
    assert one_to_one_error(y, ChainClustering(2).fit_predict([x])[0]) < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("number", range(7))
def test_noise_drift_and_cycles_have_one_state(number):
    x, _ = recordings.stateless(5, 2500)[number]
    assert ChainClustering("auto").fit([x]).n_states_ == 1
