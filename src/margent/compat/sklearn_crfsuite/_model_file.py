"""``CRF.modelfile``: a model that is in a named file, or in memory until a name is asked for."""

import os
import tempfile
import weakref
from pathlib import Path
from typing import Any

from margent._storage import crfsuite, disk

_DATA = "__FILE_RESOURCE_DATA__"


class ModelFile:
    """A model's file. A pickle holds its bytes; or if the user named the file, only that name."""

    def __init__(self, name: Any, keep: bool) -> None:
        self.auto, self._keep = name is None, keep
        self._name: str | None = None if name is None else os.fspath(name)
        self._content: bytes | None = None

    @property
    def name(self) -> str | None:
        if self._name is None and self._content is not None:
            self._make_file()
        return self._name

    def _make_file(self) -> None:
        handle, self._name = tempfile.mkstemp(".crfsuite", "model")
        with open(handle, "wb") as file:
            file.write(self._content or b"")
        # The finaliser holds the attributes, not the object, and so sees later changes to `_keep`.
        weakref.finalize(self, _remove, self._name, os.getpid(), vars(self))

    def read(self) -> bytes | None:
        return self._content if self.auto else crfsuite.read_bytes(str(self._name))

    def write(self, content: bytes) -> None:
        if self.auto:
            self._content = content
        else:
            disk.fill_or_replace(str(self._name), content)

    def __getstate__(self) -> dict[str, Any]:
        name = None if self.auto else self._name
        return {"name": name, "auto": self.auto, "keep_tempfiles": self._keep, _DATA: self._content}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.auto, self._keep = state["auto"], state["keep_tempfiles"]
        self._name, self._content = state["name"], state.get(_DATA)


def _remove(name: str, owner: int, state: dict[str, Any]) -> None:
    if os.getpid() == owner and not state["_keep"]:  # A forked child must leave it.
        Path(name).unlink(missing_ok=True)
