"""``margent train``"""

from typing import Any

import click

from margent._cli.job import Job, training_options


def _cost(_context: click.Context, _option: click.Parameter, text: str | None) -> Any:
    if text is None or text.lower() in ("none", "hamming"):
        return "hamming" if text and text.lower() == "hamming" else None
    try:
        return float(text)
    except ValueError:
        raise click.BadParameter(f"expected none, hamming or a number; got {text!r}") from None


@click.command()
@training_options
@click.option("--beta", default=1.0, show_default=True, help="The inverse temperature, up to inf.")
@click.option("--cost", callback=_cost, help="Of a wrong label: none (default), hamming, a number.")
@click.option("--l2", default=1.0, show_default=True, help="The squared penalty.")
@click.option("--warm-start", metavar="MODEL", help="Start from the weights of this model.")
def train(warm_start: str | None, **options: Any) -> None:
    """Train a tagger on the labelled FILE.

    By default it is a CRF with built-in features for text, which take the first column as the
    word. For a structured SVM, give --beta inf --cost hamming.
    """
    job = Job(options)
    from margent._estimators.chain import ChainTagger
    from margent._formats.file_tagger import FileTagger

    tagger = ChainTagger(warm_start=bool(warm_start), **options)
    if warm_start:
        tagger._model = FileTagger.open(warm_start).model
    job.finish(tagger.fit(job.X, job.y, job.weights))
