"""CRFsuite's binary models and text data."""

import contextlib
import io
import json
from pathlib import Path

import numpy as np
import pycrfsuite
import pytest
from commands import run
from numpy.testing import assert_allclose
from peers import opened, trained

import margent
from margent import ChainTagger, MulticlassClassifier, Template
from margent._data.contents import DamagedError
from margent._data.vocabulary import Strings
from margent._storage import cqdb, crfsuite

X = [[["w=the", "BOS"], {"w=dog": 1.0, "len": 0.5}], [["w=a:b"], ["w=dog"], ["w=barks"]]] * 3
Y = [["D", "N"], ["D", "N", "B"]] * 3
DATA = "D\tw=the\tBOS\nN\tw=dog\t\tlen:0.25\tlen:.25\n\nD\tw=a\\:b\nN\tw=dog:\nB\tw=barks\n\n" * 3


@pytest.fixture(autouse=True)
def content(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = trained(pycrfsuite, zip(X, Y, strict=True), delta=1e-9)[0]
    Path("old.crfsuite").write_bytes(data)
    return data


def test_the_published_hashes():
    keys = Strings.pack([b"O", b"word.lower():the"])
    assert cqdb.hash_keys(keys).tolist() == [0xC87780E6, 0xBB5C470E]


def test_the_original_finds_keys_of_every_length():
    names = [["k" * n] for n in range(600)]
    ChainTagger(fit_intercept=False).fit(
        [[x] for x in names], [["ab"[n % 2]] for n in range(600)]
    ).save("m.crfsuite")
    theirs = opened(pycrfsuite, content := Path("m.crfsuite").read_bytes())
    assert [theirs.tag([x])[0] for x in names] == ["a", "b"] * 300
    assert crfsuite.serialise(crfsuite.parse(content)) == content


def test_conversion_there_and_back_changes_no_byte(content):
    run("convert old.crfsuite m.margent")
    run("convert m.margent new.crfsuite")
    assert Path("new.crfsuite").read_bytes() == content
    assert margent.load("m.margent").predict([*X, [[]]]) == [*Y, ["D"]]
    assert "w=barks" in run("inspect old.crfsuite").stdout


def test_probabilities_survive_export_at_another_beta():
    ours = ChainTagger(fit_intercept=False, beta=3, cost="hamming").fit(X, Y)
    ours.save("m.crfsuite")
    theirs = opened(pycrfsuite, content := Path("m.crfsuite").read_bytes())
    assert content[:4] == b"lCRF"
    assert theirs.tag(X[1]) == Y[1]
    assert_allclose([theirs.marginal(k, 1) for k in ours.classes_], ours.predict_proba(X)[1][1])


def test_an_imported_model_is_a_warm_start_for_new_labels_and_attributes():
    options = {"l2": 2.0, "solver": "lbfgs", "tol": 1e-7}
    same = margent.load("old.crfsuite").set_params(warm_start=True, **options).fit(X, Y)
    assert same.n_iter_ <= 2
    more = ([*X, [["w=loudly"]]], [*Y, ["A"]])
    cold = ChainTagger(fit_intercept=False, **options).fit(*more)
    assert same.fit(*more).objective_ == pytest.approx(cold.objective_, rel=1e-6)


@pytest.mark.parametrize(
    ("options", "samples", "labels", "reason"),
    [
        ({"fit_intercept": True}, X, Y, "fit_intercept=False"),
        ({"hidden_states": 2}, X, Y, "hidden states"),
        ({"constraints": [("B", "D")]}, X, Y, "constraints"),
        ({}, [np.eye(2)], [["a", "b"]], "not matrices"),
        ({}, [[["a"], ["b"]]], [[0, 1]], "labels are strings"),
        ({}, [[["a\0"], ["b"]]], [["a", "b"]], "NUL"),
        ({"features": "text"}, [["a", "b"]], [["a", "b"]], "text features"),
        ({"features": Template("B:%x[0,0]")}, [["a", "b"]], [["a", "b"]], "depend on the input"),
    ],
)
def test_what_the_format_cannot_hold_is_refused(options, samples, labels, reason, content):
    tagger = ChainTagger(**{"fit_intercept": False, **options}).fit(samples, labels)
    with pytest.raises(ValueError, match=reason):
        tagger.save("old.crfsuite")
    assert Path("old.crfsuite").read_bytes() == content


def test_only_a_tagger_can_be_exported():
    classifier = MulticlassClassifier().fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match="only a sequence tagger"):
        classifier.save("m.crfsuite")
    classifier.save("m")
    assert "only a sequence tagger" in run("convert m m.crfsuite", status=1).stderr


def test_damage_is_an_error_or_touches_weights_alone(content, rng):
    whole = crfsuite.parse(content)
    for size in range(0, len(content), 97):
        with pytest.raises(DamagedError):
            crfsuite.parse(content[:size])
    places = np.flatnonzero(np.convolve(np.frombuffer(content, np.uint8), np.ones(4), "same"))
    for place in places:
        altered = bytearray(content)
        altered[place] ^= 1 << rng.integers(8)
        with contextlib.suppress(DamagedError):
            scorer = crfsuite.parse(bytes(altered))
            assert scorer.classes == whole.classes
            assert scorer.encoder.feature_names() == whole.encoder.feature_names()
    Path("bad.crfsuite").write_bytes(content[:-4])
    assert "bad.crfsuite: the model file is damaged" in run("tag bad.crfsuite", "", status=1).stderr


def test_text_data_trains_the_originals_model(content):
    assert margent.read_conll(io.StringIO(DATA), format="crfsuite")[1] == Y
    run("train - --format crfsuite --l2 2 --tol 1e-9 -o new.crfsuite", DATA)
    ours, theirs = (
        opened(pycrfsuite, c).info() for c in (Path("new.crfsuite").read_bytes(), content)
    )
    assert ours.state_features == pytest.approx(theirs.state_features, abs=1e-3)
    tagged = run("tag old.crfsuite", DATA).stdout
    assert tagged == "D\tD\nN\tN\n\nD\tD\nN\tN\nB\tB\n\n" * 3
    assert run("eval", tagged).stdout == run("eval old.crfsuite", DATA).stdout
    assert json.loads(run("tag old.crfsuite --nbest 2", "?\tw=dog").stdout)["labels"] == ["N"]


def test_a_weight_line_is_a_repetition_and_the_format_is_detected():
    one, other = "A\tp=1\tq=2\nB\tp=2\tq=2\n\n", "B\tp=1\tq=3\n\n"
    run("train - -o a --tol 1e-9", other + one * 3)
    run("train - -o b --tol 1e-9", other + "@weight:3\n" + one)
    assert margent.load("a").classes_.tolist() == ["A", "B"]
    assert_allclose(margent.load("a").coef_, margent.load("b").coef_, atol=1e-3)
    assert run("tag b", "@weight:3\n" + one).stdout == "A\tA\nB\tB\n\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A\ta\n@what\n", "line 2: expected a label or @weight"),
        ("@weight:x\nA\ta\n", "line 1: expected a weight"),
        ("A\ta:nan\n", "line 1: the weight in 'a:nan' must be finite"),
        ("A\ta\n\ta\n", "line 2: it starts with a tab"),
        ("A w=a p=b\n", "no line has attributes"),
    ],
)
def test_bad_text_data(text, message):
    assert message in run("train - --format crfsuite -o m", text, status=1).stderr


def test_a_colon_that_no_number_follows_is_part_of_the_name():
    text = io.StringIO("a\\:b\tw:dog\tv:2x\tu:2\tc\\\\\\d\n")
    samples, labels = margent.read_conll(text, format="crfsuite")
    assert (samples, labels) == ([[{"w:dog": 1, "v:2x": 1, "u": 2, "c\\\\d": 1}]], [["a:b"]])


def test_training_is_refused_at_once_if_the_output_cannot_hold_it():
    assert "holds only" in run("train - -o m.crfsuite", "the D\ndog N\n", status=1).stderr


def test_constraints_and_confidence_on_an_imported_model():
    samples, tags = [[["a"], ["b"]], [["c"]]], [["B-X", "I-X"], ["O"]]
    Path("tags.crfsuite").write_bytes(trained(pycrfsuite, zip(samples, tags, strict=True))[0])
    assert run("tag tags.crfsuite", "?\tb\n").stdout == "?\tI-X\n"
    record = json.loads(run("tag tags.crfsuite --constraints bio --confidence", "?\tb\n").stdout)
    assert record["labels"] != ["I-X"]
    assert record["confidence"] >= 0.5
