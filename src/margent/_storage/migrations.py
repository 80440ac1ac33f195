"""Conversions of what earlier format versions stored to the current form."""

from collections.abc import Mapping
from typing import Any

_CONLLU = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")


def upgraded_layout(stored: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
    """Convert a layout from before version 3 to the current form.

    Tokens, labelled recordings and segmented ones then had a form each.
    """
    if not stored or "kind" in stored:
        return stored
    if "sequence" in stored:
        return {"kind": "recording", "format": "csv", "width": 0, "label": None, **stored}
    columns, label, names = stored["columns"], stored["label"], stored.get("names")
    if names is None and stored["format"] == "conllu":
        names = [_CONLLU[column] for column in [*columns, label] if column is not None]
    if names is not None:
        columns, label = names[: len(columns)], None if label is None else names[len(columns)]
    return {
        "kind": "tokens",
        "format": stored["format"],
        "width": stored["width"],
        "columns": columns,
        "label": label,
        "ragged": stored.get("ragged", False),
    }
