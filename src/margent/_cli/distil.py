"""``margent distil``"""

import click

from margent._cli import flags
from margent._cli.shared import announce_compiling, check_paths, say, task_for
from margent._formats.options import Kind, ReadingOptions


@click.command(cls=flags.Command)
@click.argument("model")
@click.argument("raw")
@click.option("-o", "--output", required=True, metavar="SMALL", help="The model file to write.")
@flags.reading
@flags.encoder_folder
def distil(
    model: str, raw: str, output: str, reading: ReadingOptions, pretrained: str | None
) -> None:
    """Train a fast tagger on the labels that MODEL gives to the file RAW.

    It has the features of MODEL without its pretrained encoder. A model of words also takes raw
    text. It takes some tens of thousands of tokens to gain much.
    """
    import margent
    from margent._formats.detect import open_data
    from margent._tasks.features import unlabelled_samples
    from margent._tasks.saved import SavedModel

    check_paths([model, raw], [output])
    announce_compiling()
    saved = SavedModel.open(model)
    kinds = {saved.kind, Kind.TEXTS} if saved.kind is Kind.TOKENS else {saved.kind}
    task_for(file := open_data(raw, reading, kinds, saved.layout, labelled=False))
    samples = unlabelled_samples(saved, file)
    say(f"Labelling {len(samples):,} samples from {file.name}, read as {file.title}.")
    margent.distil(margent.load(model, pretrained=pretrained), samples).save(output)
    say(f"Saved {output}.")
