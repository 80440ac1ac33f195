"""A trained model of rows of numbers: standardisation, perhaps a kernel, and linear scores."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from margent._data.checks import describe, is_sequence
from margent._data.contents import Contents, merged, require
from margent._data.labels import PackedLabels, Targets, label_array, pack_single_labels
from margent._data.places import Place, SampleError
from margent._data.sparse_rows import SparseRows
from margent._features.columns import Columns, batch_of, is_sparse, restore_columns
from margent._inference.potentials import Packed, restricted
from margent._models.base import restore_betas
from margent._models.expansion import csr_of
from margent._models.kernel import (
    Kernel,
    attached_kernel,
    kernel_code,
    restore_kernel,
    store_kernel,
)
from margent._models.nodes import NodeModel, Request
from margent._models.scorer import Scorer
from margent._native.types import Floats, Ints
from margent._structures.independent import Independent

# Kernel values are made this many at a time.
_CHUNK = 1 << 23


class Scored(NamedTuple):
    """Samples of one node each, with a padded row of the labels' scores."""

    scores: Floats

    @property
    def offsets(self) -> Ints:
        return np.arange(len(self.scores) + 1)


@dataclasses.dataclass(frozen=True, eq=False)
class RowModel(NodeModel):
    """A linear model of ``(rows - shift) / scale``, or of its kernel values with the landmarks."""

    columns: Columns
    kernel: Kernel | None = None
    landmarks: Any = None  # A matrix; or for a precomputed kernel, column numbers.
    # Both are empty unless the rows are standardised.
    shift: Floats = dataclasses.field(default_factory=lambda: np.empty(0))
    scale: Floats = dataclasses.field(default_factory=lambda: np.empty(0))

    def parts(self, X: Any) -> list[Scored]:
        return [Scored(self.scores(X))]

    def potentials(self, part: Scored, request: Request) -> Packed:
        rows = part.scores if request.allowed is None else restricted(part.scores, request.allowed)
        maxima = rows.max(axis=1, keepdims=True)
        if len(bad := np.flatnonzero(maxima == -np.inf)):
            raise SampleError(Place(int(bad[0])), "none of these labels is possible", "allowed")
        # Near a maximum of 0, a probability close to 1 keeps its precision.
        return Packed(Independent(part.offsets, self.scorer.n_states), rows - maxima)

    def decode(self, potentials: Packed) -> Ints:
        return np.asarray(potentials.nodes.argmax(axis=1))

    def targets(self, y: Any, offsets: Ints, name: str) -> Targets:
        labels = read_labels(y, len(offsets) - 1, name)
        return labels.targets(self.scorer.classes, name, strict=name != "y")

    def arrange_labels(self, parts: Iterable[tuple[Ints, Ints]]) -> NDArray[Any]:
        [(_, ids)] = parts
        return label_array(self.scorer.classes)[ids]

    def arrange_probabilities(self, parts: Iterable[tuple[Ints, Floats]]) -> Floats:
        [(_, rows)] = parts
        return rows

    def label_scores(self, X: Any, allowed: Any = None) -> Floats:
        """Return ``(n_samples, n_classes)`` scores, with -inf for labels that are not allowed."""
        [part] = parts = self.parts(X)
        [possible] = self.each(lambda packed: packed.nodes > -np.inf, parts, allowed)
        return np.where(possible, part.scores, -np.inf)[:, : self.scorer.n_states]

    def scores(self, rows: Any, offsets: Any = None) -> Floats:
        """Compute padded potentials for a matrix's rows, which ``offsets`` groups as samples."""
        rows = standardised(rows, self.shift, self.scale)
        if self.kernel is None:
            batch = batch_of(rows, self.scorer.encoder.matrices[0])
            return self.scorer.scores(batch if offsets is None else batch._replace(offsets=offsets))
        step, columns = _CHUNK // self.scorer.encoder.n_dense + 1, self.scorer.encoder.matrices[0]
        return np.concatenate(
            [
                self.scorer.scores(batch_of(self._similarities(rows[i : i + step]), columns), i)
                for i in range(0, max(rows.shape[0], 1), step)
            ]
        )

    def _similarities(self, rows: Any) -> Any:
        assert self.kernel is not None
        if not rows.shape[0]:
            return rows
        if self.kernel.function == "precomputed":
            return rows[:, self.landmarks]
        return self.kernel(rows, self.landmarks)

    def store(self) -> Contents:
        arrays: dict[str, Any] = {"shift": self.shift, "scale": self.scale}
        if self.kernel is not None:
            arrays["landmarks"] = self.landmarks
            if is_sparse(self.landmarks):
                arrays["landmarks"] = self.landmarks.data
                arrays["landmark_columns"] = self.landmarks.indices.astype(np.int32)
                arrays["landmark_offsets"] = self.landmarks.indptr.astype(np.int64)
        kernel = store_kernel(self.kernel)
        header = {"columns": self.columns, "kernel": kernel}
        return merged(super().store(), Contents(header, arrays))

    @classmethod
    def restore(cls, contents: Contents) -> Self:
        scorer, header = Scorer.restore(contents, chain=False), contents.header
        columns, inputs = restore_columns(header["columns"]), scorer.encoder.matrices[0]
        require(scorer.encoder.n_dense + scorer.encoder.n_sparse == inputs.width, "stray features")
        require(scorer.states_per_label == 1, "stray states")
        length = columns.width if contents.arrays["shift"].size else 0
        shift, scale = (contents.array(name, np.float64, length) for name in ("shift", "scale"))
        require((scale >= np.finfo(float).tiny).all(), "a scale is too small")
        kernel, landmarks = restore_kernel(header["kernel"]), None
        if kernel is None:
            require(inputs == columns, "the weights do not match the columns")
        else:
            require(inputs.width and not inputs.sparse, "the kernel has no landmarks")
            landmarks = _landmarks(contents, kernel, inputs.width, columns.width)
        return cls(*restore_betas(contents), scorer, columns, kernel, landmarks, shift, scale)

    def code(self) -> dict[str, object]:
        return kernel_code(self.kernel)

    def with_code(self, code: Mapping[str, object], origin: object) -> Self:
        return dataclasses.replace(self, kernel=attached_kernel(self.kernel, code, origin))


def _landmarks(contents: Contents, kernel: Kernel, count: int, width: int) -> Any:
    if kernel.function == "precomputed":
        indices = contents.array("landmarks", np.int64, count)
    elif "landmark_columns" in contents.arrays:
        indices = contents.array("landmark_columns", np.int32, None)
    else:
        return contents.array("landmarks", np.float64, count, width)
    require(((indices >= 0) & (indices < width)).all(), "a landmark is out of range")
    if kernel.function == "precomputed":
        return indices
    values = contents.array("landmarks", np.float64, len(indices))
    offsets = contents.offsets("landmark_offsets", count, len(indices))
    return csr_of(SparseRows(offsets, indices, values), width)


def read_labels(y: Any, count: int, name: str = "y") -> PackedLabels:
    """Read one entry per sample, in any of the forms that scikit-learn's classifiers take."""
    if y is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None")
    if hasattr(y, "__array__"):
        y = column_or_1d(np.asarray(y), warn=True)
    if not is_sequence(y):
        raise TypeError(f"{name} must hold one label per sample; got {describe(y)}")
    entries = list(y)
    if entries and all(isinstance(entry, list) and len(entry) == 1 for entry in entries):
        entries = list(column_or_1d(entries, warn=True))
    if entries and all(isinstance(entry, float | np.floating) for entry in entries):
        with np.errstate(invalid="ignore"):
            check_classification_targets(entries)
    labels = pack_single_labels(entries, name)
    labels.check_lengths(np.arange(count + 1), name)
    return labels


def standardised(rows: Any, shift: Floats, scale: Floats) -> Any:
    if not len(shift):
        return rows
    if is_sparse(rows) and not shift.any():
        return scipy.sparse.csr_matrix(rows.multiply(1 / scale))
    return np.asarray(rows - shift) / scale
