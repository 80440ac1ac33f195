"""The convex method by low-rank factors."""

import itertools
import pickle
import subprocess
import sys
import tracemalloc

import brute
import chains
import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse
from margins import unit_features
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from sklearn.datasets import load_digits, make_blobs, make_circles
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import margent
from margent import ChainClustering, MaxMarginClustering, plots
from margent._unsupervised.margins.convex import conic, low_rank
from margent._unsupervised.margins.convex.descent import Basis
from margent._unsupervised.margins.convex.factor import Factored, FactorPoint, SmoothedAugmentation
from margent._unsupervised.margins.convex.problem import RelaxedProblem
from margent._unsupervised.plan import Plan
from margent._unsupervised.positions import edge_heads
from margent.metrics import one_to_one_error

OFFSETS, CENTRES = np.array([0, 3, 4, 8]), [[0, 0], [8, 0], [4, 7], [12, 7]]


@pytest.mark.parametrize("k", [2, 3])
def test_the_worst_rival_is_that_of_enumeration(rng, k):
    after, c, wrong = edge_heads(OFFSETS), k / (k - 1), brute.paths(8, 2)
    margins, edge_margins = rng.normal(size=8), rng.normal(size=len(after))
    p, q = wrong[:, after - 1], wrong[:, after]
    gains = wrong @ (1 - c * margins) - (c * (p + q) - c**2 * p * q) @ edge_margins
    augmentation = SmoothedAugmentation(RelaxedProblem(np.empty((8, 0)), after, k, 1.0, 1.0, 0.1))
    value, marginals = augmentation.infer(margins, edge_margins, 2.0)
    probabilities = np.exp(2 * gains - logsumexp(2 * gains))
    assert_allclose(value, logsumexp(2 * gains) / 2)
    assert_allclose(np.append(*marginals), probabilities @ np.hstack([wrong, p * q]))


@pytest.mark.parametrize(("k", "edges", "sparse"), [*itertools.product([2, 3], [0, 1], [0, 1])])
def test_the_gradient_is_that_of_finite_differences(rng, k, edges, sparse):
    features = unit_features(rng, 8)
    problem = RelaxedProblem(features, edge_heads(OFFSETS)[: 9 * edges], k, 0.7, 2.0, 0.02)
    basis = Basis.of(scipy.sparse.csr_matrix(features) if sparse else features, center=True)
    factored = Factored(problem, basis, 5.0)
    factored.multipliers = rng.normal(size=8)
    point = FactorPoint(*(rng.normal(size=(rows, 4)) for rows in (3, 4, 8)))
    for part, slope in enumerate(factored.evaluate(point, 1.5).gradient):
        way = rng.normal(size=slope.shape)
        moved = (
            FactorPoint(*point[:part], point[part] + h * way, *point[part + 1 :])
            for h in (1e-6, -1e-6)
        )
        up, down = (sum(factored.evaluate(shifted, 1.5)[:2]) for shifted in moved)
        assert_allclose((up - down) / 2e-6, (slope * way).sum(), rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("l2", "slack", "width"),
    [(0.3, 0.3, 3), (10, 0.3, 40), (100, 0.3, 3), (1, 0.1, 3), (30, 0, 3)],
)
def test_two_classes_of_rows_reach_the_conic_optimum(l2, slack, width):
    centres = np.outer([0, 8], np.arange(width) == 0)
    features = make_blobs([17, 3], centers=centres, random_state=0)[0]
    features -= features.mean(axis=0)
    features /= np.sqrt((features**2).sum() / 20)
    problem = RelaxedProblem(features, np.empty(0, int), 2, l2, 0.0, slack)
    found = low_rank.solve(problem, Plan("sdp", 2, l2, 1, 10_000, 1e-3, np.random.default_rng(0)))
    labellings = conic.Labellings(problem, edges_psd=False)
    margin = conic.MarginValue(problem, labellings.relations)
    optimum = cp.Problem(cp.Minimize(margin.value), labellings.constraints + margin.constraints)
    optimum.solve(cp.CLARABEL, tol_gap_rel=1e-6)
    assert found.converged
    assert_allclose([found.value, found.lower_bound], optimum.value, rtol=1.2e-3)
    assert_allclose((found.rows**2).sum(axis=1), 0.5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("k", "count", "solver", "matrix"),
    [
        (2, 30, "low-rank", True),
        (3, 30, "low-rank", True),
        (2, 600, "low-rank", True),
        (2, 601, "low-rank", False),
    ]
    + [(k, 700, "low-rank", False) for k in (3, 4)],
)
def test_rows_at_each_size(k, count, solver, matrix, tmp_path):
    X, y = make_blobs(count, centers=CENTRES[:k], random_state=0)
    model = MaxMarginClustering(k, method="sdp").fit(X)
    assert one_to_one_error(y, model.labels_) < 0.01
    assert 0.2 * model.objective_ < model.lower_bound_ <= model.objective_
    model.save(tmp_path / "m")
    for each in (model, margent.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        assert (each.solver_, each.lower_bound_) == (solver, model.lower_bound_)
        assert np.shape(each.equivalence_) == ((count, count) if matrix else ())
        picture = plots.equivalence(each, sort=False, ax=Figure().subplots()).images[0].get_array()
        assert np.abs(1.0 * picture - (y[:, None] == y)).mean() < 0.1


@pytest.mark.slow
def test_only_the_conic_solver_needs_the_extra():
    script = """
import sys
sys.modules["cvxpy"] = sys.modules["scs"] = None
import numpy as np, pytest
from margent import ChainClustering, MaxMarginClustering
X = np.random.default_rng(0).normal(size=(40, 2)) + [[0], [9]] * 20
assert MaxMarginClustering().fit(X).lower_bound_ > 0
assert ChainClustering(2, balance=0.2).fit([X]).lower_bound_ > 0
for option in {"solver": "conic"}, {"method": "alternating"}, {"relaxation": "indicator"}:
    with pytest.raises(ImportError, match="extra 'sdp'"):
        ChainClustering(2, **option).fit([X])
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("count", [1, 25])
def test_the_bound_on_the_papers_chains_reaches_the_even_rivals(count):
    bits = np.vstack([chains.noisy_bits(seed, 0.9)[0] for seed in range(count)])
    model = ChainClustering(2, method="sdp", center=False, l2=100, balance=0.3)
    model.fit(list(np.eye(2)[bits] - 0.5))
    # The features have one direction, so with s wrong in all that rival's bound is s - s^2 / l2.
    assert 25 - 1e-6 <= model.lower_bound_ <= model.objective_


@pytest.mark.slow
@pytest.mark.parametrize("k", [2, 3])
def test_balance_holds(k):
    X = make_blobs([600, 100, 100][:k], centers=CENTRES[:k], random_state=0)[0]
    model = MaxMarginClustering(k, method="sdp", balance=0.02, l2=100).fit(X)
    assert np.abs(np.bincount(model.labels_) / len(X) - 1 / k).max() <= 0.02 + 1e-9
    assert model.lower_bound_ <= model.objective_


@pytest.mark.slow
def test_a_kernel_goes_through_landmarks_and_no_matrix_of_pairs_is_built():
    X, y = make_circles(5000, noise=0.05, factor=0.3, random_state=0)
    model = MaxMarginClustering(method="sdp", kernel="rbf", gamma=4, tol=0.2)
    model.fit(X[:700])  # Compiling is not what is measured.
    tracemalloc.start()
    model.fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 5000**2 / 2
    assert one_to_one_error(y, model.labels_) == 0


def test_large_sparse_rows_stay_sparse_and_prove_nothing(monkeypatch):
    monkeypatch.setattr("margent._unsupervised.margins.separation._FILLED", 100)
    X, y = make_blobs(700, centers=CENTRES[:2], random_state=0)
    model = MaxMarginClustering(method="sdp").fit(scipy.sparse.csr_array(X + 5))
    assert one_to_one_error(y, model.labels_) < 0.01
    assert (model.lower_bound_, model.converged_) == (None, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "k", "most"), [("gaussian", 2, 0.05), ("nuisance", 2, 0.05), ("nuisance", 3, 0.12)]
)
def test_chains_find_what_relabelling_does_not(family, k, most, tmp_path):
    X, y = chains.family(family, 3, count=20, k=k)
    model = ChainClustering(k, balance=0.15).fit([*X, X[0][:0]])
    assert (model.method_, model.solver_, model.converged_) == ("sdp", "low-rank", True)
    assert model.equivalence_ is None
    assert 0 < model.lower_bound_ < model.objective_
    assert one_to_one_error(y, model.labels_[:-1]) < most
    assert plots.equivalence(model, ax=Figure().subplots()).images
    model.save(tmp_path / "m")
    assert margent.load(tmp_path / "m").predict(X) == model.labels_[:-1]


def test_the_default_for_rows_also_starts_from_the_relaxation():
    X, y = load_digits(return_X_y=True)
    X, y = X[np.isin(y, [5, 9])], y[np.isin(y, [5, 9])]
    auto, plain = (MaxMarginClustering(method=method).fit(X) for method in ("auto", "relabel"))
    assert (auto.method_, auto.solver_) == ("relabel", None)
    assert one_to_one_error(y, auto.labels_) < 0.03 < 0.1 < one_to_one_error(y, plain.labels_)


def test_progress_is_shown_and_an_interrupt_leaves_the_estimator_as_it_was(capsys, monkeypatch):
    X, _ = chains.family("gaussian", 0, count=3, k=2)
    quiet = ChainClustering(method="sdp").fit(X)
    assert not capsys.readouterr().err
    assert_array_equal(ChainClustering(method="sdp", verbose=True).fit_predict(X), quiet.labels_)
    assert "iteration 1 (low-rank), start 1 of 2" in capsys.readouterr().err

    def interrupt(line):
        raise KeyboardInterrupt

    monkeypatch.setattr("margent._training.progress.silent", interrupt)
    with pytest.raises(KeyboardInterrupt):
        (model := ChainClustering(method="sdp")).fit(X)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_the_iteration_limit_is_reported():
    X, _ = chains.family("gaussian", 0, count=3, k=2)
    with pytest.warns(ConvergenceWarning, match="after 50 iterations"):
        assert not ChainClustering(method="sdp", max_iter=50).fit(X).converged_


def test_a_valley_along_the_second_eigenvector_is_found():
    y = np.arange(120) % 2
    X = np.random.default_rng(1).normal(size=(120, 2)) * [3, 0.22] + np.c_[0 * y, 1 - 2 * y]
    model = MaxMarginClustering(2, l2=0.1).fit(X)
    assert model.solver_ == "low-rank"
    assert one_to_one_error(y, model.labels_) == 0
