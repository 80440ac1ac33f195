"""Reading and replacing whole files safely."""

import io
import os
import secrets
import shutil
from pathlib import Path
from typing import IO, Any

from margent._data.checks import describe
from margent._data.types import FilePath
from margent._native.memory import require_memory

_BLOCK = 1 << 24


def check_destination(path: FilePath) -> Path:
    """Return the path with links followed, or raise if a model cannot be saved there."""
    target = Path(os.path.realpath(checked_path(path)))
    if not target.parent.is_dir():
        raise ValueError(f"{path}: cannot save there, since the folder does not exist")
    if target.exists() and not target.is_file():
        raise ValueError(f"{path}: cannot save there, since it is a folder or a device")
    if not os.access(target.parent, os.W_OK | os.X_OK):
        raise ValueError(f"{path}: cannot save there, since the folder is not writable")
    return target


def write_to(file: Any, pieces: list[bytes]) -> None:
    """Write to a file that the caller has opened, and leave it open."""
    if isinstance(file, io.TextIOBase) or not hasattr(file, "write"):
        raise TypeError(f"expected a path, or a file open in the mode 'wb'; got {describe(file)}")
    rest = memoryview(b"".join(pieces))
    while rest:  # A file without a buffer may take only a part.
        rest = rest[file.write(rest) or len(rest) :]
    if hasattr(file, "flush"):
        file.flush()


def read_from(source: Any, magics: tuple[bytes, ...]) -> bytes:
    """Read bytes or an open file, stopping after the first block if it has none of ``magics``."""
    file = io.BytesIO(source) if isinstance(source, bytes | bytearray | memoryview) else source
    if isinstance(file, io.TextIOBase) or not hasattr(file, "read"):
        raise TypeError(
            "expected the path of a model file, its bytes, or a file open in the mode 'rb'; "
            f"got {describe(source)}"
        )
    blocks = [file.read(_BLOCK)]
    while blocks[0].startswith(magics) and (block := file.read(_BLOCK)):
        blocks.append(block)
        _require_model_memory(sum(map(len, blocks)), origin_of(source))
    return b"".join(blocks)


def origin_of(source: object) -> object:
    """Return the name that errors use for a model's path, open file or bytes."""
    if isinstance(source, str | os.PathLike):
        return source
    return getattr(source, "name", "the stream" if hasattr(source, "read") else "the bytes")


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


def fill_or_replace(path: FilePath, content: bytes) -> None:
    """Replace the file, or fill it if it is empty: it may be a temporary one that is held open."""
    if os.path.isfile(path) and not os.path.getsize(path):  # It has nothing to lose.
        try:
            Path(path).write_bytes(content)
        except BaseException:
            os.truncate(path, 0)
            raise
    else:
        replace(path, [content])


def check_size(file: IO[bytes], path: FilePath) -> None:
    _require_model_memory(os.fstat(file.fileno()).st_size, path)


def _require_model_memory(size: int, origin: object) -> None:
    """Raise unless memory can hold a model as its file, its arrays, and the form that tags."""
    require_memory(4 * size, f"{origin}: opening it", "Train a smaller one, with l1 or min_count.")


def checked_path(path: object) -> FilePath:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"expected the path of a model file; got {describe(path)}")
    return path
