"""Rules about the source and the docs."""

import ast
import doctest
import graphlib
import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import recordings

import margent
from margent._cli.main import main

ROOT = Path(__file__).parents[2]
LAYERS = [
    "_native",
    "_data",
    "_features",
    "_structures",
    "_objective",
    "_solvers",
    "_inference",
    "_storage",
    "_models",
    "metrics",
    "_training",
    "_unsupervised",
    "_semisupervised",
    "plots",
    "_formats",
    "_estimators",
    "torch",
    "compat",
    "_tasks",
    "_cli",
    "_released",
]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield node.module
            if node.module != "margent":  # Some of the names may be modules.
                yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


@pytest.mark.slow
def test_imports_point_one_way():
    package = ROOT / "src/margent"
    for path in package.rglob("*.py"):
        layer = path.relative_to(package).parts[0].removesuffix(".py")
        if layer.startswith("__"):
            continue
        for module in imports(path):
            if module.startswith("margent."):
                assert LAYERS.index(module.split(".")[1]) <= LAYERS.index(layer), (path, module)
            if "torch" in module.split(".")[:2]:
                assert layer == "torch" or path.name in ("torchcrf.py", "encoder.py"), path
            if module.startswith("sklearn"):
                late = layer in (
                    "_training",
                    "_unsupervised",
                    "_semisupervised",
                    "_estimators",
                    "compat",
                )
                assert late or (layer, path.stem) in [("_models", "kernel"), ("_models", "rows")]
            assert module != "click" or layer == "_cli", path


@pytest.mark.slow
def test_no_module_imports_itself_in_a_cycle():
    """Imports inside functions, and those for type checkers alone, count too."""
    source, graph = ROOT / "src", {}
    for path in (source / "margent").rglob("*.py"):
        module = ".".join(path.relative_to(source).with_suffix("").parts)
        graph[module] = set(imports(path))
    assert "margent._tasks.chains" in graph["margent._tasks.tokens"]
    graphlib.TopologicalSorter(graph).prepare()


def test_docstring_examples():
    runner = doctest.DocTestRunner()
    for name in margent.__all__:
        for test in doctest.DocTestFinder().find(getattr(margent, name), name):
            test.globs.update({name: getattr(margent, name) for name in margent.__all__})
            runner.run(test)
    assert runner.tries
    assert not runner.failures


PAGES = [p for p in [ROOT / "README.md", *ROOT.glob("docs/*.md")] if "```python" in p.read_text()]


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_in_the_docs_run_and_print_what_they_say(
    page, tmp_path, monkeypatch, capsys, request
):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
    for optional in re.findall(r"^(?:import|from) (torch|spacy|fastapi)\b", code, re.MULTILINE):
        pytest.importorskip(optional)
    if "CricketX.txt" in code:
        request.getfixturevalue("data")
        np.savetxt("CricketX.txt", recordings.tssb()["CricketX"][0])
    exec(code, {"__name__": "example"})
    promised = re.findall(r"^print\(.*\)(?:  |\n)# (.*)", code, re.MULTILINE)
    assert capsys.readouterr().out.splitlines() == promised


@pytest.mark.slow
def test_the_deployment_images_command_serves_the_model(tmp_path, monkeypatch):
    httpx, _ = pytest.importorskip("httpx"), pytest.importorskip("uvicorn")
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/deployment.md").read_text()
    train, *blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(train, {})
    Path("service.py").write_text(next(code for code in blocks if code.startswith("# service.py")))
    assert set(re.search(r"^COPY (.*) ", page, re.MULTILINE)[1].split()) == set(os.listdir())
    command = json.loads(re.search(r"^CMD (.*)", page, re.MULTILINE)[1])
    command = [{"0.0.0.0": "127.0.0.1", "8000": "0"}.get(word, word) for word in command]
    with subprocess.Popen(
        [sys.executable, "-m", *command], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            url = next(filter(None, (re.search(r"http://\S+", line) for line in server.stderr)))[0]
            with httpx.Client(base_url=url, trust_env=False) as client:
                [[span], []] = client.post("/spans", json=["They flew to Lima.", ""]).json()
                assert client.post("/spans", json=[3]).status_code == 422
        finally:
            server.terminate()
    assert (span["label"], span["start"], span["stop"]) == ("CITY", 13, 17)


@pytest.mark.slow
@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_each_example_ends_with_a_good_score(script, capsys):
    runpy.run_path(str(script), run_name="__main__")
    assert 0.85 < float(capsys.readouterr().out.split()[-1]) <= 1


@pytest.mark.slow
def test_the_manual_builds_without_warnings_and_has_every_public_name(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True)
    page = (tmp_path / "api/index.html").read_text(encoding="utf-8")
    names = [*margent.__all__, *(f"plots.{name}" for name in margent.plots.__all__)]
    assert not [name for name in names if f'id="margent.{name}"' not in page]


def test_commands_in_the_docs_have_real_options():
    text = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    lines = re.findall(r"^(?:    )?margent ([a-z]+(?: [^>#\n]*)?)", text, re.MULTILINE)
    calls = [words for words in map(str.split, lines) if words[0] in main.commands]
    assert len(calls) > 15
    for name, *arguments in calls:
        main.commands[name].make_context(name, arguments)
