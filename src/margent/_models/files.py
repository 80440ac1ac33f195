"""Model files of either format: margent's own, and CRFsuite's."""

import os
from collections.abc import Mapping
from typing import Any, TypeGuard

import numpy as np

from margent._data.contents import Contents, interpreting, merged
from margent._data.labels import sort_labels
from margent._data.types import FilePath, ModelFile
from margent._models.base import Model
from margent._models.chain import ChainModel, unconstrained
from margent._models.scorer import Scorer
from margent._storage import container, crfsuite, disk
from margent._storage.values import to_json


def is_model(path: str) -> bool:
    """Return whether the file starts as a model does. A pipe is never one, and is left unread."""
    return _starts_with(path, container.MAGIC) or _starts_with(path, crfsuite.MAGIC)


def names_crfsuite(path: object) -> TypeGuard[FilePath]:
    return isinstance(path, str | os.PathLike) and os.fspath(path).lower().endswith(".crfsuite")


def read(path: ModelFile | bytes) -> Contents:
    """Read a model file. A CRFsuite model comes as the contents of an equal ``ChainTagger``."""
    if not isinstance(path, str | os.PathLike):
        content = disk.read_from(path, (container.MAGIC, crfsuite.MAGIC))
        if not content.startswith(crfsuite.MAGIC):
            return container.parse(content, disk.origin_of(path))
    elif _starts_with(path, crfsuite.MAGIC):
        content = crfsuite.read_bytes(path)
    else:
        return container.read(path)
    with interpreting(disk.origin_of(path)):
        encoder, labels, weights = crfsuite.parse(content)
    classes, index = sort_labels(labels), {label: k for k, label in enumerate(labels)}
    order = np.array([index[label] for label in classes])
    scorer = Scorer(encoder, classes, weights.for_states(order))
    model = ChainModel(1.0, 1.0, scorer, unconstrained(len(order)), np.argsort(order))
    # The file says nothing of how it was trained.
    results = dict.fromkeys(["objective_", "lower_bound_", "duality_gap_", "n_iter_", "converged_"])
    header: dict[str, Any] = {
        "estimator": "ChainTagger",
        "params": {"fit_intercept": False},
        "results": {**results, "history_": []},
        "layout": None,
    }
    return merged(header, model.store())


def estimator_contents(
    estimator: str,
    params: Mapping[str, Any],
    results: Mapping[str, Any],
    model: Model,
    layout: Mapping[str, object] | None,
) -> Contents:
    """Return the contents of the file of an estimator, whose class is named ``estimator``."""
    header = {
        "estimator": estimator,
        "params": {name: to_json(value) for name, value in params.items()},
        "results": {name: to_json(value) for name, value in results.items()},
        "layout": layout,
    }
    return merged(header, model.store())


def write_crfsuite(path: FilePath, model: ChainModel) -> None:
    if reason := _obstacle(model):
        raise ValueError(f"{path}: a .crfsuite file cannot hold this model: {reason}")
    scorer = model.scorer
    order = model.preference if len(model.preference) else np.arange(scorer.n_states)
    weights = scorer.weights.for_states(order)
    if model.prediction_beta < np.inf:  # CRFsuite's probabilities are at 1.
        sparse = weights.sparse._replace(values=weights.sparse.values * model.prediction_beta)
        weights = weights._replace(
            sparse=sparse, transitions=weights.transitions * model.prediction_beta
        )
    ordered = crfsuite.CrfsuiteModel(scorer.encoder, [scorer.classes[k] for k in order], weights)
    disk.replace(path, [crfsuite.serialise(ordered)])


def _obstacle(model: ChainModel) -> str | None:
    """Return the reason why a CRFsuite file cannot hold the model, or None."""
    scorer, encoder = model.scorer, model.scorer.encoder
    names = encoder.vocabulary.packed()
    obstacles = {
        "its transitions depend on the input": encoder.has_bigrams,
        "it has no place for templates or the text features; train on feature dicts": (
            encoder.reads_tokens
        ),
        "it has named attributes only, not matrices or vectors": bool(encoder.column_names()),
        "it has no hidden states": scorer.states_per_label > 1,
        "it has no constraints": model.forbidden.any() and not model.inferred,
        "it has no bias, start or end weights; train with fit_intercept=False": (
            scorer.weights.intercepts.any()
        ),
        "its labels are strings": not all(isinstance(label, str) for label in scorer.classes),
        "its names end at a NUL character": "\0" in "".join(map(str, scorer.classes))
        or not names.data[: names.offsets[-1]].all(),
    }
    return next((reason for reason, applies in obstacles.items() if applies), None)


def _starts_with(path: FilePath, magic: bytes) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(len(magic)) == magic
