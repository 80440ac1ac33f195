"""CRFsuite's algorithms and their parameters, under the engine's names."""

import math
from typing import Any

from margent._data.checks import check_choice, describe
from margent._solvers.online import AROW, PASSIVE_AGGRESSIVE, PERCEPTRON, StepRule

NO_LIMIT = 2**31 - 1
_SHARED = {
    "feature.minfreq": 0.0,
    "feature.possible_states": False,
    "feature.possible_transitions": False,
}
_ONLINE = {"max_iterations": 100, "epsilon": 0.0}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "lbfgs": {
        "c1": 0.0,
        "c2": 1.0,
        "max_iterations": NO_LIMIT,
        "num_memories": 6,
        "epsilon": 1e-5,
        "period": 10,
        "delta": 1e-5,
        "linesearch": "MoreThuente",
        "max_linesearch": 20,
    },
    "l2sgd": {
        "c2": 1.0,
        "max_iterations": 1000,
        "period": 10,
        "delta": 1e-6,
        "calibration.eta": 0.1,
        "calibration.rate": 2.0,
        "calibration.samples": 1000.0,
        "calibration.candidates": 10,
        "calibration.max_trials": 20,
    },
    "ap": _ONLINE,
    "pa": {"type": 1, "c": 1.0, "error_sensitive": True, "averaging": True, **_ONLINE},
    "arow": {"variance": 1.0, "gamma": 1.0, **_ONLINE},
}
_ALIASES = {"averaged-perceptron": "ap", "passive-aggressive": "pa"}
_CHOICES = {"linesearch": ("MoreThuente", "Backtracking", "StrongBacktracking"), "type": (0, 1, 2)}
_HELP = {
    "feature.minfreq": "Keep only the features that occur at least this often.",
    "feature.possible_states": "Give every attribute a weight for every label.",
    "feature.possible_transitions": "Give every pair of labels a weight.",
    "c1": "The factor of the absolute penalty.",
    "c2": "The factor of the squared penalty.",
    "max_iterations": "The most passes over the data; for lbfgs and l2sgd, more if they are cheap.",
    "epsilon": "For ap, pa and arow, stop at this mean loss. It has no effect on lbfgs.",
    "type": "The step is unbounded (0), at most c (1), or damped by c (2).",
    "c": "How aggressive a step may be.",
    "error_sensitive": "Whether the margin grows with the number of wrong labels.",
    "averaging": "Whether the result is the average of the weights over time.",
    "variance": "Each weight's variance at the start.",
    "gamma": "How much a step is damped.",
}


class Parameters:
    """An algorithm, with values for all its parameters."""

    def __init__(self, algorithm: str) -> None:
        name = algorithm.lower() if isinstance(algorithm, str) else algorithm
        self.algorithm = check_choice("algorithm", _ALIASES.get(name, name), _DEFAULTS)
        self.values = {**_SHARED, **_DEFAULTS[self.algorithm]}

    def get(self, name: str) -> Any:
        if name not in self.values:
            raise ValueError(
                f"Parameter not found: {name}. {self.algorithm} has {', '.join(self.values)}."
            )
        return self.values[name]

    def set(self, name: str, value: Any) -> None:
        """As in CRFsuite, a number may be given as text, and a count is cut to a whole number."""
        kind = type(self.get(name))
        if kind is not str:
            try:
                number = float(value)
            except (TypeError, ValueError):
                raise ValueError(f"{name} must be a number; got {describe(value)}") from None
            positive = name in ("c", "gamma", "variance")
            if not 0 <= number < math.inf or (positive and not number):
                sign = "positive" if positive else "non-negative"
                raise ValueError(f"{name} must be a finite {sign} number; got {value}")
            value = kind(number)
        if value not in _CHOICES.get(name, [value]):
            raise ValueError(f"{name} must be one of {_CHOICES[name]}; got {value!r}")
        self.values[name] = value

    def help(self, name: str) -> str:
        self.get(name)
        return _HELP.get(name, "No effect: it tunes a search that margent does not use.")

    def rule(self) -> StepRule | None:
        """Return the online rule, or None for an algorithm that names an objective."""
        values = self.values
        if self.algorithm == "arow":
            return StepRule(AROW, False, softness=values["gamma"], variance=values["variance"])
        if self.algorithm != "pa":
            return StepRule(PERCEPTRON, True) if self.algorithm == "ap" else None
        softness = 0.5 / values["c"] if values["type"] == 2 else 0.0
        largest = values["c"] if values["type"] == 1 else math.inf
        return StepRule(
            PASSIVE_AGGRESSIVE, values["averaging"], values["error_sensitive"], softness, largest
        )
