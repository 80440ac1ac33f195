import contextlib
import copy
import errno
import os
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import margent
from margent import BagClassifier, ChainTagger, ChainTaggerCV, MulticlassClassifier, Template
from margent._storage import container


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.margent"


def lengths(words):
    return np.array([[len(word)] for word in words])


def assert_same(one, other, X):
    assert type(one) is type(other)
    assert one.get_params() == other.get_params()
    assert one.predict(X) == other.predict(X)
    assert list(map(type, one.predict(X)[0])) == list(map(type, other.predict(X)[0]))
    for name in ("classes_", "feature_names_", "coef_", "intercept_", "transitions_"):
        assert np.array_equal(getattr(one, name), getattr(other, name))
    for name in ("objective_", "lower_bound_", "duality_gap_", "n_iter_", "history_"):
        assert getattr(one, name) == getattr(other, name)


ODD = ["a\0", "a", "a\nb", "a:b", "😀", "", "\udc80"]


@pytest.mark.parametrize(
    ("options", "X", "y"),
    [
        ({}, [[[name] for name in ODD]], [ODD]),
        ({"features": "text"}, [ODD], [[1, "1", 2, 3, 4, 5, 2**70]]),
        (
            {"features": ["text", Template("U:%x[-1,1]")]},
            [[("a", "b"), ("c", "d")]],
            [[True, False]],
        ),
        ({"beta": np.inf, "cost": {(0, 1): 2.0}}, [np.eye(2)], [np.array([0, 1], np.uint8)]),
        ({"l2": 0, "l1": np.float32(0.25)}, [scipy.sparse.eye_array(2)], [np.array(["a", "b"])]),
        ({"classes": ("a", "b", "c")}, [pd.DataFrame({"p": [1, 0]})], [["a", "b"]]),
        ({}, [[{"v": [1.0, 0.0], "w": "a"}, {"v": [0.0, 1.0]}]], [["a", "b"]]),
    ],
)
def test_round_trip(options, X, y, path):
    tagger = ChainTagger(**options).fit(X, y)
    tagger.save(path)
    assert_same(tagger, margent.load(path), X)
    assert tagger.predict(X) == [list(y[0])]


ROWS = np.random.default_rng(0).normal(size=(24, 3))
SPARSE, BAGS, LABELS = scipy.sparse.csr_array(ROWS), ROWS.reshape(-1, 2, 3), [0, 1, 1] * 8
SVM = {"beta": np.inf, "cost": 1}
MODELS = [
    (ChainTagger(hidden_states=2, constraints=[(0, 0)], **SVM), BAGS, np.reshape(LABELS, (-1, 2))),
    (ChainTaggerCV(betas=[1], l2s=[1, 2]), BAGS, np.reshape(LABELS, (-1, 2))),
    (MulticlassClassifier(**SVM), pd.DataFrame(ROWS, columns=list("abc")), np.array(LABELS, float)),
    (MulticlassClassifier(kernel="poly", degree=2), SPARSE, LABELS),
    (MulticlassClassifier(kernel="precomputed"), ROWS @ ROWS.T, LABELS),
    (BagClassifier(kernel="rbf", standardize=True, pos_label=0), BAGS, LABELS[:12]),
    (BagClassifier(standardize=True), list(map(scipy.sparse.csr_array, BAGS)), LABELS[:12]),
]


@pytest.mark.filterwarnings("ignore:the model makes no mistake")
@pytest.mark.parametrize(("model", "X", "y"), MODELS)
def test_every_estimator_comes_back_whole(model, X, y, path):
    model.fit(X, y).calibrate(X, y).save(path)
    for other in (margent.load(path), pickle.loads(pickle.dumps(model))):
        assert type(other) is type(model)
        assert vars(other).keys() == vars(model).keys()
        for name in vars(model).keys() - {"_model"}:
            np.testing.assert_equal(getattr(other, name), getattr(model, name))
        assert np.array_equal(other.predict_proba(X), model.predict_proba(X))


def test_a_kernel_function_is_given_again(path):
    model = MulticlassClassifier(kernel=np.inner).fit(ROWS, LABELS)
    model.save(path)
    again = margent.load(path, kernel=np.inner)
    assert np.array_equal(again.decision_function(ROWS), model.decision_function(ROWS))
    for code in ({}, {"features": lengths}):
        with pytest.raises(ValueError, match=r"kernel=|takes no features"):
            margent.load(path, **code)


def test_functions_are_given_again(sentences, path):
    tagger = ChainTagger(features=["text", lengths]).fit(*sentences)
    tagger.save(path)
    for features in (lengths, ["text", lengths]):
        assert_same(tagger, margent.load(path, features=features), sentences[0])
    for features in (None, [lengths, lengths], [lengths, "text"]):
        with pytest.raises(ValueError, match="features"):
            margent.load(path, features=features)


def test_a_model_keeps_its_own_text_features(tagger, sentences, path, monkeypatch):
    tagger.save(path)
    monkeypatch.setattr("margent._features.kinds.text.named_pattern", lambda macros: ["other"])
    assert_same(tagger, margent.load(path), sentences[0])


def test_any_cut_or_changed_byte_is_noticed(tagger, path, rng):
    tagger.save(path)
    whole = path.read_bytes()
    for place in [*range(24), *rng.integers(len(whole), size=60), len(whole) - 1]:
        flipped = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
        for damaged in (whole[:place], flipped):
            path.write_bytes(damaged)
            with pytest.raises(ValueError, match=r"model\.margent"):
                margent.load(path)


def test_other_files_are_refused(tagger, path, monkeypatch):
    path.write_bytes(pickle.dumps(tagger))
    with pytest.raises(ValueError, match="not a margent model"):
        margent.load(path)
    with monkeypatch.context() as patch:
        patch.setattr(container, "FORMAT_VERSION", container.FORMAT_VERSION + 1)
        tagger.save(path)
    with pytest.raises(ValueError, match="Upgrade margent"):
        margent.load(path)


def variations(node):
    """The JSON value with one part, at any depth, replaced by something wrong."""
    yield from (None, -1, 2**40, "x", [], {})
    keys = node if isinstance(node, dict) else range(len(node))[:2] if type(node) is list else []
    for key in keys:
        for other in variations(node[key]):
            changed = copy.copy(node)
            changed[key] = other
            yield changed


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize(
    ("model", "X", "y"),
    [*MODELS[2:], (ChainTagger(features="text", constraints=[(1, 0)]), [["a", "b"]], [[0, 1]])],
)
def test_a_valid_checksum_does_not_make_a_file_trusted(model, X, y, path):
    header, arrays = model.fit(X, y)._store()
    for name, array in arrays.items():
        if name == "trained_on":  # Any number could be a fingerprint.
            continue
        wrong = [np.append(array, array.dtype.type(1))]
        if array.size and array.dtype != np.uint8:
            wrong.append(np.full_like(array, np.nan if array.dtype == float else -1))
            wrong.append(np.full_like(array, np.inf if array.dtype == float else 10**6))
        for other in wrong:
            container.write(path, container.Contents(header, {**arrays, name: other}))
            with pytest.raises(ValueError, match="damaged"):
                margent.load(path)
    for changed in filter(lambda h: isinstance(h, dict), variations(header)):
        container.write(path, container.Contents(changed, arrays))
        with contextlib.suppress(ValueError):
            assert len(margent.load(path).predict(X)) == len(y)


def test_a_failed_save_leaves_the_old_file(tagger, path, monkeypatch):
    path.write_bytes(b"old")

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*model\.margent"):
        tagger.save(path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == b"old"
    with pytest.raises(ValueError, match="folder does not exist"):
        tagger.save(path.parent / "missing" / "model")
