"""``margent tag``"""

import click

from margent._cli.shared import announce_compiling, reading_options, write


@click.command()
@click.argument("model")
@click.argument("file", default="-")
@reading_options
def tag(model: str, file: str, encoding: str | None, format: str) -> None:
    """Label FILE, or standard input, with MODEL.

    The input may have its true labels or not. It is written back in UTF-8 with the prediction as
    a new last column; in CoNLL-U the prediction takes the label's field.
    """
    from margent._formats.file_tagger import FileTagger
    from margent._formats.table import Table

    announce_compiling()
    for text in FileTagger.open(model).tagged(Table(file, encoding, format)):
        write(text)
