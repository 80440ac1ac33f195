import contextlib
import pickle

import brute
import chains
import datasets
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV

import margent
from margent import ChainClustering, Template
from margent._models.expansion import normal_scores
from margent._models.states import Dynamics
from margent._unsupervised.levels import ratio
from margent.metrics import one_to_one_error

MARGIN = [
    {"method": "sdp"},
    {"method": "sdp", "relaxation": "indicator", "window": 3},
    {"method": "alternating"},
    {"method": "relabel", "window": 3},
    {"method": "relabel", "kernel": "rbf", "n_landmarks": 10},
]


def error(y, found):
    return 100 * one_to_one_error(y, found)


def clear(rng, count, length, k=2, stay=0.9):
    y = chains.states(rng, count, length, k, stay)
    return list(4 * chains.circle(y / k + 1 / 8) + rng.normal(size=(count, length, 2))), y


@pytest.fixture(scope="module")
def gaussian():
    X, y = chains.family("gaussian", 0, count=60)
    return X, y, ChainClustering(3).fit(X)


def test_the_gain_is_that_of_enumeration_and_zero_without_weights(rng):
    rows, offsets = rng.normal(size=(4, 2)), np.array([0, 4, 5, 7])
    series = ratio.RatioData(rows, np.array([0, 1, -1, 1, 2, 3, 0]), offsets, np.array([1.0, 2.0]))
    dynamics = Dynamics(*rng.dirichlet(np.ones(3), 2), rng.dirichlet(np.ones(3), 3))
    assert ratio.evaluate(series, np.zeros((3, 3)), dynamics, 5.0).gain == pytest.approx(
        0, abs=1e-12
    )
    weights = rng.normal(size=(3, 3))
    q = softmax(rows @ weights[:2] + weights[2], axis=1)[series.ids]
    ratios = np.where(series.seen[:, None], q / q[series.seen].mean(axis=0), 1.0)
    total, pairs = -2.5 * (series.penalty @ weights[:2] ** 2).sum(), np.zeros((3, 3))
    for own in np.split(ratios, offsets[1:-1]):
        paths = brute.paths(len(own), 3)
        probabilities = dynamics.start[paths[:, 0]] * own[np.arange(len(own)), paths].prod(axis=1)
        probabilities *= dynamics.transitions[paths[:, :-1], paths[:, 1:]].prod(axis=1)
        total += np.log(probabilities.sum())
        np.add.at(
            pairs, (paths[:, :-1], paths[:, 1:]), probabilities[:, None] / probabilities.sum()
        )
    fit = ratio.evaluate(series, weights, dynamics, 5.0)
    assert_allclose(fit.gain, total / 6)
    assert_allclose(fit.pairs, pairs)


def test_no_round_lowers_the_gain(rng):
    X, _ = chains.family("gaussian", 1, count=30)
    rows = np.vstack(X)
    series = ratio.RatioData(rows, np.arange(3000), np.arange(31) * 100, np.ones(2))
    fit = ratio.from_labels(series, np.digitize(rows[:, 0], [-0.5, 0.5]), 3)
    # With no tolerance every round runs, and one that lowered the gain would be missing.
    history = ratio.improve(series, fit, 3.0, 20, -np.inf).history
    assert len(history) == 20
    assert history[-1] > history[0] + 0.05


@pytest.mark.slow
def test_shuffled_positions_gain_nothing(gaussian, rng):
    X, _, model = gaussian
    shuffled = list(rng.permutation(np.vstack(X)).reshape(60, 100, 2))
    with pytest.warns(UserWarning, match="by their values alone"):
        fitted = ChainClustering(3, method="ratio").fit(shuffled)
    assert fitted.score(shuffled) < 0.02
    assert model.score(shuffled) < 0 < 0.2 < model.score(chains.family("gaussian", 1)[0])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "floor"),
    [("gaussian", 7), ("nuisance", 7), ("heavy", 12), ("skewed", 7), ("two-mode", 4), ("drift", 8)],
)
def test_the_default_finds_the_states(family, floor):
    X, y = chains.family(family, 1)
    assert error(y, ChainClustering(3).fit_predict(X)) < floor


def test_ratio_by_name_is_not_fooled_by_drift():
    X, y = chains.family("drift", 1, count=50)
    assert error(y, ChainClustering(3, method="ratio").fit_predict(X)) < 10


@pytest.mark.slow
def test_occupancy(data):
    X, y = datasets.occupancy()
    model = ChainClustering(2).fit(X)
    assert error(y, model.labels_) < 13
    later, truth = datasets.occupancy("datatest")
    assert error(truth, model.predict(later)) < 13


@pytest.mark.slow
def test_without_order_the_default_clusters_by_value(rng):
    X, y = clear(rng, 5, 100, 3, stay=1 / 3)
    with pytest.warns(UserWarning, match="by their values alone"):
        model = ChainClustering(3).fit(X)
    assert (model.method_, error(y, model.labels_) < 1) == ("relabel", True)


def test_what_an_hmm_user_expects(gaussian):
    X, y, model = gaussian
    assert model.labels_ == model.predict(X)
    true_means = chains.circle(np.arange(3) / 3)
    assert np.linalg.norm(model.means_[:, None] - true_means, axis=2).min(axis=0).max() < 0.1
    assert (np.diff(model.means_[:, 0]) > 0).all()
    assert_allclose(model.transition_matrix_, 0.025 + 0.925 * np.eye(3), atol=0.015)
    assert_allclose(model.transition_matrix_.sum(axis=1), 1)
    sure = np.vstack(model.predict_proba(X)).max(axis=1).mean()
    assert abs(100 * (1 - sure) - error(y, model.labels_)) < 1.5
    assert model.predict([X[0][:3]], allowed=[[2, None, 0]])[0][::2] == [2, 0]
    assert model.predict([X[0][:0]]) == [[]]


@pytest.mark.slow
def test_the_score_levels_off_at_the_true_number_of_states(gaussian):
    search = GridSearchCV(ChainClustering(), {"n_states": [1, 2, 3, 4]}, cv=2, refit=False)
    one, two, three, four = search.fit(gaussian[0]).cv_results_["mean_test_score"]
    assert one == pytest.approx(0, abs=1e-9)
    assert one + 0.05 < two < three - 0.05
    assert four < three + 0.005


@pytest.mark.parametrize("options", [{}, *MARGIN], ids=str)
def test_every_method_gives_a_whole_model(options, rng, tmp_path):
    X, y = clear(rng, 6, 5, stay=0.95)
    X = [*X, X[0][:0], X[1][:1]]
    model = ChainClustering(2, **options).fit(X)
    assert error([*y, [], y[1][:1]], model.labels_) < 7
    assert model.converged_
    assert (model.lower_bound_ is not None) == (model.method_ in ("sdp", "alternating"))
    assert_allclose(model.means_, [[-2.8, -2.8], [2.8, 2.8]], atol=0.8)
    assert model.transition_matrix_.diagonal().min() > 0.7
    new, truth = clear(rng, 20, 20, stay=0.95)
    assert error(truth, model.predict(new)) < 4
    assert model.score(new) > 0.2
    model.save(tmp_path / "m")
    for again in (margent.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        assert again.get_params() == model.get_params()
        assert again.predict(X) == model.labels_
        assert_array_equal(again.predict_proba(new), model.predict_proba(new))
        assert (again.score(new), again.objective_) == (model.score(new), model.objective_)
        assert_array_equal(again.means_, model.means_)


def test_relabel_reaches_the_papers_error():
    runs = [chains.noisy_bits(seed, 0.95) for seed in range(20)]
    model = ChainClustering(2, method="relabel", window=3, center=False)
    assert np.mean([error(y, model.fit_predict(list(np.eye(2)[x] - 0.5))) for x, y in runs]) < 4


def test_windows_are_right_across_chunks(rng, monkeypatch):
    X, _ = clear(rng, 3, 40)
    model = ChainClustering(2, window=5, method="relabel").fit(X)
    whole = model.predict_proba(X)
    monkeypatch.setattr("margent._models.states._CHUNK", 1000)
    assert_allclose(model.predict_proba(X), whole)


def test_large_data_is_searched_in_part(monkeypatch):
    monkeypatch.setattr("margent._unsupervised.levels.search._SEARCH_POSITIONS", 3000)
    monkeypatch.setattr("margent._unsupervised.levels.search._FIT_VALUES", 200_000)
    X, y = chains.family("gaussian", 2, count=1, length=20_000)
    assert error(y, ChainClustering(3).fit_predict(X)) < 7


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "relabel"])
@pytest.mark.parametrize("form", ["tokens", "lists", "dicts", "sparse", "frame", "codes"])
def test_forms_of_input(rng, form, method, tmp_path):
    y = chains.states(rng, 10, 60, 2, 0.95)
    codes = np.where(rng.random(y.shape) < 0.97, y, 1 - y) * 3 + rng.integers(3, size=y.shape)
    levels = 1000 + 5 * y + rng.normal(size=y.shape)
    X = {
        "tokens": [["xyz"[c % 3] + "ab"[c // 3] for c in row] for row in codes],
        "lists": [[[f"s{c}", f"half{c // 3}"] for c in row] for row in codes],
        "dicts": [[{"level": v, "day": "abc"[rng.integers(3)]} for v in row] for row in levels],
        "sparse": [
            scipy.sparse.csr_array(np.eye(6)[row] + np.eye(2)[row // 3].repeat(3, 1))
            for row in codes
        ],
        "frame": (pd.DataFrame({"level": row, "constant": 7}) for row in levels),
        "codes": list(codes[..., None]),
    }[form]
    model = ChainClustering(2, method=method, features="text" if form == "tokens" else None).fit(X)
    assert error(y, model.labels_) < 4
    assert model.means_.shape == (2, len(model.feature_names_))
    model.save(tmp_path / "m")
    if form != "frame":
        assert margent.load(tmp_path / "m").predict(X) == model.labels_


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_units_constant_columns_and_a_wild_value_change_nothing(gaussian, scale):
    X, y, _ = gaussian
    X = [np.column_stack([x[:, 0] * scale, x[:, 1] + 1e6, np.full(100, 0.1)]) for x in X]
    X[0][0, 1] = 1e12
    assert error(y, ChainClustering(3).fit_predict(X)) < 7


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"method": "relabel", "balance": 0.3}])
def test_gaps_are_missing_values_and_no_state(rng, options):
    [x], [y] = clear(rng, 1, 3000, 3, stay=0.98)
    x = np.column_stack([x, x + rng.normal(size=x.shape)])
    x[500:1200, :2] = x[2000:2003] = x[rng.random(x.shape) < 0.1] = np.nan
    before = x.copy()
    with pytest.warns(UserWarning, match="of 12,000 values are missing"):
        model = ChainClustering(3, **options).fit([x])
    assert_array_equal(x, before)
    assert error(y, model.labels_[0]) < 1.5
    assert_allclose(np.linalg.norm(model.means_[:, :2], axis=1), 4, atol=0.3)
    assert model.score([x]) > 0.5


def test_a_gap_is_marginalised_exactly(gaussian):
    model = gaussian[2]
    shares, start, transitions = model._model.scorer.dynamics
    [probabilities] = model.predict_proba([np.full((2, 2), np.nan)])
    assert_allclose(probabilities, [start, start @ transitions])
    gaps, row = model._model.scorer.gaps, np.array([[np.nan, 0.7]])
    score = normal_scores(row, gaps.knots)[0, 1]
    covariances = gaps.factors.transpose(0, 2, 1) @ gaps.factors
    spreads = zip(gaps.means[:, 1], covariances[:, 1, 1] + gaps.noise[:, 1], strict=True)
    logs = np.array([multivariate_normal.logpdf(score, *pair) for pair in spreads])
    assert_allclose(gaps.log_ratios(row, shares)[0], logs - logsumexp(logs, b=shares))


@pytest.mark.parametrize("method", ["auto", "sdp", "alternating", "relabel"])
def test_one_item_sequences(rng, method):
    X, y = clear(rng, 20, 1)
    with (
        pytest.warns(UserWarning, match="values alone")
        if method == "auto"
        else contextlib.nullcontext()
    ):
        assert error(y, ChainClustering(2, method=method).fit_predict(X)) == 0


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("method", ["auto", "ratio", "sdp", "alternating", "relabel"])
@pytest.mark.parametrize(("k", "length"), [(1, 1), (1, 5), (2, 2), (3, 3), (2, 3)])
def test_the_smallest_problems(rng, method, k, length):
    model = ChainClustering(k, method=method).fit([rng.normal(size=(length, 2))])
    assert set(model.labels_[0]) <= set(range(k))
    assert np.isfinite([model.objective_, *model.means_.flat]).all()


@pytest.mark.slow
def test_the_iteration_limit_is_reported():
    X, _ = chains.family("heavy", 0, count=40)
    with pytest.warns(ConvergenceWarning, match="after 2 iterations"):
        assert not ChainClustering(3, max_iter=2).fit(X).converged_


ROWS = np.random.default_rng(0).normal(size=(9, 2))


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"n_states": 10}, [ROWS], "more than the 9 observed"),
        ({}, [ROWS * np.nan], "more than the 0 observed"),
        ({}, [ROWS * [1, np.nan]], "column 'x1' has no values"),
        ({}, [ROWS, ROWS * np.inf], "sample 1, item 0, column 0.*NaN if missing"),
        ({}, [np.ones((9, 2))], "the same features"),
        ({"method": "sdp"}, [[["a"]] * 4], "the same features"),
        ({}, [], "no training data"),
        ({}, ROWS, r"pass \[X\]"),
        ({"balance": 0.0}, [ROWS], "impossible"),
        ({"relaxation": "indicator"}, [ROWS] * 23, "at most 200 positions.*any number"),
        ({"method": "alternating"}, [ROWS] * 14, "at most 120 positions"),
        ({"window": 2}, [ROWS], "odd"),
        ({"method": "ratio", "window": 3}, [ROWS], "window has no effect"),
        ({"method": "sdp", "update": "block"}, [ROWS], "update has no effect"),
        ({"features": Template("U:%x[-1,0]")}, [list("abab")], "neighbouring tokens"),
    ],
)
def test_refusals(options, X, message):
    model = ChainClustering(**options)
    with pytest.raises(ValueError, match=message):
        model.fit(X)
    with pytest.raises(NotFittedError):
        model.predict([ROWS])


def test_lengths_are_refused():
    with pytest.raises(TypeError, match="no lengths"):
        ChainClustering().fit(ROWS, [4, 5])


@pytest.mark.slow
def test_one_telling_column_among_many(rng):
    [y] = chains.states(rng, 1, 300, 2, 0.97)
    x = rng.normal(size=(300, 200)) + np.outer(3 * y, np.arange(200) == 7)
    assert error(y, ChainClustering().fit_predict([x])[0]) < 3


def test_the_missing_value_of_pandas(gaussian):
    X, _, model = gaussian
    gaps = np.arange(200).reshape(100, 2) % 9 == 0
    frame = pd.DataFrame(X[0]).astype("Float64").mask(gaps)
    assert_array_equal(
        model.predict_proba([frame]), model.predict_proba([np.where(gaps, np.nan, X[0])])
    )


def test_drift_alone_is_reported(rng):
    with pytest.warns(UserWarning, match="mere bands.*No others"):
        ChainClustering().fit(chains.wander(rng, (1, 2000, 2), 0.995))
