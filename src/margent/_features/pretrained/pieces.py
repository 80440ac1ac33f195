"""Static vectors of words, from the input table of an encoder.

A word is cut by taking the longest piece again and again, whatever the encoder's own rule is. That
needs no tokenizer, and is many times as fast. Stored models rely on it.
"""

import unicodedata
from typing import Any, NamedTuple, Self

import numpy as np

from margent._data.contents import Contents, require
from margent._data.limits import MAX_DIMENSIONS
from margent._data.sparse_rows import offsets_of
from margent._data.vocabulary import SLACK, Strings, Vocabulary
from margent._native.types import Ints, Singles

_DIMENSIONS = 192
_NORM = 5 / 3  # The norm of a word's vector, where `WordVectors` have 1.
_MAX_PIECES, _LONGEST_PIECE = 12, 24  # The second is in bytes.
_HALF = np.dtype("<f2")


class PieceVectors(NamedTuple):
    """A vector for each piece of an encoder's vocabulary."""

    pieces: Vocabulary  # One that starts a word has a space before it.
    rows: Singles  # They are stored in half precision.
    uncased: bool
    unaccented: bool

    @classmethod
    def of(cls, texts: list[str], table: Singles, uncased: bool, unaccented: bool) -> Self:
        """Centre the rows of an input table, and project them on their principal components."""
        usable = {text: k for k, text in enumerate(texts) if text.strip() and "\ufffd" not in text}
        rows = table[[*usable.values()]]
        rows = rows - rows.mean(axis=0)
        axes = np.linalg.eigh(np.float64(rows.T @ rows))[1][:, : -_DIMENSIONS - 1 : -1]
        rows = rows @ np.float32(
            axes * np.sign(axes[abs(axes).argmax(axis=0), range(axes.shape[1])])
        )
        rows /= np.sqrt((rows**2).sum(axis=1).mean())
        return cls(
            Vocabulary(Strings.encode([*usable])),
            rows.astype(_HALF).astype(np.float32),
            uncased,
            unaccented,
        )

    @property
    def dimensions(self) -> int:
        return int(self.rows.shape[1])

    def look_up(self, words: Strings) -> Singles:
        texts = [f" {word.lower()}" if self.uncased else f" {word}" for word in words.decode()]
        if self.unaccented:
            texts = [text if text.isascii() else _unaccented(text) for text in texts]
        offsets, data = Strings.encode(texts)
        whole = self.pieces.find(Strings(offsets, data))  # Most words are one piece.
        sums, active = self.rows[whole], np.flatnonzero(whole < 0)
        sums[active], cursors = 0.0, offsets[active]
        for _ in range(_MAX_PIECES):
            if not len(active):
                break
            ids, lengths = self._longest(data, cursors, offsets[active + 1])
            sums[active[ids >= 0]] += self.rows[ids[ids >= 0]]
            going = (cursors := cursors + lengths) < offsets[active + 1]
            active, cursors = active[going], cursors[going]
        sums *= (_NORM / np.sqrt(np.einsum("ij,ij->i", sums, sums)).clip(1e-3))[:, None]
        return sums

    def _longest(self, data: Any, starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
        """Return the longest piece at each start, and its length; or -1, and one byte to skip."""
        counts = np.minimum(stops - starts, _LONGEST_PIECE)
        firsts = offsets_of(counts)
        lengths = np.arange(firsts[-1]) - firsts[:-1].repeat(counts) + 1
        offsets = offsets_of(lengths)
        indices = np.arange(offsets[-1]) + (starts.repeat(counts) - offsets[:-1]).repeat(lengths)
        ids = self.pieces.find(Strings(offsets, np.pad(data[indices], (0, SLACK))))
        best = np.maximum.reduceat(np.where(ids >= 0, lengths, 1), firsts[:-1])
        return ids[firsts[:-1] + best - 1].astype(np.int64), best

    def store(self) -> Contents:
        offsets, data = self.pieces.packed()
        arrays: dict[str, Any] = {"pieces": data[:-SLACK], "offsets": offsets}
        arrays["vectors"] = self.rows.astype(_HALF).view(np.uint8)
        return Contents({"uncased": self.uncased, "unaccented": self.unaccented}, arrays)

    @classmethod
    def restore(cls, contents: Contents) -> Self:
        data = contents.array("pieces", np.uint8, None)
        offsets = contents.offsets("offsets", None, len(data))
        pieces = Vocabulary(Strings(offsets, np.pad(data, (0, SLACK))))
        rows = contents.array("vectors", np.uint8, len(offsets) - 1, None).view(_HALF)
        sized = len(pieces) == len(rows) and 0 < rows.shape[1] <= MAX_DIMENSIONS
        require(sized and np.isfinite(rows).all(), "a piece's vector is missing or infinite")
        return cls(
            pieces,
            rows.astype(np.float32),
            *(contents.header[x] is True for x in ("uncased", "unaccented")),
        )


def _unaccented(text: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFD", text) if unicodedata.category(c) != "Mn")
