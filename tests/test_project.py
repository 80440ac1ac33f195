"""Rules about the source and the docs."""

import ast
import doctest
import re
from pathlib import Path

import pytest

import margent

ROOT = Path(__file__).parents[1]
LAYERS = [
    "_native",
    "_data",
    "_features",
    "_structures",
    "_objective",
    "_solvers",
    "_model",
    "_unsupervised",
    "metrics",
    "plots",
    "_formats",
    "_estimators",
    "compat",
    "_cli",
]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield node.module
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_point_one_way():
    package = ROOT / "src/margent"
    for path in package.rglob("*.py"):
        layer = path.relative_to(package).parts[0].removesuffix(".py")
        if layer.startswith("__"):
            continue
        for module in imports(path):
            if module.startswith("margent."):
                assert LAYERS.index(module.split(".")[1]) <= LAYERS.index(layer), (path, module)
            if module.startswith("sklearn"):
                assert (
                    layer in ("_unsupervised", "_estimators", "compat") or path.stem == "kernel"
                ), path


def test_docstring_examples():
    runner = doctest.DocTestRunner()
    for name in margent.__all__:
        for test in doctest.DocTestFinder().find(getattr(margent, name), name):
            test.globs.update({name: getattr(margent, name) for name in margent.__all__})
            runner.run(test)
    assert runner.tries
    assert not runner.failures


PAGES = [p for p in [ROOT / "README.md", *ROOT.glob("docs/*.md")] if "```python" in p.read_text()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_in_the_docs_run_and_print_what_they_say(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
    exec(code, {"__name__": "example"})
    promised = re.findall(r"^print\(.*\)(?:  |\n)# (.*)", code, re.MULTILINE)
    assert capsys.readouterr().out.splitlines() == promised
