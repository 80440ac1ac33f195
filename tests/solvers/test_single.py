"""Dual steps in single precision reach the optimum of double precision, with a true bound."""

import itertools

import numpy as np
import pytest
from scipy.special import logsumexp

from margent import ChainTagger
from margent._native.jit import kernel
from margent._native.pointers import at
from margent._native.rows import set_product
from margent._native.simd import zero_row
from margent._solvers import dual_single
from margent._structures.chain_single import single_marginals, work_size


@kernel
def infer_single(potentials, length, n_states, beta, marginals, work, shape):
    zero = zero_row(work, shape)
    outputs = (at(marginals, 0), at(work, 0), zero)
    return single_marginals(at(potentials, 0), length, n_states, beta, *outputs)[0]


@kernel
def multiply(out, left, right, count, shape):
    depth, zero = len(right), zero_row(out, shape)
    set_product(at(out, 0), at(left, 0), depth, 1, at(right, 0), count, depth, zero)


# Without AVX-512, these widths are worked out four, two and one row at a time.
@pytest.mark.parametrize("width", [24, 32, 64])
def test_a_product_is_numpy_s(width):
    rng = np.random.default_rng(0)
    left, right = (np.float32(rng.normal(size=size)) for size in [(8, 5), (5, width)])
    for count in range(1, 9):
        out = np.full((8, width), np.nan, np.float32)
        multiply(out, left, right, count, (0,) * (width // 8))
        np.testing.assert_allclose(out[:count], left[:count] @ right, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("n_states", "width"),
    [(1, 8), (3, 8), (17, 24), (26, 32), pytest.param(57, 64, marks=pytest.mark.slow)],
)
def test_marginals_and_entropy_match_enumeration_or_are_refused(n_states, width):
    rng, refused = np.random.default_rng(0), 0
    for scale, length, beta, _ in itertools.product(
        [1, 8, 60, 1e30], [1, 2, 3], [0.5, 3], range(4)
    ):
        given = np.float32(scale * rng.normal(size=(length + n_states, width)))
        given[rng.random(given.shape) < 0.1] = given[:length, n_states:] = -np.inf
        nodes, table = np.float64(given[:length]), np.float64(given[length:])
        found = np.zeros((length + n_states + 3, width), np.float32)
        work, shape = np.zeros(work_size(length, width), np.float32), (0,) * (width // 8)
        entropy = infer_single(given, length, n_states, beta, found, work, shape)
        paths = np.array(list(itertools.product(range(n_states), repeat=length)))
        edges = paths[:, :-1], paths[:, 1:]
        scores = beta * (nodes[range(length), paths].sum(axis=1) + table[edges].sum(axis=1))
        if np.isnan(entropy):
            assert scale > 1 or scores.max() == -np.inf
            refused += 1
            continue
        logs = scores - scores.max()
        logs -= logsumexp(logs)
        expected, probabilities = np.zeros((length + n_states, width)), np.exp(logs)[:, None]
        np.add.at(expected, (np.arange(length), paths), probabilities)
        np.add.at(expected, (length + edges[0], edges[1]), probabilities)
        np.testing.assert_allclose(found[:-3], expected, atol=3e-6)
        assert entropy == pytest.approx(-np.exp(logs) @ logs.clip(min=-1e3), abs=2e-5)
    assert refused < 60


def corpus(size=1.0):
    rng = np.random.default_rng(0)
    X, y = [], []
    for length in rng.integers(1, 12, 150):
        kinds = rng.choice(list("Oab"), length)
        pairs = zip(["O", *kinds], kinds, strict=False)
        y.append([k if k == "O" else f"{'BI'[int(k == last)]}-{k}" for last, k in pairs])
        words = [f"{k}{rng.integers(40)}" if rng.random() < 0.7 else "the" for k in kinds]
        X.append([{"w": word, "l": word[0]} for word in words])
        for item, kind in zip(X[-1], kinds, strict=True):
            if size != 1:
                item |= {"x": size * rng.normal(), "v": size * rng.normal(kind == "O", size=3)}
    return X, y


@pytest.fixture
def visits(monkeypatch):
    calls, visit = [], dual_single.SinglePasses.visit
    monkeypatch.setattr(dual_single, "FEWEST_NODES", 0)
    monkeypatch.setattr(dual_single.SinglePasses, "visit", lambda *a: calls.append(visit(*a)))
    return calls


CASES = [
    (1, {}),
    (1, {"constraints": "bio", "support": "all", "beta": 2, "cost": "hamming"}),
    (1, {"beta": 40, "cost": "hamming", "l2": 5}),  # Beyond the range of a single.
    (0.5, {"l1": 0.2, "l2": 0.3}),
    (30, {"l1": 0.1, "l2": 100}),
]


@pytest.mark.slow
@pytest.mark.parametrize("tol", [1e-4, 1e-9])
@pytest.mark.parametrize(("size", "options"), CASES)
def test_every_bound_is_below_the_optimum(visits, size, options, tol):
    (X, y), weights = corpus(size), np.random.default_rng(1).uniform(0.5, 2, 150)
    best = ChainTagger(solver="lbfgs", tol=1e-11, **options).fit(X, y, sample_weight=weights)
    assert not visits
    model = ChainTagger(solver="dual", tol=tol, **options).fit(X, y, sample_weight=weights)
    assert visits
    assert max(record["lower_bound"] for record in model.history_) <= best.objective_
    assert best.lower_bound_ <= model.objective_ <= best.objective_ * (1 + 1.01 * tol)


@pytest.mark.slow
def test_threads_and_warm_starts_change_nothing_that_matters(visits):
    X, y = corpus()
    one, two = (ChainTagger(n_jobs=n, tol=1e-4).fit(X, y) for n in (1, 2))
    np.testing.assert_array_equal(one.coef_, two.coef_)
    warm = ChainTagger(l2=3, warm_start=True).fit(X, y)
    visits.clear()
    warm.set_params(l2=1, tol=1e-4).fit(X, y)
    assert visits
    assert max(warm.lower_bound_, one.lower_bound_) <= min(warm.objective_, one.objective_)


@pytest.mark.slow
def test_a_few_hard_examples_leave_the_rest_in_single_precision(visits, monkeypatch):
    (X, y), hard, exact = corpus(), [], dual_single.exact_response
    # Each of these wants O and then I-a very much, which the constraints forbid.
    X, y = [*X, *[[{"o": 60}, {"i": 60}]] * 3], [*y, *[["B-a", "I-a"]] * 3]
    X, y = X + [[{"o": 1}], [{}, {"i": 1}]] * 400, y + [["O"], ["B-a", "I-a"]] * 400
    options, weights = {"constraints": "bio"}, [1] * 150 + [1e-3] * 3 + [1] * 800
    monkeypatch.setattr(dual_single, "exact_response", lambda *a: hard.append(a[2]) or exact(*a))
    model = ChainTagger(solver="dual", **options).fit(X, y, weights)
    assert set(hard) == {150, 151, 152}
    assert len(visits) >= model.n_iter_ > 3
    best = ChainTagger(solver="lbfgs", tol=1e-10, **options).fit(X, y, weights)
    assert model.lower_bound_ <= best.objective_ <= model.objective_ <= 1.002 * best.objective_
