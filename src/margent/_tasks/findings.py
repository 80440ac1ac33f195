"""The doubts of ``margent audit`` and the errors of ``margent eval``, in their context."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

from margent._data.spans import Span
from margent._formats.sequences import Sample

if TYPE_CHECKING:
    from margent._training.audit import Doubt

Finding: TypeAlias = dict[str, Any]
_WORDS, _CHARACTERS = 6, 40  # Of context on each side.


def finding_of(doubt: Doubt, sample: Sample) -> Finding:
    """Convert a doubt to the record that ``--json`` writes."""
    sides = {"given": doubt.given, "suggested": doubt.suggested}
    place, quoted = sample.place(doubt.start), _quoted(sample, doubt.start, doubt.stop, sides)
    return {"place": place, "margin": doubt.margin, **quoted}


def error_of(error: dict[str, Any], sample: Sample) -> Finding:
    """Convert one of `margent.metrics.span_errors` to the record that ``--json`` writes."""
    sides = {name: [error[name]] if error[name] else [] for name in ("true", "predicted")}
    spans = sides["true"] + sides["predicted"]
    start, stop = min(span.start for span in spans), max(span.stop for span in spans)
    return {
        "place": sample.place(start),
        "kind": error["kind"],
        **_quoted(sample, start, stop, sides),
    }


def _quoted(sample: Sample, start: int, stop: int, sides: dict[str, list[Span]]) -> Finding:
    """Quote a range of the sample with its context, and each side's spans with their texts."""
    inputs, reach = sample.inputs, _CHARACTERS if isinstance(sample.inputs, str) else _WORDS

    def quote(start: int, stop: int) -> str:
        part = slice(max(start, 0), stop)
        if isinstance(inputs, str):
            return inputs[part]
        if isinstance(next(iter(inputs)), tuple):
            return " ".join(token[0] for token in inputs[part])
        return " ".join(map(str, sample.labels[part]))  # Attributes and rows have no word to show.

    return {
        "before": quote(start - reach, start),
        "text": quote(start, stop),
        "after": quote(stop, stop + reach),
    } | {
        name: [{"label": x, "start": a, "stop": b, "text": quote(a, b)} for x, a, b, _ in spans]
        for name, spans in sides.items()
    }


def finding_text(finding: Finding) -> str:
    def listed(spans: list[Finding]) -> str:
        whole = len(spans) == 1 and spans[0]["text"] == finding["text"]
        names = (f"{x['label']}" if whole else f'{x["label"]} "{x["text"]}"' for x in spans)
        return " and ".join(names) or "no entity"

    sides = ("given", "suggested") if "margin" in finding else ("true", "predicted")
    change = " -> ".join(listed(finding[side]) for side in sides)
    margin = f" (margin {finding['margin']:.1f})" if "margin" in finding else ""
    context = "{before} [[{text}]] {after}".format(**finding)
    # One line each, and nothing in the user's text that a terminal would act on.
    change, context = (
        " ".join("".join(c if c.isprintable() else " " for c in text).split())
        for text in (change, context)
    )
    return f"{finding['place']}: {change}{margin}\n    {context}\n"
