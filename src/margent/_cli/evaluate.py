"""``margent eval``"""

import click

from margent._cli import flags
from margent._cli.flags import COLUMNS, GENERAL, TEXTS, flag
from margent._cli.shared import announce_compiling, check_paths, refuse, task_for, write
from margent._formats.options import Kind, ReadingOptions

_SCHEMES = ["bio", "iob2", "bioes", "iobes", "bilou", "bmes", "ioe2"]


@click.command("eval", cls=flags.Command)
@click.argument("paths", nargs=-1, metavar="[MODEL] [FILE]")
@flag(GENERAL, "--json", "as_json", is_flag=True, help="Write the scores as JSON, from 0 to 1.")
@flags.reading
@flags.labels
@flag(COLUMNS, "--scheme", type=click.Choice(_SCHEMES, case_sensitive=False),
      help="Count only the entities whose tags keep to this scheme.")  # fmt: skip
@flags.encoder_folder
@flags.threshold
@flag(TEXTS, "--predicted", metavar="PATH", help="Score the spans in this file, and no MODEL.")
@flag(TEXTS, "--errors", is_flag=True, help="List each error in its context.")
def evaluate(
    paths: tuple[str, ...],
    as_json: bool,
    reading: ReadingOptions,
    scheme: str | None,
    threshold: float | None,
    pretrained: str | None,
    predicted: str | None,
    errors: bool,
) -> None:
    """Score MODEL on the labelled FILE, or score a FILE that is already tagged.

    A tagged file ends each line with the true and the predicted label, as `margent tag` writes
    them. Entities are scored as conlleval scores them, and a model of raw text by its exact
    spans. FILE defaults to standard input.
    """
    from margent._formats.detect import open_sequences, open_texts
    from margent._formats.json_records import json_line
    from margent._models.files import is_model
    from margent._tasks import texts
    from margent._tasks.base import silently
    from margent._tasks.report import report_text
    from margent._tasks.saved import SavedModel
    from margent._tasks.tagged import score_tagged

    if len(paths) > 2:
        raise click.UsageError(f"expected at most MODEL and FILE; got {len(paths)} paths")
    check_paths([*paths, predicted])
    if predicted is not None:
        if len(paths) > 1:
            raise click.UsageError("--predicted takes the place of MODEL; give only the true FILE")
        refuse(["threshold", "pretrained"], "--predicted")
        task_for(true := open_texts((*paths, "-")[0], reading, labelled=True))
        data = texts.read(true, [], silently)
        spans = texts.predictions_in(open_texts(predicted, reading, labelled=True), data)
        report = texts.compare(data, spans, errors=errors)
    elif len(paths) == 2 or (paths and is_model(paths[0])):
        announce_compiling()
        saved = SavedModel.open(paths[0]).with_encoder(pretrained).with_threshold(threshold)
        task = task_for(file := saved.open_file((*paths, "-")[1], reading, labelled=True))
        data = task.read(file, [], silently)
        if errors:
            report = texts.compare(data, texts.predictions(saved, data), errors=True)
        else:
            report = task.score(saved, data, scheme)
    else:
        refuse(["partial", "pretrained"], "a tagged file, and needs a MODEL")
        kinds = [Kind.TOKENS, Kind.RECORDING]
        task_for(tagged := open_sequences((*paths, "-")[0], reading, kinds, labelled=True))
        report = score_tagged(tagged, scheme)
    write(json_line(report, indent=2) if as_json else report_text(report))
