"""A folder of checksummed files, one for each key, which processes share without a lock.

There is no index to fall out of step with the files. A checksum covers the key with the contents,
so a file that is cut, altered or under another's name reads as absent.
"""

import contextlib
import hashlib
import os
import shutil
from pathlib import Path

# Enough for a few branches or interpreters to take turns in one place.
GENERATIONS_KEPT = 4
_CHECKSUM_SIZE = hashlib.sha256().digest_size


class Entries:
    """One generation of entries. Writing to it removes all but the latest few others."""

    def __init__(self, root: Path, generation: str) -> None:
        self._generation = generation
        self.folder = root / _short_name(generation)

    def read(self, key: str) -> bytes | None:
        try:
            stored = (self.folder / _short_name(key)).read_bytes()
        except OSError:
            return None
        contents = stored[_CHECKSUM_SIZE:]
        return contents if stored[:_CHECKSUM_SIZE] == self._checksum(key, contents) else None

    def write(self, key: str, contents: bytes) -> None:
        self._remove_old_generations()
        self.folder.mkdir(parents=True, exist_ok=True)
        # The tempfile module would make a file that other users of the folder cannot read.
        draft = self.folder / f"{os.urandom(8).hex()}.draft"
        try:
            draft.write_bytes(self._checksum(key, contents) + contents)
            draft.replace(self.folder / _short_name(key))
        finally:
            draft.unlink(missing_ok=True)

    def _checksum(self, key: str, contents: bytes) -> bytes:
        return hashlib.sha256(repr((self._generation, key)).encode() + contents).digest()

    def _remove_old_generations(self) -> None:
        with contextlib.suppress(OSError):  # Another process may be doing the same.
            others = [path for path in self.folder.parent.iterdir() if path != self.folder]
            others.sort(key=os.path.getmtime, reverse=True)
            for path in others[GENERATIONS_KEPT - 1 :]:
                shutil.rmtree(path, ignore_errors=True)


def _short_name(text: str) -> str:
    """Hash text to a short file name, since Windows limits the length of a path."""
    return hashlib.sha256(text.encode()).hexdigest()[:20]
