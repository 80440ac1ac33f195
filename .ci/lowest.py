"""Print each dependency but PyTorch at the lowest version that pyproject.toml allows, for pip."""

import tomllib
from pathlib import Path

text = (Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8")
project = tomllib.loads(text)["project"]
extras = project["optional-dependencies"]
requirements = [*project["dependencies"], *extras["dask"], *extras["plot"], *extras["sdp"]]
print(*(requirement.replace(">=", "==") for requirement in requirements))
