"""What a fit reports of its solver."""

from typing import NamedTuple

from margent._data.checks import warn
from margent._data.types import MaybeNone
from margent._solvers.monitor import Monitor, Record


class Report(NamedTuple):
    """A solver's results. Each field becomes an estimator's attribute, ending in ``_``."""

    objective: float | MaybeNone  # None for a model that was imported, or is unfinished.
    lower_bound: float | None
    duality_gap: float | None
    n_iter: int
    converged: bool
    history: list[Record]

    @classmethod
    def of(cls, monitor: Monitor) -> "Report":
        """Read the monitor's results, and warn if the solver stopped short."""
        if not monitor.converged:
            from sklearn.exceptions import ConvergenceWarning  # Late, since it takes a second.

            gap = "" if monitor.gap is None else f" at a relative gap of {monitor.gap:.2g}"
            cause = "no step helped any more" if monitor.remaining > 0 else "max_iter was reached"
            warn(
                f"training stopped after {len(monitor.history)} iterations{gap}, short of "
                f"tol={monitor.tol:g}: {cause}. Raise max_iter, tol or l2; and if features are "
                "large or differ in size, scaling them helps most.",
                ConvergenceWarning,
            )
        objective, history = monitor.objective, monitor.history
        bound = None if monitor.lower_bound is None else min(monitor.lower_bound, objective)
        return cls(objective, bound, monitor.gap, len(history), bool(monitor.converged), history)

    @classmethod
    def unfinished(cls, monitor: Monitor) -> "Report":
        """Report on weights whose objective has not been measured."""
        return cls(None, None, None, len(monitor.history), False, monitor.history)


RESULTS = tuple(f"{name}_" for name in Report._fields)
