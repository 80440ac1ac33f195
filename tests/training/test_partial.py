"""Partial labels, a prior share and hidden states on chains."""

import math

import brute
import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from margent import ChainTagger
from margent._solvers import shares

SETTINGS = [
    {},
    {"solver": "dual"},
    {"beta": 3.0, "cost": {(0, 1): 3.0}, "l1": 0.1},
    {"beta": np.inf, "cost": "hamming"},
]


def blurred(y, rng):
    return [[[k, k, None, {k, (k + 1) % 3}][rng.integers(4)] for k in labels] for labels in y]


@pytest.mark.parametrize("options", SETTINGS, ids=str)
@pytest.mark.parametrize("hidden_states", [1, 2])
def test_objective_is_that_of_enumeration_and_never_rises(options, hidden_states, rng):
    X, y = brute.random_chains(rng, 30)
    y, weights = blurred(y, rng), rng.random(30) * 2
    tagger = ChainTagger(hidden_states=hidden_states, **options).fit(X, y, weights)
    assert tagger.objective_ == pytest.approx(brute.chain_objective(tagger, X, y, weights), 1e-10)
    assert tagger.lower_bound_ is tagger.duality_gap_ is None
    rounds = [row["objective"] for row in tagger.history_ if row["objective"] is not None]
    assert rounds == sorted(rounds, reverse=True)
    assert hidden_states > 1 or rounds[-1] < rounds[0]


def test_both_solvers_reach_one_stationary_point(rng):
    X, y = brute.random_chains(rng, 40)
    y = blurred(y, rng)
    dual, lbfgs = (ChainTagger(solver=s, tol=1e-10).fit(X, y) for s in ("dual", "lbfgs"))
    assert_allclose(dual.coef_, lbfgs.coef_, atol=1e-3)


@pytest.mark.parametrize("options", SETTINGS, ids=str)
def test_singleton_sets_and_unlabelled_samples_change_nothing(options, sentences):
    X, y = sentences
    full = ChainTagger(features="text", **{**options, "cost": 1}).fit(X, y)
    sets = [[{label} for label in labels] for labels in y]
    same = ChainTagger(**full.get_params()).fit([*X, X[0]], [*sets, [None] * 3])
    assert_allclose(np.sort(same.coef_), np.sort(full.coef_), atol=1e-4)
    assert same.lower_bound_ == pytest.approx(full.lower_bound_, rel=1e-5)


def test_labels_that_only_occur_in_sets_are_learned():
    X, y = [[["a"]], [["a"]], [["b"]], [["b"]]], [[{0, 1}], [{0, 2}], [{1, 2}], [{1, 0}]]
    assert ChainTagger(l2=0.1).fit(X, y).predict([[["a"]], [["b"]]]) == [[0], [1]]


def marked_entities(rng, count=200):
    """Names are capitalised, and only half of them are marked."""
    names = rng.random((count, 8)) < 0.2
    X = [[f"{'N' if name else 'w'}x{rng.integers(40)}" for name in row] for row in names]
    full = np.where(names, "B-X", "O").tolist()
    return X, full, [[k if k != "O" and rng.random() < 0.5 else None for k in row] for row in full]


def test_entities_alone_are_refused(rng):
    X, _, marked = marked_entities(rng, 20)
    for classes in (None, ["B-X", "O"]):
        with pytest.raises(ValueError, match=r"class_prior=\{'O'"):
            ChainTagger(features="text", classes=classes).fit(X, marked)


@pytest.mark.parametrize("options", [{}, {"beta": np.inf, "cost": 1, "l2": 10}], ids=str)
def test_a_prior_recovers_the_unmarked_entities(options, rng):
    X, full, marked = marked_entities(rng)
    tagger = ChainTagger(features="text", class_prior={"O": 0.8}, **options).fit(X, marked)
    assert tagger.score(X, full) > 0.97
    assert tagger.score(*marked_entities(rng)[:2]) > 0.97


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{}, {"beta": 0.5, "cost": 1, "l1": 0.3, "l2": 2, "constraints": "bio"}], ids=str
)
def test_stochastic_steps_come_near_the_objective_of_lbfgs(options, rng):
    X, full, marked = marked_entities(rng, shares.FEWEST_EXAMPLES)
    options = {"features": "text", "class_prior": {"O": 0.82}, **options}
    weights = rng.choice([0.5, 1, 2], len(X))
    fast, slow = (
        ChainTagger(solver=solver, **options).fit(X, marked, weights)
        for solver in ("auto", "lbfgs")
    )
    assert {record["solver"] for record in fast.history_} == {"stochastic"}
    assert 0.99 < fast.objective_ / slow.objective_ < 1.07
    assert fast.score(X, full) > 0.97


@pytest.mark.slow
def test_lbfgs_takes_over_from_stochastic_steps_that_do_not_settle(rng, monkeypatch):
    X, full, marked = marked_entities(rng, shares.FEWEST_EXAMPLES)
    tagger = ChainTagger(features="text", class_prior={"O": 0.8})
    with pytest.warns(ConvergenceWarning):
        assert math.isfinite(clone(tagger).set_params(max_iter=2).fit(X, marked).objective_)
    hard = clone(tagger).set_params(beta=np.inf, cost=1, l2=10, tol=0.01)
    assert hard.fit(X, marked).score(X, full) > 0.97
    monkeypatch.setattr(shares, "_MOST_PASSES", 3)
    solvers = [record["solver"] for record in tagger.fit(X, marked).history_]
    assert solvers[2:4] == ["stochastic", "lbfgs"]
    assert tagger.score(X, full) > 0.97


def test_the_prior_objective_is_that_of_enumeration(rng):
    X, y = brute.random_chains(rng, 20)
    y, weights = [[k or None for k in labels] for labels in y], 1 + rng.random(20)
    tagger = ChainTagger(class_prior={0: 0.2}).fit(X, y, weights)

    def clamped(shift):
        total = 0.0
        for x, labels, weight in zip(X, y, weights, strict=True):
            every, scores = brute.path_scores(tagger, x)
            agree = brute.label_mask(labels, range(3))[np.arange(len(x)), every].all(axis=1)
            excess = (every == 0).sum(axis=1) - 0.2 * len(x)
            total += weight * brute.soft_max((scores + shift * excess)[agree], 1.0)
        return total

    plain = brute.chain_objective(tagger, X, y, weights)
    expected = plain + clamped(0.0) - scipy.optimize.minimize_scalar(clamped).fun
    assert tagger.objective_ == pytest.approx(expected, rel=1e-7)


def test_hidden_states_are_summed_out(rng):
    X, y = brute.random_chains(rng)
    tagger = ChainTagger(hidden_states=2, beta=2, cost=1).fit(X, y)
    assert tagger.coef_.shape == (6, 4)
    for x, labels in zip(X, y, strict=True):
        every, scores = brute.path_scores(tagger, x)
        probabilities = brute.distribution(scores, tagger.prediction_beta_)
        marginals = np.tensordot(probabilities, np.eye(3)[every // 2], 1)
        assert_allclose(tagger.predict_proba([x])[0], marginals, atol=1e-12)
        assert tagger.predict([x]) == [marginals.argmax(axis=1).tolist()]
        expected = np.log(probabilities[(every // 2 == labels).all(axis=1)].sum())
        assert tagger.log_probability([x], [labels])[0] == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"beta": np.inf, "cost": 1}], ids=str)
@pytest.mark.parametrize("seed", range(5))
def test_hidden_states_count_where_a_plain_chain_cannot(options, seed):
    """With no features, AABBAA and AAABBA have the same ends and the same counts of labels and
    transitions. Every plain chain scores them alike, so none gives the first more than half."""
    y = [list(("AABB" * 9)[:length]) for length in range(4, 20)] * 4
    X = [[{}] * len(labels) for labels in y]
    plain = ChainTagger(l2=0.1).fit(X, y)
    assert plain.log_probability([[{}] * 6], [list("AABBAA")])[0] <= np.log(0.5)
    hidden = ChainTagger(hidden_states=2, l2=0.1, random_state=seed, **options).fit(X, y)
    assert hidden.predict([[{}] * 30]) == [list(("AABB" * 9)[:30])]
