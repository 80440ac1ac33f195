"""Structured prediction from the CRF to the structured SVM, with a certificate."""

import importlib
from typing import TYPE_CHECKING

from margent import _released

if TYPE_CHECKING:
    from margent import metrics
    from margent import plots as plots
    from margent._data.graphs import Graph, grid_edges
    from margent._data.spans import Span
    from margent._estimators.bag_classifier import BagClassifier
    from margent._estimators.chain_clustering import ChainClustering
    from margent._estimators.chain_tagger import ChainTagger
    from margent._estimators.chain_tagger_cv import ChainTaggerCV
    from margent._estimators.distillation import distil
    from margent._estimators.graph_tagger import GraphTagger
    from margent._estimators.labelling import audit, suggest
    from margent._estimators.loading import load
    from margent._estimators.max_margin_clustering import MaxMarginClustering
    from margent._estimators.multi_label_classifier import MultiLabelClassifier
    from margent._estimators.multiclass_classifier import MulticlassClassifier
    from margent._estimators.span_tagger import SpanTagger
    from margent._estimators.span_tagger_cv import SpanTaggerCV
    from margent._estimators.structured_predictor import StructuredPredictor
    from margent._features.pretrained.option import Pretrained
    from margent._features.tokens.template import Template
    from margent._features.tokens.terms import Terms
    from margent._features.vectors.table import WordVectors
    from margent._formats.conll import read_conll
    from margent._formats.highlight import highlight
    from margent._formats.spans import read_spans
    from margent._models.stream import Stream
    from margent._structures.user import Structure
    from margent._training.audit import Doubt

_released.install()

__version__ = "0.2.0"
__all__ = [
    "BagClassifier",
    "ChainClustering",
    "ChainTagger",
    "ChainTaggerCV",
    "Doubt",
    "Graph",
    "GraphTagger",
    "MaxMarginClustering",
    "MultiLabelClassifier",
    "MulticlassClassifier",
    "Pretrained",
    "Span",
    "SpanTagger",
    "SpanTaggerCV",
    "Stream",
    "Structure",
    "StructuredPredictor",
    "Template",
    "Terms",
    "WordVectors",
    "audit",
    "distil",
    "grid_edges",
    "highlight",
    "load",
    "metrics",
    "read_conll",
    "read_spans",
    "suggest",
]

# Names load on first use, because importing scikit-learn takes longer than tagging a file.
_MODULES = {
    "BagClassifier": "_estimators.bag_classifier",
    "ChainClustering": "_estimators.chain_clustering",
    "ChainTagger": "_estimators.chain_tagger",
    "ChainTaggerCV": "_estimators.chain_tagger_cv",
    "Doubt": "_training.audit",
    "Graph": "_data.graphs",
    "GraphTagger": "_estimators.graph_tagger",
    "MaxMarginClustering": "_estimators.max_margin_clustering",
    "MultiLabelClassifier": "_estimators.multi_label_classifier",
    "MulticlassClassifier": "_estimators.multiclass_classifier",
    "Pretrained": "_features.pretrained.option",
    "distil": "_estimators.distillation",
    "Span": "_data.spans",
    "SpanTagger": "_estimators.span_tagger",
    "SpanTaggerCV": "_estimators.span_tagger_cv",
    "Stream": "_models.stream",
    "Structure": "_structures.user",
    "StructuredPredictor": "_estimators.structured_predictor",
    "Template": "_features.tokens.template",
    "Terms": "_features.tokens.terms",
    "WordVectors": "_features.vectors.table",
    "audit": "_estimators.labelling",
    "grid_edges": "_data.graphs",
    "highlight": "_formats.highlight",
    "load": "_estimators.loading",
    "read_conll": "_formats.conll",
    "read_spans": "_formats.spans",
    "suggest": "_estimators.labelling",
}


if not TYPE_CHECKING:  # A type checker would take this to mean that every name exists.

    def __getattr__(name: str) -> object:
        if name in ("metrics", "plots"):
            return importlib.import_module(f"margent.{name}")
        if name in _MODULES:
            return getattr(importlib.import_module(f"margent.{_MODULES[name]}"), name)
        raise AttributeError(f"module 'margent' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
