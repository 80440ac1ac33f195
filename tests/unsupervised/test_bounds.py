"""No reported bound is above the best balanced labelling, found by enumeration."""

import numpy as np
import pytest
from margins import balanced, by_enumeration, unit_features
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

from margent import ChainClustering, MaxMarginClustering
from margent._unsupervised.margins.convex import bounds, conic
from margent._unsupervised.margins.convex.problem import AugmentedMarginals, RelaxedProblem, root_of
from margent._unsupervised.positions import edge_heads

OFFSETS, ROWS = np.array([0, 3, 4, 6]), np.arange(7)
# What the solver behind the enumeration may be out by.
SLACK = 1e-7


def least(features, offsets, k, l2, slack):
    labellings = balanced(len(features), k, slack)
    return min(by_enumeration(features, offsets, y, k, l2, 1.0) for y in labellings)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(16))
def test_every_method_at_every_stopping_point(seed):
    rng = np.random.default_rng(seed)
    k, chains, kernel, center = 2 + seed % 2, seed // 2 % 2, seed // 4 % 2, bool(seed // 8)
    l2, slack = 10.0 ** (3 * seed % 7 - 3), rng.choice([0.0, 0.17, 0.4] if k == 2 else [0.0, 0.1])
    X = rng.normal(size=(6, 3))
    X = (X - X.mean(axis=0)) / X.std(axis=0) + (not center)
    features = root_of(rbf_kernel(X, gamma=0.3)) if kernel else X
    features = features - center * features.mean(axis=0)
    features /= np.sqrt((features**2).sum() / 6)
    best = least(features, OFFSETS if chains else ROWS, k, l2, slack)
    options = {"l2": l2, "balance": slack, "center": center}
    options |= {"kernel": "rbf", "gamma": 0.3} if kernel else {}
    runs = [{"method": "sdp", "max_iter": n} for n in (None, 1, 7, 60)]
    runs += [{"solver": "conic", "max_iter": n} for n in (None, 7)]
    runs += [{"method": "sdp", "tol": 0.3}, {"method": "alternating", "max_iter": 2}]
    if chains:
        runs += [{"relaxation": "indicator"}, {"update": "block", "max_iter": 2}]
    found = [
        ChainClustering(k, **options, **run).fit(np.split(X, OFFSETS[1:-1])).lower_bound_
        if chains
        else MaxMarginClustering(k, **options, **run).fit(X).lower_bound_
        for run in runs
    ]
    assert 0 <= min(found) <= max(found) <= best + SLACK
    assert found[0] > 0.05 * best


def test_a_small_l2_on_centred_rows(rng):
    features = rng.normal(size=(8, 2)) + np.repeat([[3, 0], [-3, 0]], 4, axis=0)
    features -= features.mean(axis=0)
    features /= np.sqrt((features**2).sum() / 8)
    best = least(features, np.arange(9), 2, 0.01, 0.0)
    bound = MaxMarginClustering(l2=0.01, balance=0.0).fit(features).lower_bound_
    assert 0.7 * best < bound <= best + SLACK


@pytest.mark.parametrize(("k", "edges"), [(2, False), (2, True), (3, False), (3, True)])
def test_spoilt_multipliers_still_give_a_bound(rng, k, edges):
    """Small errors are the sharper test, since the bound then stays close to the optimum."""
    problem = RelaxedProblem(
        unit_features(rng, 6), edge_heads(OFFSETS)[: 9 * edges], k, 3.0, 1.0, 0.05
    )
    optimum = conic.solve_directly(problem, 1e-8, 10**5)
    assert optimum.lower_bound == pytest.approx(optimum.value, rel=1e-5)
    labellings = conic.Labellings(problem, edges_psd=True)
    margin = conic.MarginValue(problem, labellings.relations)
    conic.minimise(margin.value, labellings.constraints + margin.constraints, 1e-7, 10**5)
    marginals = margin.loss.marginals(1.0)
    dual = conic.dual_objective(problem, labellings.relations, marginals)
    conic.minimise(dual, labellings.constraints, 1e-7, 10**5)
    multipliers, found = labellings.multipliers(), []
    for size in np.repeat([1e-4, 1e-2, 1.0, 100.0], 25):

        def spoilt(parts, size=size):
            return [x if x is None else x + size * rng.normal(size=x.shape) for x in parts]

        guess = AugmentedMarginals(*spoilt(marginals))
        duals = bounds.Multipliers(*spoilt(multipliers))
        found.append(bounds.conic_bound(problem, [guess], np.ones(1), duals))
        rows, sizes = spoilt([optimum.rows, multipliers.sizes])
        found.append(bounds.factor_bound(problem, guess.wrong, rows, sizes))
    assert 0.99 * optimum.value < max(found) <= optimum.value * (1 + 1e-6)
    assert min(found) >= 0


def test_a_solver_that_stops_short_still_gives_a_bound(rng):
    X = rng.normal(size=(30, 2))
    with pytest.warns(ConvergenceWarning, match="lower bound loose"):
        model = MaxMarginClustering(3, solver="conic", max_iter=50, tol=1e-9).fit(X)
    assert not model.converged_
    assert 0 < model.lower_bound_ < MaxMarginClustering(3, solver="conic").fit(X).lower_bound_
