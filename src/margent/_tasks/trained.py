"""A tagger that a command has trained, saved as the estimator would be but without scikit-learn."""

import types
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from margent._formats.layout import Layout
from margent._models import files
from margent._models.chain import ChainModel
from margent._models.spans import SpanModel
from margent._storage import container

if TYPE_CHECKING:
    from margent._training.report import Report

_SHARED = {
    **{"beta": 1.0, "l1": 0.0, "support": "auto", "min_count": None, "fit_intercept": True},
    **{"solver": "auto", "max_iter": None, "n_jobs": None, "random_state": 0, "verbose": False},
}
# The estimators' defaults. A test holds these to their signatures.
_DEFAULTS = {
    "ChainTagger": _SHARED
    | {"cost": None, "l2": 1.0, "tol": 1e-3, "features": None, "constraints": None}
    | {"hidden_states": 1, "class_prior": None, "classes": None},
    "SpanTagger": _SHARED
    | {
        "cost": 3.0,
        "l2": None,
        "tol": 0.01,
        "features": "auto",
        "tokenizer": None,
        "threshold": None,
    },
}


def params_of(estimator: str, given: dict[str, Any], *, warm_start: bool) -> Any:
    """Return a namespace of all the estimator's options: those given, or else the defaults."""
    return types.SimpleNamespace(**_DEFAULTS[estimator] | given, warm_start=warm_start)


class TrainedTagger(NamedTuple):
    """A trained model, with the name, options and results of the estimator it is saved as."""

    estimator: str
    params: dict[str, Any]
    results: dict[str, Any]  # The estimator's attributes.
    model: ChainModel | SpanModel

    @classmethod
    def of(
        cls, estimator: str, params: Any, model: ChainModel | SpanModel, report: "Report"
    ) -> Self:
        results = {f"{name}_": value for name, value in report._asdict().items()}
        return cls(estimator, vars(params), results, model)

    @classmethod
    def from_estimator(cls, tagger: Any) -> Self:
        return cls(*tagger._stored_parts())

    def save(self, path: str, layout: Layout | None) -> None:
        if files.names_crfsuite(path) and isinstance(self.model, ChainModel):
            files.write_crfsuite(path, self.model)
        else:
            container.write(
                path, files.estimator_contents(*self, layout.store() if layout else None)
            )
