"""What a fit without labels reports, and warns of."""

from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from margent._data.checks import warn
from margent._data.contents import Contents
from margent._native.types import Floats, Ints
from margent._unsupervised.margins.balance import Balance
from margent._unsupervised.plan import Plan

_SHORTFALLS = {
    "sdp": "the solver is short of tol={tol:g}, so the labels may be poor and any lower bound "
    "loose. Raise max_iter or tol",
    "alternating": "the lower bound is not within tol={tol:g} of the relaxation's value. Raise "
    "max_iter or l2, or use method='sdp'",
    "relabel": "the labels are still changing. Raise max_iter",
    "ratio": "each still gains more than tol={tol:g}. Raise max_iter or tol",
}


class Outcome(NamedTuple):
    """The figures of a fit. An estimator has each as an attribute with a trailing underscore."""

    method: str
    objective: float
    lower_bound: float | None
    n_iter: int
    converged: bool
    equivalence: Floats | None = None
    solver: str | None = None

    def warn_of_faults(self, plan: Plan, labels: Ints) -> None:
        sizes = np.bincount(labels, minlength=plan.n_states)
        balance = Balance(len(labels), len(sizes), plan.balance)
        if not sizes.all():
            warn(f"only {np.count_nonzero(sizes)} of the {len(sizes)} states are used")
        elif plan.method != "ratio" and not plan.uneven and balance.excess(labels).any():
            warn(
                f"no labels were found that meet balance={plan.balance:.3g}; the states' sizes are "
                f"{sizes.tolist()}. Equal items and gaps can cause that."
            )
        if not self.converged:
            cause = _SHORTFALLS[plan.method].format(tol=plan.tol)
            warn(f"after {self.n_iter} iterations {cause}.", ConvergenceWarning)


# A model file has these in its header, and the equivalence among its arrays.
RESULTS = tuple(f"{name}_" for name in Outcome._fields if name != "equivalence")


def store_equivalence(matrix: Floats | None) -> Contents:
    return Contents({}, {"equivalence": np.empty((0, 0)) if matrix is None else matrix})


def restore_equivalence(contents: Contents) -> Floats | None:
    side = len(contents.arrays["equivalence"])
    matrix = contents.array("equivalence", np.float64, side, side)
    return matrix if side else None
