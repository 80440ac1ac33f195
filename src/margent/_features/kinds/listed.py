"""Features from `Terms`."""

import itertools
from typing import Self

import numpy as np

from margent._data.contents import Contents, require
from margent._data.sparse_rows import SparseRows, cut
from margent._data.vocabulary import Strings
from margent._features.chunks import Chunk
from margent._features.kinds.base import Named, Reach, Source
from margent._features.tokens.terms import Terms, longest_matches

# The roles that a token may have in a match. Every matched token also has "in".
_ROLES = ("in", "only", "first", "middle", "last")
_IN, _ONLY, _FIRST, _MIDDLE, _LAST = range(len(_ROLES))


class Listed(Source):
    """Attributes that mark the tokens which match a term in one of the lists."""

    kind, description = "terms", "lists of terms"
    reads_tokens = holds_option = True

    def __init__(self, terms: Terms) -> None:
        self._terms = terms

    @classmethod
    def of(cls, option: object) -> Self | None:
        return cls(option) if isinstance(option, Terms) else None

    @property
    def option(self) -> Terms:
        return self._terms

    @property
    def reads_neighbours(self) -> bool:
        return True

    @property
    def reach(self) -> Reach:
        """The longest term's reach, since a match has at most one token for each character."""
        longest = max(len(term) for terms in self._terms._lists.values() for term in terms)
        return Reach(longest - 1, longest - 1)

    def extract(self, chunk: Chunk, columns: list[Strings]) -> Named:
        words, lists = columns[0].decode(), self._terms._lists
        keys = {word: self._terms._key(word) for word in set(words)}
        samples = cut([keys[word] for word in words], chunk.offsets)
        marks = np.zeros((len(words), len(lists), len(_ROLES)), bool)
        for number, terms in enumerate(lists.values()):
            for first, sample in zip(chunk.offsets.tolist(), samples, strict=False):
                for start, stop in longest_matches(terms, sample):
                    match = marks[first + start : first + stop, number]
                    match[:, _IN] = match[1:-1, _MIDDLE] = True
                    match[[0, -1], _ONLY if len(match) == 1 else [_FIRST, _LAST]] = True
        names = [f"terms[{name}]={role}" for name, role in itertools.product(lists, _ROLES)]
        return Named(Strings.encode(names), SparseRows.from_mask(marks.reshape(len(words), -1)))

    def store(self) -> Contents:
        lists = self._terms._lists
        # A stored term has no spaces, so they can separate the terms, and lines the lists.
        text = "\n".join(map(" ".join, lists.values())).encode("utf-8", "surrogatepass")
        header = {"lists": list(lists), "case_sensitive": self._terms._case_sensitive}
        return Contents(header, {"terms": np.frombuffer(text, np.uint8)})

    @classmethod
    def restore(cls, contents: Contents, n_columns: int) -> Self:
        require(contents.header["matrix"] is None, "terms give no matrix")
        text = contents.array("terms", np.uint8, None).tobytes().decode("utf-8", "surrogatepass")
        lists = dict(zip(contents.header["lists"], map(str.split, text.split("\n")), strict=True))
        return cls(Terms(lists, case_sensitive=contents.header["case_sensitive"]))
