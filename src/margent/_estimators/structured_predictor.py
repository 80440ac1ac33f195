"""The predictor of any structure that a user defines."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from margent._data.checks import check_sample_weight, describe
from margent._data.public import public
from margent._data.types import SampleWeight, Seed, Solver
from margent._estimators.base import read_only
from margent._estimators.supervised import Supervised
from margent._models.user import UserModel, UserSamples, listed, outputs_for
from margent._native.types import Floats
from margent._structures.user import Structure
from margent._training.options import check_options
from margent._training.sequences import Inputs
from margent._training.user import train_structure


@public
class StructuredPredictor(Supervised[UserModel, Iterable[object], Iterable[object]]):
    """Train any `Structure` with margent's objective, solvers and certificate.

    The objective is that of `ChainTagger`, with the structure's own features and cost. Time goes
    mostly to the structure's Python code. The dual solver keeps a vector of ``n_features`` for
    each sample, and up to 16 at ``beta=inf``.

    Parameters
    ----------
    structure : Structure
    beta, l2, l1, solver, tol, max_iter, warm_start, random_state, verbose
        As in `ChainTagger`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    prediction_beta_, objective_, lower_bound_, duality_gap_, n_iter_, converged_, history_
        As in `ChainTagger`.
    """

    _model_type = UserModel

    def __init__(
        self,
        structure: Structure | None = None,
        *,
        beta: float = 1.0,
        l2: float = 1.0,
        l1: float = 0.0,
        solver: Solver = "auto",
        tol: float = 1e-3,
        max_iter: int | None = None,
        warm_start: bool = False,
        random_state: Seed = 0,
        verbose: bool = False,
    ) -> None:
        self.structure = structure
        self.beta = beta
        self.l2 = l2
        self.l1 = l1
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self, X: Iterable[object], y: Iterable[object], sample_weight: SampleWeight = None
    ) -> Self:
        """Train the model. If this fails, the estimator is left as it was.

        Parameters
        ----------
        X : iterable of n_samples inputs
        y : iterable of n_samples outputs
            None is left out. For other partial labels, see `Structure.completions`.
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        options = check_options(
            beta=self.beta,
            cost="hamming",  # Stands for the structure's own.
            l2=self.l2,
            l1=self.l1,
            solver=self.solver,
            tol=self.tol,
            max_iter=self.max_iter,
            warm_start=self.warm_start,
            random_state=self.random_state,
            verbose=self.verbose,
        )
        inputs, previous = Inputs(X, y, sample_weight), self._previous(options)
        return self._adopt(*train_structure(inputs, self._structure(), options, previous))

    def predict(self, X: Iterable[object]) -> list[Any]:
        """Find each input's best output.

        Parameters
        ----------
        X : iterable of n_samples inputs

        Returns
        -------
        list of n_samples outputs
        """
        return self._fitted().predict(self._samples(X))

    def log_probability(self, X: Iterable[object], y: Iterable[object]) -> Floats:
        """Give the natural logarithm of each output's probability.

        This needs `Structure.outputs` or `Structure.expectation`.

        Parameters
        ----------
        X : iterable of n_samples inputs
        y : iterable of n_samples outputs

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._fitted().log_probability(self._samples(X), y)

    def score(
        self, X: Iterable[object], y: Iterable[object], sample_weight: SampleWeight = None
    ) -> float:
        """Give the mean cost of the predictions, negated so that higher is better.

        Parameters
        ----------
        X : iterable of n_samples inputs
        y : iterable of n_samples outputs
            None is left out.
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        float
        """
        structure, samples = self._samples(X)
        outputs = outputs_for(samples, y)
        known = [output is not None for output in outputs]
        weights = check_sample_weight(sample_weight, len(samples)) * known
        if not weights.any():
            raise ValueError("there are no labelled samples to score")
        pairs = zip(outputs, self.predict(samples), strict=True)
        costs = [0 if gold is None else structure.cost(gold, best) for gold, best in pairs]
        return -float(np.average(costs, weights=weights))

    @property
    def coef_(self) -> Floats:
        return read_only(self._fitted().weights)

    def _structure(self) -> Structure:
        if not isinstance(self.structure, Structure):
            raise TypeError(
                "structure must be an instance of a subclass of margent.Structure; "
                f"got {describe(self.structure)}"
            )
        return self.structure

    def _samples(self, X: object) -> UserSamples:
        return UserSamples(self._structure(), listed("X", X))

    def _attach(self, code: Mapping[str, object], path: object) -> None:
        super()._attach({name: x for name, x in code.items() if name != "structure"}, path)
        if "structure" not in code:
            raise ValueError(
                f"{path}: a model file holds no code, so give the structure again, as in "
                "margent.load(path, structure=my_structure)"
            )
        self.set_params(structure=code["structure"])._structure()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags
