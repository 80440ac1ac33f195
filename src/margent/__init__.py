"""Structured prediction from the CRF to the structured SVM, with a certificate."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from margent import metrics
    from margent import plots as plots
    from margent._data.graph import Graph, grid_edges
    from margent._estimators.bag import BagClassifier
    from margent._estimators.chain import ChainTagger
    from margent._estimators.chain_clustering import ChainClustering
    from margent._estimators.graph import GraphTagger
    from margent._estimators.loading import load
    from margent._estimators.max_margin_clustering import MaxMarginClustering
    from margent._estimators.multiclass import MulticlassClassifier
    from margent._estimators.multilabel import MultiLabelClassifier
    from margent._estimators.structure import Structure
    from margent._estimators.structured import StructuredPredictor
    from margent._estimators.tuning import ChainTaggerCV
    from margent._features.template import Template
    from margent._formats.conll import read_conll

__version__ = "0.1.0"
__all__ = [
    "BagClassifier",
    "ChainClustering",
    "ChainTagger",
    "ChainTaggerCV",
    "Graph",
    "GraphTagger",
    "MaxMarginClustering",
    "MultiLabelClassifier",
    "MulticlassClassifier",
    "Structure",
    "StructuredPredictor",
    "Template",
    "grid_edges",
    "load",
    "metrics",
    "read_conll",
]

# Names load on first use, because importing scikit-learn takes longer than tagging a file.
_HOMES = {
    "BagClassifier": "_estimators.bag",
    "ChainClustering": "_estimators.chain_clustering",
    "ChainTagger": "_estimators.chain",
    "ChainTaggerCV": "_estimators.tuning",
    "Graph": "_data.graph",
    "GraphTagger": "_estimators.graph",
    "MaxMarginClustering": "_estimators.max_margin_clustering",
    "MultiLabelClassifier": "_estimators.multilabel",
    "MulticlassClassifier": "_estimators.multiclass",
    "Structure": "_estimators.structure",
    "StructuredPredictor": "_estimators.structured",
    "Template": "_features.template",
    "grid_edges": "_data.graph",
    "load": "_estimators.loading",
    "read_conll": "_formats.conll",
}


def __getattr__(name: str) -> Any:
    if name in ("metrics", "plots"):
        return importlib.import_module(f"margent.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"margent.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'margent' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
