"""``margent tag``"""

from typing import Literal

import click

from margent._cli import flags
from margent._cli.flags import COLUMNS, GENERAL, TEXTS, flag
from margent._cli.shared import announce_compiling, check_paths, refuse, task_for, write
from margent._formats.options import ReadingOptions
from margent._tasks.options import TagOptions

_COUNT = click.IntRange(1)


@click.command(cls=flags.Command)
@click.argument("model")
@click.argument("file", default="-")
@flag(GENERAL, "--json", "as_json", is_flag=True, help="Write a line of JSON for each sequence.")
@flags.reading
@flags.constraints
@flag(COLUMNS, "--allowed", is_flag=True, help="Keep to the input's labels: A, A|B, or ? for any.")
@flag(COLUMNS, "--confidence", is_flag=True, help="Add token and sequence probabilities.")
@flag(COLUMNS, "--spans", is_flag=True, help="Add the entities, with their probabilities.")
@flag(COLUMNS, "--nbest", type=_COUNT, metavar="N", help="Add the N best labellings.")
@flag(COLUMNS, "--sample", type=_COUNT, metavar="N", help="Add N random labellings.")
@flag(COLUMNS, "--explain", is_flag=True, help="Add each feature's share of the score.")
@flag(COLUMNS, "--seed", type=click.IntRange(0), help="For --sample.")
@flags.encoder_folder
@flags.threshold
@flag(TEXTS, "--html", is_flag=True, help="Write a page with the entities highlighted.")
@flags.gathered("options", TagOptions)
def tag(
    model: str,
    file: str,
    reading: ReadingOptions,
    options: TagOptions,
    constraints: Literal["bio", "bioes"] | None,
    threshold: float | None,
    pretrained: str | None,
) -> None:
    """Label FILE, or standard input, with MODEL.

    The input may have its true labels or not. It is written back in UTF-8 with the prediction as
    a new last column; in CoNLL-U the prediction takes the label's field, and for CRFsuite's
    format only the two labels are written. The options that add something imply --json.

    A model of raw text takes a text on each line, or JSON, a table or a folder of texts. It
    writes a line of JSON for each text, with its spans and its other fields.
    """
    from margent._tasks.saved import SavedModel

    if options.seed is not None and not options.sample:
        raise click.UsageError("--seed has no effect without --sample")
    if options.html:
        refuse(["as_json"], "--html")
    check_paths([model, file])
    announce_compiling()
    saved = SavedModel.open(model, states=not options.explain).with_encoder(pretrained)
    task = task_for(data := saved.open_file(file, reading, labelled=False))
    for text in task.tag(saved.constrained(constraints).with_threshold(threshold), data, options):
        write(text)
