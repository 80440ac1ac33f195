"""What the estimators share whose samples are the rows of one matrix."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from margent._estimators.base import Estimator
from margent._models.label_sets import LabelSetModel
from margent._models.rows import RowModel
from margent._training.matrix import read_rows

R = TypeVar("R", bound=RowModel | LabelSetModel)


class RowEstimator(Estimator[R]):
    """An estimator that reads and describes its rows as scikit-learn's estimators do."""

    @property
    def feature_names_(self) -> NDArray[np.object_]:
        return self._fitted().columns.feature_names()

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        if self._fitted().columns.names is None:
            raise AttributeError("the training data had no feature names")
        return self.feature_names_

    @property
    def n_features_in_(self) -> int:
        return int(self._fitted().columns.width)

    def _samples(self, X: object) -> object:
        return read_rows(self, X, reset=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = getattr(self, "kernel", None) == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags
