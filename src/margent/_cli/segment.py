"""``margent segment``"""

import os
import sys
from typing import Any

import click

from margent._cli import flags
from margent._cli.flags import GENERAL, MODEL, TABLES, flag
from margent._cli.shared import announce_compiling, check_paths, refuse, say, task_for, write
from margent._formats.options import ReadingOptions

_METHODS = ["auto", "ratio", "sdp", "alternating", "relabel"]


def _count(text: str) -> int | str:
    if text.strip().lower() == "auto":
        return "auto"
    if not text.strip().removeprefix("+").isdecimal() or int(text) < 1:
        raise ValueError(f"expected a whole number from 1, or auto; got {text!r}")
    return int(text)


@click.command(cls=flags.Command)
@click.argument("file")
@flag(
    GENERAL,
    "-k",
    "--states",
    "n_states",
    type=_count,
    metavar="N|auto",
    help="How many states to find.",
)
@flag(GENERAL, "--save", metavar="MODEL", help="Keep the model in this file.")
@flag(GENERAL, "--model", metavar="MODEL", help="Use a saved model, and fit none.")
@flag(GENERAL, "--plot", metavar="FILE", help="Draw the result, as PNG, SVG or PDF.")
@flag(GENERAL, "--runs", metavar="FILE", help="Write a CSV file with a row for each run.")
@flags.reading
@flag(TABLES, "--known", metavar="COLUMN", help="The column that names the state of some rows.")
@flag(
    MODEL,
    "--kind",
    type=click.Choice(["auto", "level", "shape"]),
    default="auto",
    show_default=True,
    help="Whether single positions show the states, or a stretch's shape.",
)
@flag(
    MODEL,
    "--min-duration",
    default=1,
    type=click.IntRange(1),
    metavar="N",
    help="The fewest rows in a run.",
)
@flag(
    MODEL,
    "--time-scale",
    type=click.IntRange(1),
    metavar="N",
    help="About how many rows it takes to show a state.",
)
@flag(MODEL, "--method", type=click.Choice(_METHODS), default="auto", show_default=True)
@flag(MODEL, "--window", default=1, help="For the margin methods, the positions that each sees.")
@flag(MODEL, "--l2", type=float, help="The squared penalty.")
@flag(MODEL, "--seed", "random_state", default=0, show_default=True)
def segment(
    file: str,
    save: str | None,
    model: str | None,
    plot: str | None,
    runs: str | None,
    known: str | None,
    reading: ReadingOptions,
    **arguments: Any,
) -> None:  # fmt: skip
    """Find hidden states in FILE without labels, and write it back with a state column.

    FILE is a table of measurements, or has tokens. Of a recording every numeric column is used,
    except clocks, ids and answers; of tokens, the word. Columns go by name, or by
    number from 0.
    """
    from margent._storage.disk import replace
    from margent._tasks.runs import runs_text
    from margent._tasks.states import Segmentation, new_figure, states_summary

    if model:
        refuse([*arguments, "known", "save"], "--model")
    elif not arguments["n_states"]:
        raise click.UsageError(
            "give the number of states with --states, or auto; or a saved --model"
        )
    outputs = [path for path in (save, plot, runs) if path]
    check_paths([file, model], outputs)
    if len(set(map(os.path.realpath, outputs))) < len(outputs):
        raise click.UsageError("--save, --plot and --runs must name different files")
    if (save or "").lower().endswith(".crfsuite"):
        raise ValueError(f"{save}: a .crfsuite file can hold only a sequence tagger")
    figure = new_figure(plot) if plot else None
    announce_compiling()

    data = Segmentation(file, reading, model, known)
    task_for(data.file)
    say(data.summary())
    verbose = arguments["method"] in ("sdp", "alternating") or sys.stderr.isatty()
    fitted, states = data.find({**arguments, "verbose": verbose})
    if save:
        fitted.save(save)
    if plot and figure is not None:
        replace(plot, [data.picture(figure, states, plot)])
    if runs:
        replace(runs, [runs_text(states, data.file).encode()])
    say(states_summary(states, fitted))
    write(data.text(states))
