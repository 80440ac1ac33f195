"""Choosing settings and calibrating, on held-out data."""

import dataclasses
import threading

import brute
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, cross_val_score

from margent import BagClassifier, ChainTagger, ChainTaggerCV, MulticlassClassifier
from margent._solvers.minimise import minimise
from margent._training.chain_options import ChainOptions
from margent._training.chains import ChainData
from margent._training.options import check_options
from margent._training.sequences import Inputs

SVM = {"beta": np.inf, "cost": "hamming"}


def test_equal_settings_are_tried_once(rng):
    grid = {"betas": [1, 2, np.inf], "cost_scales": [0, 1, 2], "l2s": [1, 2]}
    results = ChainTaggerCV(**grid).fit(*brute.random_chains(rng)).cv_results_
    tried = list(zip(results["beta"], results["cost_scale"], results["l2"], strict=True))
    forms = [(b * c, l2 / b) if b < np.inf else (b, l2 * c) for b, c, l2 in tried]
    finite = {(b * c, l2 / b) for b in (1, 2) for c in (0, 1, 2) for l2 in (1, 2)}
    assert sorted(forms) == sorted(finite | {(np.inf, l2) for l2 in (1, 2, 4)})


@pytest.mark.slow
@pytest.mark.parametrize("cost", ["hamming", {(0, 1): 3.0}], ids=str)
def test_scores_are_those_of_separate_fits(cost, rng):
    X, y = brute.random_chains(rng, 60)
    X = [[{"w": str(int(5 * row[0])), "v": row[1:]} for row in x] for x in X]
    grid = {"betas": [2, np.inf], "cost_scales": [0.5], "l2s": [0.5, 30]}
    tuned = ChainTaggerCV(cv=KFold(3), cost=cost, tol=1e-10, **grid).fit(X, y)
    half = {pair: brute.cost_table(cost, range(3))[pair] / 2 for pair in np.ndindex(3, 3)}
    results = tuned.cv_results_
    for beta, l2, score in zip(
        results["beta"], results["l2"], results["mean_test_score"], strict=True
    ):
        alone = ChainTagger(beta=beta, cost=half, l2=l2, tol=1e-10)
        assert score == pytest.approx(cross_val_score(alone, X, y, cv=KFold(3)).mean())
    assert tuned.best_score_ == max(results["mean_test_score"])
    assert_allclose(tuned.coef_, ChainTagger(tol=1e-10, **tuned.best_params_).fit(X, y).coef_)


@pytest.mark.slow
@pytest.mark.parametrize(("beta", "l2"), [(4, 2), (np.inf, 2), (1, 0.5)])
@pytest.mark.parametrize("first", [1, np.inf])
def test_a_start_from_another_setting_keeps_the_certificate_true(first, beta, l2, rng):
    X, y = brute.random_chains(rng, 40)
    options = [
        check_options(beta=b, cost=1, l2=c, l1=0.1, tol=1e-8) for b, c in [(first, 3), (beta, l2)]
    ]
    training, result = (
        ChainData.read(ChainOptions.of(ChainTagger()), Inputs(X, y)).training_set(),
        None,
    )
    for each in options:
        result = minimise(training.problem(each), each.penalty, each.settings, result)
    alone = ChainTagger(beta=beta, cost=1, l2=l2, l1=0.1, tol=1e-8).fit(X, y)
    assert result.objective == pytest.approx(alone.objective_, rel=2e-8)
    assert result.lower_bound <= alone.objective_


def test_features_are_encoded_once_and_a_validation_set_decides(sentences):
    calls = []

    def features(words):
        calls.append(words)
        return [[word] for word in words]

    (X, y), options = sentences, {"betas": [1], "cost_scales": [0], "l2s": [1e3, 0.1]}
    tuned = ChainTaggerCV(features=features, **options).fit(iter(X), y)
    assert len(calls) == len(X)
    assert tuned.fit(X, y, X_val=X[:3], y_val=y[:3]).best_params_["l2"] == 0.1
    tuned.set_params(scoring=lambda gold, guess: -float(gold == guess))
    assert tuned.fit(X, y, X_val=X[:3], y_val=y[:3]).best_params_["l2"] == 1e3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"betas": 1}, "betas must be a list"),
        ({"l2s": [-1]}, "l2s"),
        ({"betas": [np.inf], "cost_scales": [0]}, "needs a cost"),
        ({"cv": 1}, "cv"),
        ({"scoring": "f1"}, "scoring"),
        ({"scoring": "entity_f1"}, "entity tag"),
    ],
)
def test_bad_options(options, message, sentences):
    with pytest.raises((ValueError, TypeError), match=message):
        ChainTaggerCV(features="text", **options).fit(*sentences)


def test_a_path_that_does_not_converge_says_so(rng):
    with pytest.warns(ConvergenceWarning) as caught:
        tuned = ChainTaggerCV(max_iter=1).fit(*brute.random_chains(rng))
    assert "settings did not converge" in str(caught[0].message)
    assert not all(tuned.cv_results_["converged"])


def test_calibration_leaves_out_impossible_labellings(rng):
    X, y = brute.random_chains(rng, 100)
    legal = [n for n, labels in enumerate(y) if labels[0]]
    kept = [X[n] for n in legal], [y[n] for n in legal]
    tagger = ChainTagger(constraints=[(None, 0)], **SVM).fit(*kept)
    expected = tagger.calibrate(*kept).prediction_beta_
    assert tagger.calibrate(X, y).prediction_beta_ == pytest.approx(expected, rel=1e-3)


def data_for(kind, rng):
    X, y = brute.random_chains(rng, 240, n_labels=2 if kind is BagClassifier else 3)
    if kind is MulticlassClassifier:
        return np.array([x[0] for x in X]), [labels[0] for labels in y]
    return X, [max(labels) for labels in y] if kind is BagClassifier else y


@pytest.mark.slow
@pytest.mark.parametrize("kind", [ChainTagger, MulticlassClassifier, BagClassifier])
@pytest.mark.parametrize("options", [SVM, {"beta": 20, "cost": 1}], ids=str)
def test_calibration_finds_the_likeliest_temperature(kind, options, rng):
    X, y = data_for(kind, rng)
    model, (X, y) = kind(**options).fit(X[:80], y[:80]), (X[80:], y[80:])
    before = model.predict(X)
    best = model.calibrate(X, y).log_probability(X, y).sum()
    assert list(model.predict(X)) == list(before)
    fitted = model._model
    for factor in (0.98, 1.02):
        model._model = dataclasses.replace(fitted, prediction_beta=factor * fitted.prediction_beta)
        assert model.log_probability(X, y).sum() < best


def test_calibrated_confidence_matches_accuracy(rng):
    X, y = brute.random_chains(rng, 3000)
    tagger = ChainTagger(**SVM).fit(X[:200], y[:200]).calibrate(X[200:1000], y[200:1000])
    probabilities, gold = np.vstack(tagger.predict_proba(X[1000:])), np.concatenate(y[1000:])
    assert probabilities.max(axis=1).mean() == pytest.approx(
        (probabilities.argmax(1) == gold).mean(), abs=0.03
    )
    assert tagger.fit(X[:200], y[:200]).prediction_beta_ == np.inf


def test_calibrating_on_data_that_cannot_tell(tagger, sentences):
    with pytest.warns(UserWarning, match="no mistake"):
        tagger.calibrate(*sentences)
    with pytest.raises(ValueError, match="nothing to calibrate"):
        tagger.calibrate([["a"]], [["unseen"]])
    margin = MulticlassClassifier(**SVM).fit([[0], [1]], [0, 1])
    assert not hasattr(margin, "predict_proba")
    with pytest.raises(ValueError, match="calibrate"):
        margin.predict_proba([[0]])


def test_threads_change_no_result_and_stop_at_an_error(rng):
    X, y = brute.random_chains(rng, 40)
    alone, threaded = (ChainTaggerCV(n_jobs=n).fit(X, y) for n in (1, 3))
    assert threaded.cv_results_ == alone.cv_results_
    before = threading.active_count()
    with pytest.raises(ValueError, match="overflow"):
        ChainTaggerCV(n_jobs=3).fit([x * 1e200 for x in X], y)
    assert threading.active_count() == before
