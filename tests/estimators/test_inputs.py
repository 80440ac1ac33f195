"""Odd input works, and bad input gets an error that says where and why."""

import _thread
import itertools
import threading

import brute
import numpy as np
import pytest
import scipy.sparse
from sklearn.exceptions import NotFittedError

from margent import ChainTagger

ITEM = {"w": "a"}


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([], [], "no training data"),
        ([[], []], [[], []], "no training data"),
        ([[ITEM]], [[None]], "no training data"),
        ([[ITEM], [ITEM]], [["A"]], "sample 1 is in only one"),
        ([[ITEM], [ITEM]], [["A"], ["A", "B"]], "sample 1 has 1 items in X but 2"),
        ([[ITEM], [ITEM, {"k": np.nan}]], [["A"], ["A", "B"]], "sample 1, item 1, key 'k'"),
        ([[{"k": np.inf}]], [["A"]], "sample 0, item 0, key 'k'"),
        ([[{"k": None}]], [["A"]], "sample 0, item 0, key 'k'"),
        ([[{"k": [1, 2]}, {"k": [1]}]], [["A", "B"]], "item 1, key 'k'.*2 numbers"),
        ([[{3: "a"}]], [["A"]], "key must be a string"),
        ([np.array([[0, 1], [2, np.nan]])], [["A", "B"]], "sample 0, item 1, column 1"),
        ([scipy.sparse.csr_array([[0, np.inf]])], [["A"]], "sample 0, item 0, column 1"),
        ([np.ones((1, 2)), np.ones((1, 3))], [["A"], ["B"]], "sample 1: expected 2 columns"),
        ([np.ones((1, 2)), [ITEM]], [["A"], ["B"]], "sample 1: expected a .* matrix"),
        ([np.array([[1e200], [-1e200]])], [["A", "B"]], "overflow"),
        ([["the", "dog"]], [["A", "B"]], "features='text'"),
        ([ITEM, ITEM], [["A"], ["B"]], r"pass \[X\]"),
        (np.ones((2, 2)), [["A", "B"]] * 2, r"pass \[X\]"),
        ([[ITEM, ITEM]], ["AB"], "list of labels"),
        ([[ITEM]], [[1.5]], "sample 0, item 0.*string or an integer"),
        ([[ITEM]], [[set()]], "non-empty set"),
        ([[ITEM]], None, "list of labels"),
    ],
)
def test_bad_data_is_named_and_changes_nothing(X, y, message):
    tagger = ChainTagger().fit([[ITEM, {"w": "b"}]], [["x", "y"]])
    before = dict(vars(tagger))
    with pytest.raises((ValueError, TypeError), match=message):
        tagger.fit(X, y)
    assert vars(tagger) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"l2": -1}, "l2"),
        ({"l1": np.nan}, "l1"),
        ({"l2": "1"}, "l2"),
        ({"beta": 0}, "beta"),
        ({"beta": np.inf}, "set cost"),
        ({"beta": np.inf, "cost": 1, "solver": "lbfgs"}, "finite beta"),
        ({"beta": np.inf, "cost": 1, "l2": 0}, "l2 > 0"),
        ({"solver": "dual", "l2": 0}, "l2 > 0"),
        ({"solver": "sgd"}, "solver"),
        ({"cost": "zero-one"}, "cost"),
        ({"cost": {("D", "typo"): 2}}, "typo"),
        ({"cost": {("D", "D"): 2}}, "must be 0"),
        ({"max_iter": 0}, "max_iter"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"tol": -1}, "tol"),
        ({"support": "some"}, "support"),
        ({"min_count": 0.5}, "min_count"),
        ({"fit_intercept": "no"}, "fit_intercept"),
        ({"hidden_states": 0}, "hidden_states"),
        ({"hidden_states": 10**6}, "states, and the limit"),
        ({"class_prior": 0.8}, "one label's share"),
        ({"class_prior": {"O": 1}}, "below 1"),
        ({"class_prior": {"O": 0.5}}, "less than 0"),
        ({"features": "words"}, "features"),
        ({"features": lambda words: [{}]}, "returned 1 items for 3"),
        ({"classes": ["D", "N"]}, "sample 0, item 2: 'V'"),
    ],
)
def test_bad_options(options, message, sentences):
    with pytest.raises((ValueError, TypeError), match=message):
        ChainTagger(**{"features": "text", **options}).fit(*sentences)


@pytest.mark.parametrize("weights", [[1], [-1] * 15, [0] * 15, [np.nan] * 15, "a"], ids=str)
def test_bad_sample_weights(weights, sentences):
    with pytest.raises((ValueError, TypeError), match="weight"):
        ChainTagger(features="text").fit(*sentences, sample_weight=weights)


def test_beta_without_a_cost_warns(sentences):
    with pytest.warns(UserWarning, match="only rescales l2"):
        ChainTagger(features="text", beta=2).fit(*sentences)


def test_bad_input_to_prediction(tagger):
    for X, allowed, message in [
        (["The", "dog"], None, r"pass \[X\]"),
        ([[("The", "DT")]], None, "sample 0, item 0: expected a token of a string"),
        ([["The"]], [["typo"]], "allowed, sample 0, item 0: 'typo'"),
        ([["The"]], [["D", "N"]], "sample 0 has 1 items"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            tagger.predict(X, allowed=allowed)
    dense = ChainTagger().fit([np.eye(2)] * 99, [[0, 1]] * 99)
    with pytest.raises(ValueError, match=r"sample 1, item 0.*overflow"):
        dense.predict([np.eye(2), np.eye(2) * 1e308])


def test_before_fitting(tmp_path):
    tagger = ChainTagger()
    for call in (lambda: tagger.predict([]), lambda: tagger.coef_, lambda: tagger.save(tmp_path)):
        with pytest.raises(NotFittedError):
            call()


def test_empty_sequences_one_label_and_unseen_attributes():
    tagger = ChainTagger().fit([[], [ITEM], []], [[], ["A"], []])
    X = [[], [{"unseen": 1}, {}], []]
    assert tagger.converged_
    assert tagger.predict(X) == [[], ["A", "A"], []]
    assert [p.tolist() for p in tagger.predict_proba(X)] == [[], [[1], [1]], []]
    assert tagger.log_probability(X, [[], ["A", "A"], []]).tolist() == [0, 0, 0]
    assert tagger.predict([]) == []


def test_no_features_at_all():
    tagger = ChainTagger(fit_intercept=False).fit([[{}]] * 3, [["A"], ["B"], ["B"]])
    assert tagger.objective_ == pytest.approx(3 * np.log(2))


@pytest.mark.parametrize("labels", [[3, -1], np.array([3, 1], np.int8), np.array(["a", "b"])])
def test_labels_come_back_in_their_own_type(labels):
    options = {"l2": np.float32(1), "max_iter": np.int64(99), "fit_intercept": np.True_}
    [predicted] = ChainTagger(**options).fit([np.eye(2)], [labels]).predict([np.eye(2)])
    assert predicted == list(labels)
    assert list(map(type, predicted)) == list(map(type, labels))


def test_any_layout_of_arrays_gives_one_model(rng):
    X, y = brute.random_chains(rng)
    X = [np.round(3 * x) for x in X]
    expected = ChainTagger().fit(X, y).coef_
    frozen = [np.asfortranarray(x.copy()) for x in X]
    for x in frozen:
        x.flags.writeable = False
    for form in (iter(X), frozen, [x.astype(np.int8) for x in X], [x.tolist() for x in X]):
        assert np.array_equal(ChainTagger().fit(form, iter(y)).coef_, expected)


def test_a_model_too_large_is_refused_before_allocating():
    with pytest.raises(ValueError, match=r"GB of memory.*support='observed'"):
        ChainTagger(classes=range(1000)).fit([scipy.sparse.csr_array((1, 2 * 10**9))], [[0]])


@pytest.mark.parametrize("solver", ["dual", "lbfgs"])
@pytest.mark.usefixtures("interruptible")
def test_an_interrupt_stops_training_and_keeps_the_old_model(solver, rng):
    X, y = brute.random_chains(rng, 200)
    tagger = ChainTagger(solver=solver).fit(X, y)
    before = tagger.coef_
    X, y = [x * 1e3 for x in X] * 3000, y * 3000
    timer = threading.Timer(0.3, _thread.interrupt_main)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            tagger.set_params(tol=0).fit(X, y)
    finally:
        timer.cancel()
    assert np.array_equal(tagger.coef_, before)


class Item(dict):
    """A dict that counts how many of its kind exist."""

    alive = most = 0

    def __init__(self, **entries):
        super().__init__(entries)
        Item.alive += 1
        Item.most = max(Item.most, Item.alive)

    def __del__(self):
        Item.alive -= 1


def test_a_stream_is_read_once_and_never_held(monkeypatch):
    def stream():
        for n in range(600):
            yield [Item(w=str(n % 3)), Item(w="end")], [f"L{n % 3}", "end"], 1 + n % 2

    monkeypatch.setattr("margent._features.encoding._CHUNK", 20)
    Item.most = 0
    from_tuples = ChainTagger().fit(stream())
    left, right = itertools.tee(stream())
    from_views = ChainTagger().fit((s[0] for s in left), (s[1] for s in right), [1, 2] * 300)
    assert Item.most < 300
    expected = ChainTagger().fit(*zip(*stream(), strict=True)).coef_
    assert np.array_equal(from_tuples.coef_, expected)
    assert np.array_equal(from_views.coef_, expected)
    with pytest.raises(ValueError, match="given twice"):
        ChainTagger().fit(stream(), sample_weight=[1] * 600)
