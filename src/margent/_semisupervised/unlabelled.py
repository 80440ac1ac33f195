"""The ``unlabelled`` argument of a tagger's ``fit``: text for word vectors, or measurements."""

import functools
import itertools
from collections.abc import Iterable, Sized
from typing import Any

from margent._data.checks import NoDataError, describe, is_sequence
from margent._features.columns import is_matrix, is_sparse, n_rows
from margent._features.kinds.recorded import Recorded
from margent._features.kinds.registry import sources_of
from margent._features.vectors.table import WordVectors
from margent._semisupervised.clamped import with_inferred_labels
from margent._training.chain_options import ChainOptions
from margent._training.chains import Extend


def use_unlabelled(
    chain: ChainOptions, unlabelled: Any, *, verbose: bool
) -> tuple[ChainOptions, Extend | None]:
    """Add word vectors to the options for text; for matrices, return a way to extend the data."""
    if unlabelled is None:
        return chain, None
    sources = sources_of(chain.features)
    reads_tokens = any(source.reads_tokens for source in sources)
    if not isinstance(unlabelled, WordVectors):
        first, unlabelled = _peek(unlabelled)
        if not reads_tokens and is_matrix(first):
            if chain.labelling.share:
                raise ValueError(
                    "with class_prior, give unlabelled matrices in X, with None for each label"
                )
            return chain, functools.partial(with_inferred_labels, unlabelled)
    if chain.features is None or any(isinstance(source, Recorded) for source in sources):
        raise ValueError(
            "unlabelled data must be matrices like those of X; or else X must be tokens, with "
            "features such as 'text'. To add word vectors to feature dicts of your own, use "
            "WordVectors(sentences).transform(words)."
        )
    if not isinstance(unlabelled, WordVectors):
        unlabelled = WordVectors(unlabelled, verbose=verbose)
    return chain.with_vectors(unlabelled), None


def _peek(samples: Any) -> tuple[Any, Iterable[Any]]:
    """Return the first sample that is not empty, and an iterable of all the samples."""
    if not is_sequence(samples) or is_sparse(samples) or hasattr(samples, "columns"):
        raise TypeError(
            f"unlabelled must be a list of samples, each a whole sequence; got {describe(samples)}"
        )
    rest = iter(samples)
    head: list[Any] = []
    for sample in rest:
        sized = isinstance(sample, Sized) or is_sparse(sample)
        if not sized and not is_sequence(sample):
            raise TypeError(
                f"unlabelled sample {len(head)}: expected a whole sequence; got {describe(sample)}"
            )
        head.append(sample if sized else list(sample))
        if n_rows(head[-1]):
            return head[-1], itertools.chain(head, rest)
    raise NoDataError("the unlabelled data is empty: it has no samples, or only empty ones")
