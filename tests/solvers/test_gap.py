"""The reported gap, where the objective is so small that rounding matters."""

import math

import numpy as np
import pytest

from margent import ChainTagger, MulticlassClassifier

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def separable():
    rng = np.random.default_rng(3)
    y = rng.integers(3, size=(30, 5))
    return 4 * np.eye(3, 8)[y] + rng.normal(0, 0.5, (30, 5, 8)), y


@pytest.mark.slow
@pytest.mark.parametrize("kind", [ChainTagger, MulticlassClassifier])
@pytest.mark.parametrize(
    "options", [{"beta": math.inf, "cost": 1}, {}, {"solver": "lbfgs"}], ids=str
)
@pytest.mark.parametrize("scale", [1e3, 1e5, 1e7, 1e9])
def test_a_tiny_objective_has_its_true_gap(kind, options, scale):
    X, y = separable()
    if kind is MulticlassClassifier:
        X, y = np.vstack(X), y.ravel()
    model = kind(fit_intercept=False, max_iter=600, **options).fit(scale * X, y)
    objective, bound = model.objective_, model.history_[-1]["lower_bound"]
    assert objective >= 0.999 * np.sum(model.coef_**2) / 2 > 0
    assert bound <= objective
    assert model.duality_gap_ == pytest.approx(1 - bound / objective, abs=1e-12)
    assert model.converged_ == (model.duality_gap_ <= model.tol)


@pytest.mark.parametrize("options", [{"beta": math.inf, "cost": 1}, {}, {"l2": 0}], ids=str)
def test_an_optimum_of_zero_is_reached_at_once(options):
    X, y = separable()
    model = ChainTagger(**options).fit(X, 0 * y)
    assert (model.converged_, model.objective_, model.n_iter_) == (True, 0, 1)
