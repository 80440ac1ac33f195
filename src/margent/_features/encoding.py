"""Turn a user's samples into a `Batch`, numbering the features on first sight."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, Self, TypeVar

import numpy as np

from margent._data.batch import Batch, LookedUp, joined_offsets
from margent._data.checks import NoDataError
from margent._data.limits import FEWEST_TO_FORGET, MAX_COLUMNS
from margent._data.places import Locator, Place, SampleError, locate
from margent._data.sparse_rows import SparseRows, merge, offsets_of, stack
from margent._data.strings import name_hashes
from margent._data.vocabulary import Strings, Vocabulary
from margent._features.chunks import Chunk, chunks_of, items_of
from margent._features.columns import Columns, columns_of, is_matrix, n_rows, read_matrices
from margent._features.items import read_items
from margent._features.kinds.base import Named, Source
from margent._features.kinds.given import Given
from margent._features.kinds.pretrained import Contextual
from margent._features.kinds.recorded import Recorded
from margent._features.tokens.patterns import EDGE
from margent._native.types import Bools, Floats, Ids, Ints

# Samples are read this many nodes at a time, so a generator's objects never all exist at once.
_CHUNK = 1 << 12
# Tokens come in larger chunks, since a word is transformed once in each.
_TOKEN_CHUNKS, _SHARED_CHUNKS = 4, 16

P = TypeVar("P")


class Encoder:
    """The feature space of a model. Encoding changes it only during `fit`.

    Features are numbered in this order: the matrices that came dense, vectors in dicts, the
    matrices that came sparse, and named attributes.

    Attributes
    ----------
    matrices : dict
        The columns of each source that gives matrices, by the source's number.
    vectors : dict
        The length of each key's vectors.
    n_columns : int or None
        The number of columns of a token, if any source reads tokens.
    """

    def __init__(self, sources: list[Source] | None = None, *, gaps: bool = False) -> None:
        """Take the samples as the features by default. ``gaps`` lets NaN mean a missing value."""
        self.sources, self.gaps = sources or [Given()], gaps
        self.vocabulary = Vocabulary()
        self.matrices: dict[int, Columns] = {}
        self.vectors: dict[str, int] = {}
        self.n_columns: int | None = None

    @classmethod
    def of_matrix(cls, columns: Columns) -> Self:
        self = cls()
        self.matrices[0] = columns
        return self

    @property
    def n_dense(self) -> int:
        widths = [columns.width for columns in self.matrices.values() if not columns.sparse]
        return sum(widths) + sum(self.vectors.values())

    @property
    def first_named(self) -> int:
        """Where the named attributes start among the sparse features."""
        return sum(columns.width for columns in self.matrices.values() if columns.sparse)

    @property
    def n_sparse(self) -> int:
        return self.first_named + len(self.vocabulary)

    @property
    def only_named(self) -> bool:
        """Whether there are named attributes, and no matrices."""
        return not self.matrices and len(self.vocabulary) > 0

    def feature_names(self) -> list[str]:
        names = self.vocabulary.names()
        return self.column_names() + (
            [n.removeprefix(EDGE) for n in names] if self.has_bigrams else names
        )

    @property
    def has_bigrams(self) -> bool:
        return any(source.has_bigrams for source in self.sources)

    @property
    def has_encoder(self) -> bool:
        """Whether some features come from running a pretrained encoder."""
        return any(isinstance(source, Contextual) for source in self.sources)

    @property
    def has_code(self) -> bool:
        return any(source.is_code for source in self.sources)

    @property
    def reads_tokens(self) -> bool:
        return any(source.reads_tokens for source in self.sources)

    @property
    def recorded(self) -> Recorded | None:
        return next((source for source in self.sources if isinstance(source, Recorded)), None)

    @property
    def input_columns(self) -> Columns | None:
        """The columns of the samples, if they are known to be matrices."""
        if isinstance(self.sources[0], Given):
            return self.matrices.get(0)
        return self.recorded.inputs if self.recorded else None

    def bigram_mask(self) -> Bools:
        """Return a mask of the sparse features that act on the edge into their node."""
        mask, (offsets, data) = np.zeros(self.n_sparse, bool), self.vocabulary.packed()
        if self.has_bigrams:
            mark = np.frombuffer(EDGE.encode(), np.uint8)
            marked = (data[offsets[:-1, None] + np.arange(len(mark))] == mark).all(axis=1)
            mask[self.first_named :] = marked & (np.diff(offsets) >= len(mark))
        return mask

    def column_names(self) -> list[str]:
        """Return the names of the features that come before the named attributes."""
        names: dict[bool, list[str]] = {False: [], True: []}
        for number, columns in self.matrices.items():
            prefix = f"features[{number}]:" if len(self.sources) > 1 else ""
            names[columns.sparse] += [prefix + name for name in columns.feature_names()]
        vectors = [f"{key}[{j}]" for key, width in self.vectors.items() for j in range(width)]
        return names[False] + vectors + names[True]

    def fit(self, X: Any, min_count: int | None = None) -> Batch:
        """Number and encode the features in one pass. A ``min_count`` applies `without_rare`."""
        batches: list[Batch] = []
        started = False
        indices = bytearray()  # It grows in place, so the largest array is never there twice.
        chunks: Iterable[Chunk] = self._chunks(X)
        if learners := [source for source in self.sources if source.learns]:
            chunks = list(chunks)
            if any(chunk.offsets[-1] for chunk in chunks):
                for source in learners:
                    source.learn([sample for chunk in chunks for sample in chunk.samples])
        for chunk in chunks:
            batch = self._encode(chunk, grow=True, define=not started)
            indices += np.ascontiguousarray(batch.sparse.indices, np.int32).data
            # A view of one zero keeps the entries' count.
            blank: Any = np.broadcast_to(np.int8(0), batch.sparse.indices.shape)
            batches.append(batch._replace(sparse=batch.sparse._replace(indices=blank)))
            started = started or chunk.offsets[-1] > 0
        if not started:
            raise NoDataError("there is no training data: X has no samples, or only empty ones")
        offsets = joined_offsets(batches)
        sparse = stack([batch.sparse for batch in batches])
        sparse = sparse._replace(indices=np.frombuffer(indices, np.int32))
        # A vector first seen in a later chunk is zero in the earlier ones.
        precision = np.result_type(*{batch.dense.dtype for batch in batches if len(batch.dense)})
        dense, node = np.zeros((offsets[-1], self.n_dense), precision), 0
        while batches:
            block = batches.pop(0).dense
            dense[node : node + len(block), : block.shape[1]] = block
            node += len(block)
        batch = Batch(offsets, dense, sparse, self.n_sparse)
        return batch if min_count is None else self.without_rare(batch, min_count)

    def batches(self, X: Any) -> Iterator[Batch]:
        """Encode ``X`` a chunk at a time, skipping attributes that `fit` did not see."""
        return (self._encode(chunk, grow=False, define=False) for chunk in self._chunks(X))

    def parts(self, X: Any, *, shares: bool = False) -> Iterator[Chunk | Batch]:
        """Cut ``X`` into parts that any thread may `encode`. A user's functions run in this one.

        ``shares`` lets the features of a word come once, as a `Shared` set.
        """
        if self.has_code:
            return self.batches(X)
        if shares and self.reads_tokens and not (self.has_bigrams or self.has_encoder):
            return (chunk._replace(shares=True) for chunk in chunks_of(X, _CHUNK * _SHARED_CHUNKS))
        return self._chunks(X)

    def encode(self, part: Chunk | P) -> Batch | P:
        """Encode a part if it is a chunk. Any other part is encoded already."""
        return self._encode(part, grow=False, define=False) if isinstance(part, Chunk) else part

    def drop_rare(self, counts: Ints, min_count: int | None, n_items: int) -> Ids:
        """Forget the rarer attributes. Returns each sparse feature's new number, or -1.

        A model must not spell out its training text. So by default a built-in attribute must occur
        twice, and the attributes go by their counts, and not in the order in which they were read.
        """
        first, built_in = self.first_named, any(source.built_in for source in self.sources)
        named = counts[first:]
        keep = named >= (min_count or 1)
        if min_count is None and built_in and n_items >= FEWEST_TO_FORGET:
            keep &= (named > 1) | ~self._built_in_attributes()
        kept = np.flatnonzero(keep)
        if len(kept) < len(keep):
            self.vocabulary = self.vocabulary.subset(kept)
        if built_in and len(kept):
            order = np.lexsort((name_hashes(self.vocabulary.packed()), -named[kept]))
            self.vocabulary, kept = self.vocabulary.subset(order), kept[order]
        numbers = np.full(len(counts), -1, np.int32)
        numbers[np.append(np.arange(first), first + kept)] = np.arange(first + len(kept))
        return numbers

    def without_rare(self, batch: Batch, min_count: int | None) -> Batch:
        """Apply `drop_rare` with the counts in the training batch, and renumber that batch."""
        if (min_count or 1) == 1 and not any(source.built_in for source in self.sources):
            return batch
        counts = np.bincount(batch.sparse.indices, None, self.n_sparse)
        numbers = self.drop_rare(counts, min_count, int(batch.offsets[-1]))
        return batch._replace(sparse=batch.sparse.renumbered(numbers), n_sparse=self.n_sparse)

    def _built_in_attributes(self) -> Bools:
        others = (x for x in self.sources if not (x.built_in or x.scales_itself))
        if next(others, None) is None:
            return np.ones(len(self.vocabulary), bool)
        prefixes = tuple(x.encode() for source in self.sources for x in source.prefixes)
        return np.array([x.startswith(prefixes) for x in self.vocabulary.packed().each()], bool)

    def given_columns(self) -> Bools:
        """Return a mask of the dense matrix columns that margent has not scaled already."""
        dense = {k: block.width for k, block in self.matrices.items() if not block.sparse}
        given = [not self.sources[k].scales_itself for k in dense]
        return np.repeat(np.array(given, bool), [*dense.values()])

    def absorb(self, other: "Encoder", name: str, *, first: bool) -> tuple[Ints, Ints]:
        """Add another encoder's features, and return the new ids of its dense and sparse ones."""
        if first:
            self.matrices = other.matrices
            if other.n_columns:
                self._define_columns(other.n_columns, Place)
        widths = {key: self.vectors.setdefault(key, width) for key, width in other.vectors.items()}
        for what, expected, got in [
            ("columns of a token", self.n_columns, other.n_columns),
            ("matrices", self.matrices, other.matrices),
            ("lengths of the vectors", widths, other.vectors),
        ]:
            if expected != got:
                raise ValueError(
                    f"{name}: the {what} are {got}, and before it they were {expected}"
                )
        starts = self.n_dense - sum(self.vectors.values()) + offsets_of([*self.vectors.values()])
        runs = dict(zip(self.vectors, itertools.pairwise(starts), strict=True))
        dense = np.concatenate([np.arange(starts[0]), *(np.arange(*runs[key]) for key in widths)])
        named = self.first_named + self.vocabulary.add(other.vocabulary.packed())
        return dense, np.append(np.arange(self.first_named), named)

    def adapt_columns(self, batch: Batch, n_labelled: int) -> None:
        """Let each source `Source.adapt` its dense columns of the training batch."""
        first = 0
        for number, columns in self.matrices.items():
            if not columns.sparse:
                self.sources[number].adapt(
                    batch.dense[:, first : first + columns.width], n_labelled
                )
                first += columns.width

    def _chunks(self, X: Any) -> Iterator[Chunk]:
        return chunks_of(X, _CHUNK * (_TOKEN_CHUNKS if self.reads_tokens else 1))

    def _encode(self, chunk: Chunk, *, grow: bool, define: bool) -> Batch:
        """Encode a chunk. With ``define``, its nodes are the first and fix the form of the rest."""
        first, offsets = chunk.first, chunk.offsets
        n_nodes = int(offsets[-1])
        if not n_nodes:
            return Batch(offsets, np.zeros((0, self.n_dense)), SparseRows.empty(0), self.n_sparse)
        where = functools.partial(locate, offsets, first_sample=first)
        dense: list[Any] = []
        sparse: list[SparseRows] = []
        named: list[Named] = []
        vectors: dict[str, Floats] = {}
        token_columns: list[Strings] = []
        if self.reads_tokens:
            if define:
                self._define_columns(chunk.first_width(), where)
            token_columns = chunk.columns(self.n_columns or 0, where)
        first_column, looked_up = 0, None
        for number, source in enumerate(self.sources):
            given = source.extract(chunk, token_columns)
            if isinstance(given, Named):
                named.append(given)
                continue
            if isinstance(given, LookedUp | np.ndarray):
                if define:
                    self.matrices[number] = source.columns
                if isinstance(given, np.ndarray):
                    dense.append(given)
                elif chunk.shares and self.matrices[number].width == self.n_dense:
                    looked_up = given
                else:
                    dense.append(given.dense())
                continue
            non_empty = next(sample for sample in given if n_rows(sample))
            if define and is_matrix(non_empty):
                self.matrices[number] = columns_of(non_empty)
            if number in self.matrices:
                block = read_matrices(given, first, self.matrices[number], gaps=self.gaps)
                if isinstance(block, SparseRows):
                    sparse.append(block._replace(indices=block.indices + first_column))
                    first_column += self.matrices[number].width
                else:
                    dense.append(block)
                continue
            (indptr, names, values), blocks = read_items(
                items_of(given, first), where, self.vectors
            )
            named.append(
                Named(names, SparseRows(indptr, np.arange(indptr[-1], dtype=np.int32), values))
            )
            for key, matrix in blocks.items():
                vectors[key] = vectors.get(key, 0.0) + matrix
                if grow:
                    self.vectors[key] = matrix.shape[1]
        for key, width in self.vectors.items():
            dense.append(vectors[key] if key in vectors else np.zeros((n_nodes, width)))
        number_of = self.vocabulary.add if grow else self.vocabulary.find
        shared = []
        for names, rows, common in named:
            numbers = number_of(names)
            sparse.append(rows.renumbered(numbers, self.first_named))
            if common is not None:
                shared.append(
                    common._replace(sets=common.sets.renumbered(numbers, self.first_named))
                )
        return Batch(
            offsets,
            dense[0] if len(dense) == 1 else np.hstack([np.empty((n_nodes, 0)), *dense]),
            merge(sparse or [SparseRows.empty(n_nodes)]),
            self.n_sparse,
            tuple(shared),
            looked_up,
        )

    def _define_columns(self, n_columns: int, where: Locator) -> None:
        if not 0 < n_columns <= MAX_COLUMNS:
            raise SampleError(
                where(0), f"a token must have 1 to {MAX_COLUMNS:,} columns; got {n_columns:,}"
            )
        self.n_columns = n_columns
        for source in self.sources:
            if (wanted := source.define(n_columns)) > n_columns:
                raise SampleError(
                    where(0),
                    f"the features read column {wanted - 1} "
                    f"(counting from 0), but a token has only {n_columns} input column(s)",
                )
