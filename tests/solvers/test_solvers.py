"""The objective against enumeration, and the solvers against each other and against peers."""

import threading
import time

import brute
import numpy as np
import pytest
import scipy.sparse
import sklearn_crfsuite
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from margent import ChainTagger
from margent._objective.oracle import sweep
from margent._training.chain_options import ChainOptions
from margent._training.chains import ChainData
from margent._training.options import options_of
from margent._training.sequences import Inputs

SETTINGS = [
    {},
    {"beta": 0.2, "cost": 2.0},
    {"beta": 5.0, "cost": "hamming", "l2": 0.3},
    {"cost": {(0, 1): 4.0, (2, 0): 0.0}, "l1": 0.4},
]
MARGIN = [{"beta": np.inf, "cost": "hamming"}, {"beta": np.inf, "cost": {(0, 1): 3}, "l1": 0.3}]


def mixed_features(rng, n_labels=3):
    """Dicts with frequent and rare attributes, values, and a dense vector."""
    X, y = brute.random_chains(rng, 30, n_labels, longest=3)
    item = lambda row: {"v": row[:2], "w": str(int(9 * row[2])), "x": row[3], "b": True}  # noqa: E731
    return [[item(row) for row in x] for x in X], y


def as_dense(tagger, X):
    def row(item):
        values = {"v[0]": item["v"][0], "v[1]": item["v"][1], f"w:{item['w']}": 1, **item}
        return [values.get(name, 0) for name in tagger.feature_names_]

    return [np.array([row(item) for item in x], float) for x in X]


@pytest.mark.slow
@pytest.mark.parametrize("options", SETTINGS + MARGIN, ids=str)
@pytest.mark.parametrize("support", ["auto", "observed", "all"])
@pytest.mark.parametrize("n_labels", [3, 11])
def test_objective_is_that_of_enumeration(options, support, n_labels, rng):
    X, y = mixed_features(rng, n_labels)
    weights = rng.random(len(X)) * 3
    tagger = ChainTagger(support=support, classes=range(n_labels), **options).fit(X, y, weights)
    expected = brute.chain_objective(tagger, as_dense(tagger, X), y, weights, from_dicts=True)
    assert tagger.objective_ == pytest.approx(expected, rel=1e-10)
    assert tagger.duality_gap_ == pytest.approx(1 - tagger.lower_bound_ / expected, abs=1e-10)
    assert tagger.duality_gap_ <= 1e-3


@pytest.mark.parametrize("options", SETTINGS + MARGIN, ids=str)
@pytest.mark.parametrize("more", [{}, {"n_jobs": 2}, {"hidden_states": 2}], ids=str)
def test_gradient_is_the_slope_of_the_loss(options, more, rng):
    X, y = mixed_features(rng, 11)
    tagger = ChainTagger(classes=range(11), **options, **more)
    inputs = Inputs(X * 10, y * 10, rng.random(10 * len(X)))
    training = ChainData.read(ChainOptions.of(tagger), inputs).training_set()
    problem, design = training.problem(options_of(tagger)), training.design
    # The round trip keeps only the weights that exist.
    point, step = (design.pack(design.unpack(rng.normal(size=problem.n_weights))) for _ in "ab")
    gradient = np.empty_like(point)
    problem.loss(point, gradient)
    slope = (problem.loss(point + 1e-6 * step) - problem.loss(point - 1e-6 * step)) / 2e-6
    assert gradient @ step == pytest.approx(slope, rel=1e-6)


@pytest.mark.parametrize("options", SETTINGS, ids=str)
def test_solvers_agree_and_bounds_stay_below_the_optimum(options, rng):
    X, y = mixed_features(rng)
    weights = rng.random(len(X)) * 3
    dual, lbfgs = (
        ChainTagger(solver=solver, tol=1e-11, **options).fit(X, y, weights)
        for solver in ("dual", "lbfgs")
    )
    assert dual.objective_ == pytest.approx(lbfgs.objective_, rel=1e-10)
    assert_allclose(dual.coef_, lbfgs.coef_, atol=1e-4)
    assert_allclose(dual.transitions_, lbfgs.transitions_, atol=1e-4)
    for one, other in [(dual, lbfgs), (lbfgs, dual)]:
        assert max(row["lower_bound"] for row in one.history_) <= other.objective_ * (1 + 1e-13)


@pytest.mark.parametrize("options", MARGIN, ids=str)
def test_the_margin_optimum_lies_within_the_bounds_from_a_finite_beta(options, rng):
    X, y = brute.random_chains(rng)
    hard = ChainTagger(tol=1e-9, **options).fit(X, y)
    soft = ChainTagger(solver="lbfgs", tol=1e-6, **{**options, "beta": 300}).fit(X, y)
    slack = sum(map(len, X)) * np.log(3) / 300
    assert soft.lower_bound_ - slack <= hard.objective_ <= soft.objective_
    hinge_at_soft = brute.chain_objective(soft.set_params(beta=np.inf), X, y)
    assert max(row["lower_bound"] for row in hard.history_) <= hinge_at_soft


@pytest.mark.parametrize("beta", [0.25, 4.0])
def test_scaling_identity(beta, rng):
    X, y = brute.random_chains(rng)
    hot = ChainTagger(beta=beta, cost=0.5, l2=2, tol=1e-12).fit(X, y)
    unit = ChainTagger(cost=0.5 * beta, l2=2 / beta, tol=1e-12).fit(X, y)
    assert_allclose(beta * hot.coef_, unit.coef_, atol=1e-4)
    assert beta * hot.objective_ == pytest.approx(unit.objective_, rel=1e-10)
    assert_allclose(hot.predict_proba(X)[3], unit.predict_proba(X)[3], atol=1e-4)


@pytest.mark.parametrize(("l1", "l2"), [(0, 1), (0.3, 0.5), (0.3, 0)])
def test_weights_match_crfsuite(l1, l2, sentences):
    X = [[{"w": word.lower(), "n": len(word) / 4} for word in s] for s in sentences[0]]
    peer = sklearn_crfsuite.CRF(c1=l1, c2=l2 / 2, epsilon=1e-9, delta=1e-12).fit(X, sentences[1])
    ours = ChainTagger(l1=l1, l2=l2, fit_intercept=False, tol=1e-10).fit(X, sentences[1])
    assert ours.objective_ == pytest.approx(peer.training_log_.last_iteration["loss"], rel=1e-5)
    assert (ours.lower_bound_ is None) == (l2 == 0)
    if l2:
        names, labels = ours.feature_names_, ours.classes_
        expected = [[peer.state_features_.get((a, k), 0) for a in names] for k in labels]
        assert_allclose(ours.coef_, expected, atol=1e-3)


def test_a_weight_repeats_a_sample_and_zero_removes_it(rng):
    X, y = brute.random_chains(rng)
    weighted = ChainTagger(tol=1e-12).fit(X, y, [3, 0] + [1] * 12)
    repeated = ChainTagger(tol=1e-12).fit(X[:1] * 3 + X[2:], y[:1] * 3 + y[2:])
    assert_allclose(weighted.coef_, repeated.coef_, atol=1e-5)


def test_sparse_and_dense_matrices_give_one_model(rng):
    X, y = brute.random_chains(rng)
    X = [x * (rng.random(x.shape) < 0.5) for x in X]
    sparse = list(map(scipy.sparse.coo_array, X))
    for support in ("auto", "observed"):
        options = {"tol": 1e-12, "support": support, "fit_intercept": False}
        a, b = (ChainTagger(**options).fit(form, y) for form in (X, sparse))
        assert_allclose(a.coef_, b.coef_, atol=1e-5)
        assert a.predict(sparse) == b.predict(X)


@pytest.mark.parametrize("scales", [1e3, 1e9, [1e-3, 1, 1e2, 1e5]], ids=str)
def test_large_features_reach_the_optimum(scales, rng):
    X, y = brute.random_chains(rng, 60)
    X = [x * scales for x in X]
    tagger = ChainTagger().fit(X, y)
    assert tagger.objective_ == pytest.approx(brute.chain_objective(tagger, X, y), rel=1e-9)
    assert tagger.duality_gap_ <= 1e-3


@pytest.mark.parametrize("solver", ["auto", "dual", "lbfgs"])
def test_the_iteration_limit_is_not_convergence(solver, rng):
    X, y = brute.random_chains(rng)
    with pytest.warns(ConvergenceWarning, match="max_iter.*scaling"):
        tagger = ChainTagger(solver=solver, max_iter=2, tol=1e-9).fit(X, y)
    assert (tagger.converged_, tagger.n_iter_) == (False, 2)
    assert tagger.objective_ == pytest.approx(brute.chain_objective(tagger, X, y))


@pytest.mark.parametrize("solver", ["dual", "lbfgs"])
def test_a_warm_start_matches_weights_by_name(solver, rng):
    X, y = mixed_features(rng)
    tagger = ChainTagger(solver=solver, tol=1e-10, warm_start=True).fit(X, y)
    optimum = tagger.objective_
    tagger.set_params(tol=1e-6).fit(X[::-1], y[::-1])
    assert tagger.n_iter_ <= 1
    assert tagger.objective_ == pytest.approx(optimum, rel=1e-9)
    X, y = [*X[:20], [{"new": 1}]], [*y[:20], [-1]]
    assert tagger.fit(X, y).objective_ == pytest.approx(ChainTagger().fit(X, y).objective_, 1e-3)


def test_a_fit_repeats_exactly_and_forgets_the_last(rng):
    X, y = mixed_features(rng)
    tagger = ChainTagger(n_jobs=2).fit(X * 40, y * 40)
    first = tagger.coef_
    assert np.array_equal(tagger.fit(X[:9], y[:9]).fit(X * 40, y * 40).coef_, first)


def test_verbose_shows_the_gap(sentences, capsys):
    ChainTagger(features="text", verbose=True).fit(*sentences)
    assert "gap" in capsys.readouterr().err


@pytest.mark.parametrize("options", [{"l2": 0.01, "l1": 0.1}, {"l2": 0.01}], ids=str)
def test_proximal_steps_reach_the_same_optimum_in_fewer_passes(options, rng, monkeypatch):
    X, y = brute.random_chains(rng, 60, 3, longest=5)
    pulled = ChainTagger(solver="dual", tol=1e-4, **options).fit(X, y)
    monkeypatch.setattr("margent._solvers.dual._STIFFNESS", 0.0)
    plain = ChainTagger(solver="dual", tol=1e-4, **options).fit(X, y)
    assert pulled.lower_bound_ <= plain.objective_
    assert plain.lower_bound_ <= pulled.objective_
    assert 3 * pulled.n_iter_ < plain.n_iter_


def test_threads_give_the_same_bits_however_they_are_timed(rng, monkeypatch):
    X, y = brute.random_chains(rng, 60)
    monkeypatch.setattr("margent._native.threads._THREAD_WORTH", 0)
    monkeypatch.setattr("margent._native.threads._SHARED_PIECE", 2e4)
    tagger = ChainTagger(solver="lbfgs", n_jobs=2)
    first, threads = tagger.fit(X, y).coef_, set()

    def unevenly(*inputs):
        threads.add(threading.get_ident())
        time.sleep(0.002 if threading.current_thread() is threading.main_thread() else 0)
        sweep(*inputs)

    monkeypatch.setattr("margent._objective.problem.sweep", unevenly)
    assert np.array_equal(tagger.fit(X, y).coef_, first)
    assert len(threads) == 2
