import itertools

import brute
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_multilabel_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, mutual_info_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import margent
from margent import MultiLabelClassifier

X, Y = make_multilabel_classification(60, 6, n_classes=4, random_state=0)
X = X / 10
SETS = brute.paths(4, 2)


def set_scores(model):
    both = SETS[:, model.edges_[:, 0]] * SETS[:, model.edges_[:, 1]]
    return (X @ model.coef_.T + model.intercept_) @ SETS.T + both @ model.edge_coef_


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_independent_labels_are_logistic_regressions(form):
    model = MultiLabelClassifier(edges="independent", l2=2, fit_intercept=False, tol=1e-11).fit(
        form(X), form(Y)
    )
    peers = [LogisticRegression(C=0.5, fit_intercept=False, tol=1e-10).fit(X, y) for y in Y.T]
    assert_allclose(model.coef_, np.vstack([peer.coef_ for peer in peers]), atol=1e-4)


@pytest.mark.parametrize("edges", ["tree", "full", [(3, 0), (0, 1)]], ids=str)
@pytest.mark.parametrize("options", [{}, {"beta": np.inf, "cost": {(1, 0): 2}}], ids=str)
def test_the_objective_and_predictions_are_those_of_enumeration(edges, options, tmp_path):
    y = np.where(np.arange(240).reshape(60, 4) % 7 == 0, np.nan, Y) if edges == "full" else Y
    MultiLabelClassifier(edges=edges, **options).fit(X, y).save(tmp_path / "m")
    model = margent.load(tmp_path / "m")
    scores, total = (
        set_scores(model),
        brute.penalty(model, *brute.centred(model, X, y), model.edge_coef_),
    )
    for row, marks in zip(scores, y, strict=True):
        costs = ((marks - SETS == 1) * 2 + (SETS - marks == 1)).sum(axis=1)
        total += brute.soft_max(row + costs * bool(options), model.beta) - brute.soft_max(
            row[costs == 0], model.beta
        )
    assert model.exact_
    assert model.objective_ == pytest.approx(total)
    assert_allclose(
        scores[np.arange(60), model.predict(X) @ [8, 4, 2, 1]], scores.max(axis=1), atol=1e-12
    )
    assert model.score(X, Y) == accuracy_score(Y, model.predict(X))
    assert hasattr(model, "predict_proba") == (not options)
    beta = model.calibrate(X, Y).prediction_beta_
    shares = np.array([brute.distribution(row, beta) for row in scores])
    assert_allclose(model.predict_proba(X), shares @ SETS)
    assert_allclose(np.exp(model.log_probability(X, Y)), shares[np.arange(60), Y @ [8, 4, 2, 1]])
    assert model.predict(X, allowed=[[1, None, None, 0]] * 60)[:, ::3].tolist() == [[1, 0]] * 60


def test_the_tree_has_the_most_mutual_information():
    information = lambda edges: sum(mutual_info_score(Y[:, a], Y[:, b]) for a, b in edges)  # noqa: E731
    triples = itertools.combinations(itertools.combinations(range(4), 2), 3)
    best = max(information(edges) for edges in triples if len(np.unique(edges)) == 4)
    assert information(MultiLabelClassifier().fit(X, Y).edges_) == pytest.approx(best)


def test_many_labels_are_relaxed_and_a_constant_one_works(rng):
    many = np.column_stack([Y, Y, Y, Y, 1 - Y, np.zeros(60)])
    model = MultiLabelClassifier(edges="full").fit(X, many)
    assert (model.exact_, model.converged_) == (False, True)
    assert not model.predict(X)[:, -1].any()
    assert MultiLabelClassifier(edges="full", tol=0.1).fit(X[:5], many[:5, :13]).exact_
    assert MultiLabelClassifier().fit(X, Y[:, :1]).predict(X).shape == (60, 1)


def test_searches_and_a_warm_start():
    pipeline = make_pipeline(StandardScaler(), MultiLabelClassifier())
    search = GridSearchCV(
        pipeline, {"multilabelclassifier__l1": [100, 0]}, cv=2, scoring="f1_micro"
    )
    assert list(search.fit(X, X[:, :3] > 0.8).best_params_.values()) == [0]
    model = MultiLabelClassifier(tol=1e-9, warm_start=True, solver="lbfgs").fit(X, Y)
    before = model.predict(X)
    assert model.set_params(tol=1e-6).fit(X, Y).n_iter_ == 1
    assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({}, Y[:, 0], r"shape \(60, n_labels\)"),
        ({}, Y[1:], r"shape \(60, n_labels\)"),
        ({}, [{"a"}] * 60, "MultiLabelBinarizer"),
        ({}, Y - 1, "sample 0, label .: expected 0, 1"),
        ({}, Y * np.nan, "no training data"),
        ({"edges": "ring"}, Y, "edges must be one of"),
        ({"edges": [(0, 4)]}, Y, "out of range"),
    ],
)
def test_refusals(options, y, message):
    with pytest.raises(ValueError, match=message):
        MultiLabelClassifier(**options).fit(X, y)
