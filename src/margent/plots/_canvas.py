"""What all the pictures share."""

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes

from margent._data.checks import describe


def axes(ax: Axes | None, size: tuple[float, float]) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=size, layout="constrained")[1]


def colours(count: int) -> Any:
    """Return ``count`` RGB colours that are pale enough to draw on."""
    name = "tab10" if count <= 10 else "tab20" if count <= 20 else "turbo"
    positions = np.arange(count) if count <= 20 else np.linspace(0, 1, count)
    return 0.45 + 0.55 * mpl.colormaps[name](positions)[:, :3]


def literal(name: object) -> str:
    """Escape a name, since Matplotlib would read text between dollar signs as a formula."""
    text = str(name)
    return (text if text.isprintable() else repr(text)).replace("$", r"\$")


def result(model: object, name: str, wanted: str) -> Any:
    """Return a fitted attribute, or raise an error that says which models have it."""
    if not hasattr(model, name):
        raise TypeError(f"expected a fitted {wanted}; got {describe(model)}")
    return getattr(model, name)
