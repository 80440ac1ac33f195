"""Taggers of recordings, in Python and on the command line."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import recordings
from commands import run
from numpy.testing import assert_allclose

import margent
from margent import ChainClustering, ChainTagger

X, STATES = recordings.made_up("waveforms", 0, changes=15, length=150)
FRAME = pd.DataFrame(
    {
        "time": pd.date_range("2020-01-01", periods=len(X), freq="s"),
        "doing": np.array(["=saw, fast", "none"])[STATES],
        "x": X[:, 0].round(3),
        "noise": np.random.default_rng(0).normal(size=len(X)).round(3),
    }
)
OLD, NEW = FRAME[:1500], FRAME[1500:]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recording")
    OLD.to_csv(folder / "old.csv", index=False)
    result = run(f"train {folder}/old.csv --label doing -o {folder}/model")
    assert "Using: x, noise." in result.stderr
    return folder / "model"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    NEW.to_csv("new.csv", index=False)


def test_the_features_see_shape_in_any_units_and_across_gaps():
    y = [STATES[:1500]]
    assert ChainTagger().fit([X[:1500]], y).score([X[1500:]], [STATES[1500:]]) < 0.8
    tagger = ChainTagger(features="recording").fit([X[:1500]], y)
    gappy = np.where(np.arange(len(X))[:, None] % 50 == 0, np.nan, X)
    assert tagger.score([gappy[1500:]], [STATES[1500:]]) > 0.93
    other = ChainTagger(features="recording").fit(iter([1e6 * X[:1500] - 5]), y)
    assert_allclose(other.predict_proba([1e6 * X - 5]), tagger.predict_proba([X]), atol=0.05)
    # A sequence's features do not depend on those beside it.
    parts = [X[:90], X[:0], X[90:93], X[93:400]]
    alone = [tagger.predict_proba([part])[0] for part in parts]
    assert_allclose(np.vstack(tagger.predict_proba(parts)), np.vstack(alone), atol=1e-3)
    assert (tagger.n_features_in_, tagger.feature_names_[1]) == (1, "shape[0]")


def test_refusals_in_python():
    with pytest.raises(TypeError, match="takes matrices of numbers"):
        ChainTagger(features="recording").fit([["a"]], [[0]])
    with pytest.raises(ValueError, match="1 to 128 columns"):
        ChainTagger(features="recording").fit([np.ones((2, 129))], [[0, 1]])
    with pytest.raises(ValueError, match="is for taggers"):
        ChainClustering(features="recording").fit([X])


def test_train_tag_and_eval_agree_with_python(model):
    columns = ["x", "noise"]
    tagger = ChainTagger(features="recording").fit([OLD[columns]], [OLD["doing"]])
    expected = tagger.predict([NEW[columns]])[0]
    assert margent.load(model).predict([NEW[columns]])[0] == expected
    Path("tagged.csv").write_text(run(f"tag {model} new.csv").stdout)
    tagged = pd.read_csv("tagged.csv")
    assert list(tagged) == [*FRAME, "predicted"]
    assert tagged["predicted"].tolist() == [x.replace("=", "'=") for x in expected]
    accuracy = np.mean(NEW["doing"] == expected)
    assert accuracy > 0.9
    for line in (f"{model} new.csv", f"{model} tagged.csv", "tagged.csv --label doing"):
        assert json.loads(run(f"eval {line} --json").stdout)["accuracy"] == pytest.approx(accuracy)

    tagger.save("python")
    shuffled = NEW[["noise", "x"]].to_csv(index=False, sep=";", decimal=",")
    for path in (model, "python"):
        record = json.loads(run(f"tag {path} --spans --confidence", shuffled).stdout)
        assert record["labels"] == expected
        assert record["spans"][-1]["stop"] == len(record["token_confidence"]) == len(NEW)
    held = json.loads(run(f"tag {model} new.csv --allowed --json").stdout)
    assert held["labels"] == NEW["doing"].tolist()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("a.csv", OLD.to_csv(sep=";", decimal=",", lineterminator="\r\n"), "--label DOING"),
        ("a.tsv", "My export\n\n" + OLD.to_csv(sep="\t", index=False), "--label doing"),
        ("-", OLD.assign(note="ok").to_csv(index=False), "--label doing --columns x,noise"),
        ("a.csv", OLD[["x", "noise", "doing"]].to_csv(index=False), ""),
    ],
    ids=["semicolons", "tabs and a title", "a pipe with a column of text", "label last"],
)
def test_other_ways_to_save_it_give_the_same_model(model, name, text, options):
    Path(name).write_text(text, newline="")
    run(f"train {name} -o m {options}", text)
    assert_allclose(margent.load("m").coef_, margent.load(model).coef_)


@pytest.mark.slow
def test_sequences_partial_labels_and_tuning():
    frame = OLD.assign(subject=np.arange(1500) // 500)
    frame.to_csv("full.csv", index=False)
    frame.assign(doing=frame["doing"].mask(np.arange(1500) % 5 == 1)).to_csv("a.csv", index=False)
    assert "line 3, column 'doing'" in run("train a.csv --label doing -o m", status=1).stderr
    assert "3 sequence(s)" in run("train a.csv --label doing -o m --partial").stderr
    assert "best:" in run("tune full.csv --label doing -o m --l2s 1 --betas 1 --dev new.csv").stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train new.csv -o m --label noise --columns x", "so it holds no labels"),
        ("train new.csv -o m --label doing --columns x,doing", "both an input and the label"),
        ("train new.csv -o m --label doing --terms new.csv", "no effect with a recording"),
        ("train numbers.csv -o m --label state", "has no column 'state'"),
        ("train numbers.csv -o m", "so it holds no labels"),
        ("train bad.csv -o m --label doing", "line 3, column 'x'"),
        ("tune new.csv -o m --label doing", "3 folds need as many sequences"),
        ("suggest {} new.csv", "the model takes recordings"),
        ("tag {} other.csv", "has no column 'x', which the model names"),
        ("eval {} numbers.csv", "has no column 'doing'"),
        ("eval new.csv --label doing", "expected a last column named 'predicted'"),
    ],
)
def test_errors_name_their_cause(model, line, message):
    NEW[["x", "noise"]].to_csv("numbers.csv", index=False)
    NEW.rename(columns={"x": "y"}).to_csv("other.csv", index=False)
    NEW.assign(x=["1", "1 g", *NEW["x"][2:]]).to_csv("bad.csv", index=False)
    result = run(line.format(model), status=2 if "no effect" in message else 1)
    assert message in result.stderr
    assert not Path("m").exists()


def test_segment_takes_known_states_and_a_shortest_run():
    frame = FRAME.assign(doing=FRAME["doing"].where(np.arange(len(X)) % 400 < 40))
    frame.to_csv("a.csv", index=False)
    line = "segment a.csv -k 2 --known doing --min-duration"
    result = run(f"{line} 50 --runs runs.csv --plot p.png --save m")
    found = pd.read_csv(io.StringIO(result.stdout))["state"].str.lstrip("'")
    assert np.mean(found == FRAME["doing"]) > 0.9
    runs = pd.read_csv("runs.csv")
    assert set(runs["state"]) == {"'=saw, fast", "none"}
    assert runs["length"][1:-1].min() >= 50
    assert "state none:" in run("segment new.csv --model m").stderr
    assert "a.csv, line " in run(f"{line} 1500", status=1).stderr
