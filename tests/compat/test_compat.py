"""The stand-ins for python-crfsuite and sklearn-crfsuite, beside the real ones."""

import inspect
import os
import pickle
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pycrfsuite as real
import pytest
import sklearn_crfsuite as real_sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from peers import opened, trained
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import RandomizedSearchCV
from sklearn_crfsuite import metrics as real_metrics

import margent
from margent.compat import pycrfsuite, sklearn_crfsuite
from margent.compat.sklearn_crfsuite import CRF, metrics, scorers

TEXT = st.text("abé:😀 ", max_size=2)
LEAVES = st.one_of(
    TEXT,
    TEXT.map(str.encode),
    st.booleans(),
    st.integers(0, 3),
    st.floats(0, 2),
    st.lists(TEXT, max_size=2),
    st.sets(TEXT, max_size=1),
)
DICTS = st.dictionaries(TEXT, LEAVES | st.dictionaries(TEXT, LEAVES, max_size=2), max_size=3)
ITEMS = st.lists(DICTS | st.lists(TEXT, max_size=3), min_size=1, max_size=5)
LABELLED = ITEMS.flatmap(
    lambda x: st.tuples(
        st.just(x), st.lists(st.sampled_from("ZéAM"), min_size=len(x), max_size=len(x))
    )
)
QUICK = settings(max_examples=60, derandomize=True, deadline=None)


@pytest.fixture
def corpus(rng):
    y = [rng.choice(list("OAB"), rng.integers(1, 8)).tolist() for _ in range(40)]
    word = lambda label: label + str(rng.integers(4)) if rng.random() < 0.7 else "x"  # noqa: E731
    return [[{"w": word(k), "big": bool(rng.random() < 0.3), "bias": 1.0} for k in s] for s in y], y


@QUICK
@given(ITEMS)
def test_items_have_the_same_attributes(items):
    ours, theirs = (module.ItemSequence(items).items() for module in (pycrfsuite, real))
    # The original shows only the last of repeats, although it adds them up.
    assert [set(item) for item in ours] == [set(item) for item in theirs]
    assert all(
        a[name] >= value for a, b in zip(ours, theirs, strict=True) for name, value in b.items()
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@QUICK
@given(
    st.lists(LABELLED, min_size=1, max_size=4),
    st.lists(ITEMS, max_size=3),
    st.sampled_from(["lbfgs", "ap"]),
    st.sampled_from([real, pycrfsuite]),
)
def test_either_library_gives_the_same_answers_from_eithers_model(pairs, new, algorithm, maker):
    content = trained(maker, pairs, algorithm, max_iterations=10)[0]
    ours, theirs = opened(pycrfsuite, content), opened(real, content)
    assert ours.labels() == theirs.labels()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "m").write_bytes(content)
        native = margent.load(f"{folder}/m")
        native.save(f"{folder}/again.crfsuite")
        assert Path(folder, "again.crfsuite").read_bytes() == content
    for x in [*new, *(x for x, _ in pairs), [{}] * 3]:
        tags = theirs.tag(x)
        assert ours.tag(x) == tags == native.predict([x])[0]
        assert ours.probability(tags) == pytest.approx(theirs.probability(tags), abs=1e-9)
        for label in ours.labels():
            assert ours.marginal(label, len(x) - 1) == pytest.approx(
                theirs.marginal(label, len(x) - 1), abs=1e-9
            )


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"c1": 0.3, "c2": 0.1},
        {"c1": 0.5, "c2": 0.0},
        {"feature.minfreq": 5, "feature.possible_states": True},
        {"feature.possible_states": True, "feature.possible_transitions": True},
    ],
    ids=str,
)
def test_training_reaches_the_originals_optimum(corpus, params):
    pairs = list(zip(*corpus, strict=True))
    ours, our_log = trained(pycrfsuite, pairs, **params)
    theirs, their_log = trained(real, pairs, delta=1e-12, epsilon=1e-9, **params)
    assert our_log.featgen_num_features == their_log.featgen_num_features
    assert our_log.last_iteration["loss"] == pytest.approx(
        their_log.last_iteration["loss"], rel=1e-6
    )
    assert our_log.last_iteration.keys() >= their_log.last_iteration.keys()
    if params.get("c2", 1):
        a, b = (opened(real, content).info() for content in (ours, theirs))
        assert a.state_features == pytest.approx(b.state_features, abs=2e-3)
        assert a.transitions == pytest.approx(b.transitions, abs=2e-3)


@pytest.mark.parametrize(
    ("algorithm", "params"),
    [
        ("ap", {}),
        ("averaged-perceptron", {"epsilon": 0.45}),
        ("pa", {"type": 0, "averaging": False}),
        ("pa", {"c": 0.01}),
        ("PA", {"type": 2, "c": 0.1, "error_sensitive": False}),
        ("arow", {"variance": 0.5, "gamma": 2}),
    ],
)
def test_online_steps_are_the_originals(rng, algorithm, params):
    # One sequence leaves nothing to shuffle, and real values leave no ties.
    pairs = [
        ([dict(zip("pqrs", rng.random(4), strict=True)) for _ in range(14)], list("ABCABBCACCBAAC"))
    ]
    runs = [
        trained(module, pairs, algorithm, max_iterations=6, **params)
        for module in (pycrfsuite, real)
    ]
    assert_allclose(*([step["loss"] for step in log.iterations] for _, log in runs), atol=1e-5)
    ours, theirs = (opened(real, content).info() for content, _ in runs)
    for a, b in [
        (ours.state_features, theirs.state_features),
        (ours.transitions, theirs.transitions),
    ]:
        assert {key: a.get(key, 0) for key in a | b} == pytest.approx(
            {key: b.get(key, 0) for key in a | b}, abs=2e-6
        )


@pytest.mark.parametrize("algorithm", ["lbfgs", "l2sgd", "ap", "pa", "arow"])
def test_every_algorithm_has_the_originals_parameters_and_learns(algorithm, corpus):
    ours = pycrfsuite.Trainer(algorithm)
    assert list(ours.get_params().items()) == list(real.Trainer(algorithm).get_params().items())
    assert all(map(ours.help, ours.params()))
    assert CRF(algorithm, max_iterations=20).fit(*corpus).score(*corpus) > 0.75


def test_info_and_dump(corpus, tmp_path):
    content = trained(real, zip(*corpus, strict=True))[0]
    (tmp_path / "m").write_bytes(content)
    theirs = opened(real, content)
    theirs.dump(str(tmp_path / "theirs"))
    with pycrfsuite.Tagger().open(tmp_path / "m") as ours:
        assert vars(ours.info()) == vars(theirs.info())
        ours.dump(tmp_path / "ours")
    assert (tmp_path / "ours").read_text() == (tmp_path / "theirs").read_text()
    with pytest.raises(ValueError, match="not opened"):
        ours.tag([{}])


def test_callbacks_and_the_holdout(corpus, tmp_path, capsys):
    seen = []

    class Watcher(pycrfsuite.Trainer):
        def on_iteration(self, log, info):
            seen.append(info)

    trainer, (X, y) = Watcher(params={"max_iterations": 3}), corpus
    for n in range(40):
        trainer.append(pycrfsuite.ItemSequence(X[n]), y[n], n % 2)
    trainer.train(str(tmp_path / "m"), holdout=1)
    assert seen == trainer.logparser.iterations
    assert 1 <= len(seen) <= 3
    assert "Number of features" in capsys.readouterr().out
    found = CRF(model_filename=tmp_path / "m").predict(X[1::2])
    assert seen[-1]["item_accuracy_float"] == metrics.flat_accuracy_score(y[1::2], found)
    assert seen[-1]["instance_accuracy_float"] == metrics.sequence_accuracy_score(y[1::2], found)
    assert seen[-1]["avg_f1"] == pytest.approx(
        metrics.flat_f1_score(y[1::2], found, average="macro")
    )


def test_the_estimator_has_the_originals_surface(corpus):
    theirs = inspect.signature(real_sklearn.CRF).parameters
    assert list(inspect.signature(CRF).parameters) == [*theirs, "n_jobs"]
    (X, y), names = corpus, ["classes_", "size_", "num_attributes_", "attributes_"]
    assert {getattr(CRF(), n) for n in [*names, "tagger_", "state_features_", "training_log_"]} == {
        None
    }
    extra = ([[{"w": "x"}]], [["new"]])
    ours, theirs = (
        kind(delta=1e-9).fit(iter(X), iter(y), *extra) for kind in (CRF, real_sklearn.CRF)
    )
    assert [getattr(ours, name) for name in names] == [getattr(theirs, name) for name in names]
    assert ours.state_features_ == pytest.approx(theirs.state_features_, abs=1e-3)
    assert ours.transition_features_ == pytest.approx(theirs.transition_features_, abs=1e-3)
    for new in (X, [X[0], pycrfsuite.ItemSequence(X[0]), X[0]], [[], X[0]], []):
        plain = [x.items() if isinstance(x, pycrfsuite.ItemSequence) else x for x in new]
        assert ours.predict(new).tolist() == theirs.predict(plain).tolist()
        assert ours.predict_marginals(new).shape == theirs.predict_marginals(plain).shape
    assert ours.predict_marginals_single(X[0])[0] == pytest.approx(
        theirs.predict_marginals_single(X[0])[0], abs=1e-3
    )
    assert real_sklearn.CRF(model_filename=ours.modelfile.name).predict_single(
        X[0]
    ) == ours.predict_single(X[0])
    found = ours.predict(X)
    for name in metrics.__all__:
        options = {"flat_fbeta_score": {"beta": 2, "average": "macro"}}.get(
            name, {} if "acc" in name or "report" in name else {"average": "weighted"}
        )
        assert getattr(metrics, name)(y, found, **options) == getattr(real_metrics, name)(
            y, found, **options
        )


def test_pickles_files_and_searches(corpus, tmp_path):
    X, y = corpus
    crf = CRF().fit(X, y)
    expected, name = crf.predict(X).tolist(), crf.modelfile.name
    data = pickle.dumps(crf)
    assert pickle.loads(pickle.dumps(crf.tagger_)).tag(X[0]) == expected[0]
    assert clone(crf).classes_ is None
    del crf
    assert not os.path.exists(name)
    assert pickle.loads(data).predict(X).tolist() == expected
    named = CRF(model_filename=str(tmp_path / "m"), trainer_cls=real.Trainer).fit(X, y)
    assert b"lCRF" not in pickle.dumps(named)
    assert CRF().set_params(model_filename=tmp_path / "m").predict(X).tolist() == expected
    search = RandomizedSearchCV(
        CRF(), {"c1": [0.1, 100]}, n_iter=2, cv=2, scoring=scorers.flat_accuracy
    )
    assert search.fit(X, y).best_params_ == {"c1": 0.1}
    assert sklearn_crfsuite.metrics is metrics


def test_threads_keep_their_own_sequence(corpus):
    tagger = CRF().fit(*corpus).tagger_

    def answer(x):
        return tagger.tag(x), tagger.marginal("A", len(x) - 1), tagger.probability(tagger.tag())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(answer, corpus[0] * 5)) == list(map(answer, corpus[0])) * 5


@pytest.mark.slow
def test_the_originals_faults_are_not_copied():
    y = [[1], [2]] * 5
    for X in (
        [[{"v": -1.0}], [{"v": -0.1, "u": -1.0}]],
        [[{"w": "a\0b"}], [{"w": "a\0c"}]],
        [[{"e": np.array([1.0, 0.0])}], [{"e": [0.0, 1.0]}]],
        [[{"v": 1e9}], [{"u": 1000}]],
    ):
        crf = CRF(c2=0.1).fit(X * 5, y)
        assert crf.predict(X).tolist() == y[:2]
        assert crf.predict_marginals_single(X[1])[0][2] > 0.7


@pytest.mark.parametrize(
    ("options", "X", "y", "message"),
    [
        ({}, [], [], "no training data"),
        ({}, [[]], [[]], "no training data"),
        ({}, [[{}], [{}]], [["A"]], "sample 1 is in only one"),
        ({}, [[{}]], [["A", "B"]], "in sample 0"),
        ({}, [[{}, {"v": np.nan}]], [["A", "B"]], "sample 0, item 1, key 'v'"),
        ({}, [[{"v": None}]], [["A"]], "sample 0, item 0, key 'v'"),
        ({}, [["the"]], [["A"]], "expected a feature dict"),
        ({}, [{"w": "the"}], [["A"]], "expected a sequence of items"),
        ({}, [[{}, {}]], ["AB"], "expected a list of labels"),
        ({}, [[{}]], [[None]], "must be a string"),
        ({}, [[{}, {}]], [[1, "1"]], "would be the same"),
        ({"c2": -1}, [[{}]], [["A"]], "c2 must be"),
        ({"algorithm": "ap", "c1": 1}, [[{}]], [["A"]], "Parameter not found: c1"),
        ({"algorithm": "ap", "max_iterations": 0}, [[{}]], [["A"]], "at least 1"),
        ({"algorithm": "sgd"}, [[{}]], [["A"]], "algorithm must be"),
        ({"linesearch": "x"}, [[{}]], [["A"]], "linesearch must be"),
        ({"model_filename": "no/such/folder"}, [[{}]], [["A"]], "folder does not exist"),
    ],
)
def test_bad_input(options, X, y, message):
    with pytest.raises((ValueError, TypeError), match=message):
        CRF(**options).fit(X, y)


def test_misuse_and_stopping_short(corpus):
    with pytest.raises(NotFittedError):
        CRF().predict([[{}]])
    with pytest.warns(ConvergenceWarning, match="after 2 passes"):
        tagger = CRF(c2=0, max_iterations=2).fit(*corpus).tagger_
    with pytest.raises(ValueError, match="no current sequence"):
        tagger.marginal("A", 0)
    assert tagger.tag([]) == []
    tagger.set([{}])
    with pytest.raises(RuntimeError, match="no label 'Q'"):
        tagger.marginal("Q", 0)
    with pytest.raises(ValueError, match="outside the sequence"):
        tagger.marginal("A", -1)
    with pytest.raises(ValueError, match="differ"):
        tagger.probability("AA")


def test_the_tagger_does_not_import_scikit_learn():
    code = "import sys, margent.compat.pycrfsuite; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_threads_and_reading_samples_together_change_nothing(corpus, monkeypatch):
    monkeypatch.setattr("margent.compat._tagger._CHUNK", 20)
    X, y = corpus
    one, two = CRF().fit(iter(X), y), CRF(n_jobs=2).fit(list(X), y)
    assert one.classes_ == two.classes_
    assert list(one.state_features_.items()) == list(two.state_features_.items())
    assert one.predict(X).tolist() == two.predict(X).tolist()
    assert one.predict_marginals(X).tolist() == two.predict_marginals(X).tolist()
    with pytest.raises(ValueError, match="n_jobs"):
        CRF(n_jobs=0).fit(X, y)
