"""``margent convert``"""

import click

from margent._cli.shared import announce_compiling, check_paths


@click.command()
@click.argument("source")
@click.argument("target")
def convert(source: str, target: str) -> None:
    """Copy the model SOURCE to TARGET, which is in CRFsuite's format if it ends in .crfsuite.

    SOURCE may be in either format. A model that CRFsuite's cannot hold is refused, with the reason.
    """
    from margent._tasks.saved import copy_tagger

    check_paths([source], [target])
    announce_compiling()
    copy_tagger(source, target)
