"""Scores for states that differ in what a stretch of a recording looks like."""

from typing import NamedTuple

import numpy as np

from margent._data.contents import Contents, merged, require
from margent._features.filters import BRIDGE, Filters, Signal, Units
from margent._native.types import Floats, Ints, Singles

MOST_LAGS = 64
# The degrees of freedom of a prediction's error. Its heavy tails keep a spike from being a state.
FREEDOM = 8.0
_CHUNK = 1 << 19


class FilterScores(NamedTuple):
    """A linear function of the features of `Filters`. An unknown group of them adds nothing."""

    filters: Filters
    weights: Floats  # (n_features, n_states)
    biases: Floats  # (n_groups, n_states)

    @property
    def reach(self) -> int:
        return self.filters.reach

    def scores(self, signal: Signal, positions: Ints) -> Floats:
        out = np.empty((len(positions), self.weights.shape[1]))
        weights = self.weights.T.astype(np.float32)
        for part, features, known in self.filters.features(signal, positions):
            out[part] = (
                weights @ features.reshape(len(self.weights), -1)
            ).T + known.T @ self.biases
        return out

    def store(self) -> Contents:
        linear = Contents({}, {"shape_weights": self.weights, "shape_biases": self.biases})
        return merged(self.filters.store(), linear)

    @classmethod
    def restore(cls, contents: Contents, n_columns: int, k: int) -> "FilterScores":
        filters = Filters.restore(contents, n_columns)
        weights = contents.array("shape_weights", np.float64, filters.width, k)
        require(np.abs(weights).max() < 1e20, "a filter's weight is out of range")
        groups = len(filters.steps) * n_columns
        return cls(filters, weights, contents.array("shape_biases", np.float64, groups, k))


class Autoregression(NamedTuple):
    """A model for each state of each column from its past. A column with a gap there adds 0."""

    coefficients: Floats  # (n_columns, n_states, 1 + n_lags), the constant first.
    spreads: Floats  # (n_columns, n_states)

    @property
    def reach(self) -> int:
        return int(self.coefficients.shape[2]) - 1 + BRIDGE

    def scores(self, signal: Signal, positions: Ints) -> Floats:
        """Compute log densities, up to a constant, as the mean of both directions in time.

        Either alone would put a switch late or early, since its lags reach across.
        """
        out, size = np.zeros((len(positions), self.spreads.shape[1])), self.coefficients.size
        for start in range(0, len(positions), step := _CHUNK // size + 256):
            part = slice(start, start + step)
            for direction in (-1, 1):
                lagged = history(signal, positions[part], self.coefficients.shape[2] - 1, direction)
                out[part] += np.nansum(self.log_densities(lagged), axis=0).T / 2
        return out

    def errors(self, lagged: Singles) -> Floats:
        """Return ``(n_columns, n_states, n_positions)`` residuals, in units of the spreads."""
        expected = self.coefficients[:, :, :1] + self.coefficients[:, :, 1:] @ lagged[:, 1:]
        return np.asarray((lagged[:, :1] - expected) / self.spreads[:, :, None])

    def log_densities(self, lagged: Singles) -> Floats:
        tails = (FREEDOM + 1) / 2 * np.log1p(self.errors(lagged) ** 2 / FREEDOM)
        return np.asarray(-np.log(self.spreads)[:, :, None] - tails)

    def store(self) -> Contents:
        return Contents({}, {f"shape_{name}": array for name, array in self._asdict().items()})

    @classmethod
    def restore(cls, contents: Contents, n_columns: int, k: int) -> "Autoregression":
        coefficients = contents.array("shape_coefficients", np.float64, n_columns, k, None)
        spreads = contents.array("shape_spreads", np.float64, n_columns, k)
        sized = coefficients.size and coefficients.shape[2] <= MOST_LAGS + 1
        bounded = np.abs(coefficients).max(initial=0) < 1e20 and (spreads > 1e-20).all()
        require(sized and bounded, "an autoregression is out of range")
        return cls(coefficients, spreads)


_METHODS: dict[str, type[FilterScores | Autoregression]] = {
    "filters": FilterScores,
    "autoregression": Autoregression,
}


class Shapes(NamedTuple):
    """A map from a recording's values to a log likelihood ratio for each state and position."""

    units: Units
    reader: FilterScores | Autoregression

    @property
    def method(self) -> str:
        return next(name for name, kind in _METHODS.items() if isinstance(self.reader, kind))

    def scores(self, values: Floats, offsets: Ints) -> Floats:
        signal = Signal(self.units.columns(values, offsets), offsets)
        return self.reader.scores(signal, np.arange(len(values)))

    def for_states(self, order: Ints) -> "Shapes":
        if isinstance(reader := self.reader, Autoregression):
            return self._replace(reader=Autoregression(*(array[:, order] for array in reader)))
        weights, biases = reader.weights[:, order], reader.biases[:, order]
        return self._replace(reader=FilterScores(reader.filters, weights, biases))

    def store(self) -> Contents:
        return merged({"shapes": self.method}, self.units.store(), self.reader.store())

    @classmethod
    def restore(cls, contents: Contents, n_columns: int, k: int) -> "Shapes | None":
        if (method := contents.header.get("shapes")) is None:
            return None
        require(method in _METHODS, "unknown shapes")
        reader = _METHODS[method].restore(contents, n_columns, k)
        return cls(Units.restore(contents, n_columns), reader)


def history(signal: Signal, positions: Ints, n_lags: int, direction: int = -1) -> Singles:
    """Return the ``(n_columns, 1 + n_lags, n_positions)`` lagged values: NaN past an end."""
    lagged = signal.columns.take(
        positions + direction * np.arange(n_lags + 1)[:, None], axis=1, mode="clip"
    )
    lagged[:, :, signal.distances_to_ends(positions)[direction > 0] < n_lags] = np.nan
    return lagged
