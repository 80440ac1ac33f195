"""Structures that are defined with public names only."""

import _thread
import itertools
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linear_sum_assignment
from sklearn.datasets import make_classification

import margent
from margent import MulticlassClassifier, Structure, StructuredPredictor


class Matching(Structure):
    """x[i, j] has the features of pairing i with j, and y[i] is the partner of i."""

    def joint_features(self, x, y):
        return x[np.arange(len(x)), list(y)].sum(axis=0)

    def cost(self, y_true, y):
        return sum(a != b for a, b in zip(y_true, y, strict=True))

    def best(self, x, weights, y_true=None):
        costs = 0 if y_true is None else 1 - np.eye(len(x))[list(y_true)]
        return tuple(linear_sum_assignment(x @ weights + costs, maximize=True)[1])


class ListedMatching(Matching):
    best = Structure.best

    def outputs(self, x):
        return itertools.permutations(range(len(x)))


class Classes(Structure):
    def joint_features(self, x, y):
        return np.outer(np.eye(3)[y], x)

    def cost(self, y_true, y):
        return y not in self.completions(None, y_true)

    def outputs(self, x):
        return range(3)

    def completions(self, x, y_true):
        return y_true if isinstance(y_true, set) else [y_true]


def matchings(rng, count, size):
    X = rng.normal(size=(count, size, size, 4))
    return X, [Matching().best(x, np.array([2.0, -1.0, 0.5, 0.0])) for x in X]


@pytest.mark.slow
def test_a_matching_trains_with_an_oracle_alone(rng, tmp_path):
    model = StructuredPredictor(Matching(), beta=np.inf).fit(*matchings(rng, 40, 7))
    assert model.duality_gap_ <= 1e-3
    X, y = matchings(rng, 50, 7)
    assert model.score(X, y) > -0.5
    model.save(tmp_path / "m")
    assert margent.load(tmp_path / "m", structure=Matching()).predict(X) == model.predict(X)
    with pytest.raises(ValueError, match="structure="):
        margent.load(tmp_path / "m")


@pytest.mark.slow
def test_the_oracle_and_enumeration_reach_one_optimum(rng):
    X, y = matchings(rng, 15, 3)
    one, other = (
        StructuredPredictor(s, beta=np.inf, tol=1e-9).fit(X, y)
        for s in (Matching(), ListedMatching())
    )
    assert_allclose(one.coef_, other.coef_, atol=1e-3)
    with pytest.raises(ValueError, match="calibrate"):
        other.log_probability(X, y)
    other.calibrate(X, [*y[:10], *y[:5]])
    every = list(itertools.permutations(range(3)))
    assert np.exp(other.log_probability([X[0]] * 6, every)).sum() == pytest.approx(1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{"beta": 2}, {"beta": 2, "solver": "dual", "l1": 0.5}, {"beta": np.inf}],
    ids=str,
)
@pytest.mark.parametrize("partial", [False, True])
def test_classes_as_a_structure_match_the_classifier(options, partial):
    X, y = make_classification(30, 4, n_redundant=0, n_informative=4, n_classes=3, random_state=0)
    y = [{k, (k + 1) % 3} if partial and n % 6 == 0 else k for n, k in enumerate(y)]
    general = StructuredPredictor(Classes(), l2=5, tol=1e-4, **options).fit(X, y)
    special = MulticlassClassifier(cost=1, l2=5, fit_intercept=False, tol=1e-8, **options).fit(X, y)
    assert general.objective_ == pytest.approx(special.objective_, rel=1e-2 if partial else 1e-4)
    assert general.lower_bound_ is None if partial else general.lower_bound_ <= special.objective_


@pytest.mark.parametrize(
    ("methods", "beta", "error", "message"),
    [
        ({}, 1, TypeError, "set beta=inf"),
        ({"best": lambda *_: 1 / 0}, np.inf, ZeroDivisionError, "division"),
        ({"expectation": lambda *_: 1 / 0}, 1, ZeroDivisionError, "division"),
        ({"best": lambda self, x, w, y: Matching().best(x, -w)}, np.inf, ValueError, "exact"),
        ({"cost": lambda *_: 1}, np.inf, ValueError, "sample 0.*cost of 0"),
        ({"joint_features": lambda self, x, y: [np.nan]}, np.inf, ValueError, "sample 0.*finite"),
        ({"joint_features": lambda self, x, y: [1] * (1 + y[0])}, np.inf, ValueError, "features"),
    ],
)
def test_faults_in_a_structure_are_raised(methods, beta, error, message, rng):
    faulty = type("Faulty", (Matching,), methods)()
    with pytest.raises(error, match=message):
        StructuredPredictor(faulty, beta=beta).fit(*matchings(rng, 12, 4))


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("delay", [0.05, 0.08, 0.11])
@pytest.mark.usefixtures("interruptible")
def test_an_interrupt_is_not_swallowed(delay, rng):
    class Wide(Matching):
        def joint_features(self, x, y):
            return np.tile(super().joint_features(x, y), 5000)

        def best(self, x, weights, y_true=None):
            return super().best(x, weights.reshape(-1, 4).sum(axis=0), y_true)

    X, y = matchings(rng, 30, 5)
    timer = threading.Timer(delay, _thread.interrupt_main)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            StructuredPredictor(Wide(), beta=np.inf, tol=0).fit(X, y[::-1])
    finally:
        timer.cancel()
