"""The interface through which a user defines a structured problem in plain Python."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from margent._data.public import public
from margent._features.columns import is_sparse
from margent._native.types import Floats

MUST_DEFINE = (
    "must define outputs; or best, and for a finite beta also expectation. With best alone, set "
    "beta=inf."
)


@public
class Structure(ABC):
    """The outputs that an input can have, their features and their costs.

    An output ``y`` of an input ``x`` scores ``weights @ joint_features(x, y)``. Define
    `joint_features` and `cost`, and then one of these:

    - `outputs`, if they are few enough to list. That is all that any ``beta`` needs.
    - `best`, which is enough at ``beta=inf``.
    - `best` and `expectation`, for a finite ``beta``.

    Inference must be exact, or the certificate means nothing.
    """

    @abstractmethod
    def joint_features(self, x: Any, y: Any) -> Any:
        """Give the features of an input with one output.

        Parameters
        ----------
        x, y : object

        Returns
        -------
        array-like or sparse matrix of shape (n_features,)
        """

    @abstractmethod
    def cost(self, y_true: Any, y: Any) -> float:
        """Give the cost of predicting ``y``: never negative, and 0 if ``y`` is right.

        Parameters
        ----------
        y_true, y : object

        Returns
        -------
        float
        """

    def outputs(self, x: Any) -> Iterable[Any]:
        """List every output of an input, once each.

        Parameters
        ----------
        x : object

        Returns
        -------
        iterable
        """
        raise NotImplementedError(f"{type(self).__name__} {MUST_DEFINE}")

    def best(self, x: Any, weights: Floats, y_true: Any = None) -> Any:
        """Find the output with the highest score, plus its cost if ``y_true`` is given.

        Parameters
        ----------
        x : object
        weights : ndarray of shape (n_features,)
        y_true : object, optional

        Returns
        -------
        object
        """
        outputs, _, scores = self._enumerate(x, weights, y_true)
        return outputs[int(scores.argmax())]

    def expectation(
        self, x: Any, weights: Floats, beta: float, y_true: Any = None
    ) -> tuple[float, Any]:
        """Sum over outputs, with ``t(y)`` the score plus the cost if ``y_true`` is given.

        Parameters
        ----------
        x : object
        weights : ndarray of shape (n_features,)
        beta : float
            Finite.
        y_true : object, optional

        Returns
        -------
        value : float
            ``log(sum_y exp(beta t(y))) / beta``.
        features : array-like of shape (n_features,)
            The mean joint features, with ``p(y)`` proportional to ``exp(beta t(y))``.
        """
        _, features, scores = self._enumerate(x, weights, y_true)
        return soft_best(features, scores, beta)

    def completions(self, x: Any, y_true: Any) -> Iterable[Any]:
        """List the outputs that a training label allows. Define this to train on partial labels.

        Parameters
        ----------
        x, y_true : object

        Returns
        -------
        iterable
            Distinct outputs, each of cost 0. By default, ``y_true`` alone.
        """
        return [y_true]

    def _enumerate(self, x: Any, weights: Floats, y_true: Any) -> tuple[list[Any], Floats, Floats]:
        outputs = list(self.outputs(x))
        features = np.array([as_vector(self.joint_features(x, y)) for y in outputs])
        if not np.isfinite(features).all():
            raise ValueError("the joint features must be finite, not NaN or infinity")
        costs = [0.0 if y_true is None else self.cost(y_true, y) for y in outputs]
        return outputs, features, features @ weights + np.array(costs)


def defines(structure: Structure, *methods: str) -> bool:
    return all(getattr(type(structure), m) is not getattr(Structure, m) for m in methods)


def soft_best(features: Floats, scores: Floats, beta: float) -> tuple[float, Floats]:
    """Return the tempered maximum of the outputs' scores, and their mean features under it."""
    if len(scores) == 1 or beta == math.inf:
        return float(scores.max()), features[scores.argmax()]
    return float(logsumexp(beta * scores)) / beta, softmax(beta * scores) @ features


def as_vector(features: Any) -> Floats:
    return np.array(features.toarray() if is_sparse(features) else features, np.float64).ravel()
