"""Hatchling's build, with machine code for the common kernels added to a wheel.

An editable install and an sdist build nothing. If the code cannot be made, the wheel goes without.
"""

import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from hatchling import build
from hatchling.build import (  # noqa: F401  These are the backend's other hooks.
    build_editable,
    build_sdist,
    build_wheel,
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
)
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).resolve().parents[1]
_IMPORTED = ("click", "numba", "numpy", "regex", "tqdm")


def get_requires_for_build_wheel(config_settings=None):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    needed = [line for line in project["dependencies"] if line.startswith(_IMPORTED)]
    return [*build.get_requires_for_build_wheel(config_settings), *needed]


class MachineCode(BuildHookInterface):
    def initialize(self, version, build_data):
        self._folder = tempfile.TemporaryDirectory()
        if version == "editable":
            return
        paths = os.pathsep.join([str(ROOT / "src"), *sys.path])
        settings = os.environ | {"PYTHONPATH": paths, "PYTHONDONTWRITEBYTECODE": "1"}
        command = [sys.executable, ROOT / "prebuild/kernels.py", self._folder.name]
        subprocess.run(command, env=settings, check=False)
        if os.listdir(self._folder.name):
            build_data["force_include"][self._folder.name] = "margent/_native/machine_code"

    def finalize(self, version, build_data, artifact_path):
        self._folder.cleanup()
