"""Opening a saved estimator."""

from typing import Any

from margent._data.contents import interpreting
from margent._data.types import FilePath, KernelOption, ModelFile
from margent._estimators.bag_classifier import BagClassifier
from margent._estimators.chain_clustering import ChainClustering
from margent._estimators.chain_tagger import ChainTagger
from margent._estimators.chain_tagger_cv import ChainTaggerCV
from margent._estimators.graph_tagger import GraphTagger
from margent._estimators.max_margin_clustering import MaxMarginClustering
from margent._estimators.multi_label_classifier import MultiLabelClassifier
from margent._estimators.multiclass_classifier import MulticlassClassifier
from margent._estimators.span_tagger import SpanTagger
from margent._estimators.span_tagger_cv import SpanTaggerCV
from margent._estimators.structured_predictor import StructuredPredictor
from margent._features.kinds.pretrained import open_encoders
from margent._features.kinds.registry import Features
from margent._features.tokens.words import Tokenizer
from margent._models import files
from margent._storage.disk import origin_of
from margent._structures.user import Structure

_KINDS = (
    BagClassifier,
    ChainClustering,
    ChainTagger,
    ChainTaggerCV,
    GraphTagger,
    MaxMarginClustering,
    MultiLabelClassifier,
    MulticlassClassifier,
    SpanTagger,
    SpanTaggerCV,
    StructuredPredictor,
)
_CLASSES: dict[str, Any] = {kind.__name__: kind for kind in _KINDS}


def load(
    path: ModelFile | bytes,
    *,
    features: Features = None,
    kernel: KernelOption = None,
    structure: Structure | None = None,
    tokenizer: Tokenizer | None = None,
    pretrained: FilePath | None = None,
) -> Any:
    """Open a model file that an estimator's ``save``, ``margent train`` or CRFsuite wrote.

    The file is checked in full and holds no code, so one from a stranger is safe to open.

    Parameters
    ----------
    path : str, path-like, binary file or bytes
        The file, or one that is open, or its content.
    features : callable or list, optional
        Needed only if the model was trained with functions of your own in ``features``. Give
        those functions in the same order, or the whole option as it was.
    kernel : callable, optional
        Needed only if the model was trained with a kernel function.
    structure : Structure, optional
        Needed for a `StructuredPredictor`.
    tokenizer : callable, optional
        Needed only if a `SpanTagger` was trained with one of your own.
    pretrained : str or path-like, optional
        A folder that has the model's `Pretrained` encoder, if that is no longer where it was.

    Returns
    -------
    estimator
        A fitted estimator of the class that was saved. A CRFsuite model is a `ChainTagger`.

    Raises
    ------
    ValueError
        If the file is not a model, is damaged, or comes from a newer margent; or if its pretrained
        encoder has changed.
    """
    contents, origin = files.read(path), origin_of(path)
    with interpreting(origin):
        kind = _CLASSES.get(contents.header["estimator"])
        estimator = kind._restore(contents) if kind else None
    if estimator is None:
        raise ValueError(
            f"{origin}: this margent does not know a {contents.header['estimator']!r}. Upgrade it."
        )
    scorer = getattr(estimator._model, "scorer", None)
    open_encoders(scorer.encoder.sources if scorer else [], pretrained, origin)
    code = {"features": features, "kernel": kernel, "structure": structure, "tokenizer": tokenizer}
    estimator._attach({name: value for name, value in code.items() if value is not None}, origin)
    return estimator
