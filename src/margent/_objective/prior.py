"""A known share of the nodes for one label, as a constraint on the clamped term.

The clamped term A(potentials + clamp) is the largest expected score plus entropy / beta over
distributions of allowed labellings. Keeping only the distributions that give the label its share
leaves it convex, and by duality turns it into

    min over shift of  sum_n weight_n (A_n(clamp + shift label) - shift share length_n)

(posterior regularisation: Ganchev, Graca, Gillenwater and Taskar, 2010).
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from margent._data.checks import check_number, describe
from margent._data.labels import is_label
from margent._data.types import Label
from margent._native.types import Bools

_TRIALS = 40


class Prior(NamedTuple):
    """The states of a label, and the share of all nodes that it has."""

    states: Bools
    share: float


def check_prior(prior: Any) -> tuple[Label, float]:
    if not isinstance(prior, Mapping) or len(prior) != 1 or not all(map(is_label, prior)):
        raise TypeError(
            f"class_prior must give one label's share, as in {{'O': 0.85}}; got {describe(prior)}"
        )
    [(label, share)] = prior.items()
    if not check_number(f"class_prior[{label!r}]", share, zero=False) < 1:
        raise ValueError(f"class_prior[{label!r}] must be below 1; got {share}")
    return label, float(share)


class ShiftSearch:
    """A secant search for an increasing function's root, from the last root and slope."""

    def __init__(self, slope: float) -> None:
        self._shift, self._slope = 0.0, slope

    def run(self, excess: Callable[[float], float], tol: float) -> tuple[float, float]:
        """Return the last shift that was tried, and its excess."""
        low, high, shift = -math.inf, math.inf, self._shift
        value = excess(shift)
        for _ in range(_TRIALS):
            # At beta = inf the function has steps, and may have no root.
            if not abs(value) > tol or high - low < 1e-6 * abs(shift):
                break
            low, high = (low, shift) if value > 0 else (shift, high)
            trial = shift - value / self._slope
            trial = trial if low < trial < high else (low + high) / 2
            trial_value = excess(trial)
            self._slope = max((trial_value - value) / (trial - shift or math.inf), self._slope / 4)
            shift, value = trial, trial_value
        self._shift = shift
        return shift, value
