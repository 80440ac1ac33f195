"""A new format is one file, word_tags.py, and one line of registration."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from commands import run

import margent
from margent._formats.options import FORMATS

TEXT = "The/D\ndog/N\n.\nCats/N\nsleep/V\n.\n"
X, Y = [[("The",), ("dog",)], [("Cats",), ("sleep",)]], [["D", "N"], ["N", "V"]]
ENTRY = "word_tags:WordTagFile"


@pytest.fixture
def registered(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(Path(__file__).parent)
    monkeypatch.setitem(FORMATS, "wordtags", ENTRY)
    Path("data.wt").write_text(TEXT * 5)


@pytest.mark.usefixtures("registered")
def test_a_new_format_is_read_by_suffix_content_or_name():
    Path("marked").write_text(f"%wordtags\n{TEXT}")
    Path("bare").write_text(TEXT)
    assert margent.read_conll("data.wt") == (X * 5, Y * 5)
    assert margent.read_conll("marked") == margent.read_conll("bare", format="wordtags") == (X, Y)
    assert margent.read_conll("marked", label="word")[1] == [["The", "dog"], ["Cats", "sleep"]]


@pytest.mark.usefixtures("registered")
def test_the_commands_train_tag_and_score_in_a_new_format():
    run("train data.wt -o m")
    assert run("tag m", "%wordtags\nThe/?\ndog/?\n.\n").stdout == "%wordtags\nThe/D\ndog/N\n.\n"
    assert run("tag m", "Cats\nsleep\n").stdout == "Cats\tN\nsleep\tV\n"
    assert json.loads(run("eval m data.wt --json").stdout)["accuracy"] == 1
    assert "standard input, line 2" in run("tag m", "%wordtags\nThe\n", status=1).stderr


@pytest.mark.parametrize("command", ["train", "tune", "tag", "eval", "segment"])
def test_help_lists_a_new_format_without_importing_numpy(command):
    script = (
        "import sys; sys.modules.update(numpy=None, numba=None)\n"
        "from margent._formats.options import FORMATS\n"
        f"FORMATS['wordtags'] = {ENTRY!r}\n"
        "import margent.__main__"
    )
    shown = subprocess.check_output([sys.executable, "-c", script, command, "--help"], text=True)
    assert "|wordtags]" in shown
