"""Pictures of models and their results. They need Matplotlib, which the ``plot`` extra installs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

try:
    import matplotlib as mpl
    from matplotlib.patches import Patch
except ImportError:
    raise ImportError("plots need Matplotlib; install it with: pip install matplotlib") from None

__all__ = ["segmentation"]

_MOST_TRACES = 12


def segmentation(
    series: Any, states: Any, *, names: Sequence[str] | None = None, ax: Any = None
) -> Any:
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
    if np.ndim(states) != 1 or values.ndim != 2 or len(values) != len(states) or not len(values):
        raise ValueError(
            "expected one sequence of shape (length, n_columns) and a state for each position; "
            f"got shapes {values.shape} and {np.shape(states)}"
        )
    labels = list(getattr(series, "columns", range(values.shape[1])) if names is None else names)
    distinct, numbers = np.unique(states, return_inverse=True)
    colours, count = _colours(len(distinct)), min(values.shape[1], _MOST_TRACES)
    ax = _axes(ax, (10, 1.5 + 0.6 * count))
    extent = (-0.5, len(values) - 0.5, max(count, 1) - 0.5, -0.5)
    ax.imshow(colours[numbers][None], aspect="auto", extent=extent, interpolation="nearest")
    for j, column in enumerate(values.T[:count]):
        if np.isfinite(column).any():
            low, high = np.nanquantile(column, [0.001, 0.999])
            heights = (column.clip(low, high) - (low + high) / 2) / (high - low or 1.0)
            ax.plot(j - 0.85 * heights, color="0.1", linewidth=0.7)
    ax.set_yticks(range(count), [_literal(name) for name in labels[:count]])
    ax.set_xlabel("position")
    patches = [Patch(color=c, label=_literal(s)) for c, s in zip(colours, distinct, strict=True)]
    ax.legend(
        handles=patches,
        title="state",
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        ncols=1 + len(patches) // 13,
    )
    return ax


def _axes(ax: Any, size: tuple[float, float]) -> Any:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=size, layout="constrained")[1]


def _colours(count: int) -> Any:
    """Pale enough to draw on."""
    name = "tab10" if count <= 10 else "tab20" if count <= 20 else "turbo"
    places = np.arange(count) if count <= 20 else np.linspace(0, 1, count)
    return 0.45 + 0.55 * mpl.colormaps[name](places)[:, :3]


def _literal(name: Any) -> str:
    """Matplotlib would read text between dollar signs as a formula."""
    return str(name).replace("$", r"\$")
