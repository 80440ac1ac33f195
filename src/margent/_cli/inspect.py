"""``margent inspect``"""

from typing import Any

import click

from margent._cli.shared import announce_compiling, write


@click.command()
@click.argument("model")
@click.option(
    "--top", default=5, show_default=True, type=click.IntRange(0), help="Weights to list."
)
@click.option("--json", "as_json", is_flag=True, help="Write the same facts as JSON.")
def inspect(model: str, top: int, as_json: bool) -> None:
    """Show how MODEL was trained, and its largest weights for each label.

    For a model from segment these are each state's largest means, and the likeliest transitions.
    """
    from margent._formats.json_records import json_line
    from margent._models.summary import summarise

    announce_compiling()
    summary = summarise(model, top)
    write(json_line(summary, indent=2) if as_json else _text(summary))


def _text(summary: dict[str, Any]) -> str:
    lines = [
        f"{summary['estimator']} with {summary['n_features']:,} features and "
        f"{summary['n_weights']:,} non-zero weights",
        f"labels ({len(summary['labels'])}): {' '.join(map(_escaped, summary['labels']))}",
        f"features: {', '.join(summary['features'])}",
        "options: " + ", ".join(f"{name}={value}" for name, value in summary["params"].items()),
        "result: " + ", ".join(f"{name}={value}" for name, value in summary["results"].items()),
    ]
    for title, weights in [("transitions", summary["transitions"]), *summary["weights"].items()]:
        if weights:
            lines += ["", _escaped(title)]
            lines += [f"  {weight:9.4f}  {_escaped(name)}" for name, weight in weights]
    return "\n".join([*lines, ""])


def _escaped(name: str) -> str:
    """Escape control characters, which a name from the data may hold."""
    return name if name.isprintable() else repr(name)
