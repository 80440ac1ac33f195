"""Reading a stream of sentences into the counts of neighbouring words."""

from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import numpy as np
import scipy.sparse
from tqdm import tqdm

from margent._data.checks import NoDataError, describe, is_sequence
from margent._data.vocabulary import Strings, Vocabulary

_BLOCK = 1 << 19
# No word is empty, so the empty string can stand for the gap between two sentences.
GAP = 0


class Neighbours(NamedTuple):
    """The words of a text, and their bigram counts."""

    words: Strings  # As they are written. The first is the gap.
    pairs: Any  # A sparse matrix: how often each word is followed by each.


def count_neighbours(sentences: Any, *, verbose: bool) -> Neighbours:
    """Count the bigrams, in memory that grows with the distinct pairs and not with the text."""
    vocabulary, pairs = Vocabulary(Strings.encode([""])), scipy.sparse.csr_array((1, 1))
    hidden = None if verbose else True  # None shows it only on a terminal.
    with tqdm(desc="Unlabelled", unit=" tokens", unit_scale=True, disable=hidden) as bar:
        for block, n_tokens in _blocks(sentences):
            ids = vocabulary.add(block)
            pairs.resize(shape := (len(vocabulary),) * 2)
            pairs += scipy.sparse.csr_array((np.ones(len(ids) - 1), (ids[:-1], ids[1:])), shape)
            bar.update(n_tokens)
    if len(vocabulary) == 1:
        raise NoDataError("the unlabelled data is empty: it has no samples, or only empty ones")
    return Neighbours(vocabulary.packed(), pairs)


def _blocks(sentences: Any) -> Iterator[tuple[Strings, int]]:
    """Yield runs of words with a gap on each side of every sentence, and their token counts."""
    if not is_sequence(sentences) or hasattr(sentences, "columns"):
        raise TypeError(
            f"the unlabelled data must be a list of sentences, each a list of tokens; "
            f"got {describe(sentences)}"
        )
    words, gaps = [""], 1
    for number, sentence in enumerate(sentences):
        words += _words(sentence, number)
        words.append("")
        gaps += 1
        if len(words) >= _BLOCK:
            yield Strings.encode(words), len(words) - gaps
            words, gaps = [""], 1
    yield Strings.encode(words), len(words) - gaps


def _words(sentence: Any, number: int) -> list[str]:
    """Return each token's first column."""
    if type(sentence) is not list:
        if not is_sequence(sentence) or hasattr(sentence, "columns"):
            is_text = isinstance(sentence, str)
            hint = " Split it into words, or use WordVectors.from_texts." if is_text else ""
            raise TypeError(
                f"unlabelled sample {number}: expected a list of tokens; "
                f"got {describe(sentence)}.{hint}"
            )
        sentence = list(sentence)
    if set(map(type, sentence)) <= {str}:
        return cast(list[str], sentence)
    rows = (list, tuple, np.ndarray)
    words: list[Any] = [x[0] if isinstance(x, rows) and len(x) else x for x in sentence]
    if not set(map(type, words)) <= {str}:
        item = next((t for t, word in enumerate(words) if not isinstance(word, str)), None)
        if item is not None:
            raise TypeError(
                f"unlabelled sample {number}, item {item}: expected a token, which is a string or "
                f"a tuple that starts with one; got {describe(sentence[item])}"
            )
    return words
