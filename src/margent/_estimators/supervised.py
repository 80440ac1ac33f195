"""What the estimators share that minimise the objective on labelled samples."""

import functools
from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar, cast

from margent._data.types import MaybeNone, SampleWeight
from margent._estimators.base import Estimator, M
from margent._inference.probability import finite_beta
from margent._solvers.monitor import Record
from margent._training.options import Options
from margent._training.report import RESULTS, Report

Samples = TypeVar("Samples")
Labels = TypeVar("Labels")
F = TypeVar("F", bound=Callable[..., object])


class Supervised(Estimator[M], Generic[M, Samples, Labels]):
    """An estimator that reports on its solver and can be calibrated, generic in X and y."""

    objective_: float
    lower_bound_: float | MaybeNone
    duality_gap_: float | MaybeNone
    n_iter_: int
    converged_: bool
    history_: list[Record]

    _saved_results: tuple[str, ...] = RESULTS

    def calibrate(self, X: Samples, y: Labels, sample_weight: SampleWeight = None) -> Self:
        """Set ``prediction_beta_`` to make held-out labels likeliest. Predictions do not change.

        A cost makes probabilities too sure, which only chains correct by themselves. At
        ``beta=inf`` there are none until this has run.

        Parameters
        ----------
        X : n_samples samples, as in `fit`, that were not used in training
        y : their labels, as in `fit`
            A label that the model lacks counts as unknown, and a sample that breaks the
            constraints is left out.
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        model = self._fitted()
        self._model = model.calibrated(self._samples(X), y, sample_weight, self._n_threads())
        return self

    @property
    def prediction_beta_(self) -> float:
        return float(self._fitted().prediction_beta)

    def _previous(self, options: Options) -> M | None:
        """Return the model to warm-start from, if there is one."""
        return self._model if options.warm_start and self.__sklearn_is_fitted__() else None

    def _adopt(self, model: M, report: Report) -> Self:
        self._model, self._layout = model, None
        self.objective_ = report.objective
        self.lower_bound_ = report.lower_bound
        self.duality_gap_ = report.duality_gap
        self.n_iter_ = report.n_iter
        self.converged_ = report.converged
        self.history_ = report.history
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class _Guarded:
    """A descriptor for a method that exists only while the model has probabilities."""

    def __init__(self, method: Any) -> None:
        self._method = method
        functools.update_wrapper(self, method)  # type: ignore[arg-type]

    def __get__(self, owner: Any, kind: type) -> Any:
        if owner is not None:
            finite_beta(getattr(owner, "prediction_beta_", owner.beta))
        return self._method.__get__(owner, kind)


def needs_probabilities(method: F) -> F:
    """Hide a method while the model has no probabilities, as scikit-learn expects of a classifier.

    Unlike its ``available_if``, this gives an error that says why.
    """
    return cast(F, _Guarded(method))
