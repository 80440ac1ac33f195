"""Pictures of square tables."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from margent.plots._canvas import axes, literal, result
from margent.plots._needs import HasEquivalence, HasTransitionMatrix, HasTransitionWeights

_MAX_NAMES, _MAX_NUMBERS, _MAX_ITEMS = 60, 12, 2000


def transitions(
    model: HasTransitionWeights | HasTransitionMatrix, *, ax: Axes | None = None
) -> Axes:
    """Draw the weight of each pair of neighbouring labels; or for found states, its probability.

    Parameters
    ----------
    model : ChainTagger, ChainTaggerCV, GraphTagger or ChainClustering
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    if probabilities := hasattr(model, "transition_matrix_"):
        table = result(model, "transition_matrix_", "ChainClustering")
        names: list[Any] = list(range(len(table)))
        style: dict[str, Any] = {"cmap": "Blues", "vmin": 0.0, "vmax": 1.0}
    else:
        table = result(model, "transitions_", "tagger or ChainClustering")
        classes = result(model, "classes_", "tagger")
        block, limit = len(table) // len(classes), np.abs(table).max() or 1.0
        names = [f"{x}/{k}" if block > 1 else x for x in classes for k in range(block)]
        style = {"cmap": "RdBu", "vmin": -limit, "vmax": limit}
    side = float(np.clip(2.5 + 0.25 * len(table), 4.5, 11))
    ax = axes(ax, (side + 1, side))
    image = ax.imshow(table, interpolation="nearest", **style)
    ax.figure.colorbar(image, ax=ax, shrink=0.8, label="probability" if probabilities else "weight")
    if len(table) <= _MAX_NAMES:
        ax.set_xticks(range(len(table)), map(literal, names), rotation=0 if probabilities else 90)
        ax.set_yticks(range(len(table)), map(literal, names))
    for (i, j), value in np.ndenumerate(table) if len(table) <= _MAX_NUMBERS else []:
        colour = "white" if abs(value) > 0.6 * style["vmax"] else "black"
        text = f"{value:.{1 + probabilities}f}" if value else ""
        ax.text(j, i, text, ha="center", va="center", color=colour, fontsize=8)
    ax.set(xlabel="to", ylabel="from")
    return ax


def equivalence(model: HasEquivalence, *, sort: bool = True, ax: Axes | None = None) -> Axes:
    """Draw which pairs of training items share a cluster or a state.

    This is the relaxed matrix ``equivalence_``, whose greys show what rounding had to decide.
    Where that is None, as after any large fit, it is made from ``labels_``.

    Parameters
    ----------
    model : MaxMarginClustering or ChainClustering
        Of more than 2,000 items, evenly spaced ones are drawn.
    sort : bool, default=True
        Group the items by their labels, where ``labels_`` is known.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    matrix, labels = result(model, "equivalence_", "clusterer"), getattr(model, "labels_", None)
    if labels is not None:
        labels = np.concatenate(labels) if isinstance(labels, list) else labels
        labels = labels[:: len(labels) // _MAX_ITEMS + 1]
        matrix = labels[:, None] == labels if matrix is None else matrix
        order = np.argsort(labels, kind="stable") if sort else np.arange(len(labels))
        matrix = matrix[np.ix_(order, order)]
    if matrix is None:
        raise ValueError("a saved ChainClustering has no labels_, so draw this before saving it")
    ax, name = axes(ax, (5.5, 4.5)), "item, by label" if sort and labels is not None else "item"
    image = ax.imshow(matrix, cmap="Greys", vmin=0, vmax=1, interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, shrink=0.8, label="same label")
    ax.set(xlabel=name, ylabel=name)
    return ax
