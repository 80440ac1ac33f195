"""Which spans lie in which."""

from collections.abc import Iterator, Sequence

from margent._data.limits import MAX_NESTING
from margent._data.spans import Triple


def nest(
    spans: Sequence[Triple], ranges: Sequence[tuple[int, int]], number: int
) -> Iterator[tuple[int, int]]:
    """Yield the index of each span that fits in one forest, and of its parent or -1.

    ``ranges`` are the tokens that the spans touch, and ``number`` names their text. Of two that
    cross, the longer is kept, or else the earlier. Of two with the same tokens, the parent is the
    one whose label sorts first as text. A parent comes before its children.
    """
    innermost = [-1] * max((end for _, end in ranges), default=0)
    depths = {-1: 0}
    keys = [(a - b, a, str(span[2]), span[:2]) for (a, b), span in zip(ranges, spans, strict=True)]
    for k in sorted(range(len(spans)), key=keys.__getitem__):
        first, end = ranges[k]
        # Every span so far is at least as long, so one that crosses this holds just one end of it.
        if first >= end or (parent := innermost[first]) != innermost[end - 1]:
            continue
        if parent >= 0:
            (a, b, _), (c, d, _) = spans[k], spans[parent]
            if keys[k][:3] == keys[parent][:3] or (a - c) * (b - d) > 0:
                continue
        depths[k] = depths[parent] + 1
        if depths[k] > MAX_NESTING:
            raise ValueError(
                f"text {number}: the span {tuple(spans[k])} lies inside {MAX_NESTING} others, and "
                f"the limit is {MAX_NESTING - 1}"
            )
        innermost[first:end] = [k] * (end - first)
        yield k, parent
