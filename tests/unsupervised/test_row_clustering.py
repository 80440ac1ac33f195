import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs, make_circles
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator

import margent
from margent import MaxMarginClustering
from margent._unsupervised.plan import ClusteringParams, make_plan
from margent.metrics import many_to_one_error, one_to_one_error

CENTRES = [[0, 0], [8, 0], [4, 7]]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_check_estimator():
    results = check_estimator(MaxMarginClustering(method="relabel"), on_fail=None)
    assert len(results) > 40
    # Those two take anything with predict_proba for a classifier.
    mistaken = {"check_estimator_sparse_array", "check_estimator_sparse_matrix"}
    assert {r["check_name"] for r in results if r["status"] == "failed"} <= mistaken


@pytest.mark.parametrize("method", ["sdp", "alternating", "relabel"])
@pytest.mark.parametrize("k", [2, 3])
def test_blobs_and_new_points(method, k, tmp_path):
    X, y = make_blobs(230, centers=CENTRES[:k], random_state=0)
    model = MaxMarginClustering(k, method=method, l2=30).fit(X[:30] + 100)
    assert (model.method_, model.converged_) == (method, True)
    assert one_to_one_error(y, model.predict(X + 100)) <= 0.02
    assert (
        (model.lower_bound_ is None)
        if method == "relabel"
        else 0 < model.lower_bound_ <= model.objective_
    )
    probabilities = model.predict_proba(X + 100)
    assert_array_equal(probabilities.argmax(axis=1), model.predict(X + 100))
    assert probabilities.max(axis=1).mean() > 0.9
    assert model.score(X + 100) > model.score(np.tile(X.mean(axis=0) + 100, (3, 1)))
    model.save(tmp_path / "m")
    again = margent.load(tmp_path / "m")
    assert_array_equal(again.predict_proba(X + 100), probabilities)
    assert_array_equal(again.labels_, model.labels_)


def test_the_objective_is_the_svms_on_the_labels():
    X = make_blobs(24, centers=CENTRES, random_state=1)[0]
    model = MaxMarginClustering(3, l2=5.0).fit(X)
    X = (X - X.mean(axis=0)) / np.sqrt(X.var(axis=0).sum())
    svm = LinearSVC(
        C=0.2, multi_class="crammer_singer", fit_intercept=False, tol=1e-8, max_iter=10**6
    )
    scores, own = svm.fit(X, model.labels_).decision_function(X), np.eye(3)[model.labels_]
    hinges = (scores + 1 - own).max(axis=1) - (scores * own).sum(axis=1)
    assert_allclose(model.objective_, 2.5 * (svm.coef_**2).sum() + hinges.sum(), rtol=2e-3)


def test_kernels_separate_circles(tmp_path):
    X, y = make_circles(640, noise=0.05, factor=0.3, random_state=0)
    few, gram = X[:40], rbf_kernel(X, X[:40], gamma=4)
    named = MaxMarginClustering(kernel="rbf", gamma=4).fit(few)
    assert one_to_one_error(y, named.predict(X)) <= 0.02
    assert_array_equal(
        MaxMarginClustering(kernel="precomputed").fit(gram[:40]).predict(gram), named.predict(X)
    )
    large = MaxMarginClustering(kernel=lambda a, b: rbf_kernel(a, b, gamma=4), n_landmarks=80).fit(
        X
    )
    assert (large.method_, one_to_one_error(y, large.labels_)) == ("relabel", 0)
    large.save(tmp_path / "m")
    assert_array_equal(margent.load(tmp_path / "m", kernel=large.kernel).predict(X), large.labels_)


@pytest.mark.parametrize("method", ["sdp", "relabel"])
def test_sparse_rows(method):
    X, y = make_blobs(30, centers=CENTRES[:2], random_state=0)
    model = MaxMarginClustering(method=method).fit(scipy.sparse.csr_array(X))
    assert one_to_one_error(y, model.labels_) == one_to_one_error(y, model.predict(X)) == 0


def test_balance_holds_against_a_lopsided_split():
    X, y = make_blobs([270, 30], centers=CENTRES[:2], random_state=0)
    assert one_to_one_error(y, MaxMarginClustering(balance=0.45).fit_predict(X)) == 0
    assert np.bincount(MaxMarginClustering(balance=0.1).fit_predict(X)).min() >= 120
    with pytest.warns(UserWarning, match="meet balance=0.1"):
        MaxMarginClustering(balance=0.1).fit(y[:, None])


@pytest.mark.parametrize(
    ("options", "count", "message"),
    [
        ({"method": "alternating"}, 301, "at most 300 rows.*method='sdp'"),
        ({"method": "ratio"}, 9, "method must be one of"),
        ({"n_clusters": 10}, 9, "n_clusters=10 is more than"),
        ({"balance": 0.01}, 9, "balance=0.01 is impossible"),
        ({"n_clusters": 3, "balance": 0.2, "method": "sdp"}, 9, "needs balance < 0.167"),
        ({"balance": -1}, 9, "balance must be"),
        ({"l2": 0}, 9, "l2 must be"),
        ({"method": "sdp", "n_init": 3}, 9, "n_init has no effect"),
        ({"method": "relabel", "tol": 0.1}, 9, "tol has no effect"),
        ({"gamma": 1}, 9, "gamma has no effect"),
    ],
)
def test_refusals(rng, options, count, message):
    with pytest.raises(ValueError, match=message):
        MaxMarginClustering(**options).fit(rng.normal(size=(count, 2)))


@pytest.mark.parametrize("tuning", [{"n_init": 2}, {"tol": 1e-3}, {"max_iter": 100}], ids=str)
@pytest.mark.parametrize(
    ("chains", "count", "method"),
    [(False, 40, "sdp"), (False, 900, "relabel"), (True, 3000, "sdp")],
)
def test_tuning_does_not_choose_the_method(rng, tuning, chains, count, method):
    params = ClusteringParams(chains, 2, "auto", None, 0.2, None, True, None, None, None)
    assert make_plan(params._replace(**tuning), count, rng, print).method == method


def test_matched_errors():
    true, found = [["a", "a", "a"], ["b", "b", None]], [[0, 0, 1], [2, 2, 2]]
    assert one_to_one_error(true, found) == pytest.approx(0.2)
    assert many_to_one_error(true, found) == 0
    # Taking the largest count first would give 4/7.
    assert one_to_one_error(list("aaaaabb"), np.array([0, 0, 0, 1, 1, 0, 0])) == pytest.approx(
        3 / 7
    )
    for bad in ([[0, 0], [1, 1, 1, 1]], [[0, 0, {0, 1}], [1, 1, 1]]):
        with pytest.raises(ValueError, match=r"sample 0|single labels"):
            one_to_one_error(true, bad)


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [(70, 30), (90, 10), (360, 40), (80, 10, 10), (320, 40, 40)])
def test_clear_clusters_may_have_any_sizes_unless_a_balance_is_given(sizes):
    X, y = make_blobs(sizes, centers=np.multiply(CENTRES[: len(sizes)], 1.3), random_state=0)
    assert one_to_one_error(y, MaxMarginClustering(len(sizes)).fit_predict(X)) == 0
    shares = np.bincount(MaxMarginClustering(len(sizes), balance=0.1).fit_predict(X)) / len(X)
    assert abs(shares - 1 / len(sizes)).max() <= 0.1 + 1e-9
