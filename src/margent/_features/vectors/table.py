"""The public table of word vectors."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from margent._data.checks import check_flag, check_integer, describe, is_sequence
from margent._data.contents import Contents, require
from margent._data.limits import MAX_DIMENSIONS
from margent._data.public import public
from margent._data.streams import TextFile
from margent._data.vocabulary import SLACK, Strings, Vocabulary
from margent._features.tokens.passages import breaks
from margent._features.tokens.words import Tokenizer, tokenise
from margent._features.vectors.spelling import keys_of, of_unit_length, spellings
from margent._features.vectors.text_file import read_vectors
from margent._native.types import Floats

# Vectors are stored in half precision, since they are no more accurate than that.
_HALF = np.dtype("<f2")


@public
class WordVectors:
    """Vectors for words, learnt from unlabelled text. Words in like contexts get like vectors.

    A tagger's ``fit(X, y, unlabelled=text)`` learns these by itself. Make them here to use them for
    many fits: give them as ``unlabelled``, or as an entry of ``features``. They are stored in the
    model file. A word is looked up without regard to letter case or the values of digits, and one
    that the text lacks gets a vector from its spelling.

    Parameters
    ----------
    sentences : iterable of lists of tokens
        It is read once, so it may be a stream. A token is a word, or a tuple that starts with one.
    dimensions : int, default=50
    verbose : bool, default=False
        Show a progress bar, if standard error is a terminal.

    Examples
    --------
    >>> vectors = WordVectors([["The", "dog", "barks"], ["A", "cat", "sleeps"]], dimensions=4)
    >>> vectors.transform(["dog", "dogs"]).shape
    (2, 4)
    """

    def __init__(
        self,
        sentences: Iterable[Iterable[str | Sequence[str]]],
        *,
        dimensions: int = 50,
        verbose: bool = False,
    ) -> None:
        # These import SciPy, which tagging never needs.
        from margent._features.vectors.counting import count_neighbours
        from margent._features.vectors.learning import learn

        if check_integer("dimensions", dimensions) > MAX_DIMENSIONS:
            raise ValueError(f"dimensions must be at most {MAX_DIMENSIONS}; got {dimensions}")
        counts = count_neighbours(sentences, verbose=check_flag("verbose", verbose))
        keys, of_keys, pieces, of_pieces = learn(counts, int(dimensions))
        self._keep(keys, of_keys.astype(_HALF), pieces, of_pieces.astype(_HALF))

    @classmethod
    def from_texts(
        cls,
        texts: Iterable[str],
        *,
        tokenizer: Tokenizer | None = None,
        dimensions: int = 50,
        verbose: bool = False,
    ) -> Self:
        """Learn from raw texts, which are cut into lines and tokens as `SpanTagger` cuts them.

        Parameters
        ----------
        texts : iterable of str
        tokenizer : callable, optional
            As in `SpanTagger`.
        dimensions, verbose
            As in the constructor.

        Returns
        -------
        WordVectors
        """
        return cls(lines_of(texts, tokenizer), dimensions=dimensions, verbose=verbose)

    @classmethod
    def from_file(
        cls, path: TextFile, *, max_words: int = 200_000, encoding: str | None = None
    ) -> Self:
        """Open vectors in the text form of word2vec, GloVe or fastText.

        They are centred and scaled to unit length. Of words that differ only in letter case or in
        their digits, the first is kept. A word that the file lacks has a vector of zeros.

        Parameters
        ----------
        path : str, path-like or file
            It may be gzipped.
        max_words : int, default=200000
            Only so many are read, from the top, where such files have the commonest.
        encoding : str, optional
            Needed only if the file is not UTF-8.

        Returns
        -------
        WordVectors
        """
        words, rows = read_vectors(path, check_integer("max_words", max_words), encoding)
        keys, ids = Vocabulary.distinct(keys_of(Strings.encode(words)))
        rows = rows[np.unique(ids, return_index=True)[1]] / (abs(rows).max() or 1)
        rows, self = of_unit_length(rows - rows.mean(axis=0)).astype(_HALF), object.__new__(cls)
        self._keep(Vocabulary(keys), rows, Vocabulary(), np.zeros_like(rows[:1]))
        return self

    @property
    def dimensions(self) -> int:
        """The length of a vector."""
        return int(self._of_keys.shape[1])

    def transform(self, words: Iterable[str]) -> Floats:
        """Give each word's vector.

        Parameters
        ----------
        words : iterable of n_words str

        Returns
        -------
        ndarray of shape (n_words, dimensions)
        """
        listed = list(words) if is_sequence(words) else [None]
        if not all(isinstance(word, str) for word in listed):
            raise TypeError(f"expected a list of words, each a string; got {describe(words)}")
        return self._look_up(Strings.encode(listed))  # type: ignore[arg-type]

    def _look_up(self, words: Strings) -> Floats:
        ids = self._keys.find(keys_of(words))
        vectors = self._of_keys[ids]
        if len(unseen := np.flatnonzero(ids < 0)):
            names, uses = spellings(words, unseen)
            # The last row, which is that of an unknown piece, is zero.
            pieces = self._pieces.find(names)[uses.T]
            sums = sum((self._of_pieces[piece] for piece in pieces), self._of_pieces[-2])
            vectors[unseen] = of_unit_length(sums)
        return vectors.astype(np.float64)

    def _keep(
        self, keys: Vocabulary, of_keys: NDArray[Any], pieces: Vocabulary, of_pieces: NDArray[Any]
    ) -> None:
        self._keys, self._of_keys = keys, of_keys.astype(np.float32)
        self._pieces = pieces
        self._of_pieces = np.pad(of_pieces.astype(np.float32), [(0, 1), (0, 0)])

    def _store(self) -> Contents:
        arrays: dict[str, NDArray[Any]] = {}
        for name, names, rows in [
            ("words", self._keys.packed(), self._of_keys),
            ("pieces", self._pieces.packed(), self._of_pieces[:-1]),
        ]:
            arrays[name], arrays[f"{name}_offsets"] = names.data[:-SLACK], names.offsets
            arrays[f"{name}_vectors"] = rows.astype(_HALF).view(np.uint8)
        return Contents({}, arrays)

    def _restore(self, contents: Contents) -> None:
        parts: list[Any] = []
        for name, extra in (("words", 0), ("pieces", 1)):
            data = contents.array(name, np.uint8, None)
            offsets = contents.offsets(f"{name}_offsets", None, len(data))
            names = Vocabulary(Strings(offsets, np.pad(data, (0, SLACK))))
            require(len(names) == len(offsets) - 1, "a word has two vectors")
            rows = contents.array(f"{name}_vectors", np.uint8, len(names) + extra, None).view(_HALF)
            require(rows.size and np.isfinite(rows).all(), "a word's vector is missing or infinite")
            parts += [names, rows]
        require(
            parts[1].shape[1] == parts[3].shape[1] <= MAX_DIMENSIONS, "a vector's size is wrong"
        )
        self._keep(*parts)

    def __getstate__(self) -> dict[str, NDArray[Any]]:
        return self._store().arrays

    def __setstate__(self, state: dict[str, NDArray[Any]]) -> None:
        self._restore(Contents({}, state))

    def __repr__(self) -> str:
        return f"<WordVectors: {len(self._keys):,} words, {self.dimensions} dimensions>"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, WordVectors):
            return False
        pairs = zip(self._store().arrays.values(), other._store().arrays.values(), strict=True)
        return all(itertools.starmap(np.array_equal, pairs))

    def __hash__(self) -> int:
        return hash(self._of_keys.shape)

    def __deepcopy__(self, memo: object) -> Self:
        """Return self: the vectors are immutable, so scikit-learn's clones can share them."""
        return self


def lines_of(texts: Any, tokenizer: Tokenizer | None) -> Iterator[list[str]]:
    """Yield the words of each line of the raw texts."""
    if not is_sequence(texts) or getattr(texts, "ndim", 1) > 1:
        raise TypeError(
            f"the unlabelled data must be a list of texts; got {describe(texts)}. For a single "
            "one, pass [text]."
        )
    for number, text in enumerate(texts):
        if not isinstance(text, str):
            raise TypeError(f"unlabelled text {number}: expected a string; got {describe(text)}")
        tokens = tokenise(text, tokenizer, number)
        words = [word for word, _ in tokens.rows]
        for start, stop in itertools.pairwise([0, *breaks(text, tokens, "line"), len(words)]):
            yield words[start:stop]
