"""Files as people save them give each command the clean file's result, or a message."""

import codecs
import gzip
import io
import json
import subprocess
import sys
from pathlib import Path

import pytest
from commands import run
from hypothesis import given, settings
from hypothesis import strategies as st

import margent

CLEAN = "# SYM O\n#tag NN B-X\ncafé NN I-X\n\nGo VB O\n€ SYM B-Y\n\n" * 6
FORMS = {
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "a byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "big-endian UTF-16": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "gzip": gzip.compress(CLEAN.encode()),
    "no final newline": CLEAN.rstrip().encode(),
    "trailing tabs": CLEAN.replace(" ", "\t").replace("\n", "\t\n").encode(),
    "several blank lines": CLEAN.replace("\n\n", "\n \t\n\n\n").encode(),
    "-DOCSTART-": ("-DOCSTART- -X- O\n\n" + CLEAN.replace("\n\n", "\n-DOCSTART-\n")).encode(),
}
COMMANDS = [
    "train {} -o m -q",
    "train clean {} -o m -q",
    "train clean -o m -q --dev {}",
    "tune {} -o m -q --betas 1 --l2s 1 --folds 2",
    "train clean -o m -q --unlabelled {}",
    "suggest model {}",
    "tag model {}",
    "tag model {} --json",
    "eval model {}",
    "segment {} --model states",
]


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("commands"))
        Path("clean").write_text(CLEAN, encoding="utf-8")
        run("train clean -o model")
        run("segment clean -k 2 --method relabel --save states")
        yield


def result(command, name, stdin=None):
    """The output without its spacing, and the objective of any model that was made."""
    lines = run(command.format(name), stdin).stdout.splitlines()
    cells = [line.split() for line in lines if line.strip() and "-DOCSTART-" not in line]
    return cells, "-o m" in command and margent.load("m").objective_


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_every_form_of_a_file_gives_one_result(command):
    expected = result(command, "clean")
    for name, content in FORMS.items():
        Path("odd").write_bytes(content)
        assert result(command, "odd") == expected, name
    assert result(command, "-", FORMS["gzip"]) == expected
    Path("old").write_bytes(CLEAN.encode("cp1252"))
    assert result(command.replace("clean", "old"), "old --encoding cp1252") == expected


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), "odd, line 3: not valid UTF-8 (byte 0xe9). Give"),
        (CLEAN.replace("Go VB O", "Go", 1).encode(), "odd, line 5: expected 3 column"),
        (FORMS["gzip"][:-12], "odd: the gzip data is cut short"),
    ],
    ids=["Windows-1252", "a short row", "cut gzip"],
)
def test_a_fault_is_named_by_file_and_line(command, content, message):
    Path("odd").write_bytes(content)
    assert message in run(command.format("odd"), status=1).stderr


@pytest.mark.parametrize(
    "command",
    [
        "tag bad clean",
        "eval bad clean",
        "inspect bad",
        "convert bad m",
        "segment clean --model bad",
        "train clean -o m --warm-start bad",
    ],
)
def test_a_bad_model_file(command):
    whole = Path("model").read_bytes()
    for content, message in [
        (whole[:-99], "damaged"),
        (whole[:8] + b"\x09" + whole[9:], "Upgrade margent"),
        (b"lCRF" + whole[4:], "damaged"),
        (b"", "not a margent model"),
    ]:
        Path("bad").write_bytes(content)
        assert message in run(command, status=1).stderr


@pytest.mark.parametrize(
    "command",
    [
        "train absent -o no/m",
        "tune absent -o no/m",
        "convert absent no/m",
        "segment absent -k 2 --save no/m",
        "segment absent -k 2 --plot no/m.png",
    ],
)
def test_a_missing_folder_is_found_before_anything_is_read(command):
    assert "folder does not exist" in run(command, status=1).stderr


@pytest.mark.parametrize(
    "command", ["train clean -o old.png", "segment clean --model states --plot old.png"]
)
def test_a_full_disk_leaves_the_old_file(command, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    Path("old.png").write_bytes(b"old")
    monkeypatch.setattr("os.fsync", full)
    assert "old.png: No space left" in run(command, status=1).stderr
    assert Path("old.png").read_bytes() == b"old"


@pytest.mark.parametrize("target", ["brat/a.ann", "brat/a.txt", "link"])
def test_a_file_in_an_input_folder_is_not_overwritten(target, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("brat").mkdir()
    Path("brat/a.txt").write_text("Graz")
    Path("brat/a.ann").write_text("T1\tCITY 0 4\tGraz\n")
    Path("link").hardlink_to("brat/a.ann")
    assert "would overwrite an input" in run(f"train brat -o {target}", status=1).stderr
    assert margent.read_spans("brat") == (["Graz"], [[(0, 4, "CITY")]])
    run("train brat -o brat/model")


@pytest.mark.slow
@pytest.mark.parametrize(
    "line", ["tag model own", "tag model", "suggest model own", "train - -o own"]
)
def test_a_command_does_not_write_to_the_file_that_it_reads(line):
    Path("own").write_text(CLEAN, encoding="utf-8")
    with open("own") as source, open("own" if "-o" not in line else "other", "a") as target:
        command = [sys.executable, "-m", "margent", *line.split()]
        result = subprocess.run(command, stdin=source, stdout=target, stderr=subprocess.PIPE)
    assert (result.returncode, b"would overwrite an input" in result.stderr) == (1, True)
    assert Path("own").read_text(encoding="utf-8") == CLEAN


def test_help_groups_the_flags_by_the_kind_of_input():
    for command in ("train", "tune", "tag", "eval", "suggest", "audit", "segment"):
        tables = run(f"{command} --help").stdout.partition("Tables with a header")[2]
        assert "--sequence" in tables.partition("\n\n")[0]


def test_stray_tags_train_and_are_repaired_with_a_notice():
    text = CLEAN.replace("B-", "I-")
    run("train - -o m", text)
    assert "FB1: 100.00" in run("eval m clean").stdout.splitlines()[1]
    with pytest.warns(UserWarning, match="12 I- tag"):
        margent.ChainTagger(features="text", constraints="bio").fit(
            *margent.read_conll(io.StringIO(text))
        )


ODD = ["=1+2", "@x", "007", "1e5", "NaN", "null", "true", '"q"', "a,b", "a b", "\\", "#", "\u2028x"]
CELLS = st.sampled_from(ODD) | st.text(min_size=1, max_size=4).filter(
    lambda text: text == text.strip() and not set(text) & set("\t\r\n\ufeff\0")
)


@pytest.mark.slow
@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=4))
def test_tokens_and_labels_stay_text_and_read_back_the_same(pairs):
    words, labels = map(list, zip(*pairs, strict=True))
    margent.ChainTagger(features="text").fit([words], [labels]).save("odd.margent")
    [expected], text = margent.load("odd.margent").predict([words]), "\tO\n".join([*words, ""])
    tagged = run("tag odd.margent --format columns", text).stdout_bytes
    X, y = margent.read_conll(io.BytesIO(tagged), format="columns")
    assert (X, y) == ([[(word, "O") for word in words]], [expected])
    [line] = run("tag odd.margent --format columns --json", text).stdout.splitlines()
    assert json.loads(line) == {"tokens": [[word] for word in words], "labels": expected}


@pytest.mark.parametrize(
    "labels", [["a\nb", "c"], ["a ", "c"], ["\udc80", "c"], [1, "1"]], ids=repr
)
def test_a_label_that_a_column_cannot_hold_needs_json(labels):
    margent.ChainTagger(features="text").fit([["x", "y"]], [labels]).save("odd.margent")
    assert "use --json" in run("tag odd.margent", "x\ny\n", status=1).stderr
    assert json.loads(run("tag odd.margent --json", "x\ny\n").stdout)["labels"] == labels
