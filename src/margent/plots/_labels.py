"""Pictures of one labelled sequence."""

from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from margent._data.types import Sparse
from margent.plots._canvas import axes, colours, literal, result
from margent.plots._needs import SequenceLabeller

_MAX_TRACES, _MAX_WORDS = 12, 80


def confidence(
    model: SequenceLabeller,
    sequence: Iterable[object] | Sparse,
    *,
    tokens: Sequence[object] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a bar for each item of a sequence, as high as its predicted label's probability.

    Parameters
    ----------
    model : ChainTagger, ChainTaggerCV or ChainClustering
    sequence : one sample of ``X``
    tokens : list of str, optional
        What to write under the bars, for up to 80. The default is the words, if the sample has any.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    result(model, "predict_spans", "sequence tagger or ChainClustering")
    [labels], [rows] = model.predict([sequence]), model.predict_proba([sequence])
    if tokens is None and model.features is not None:
        given = cast(Iterable[Sequence[str]], sequence)
        tokens = [token if isinstance(token, str) else token[0] for token in given]
    if not labels or (tokens is not None and len(tokens) != len(labels)):
        raise ValueError(
            f"expected one or more items, and a token for each; the sequence has {len(labels)}"
        )
    classes = list(getattr(model, "classes_", range(rows.shape[1])))
    numbers = np.array([classes.index(label) for label in labels])
    used = np.unique(numbers)
    ax = axes(ax, (float(np.clip(2.5 + 0.3 * len(labels), 5, 16)), 3.5))
    for k, colour in zip(used, colours(len(used)), strict=True):
        positions = np.flatnonzero(numbers == k)
        ax.bar(positions, rows[positions, k], 0.9, color=colour, label=literal(classes[k]))
    if tokens is not None and len(tokens) <= _MAX_WORDS:
        ax.set_xticks(range(len(tokens)), map(literal, tokens), rotation=60, ha="right")
    ax.set(ylabel="probability", ylim=(0, 1), xlim=(-0.6, len(labels) - 0.4))
    _legend(ax, ax.containers[-len(used) :], "label")
    return ax


def segmentation(
    series: ArrayLike,
    states: ArrayLike,
    *,
    names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a sequence's columns, one above another, over a colour for each position's state.

    Parameters
    ----------
    series : array-like of shape (length, n_columns)
        Only the first 12 columns are drawn, each at its own scale. NaN leaves a gap.
    states : array-like of shape (length,)
    names : list of str, optional
        The columns' names, if they are not those of a data frame.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    values = np.asarray(series, np.float64)
    values = values[:, None] if values.ndim == 1 else values
    if (
        np.ndim(states) != 1
        or values.ndim != 2
        or len(values) != np.size(states)
        or not len(values)
    ):
        raise ValueError(
            "expected one sequence of shape (length, n_columns) and a state for each position; "
            f"got shapes {values.shape} and {np.shape(states)}"
        )
    labels = list(getattr(series, "columns", range(values.shape[1])) if names is None else names)
    distinct, numbers = np.unique(states, return_inverse=True)
    shades, count = colours(len(distinct)), min(values.shape[1], _MAX_TRACES)
    ax = axes(ax, (10, 1.5 + 0.6 * count))
    extent = (-0.5, len(values) - 0.5, max(count, 1) - 0.5, -0.5)
    ax.imshow(shades[numbers][None], aspect="auto", extent=extent, interpolation="nearest")
    for j, column in enumerate(values.T[:count]):
        if np.isfinite(column).any():
            low, high = np.nanquantile(column, [0.001, 0.999])
            heights = (column.clip(low, high) - (low + high) / 2) / (high - low or 1.0)
            ax.plot(j - 0.85 * heights, color="0.1", linewidth=0.7)
    ax.set_yticks(range(count), [literal(name) for name in labels[:count]])
    ax.set_xlabel("position")
    patches = [Patch(color=c, label=literal(s)) for c, s in zip(shades, distinct, strict=True)]
    _legend(ax, patches, "state")
    return ax


def _legend(ax: Axes, handles: Sequence[Any], title: str) -> None:
    # The names go in afterwards, since Matplotlib 3.9 drops one that starts with an underscore.
    legend = ax.legend(
        handles,
        [""] * len(handles),
        title=title,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        ncols=1 + len(handles) // 13,
    )
    for text, handle in zip(legend.get_texts(), handles, strict=True):
        text.set_text(handle.get_label())
