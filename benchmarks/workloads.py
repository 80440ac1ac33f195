"""What the speed benchmarks share: a stopwatch, and the text features written in plain Python."""

import functools
import re
import statistics
import time


def timed(call, *arguments, repeats=1):
    """The call's result, and its median wall-clock time."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call(*arguments)
        times.append(time.perf_counter() - start)
    return result, statistics.median(times)


def table(*headings):
    """Start a Markdown table, and return the function that prints a row."""

    def row(*cells):
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)

    print()
    row(*headings)
    print("|---" * len(headings) + "|")
    return row


@functools.cache
def _shape(word):
    kinds = (
        "A" if c.isupper() else "a" if c.islower() else "0" if c.isdigit() else c for c in word
    )
    return re.sub(r"(.)\1+", r"\1", "".join(kinds))


def text_attributes(tokens):
    """What ``features="text"`` extracts, as attribute lists, which CRFsuite reads fastest."""

    def padded(values):
        return ["_B-2", "_B-1", *values, "_B+1", "_B+2"]

    words, *others = zip(*tokens, strict=True)
    lower, shape = padded(map(str.lower, words)), padded(map(_shape, words))
    columns, items = list(enumerate([lower, shape, *map(padded, others)])), []
    for t, word in enumerate(words, 2):
        low, before, after = lower[t], lower[t - 1], lower[t + 1]
        item = [f"w={word}", f"-={before[-3:]}", f"+={after[-3:]}"]
        item += [f"p{n}={low[:n]}" for n in range(1, 6)]
        item += [f"s{n}={low[-n:]}" for n in range(1, 6)]
        item += [f"-s={before}|{shape[t]}", f"+s={after}|{shape[t]}"]
        item.append(f"sss={shape[t - 1]}|{shape[t]}|{shape[t + 1]}")
        for c, cells in columns:
            a, b, here, d, e = cells[t - 2 : t + 3]
            item += [f"{c}a={a}", f"{c}b={b}", f"{c}c={here}", f"{c}d={d}", f"{c}e={e}"]
            item += [f"{c}bc={b}|{here}", f"{c}cd={here}|{d}"]
        items.append(item)
    return items
