"""``margent tune``"""

from typing import Any

import click

from margent._cli.flags import MODEL, Command, flag
from margent._cli.shared import given, write
from margent._cli.training import start_training, training_flags


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise ValueError(f"expected numbers, as in 1,3,9; got {text!r}") from None


@click.command(cls=Command)
@flag(MODEL, "--betas", type=_numbers, metavar="LIST", help="To try, as in 1,3,inf.")
@flag(MODEL, "--cost-scales", type=_numbers, metavar="LIST", help="Costs of a wrong label.")
@flag(MODEL, "--l2s", type=_numbers, metavar="LIST", help="Squared penalties.")
@flag(MODEL, "--folds", "cv", type=int, help="For cross-validation, if there is no --dev.")
@flag(MODEL, "--scoring", type=click.Choice(["accuracy", "entity_f1"]),
      help="By default entity_f1 if the labels are entity tags.")  # fmt: skip
@training_flags
def tune(scoring: str | None, **options: Any) -> None:
    """Choose beta, the cost and l2 on held-out data, and train on each FILE with the best.

    Settings are scored on --dev, or else by three-fold cross-validation.
    """
    grid = given({name: options.pop(name) for name in ("betas", "cost_scales", "l2s", "cv")})
    if options["dev"] and "cv" in grid:
        raise click.UsageError("give --dev or --folds, not both")
    training = start_training(**options)
    tagger, scoring, results, best = training.tune(grid, scoring)
    write(training.finish(tagger))

    columns = [results[key] for key in ("beta", "cost_scale", "l2", "mean_test_score")]
    write(f"{'beta':>8}{'cost':>8}{'l2':>10}{scoring:>12}\n")
    for beta, scale, l2, score in zip(*columns, strict=True):
        write(f"{beta:8g}{scale:8g}{l2:10.4g}{100 * score:12.2f}\n")
    beta, cost, l2 = (best[key] for key in ("beta", "cost", "l2"))
    write(f"best: --beta {beta:g} --cost {cost or 'none'} --l2 {l2:g}\n")
