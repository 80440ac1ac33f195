"""Which source files machine code can depend on, and their digest."""

import hashlib
import os
from pathlib import Path

PACKAGE = Path(__file__).parents[1]

# Every file counts except those of these top layers, so that an edit there recompiles nothing.
# Compiled code imports nothing from them, and their kernels and named tuples count as foreign.
_ABOVE_KERNELS = {
    "_cli",
    "_estimators",
    "_formats",
    "_tasks",
    "_training",
    "_unsupervised",
    "_semisupervised",
    "compat",
    "plots",
    "torch",
}


def is_covered(module: str) -> bool:
    """Return whether the source digest covers the module of that name."""
    package, _, rest = module.partition(".")
    return package == "margent" and rest.partition(".")[0] not in _ABOVE_KERNELS


def source_digest() -> str | None:
    """Hash the source files as they are now. Return None if there is no source to read."""
    sources = {}
    for folder, folders, names in os.walk(PACKAGE):
        parent = ".".join(("margent", *Path(folder).relative_to(PACKAGE).parts))
        folders[:] = [x for x in folders if x != "__pycache__" and is_covered(f"{parent}.{x}")]
        for name in names:
            # An editor's lock file, such as .#rows.py, is no module and may be a link to nowhere.
            if name.endswith(".py") and not name.startswith("."):
                try:
                    with open(os.path.join(folder, name), "rb") as file:
                        sources[f"{parent}.{name}"] = hashlib.sha256(file.read()).hexdigest()
                except OSError:
                    return None
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest() if sources else None


# Taken now, since the files may be edited or upgraded under a running process.
IMPORTED_SOURCE = source_digest()
