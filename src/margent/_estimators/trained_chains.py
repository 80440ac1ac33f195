"""What `ChainTagger` and `ChainTaggerCV` share, which is everything but ``fit``."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from margent._data.labels import label_array
from margent._data.types import EntryLists, ModelFile, SampleWeight, Sequences
from margent._estimators.base import read_only
from margent._estimators.chains import ChainEstimator
from margent._estimators.supervised import Supervised
from margent._models import chain_details, files
from margent._models.chain import ChainModel
from margent._native.types import Floats
from margent.metrics import token_accuracy


class TrainedChains(ChainEstimator[ChainModel], Supervised[ChainModel, Sequences, EntryLists]):
    """A chain that was trained on labels."""

    _model_type = ChainModel

    def save(self, path: ModelFile) -> None:
        """Write the model to a file that `margent.load` opens.

        The file holds data only, and replaces any old one in a single step.

        Parameters
        ----------
        path : str, path-like or binary file
            The file, or one that is open. A path that ends in ``.crfsuite`` gets CRFsuite's
            format, and a model which that cannot hold is refused.
        """
        if files.names_crfsuite(path):
            files.write_crfsuite(path, self._fitted())
        else:
            super().save(path)

    def explain(
        self, X: Sequences, *, allowed: EntryLists | None = None
    ) -> list[list[dict[str, Any]]]:
        """Split the score of each sequence's best path into its parts.

        Parameters
        ----------
        X : iterable of n_samples sequences
        allowed : iterable of n_samples lists, optional
            As in `predict`. Give whole labellings to explain those.

        Returns
        -------
        list of n_samples lists with a dict for each item
            ``label``; ``features``, from each name to its value times its weight, the largest in
            size first; ``intercept``; and ``transition``, from the label before. All the numbers
            sum to the score that `predict_nbest` gives.
        """
        return chain_details.explanations(self._fitted(), X, allowed)

    def score(
        self,
        X: Sequences,
        y: EntryLists,
        sample_weight: SampleWeight = None,
        *,
        allowed: EntryLists | None = None,
    ) -> float:
        """Give the share of items that `predict` labels rightly.

        Parameters
        ----------
        X : iterable of n_samples sequences
        y : iterable of n_samples label lists
        sample_weight : array-like of shape (n_samples,), optional
        allowed : iterable of n_samples lists, optional
            As in `predict`.

        Returns
        -------
        float
            `margent.metrics.token_accuracy` of the prediction.
        """
        return token_accuracy(y, self.predict(X, allowed=allowed), sample_weight=sample_weight)

    @property
    def classes_(self) -> NDArray[Any]:
        return label_array(self._fitted().scorer.classes)

    @property
    def coef_(self) -> Floats:
        return read_only(self._fitted().scorer.coefficients)

    @property
    def intercept_(self) -> Floats:
        return read_only(self._fitted().scorer.weights.intercepts)

    @property
    def transitions_(self) -> Floats:
        return read_only(self._fitted().scorer.weights.transitions)

    @property
    def edge_coef_(self) -> Floats:
        scorer = self._fitted().scorer
        mask = scorer.encoder.bigram_mask()
        return read_only(scorer.edge_coefficients[mask[: scorer.weights.bigrams.n_rows]])

    @property
    def edge_feature_names_(self) -> NDArray[np.object_]:
        encoder = self._fitted().scorer.encoder
        return self.feature_names_[encoder.n_dense :][encoder.bigram_mask()]
