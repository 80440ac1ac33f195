"""What tags such as B-PER mean: where entities start and stop, and which may follow which."""

import re
from collections.abc import Collection
from typing import Any, NamedTuple

_TAG = re.compile(r"([BIOESLU])(?:-(.*))?", re.DOTALL)
_SAME = {"L": "E", "U": "S"}


class Tag(NamedTuple):
    """The prefix is one of B, I, O, E and S."""

    prefix: str
    kind: str

    def continues(self, before: "Tag") -> bool:
        """Whether this item is in the same entity as the one before it."""
        return self.prefix in "IE" and before.prefix in "BI" and self.kind == before.kind


OUTSIDE = Tag("O", "")


def parse_tag(label: Any) -> Tag | None:
    match = _TAG.fullmatch(label) if isinstance(label, str) else None
    return Tag(_SAME.get(match[1], match[1]), match[2] or "") if match else None


def are_entity_tags(labels: Collection[Any]) -> bool:
    """Whether the labels are meant as tags, rather than happening to be letters such as S."""
    tags = [tag for tag in map(parse_tag, labels) if tag]
    plain = set(labels) <= set("BIO")
    return len(tags) == len(labels) and (plain or any(tag.kind for tag in tags))
