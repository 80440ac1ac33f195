"""What the commands that train a tagger share: their options, input files and output."""

import contextlib
import time
from collections.abc import Callable
from typing import Any

import click

from margent._cli.shared import (
    F,
    announce_compiling,
    check_outputs,
    column_of,
    constraints_option,
    partial_option,
    reading_options,
    say,
    write,
)


def _prior(_context: click.Context, _option: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    label, _, share = text.rpartition("=")
    with contextlib.suppress(ValueError):
        if label:
            return {label: float(share)}
    raise click.BadParameter(f"expected a label and its share, as in O=0.85; got {text!r}")


def training_options(command: F) -> F:
    """The arguments of every command that trains a tagger."""
    options: list[Callable[[F], F]] = [
        click.argument("file"),
        click.option("-o", "--output", required=True, metavar="MODEL", help="The file to write."),
        click.option("--template", metavar="FILE", help="CRF++ templates, for the text features."),
        click.option("--dev", metavar="FILE", help="Held-out data to score the model on."),
        click.option("--columns", metavar="LIST", help="The input columns, as 0,1 or FORM,LEMMA."),
        click.option("--label", metavar="COLUMN", help="The label's column, if not the last."),
        partial_option,
        constraints_option,
        click.option("--class-prior", callback=_prior, metavar="LABEL=SHARE",
                     help="The share of all tokens for a label that is never marked."),
        click.option("--hidden-states", default=1, show_default=True, help="States per label."),
        click.option("--l1", default=0.0, show_default=True, help="The absolute penalty."),
        click.option("--min-count", default=1, show_default=True, help="Drop rarer attributes."),
        click.option("--support", type=click.Choice(["auto", "observed", "all"]), default="auto",
                     help="Which attribute-label pairs get weights.  [default: observed]"),
        click.option("--intercept/--no-intercept", "fit_intercept", default=None,
                     help="Bias, start and end weights.  [default: on, but off for CRFsuite data]"),
        click.option("--solver", type=click.Choice(["auto", "dual", "lbfgs"]), default="auto"),
        click.option("--tol", default=1e-3, show_default=True, help="The relative gap to stop at."),
        click.option("--max-iter", type=int, help="The most passes over the data."),
        click.option("--jobs", "n_jobs", type=int, help="Threads; -1 is every core."),
        click.option("--seed", "random_state", default=0, show_default=True),
        click.option("-q", "--quiet", is_flag=True, help="Show no progress."),
        reading_options,
    ]  # fmt: skip
    for option in reversed(options):
        command = option(command)
    return command


class Job:
    """The files of a training command, all checked before any training starts."""

    def __init__(self, options: dict[str, Any]) -> None:
        """Takes the options about files out of ``options``, leaving the estimator's."""
        from margent._features.template import Template
        from margent._formats.conll import read_labelled
        from margent._formats.layout import Layout
        from margent._formats.table import Table
        from margent._model.files import names_crfsuite

        self._started = time.perf_counter()
        self._output, self._quiet = options.pop("output"), options.pop("quiet")
        file, template, dev = (options.pop(name) for name in ("file", "template", "dev"))
        encoding, format = options.pop("encoding"), options.pop("format")
        columns, label, partial = (options.pop(name) for name in ("columns", "label", "partial"))
        check_outputs([self._output], [file, template, dev])
        if not self._quiet:
            announce_compiling()
        features = Template.from_file(template, encoding=encoding) if template else "text"

        table = Table(file, encoding, format)
        chosen = (columns and [*map(column_of, columns.split(","))], label and column_of(label))
        self.X, self.y, self._layout = read_labelled(
            table, lambda: Layout.choose(table, *chosen), partial
        )
        attributes = table.format == "crfsuite"
        if template and attributes:
            raise ValueError(f"{table.name} is in CRFsuite's format, to which no template applies")
        options.update(features=None if attributes else features, verbose=not self._quiet)
        if options["fit_intercept"] is None:
            options["fit_intercept"] = not attributes
        plain = not (
            options["fit_intercept"] or options["constraints"] or options["hidden_states"] > 1
        )
        if names_crfsuite(self._output) and not (attributes and plain):
            raise ValueError(
                f"{self._output}: a .crfsuite file holds only a model of data in CRFsuite's "
                "format, with no intercepts, constraints or hidden states"
            )
        self.weights = [table.weights.get(n, 1.0) for n in range(len(self.X))]
        self.dev = None
        if dev:
            held_out = Table(dev, encoding, "crfsuite" if attributes else format)
            self.dev = read_labelled(held_out, lambda: self._layout.adapt(held_out), partial)[:2]
        self._say(f"Read {len(self.X):,} sequences with {sum(map(len, self.X)):,} tokens.")

    def finish(self, tagger: Any) -> None:
        """Save the fitted tagger, and score it on the held-out file."""
        from margent._formats.report import report_text, score

        tagger._layout = self._layout._asdict()
        tagger.save(self._output)
        gap = "" if tagger.duality_gap_ is None else f", gap {tagger.duality_gap_:.1e}"
        self._say(
            f"Saved {self._output}: {len(tagger.classes_)} labels, {tagger.n_iter_} passes, "
            f"objective {tagger.objective_:.7g}{gap}, {time.perf_counter() - self._started:.1f} s."
        )
        if self.dev:
            write(report_text(score(self.dev[1], tagger.predict(self.dev[0]))))

    def _say(self, message: str) -> None:
        if not self._quiet:
            say(message)
