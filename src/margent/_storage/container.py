"""The envelope of a model file: a JSON header and plain arrays, under a checksum.

docs/formats.md specifies it. A file is data only, and is never trusted.
"""

import hashlib
import json
import math
import os
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from margent._data.contents import Contents, interpreting, require
from margent._data.limits import MAX_HEADER
from margent._data.types import FilePath, ModelFile
from margent._storage.disk import check_size, checked_path, origin_of, replace, write_to
from margent._storage.migrations import upgraded_layout

FORMAT_VERSION = 3
MAGIC = b"\x89margent"
_PREFIX = struct.Struct("<8sIQ")  # The magic, the version and the header's length.
_DIGEST = hashlib.sha256().digest_size
_TYPES = {"float64": "<f8", "int64": "<i8", "int32": "<i4", "uint8": "u1"}


def write(path: ModelFile, contents: Contents) -> None:
    pieces = serialise(contents, origin_of(path))
    if isinstance(path, str | os.PathLike):
        replace(path, pieces)
    else:
        write_to(path, pieces)


def read(path: FilePath) -> Contents:
    with open(checked_path(path), "rb") as file:
        prefix = file.read(_PREFIX.size)
        length = _header_length(prefix, path)
        check_size(file, path)
        return _parse(prefix, length, memoryview(file.read()), path)


def serialise(contents: Contents, origin: object) -> list[bytes]:
    """Return the pieces of a model file. ``origin`` names the file in an error."""
    table = [[name, array.dtype.name, array.shape] for name, array in contents.arrays.items()]
    header = json.dumps({**contents.header, "arrays": table}, allow_nan=False).encode()
    if len(header) > MAX_HEADER:
        raise ValueError(f"{origin}: the labels, options and history exceed {MAX_HEADER:,} bytes")
    pieces = [_PREFIX.pack(MAGIC, FORMAT_VERSION, len(header)), header]
    pieces += [a.astype(_TYPES[a.dtype.name]).tobytes() for a in contents.arrays.values()]
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return [*pieces, digest.digest()]


def parse(content: bytes, origin: object) -> Contents:
    """Parse a model file that is in memory."""
    prefix, rest = content[: _PREFIX.size], memoryview(content)[_PREFIX.size :]
    return _parse(prefix, _header_length(prefix, origin), rest, origin)


def _header_length(prefix: bytes, origin: object) -> int:
    if len(prefix) < _PREFIX.size or not prefix.startswith(MAGIC):
        raise ValueError(f"{origin}: not a margent model file, nor one of CRFsuite")
    _, version, length = _PREFIX.unpack(prefix)
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{origin}: the model has format version {version}, and this margent reads up to "
            f"{FORMAT_VERSION}. Upgrade margent."
        )
    with interpreting(origin):
        require(version and length <= MAX_HEADER, "its version or header length is impossible")
    return int(length)


def _parse(prefix: bytes, length: int, rest: memoryview, origin: object) -> Contents:
    body, digest = rest[:-_DIGEST], hashlib.sha256(prefix)
    digest.update(body)
    with interpreting(origin):
        require(digest.digest() == rest[-_DIGEST:], "it is cut short or altered: wrong checksum")
        header = json.loads(bytes(body[:length]))
        if "layout" in header:
            header["layout"] = upgraded_layout(header["layout"])
        return Contents(header, _read_arrays(header.pop("arrays"), body[length:]))


def _read_arrays(table: list[Any], data: memoryview) -> dict[str, NDArray[Any]]:
    arrays, start = {}, 0
    for name, kind, shape in table:
        require(all(type(n) is int and 0 <= n < 2**32 for n in shape), f"{name} has a bad shape")
        stop = start + math.prod(shape) * np.dtype(_TYPES[kind]).itemsize
        require(stop <= len(data), f"{name} runs past the end")
        arrays[name] = np.frombuffer(data[start:stop], _TYPES[kind]).astype(kind).reshape(shape)
        start = stop
    require(start == len(data), "there are bytes after the arrays")
    return arrays
