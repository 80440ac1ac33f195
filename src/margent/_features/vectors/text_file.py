"""Vectors in the text form of word2vec, GloVe and fastText: a word and its numbers on each line."""

import itertools

import numpy as np

from margent._data.limits import MAX_DIMENSIONS
from margent._data.streams import TextFile, TextStream
from margent._native.types import Singles


def read_vectors(path: TextFile, max_words: int, encoding: str | None) -> tuple[list[str], Singles]:
    """Read the first ``max_words`` words and vectors, skipping a header of the two sizes."""
    stream = TextStream(path, encoding)
    lines = enumerate(itertools.chain.from_iterable(stream.lines()), 1)
    words, rows, width = [], [], 0  # type: list[str], list[Singles], int
    for number, line in lines:
        # Only spaces and tabs separate cells, since a word may be another kind of space.
        if not (cells := [*filter(None, line.replace("\t", " ").split(" "))]):
            continue
        if not width and len(cells) == 2 and all(map(str.isdecimal, cells)):
            width = int(cells[1])
            continue
        width = width or len(cells) - 1
        where = f"{stream.name}, line {number}"
        if not 0 < width <= MAX_DIMENSIONS:
            raise ValueError(
                f"{where}: expected a word and 1 to {MAX_DIMENSIONS:,} numbers, with spaces between"
            )
        try:
            # Some of GloVe's words have spaces in them, but end in no number.
            if len(cells) < width or (len(cells) > width + 1 and _is_number(cells[-width - 1])):
                raise ValueError
            if len(cells) == width and not line[0].isspace():
                raise ValueError
            with np.errstate(over="ignore"):
                rows.append(np.array(cells[-width:], np.float32))
            if not np.isfinite(rows[-1]).all():
                raise ValueError
        except ValueError:
            raise ValueError(f"{where}: expected a word and {width} finite numbers") from None
        words.append(" ".join(cells[:-width]))
        if len(words) == max_words:
            break
    if not words:
        raise ValueError(f"{stream.name}: there are no vectors in it")
    return words, np.array(rows)


def _is_number(cell: str) -> bool:
    return cell.lstrip("+-").replace(".", "", 1).partition("e")[0].isdecimal()
