import multiprocessing
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import brute
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from margent import ChainTagger


@pytest.mark.parametrize("beta", [0.3, 1.0, 20.0, np.inf])
@pytest.mark.parametrize("scale", [1, 1e3, 1e9])
@pytest.mark.parametrize("restricted", [False, True])
def test_inference_is_that_of_enumeration(beta, scale, restricted, rng):
    X, y = brute.random_chains(rng)
    tagger = ChainTagger(beta=beta, cost=1).fit(X, y)
    X = [x * scale for x in X]
    choices = [None, 0, {1, 2}, {0, 2}] if restricted else [None]
    limits = [[choices[rng.integers(len(choices))] for _ in x] for x in X]
    allowed = limits if restricted else None
    predicted = tagger.predict(X, allowed=allowed)
    for n, x in enumerate(X):
        every, scores = brute.path_scores(tagger, x)
        scores[~brute.label_mask(limits[n], range(3))[np.arange(len(x)), every].all(1)] = -np.inf
        assert predicted[n] == every[scores.argmax()].tolist()
        if (beta := tagger.prediction_beta_) < np.inf:
            marginals = np.tensordot(brute.distribution(scores, beta), np.eye(3)[every], 1)
            assert_allclose(tagger.predict_proba(X, allowed=allowed)[n], marginals, atol=1e-9)
            [gold] = scores[(every == y[n]).all(axis=1)]
            expected = beta * (gold - brute.soft_max(scores, beta))
            found = tagger.log_probability(X, y, allowed=allowed)[n]
            assert found == pytest.approx(expected, abs=1e-11 * scale)


def test_log_probability_sums_over_sets(tagger):
    X = [["The", "dog"]] * 4
    one, other, both, unseen = tagger.log_probability(
        X, [["D", "N"], ["V", "N"], [{"D", "V"}, "N"], ["D", "unseen"]]
    )
    assert both == pytest.approx(np.logaddexp(one, other))
    assert unseen == -np.inf


def test_margin_models_have_no_probabilities(sentences):
    tagger = ChainTagger(features="text", beta=np.inf, cost="hamming").fit(*sentences)
    with pytest.raises(ValueError, match="calibrate"):
        tagger.predict_proba(sentences[0])


def test_restrictions_line_up_across_chunks(tagger):
    X, allowed = [["dog"] * 7] * 9000, [["DNV"[n % 3]] * 7 for n in range(9000)]
    assert tagger.predict(iter(X), allowed=iter(allowed)) == allowed


@pytest.mark.slow
def test_a_million_items(rng):
    x = rng.normal(size=(1_000_000, 1))
    y = (x[:, 0] > 0).astype(int)
    tagger = ChainTagger().fit([x[:500]], [y[:500]])
    [probabilities] = tagger.predict_proba([x])
    assert_allclose(probabilities.sum(axis=1), 1, atol=1e-9)
    assert tagger.score([x], [y]) > 0.95


@pytest.mark.slow
def test_two_thousand_labels():
    y = np.arange(0, 2000, 50).reshape(4, 10).tolist()
    X = [[[f"word{k}"] for k in labels] for labels in y]
    assert ChainTagger(classes=range(2000), tol=0.1).fit(X, y).predict(X) == y


def test_threads_pickles_and_forks_agree(tagger, sentences):
    X = sentences[0] * 50
    alone = np.vstack(tagger.predict_proba(X))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(tagger.predict_proba, [X] * 16))
    results.append(pickle.loads(pickle.dumps(tagger)).predict_proba(X))
    if "fork" in multiprocessing.get_all_start_methods():
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            pool = multiprocessing.get_context("fork").Pool(1)
        with pool:
            results.append(pool.apply(tagger.predict_proba, [X]))
    assert all(np.array_equal(np.vstack(result), alone) for result in results)


def test_works_with_scikit_learn(tagger, sentences):
    assert clone(tagger).get_params() == tagger.get_params()
    as_dicts = FunctionTransformer(lambda X: [[{"w": w} for w in s] for s in X])
    grid = {"chaintagger__l1": [100.0, 0.0]}
    search = GridSearchCV(make_pipeline(as_dicts, ChainTagger()), grid, cv=3).fit(*sentences)
    assert search.best_params_ == {"chaintagger__l1": 0.0}
    assert search.predict(sentences[0]) == sentences[1]


def test_weights_refuse_edits_that_would_be_lost(tagger):
    with pytest.raises(ValueError, match="read-only"):
        tagger.coef_[0, 0] = 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{}, {"beta": np.inf, "cost": 1}, {"constraints": [(0, 5)], "solver": "lbfgs"}]
)
def test_many_labels_give_one_model_whether_or_not_transitions_are_listed(
    options, monkeypatch, rng
):
    y = [((start + np.arange(4) * rng.integers(1, 3)) % 40).tolist() for start in range(40)] * 2
    X = [[{"w": str(k + rng.integers(3))} for k in labels] for labels in y]
    listed = ChainTagger(tol=1e-7, **options).fit(X, y)
    monkeypatch.setattr("margent._objective.design.worth_listing", lambda _: None)
    whole = ChainTagger(tol=1e-7, **options).fit(X, y)
    assert listed.objective_ == pytest.approx(whole.objective_, rel=2e-7)
    assert np.allclose(listed.transitions_, whole.transitions_, atol=1e-2)
    assert 0 < np.count_nonzero(listed.transitions_) <= 80


def test_threads_change_no_prediction_and_no_error(tagger, sentences, monkeypatch):
    monkeypatch.setattr("margent._features.encoding._CHUNK", 4)
    X, y = sentences
    allowed = [[None] * (len(x) - 1) + [{"D", "N"}] for x in X]

    def results():
        probabilities = [p.tolist() for p in tagger.predict_proba(iter(X))]
        return (
            tagger.predict(X, allowed=allowed),
            probabilities,
            tagger.log_probability(X, y).tolist(),
        )

    alone = results()
    tagger.set_params(n_jobs=3)
    assert results() == alone
    with pytest.raises(ValueError, match="sample 15, item 0"):
        tagger.predict([*X, [3], *X, [4]])
