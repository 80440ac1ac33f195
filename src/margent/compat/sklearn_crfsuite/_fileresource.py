"""``CRF.modelfile`` under the name, and with the methods, that it has in sklearn-crfsuite."""

from pathlib import Path
from typing import Any

from margent.compat.sklearn_crfsuite._model_file import ModelFile


class FileResource(ModelFile):
    """A `ModelFile` whose model stays in memory, so removing its temporary file loses nothing."""

    def __init__(self, filename: Any = None, keep_tempfiles: bool = False) -> None:
        super().__init__(filename, keep_tempfiles)

    @property
    def keep_tempfiles(self) -> bool:
        return self._keep

    @keep_tempfiles.setter
    def keep_tempfiles(self, keep: bool) -> None:
        self._keep = keep

    def ensure_name(self) -> None:
        """Make a temporary file if there is no file. Before training, it is empty."""
        if self._name is None:
            self._make_file()

    def cleanup(self) -> None:
        """Remove the temporary file, unless it is to be kept."""
        if self.auto and not self._keep and self._name is not None:
            Path(self._name).unlink(missing_ok=True)
            self._name = None

    def refresh(self) -> None:
        """Replace the temporary file by a new one."""
        self.cleanup()
        self.ensure_name()
