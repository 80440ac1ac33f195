import brute
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_score

from margent import BagClassifier

SETTINGS = [{}, {"beta": 4, "cost": {(0, 1): 2}}, {"beta": np.inf, "cost": 1}]


def needles(rng, sizes, shift=5.0):
    """Every other bag has one instance that stands out, which is its last."""
    bags, labels = [rng.normal(size=(size, 3)) for size in sizes], np.arange(len(sizes)) % 2
    for bag, label in zip(bags, labels, strict=True):
        bag[-1, 0] += label * shift
    return bags, labels


def label_values(model, bag, positive):
    """Each label's tempered maximum over the instances' labellings."""
    every = brute.paths(len(bag), 2)
    scores = (bag @ model.coef_.T + model.intercept_)[np.arange(len(bag)), every].sum(axis=1)
    labels = np.where((every == positive).any(axis=1), positive, 1 - positive)
    return np.array([brute.soft_max(scores[labels == k], model.beta) for k in (0, 1)])


@pytest.mark.parametrize("options", SETTINGS, ids=str)
@pytest.mark.parametrize("positive", [0, 1])
def test_objective_and_predictions_are_those_of_enumeration(options, positive, rng):
    bags, y = needles(rng, rng.integers(1, 6, 30), shift=2)
    weights = rng.random(30) * 2
    model = BagClassifier(pos_label=positive, **options).fit(bags, y, weights)
    values = np.array([label_values(model, bag, positive) for bag in bags])
    free = [brute.soft_max(v, model.beta) for v in values + brute.cost_table(model.cost, [0, 1])[y]]
    loss = weights @ (free - values[np.arange(30), y])
    assert model.objective_ == pytest.approx(
        loss + brute.penalty(model, *brute.centred(model, bags, y, weights))
    )
    assert_allclose(model.decision_function(bags), values[:, 1] - values[:, 0], atol=1e-10)
    assert np.array_equal(model.predict(bags), values.argmax(axis=1))
    if model.beta < np.inf:
        assert_allclose(
            model.predict_proba(bags), [brute.distribution(v, model.beta) for v in values]
        )


@pytest.mark.slow
@pytest.mark.parametrize("options", SETTINGS, ids=str)
def test_the_deciding_instance_is_found_in_bags_of_any_size(options, rng):
    sizes = [1, 1, 3, 3, 30, 30, 3000, 3000] * 5
    # With so few and so large bags, beta=inf takes thousands of passes to reach the default tol.
    model = BagClassifier(l2=0.1, tol=0.03, **options).fit(*needles(rng, sizes, shift=9))
    bags, y = needles(rng, sizes, shift=9)
    assert model.score(bags, y) >= 0.95
    assert [s.argmax() + 1 for s in model.instance_scores(bags[1::2])] == sizes[1::2]


@pytest.mark.parametrize("n_landmarks", [None, 60])
def test_a_kernel_finds_a_target_among_the_others(n_landmarks, rng):
    def draw(count):
        bags = [rng.normal(size=(6, 2)) for _ in range(count)]
        bags = [3 * bag / np.linalg.norm(bag, axis=1, keepdims=True) for bag in bags]
        for bag in bags[::2]:
            bag[0] *= 0.1
        return bags, ["hit", "miss"] * (count // 2)

    train, test = draw(60), draw(100)
    assert BagClassifier(pos_label="hit").fit(*train).score(*test) < 0.8
    model = BagClassifier(kernel="rbf", n_landmarks=n_landmarks, pos_label="hit").fit(*train)
    assert model.score(*test) == 1


def test_standardising_ignores_units_and_constant_columns(rng):
    bags, y = needles(rng, [4] * 40)
    other = [np.column_stack([bag * [1e6, 1, 1e-6] + 7, np.full(4, 0.1)]) for bag in bags]
    one, two = (BagClassifier(standardize=True, tol=1e-10).fit(form, y) for form in (bags, other))
    assert_allclose(one.predict_proba(bags), two.predict_proba(other), atol=1e-4)
    assert cross_val_score(one, bags, y, cv=2).min() > 0.8


def test_sparse_bags_empty_bags_and_unknown_labels(rng):
    bags, y = needles(rng, [4] * 20)
    dense = BagClassifier(tol=1e-10, fit_intercept=False).fit(bags, y)
    more = [*map(scipy.sparse.csr_array, bags), np.empty((0, 3)), bags[0], bags[1]]
    sparse = BagClassifier(tol=1e-10, fit_intercept=False).fit(more, [*y, 0, None, {0, 1}])
    assert_allclose(sparse.coef_, dense.coef_, atol=1e-4)
    assert sparse.predict_proba([[]]).tolist() == [[1, 0]]
    assert sparse.predict([]).tolist() == []
    assert sparse.predict(bags[:2], allowed=[1, 0]).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("options", "bags", "y", "message"),
    [
        ({}, [[[0]], [[1]], [[2]]], [0, 1, 2], "exactly two"),
        ({}, [[[0]], []], [0, 1], "sample 1: a bag with no instances"),
        ({}, [[[0]], [[1], [np.nan]]], [0, 1], "sample 1, item 1, column 0"),
        ({}, [[[0]], [[1, 2]]], [0, 1], "sample 1: expected 1 columns"),
        ({}, np.eye(2), [0, 1], "matrix"),
        ({}, [[{"a": 1}], [{"b": 1}]], [0, 1], "matrix of numbers"),
        ({"pos_label": "yes"}, [[[0]], [[1]]], [0, 1], "pos_label"),
    ],
)
def test_bad_input(options, bags, y, message):
    with pytest.raises((ValueError, TypeError), match=message):
        BagClassifier(**options).fit(bags, y)
