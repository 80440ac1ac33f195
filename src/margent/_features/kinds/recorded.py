"""``features="recording"``: each column's level, and the shape of the stretch around a position.

The shape is that of `Filters`, whose features are averaged over a window and then reduced to the
directions in which those averages vary most.
"""

from typing import Any, Self

import numpy as np

from margent._data.contents import Contents, merged, require
from margent._data.limits import MAX_RECORDED_COLUMNS
from margent._data.sparse_rows import cut, offsets_of
from margent._data.vocabulary import Strings
from margent._features.chunks import Chunk
from margent._features.columns import (
    Columns,
    Frame,
    columns_of,
    is_matrix,
    n_rows,
    read_matrices,
    restore_columns,
)
from margent._features.filters import Filters, Signal, Units, steps_for
from margent._features.kinds.base import Reach, Source
from margent._native.types import Floats, Ints

_DIRECTIONS, _WINDOWS = 64, 2_000
# Stored models rely on these: the positions on each side in a window, and the furthest level that
# counts, in units of a column's spread.
_HALF_WINDOW, _CLIP = 4, 8.0
# The spread of each direction. Neighbours repeat each other's shape, so the penalty must restrain
# those weights more than a level's.
_SPREAD = 0.1


class Recorded(Source):
    """The levels and shapes of a recording. It has no features until it learns or is restored."""

    scales_itself = True
    kind, description, learns = "recording", "levels and shapes of a recording", True

    inputs: Columns
    _units: Units
    _filters: Filters
    _mean: Floats  # (n_groups, n_each)
    _directions: Floats  # (n_features, n_directions)

    @classmethod
    def of(cls, option: object) -> Self | None:
        return cls() if isinstance(option, str) and option == "recording" else None

    @property
    def option(self) -> str:
        return "recording"

    @property
    def reach(self) -> Reach:
        return Reach(*[self._filters.reach + _HALF_WINDOW] * 2)

    def unlabelled(self) -> Self:
        raise ValueError(
            "features='recording' is for taggers. Without labels, leave features out: shapes are "
            "found by default, and kind='shape' forces them."
        )

    def learn(self, samples: list[Any]) -> None:
        number = next(n for n, sample in enumerate(samples) if n_rows(sample))
        if not is_matrix(samples[number]):
            raise TypeError(f"sample {number}: features='recording' takes matrices of numbers")
        self.inputs = columns_of(samples[number])._replace(sparse=False)
        values, offsets = self._read(samples, 0), offsets_of([*map(n_rows, samples)])
        if not 0 < self.inputs.width <= MAX_RECORDED_COLUMNS:
            raise ValueError(
                f"features='recording' takes 1 to {MAX_RECORDED_COLUMNS:,} columns; got "
                f"{self.inputs.width:,}. Without features, the columns are used as they are."
            )
        self._units, rng = Units.of(values), np.random.default_rng(0)
        signal = Signal(self._units.columns(values, offsets), offsets)
        self._filters = Filters.drawn(signal, steps_for(offsets), 128, rng)
        size = 2 * _HALF_WINDOW + 1
        middles = rng.permutation(len(values))[:_WINDOWS]
        positions = (middles[:, None] + np.arange(size) - _HALF_WINDOW).clip(0, len(values) - 1)
        self._mean, rows = self._filters.means(signal, positions.ravel(), size)
        variances, directions = np.linalg.eigh((rows.T @ rows).astype(np.float64) / len(rows))
        kept = slice(None, -_DIRECTIONS - 1, -1)
        scales = np.sqrt(variances[kept].clip(0) + 0.1 * variances[kept].mean() + 1e-6)
        self._directions = _SPREAD * directions[:, kept] / scales

    def extract(self, chunk: Chunk, columns: list[Strings]) -> list[Any]:
        values, offsets = self._read(chunk.samples, chunk.first), chunk.offsets
        signal = Signal(self._units.columns(values, offsets), offsets)
        weights = self._directions.T.astype(np.float32)
        centres = np.einsum(
            "gf,gfd->gd", self._mean, self._directions.reshape(*self._mean.shape, -1)
        )
        shapes = np.empty((len(values), len(weights)))
        for part, features, known in self._filters.features(signal, np.arange(len(values))):
            shapes[part] = (weights @ features.reshape(self._mean.size, -1)).T - known.T @ centres
        levels = np.nan_to_num(signal.columns.T).clip(-_CLIP, _CLIP)
        rows = np.hstack([levels, _window_means(shapes, offsets, _HALF_WINDOW)])
        names = [*self.inputs.feature_names(), *(f"shape[{j}]" for j in range(len(weights)))]
        return [Frame(block, names) for block in cut(rows, offsets)]

    def store(self) -> Contents:
        arrays = {"mean": self._mean, "directions": self._directions}
        contents = Contents({"inputs": self.inputs}, arrays)
        return merged(contents, self._units.store(), self._filters.store())

    @classmethod
    def restore(cls, contents: Contents, n_columns: int) -> Self:
        self = cls()
        self.inputs = restore_columns(contents.header["inputs"])
        width = self.inputs.width
        self._units = Units.restore(contents, width)
        self._filters = filters = Filters.restore(contents, width)
        groups = len(filters.steps) * width
        self._mean = contents.array("mean", np.float64, groups, filters.width // groups)
        self._directions = contents.array("directions", np.float64, filters.width, None)
        outputs = restore_columns(contents.header["matrix"])
        fits = outputs.width == width + self._directions.shape[1] > width
        dense = not (outputs.sparse or self.inputs.sparse)
        bounded = np.abs(self._directions).max(initial=0) < 1e20 and np.abs(self._mean).max() <= 1
        require(fits and dense and bounded, "a recording's features are out of range")
        return self

    def _read(self, samples: list[Any], first: int) -> Floats:
        return np.asarray(read_matrices(samples, first, self.inputs, gaps=True))


def _window_means(rows: Floats, offsets: Ints, half: int) -> Floats:
    """Compute moving means. Rows past the ends of a sequence count as 0, like unknown features."""
    lengths, positions = np.diff(offsets), np.arange(len(rows))
    sums = np.pad(rows.cumsum(axis=0), [(1, 0), (0, 0)])
    stops = np.minimum(positions + half + 1, offsets[1:].repeat(lengths))
    starts = np.maximum(positions - half, offsets[:-1].repeat(lengths))
    return np.asarray((sums[stops] - sums[starts]) / (2 * half + 1))
