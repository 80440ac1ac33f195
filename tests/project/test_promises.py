"""Stored models always open, and the public interface loses only what the changelog says."""

import json

import pinned_commands
import promises
import pytest
from cases import CASES

import margent
from margent._storage.container import FORMAT_VERSION

FOLDERS = [promises.FOLDER.with_name(f"v{n}") for n in range(1, FORMAT_VERSION + 1)]
FILES = [path for folder in FOLDERS for path in sorted(folder.glob("*.[mc]*"))]
COMMAND_FILES = sorted(pinned_commands.MODELS.glob("*/commands/*.margent"))


def test_the_public_interface_is_the_pinned_one():
    present, pinned = set(promises.interface()), promises.pinned_interface()
    absent = tuple(f"margent{module}." for module in promises.ABSENT)
    gone = {line for line in pinned - present if not line.startswith(absent)}
    assert not promises.unannounced(gone), "a break needs an upgrade step in CHANGELOG.md"
    assert not present - pinned, "if these are meant to be public for good, run tests/promises.py"


def test_a_break_is_announced_only_by_its_own_name_among_the_upgrade_steps():
    lines = ["margent.A.fit(depth=1) keyword", "margent.A.old", "margent tag --wide default=None"]
    assert promises.unannounced(lines, "### Upgrade steps\n`depth=2`, `A.old`, `--wide`") == []
    elsewhere = "### New\n`depth` `old`\n### Upgrade steps\n`--wider` old\n## 0.1.0\n`--wide`"
    assert promises.unannounced(lines, elsewhere) == lines


def test_the_changelog_starts_with_this_version():
    assert promises.CHANGELOG.read_text().split("\n## ")[1].startswith(margent.__version__)


def test_every_format_version_has_a_model_of_every_estimator():
    assert {path.name for path in FILES if path.parent == promises.FOLDER} == set(promises.MODELS)
    for folder in FOLDERS:
        assert folder.is_dir()
    assert {f"{name}.margent" for name in CASES} <= set(promises.MODELS)
    newest = {path.stem for path in COMMAND_FILES if path.parents[1] == promises.FOLDER}
    assert newest == set(pinned_commands.CASES)


@pytest.mark.slow
@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_saved_model_predicts_as_it_did(path, tmp_path):
    _, X, _, code = promises.MODELS[path.name]
    expected, model = json.loads(path.with_suffix(".json").read_text()), margent.load(path, **code)
    within = 1e-4 if path.stem in promises.SINGLE_PRECISION else 1e-8
    probabilities = pytest.approx(expected.pop("probabilities", None), abs=within)
    model.save(tmp_path / path.name)
    for each in (model, margent.load(tmp_path / path.name, **code)):
        found = promises.behaviour(each, X)
        assert found.pop("probabilities", None) == probabilities
        assert found == expected


@pytest.mark.parametrize("path", COMMAND_FILES, ids=lambda x: f"{x.parents[1].name}/{x.stem}")
def test_a_command_s_model_reads_later_files_as_it_did(path, tmp_path):
    case = pinned_commands.CASES[path.stem]
    margent.load(path).save(tmp_path / "again")
    for model in (path, tmp_path / "again"):
        result = pinned_commands.run(case.use, case, case.later, model)
        assert (result.exit_code, result.stdout_bytes) == (0, path.with_suffix(".txt").read_bytes())
