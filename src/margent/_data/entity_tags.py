"""What tags such as B-PER mean: where entities start and stop, and which may follow which."""

import re
from collections.abc import Collection
from typing import Any, NamedTuple

_USUAL = re.compile(r"(?P<prefix>[BIOESLUM])(?:-(?P<kind>.*))?", re.DOTALL)
# B_LOC, LOC-B and LOC_B. These are tags only if all the labels are spelt in the same way.
_OTHERS = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        r"(?P<prefix>[BIESLUM])_(?P<kind>.+)",
        r"(?P<kind>.+)-(?P<prefix>[BIESLUM])",
        r"(?P<kind>.+)_(?P<prefix>[BIESLUM])",
    )
]
_SAME = {"L": "E", "U": "S", "M": "I"}


class Tag(NamedTuple):
    """A parsed tag. The prefix is B, I, O, E or S, and ``at`` is its index in the label."""

    prefix: str
    kind: str
    at: int = 0

    def continues(self, before: "Tag") -> bool:
        """Return whether this item is in the same entity as the one before it."""
        return self.prefix in "IE" and before.prefix in "BI" and self.kind == before.kind


OUTSIDE = Tag("O", "")


def parse_tags(labels: Collection[Any], *, named: bool = False) -> dict[Any, Tag | None]:
    """Map each label to its tag, or None. A bare M is a tag only if the user ``named`` a scheme."""
    usual = {label: _parse(_USUAL, label) if named or label != "M" else None for label in labels}
    if not all(usual.values()):
        texts = [label for label in labels if isinstance(label, str) and label != "O"]
        for form in _OTHERS:
            tags = {label: _parse(form, label) for label in texts}
            if all(tags.values()) and any(tag and tag.prefix in "BI" for tag in tags.values()):
                return usual | tags
    return usual


def are_entity_tags(labels: Collection[Any]) -> bool:
    """Return whether the labels are meant as tags, and are not merely letters such as S."""
    tags = parse_tags(labels).values()
    return all(tags) and (set(labels) <= set("BIO") or any(tag and tag.kind for tag in tags))


def _parse(form: re.Pattern[str], label: Any) -> Tag | None:
    match = form.fullmatch(label) if isinstance(label, str) else None
    if match is None:
        return None
    prefix = match["prefix"]
    return Tag(_SAME.get(prefix, prefix), match["kind"] or "", match.start("prefix"))
