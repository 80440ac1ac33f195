"""The private names in the pickles of past releases.

A pickle imports each class from the module that held it then. Those modules are gone, so this
makes them on demand. The pickles of estimators that are made now name public classes only.
"""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

_STAND_INS = "._released.stand_ins"
# For each module that is gone, the one that now has the names which pickles ask of it.
_SUCCESSORS = {
    "_data.graph": "",
    "_data.sparse": "._data.sparse_rows",
    "_data.weights": _STAND_INS,
    "_estimators.bag": "",
    "_estimators.chain": "",
    "_estimators.graph": "",
    "_estimators.multiclass": "",
    "_estimators.multilabel": "",
    "_estimators.structure": "",
    "_estimators.structured": _STAND_INS,
    "_estimators.tuning": "",
    "_features.encoder": _STAND_INS,
    "_features.matrices": "._features.columns",
    "_features.patterns": "._features.tokens.patterns",
    "_features.sources": _STAND_INS,
    "_features.template": "",
    "_features.text": _STAND_INS,
    "_features.vocabulary": "._data.vocabulary",
    "_model": "._models",
    "_model.chain": _STAND_INS,
    "_model.chain_details": "._models.chain_details",
    "_model.expansion": _STAND_INS,
    "_model.gaps": "._models.gaps",
    "_model.graph": _STAND_INS,
    "_model.kernel": "._models.kernel",
    "_model.label_sets": _STAND_INS,
    "_model.row_model": _STAND_INS,
    "_model.scorer": _STAND_INS,
    "_model.segments": _STAND_INS,
}


class _Importer:
    """A finder and loader, in the terms of `importlib`."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, _, rest = name.partition(".")
        if package != "margent" or rest not in _SUCCESSORS:
            return None
        return ModuleSpec(name, self, is_package=rest == "_model")  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Return None, so that `importlib` makes the usual empty module."""

    def exec_module(self, module: ModuleType) -> None:
        successor = "margent" + _SUCCESSORS[module.__name__.removeprefix("margent.")]

        def forward(name: str) -> object:
            if name.startswith("__"):
                raise AttributeError(name)
            return getattr(importlib.import_module(successor), name)

        vars(module)["__getattr__"] = forward


def install() -> None:
    sys.meta_path.append(_Importer())
