"""Predictions of unequal lengths that scikit-learn can join."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


class Ragged(list[list[T]]):
    """A plain list of lists, except that NumPy can concatenate several of them.

    ``cross_val_predict`` does that to the folds' predictions. An array of objects would serve it
    too, but is not equal to a list.
    """

    def __array_function__(
        self, function: Callable[..., Any], types: Any, args: Any, kwargs: Any
    ) -> Any:
        if function is np.concatenate and len(args) == 1 and not kwargs:
            rows = [row for part in args[0] for row in part]
            if not self._is_table(rows):
                return np.fromiter(rows, object, len(rows))
        return np.empty(0).__array_function__(function, (), args, kwargs)

    @staticmethod
    def _is_table(rows: list[Any]) -> bool:
        """Return whether the rows are equally long lists of labels, which NumPy makes a matrix."""
        even = all(isinstance(row, list) and len(row) == len(rows[0]) for row in rows)
        return even and all(row and not isinstance(row[0], tuple) for row in rows)
