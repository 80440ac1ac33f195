"""The convex programmes, against the max-margin problem written out over every rival."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
from margins import balanced, by_enumeration, unit_features
from numpy.testing import assert_allclose

from margent import ChainClustering, MaxMarginClustering
from margent._unsupervised.margins.convex import alternating, conic
from margent._unsupervised.margins.convex.conic import Relations
from margent._unsupervised.margins.convex.problem import RelaxedProblem
from margent._unsupervised.margins.separation import MarginSVM
from margent._unsupervised.plan import Plan
from margent._unsupervised.positions import edge_heads

OFFSETS = np.array([0, 3, 4, 6])


def relations_of(y, after, k):
    same = (y[:, None] == y) * 1.0
    first, second = same[np.ix_(after - 1, after - 1)], same[np.ix_(after, after)]
    edges = first * second - (first + second) / k + 1 / k**2
    return Relations(same - 1 / k, edges if len(after) else None)


def block_value(problem, relations, tol):
    margin = conic.MarginValue(problem, relations)
    return conic.minimise(margin.value, margin.constraints, tol, 10**5).value


def test_the_two_class_primal_dual_and_block_agree(rng):
    features, y, l2 = unit_features(rng, 7), np.array([1, 1, -1, 1, -1, -1, 1]), 0.7
    gram, w, dual = features @ features.T, cp.Variable(3), cp.Variable(7, bounds=[0, 1])
    hinges = cp.sum(cp.pos(1 - cp.multiply(y, features @ w)))
    primal = cp.Problem(cp.Minimize(l2 / 2 * cp.sum_squares(w) + hinges)).solve(cp.CLARABEL)
    norm = cp.sum_squares((features.T * y) @ dual)
    dual_value = cp.Problem(cp.Maximize(cp.sum(dual) - norm / (2 * l2))).solve(cp.CLARABEL)
    d, mu, nu = cp.Variable((1, 1)), *(cp.Variable((7, 1), nonneg=True) for _ in range(2))
    v = 1 + mu - nu
    block = cp.bmat([[gram * np.outer(y, y), v], [v.T, 2 / l2 * (d - cp.sum(nu))]])
    by_block = cp.Problem(cp.Minimize(d), [block >> 0]).solve(cp.SCS, eps=1e-9)
    none = np.empty(0, int)
    ours = RelaxedProblem(features, none, 2, 2 * l2, 0.0, 0.3)
    value = block_value(ours, relations_of(y, none, 2), 1e-9)
    assert_allclose([dual_value, by_block, value], primal, rtol=1e-6)


@pytest.mark.parametrize(
    ("k", "l2", "eta"), [(2, 0.5, 1.0), (2, 4.0, 3.0), (3, 1.0, 1.0), (4, 0.5, 0.3)]
)
def test_at_whole_labels_every_form_has_the_value_of_enumeration(rng, k, l2, eta):
    features, y, after = unit_features(rng, 6), rng.permutation(6) % k, edge_heads(OFFSETS)
    problem, relations = (
        RelaxedProblem(features, after, k, l2, eta, 0.1),
        relations_of(y, after, k),
    )
    full = by_enumeration(features, OFFSETS, y, k, l2, eta)
    expected = by_enumeration(features, OFFSETS, y, k, l2, eta, mean_rival=True)
    assert expected == pytest.approx(full, rel=1e-6) if k == 2 else expected < full
    dual = alternating.solve_dual(problem, relations)
    assert_allclose(dual.value, expected, rtol=1e-6)
    assert_allclose(
        conic.dual_objective(problem, relations, dual.marginals).value, expected, rtol=1e-6
    )
    assert_allclose(block_value(problem, relations, 1e-8), expected, rtol=1e-6)
    plan = Plan("sdp", k, l2, 1, 1, 0.0, rng, transition_weight=eta)
    assert_allclose(
        MarginSVM(features, OFFSETS, plan, intercept=False).train(y, 1e-8)[1], full, rtol=1e-6
    )


@pytest.mark.parametrize(("k", "slack", "eta"), [(2, 0.2, 1.0), (3, 0.1, 1.0), (2, 0.0, 0.0)])
def test_the_relaxed_optimum_is_below_every_balanced_labelling_but_not_far(rng, k, slack, eta):
    features, after = unit_features(rng, 6), edge_heads(OFFSETS)[: 9 * bool(eta)]
    problem = RelaxedProblem(features, after, k, 4.0, eta, slack)
    values = (
        alternating.solve_dual(problem, relations_of(y, after, k)).value
        for y in balanced(6, k, slack)
    )
    least, direct = min(values), conic.solve_directly(problem, 1e-7, 10**5)
    assert 0.6 * least < direct.lower_bound <= least
    assert (
        conic.solve_with_indicators(problem, 1e-6, 10**5).lower_bound <= direct.lower_bound + 1e-5
    )
    options = {"l2": 4.0, "balance": slack, "center": False, "solver": "conic", "tol": 1e-6}
    model = ChainClustering(k, transition_weight=eta, **options).fit(
        np.split(3 * features, OFFSETS[1:-1])
    )
    assert_allclose(model.lower_bound_, direct.lower_bound, rtol=1e-4)
    y = np.concatenate(model.labels_)
    assert_allclose(model.objective_, by_enumeration(features, OFFSETS, y, k, 4.0, eta), rtol=2e-3)
    if not eta:
        rows = MaxMarginClustering(k, **options).fit(features)
        assert_allclose(rows.lower_bound_, direct.lower_bound, rtol=1e-4)


def test_a_clear_split_makes_the_relaxation_tight(rng):
    features = unit_features(rng, 6) * 0.1 + np.repeat([[1, 0, 0], [-1, 0, 0]], 3, axis=0)
    features /= np.sqrt((features**2).sum() / 6)
    least = min(by_enumeration(features, OFFSETS, y, 2, 20.0, 1.0) for y in balanced(6, 2, 0.2))
    model = ChainClustering(2, l2=20.0, balance=0.2, center=False).fit(
        np.split(features, OFFSETS[1:-1])
    )
    assert (model.method_, model.labels_) == ("sdp", [[1, 1, 1], [0], [0, 0]])
    assert_allclose([model.lower_bound_, model.objective_], least, rtol=5e-3)


def test_the_indicator_form_is_what_is_left_of_the_programme_with_indicators(rng):
    features, k, l2 = unit_features(rng, 6), 3, 2.0
    gram = features @ features.T
    same, y, prices = (
        cp.Variable((6, 6), symmetric=True),
        cp.Variable((6, k), nonneg=True),
        cp.Variable((6, 1)),
    )
    # The rival's maximisation, as its dual: margins = features @ (weights - features' Y / l2).
    weights = cp.Variable((3, k))
    held = [cp.bmat([[same, y], [y.T, np.eye(k)]]) >> 0, cp.diag(same) == 1, same >= 0]
    held += [cp.sum(y, axis=1) == 1, cp.abs(cp.sum(same, axis=1) - 2) <= 0.6]
    held += [prices >= -y + gram @ y / l2 - features @ weights]
    value = 6 - cp.sum(cp.multiply(gram, same)) / (2 * l2) + l2 / 2 * cp.sum_squares(weights)
    expected = cp.Problem(cp.Minimize(value + cp.sum(prices)), held).solve(cp.SCS, eps=1e-8)
    problem = RelaxedProblem(features, np.empty(0, int), k, l2, 0.0, 0.1)
    assert_allclose(conic.solve_with_indicators(problem, 1e-8, 10**5).value, expected, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("k", [2, 3])
def test_the_block_rule_descends_and_the_cut_rule_brackets_the_optimum(rng, k):
    features, after = unit_features(rng, 9), edge_heads(np.array([0, 4, 5, 9]))
    problem = RelaxedProblem(features, after, k, 3.0, 1.0, 0.15)
    optimum = conic.solve_directly(problem, 1e-7, 10**5).lower_bound
    values = [each.value for each in itertools.islice(alternating.block_rounds(problem, 1e-6), 4)]
    assert (np.diff(values) < 1e-3).all()
    assert values[-1] >= optimum - 1e-3
    for cuts in (2, 30):
        relaxed = alternating.alternate(problem, "cut", 0.03, cuts)
        assert relaxed.lower_bound <= optimum + 1e-3
        assert relaxed.converged == (cuts == 30)
    assert relaxed.lower_bound >= 0.97 * optimum - 1e-3
