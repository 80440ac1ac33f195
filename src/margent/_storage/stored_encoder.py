"""The feature extraction's part of a model file."""

from typing import Any

import numpy as np

from margent._data.contents import Contents, require, stored_count
from margent._data.limits import MAX_COLUMNS
from margent._data.vocabulary import SLACK, Strings, Vocabulary
from margent._features.columns import restore_columns
from margent._features.encoding import Encoder
from margent._features.kinds.base import Source
from margent._features.kinds.registry import KINDS, sources_of
from margent._features.vectors.table import WordVectors


def store_encoder(encoder: Encoder) -> Contents:
    names, entries = encoder.vocabulary.packed(), []
    arrays: dict[str, Any] = {"name_offsets": names.offsets, "names": names.data[:-SLACK]}
    for number, source in enumerate(encoder.sources):
        part = source.store()
        entries.append({"kind": source.kind, **part.header, "matrix": encoder.matrices.get(number)})
        arrays |= {f"source{number}_{name}": array for name, array in part.arrays.items()}
    header = {
        "sources": entries,
        "vectors": list(encoder.vectors.items()),
        "n_columns": encoder.n_columns,
    }
    return Contents({"features": header}, arrays)


def restore_encoder(contents: Contents) -> Encoder:
    """Restore the encoder without its code, which `attach_code` adds."""
    header = contents.header["features"]
    n_columns = None if header["n_columns"] is None else stored_count(header["n_columns"])
    require((n_columns or 0) <= MAX_COLUMNS, "a token has too many columns")
    entries = list(enumerate(header["sources"]))
    require(entries, "it has no source of features")
    encoder = Encoder([_source(contents, *entry, n_columns or 0) for entry in entries])
    encoder.n_columns = n_columns
    encoder.matrices = {
        number: restore_columns(stored["matrix"])
        for number, stored in entries
        if stored["matrix"] is not None
    }
    encoder.vectors = {str(key): stored_count(width) for key, width in header["vectors"]}
    data = contents.array("names", np.uint8, None)
    offsets = contents.offsets("name_offsets", None, len(data))
    encoder.vocabulary = Vocabulary(Strings(offsets, np.pad(data, (0, SLACK))))
    require(len(encoder.vocabulary) == len(offsets) - 1, "an attribute is named twice")
    return encoder


def attach_code(encoder: Encoder, features: object, origin: object) -> None:
    """Take the code from ``features``: the original option, or its functions alone."""
    given = [] if features is None else sources_of(features)
    missing = [number for number, source in enumerate(encoder.sources) if source.is_code]
    functions = [source for source in given if source.is_code]
    if len(functions) != len(missing):
        raise ValueError(
            f"{origin}: the model was trained with {len(missing)} feature function(s), and got "
            f"{len(functions)}. A model file holds no code, so they are passed again in Python, "
            "as in margent.load(path, features=my_function)."
        )
    for number, function in zip(missing, functions, strict=True):
        encoder.sources[number] = function
    trained = [source.option for source in encoder.sources]
    if len(given) > len(functions) and not _as_trained(given, trained):
        raise ValueError(f"{origin}: features must be as in training, which had {trained}")


def _as_trained(given: list[Source], trained: list[object]) -> bool:
    """Return whether the sources are as in training, but for final vectors that ``fit`` learnt."""
    learnt = isinstance(trained[-1], WordVectors)  # These are no part of the option.
    return [source.option for source in given] in (trained, trained[: len(trained) - learnt])


def _source(contents: Contents, number: int, entry: dict[str, Any], n_columns: int) -> Source:
    require(entry["kind"] in KINDS, "unknown features")
    kind, prefix = KINDS[entry["kind"]], f"source{number}_"
    require(n_columns or not kind.reads_tokens, "tokens have no columns")
    items = contents.arrays.items()
    arrays = {name.removeprefix(prefix): array for name, array in items if name.startswith(prefix)}
    return kind.restore(Contents(entry, arrays), n_columns)
