"""CRFsuite's binary model file, read into a `CrfsuiteModel` and written from one.

A header gives the offsets of five chunks: the features, the labels' and the attributes' string
tables, and the lists of the features that belong to each label and to each attribute.
"""

import struct
from typing import NamedTuple

import numpy as np

from margent._data.contents import require
from margent._data.limits import LARGEST_SCORE, check_label_count
from margent._data.sparse_rows import SparseRows, offsets_of
from margent._data.types import FilePath
from margent._data.vocabulary import Strings, Vocabulary, to_bytes
from margent._data.weight_groups import Weights
from margent._features.encoding import Encoder
from margent._native.memory import require_memory
from margent._native.types import Bytes, Ints
from margent._storage.cqdb import as_words, read_table, words_at, write_table
from margent._storage.disk import check_size

MAGIC = b"lCRF"
HEADER = struct.Struct("<4sI4s9I")
_CHUNK = struct.Struct("<4s2I")
_FEATURE = np.dtype([("kind", "<u4"), ("source", "<u4"), ("label", "<u4"), ("weight", "<f8")])
_VERSION = 100


class CrfsuiteModel(NamedTuple):
    """The contents of a CRFsuite model file, with the labels in the file's order."""

    encoder: Encoder
    classes: list[str]
    weights: Weights


def read_bytes(path: FilePath) -> bytes:
    """Read a file, unless its first bytes or its size already show that it cannot be used."""
    with open(path, "rb") as file:
        head = file.read(len(MAGIC))
        check_size(file, path)
        return head + file.read() if head == MAGIC else head


def parse(content: bytes) -> CrfsuiteModel:
    """Parse a model file. Raise `DamagedError` unless every offset, count and id is valid."""
    require(len(content) >= HEADER.size and content[:4] == MAGIC, "it has no CRFsuite header")
    data = np.frombuffer(content, np.uint8)
    _, size, kind, version, _, n_labels, n_attributes, *offsets = HEADER.unpack_from(content)
    require((kind, version) == (b"FOMC", _VERSION), "it is of an unknown type or version")
    require(size == len(data), f"it has {len(data):,} bytes, and its header says {size:,}")
    require(n_labels, "it has no labels, so it was trained on no data")
    labels = Vocabulary(read_table(data, offsets[1], n_labels))
    encoder = Encoder()
    encoder.vocabulary = Vocabulary(read_table(data, offsets[2], n_attributes))
    require((len(labels), len(encoder.vocabulary)) == (n_labels, n_attributes), "a name repeats")
    check_label_count(n_labels)
    require_memory(40 * n_labels**2, f"{n_labels:,} labels", "")

    size, count = _chunk(data, offsets[0], b"FEAT")
    require(size == _CHUNK.size + _FEATURE.itemsize * count, "the features have the wrong size")
    features = np.frombuffer(content, _FEATURE, count, offsets[0] + _CHUNK.size)
    require((features["label"] < n_labels).all(), "a feature's label is out of range")
    require((np.abs(features["weight"]) < LARGEST_SCORE).all(), "a weight is out of range")
    states = _read_lists(data, offsets[4], b"AFRF", n_attributes, features, 0)
    pairs = _read_lists(data, offsets[3], b"LFRF", n_labels, features, 1)
    require(len(states.indices) + len(pairs.indices) == count, "a feature is not listed")
    table = np.zeros((n_labels, n_labels))
    table[pairs.row_of_entries(), pairs.indices] = pairs.values
    zeros = np.zeros(n_labels)
    weights = Weights(np.empty((0, n_labels)), states, zeros, zeros, zeros, table)
    return CrfsuiteModel(encoder, labels.names(), weights)


def serialise(parts: CrfsuiteModel) -> bytes:
    """Serialise the attributes' weights and the transitions, leaving out zeros."""
    table, states = parts.weights.transitions, parts.weights.sparse
    states = states.select(states.values != 0)
    kept = np.flatnonzero(np.diff(states.indptr))
    states = states.take(kept)
    order = np.lexsort((states.indices, states.row_of_entries()))
    pairs = SparseRows.from_mask(table != 0)
    features = np.zeros(len(order) + len(pairs.indices), _FEATURE)
    features["kind"][len(order) :] = 1
    features["source"] = np.append(states.row_of_entries(), pairs.row_of_entries())
    features["label"] = np.append(states.indices[order], pairs.indices)
    features["weight"] = np.append(states.values[order], table[table != 0])

    labels = write_table(Strings.pack([to_bytes(label) for label in parts.classes]))
    attributes = write_table(parts.encoder.vocabulary.subset(kept).packed())
    # The lists take at most 8 bytes for each feature and label, and 8 for each attribute.
    if len(labels) + len(attributes) + 32 * len(features) + 8 * len(table) + 128 >= 2**32:
        raise ValueError("the model is too large for a .crfsuite file, which has at most 4 GiB")
    head = _CHUNK.pack(b"FEAT", _CHUNK.size + features.nbytes, len(features))
    chunks = [head + features.tobytes(), labels, attributes]
    chunks[-1] += bytes(-sum(map(len, chunks)) % 4)
    for tag, rows, first, spare in ((b"LFRF", pairs, len(order), 2), (b"AFRF", states, 0, 0)):
        chunks.append(
            _write_lists(tag, HEADER.size + sum(map(len, chunks)), rows.indptr, first, spare)
        )
    *offsets, size = (HEADER.size + offsets_of(list(map(len, chunks)))).tolist()
    header = HEADER.pack(MAGIC, size, b"FOMC", _VERSION, 0, len(table), len(kept), *offsets)
    return b"".join([header, *chunks])


def _chunk(data: Bytes, start: int, tag: bytes) -> tuple[int, int]:
    require(start + _CHUNK.size <= len(data), f"{tag.decode()} is out of bounds")
    stored_tag, size, count = _CHUNK.unpack_from(data.data, start)
    require(stored_tag == tag and start + size <= len(data), f"{tag.decode()} is misplaced")
    return size, count


def _read_lists(
    data: Bytes, start: int, tag: bytes, count: int, features: np.ndarray, kind: int
) -> SparseRows:
    """Read each source's labels and weights. CRFsuite finds features by these lists alone."""
    (size, listed), name = _chunk(data, start, tag), tag.decode()
    require(count <= listed <= size // 4, f"{name} has the wrong count")
    chunk = data[start : start + size]
    offsets = words_at(chunk, _CHUNK.size + 4 * np.arange(count), name) - start
    lengths = words_at(chunk, offsets, f"a list of {name}")
    indptr = offsets_of(lengths)
    require(indptr[-1] <= len(features), f"{name} lists too many features")
    id_offsets = 4 * np.arange(indptr[-1]) + (offsets + 4 - 4 * indptr[:-1]).repeat(lengths)
    ids = words_at(chunk, id_offsets, f"a list of {name}")
    require((ids < len(features)).all(), f"{name} lists an unknown feature")
    chosen, sources = features[ids], np.arange(count).repeat(lengths)
    matching = (chosen["kind"] == kind) & (chosen["source"] == sources)
    distinct = np.diff(np.sort(sources << 32 | chosen["label"])).all()
    require(matching.all() and distinct, f"{name} does not match the features")
    return SparseRows(indptr, chosen["label"].astype(np.int32), chosen["weight"].astype(np.float64))


def _write_lists(tag: bytes, start: int, indptr: Ints, first: int, spare: int) -> bytes:
    count = len(indptr) - 1
    words = np.insert(first + np.arange(indptr[-1]), indptr[:-1], np.diff(indptr))
    head = _CHUNK.size + 4 * (count + spare)
    offsets = np.pad(start + head + 4 * (indptr[:-1] + np.arange(count)), (0, spare))
    return (
        _CHUNK.pack(tag, head + 4 * len(words), count + spare) + as_words(offsets) + as_words(words)
    )
