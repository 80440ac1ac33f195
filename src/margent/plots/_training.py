"""Pictures of training and tuning."""

from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from margent._native.types import Floats
from margent.plots._canvas import axes, result
from margent.plots._needs import HasCVResults, HasHistory

_MAX_MARKERS = 60


def convergence(model: HasHistory, *, ax: Axes | None = None) -> Axes:
    """Draw the objective and its lower bound after each pass, and on a second axis their gap.

    The dual solver measures the objective only near the end. Before that, dashed lines show
    its running estimate.

    Parameters
    ----------
    model : estimator
        One that was fitted to labels, and so has ``history_``.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    history = result(model, "history_", "supervised estimator")
    if not history:
        raise ValueError("the model has no history: it was imported, or began at its optimum")
    passes, objective, bound, gap, guess = (
        np.array([record[key] for record in history], float)
        for key in ("iteration", "objective", "lower_bound", "duality_gap", "estimated_gap")
    )
    ax, marker = axes(ax, (7, 4)), "o" if np.isfinite(objective).sum() <= _MAX_MARKERS else ""

    def draw(on: Axes, exact: Floats, estimated: Floats, colour: str, name: str) -> None:
        known = np.isfinite(exact)
        if not known.all() and np.isfinite(estimated).any():
            on.plot(passes, np.where(known, exact, estimated), "--", color=colour, linewidth=1)
            on.plot([], [], "--o", color=colour, markersize=4, linewidth=1, label=name)
            on.plot(passes[known], exact[known], "o", color=colour, markersize=4)
        else:
            on.plot(passes[known], exact[known], color=colour, marker=marker, ms=4, label=name)

    draw(ax, objective, bound / np.where(guess < 1, 1 - guess, np.nan), "C0", "primal")
    if np.isfinite(bound).any():
        ax.plot(passes, bound, color="C1", label="dual")
        ax.set_ylim(0, 2 * np.nanmin(np.append(objective, np.inf)).clip(1e-9, 1e300))
    lines = ax.get_legend_handles_labels()[0]
    if (np.fmax(gap, guess) > 0).any():
        right = ax.twinx()
        name = "relative gap" if np.isfinite(bound).any() else "gap of the convex bound"
        draw(
            right, np.where(gap > 0, gap, np.nan), np.where(guess > 0, guess, np.nan), "0.4", "gap"
        )
        right.set(yscale="log", ylabel=name)
        lines += right.get_legend_handles_labels()[0]
    ax.set(xlabel="pass", ylabel="objective")
    cast(MaxNLocator, ax.xaxis.get_major_locator()).set_params(integer=True)
    ax.legend(handles=lines, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
    return ax


def error_by_beta(model: HasCVResults, *, ax: Axes | None = None) -> Axes:
    """Draw the held-out error, which is 1 minus the score, at the best ``l2`` for each ``beta``.

    Each cost scale has a line, with bars for the standard deviation over the folds. The CRF has no
    cost, so ``beta`` does not matter to it and its line is level.

    Parameters
    ----------
    model : ChainTaggerCV
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    results = result(model, "cv_results_", "ChainTaggerCV")
    betas, scales, scores, spreads = (
        np.array(results[key])
        for key in ("beta", "cost_scale", "mean_test_score", "std_test_score")
    )
    ax, ticks = axes(ax, (6, 3.6)), np.unique(betas[scales > 0])
    for scale in np.unique(scales):
        rows = np.flatnonzero(scales == scale)
        rows = rows[np.argsort(-scores[rows], kind="stable")]
        best = rows[np.unique(betas[rows], return_index=True)[1]]
        errors = 100 * (1 - scores[best])
        if scale:
            xs, bars = np.searchsorted(ticks, betas[best]), 100 * spreads[best]
            ax.errorbar(xs, errors, bars, marker="o", capsize=3, label=f"cost scale {scale:g}")
        else:
            ax.axhline(errors.min(), color="0.4", linestyle="--", label="CRF (no cost)")
    ax.set_xticks(range(len(ticks)), [f"{beta:g}" for beta in ticks])
    ax.set(xlabel="beta", ylabel="held-out error, %")
    ax.legend(frameon=False)
    return ax
