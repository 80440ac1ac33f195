import brute
import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.datasets import make_circles, make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator

from margent import MulticlassClassifier

SVM = {"beta": np.inf, "cost": "hamming"}
X, y = make_classification(90, 6, n_informative=4, n_classes=3, random_state=0)


# Some checks of the interface fit columns centred at 100, where the SVM needs 46,000 passes.
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("options", [{}, SVM | {"max_iter": 1000}, {"kernel": "rbf"}], ids=str)
def test_check_estimator(options):
    results = check_estimator(MulticlassClassifier(**options), on_fail=None)
    assert len(results) > 50
    assert [r["check_name"] for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csc_array])
def test_the_ends_are_logistic_regression_and_the_crammer_singer_svm(form):
    shared = {"fit_intercept": False, "tol": 1e-11}
    logistic = LogisticRegression(C=0.5, **shared).fit(X, y)
    svm = LinearSVC(
        C=0.5, multi_class="crammer_singer", fit_intercept=False, tol=1e-8, max_iter=10**6
    ).fit(X, y)
    for peer, options in [(logistic, {}), (svm, SVM)]:
        ours = MulticlassClassifier(l2=2, **shared, **options).fit(form(X), y)
        assert_allclose(ours.coef_, peer.coef_, atol=1e-4)


@pytest.mark.parametrize("options", [{}, SVM], ids=str)
def test_a_linear_kernel_is_the_primal(options):
    primal, dual = (
        MulticlassClassifier(kernel=kernel, tol=1e-11, **options).fit(X - X.mean(axis=0), y)
        for kernel in (None, "linear")
    )
    assert dual.objective_ == pytest.approx(primal.objective_, rel=1e-9)
    assert_allclose(dual.decision_function(-X), primal.decision_function(-X), atol=1e-3)
    assert not hasattr(dual, "coef_")


@pytest.mark.parametrize("beta", [0.5, 4.0, np.inf])
def test_the_dual_is_the_one_that_cvxpy_solves(beta):
    rows, labels, l2, cost = X[:12], y[:12], 0.7, {(0, 1): 2.5, (2, 1): 0.3}
    model = MulticlassClassifier(beta=beta, cost=cost, l2=l2, kernel="rbf", gamma=0.2, tol=1e-12)
    model.fit(rows, labels)

    u, gold = cp.Variable((12, 3), nonneg=True), np.eye(3)[labels]
    gram = rbf_kernel(rows, gamma=0.2) + 1  # The intercept is a constant feature.
    quadratic = sum(cp.quad_form(gold[:, k] - u[:, k], gram) for k in range(3)) / (2 * l2)
    gain = cp.sum(cp.multiply(brute.cost_table(cost, range(3))[labels], u))
    entropy = cp.sum(cp.entr(u)) / beta if beta < np.inf else 0
    value = cp.Problem(cp.Maximize(gain + entropy - quadratic), [u.sum(axis=1) == 1]).solve(
        "CLARABEL"
    )

    assert model.lower_bound_ == pytest.approx(value, rel=1e-6)
    assert model.objective_ == pytest.approx(value, rel=1e-6)
    assert_allclose(model.dual_distribution_, u.value, atol=1e-3)
    expected = (rbf_kernel(X, rows, gamma=0.2) + 1) @ (gold - u.value) / l2
    assert_allclose(model.decision_function(X), expected, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, SVM], ids=str)
def test_the_dual_distribution_gives_the_weights_despite_repeats(options, rng):
    rows, labels, weights = np.vstack([X, X[:9]]), np.append(y, y[:9]), rng.integers(3, size=99)
    model = MulticlassClassifier(l2=3, tol=1e-12, **options).fit(rows, labels, weights)
    residuals = (np.eye(3)[labels] - model.dual_distribution_) * weights[:, None]
    assert_allclose(model.coef_, residuals.T @ (rows - np.average(rows, 0, weights)) / 3, atol=1e-4)


def test_kernels_by_name_by_function_and_precomputed_agree():
    named = MulticlassClassifier(kernel="rbf", gamma=0.3, tol=1e-11).fit(X[:60], y[:60])
    function = MulticlassClassifier(kernel=lambda a, b: rbf_kernel(a, b, gamma=0.3), tol=1e-11)
    given, gram = MulticlassClassifier(kernel="precomputed", tol=1e-11), rbf_kernel(X, gamma=0.3)
    expected = named.predict_proba(X)
    sparse = scipy.sparse.csr_array(X)
    assert_allclose(function.fit(sparse[:60], y[:60]).predict_proba(X), expected, atol=1e-4)
    assert_allclose(
        given.fit(gram[:60, :60], y[:60]).predict_proba(gram[:, :60]), expected, atol=1e-4
    )
    assert_allclose(cross_val_score(given, gram, y), cross_val_score(named, X, y))


def test_a_large_gram_matrix_is_refused_and_nystroem_features_work(monkeypatch):
    monkeypatch.setattr("margent._native.memory.memory_limit", lambda: 1e8)
    rows, labels = make_circles(5000, noise=0.05, factor=0.5, random_state=0)
    with pytest.raises(ValueError, match=r"Gram matrix.*Nystroem"):
        MulticlassClassifier(kernel="rbf").fit(rows, labels)
    model = MulticlassClassifier(kernel="rbf", n_landmarks=30).fit(rows, labels)
    assert model.score(rows, labels) > 0.99


@pytest.mark.parametrize("options", [{"beta": 2, "cost": {(0, 1): 3}, "l1": 0.2}, SVM], ids=str)
def test_partial_labels(options, rng):
    labels = [[k, None, {k, (k + 1) % 3}][rng.integers(3)] for k in y]
    model = MulticlassClassifier(**options).fit(X, labels)
    costs, total = brute.cost_table(model.cost, range(3)), 0.0
    for scores, mask in zip(
        model.decision_function(X), brute.label_mask(labels, range(3)), strict=True
    ):
        total += brute.soft_max(scores + costs[mask].min(axis=0), model.beta)
        total -= brute.soft_max(scores[mask], model.beta)
    assert model.objective_ == pytest.approx(
        total + brute.penalty(model, *brute.centred(model, X, labels))
    )
    single = MulticlassClassifier(**options).fit(X, [{k} for k in y])
    assert np.array_equal(single.coef_, MulticlassClassifier(**options).fit(X, y).coef_)


def test_allowed_and_log_probability():
    model = MulticlassClassifier().fit(X, np.array(list("abc"))[y])
    free, allowed = model.predict_proba(X[:3]), [None, "a", {"b", "c"}]
    expected = free * [[1, 1, 1], [1, 0, 0], [0, 1, 1]]
    expected /= expected.sum(axis=1, keepdims=True)
    assert_allclose(model.predict_proba(X[:3], allowed=allowed), expected)
    assert list(model.predict(X[:3], allowed=allowed)) == list(model.classes_[expected.argmax(1)])
    found = model.log_probability(X[:3], ["b", "unseen", {"a", "c"}])
    assert_allclose(np.exp(found), [free[0, 1], 0, 1 - free[2, 1]])


def test_warm_start():
    model = MulticlassClassifier(tol=1e-9, warm_start=True).fit(X, y)
    assert model.set_params(tol=1e-6).fit(X, y).n_iter_ <= 1


@pytest.mark.parametrize(
    ("options", "rows", "labels", "message"),
    [
        ({}, [[0, 1], [np.nan, 0]], [0, 1], "sample 1, column 0"),
        ({}, [[0], [1]], [0], "sample 1 is in only one"),
        ({}, [[0], [1]], ["a", np.nan], "sample 1: a label must be"),
        ({}, [[0], [1]], "ab", "one label per sample"),
        ({}, [[0], [1]], [None, None], "no training data"),
        ({"gamma": 1}, X, y, "no effect"),
        ({"kernel": "rbf", "degree": 2}, X, y, "no effect"),
        ({"kernel": "rbf", "l1": 1}, X, y, "l1"),
        ({"kernel": "gauss"}, X, y, "kernel must be one of"),
        ({"kernel": "sigmoid", "gamma": 2}, X, y, "positive semi-definite"),
        ({"kernel": "precomputed"}, X, y, "square"),
        ({"kernel": lambda a, b: 1.0}, X, y, "finite matrix of shape"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(options, rows, labels, message):
    model = MulticlassClassifier().fit(pd.DataFrame(X, columns=list("abcdef")), y)
    before = dict(vars(model.set_params(**options)))
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(rows, labels)
    assert all(vars(model)[name] is value for name, value in before.items())
    assert list(model.feature_names_in_) == list("abcdef")
