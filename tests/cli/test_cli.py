import io
import json
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from commands import CONLLU, TRAIN, run, tagged

import margent
from margent._solvers.monitor import Monitor
from margent._tasks.saved import SavedModel


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("train.txt").write_text(TRAIN)
    run("train train.txt -o model")


def test_train_shows_the_gap_and_scores_held_out_data():
    Path("template").write_text("U:%x[0,1]\nB\n")
    result = run(
        "train - -o m --template template --beta inf --cost 2 --l1 .1 --dev train.txt", TRAIN
    )
    assert "gap" in result.stderr
    assert "FB1: 100.00" in result.stdout
    tagger = margent.load("m")
    assert (tagger.beta, tagger.cost, tagger.l1) == (np.inf, 2, 0.1)
    assert set(tagger.feature_names_) == {"U:DT", "U:NN", "U:VB"}
    assert run("train train.txt -o m -q").output == ""


def test_tag_with_and_without_the_gold_column():
    assert run("tag model", "The DT\ndog NN").stdout == "The DT B-NP\ndog NN I-NP\n"
    text = "-DOCSTART-\n\nThe\tDT\tO\r\n"
    assert run("tag model -", text).stdout == "-DOCSTART-\n\nThe\tDT\tO\tB-NP\n"
    assert run("tag model", "").stdout == ""


def test_a_model_remembers_its_columns():
    run("train train.txt -o m --columns 0 --label 1")
    for text in ("Cats X Y", "Cats Y"):
        assert run("tag m", text).stdout == f"{text} NN\n"
    assert run("tag m", "Cats").stdout == "Cats\tNN\n"
    assert json.loads(run("eval m train.txt --json").stdout)["accuracy"] == 1


def test_conllu_passes_through():
    run("train - -o m", CONLLU * 5)
    assert run("tag m", CONLLU.replace("PRON", "_").replace("VERB", "X")).stdout == CONLLU


def test_eval_counts_an_unseen_label_as_an_error():
    test = "The DT B-NP\ndog NN I-NP\nbarks VB B-VP\n"
    report = json.loads(run("eval model --json", test).stdout)
    assert (report["accuracy"], report["precision"], report["recall"]) == (2 / 3, 1, 0.5)
    assert report["types"]["VP"]["gold"] == 1
    assert json.loads(run("eval --json", run("tag model", test).stdout).stdout) == report


def test_eval_of_plain_labels():
    lines = run("eval -", "a N N\nb V N\n").stdout.splitlines()
    assert lines[1] == "accuracy:  50.00%"
    assert lines[2].strip() == "N: precision:  50.00%; recall: 100.00%; FB1:  66.67  2"


def test_inspect():
    summary, tagger = json.loads(run("inspect model --json").stdout), margent.load("model")
    assert summary["labels"] == ["B-NP", "I-NP", "O"]
    assert summary["weights"]["O"][0][1] == tagger.coef_[2].max()
    assert "B-NP -> I-NP" in run("inspect model").stdout


def test_partial_labels_and_a_prior():
    marked = TRAIN.replace(" O\n", " ?\n").replace("dog NN I-NP", "dog NN I-NP|B-NP", 1)
    with pytest.raises(ValueError, match="--class-prior O="):
        margent.ChainTagger(features="text").fit(
            *margent.read_conll(io.StringIO(marked), partial=True)
        )
    run("train - -o m --partial --class-prior O=0.38 --hidden-states 2", marked)
    assert "FB1: 100.00" in run("eval m train.txt").stdout.splitlines()[1]
    assert json.loads(run("eval m --partial --json", marked).stdout)["tokens"] == 18
    assert "O/1" in run("inspect m").stdout


@pytest.mark.parametrize("held_out", ["--dev train.txt", "--folds 2"])
def test_tune(held_out):
    result = run(f"tune train.txt -o m --betas 1,inf --cost-scales 0,1 --l2s 1,2 {held_out}")
    assert len(margent.load("m").cv_results_["l2"]) == 6
    assert "entity_f1" in result.stdout
    best = result.stdout.splitlines()[-1].removeprefix("best:")
    run(f"train train.txt -o same {best}")
    assert np.array_equal(margent.load("m").coef_, margent.load("same").coef_)
    assert run("tag m", "The DT").stdout == "The DT B-NP\n"


def test_tag_adds_details_as_json():
    line = "tag model --confidence --spans --nbest 3 --sample 2 --explain --seed 0"
    first, second = map(json.loads, run(line, "The DT\ndog NN\n\nsleep VB\n").stdout.splitlines())
    tagger, X = margent.load("model"), [[("The", "DT"), ("dog", "NN")]]
    assert (first["labels"], second["tokens"]) == (["B-NP", "I-NP"], [["sleep", "VB"]])
    assert first["token_confidence"] == tagger.predict_proba(X)[0].max(axis=1).tolist()
    assert np.log(first["confidence"]) == pytest.approx(
        tagger.log_probability(X, [first["labels"]])
    )
    assert first["spans"] == [span._asdict() for span in tagger.predict_spans(X)[0]]
    assert [tuple(entry.values()) for entry in first["nbest"]] == tagger.predict_nbest(X, 3)[0]
    assert first["samples"] == tagger.sample(X, 2, random_state=0)[0]
    assert first["explanation"] == tagger.explain(X)[0]


def test_tag_keeps_to_allowed_labels_and_constraints():
    text = "The DT O\ndog NN B-NP|I-NP\nbarks VB ?\n"
    predicted = lambda line: [row.split()[-1] for row in run(line, text).stdout.splitlines()]  # noqa: E731
    free = margent.ChainTagger(features="text", constraints=[])
    free.fit(*margent.read_conll("train.txt")).save("free")
    assert predicted("tag free --allowed") == ["O", "I-NP", "O"]
    assert predicted("tag free --allowed --constraints bio") == ["O", "B-NP", "O"]
    assert predicted("tag model --allowed") == ["O", "B-NP", "O"]
    run("train train.txt -o m --constraints bio")
    error = run("tag m --allowed", "a DT ?\n\nThe DT O\ndog NN I-NP\n\n", status=1).stderr
    assert "standard input, line 4: no labelling" in error


def test_train_from_a_saved_model():
    run("train train.txt -o model --tol 1e-9")
    run("train train.txt -o m --warm-start model")
    assert margent.load("m").n_iter_ == 1
    run("train - -o m --warm-start model", TRAIN + "new JJ B-ADJP\n\n" * 6)
    assert run("tag m", "new JJ").stdout == "new JJ B-ADJP\n"


def test_demo():
    text = run("demo").stdout
    assert "own making" in text
    assert "FB1" in text


@pytest.mark.parametrize(
    ("line", "stdin", "message"),
    [
        ("train missing -o model", None, "missing: No such file"),
        ("train missing -o nowhere/model", None, "folder does not exist"),
        ("train train.txt -o train.txt", None, "overwrite an input"),
        ("train train.txt -o model --l2 -1", None, "l2 must be"),
        ("train train.txt -o model --beta inf", None, "cost"),
        ("train train.txt -o model --dev -", "a\n", "2 input column"),
        ("train train.txt -o model --template train.txt", None, "train.txt: template line 1"),
        ("train - -o model", "a O\nb\n", "standard input, line 2"),
        ("tag train.txt", "", "not a margent model"),
        ("tag model", "a whole raw sentence\n", "one token per line"),
        ("eval model", "The DT\n", "column of true labels"),
        ("eval", "".join(f"word{n} O\n" for n in range(20)), "margent eval MODEL FILE"),
        ("inspect .", None, "directory"),
    ],
)
def test_an_error_is_one_message_and_changes_no_file(line, stdin, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in run(line, stdin, status=1).stderr.splitlines()[-1]
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_model_of_feature_dicts_is_for_python():
    margent.ChainTagger().fit([[{"a": 1}]], [["x"]]).save("m")
    assert "from Python" in run("tag m", "a\n", status=1).stderr


def test_tag_answers_a_pipe_at_once_and_never_imports_scikit_learn():
    script = "import sys; sys.modules['sklearn'] = None; import margent.__main__"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script, "tag", "model"], **pipes) as process:
        print("Cats NN\n", file=process.stdin, flush=True)
        assert process.stdout.readline() == "Cats NN B-NP\n"
    assert process.returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize("paths", [["model", "train.txt"], ["tagged"]])
def test_eval_never_imports_scikit_learn(paths):
    Path("tagged").write_text(run("tag model train.txt").stdout)
    script = "import sys; sys.modules['sklearn'] = None; import margent.__main__"
    shown = subprocess.check_output([sys.executable, "-c", script, "eval", "--json", *paths])
    assert json.loads(shown)["accuracy"] == 1


def test_eval_of_attributes_asks_for_a_model():
    assert "margent eval MODEL FILE" in run("eval", "A\tw=a\tp=b\n", status=1).stderr


def test_several_files_train_as_one():
    Path("more.txt").write_text("new JJ B-ADJP")
    assert "13 sequences" in run("train train.txt more.txt -o two").stderr
    run("train - -o one", TRAIN + "new JJ B-ADJP")
    assert np.array_equal(margent.load("one").coef_, margent.load("two").coef_)
    Path("more.txt").write_text("new JJ")
    assert "more.txt: expected a column" in run("train train.txt more.txt -o m", status=1).stderr


@pytest.mark.slow
def test_tag_needs_no_more_memory_for_a_longer_file():
    tagger, peaks = SavedModel.open("model"), []
    for copies in (1, 800, 2400):
        Path("long").write_text(TRAIN * copies)
        tracemalloc.start()
        lines = sum(t.count("\n") for t in tagged(tagger, "long"))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert lines == TRAIN.count("\n") * copies
    assert peaks[2] < 1.2 * peaks[1]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
@pytest.mark.parametrize("options", ["", "--solver lbfgs", "--hidden-states 2"])
@pytest.mark.usefixtures("interruptible")
def test_an_interrupt_keeps_a_checkpoint_to_resume_from(stop, options, monkeypatch):
    line, before = f"train train.txt -o model --tol 1e-9 {options}", Path("model").read_bytes()
    assert "no checkpoint" in run(f"{line} --resume", status=1).stderr
    run(line.replace("-o model", "-o whole"))
    whole, record = margent.load("whole"), Monitor.record

    def interrupted(self, *args, **kwargs):
        record(self, *args, **kwargs)
        if self.tol == 1e-9 and len(self.history) == whole.n_iter_ * 2 // 3:
            signal.raise_signal(stop)

    with monkeypatch.context() as patch:
        patch.setattr(Monitor, "record", interrupted)
        assert "--resume" in run(line, status=128 + stop).stderr
    assert Path("model").read_bytes() == before
    assert not margent.load("model.checkpoint").converged_
    assert run("tag model.checkpoint", "The DT").stdout == "The DT B-NP\n"
    run(f"{line} --resume")
    assert margent.load("model").objective_ == pytest.approx(whole.objective_, rel=1e-8)
    assert margent.load("model").n_iter_ < whole.n_iter_
    assert not Path("model.checkpoint").exists()
