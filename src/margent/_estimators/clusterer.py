"""What the estimators share that find their own labels."""

from typing import Any, Self

from margent._data.contents import Contents, merged
from margent._data.types import MaybeNone
from margent._estimators.base import Estimator, M
from margent._native.types import Floats
from margent._unsupervised.outcome import RESULTS, Outcome, restore_equivalence, store_equivalence


class Clusterer(Estimator[M]):
    """An estimator that finds its own labels, and reports on the method that found them."""

    method_: str
    solver_: str | MaybeNone
    objective_: float
    lower_bound_: float | MaybeNone
    n_iter_: int
    converged_: bool
    equivalence_: Floats | MaybeNone

    _saved_results = RESULTS

    def _adopt(self, model: M, outcome: Outcome) -> Self:
        self._model, self._layout = model, None
        self.method_ = outcome.method
        self.solver_ = outcome.solver
        self.objective_ = outcome.objective
        self.lower_bound_ = outcome.lower_bound
        self.n_iter_ = outcome.n_iter
        self.converged_ = outcome.converged
        self.equivalence_ = outcome.equivalence
        return self

    def _store(self) -> Contents:
        return merged(super()._store(), store_equivalence(self.equivalence_))

    @classmethod
    def _restore(cls, contents: Contents) -> Self:
        results = _completed(contents.header["results"])
        self = super()._restore(contents._replace(header={**contents.header, "results": results}))
        self.equivalence_ = restore_equivalence(contents)
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(_completed(state) if "method_" in state else state)


def _completed(results: dict[str, Any]) -> dict[str, Any]:
    """Fill in ``solver_`` for releases that did not store it, and had only the conic solver."""
    return {"solver_": "conic" if results["method_"] in ("sdp", "alternating") else None} | results
