"""Finding the states of a recording or of tokens, without labels."""

from __future__ import annotations

import collections
import dataclasses
import io
import itertools
import os
from typing import TYPE_CHECKING, Any

import numpy as np

import margent
from margent._data.places import SampleError
from margent._formats.detect import open_sequences
from margent._formats.options import Kind, ReadingOptions
from margent._formats.recordings import RecordingFile
from margent._tasks.base import Arguments
from margent._tasks.saved import layout_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

States = list[list[Any]]


class Segmentation:
    """A file that is read whole, for a saved model or for one that is still to be fitted."""

    def __init__(
        self, path: str, options: ReadingOptions, model: str | None, known: str | None
    ) -> None:
        """Read the file. ``known`` is the column that names the state of some rows."""
        self._model, layout, kinds = None, None, [Kind.TOKENS, Kind.RECORDING]
        if model is not None:
            self._model = loaded = margent.load(model)
            if not isinstance(loaded, margent.ChainClustering):
                raise ValueError(f"{model}: the model was trained with labels; use margent tag")
            layout = layout_of(model, loaded._model, loaded._layout, states=True)
            kinds = [layout.kind]
        options = dataclasses.replace(options, label=known)
        self.file = file = open_sequences(path, options, kinds, layout, labelled=False)
        self._blocks = list(file.blocks())
        if not file.width:
            raise ValueError(f"{file.name}: the file is empty")
        if known is not None and not isinstance(file, RecordingFile):
            raise ValueError(f"{file.name} has tokens, and --known is for a recording")
        self._known = None if known is None else file.column("--known", known)
        self.X = [x for block in self._blocks if block.sequences for x in file.inputs(block)]

    def summary(self) -> str:
        """Describe what was read."""
        file, lengths = self.file, [len(x) for x in self.X]
        if isinstance(file, RecordingFile):
            return file.summary(lengths)
        names = ", ".join(map(file.column_name, file.selection.inputs))
        return f"Read {sum(lengths):,} tokens in {len(lengths):,} sequence(s).\nUsing: {names}."

    def find(self, arguments: Arguments) -> tuple[margent.ChainClustering, States]:
        """Return the saved model, or else one fitted with these arguments, and its states."""
        if self._model is not None:
            return self._model, self._model.predict(self.X)
        file, known = self.file, None
        if self._known is not None:
            known = file.labels(self._blocks[0], self._known, partial=False)
            if not any(map(any, known)):
                name = file.column_name(self._known)
                raise ValueError(f"{file.name}: column {name!r} names no state")
        features: Any = "text" if file.kind is Kind.TOKENS else None
        model = margent.ChainClustering(**arguments, features=features)
        try:
            states = model.fit_predict(self.X, known=known)
        except SampleError as error:
            if error.argument != "known":
                raise
            start = sum(map(len, self.X[: error.place.sample]))
            place = file.place_of(self._blocks[0], start, error.place.item or 0)
            raise ValueError(f"{place}: {error.reason}") from None
        model._layout = dataclasses.replace(file.layout, label=None).store()
        return model, states

    def text(self, states: States) -> str:
        """Return the file's text with a state for each item."""
        file, rest = self.file, map(str, itertools.chain.from_iterable(states))
        parts = (file.with_states(x, itertools.islice(rest, len(x.places))) for x in self._blocks)
        return "".join(map(file.text, parts))

    def picture(self, figure: Figure, states: States, path: str) -> bytes:
        """Draw the sequences end to end, with a line between them if they are few."""
        from margent.plots import segmentation

        file, count = self.file, sum(map(len, states))
        values, names = (
            file.matrix() if isinstance(file, RecordingFile) else (np.empty((count, 0)), [])
        )
        figure.set_size_inches(12, 3.2 + 0.45 * min(len(names), 12))
        ax = segmentation(values, np.concatenate(states), names=names, ax=figure.subplots())
        for end in np.cumsum([len(row) for row in states[:-1]]) if len(states) <= 30 else []:
            ax.axvline(end - 0.5, color="white", linewidth=2)
        picture = io.BytesIO()
        figure.savefig(picture, format=path.rpartition(".")[2].lower(), dpi=120)
        return picture.getvalue()


def new_figure(path: str) -> Figure:
    """Create an empty figure, or raise before any work is done if it could not be saved."""
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise ValueError(
            "--plot needs Matplotlib; install it with: pip install matplotlib"
        ) from None
    if os.path.splitext(path)[1].lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"{path}: the picture's name must end in .png, .svg or .pdf")
    return Figure(layout="constrained")


def states_summary(states: States, model: margent.ChainClustering) -> str:
    n_states = model.n_states_
    what = "the shape of a stretch" if model.kind_ == "shape" else "single positions"
    details = f"s, told apart by {what} (kind {model.kind_}, method {model.method_})"
    lengths = collections.defaultdict(list)
    for state, run in itertools.chain.from_iterable(map(itertools.groupby, states)):
        lengths[state].append(sum(1 for _ in run))
    lines, total = [], sum(map(len, states))
    for state in model.classes_.tolist():
        runs = lengths[state]
        share, median = sum(runs) / total, f" of about {np.median(runs):,.0f}" if runs else ""
        lines.append(f"  state {state}: {share:6.1%} of positions, in {len(runs):,} run(s){median}")
    return f"{n_states} state{details if n_states > 1 else ''}:\n" + "\n".join(lines)
