"""``margent audit``"""

from typing import Any

import click

from margent._cli import flags
from margent._cli.shared import announce_compiling, check_paths, given, say, task_for, write
from margent._formats.options import ReadingOptions
from margent._tasks.options import FeatureOptions


@click.command(cls=flags.Command)
@click.argument("files", nargs=-1, required=True)
@click.option("--top", type=click.IntRange(1), default=50, show_default=True, help="How many.")
@click.option("--json", "as_json", is_flag=True, help="Write a line of JSON for each.")
@click.option("--folds", "cv", type=click.IntRange(2), default=5, show_default=True)
@click.option("--seed", "random_state", default=0, show_default=True)
@flags.reading
@flags.labels
@flags.constraints
@flags.encoder
def audit(
    files: tuple[str, ...],
    top: int,
    as_json: bool,
    cv: int,
    reading: ReadingOptions,
    pretrained: str | None,
    layers: int | None,
    **settings: Any,
) -> None:
    """List the labels or spans of FILES that are likeliest to be wrong.

    Each is judged by a tagger that was trained on the other folds, with the usual features and to
    a gap of 0.01. The margin is how much higher the suggestion scores than what the file has.
    """
    from margent._formats.detect import open_data
    from margent._formats.json_records import json_line
    from margent._tasks.base import silently
    from margent._tasks.findings import finding_of, finding_text

    check_paths(files)
    announce_compiling()
    task = task_for(first := open_data(files[0], reading, labelled=True))
    data = task.read(first, files[1:], silently).held()
    features, options = FeatureOptions(pretrained=pretrained, layers=layers), given(settings)
    arguments = task.arguments(data, features, {"tol": 0.01, "verbose": False, **options}, silently)
    doubts, samples = task.audit(data, arguments, cv), list(data.samples)
    for doubt in doubts[:top]:
        finding = finding_of(doubt, samples[doubt.sample])
        write(json_line(finding) if as_json else finding_text(finding))
    say(f"The models would change {len(doubts):,} place(s).")
