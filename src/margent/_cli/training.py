"""The flags that ``train`` and ``tune`` share, and the start of both."""

import dataclasses
from typing import TYPE_CHECKING, Any

import click

from margent._cli import flags
from margent._cli.flags import COLUMNS, GENERAL, MODEL, SOLVER, WORDS, flag
from margent._cli.shared import announce_compiling, check_paths, given, refuse, say, task_for
from margent._formats.options import AUTO, Kind, ReadingOptions
from margent._tasks.options import FeatureOptions

if TYPE_CHECKING:
    from margent._tasks.training import TrainingFiles


def _prior(text: str) -> dict[str, float]:
    label, _, share = text.rpartition("=")
    try:
        if label:
            return {label: float(share)}
    except ValueError:
        pass
    raise ValueError(f"expected a label and its share, as in O=0.85; got {text!r}")


training_flags = flags.together(
    click.argument("files", nargs=-1, required=True, metavar="FILE..."),
    flag(GENERAL, "-o", "--output", required=True, metavar="MODEL", help="The file to write."),
    flag(GENERAL, "--dev", metavar="FILE", help="Held-out data to score the model on."),
    flag(GENERAL, "-q", "--quiet", is_flag=True, help="Show no progress."),
    flag(WORDS, "--template", metavar="FILE", help="CRF++ templates, for the text features."),
    flag(WORDS, "--characters", is_flag=True, help="Add features for single characters."),
    flag(WORDS, "--terms", multiple=True, metavar="FILE",
         help="Known terms, one on each line. Repeat it for each list."),
    flag(WORDS, "--unlabelled", multiple=True, metavar="FILE",
         help="Tokens or plain text, to learn word vectors from. It can be repeated."),
    flag(WORDS, "--unlabelled-format", type=flags.formats, default=AUTO,
         help="Its format, if it is not detected."),
    flags.encoder,
    flag(WORDS, "--min-count", type=int,
         help="Drop rarer attributes.  [default: 2 for the built-in features]"),
    flags.gathered("features", FeatureOptions),
    flags.reading,
    flags.labels,
    flags.constraints,
    flag(COLUMNS, "--class-prior", type=_prior, metavar="LABEL=SHARE",
         help="The share of all tokens for a label that is never marked."),
    flag(COLUMNS, "--hidden-states", default=1, show_default=True, help="States per label."),
    flag(MODEL, "--l1", default=0.0, show_default=True, help="The absolute penalty."),
    flag(MODEL, "--support", type=click.Choice(["auto", "observed", "all"]), default="auto",
         help="Which attribute-label pairs get weights.  [default: observed]"),
    flag(MODEL, "--intercept/--no-intercept", "fit_intercept", default=None,
         help="Bias, start and end weights.  [default: on, but off for CRFsuite data]"),
    flag(SOLVER, "--solver", type=click.Choice(["auto", "dual", "lbfgs"]), default="auto"),
    flag(SOLVER, "--tol", default=1e-3, show_default=True, help="The relative gap to stop at."),
    flag(SOLVER, "--max-iter", type=int, help="The most passes over the data."),
    flag(SOLVER, "--jobs", "n_jobs", type=int, help="Threads; -1 is every core."),
    flag(SOLVER, "--seed", "random_state", default=0, show_default=True),
)  # fmt: skip


def start_training(
    files: tuple[str, ...],
    output: str,
    dev: str | None,
    quiet: bool,
    reading: ReadingOptions,
    features: FeatureOptions,
    **arguments: Any,
) -> "TrainingFiles":
    """Open the files, of which the first decides between tokens, raw text or recordings."""
    from margent._formats.detect import open_data
    from margent._tasks.base import silently
    from margent._tasks.training import TrainingFiles

    check_paths([*files, dev, *features.paths()], [output])
    if not features.unlabelled:
        refuse(["unlabelled_format"], "no --unlabelled")
    if not quiet:
        announce_compiling()
    reading = dataclasses.replace(reading, by_position=bool(features.template))
    kinds = [Kind.TOKENS, Kind.TEXTS] if features.template else list(Kind)
    task_for(first := open_data(files[0], reading, kinds, labelled=True))
    # Options left out keep the tagger's defaults, which differ between raw text and tokens.
    arguments = given(arguments) | {"verbose": not quiet}
    return TrainingFiles(first, files, dev, output, features, arguments, silently if quiet else say)
