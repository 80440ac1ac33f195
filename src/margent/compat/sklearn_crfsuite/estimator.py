"""sklearn-crfsuite's ``CRF``."""

import functools
import itertools
import os
import tempfile
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from margent._data.checks import is_sequence
from margent._data.sparse_rows import cut
from margent._storage.disk import check_destination
from margent._training.options import check_options
from margent.compat._tagger import Model, Tagger, label_text
from margent.compat._trainer import BaseTrainer, Trainer
from margent.compat.sklearn_crfsuite._fileresource import FileResource
from margent.compat.sklearn_crfsuite.metrics import flat_accuracy_score

__all__ = ["CRF"]

_NOT_PARAMETERS = (
    "algorithm",
    "verbose",
    "n_jobs",
    "model_filename",
    "keep_tempfiles",
    "trainer_cls",
)
_ENGINE_NAMES = {
    "min_freq": "feature.minfreq",
    "all_possible_states": "feature.possible_states",
    "all_possible_transitions": "feature.possible_transitions",
    "pa_type": "type",
}
_BATCH_SIZE = 128  # Samples that are read at once.
_CACHED = ("_tagger", "_info")


class CRF(BaseEstimator):  # type: ignore[misc]
    """A linear-chain CRF with the interface and the model files of sklearn-crfsuite.

    It minimises ``sum of -log p(y | x) + c1 |w|_1 + c2 |w|^2``, or runs an online algorithm. None
    selects a parameter's default, and one that the algorithm lacks is an error in `fit`.

    Parameters
    ----------
    algorithm : {"lbfgs", "l2sgd", "ap", "pa", "arow"}, default="lbfgs"
        The first two name the objective, which margent's own solvers minimise.
    min_freq : float, default=0
        Keep only the attribute-label pairs and transitions that occur this often.
    all_possible_states, all_possible_transitions : bool, default=False
        Give weights to the pairs that never occur, too.
    c1, c2 : float, default=0 and 1
    max_iterations : int
        By default unlimited for "lbfgs", 1000 for "l2sgd" and otherwise 100.
    epsilon : float
        The online algorithms stop at this mean loss.
    num_memories, period, delta, linesearch, max_linesearch, calibration_eta, calibration_rate, \
calibration_samples, calibration_candidates, calibration_max_trials
        Checked, and without effect.
    pa_type, c, error_sensitive, averaging : default=1, 1, True and True
        For "pa".
    variance, gamma : float, default=1
        For "arow".
    verbose : bool, default=False
    model_filename : str, optional
        A model to open on first use, which `fit` overwrites.
    keep_tempfiles : bool, default=False
        Keep the file that ``modelfile.name`` makes.
    trainer_cls : class, optional
        A `Trainer` of your own.
    n_jobs : int, optional
        The threads for training and prediction; -1 is every core. sklearn-crfsuite lacks it.

    Attributes
    ----------
    classes_ : list
        The labels, in order of first appearance. Like the rest, it is None before `fit`.
    state_features_, transition_features_ : dict
        The weights by ``(attribute, label)`` and by ``(from, to)``, to six decimals.
    attributes_, num_attributes_
        The attributes that have a weight, and their number.
    size_ : int
        The model's size in bytes.
    tagger_ : Tagger
    training_log_
        With ``iterations`` and ``last_iteration``.
    """

    n_jobs: int | None = None  # For pickles from before there was such an option.

    def __init__(
        self,
        algorithm: str | None = None,
        min_freq: float | None = None,
        all_possible_states: bool | None = None,
        all_possible_transitions: bool | None = None,
        c1: float | None = None,
        c2: float | None = None,
        max_iterations: int | None = None,
        num_memories: int | None = None,
        epsilon: float | None = None,
        period: int | None = None,
        delta: float | None = None,
        linesearch: str | None = None,
        max_linesearch: int | None = None,
        calibration_eta: float | None = None,
        calibration_rate: float | None = None,
        calibration_samples: int | None = None,
        calibration_candidates: int | None = None,
        calibration_max_trials: int | None = None,
        pa_type: int | None = None,
        c: float | None = None,
        error_sensitive: bool | None = None,
        averaging: bool | None = None,
        variance: float | None = None,
        gamma: float | None = None,
        verbose: bool = False,
        model_filename: Any = None,
        keep_tempfiles: bool = False,
        trainer_cls: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})
        self.modelfile = FileResource(model_filename, keep_tempfiles)
        self.training_log_: Any = None
        self._originals: dict[str, Any] = {}  # The labels that are not strings, by their text.

    def fit(self, X: Any, y: Any, X_dev: Any = None, y_dev: Any = None) -> Self:
        """Train afresh. If this fails, the estimator is left as it was.

        Parameters
        ----------
        X : iterable of n_samples lists of feature dicts
        y : iterable of n_samples label lists
        X_dev, y_dev : optional
            Held-out data, which is only reported on in ``training_log_``.

        Returns
        -------
        self
        """
        if (X_dev is None) != (y_dev is None):
            raise ValueError("Pass both X_dev and y_dev to use the holdout data")
        file = FileResource(self.model_filename, self.keep_tempfiles)
        if not file.auto:
            check_destination(self.model_filename)
        given = {n: getattr(self, n) for n in CRF._get_param_names() if n not in _NOT_PARAMETERS}
        params = {
            _ENGINE_NAMES.get(name, name.replace("calibration_", "calibration.")): value
            for name, value in given.items()
            if value is not None
        }
        trainer = (self.trainer_cls or Trainer)(
            algorithm=self.algorithm, params=params, verbose=self.verbose
        )
        trainer._n_threads = self._n_threads()
        labels = _append(trainer, X, y, 0)
        if X_dev is not None:
            labels |= _append(trainer, X_dev, y_dev, 1)
        originals = {label_text(x): x for x in labels if not isinstance(x, str | bytes)}
        if clashes := originals.keys() & labels:
            text = next(iter(clashes))
            raise ValueError(f"the labels {originals[text]!r} and {text!r} would be the same")
        file.write(_trained(trainer, -1 if X_dev is None else 1))
        self.modelfile, self.training_log_, self._originals = file, trainer.logparser, originals
        for name in _CACHED:
            self.__dict__.pop(name, None)
        return self

    def predict(self, X: Any) -> Any:
        """Give each sequence's labels, in an object array that is 2-D if all lengths agree."""
        return np.array(self._labels(X), dtype=object)

    def predict_single(self, xseq: Any) -> list[Any]:
        """Give one sequence's labels."""
        return self._labels([xseq])[0]

    def predict_marginals(self, X: Any) -> Any:
        """Give a ``{label: probability}`` for each item, in an object array as `predict` does."""
        return np.array(self._marginals(X), dtype=object)

    def predict_marginals_single(self, xseq: Any) -> list[dict[Any, float]]:
        """Give a ``{label: probability}`` for each item of one sequence."""
        return self._marginals([xseq])[0]

    def score(self, X: Any, y: Any) -> float:
        """Give the share of items that `predict` labels rightly."""
        return float(flat_accuracy_score(y, self._labels(X)))

    @property
    def tagger_(self) -> Any:
        return self._tagger

    @property
    def classes_(self) -> list[Any] | None:
        return self._tagger and [self._originals.get(x, x) for x in self._tagger.labels()]

    @property
    def size_(self) -> int | None:
        return self._tagger and len(self._model().content)

    @property
    def num_attributes_(self) -> int | None:
        return self._tagger and self._model().scorer.encoder.n_sparse

    @property
    def attributes_(self) -> list[str] | None:
        return self._tagger and self._model().scorer.encoder.feature_names()

    @property
    def state_features_(self) -> Any:
        return self._info and self._info.state_features

    @property
    def transition_features_(self) -> Any:
        return self._info and self._info.transitions

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A new ``model_filename`` is opened on next use."""
        before = self.model_filename
        super().set_params(**params)
        if self.model_filename not in (before, None):
            self.modelfile = FileResource(self.model_filename, self.keep_tempfiles)
            for name in _CACHED:
                self.__dict__.pop(name, None)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return self._tagger is not None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _CACHED}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore a state, which may come from any version of sklearn-crfsuite's own class."""
        CRF.__init__(self)
        self.__dict__.update({name: value for name, value in state.items() if name not in _CACHED})

    @functools.cached_property
    def _tagger(self) -> Any:
        content = self.modelfile.read()
        if content is None:
            return None
        tagger = Tagger()
        tagger._model = Model(content, self.model_filename or "the model")
        return tagger

    @functools.cached_property
    def _info(self) -> Any:
        return self._tagger and self._tagger.info()

    def _model(self) -> Model:
        if self._tagger is None:
            raise NotFittedError("this CRF is not fitted yet; call fit first")
        model: Model = self._tagger._opened()
        return model

    def _n_threads(self) -> int:
        return check_options(n_jobs=self.n_jobs).n_threads

    def _labels(self, X: Any) -> list[list[Any]]:
        labels = np.fromiter(self.classes_ or [], object)
        parts = self._model().each(lambda lattice: lattice.best()[0], X, self._n_threads())
        return [y for offsets, path in parts for y in cut(labels[path].tolist(), offsets)]

    def _marginals(self, X: Any) -> list[list[dict[Any, float]]]:
        results, labels = [], self.classes_ or []
        parts = self._model().each(lambda lattice: lattice.marginals(1.0)[0], X, self._n_threads())
        for offsets, probabilities in parts:
            rows = np.minimum(probabilities, 1.0).tolist()
            results += cut([dict(zip(labels, row, strict=True)) for row in rows], offsets)
        return results


def _append(trainer: Any, X: Any, y: Any, group: int) -> set[Any]:
    """Give the trainer the samples, and return the labels that they have."""
    seen: set[Any] = set()
    absent: Any = object()
    waiting: list[tuple[Any, Any]] = []
    # A generator may hand out one object again and again, changed each time.
    batch_size = _BATCH_SIZE if isinstance(X, list) and isinstance(trainer, BaseTrainer) else 0

    def flush() -> None:
        if batch_size:
            trainer._append_many(waiting, group)
        for xseq, labels in waiting:
            if not batch_size:
                trainer.append(xseq, labels, group)
            seen.update(labels)
        waiting.clear()

    for number, (xseq, yseq) in enumerate(itertools.zip_longest(X, y, fillvalue=absent)):
        if xseq is absent or yseq is absent:
            raise ValueError(f"X and y differ in length: sample {number} is in only one of them")
        waiting.append((xseq, list(yseq) if type(yseq) is list or is_sequence(yseq) else yseq))
        if len(waiting) >= batch_size:
            flush()
    flush()
    return seen


def _trained(trainer: Any, holdout: int) -> bytes:
    if type(trainer).train is BaseTrainer.train:
        content: bytes = trainer._trained(holdout)
        return content
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "model.crfsuite")
        trainer.train(path, holdout=holdout)
        return Path(path).read_bytes()
