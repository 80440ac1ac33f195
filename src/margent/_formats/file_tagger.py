"""Running a saved model on column files, without importing scikit-learn."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from margent._formats.conll import read_labelled
from margent._formats.layout import Layout, Token
from margent._formats.table import Table
from margent._model import container
from margent._model.chain import ChainModel
from margent._model.container import FilePath, interpreting, require

_WRITABLE = re.compile(r"[^\t\r\n ]([^\t\r\n]*[^\t\r\n ])?")


class FileTagger:
    """A chain model, with the layout of the file that it was trained on."""

    def __init__(self, model: ChainModel, layout: Layout) -> None:
        self._model, self._layout = model, layout

    @classmethod
    def open(cls, path: FilePath) -> "FileTagger":
        contents = container.read(path)
        if not str(contents.header.get("estimator")).startswith("ChainTagger"):
            raise ValueError(f"{path}: the model is not a sequence tagger; use it from Python")
        with interpreting(path):
            model, stored = ChainModel.restore(contents), contents.header["layout"]
            n = model.scorer.encoder.n_columns or 0
            layout = Layout(**stored) if stored else Layout("columns", n + 1, list(range(n)), n)
            places = [*layout.columns, layout.label]
            inside = all(type(c) is int and 0 <= c < layout.width for c in places)
            require(inside and len(layout.columns) == n, "the file layout is out of range")
        if not all(source.reads_tokens for source in model.scorer.encoder.sources):
            raise ValueError(
                f"{path}: the model's features were made by Python code, which a model file does "
                "not hold. Use it from Python, or train with the text features or a template."
            )
        return cls(model, layout)

    def predict(self, X: list[list[Token]]) -> list[list[str]]:
        return [list(map(str, labels)) for labels in self._model.predict(X)]

    def read(self, table: Table, partial: bool) -> tuple[list[list[Token]], list[list[Any]]]:
        """The tokens and true labels of a file."""
        return read_labelled(table, lambda: self._layout.adapt(table), partial)[:2]

    def tagged(self, table: Table) -> Iterator[str]:
        """Yield the file's text with predicted labels, as fast as the file arrives."""
        names = list(map(str, self._model.scorer.classes))
        for name in itertools.filterfalse(_WRITABLE.fullmatch, names):
            raise ValueError(f"the model's label {name!r} cannot be written in a column file")
        tabs = any(" " in name for name in names)
        for block in table.blocks():
            layout = self._layout.adapt(table) if block.sentences else self._layout
            labels = itertools.chain.from_iterable(self.predict(layout.tokens(block.sentences)))
            field = layout.label if table.format == "conllu" else None
            yield table.rewrite(block, labels, field, tabs=tabs)
