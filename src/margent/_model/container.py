"""The envelope of a model file: a JSON header and plain arrays, under a checksum.

docs/formats.md specifies it. A file is data only, and is never trusted.
"""

import contextlib
import hashlib
import json
import math
import os
import secrets
import shutil
import struct
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from margent._data.checks import describe
from margent._data.limits import MAX_HEADER
from margent._native.memory import require_memory

FORMAT_VERSION = 1
MAGIC = b"\x89margent"
_PREFIX = struct.Struct("<8sIQ")  # The magic, the version and the header's length.
_DIGEST = hashlib.sha256().digest_size
_TYPES = {"float64": "<f8", "int64": "<i8", "int32": "<i4", "uint8": "u1"}

FilePath: TypeAlias = str | os.PathLike[str]


class DamagedError(ValueError):
    """The parts of a model file do not fit together."""


class Contents(NamedTuple):
    """What a model file holds."""

    header: dict[str, Any]
    arrays: dict[str, NDArray[Any]]

    def array(self, name: str, dtype: type, *shape: int | None) -> NDArray[Any]:
        """A finite array of that type and shape, in which None stands for any length."""
        array = self.arrays[name]
        fits = array.ndim == len(shape) and all(
            wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
        )
        require(array.dtype == dtype and fits, f"{name} has the wrong type or shape")
        require(np.isfinite(array).all(), f"{name} is not finite")
        return array

    def offsets(self, name: str, count: int | None, total: int) -> NDArray[np.int64]:
        """An array that cuts ``total`` entries into ``count`` ranges."""
        array = self.array(name, np.int64, None if count is None else count + 1)
        ordered = len(array) and array[0] == 0 and (array[1:] >= array[:-1]).all()
        require(ordered and array[-1] == total, f"{name} is out of order")
        return array


def require(condition: Any, fault: str) -> None:
    if not condition:
        raise DamagedError(fault)


@contextlib.contextmanager
def interpreting(path: FilePath) -> Iterator[None]:
    """Report a missing or mistyped entry as damage to the file."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as e:
        fault = str(e) if isinstance(e, DamagedError) else f"{type(e).__name__}: {e}"
        raise ValueError(f"{path}: the model file is damaged ({fault})") from None


def check_destination(path: FilePath) -> Path:
    """Raise unless a model can be saved there. Returns the path with links followed."""
    target = Path(os.path.realpath(_checked(path)))
    if not target.parent.is_dir():
        raise ValueError(f"{path}: cannot save there, since the folder does not exist")
    if target.exists() and not target.is_file():
        raise ValueError(f"{path}: cannot save there, since it is a folder or a device")
    if not os.access(target.parent, os.W_OK | os.X_OK):
        raise ValueError(f"{path}: cannot save there, since the folder is not writable")
    return target


def write(path: FilePath, contents: Contents) -> None:
    table = [[name, array.dtype.name, array.shape] for name, array in contents.arrays.items()]
    header = json.dumps({**contents.header, "arrays": table}, allow_nan=False).encode()
    if len(header) > MAX_HEADER:
        raise ValueError(f"{path}: the labels, options and history exceed {MAX_HEADER:,} bytes")
    pieces = [_PREFIX.pack(MAGIC, FORMAT_VERSION, len(header)), header]
    pieces += [a.astype(_TYPES[a.dtype.name]).tobytes() for a in contents.arrays.values()]
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    replace(path, [*pieces, digest.digest()])


def replace(path: FilePath, pieces: list[bytes]) -> None:
    """Replace the file in one step, so that a failure leaves the old one."""
    target = check_destination(path)
    temporary = target.with_name(f".margent-{secrets.token_hex(6)}.tmp")
    try:
        with open(temporary, "xb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        os.replace(temporary, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        temporary.unlink(missing_ok=True)


def read(path: FilePath) -> Contents:
    with open(_checked(path), "rb") as file:
        prefix = file.read(_PREFIX.size)
        if len(prefix) < _PREFIX.size or not prefix.startswith(MAGIC):
            raise ValueError(f"{path}: not a margent model file, nor one of CRFsuite")
        _, version, length = _PREFIX.unpack(prefix)
        if version > FORMAT_VERSION:
            raise ValueError(
                f"{path}: the model has format version {version}, and this margent reads up to "
                f"{FORMAT_VERSION}. Upgrade margent."
            )
        with interpreting(path):
            require(version and length <= MAX_HEADER, "its version or header length is impossible")
        check_size(file, path)
        rest = memoryview(file.read())
    body, digest = rest[:-_DIGEST], hashlib.sha256(prefix)
    digest.update(body)
    with interpreting(path):
        require(digest.digest() == rest[-_DIGEST:], "it is cut short or altered: wrong checksum")
        header = json.loads(bytes(body[:length]))
        return Contents(header, _read_arrays(header.pop("arrays"), body[length:]))


def check_size(file: IO[bytes], path: FilePath) -> None:
    """A model is in memory as its file, as its arrays, and in the form that tags."""
    size = os.fstat(file.fileno()).st_size
    require_memory(4 * size, f"{path}: opening it", "Train a smaller one, with l1 or min_count.")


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


def _checked(path: Any) -> FilePath:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"expected the path of a model file; got {describe(path)}")
    return path


def merged(*parts: Mapping[str, Any] | Contents) -> Contents:
    """Join header entries and whole `Contents`."""
    whole = Contents({}, {})
    for part in parts:
        whole.header.update(part.header if isinstance(part, Contents) else part)
        whole.arrays.update(part.arrays if isinstance(part, Contents) else {})
    return whole
