"""A user's samples, checked for their outer form and cut into chunks."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any, NamedTuple

import numpy as np

from margent._data.checks import describe, is_sequence
from margent._data.places import Locator, SampleError
from margent._data.vocabulary import Strings
from margent._features.columns import is_matrix, is_sparse, n_rows
from margent._features.tokens.compiled import read_common_column
from margent._native.types import Ints


class Chunk(NamedTuple):
    """Some consecutive samples that are not yet encoded."""

    first: int  # The number of the first sample.
    samples: list[Any]
    offsets: Ints
    shares: bool = False  # Whether features may come as `Shared` sets.

    def through(self, function: Callable[[Any], Any]) -> list[Any]:
        """Apply a user's feature function to each sample, and check the results' lengths."""
        results = []
        for number, sample in enumerate(self.samples, self.first):
            result = function(sample) if n_rows(sample) else []
            results.append(_as_sample(result, number, "the feature function to return"))
            if n_rows(results[-1]) != n_rows(sample):
                raise ValueError(
                    f"sample {number}: the feature function returned {n_rows(results[-1])} items "
                    f"for {n_rows(sample)} tokens"
                )
        return results

    def first_width(self) -> int:
        """Return the number of columns of the first token."""
        token = next(itertools.chain.from_iterable(self.samples))
        return len(token) if _is_row(token) else 1

    def columns(self, count: int, where: Locator) -> list[Strings]:
        """Return each column of the tokens, which must all be ``count`` strings."""
        tokens = list(itertools.chain.from_iterable(self.samples))
        fast = [read_common_column(tokens, column, count) for column in range(count)]
        if len(columns := [column for column in fast if column is not None]) == count:
            return columns
        rows = [token if _is_row(token) else (token,) for token in tokens]
        for node, row in enumerate(rows):
            if len(row) != count or not all(isinstance(cell, str) for cell in row):
                wanted = "a string" if count == 1 else f"{count} strings"
                raise SampleError(
                    where(node), f"expected a token of {wanted}; got {describe(tokens[node])}"
                )
        return [Strings.encode(column) for column in zip(*rows, strict=True)]


def check_samples(X: Any) -> None:
    if not is_sequence(X) or is_sparse(X) or hasattr(X, "columns"):
        raise TypeError(
            f"X must be a list of samples, each a whole sequence; got {describe(X)}. "
            "For a single sample, pass [X]."
        )


def chunks_of(X: Any, size: int) -> Iterator[Chunk]:
    """Yield chunks of whole samples, each of which ends once it has ``size`` nodes."""
    check_samples(X)
    first, samples, offsets = 0, [], [0]
    for number, sample in enumerate(X):
        plain = isinstance(sample, list) or (type(sample) is np.ndarray and sample.ndim)
        samples.append(sample if plain else _as_sample(sample, number, "it to be"))
        offsets.append(offsets[-1] + (len(sample) if plain else n_rows(samples[-1])))
        if offsets[-1] >= size:
            yield Chunk(first, samples, np.array(offsets))
            first, samples, offsets = number + 1, [], [0]
    if samples:
        yield Chunk(first, samples, np.array(offsets))


def items_of(samples: Iterable[Any], first: int) -> list[Any]:
    """Join the feature dicts or attribute lists of samples that are numbered from ``first``."""
    items: list[Any] = []
    for number, sample in enumerate(samples, first):
        plain = type(sample) is list and sample and type(sample[0]) is dict
        if not plain and n_rows(sample) and is_matrix(sample):
            raise TypeError(
                f"sample {number}: expected feature dicts or attribute lists, as in the first "
                f"training sample; got the numbers of {describe(sample)}"
            )
        items.extend(sample if plain or n_rows(sample) else ())
    return items


def _is_row(token: Any) -> bool:
    return isinstance(token, Sized) and is_sequence(token)


def _as_sample(sample: Any, number: int, what: str) -> Any:
    if type(sample) is list or is_sparse(sample):
        return sample
    if isinstance(sample, tuple) and len(sample) == 2 and hasattr(sample[1], "iloc"):
        raise TypeError(
            f"sample {number} is a key and a data frame, as a groupby gives them. Pass the frames "
            "alone: [frame for _, frame in groups]."
        )
    if not is_sequence(sample):
        raise TypeError(
            f"sample {number}: expected {what} a whole sequence, such as a list of tokens, a list "
            f"of feature dicts or a matrix; got {describe(sample)}. "
            "X is a list of samples: for a single one, pass [X]."
        )
    if isinstance(sample, np.matrix):
        return np.asarray(sample)
    return sample if isinstance(sample, Sized) else list(sample)
