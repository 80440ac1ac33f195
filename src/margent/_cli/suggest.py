"""``margent suggest``"""

import click

from margent._cli import flags
from margent._cli.shared import announce_compiling, check_paths, say, task_for, write
from margent._formats.options import Kind, ReadingOptions


@click.command(cls=flags.Command)
@click.argument("model")
@click.argument("file", default="-")
@click.option("--budget", type=click.IntRange(1), default=2000, show_default=True,
              help="The most tokens to choose.")  # fmt: skip
@flags.reading
@flags.encoder_folder
def suggest(
    model: str, file: str, budget: int, reading: ReadingOptions, pretrained: str | None
) -> None:
    """Choose what to label next from FILE, or standard input.

    The sequences or texts that MODEL would learn most from are written as `margent tag` writes
    them, with its guesses to correct, and the most useful first. Near duplicates are left out.
    A model of words also takes raw text, and writes columns.
    """
    from margent._formats.detect import open_data
    from margent._tasks.registry import TASKS
    from margent._tasks.saved import SavedModel

    check_paths([model, file])
    announce_compiling()
    saved = SavedModel.open(model).with_encoder(pretrained)
    kinds = {saved.kind, Kind.TEXTS} if saved.kind is Kind.TOKENS else {saved.kind}
    task_for(data := open_data(file, reading, kinds, saved.layout, labelled=False))
    text, n_chosen, count = TASKS[saved.kind].suggest(saved, data, budget)
    write(text)
    reason = "" if n_chosen else " Each is labelled already, or is longer than the budget."
    say(f"Chose {n_chosen:,} of {count:,}.{reason}")
