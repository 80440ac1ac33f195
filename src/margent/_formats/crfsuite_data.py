"""A line of CRFsuite's text data: a label, then attributes as ``name`` or ``name:weight``."""

import math
import re

_FIELD = re.compile(r"((?:\\[:\\]|[^:])*+)(?::(.*))?", re.DOTALL)
_ESCAPE = re.compile(r"\\([:\\])")
# What C's atof reads, less the forms that are not finite.
_NUMBER = re.compile(r"\s*[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_ATTRIBUTE = re.compile(r"\S=.|\]=|[^\W\d]:[-.\d]+$|^(__)?[BE]OS(__)?$")
WEIGHT_LINE = "@weight:"

Item = list[str] | dict[str, float]


def looks_like_crfsuite(line: str) -> bool:
    """Whether the first field looks like a label, and the last and most others like attributes."""
    label, *fields = [cell for cell in line.split("\t") if cell] or [""]
    named = [_ATTRIBUTE.search(cell) is not None for cell in fields]
    like = "=" not in label and len(named) >= 2 and named[-1] and 2 * sum(named) > len(named)
    return like or line.startswith(WEIGHT_LINE)


def parse_item(line: str) -> tuple[str, Item, str | None]:
    """The label, the attributes, and the first field whose weight is not wholly a number."""
    label, *fields = line.split("\t")
    if ":" not in line and "\\" not in line:
        return label, [field for field in fields if field], None
    item: dict[str, float] = {}
    odd = None
    for field in filter(None, fields):
        name, text = _split(field)
        weight = 1.0
        if text:
            number = _NUMBER.match(text)
            weight = float(number[0]) if number else 0.0
            if not math.isfinite(weight) or text.strip().lstrip("+-").lower() in (
                "nan",
                "inf",
                "infinity",
            ):
                raise ValueError(f"the weight in {field[:60]!r} must be finite")
            if not number or text[number.end() :].strip():
                odd = odd or field
        item[name] = item.get(name, 0.0) + weight
    return _split(label)[0], item, odd


def parse_weight(line: str) -> float:
    text = line.removeprefix(WEIGHT_LINE).strip()
    if not _NUMBER.fullmatch(text) or not 0 <= float(text) < math.inf:
        raise ValueError(f"expected a weight of 0 or more, as in @weight:2.5; got {line[:60]!r}")
    return float(text)


def _split(field: str) -> tuple[str, str | None]:
    if "\\" not in field:
        name, _, weight = field.partition(":")
        return name, weight
    match = _FIELD.fullmatch(field)
    assert match is not None
    return _ESCAPE.sub(r"\1", match[1]), match[2]
