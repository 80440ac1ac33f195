"""A picture of the choice of the number of states."""

from typing import cast

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from margent.plots._canvas import axes, result
from margent.plots._needs import HasCandidates


def candidates(model: HasCandidates, *, ax: Axes | None = None) -> Axes:
    """Draw each search's best score for each number of states, and mark the number that won.

    The searches have different units, so each line is divided by its own highest score. A search
    that found nothing better than one state is divided by its range, and stays at or below 0.

    Parameters
    ----------
    model : ChainClustering
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    lines: dict[str, dict[int, float]] = {}
    for row in result(model, "candidates_", "ChainClustering"):
        line, k = lines.setdefault(row["search"], {}), row["n_states"]
        line[k] = max(line.get(k, row["score"]), row["score"])
    if not lines:
        raise ValueError("the model has no candidates: a margin method or an older release made it")
    ax = axes(ax, (6, 3.6))
    for search, line in lines.items():
        unit = max(0.0, *line.values()) or -min(line.values()) or 1.0
        counts, width = sorted(line), 2.5 if search == model.method_ else 1.0
        ax.plot(counts, [line[k] / unit for k in counts], "o-", linewidth=width, label=search)
    ax.axvline(model.n_states_, color="0.4", linestyle="--", label="chosen")
    ax.set(xlabel="states", ylabel="score, as a share of the search's best", ylim=(-1.1, 1.1))
    cast(MaxNLocator, ax.xaxis.get_major_locator()).set_params(integer=True)
    ax.legend(frameon=False)
    return ax
