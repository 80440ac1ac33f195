"""A copy of the package with machine code in it, as a wheel has."""

import inspect
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np
import pytest
from commands import TRAIN, run

import margent
from margent._native import prebuilt
from margent._storage import container
from margent._tasks.trained import params_of

ROOT = Path(__file__).parents[2]
SETS = prebuilt.instruction_sets(llvm.get_process_triple(), llvm.get_host_cpu_features())
PRODUCT = """
import sys, numpy as np
from margent._native.vectors import inner
print(inner(np.arange(8.0), np.ones(8)), "numba" in sys.modules)
"""


def python(folder, script, *before, **settings):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA_CPU")}
    environment |= {"PYTHONPATH": str(folder), **settings}
    command = [*before, sys.executable, "-c", script]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True).split()


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    if not SETS:
        pytest.skip("no machine code is built for this processor")
    folder = tmp_path_factory.mktemp("built")
    shutil.copytree(ROOT / "src/margent", folder / "margent", ignore=lambda *_: ["__pycache__"])
    command = [
        sys.executable,
        ROOT / "prebuild/kernels.py",
        folder / "margent/_native/machine_code",
    ]
    subprocess.run([*command, "tokens"], check=True)
    return folder


@pytest.fixture
def copy(built, tmp_path):
    return Path(shutil.copytree(built, tmp_path / "copy"))


@pytest.mark.slow
def test_a_command_needs_no_compiler_and_gives_numbas_model_to_the_bit(copy, monkeypatch):
    monkeypatch.chdir(copy)
    Path("train.txt").write_text(TRAIN)
    script = """
import sys
from margent._cli.main import main
main("train train.txt -o prebuilt -q".split(), standalone_mode=False)
main("tag prebuilt train.txt".split(), standalone_mode=False)
assert not {"numba", "scipy", "sklearn"} & set(sys.modules)
"""
    tagged = python(copy, script)
    run("train train.txt -o compiled -q")
    assert tagged == run("tag compiled train.txt").stdout.split()
    ours, numbas = (container.read(name).arrays for name in ("prebuilt", "compiled"))
    assert np.count_nonzero(ours["sparse_weights"]) > 10
    np.testing.assert_equal(ours, numbas)


@pytest.mark.slow
@pytest.mark.parametrize("fault", [None, "damaged", "stale", "no avx2", "arm", "settings"])
def test_code_that_does_not_fit_is_never_run(fault, copy):
    script, settings = PRODUCT, {"NUMBA_OPT": "2"} if fault == "settings" else {}
    if fault == "damaged":
        for path in (copy / "margent/_native/machine_code").glob("*/*/*"):
            path.write_bytes(path.read_bytes()[:-9] + bytes(8) + b"\1")
    elif fault == "stale":
        with (copy / "margent/_native/rows.py").open("a") as file:
            file.write("# Edited.\n")
    elif fault in ("no avx2", "arm"):
        if "x86" not in SETS[0]:
            pytest.skip("the code is not for x86")
        lesser = "lambda *a, f=prebuilt.instruction_sets: " + (
            "f('aarch64', {})" if fault == "arm" else "f(a[0], a[1] | {'avx2': False})"
        )
        script = (
            f"from margent._native import prebuilt\nprebuilt.instruction_sets = {lesser}{script}"
        )
    assert python(copy, script, **settings) == ["28.0", str(fault is not None)]


@pytest.mark.slow
@pytest.mark.parametrize(("processor", "compiles"), [("Nehalem", True), ("Haswell", False)])
def test_an_emulated_processor_gets_only_what_it_can_run(processor, compiles, copy):
    if platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"):
        pytest.skip("qemu-x86_64 is not on the path")
    assert python(copy, PRODUCT, "qemu-x86_64", "-cpu", processor) == ["28.0", str(compiles)]


@pytest.mark.parametrize("name", ["ChainTagger", "SpanTagger"])
def test_the_commands_have_the_estimators_defaults(name):
    parameters = inspect.signature(getattr(margent, name)).parameters
    defaults = {option: parameter.default for option, parameter in parameters.items()}
    assert vars(params_of(name, {}, warm_start=False)) == defaults
