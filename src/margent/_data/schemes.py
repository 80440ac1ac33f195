"""The tagging scheme that training labels keep to, so that predictions can keep to it too."""

import collections
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from margent._data.entity_tags import OUTSIDE, Tag, are_entity_tags, parse_tags
from margent._data.labels import Targets
from margent._data.types import Label
from margent._native.types import Bools, Ints

# How often each known label follows each other one. None is a sequence's start or end.
Neighbours: TypeAlias = collections.Counter[tuple[Label | None, Label | None]]
_Rule: TypeAlias = Callable[[Tag, Tag], bool]

# A scheme is kept if no more than this share of the pairs that could break it do.
_MAX_VIOLATIONS = 0.05


def count_neighbours(targets: Targets, offsets: Ints, classes: Sequence[Label]) -> Neighbours:
    """Count the pairs of adjacent entity tags. Other labels have no scheme, and are not counted."""
    if not are_entity_tags(classes):
        return collections.Counter()
    side = len(classes) + 2  # The labels, the start or end, and whatever is not one known label.
    ids = np.where(targets.ids < len(classes), targets.ids, side - 1)
    ids = np.insert(ids, offsets, side - 2)
    pairs, counts = np.unique(ids[:-1].astype(np.int64) * side + ids[1:], return_counts=True)
    names = [*classes, None]
    triples = zip(*(array.tolist() for array in (*np.divmod(pairs, side), counts)), strict=True)
    return collections.Counter(
        {(names[a], names[b]): n for a, b, n in triples if side - 1 > max(a, b)}
    )


def kept_scheme(neighbours: Neighbours, classes: Sequence[Label]) -> Bools:
    """Return the pairs that the labels' scheme forbids, if any, as `forbidden_pairs` does."""
    mask = np.zeros((len(classes) + 1,) * 2, bool)
    if not neighbours or not are_entity_tags(classes):
        return mask
    tags = {label: tag or OUTSIDE for label, tag in parse_tags(classes).items()} | {None: OUTSIDE}
    prefixes = {tag.prefix for tag in tags.values()} - {"O"}
    for needed, allowed, bound, breaks in _SCHEMES:
        if not {*needed} <= prefixes <= {*allowed}:
            continue
        pairs = [(tags[a], tags[b], count) for (a, b), count in neighbours.items()]
        relevant = sum(count for a, b, count in pairs if {a.prefix, b.prefix} & {*bound})
        violations = sum(count for a, b, count in pairs if breaks(a, b))
        if relevant and violations <= _MAX_VIOLATIONS * relevant / 2:
            forbidden = np.array([[breaks(a, b) for b in tags.values()] for a in tags.values()])
            return forbidden if fills_any_length(forbidden) else mask
    return mask


def fills_any_length(forbidden: Bools) -> bool:
    """Return whether a label may start, follow itself and end, so that every length is feasible."""
    return bool((~forbidden[-1] & ~forbidden[:, -1] & ~forbidden.diagonal())[:-1].any())


def _continues_nothing(before: Tag, tag: Tag) -> bool:
    return tag.prefix in "IE" and not tag.continues(before)


def _is_left_open(tag: Tag, after: Tag) -> bool:
    return tag.prefix in "BI" and not after.continues(tag)


def _breaks_iob1(before: Tag, tag: Tag) -> bool:
    """Return whether a B tag breaks IOB1, where it only separates two entities of one type."""
    return tag.prefix == "B" and (before.prefix == "O" or before.kind != tag.kind)


def _breaks_bioes(before: Tag, tag: Tag) -> bool:
    return _continues_nothing(before, tag) or _is_left_open(before, tag)


# For each scheme: the prefixes that it must and may have, those that it binds, and its rule.
_SCHEMES: list[tuple[str, str, str, _Rule]] = [
    ("BI", "BI", "I", _continues_nothing),
    ("BI", "BI", "B", _breaks_iob1),
    ("BE", "BIES", "BIE", _breaks_bioes),
    ("IE", "IE", "I", _is_left_open),
]
