"""The ``constraints`` option: pairs of labels that may not be neighbours."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from margent._data.checks import check_choice, describe, is_sequence, warn
from margent._data.entity_tags import OUTSIDE, Tag, parse_tags
from margent._data.labels import PackedLabels, is_label
from margent._data.types import Label
from margent._native.types import Bools


def forbidden_pairs(constraints: Any, classes: Sequence[Label]) -> Bools:
    """Return a ``(from, to)`` mask, with an extra last row and column for the start and end."""
    mask = np.zeros((len(classes) + 1,) * 2, bool)
    if isinstance(constraints, str):
        closed = check_choice("constraints", constraints, ("bio", "bioes")) == "bioes"
        parsed = parse_tags(classes, named=closed)
        tags = [*(_checked(label, tag, constraints) for label, tag in parsed.items()), OUTSIDE]
        for i, j in np.ndindex(mask.shape):
            bound = tags[j].prefix in "IE" or (closed and tags[i].prefix in "BI")
            mask[i, j] = bound and not tags[j].continues(tags[i])
    elif constraints is not None:
        if not is_sequence(constraints) and not isinstance(constraints, set | frozenset):
            raise TypeError(
                "constraints must be None, 'bio', 'bioes' or a list of forbidden label pairs; "
                f"got {describe(constraints)}"
            )
        index = {label: k for k, label in enumerate([*classes, None])}
        for pair in constraints:
            members = list(pair) if is_sequence(pair) else []
            if len(members) != 2 or not all(
                x is None or (is_label(x) and x in index) for x in members
            ):
                raise ValueError(
                    f"constraints: expected a pair of the labels, with None for the sequence's "
                    f"start or end; got {describe(pair)}"
                )
            mask[index[members[0]], index[members[1]]] = True
    return mask


def keeps_to_bioes(forbidden: Bools, classes: Sequence[Label]) -> bool:
    """Return whether the mask is at least as strict as "bioes". Then even bare letters are tags."""
    if not forbidden.any() or not all(parse_tags(classes, named=True).values()):
        return False
    wanted = forbidden_pairs("bioes", classes)
    return bool(wanted.any() and forbidden[wanted].all())


def repair_stray_tags(labels: PackedLabels) -> PackedLabels:
    """Turn each I- tag that surely continues nothing into a B- tag, as conlleval reads it."""
    tags = parse_tags(set(labels.entries))
    entries, firsts, repaired = list(labels.entries), set(labels.offsets.tolist()), []
    for t, entry in enumerate(labels.entries):
        tag, before = tags[entry], OUTSIDE if t in firsts else tags[labels.entries[t - 1]]
        if tag and before and tag.prefix == "I" and not tag.continues(before):
            entries[t] = f"{entry[: tag.at]}B{entry[tag.at + 1 :]}"
            repaired.append(t)
    if repaired:
        warn(
            f"{len(repaired)} I- tag(s) continue no entity, and were taken as B- tags; the first "
            f"is at {labels.locate(repaired[0])}",
        )
    return labels._replace(entries=entries)


def _checked(label: Label, tag: Tag | None, scheme: str) -> Tag:
    if tag is None or tag.prefix not in scheme.upper():
        raise ValueError(
            f"constraints={scheme!r} needs labels such as O, B-X and I-X; got {label!r}"
        )
    return tag
