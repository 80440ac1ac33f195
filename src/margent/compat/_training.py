"""CRFsuite's training problem, on margent's solvers."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from margent._data.batch import Batch
from margent._data.checks import warn
from margent._data.labels import Targets
from margent._native.types import Floats, Ids
from margent._objective.design import Design, Support
from margent._objective.layout import check_state_count
from margent._objective.penalty import Penalty
from margent._solvers.minimise import Settings, minimise
from margent._solvers.online import online_passes
from margent._training.options import check_options
from margent._training.training_set import TrainingSet
from margent.compat._parameters import NO_LIMIT, Parameters

# A pass of fewer multiply-adds than this is so quick that an iteration may have several.
_CHEAP, _MOST_PASSES = 3e8, 30
_LOG_PASSES = 5

Report = Callable[[Floats, dict[str, Any]], None]


class Training:
    """A CRFsuite training problem. ``labels`` has the index of each node's label."""

    def __init__(
        self, batch: Batch, labels: Ids, n_labels: int, parameters: Parameters, n_threads: int
    ) -> None:
        check_state_count(n_labels)
        self._parameters, values = parameters, parameters.values
        min_freq, single = values["feature.minfreq"], np.eye(n_labels, dtype=bool)
        # As in CRFsuite, a minimum frequency overrules the features that never occur.
        all_states = values["feature.possible_states"] and not min_freq
        support = Support(
            dense_observed=False,
            first_observed=batch.n_sparse if all_states else 0,
            transitions_observed=bool(min_freq) or not values["feature.possible_transitions"],
            transitions=True,
            intercepts=False,
            least=min_freq,
        )
        self.design = Design(batch, labels, single, support)
        inputs = (self.design.chain(), self.design.layout, Targets(labels, single))
        training = TrainingSet(*inputs, np.ones(batch.n_examples), list(range(n_labels)))
        self._problem = training.problem(check_options(n_jobs=n_threads))

    @property
    def n_features(self) -> int:
        return sum(map(len, self.design.layout.slots.values()))

    def run(self, report: Report) -> Floats:
        """Give ``report`` the weights and some figures after each iteration."""
        rng, values = np.random.default_rng(0), self._parameters.values
        rule, limit = self._parameters.rule(), values["max_iterations"] or NO_LIMIT
        if rule is None:
            return self._minimise(limit, rng, report)
        if not values["max_iterations"]:
            raise ValueError("max_iterations must be at least 1 for an online algorithm")
        passes = online_passes(self._problem, rule, rng)
        for _, (weights, loss) in zip(range(limit), passes, strict=False):
            report(weights, {"loss": loss})
            if loss / self._problem.n_examples < values["epsilon"] or not (loss or rule.averaging):
                break
        return weights

    def _minimise(self, limit: int, rng: np.random.Generator, report: Report) -> Floats:
        values = self._parameters.values
        penalty = Penalty(values.get("c1", 0.0), 2 * values["c2"])
        # Without a squared penalty, stopping early may be what keeps the weights small.
        passes = (
            int(np.clip(_CHEAP / self._problem.effort.sum(), 1, _MOST_PASSES)) if penalty.l2 else 1
        )
        interval = max(passes, _LOG_PASSES) if penalty.l2 else 1
        # These leave the objective at or below CRFsuite's, which with an l1 is far from optimal.
        tol = 1e-8 if passes == _MOST_PASSES else 2e-3 if penalty.l1 and limit <= 200 else 1e-5

        def log(weights: Floats, record: dict[str, Any]) -> None:
            gap = math.nan if record["duality_gap"] is None else record["duality_gap"]
            norm = math.sqrt(2 * penalty.l2 * gap * record["objective"])
            unused = {"linesearch_trials": 0, "linesearch_step": 0.0}
            report(
                weights,
                {"loss": record["objective"], "error_norm": norm, "duality_gap": gap, **unused},
            )

        def watch(record: dict[str, Any]) -> None:
            if record["iteration"] % interval == 0:
                log(record["weights"], record)

        max_passes = None if limit == NO_LIMIT else limit * passes
        monitor = minimise(
            self._problem, penalty, Settings("auto", tol, max_passes, rng, watch, interval)
        )
        if len(monitor.history) % interval:
            log(monitor.weights, {"objective": monitor.objective, "duality_gap": monitor.gap})
        if not monitor.converged and (monitor.gap is None or monitor.gap > 0.05):
            from sklearn.exceptions import ConvergenceWarning

            gap = "" if monitor.gap is None else f", and may be {monitor.gap:.0%} above the optimum"
            warn(
                f"training stopped after {len(monitor.history)} passes{gap}. Raise max_iterations "
                "or c2; and if feature values are large, scaling them helps most.",
                ConvergenceWarning,
            )
        return monitor.weights
