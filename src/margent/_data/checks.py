"""Checks and wording shared by everything that takes a user's arguments."""

import math
import numbers
import re
import reprlib
import sys
import warnings
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from margent._native.types import Floats

_CONTROL = re.compile("[\0-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 60


class NoDataError(ValueError):
    """There is nothing to train on. For one partition among several, that is no fault."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn, naming the caller's line however deep in the package this is."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(
        ("margent.", "contextlib")
    ):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, level)


def describe(value: object) -> str:
    """Describe a value and its type, briefly enough for an error message."""
    if value is None:
        return "None"
    if hasattr(value, "shape") and not np.isscalar(value):
        return f"{type(value).__name__} of shape {value.shape}"
    return f"{type(value).__name__} {_SHORT.repr(value)}"


def printable(text: str) -> str:
    """Escape the characters that a terminal would act on, except line ends."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def is_sequence(value: object) -> bool:
    """Return whether iterating gives items in order, rather than characters, keys or a shuffle."""
    return (
        isinstance(value, Iterable)
        and not isinstance(value, str | bytes | Mapping | set | frozenset)
        and getattr(value, "ndim", 1) > 0
    )


def check_number(name: str, value: Any, *, zero: bool = True, infinite: bool = False) -> float:
    """Return a non-negative option as a float."""
    wanted = f"{name} must be a {'' if infinite else 'finite '}number {'>=' if zero else '>'} 0"
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{wanted}; got {describe(value)}")
    number = float(value)
    if not number >= 0 or (number == 0 and not zero) or (number == math.inf and not infinite):
        raise ValueError(f"{wanted}; got {value}")
    return number


def check_real(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise TypeError(f"{name} must be a finite number; got {describe(value)}")
    return float(value)


def check_integer(name: str, value: Any, minimum: float = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer; got {describe(value)}")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}; got {value}")
    return int(value)


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, numbers.Integral | np.bool_):
        raise TypeError(f"{name} must be True or False; got {describe(value)}")
    return bool(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")
    return value


def check_sample_weight(sample_weight: Any, n_samples: int) -> Floats:
    if sample_weight is None:
        return np.ones(n_samples)
    try:
        weights = np.array(sample_weight, dtype=np.float64)
    except (TypeError, ValueError):
        raise TypeError(
            f"sample_weight must hold one number per sample; got {describe(sample_weight)}"
        ) from None
    if weights.shape != (n_samples,):
        raise ValueError(f"sample_weight must have shape ({n_samples},); got {weights.shape}")
    if len(bad := np.flatnonzero(~np.isfinite(weights) | (weights < 0))):
        n = bad[0]
        raise ValueError(f"sample {n}: a weight must be finite and >= 0; got {weights[n]}")
    if n_samples and not weights.any():
        raise NoDataError("every sample weight is zero; at least one must be positive")
    return weights


def require_training_data(labelled_weights: Floats) -> None:
    """Raise unless a labelled sample has a positive weight."""
    if not labelled_weights.any():
        raise NoDataError("there is no training data: no sample of positive weight has a label")
