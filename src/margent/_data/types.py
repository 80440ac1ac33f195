"""Names for what the public interface takes and gives, which a user's type checker reads."""

import os
from collections.abc import Callable, Iterable, Mapping, Set
from typing import IO, Any, Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike


class Sparse(Protocol):
    """One of SciPy's sparse matrices or arrays."""

    def tocsr(self) -> Any: ...


class DaskFuture(Protocol):
    """One of Dask's futures."""

    def result(self) -> Any: ...


FilePath: TypeAlias = str | os.PathLike[str]
ModelFile: TypeAlias = FilePath | IO[bytes]
Seed: TypeAlias = int | np.integer[Any] | np.random.RandomState | np.random.Generator | None

Matrix: TypeAlias = ArrayLike | Sparse | Iterable[ArrayLike]
# A sample is a matrix, or a list of tokens, of feature dicts or of attribute lists.
Sequences: TypeAlias = Iterable[Iterable[object] | Sparse]
# A Dask bag, or a delayed object or a future for each partition.
Partitions: TypeAlias = Iterable[DaskFuture | Iterable[object]]
SampleWeight: TypeAlias = ArrayLike | None

# A label comes back with the type that it went in with, which a checker cannot follow.
Label: TypeAlias = Any
GivenLabel: TypeAlias = str | float | np.generic
# What is known of one item: its label, the labels that it may have, or nothing.
Entry: TypeAlias = GivenLabel | Set[GivenLabel] | None
Entries: TypeAlias = Iterable[Entry] | ArrayLike
# To mypy, a list of rows with different kinds of entry is only a list of objects.
EntryLists: TypeAlias = Iterable[Iterable[Entry] | object]

# None, where the options rule a result out. As Any, it spares users a check that they do not need.
MaybeNone: TypeAlias = Any

Cost: TypeAlias = Literal["hamming"] | float | Mapping[tuple[Label, Label], float] | None
ClassPrior: TypeAlias = Mapping[Label, float] | None
Classes: TypeAlias = Iterable[GivenLabel] | None
Constraints: TypeAlias = (
    Literal["bio", "bioes"]
    | Iterable[tuple[GivenLabel | None, GivenLabel | None] | list[Label]]
    | None
)
Solver: TypeAlias = Literal["auto", "dual", "lbfgs"]
SupportRule: TypeAlias = Literal["auto", "observed", "all"]
Inference: TypeAlias = Literal["auto", "exact", "relaxed"]
MarginMethod: TypeAlias = Literal["auto", "sdp", "alternating", "relabel"]
KernelOption: TypeAlias = (
    Literal["linear", "poly", "polynomial", "rbf", "laplacian", "sigmoid", "cosine"]
    | Literal["chi2", "additive_chi2"]
    | Callable[[Any, Any], Matrix]
    | None
)
