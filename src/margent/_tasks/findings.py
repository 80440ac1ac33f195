"""The doubts of ``margent audit``, with their places and context."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

from margent._formats.sequences import Sample

if TYPE_CHECKING:
    from margent._training.audit import Doubt

Finding: TypeAlias = dict[str, Any]
_WORDS, _CHARACTERS = 6, 40  # Of context on each side.


def finding_of(doubt: Doubt, sample: Sample) -> Finding:
    """The doubt as ``--json`` writes it."""
    inputs, reach = sample.inputs, _CHARACTERS if isinstance(sample.inputs, str) else _WORDS

    def quote(start: int, stop: int) -> str:
        part = slice(max(start, 0), stop)
        if isinstance(inputs, str):
            return inputs[part]
        if isinstance(next(iter(inputs)), tuple):
            return " ".join(token[0] for token in inputs[part])
        return " ".join(map(str, sample.labels[part]))  # Attributes and rows have no word to show.

    given, suggested = (
        [{"label": x, "start": a, "stop": b, "text": quote(a, b)} for x, a, b, _ in own]
        for own in (doubt.given, doubt.suggested)
    )
    return {
        "place": sample.place(doubt.start),
        "margin": doubt.margin,
        "before": quote(doubt.start - reach, doubt.start),
        "text": quote(doubt.start, doubt.stop),
        "after": quote(doubt.stop, doubt.stop + reach),
        "given": given,
        "suggested": suggested,
    }


def finding_text(finding: Finding) -> str:
    def listed(spans: list[Finding]) -> str:
        whole = len(spans) == 1 and spans[0]["text"] == finding["text"]
        names = (f"{x['label']}" if whole else f'{x["label"]} "{x["text"]}"' for x in spans)
        return " and ".join(names) or "no entity"

    change = f"{listed(finding['given'])} -> {listed(finding['suggested'])}"
    context = "{before} [[{text}]] {after}".format(**finding)
    # One line each, and nothing in the user's text that a terminal would act on.
    change, context = (
        " ".join("".join(c if c.isprintable() else " " for c in text).split())
        for text in (change, context)
    )
    return f"{finding['place']}: {change} (margin {finding['margin']:.1f})\n    {context}\n"
