"""``margent train``"""

import os
from typing import Any, Literal

import click

from margent._cli.flags import MODEL, SOLVER, Command, flag
from margent._cli.shared import say, write
from margent._cli.training import start_training, training_flags


def _cost(text: str) -> Literal["hamming"] | float | None:
    if text.lower() in ("none", "hamming"):
        return "hamming" if text.lower() == "hamming" else None
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"expected none, hamming or a number; got {text!r}") from None


@click.command(cls=Command)
@flag(MODEL, "--beta", default=1.0, show_default=True, help="The inverse temperature, up to inf.")
@flag(MODEL, "--cost", type=_cost, metavar="COST",
      help="Of a wrong label: none (default), hamming, a number.")  # fmt: skip
@flag(MODEL, "--l2", type=float, help="The squared penalty, by default 1.")
@training_flags
@flag(SOLVER, "--warm-start", metavar="MODEL", help="Start from the weights of this model.")
@flag(SOLVER, "--resume", is_flag=True, help="Go on from the checkpoint of an interrupted run.")
@flag(SOLVER, "--scheduler", metavar="ADDRESS", help="Train on this Dask cluster, a FILE a shard.")
def train(warm_start: str | None, resume: bool, scheduler: str | None, **options: Any) -> None:
    """Train a tagger on one or more labelled files.

    By default it is a CRF with built-in features for text, which take the first column as the
    word. For a structured SVM, give --beta inf --cost hamming. Ctrl-C or SIGTERM leaves
    MODEL.checkpoint, and the same command with --resume goes on from there.

    A table of measurements is a recording, and gets features of level and shape.

    An export of Prodigy, doccano or Label Studio, or a brat folder, gives a tagger of raw text.
    Its defaults are --cost 3, --tol 0.01, and an --l2 that suits the length of the spans.
    """
    checkpoint = options["output"] + ".checkpoint"
    if resume and not os.path.exists(checkpoint):
        raise ValueError(f"{checkpoint}: there is no checkpoint to resume from")
    training = start_training(**options)

    def keep(unfinished: Any) -> None:
        training.save(unfinished, checkpoint)
        say(f"Kept {checkpoint}. To go on, run the same command with --resume.")

    write(training.finish(training.fit(checkpoint if resume else warm_start, scheduler, keep)))
    if resume:
        os.remove(checkpoint)
