"""From encoded chains to a `StateModel`, by any method."""

import copy
import math
from typing import NamedTuple

import numpy as np

from margent._data.batch import Batch
from margent._data.labels import sort_labels
from margent._data.types import Label
from margent._features.encoding import Encoder
from margent._models.chain import unconstrained
from margent._models.expansion import Expansion, FeatureMap, csr_of, dense
from margent._models.nodes import Request
from margent._models.shapes import Shapes
from margent._models.state_report import Candidate
from margent._models.states import Dynamics, StateModel, StateScorer, chain_weights
from margent._native.memory import require_memory
from margent._native.types import Bools, Floats, Ints
from margent._training.kernels import KernelOptions, factorise
from margent._unsupervised.levels.ratio import estimate_dynamics
from margent._unsupervised.levels.search import LevelFit
from margent._unsupervised.levels.views import standardising
from margent._unsupervised.margins.separation import confidence, separate_widely
from margent._unsupervised.outcome import Outcome
from margent._unsupervised.plan import Plan
from margent._unsupervised.positions import Positions, edge_heads, numeric_attributes
from margent._unsupervised.shapes.readers import ShapeFit
from margent._unsupervised.shapes.recording import Recording
from margent._unsupervised.states.choice import choose
from margent._unsupervised.states.guided import Guide
from margent._unsupervised.states.imputation import filled, gap_model
from margent._unsupervised.states.known import Known

# What states of shape need of the data.
_LEAST_POSITIONS, _LEAST_LENGTH, _MOST_COLUMNS, _MOST_SHAPES = 128, 24, 64, 64
_SCORED = 20_000
# States that were found without the known ones are kept if they agree with this share of them.
_AGREED = 0.95

_FAULTS = {
    "chance": "neighbouring positions say nothing about each other's state, so the positions were "
    "clustered by their values alone",
    "drift": "the data drifts slowly within the states, so they may be mere bands of that drift. "
    "No others were found.",
    "no shapes": "no stretches differ in shape by more than chance, so these states may be "
    "arbitrary",
}


class FittedStates(NamedTuple):
    """A method's result. The posterior is that of the ``values``, which may be a part of all."""

    expansion: Expansion
    coefficients: Floats
    bias: Floats
    start: Floats
    transitions: Floats
    dynamics: Dynamics
    values: Floats
    posterior: Floats
    beta: float
    prediction_beta: float
    outcome: Outcome
    shapes: Shapes | None = None

    def usual_order(self) -> Ints:
        """Order the states by the first column's mean, from the commonest, or as shapes come."""
        key = -self.dynamics.shares
        if self.shapes is not None:
            key = self.posterior.argmax(axis=0)
        elif self.values.shape[1]:
            weights = self.posterior / np.maximum(self.posterior.sum(axis=0), 1e-300)
            key = self.values[:, 0] @ weights
        return np.argsort(key, kind="stable")


class Segmenter:
    """One fit of states to a batch. ``notices`` collects what the user should be warned of."""

    def __init__(self, encoder: Encoder, batch: Batch, plan: Plan) -> None:
        self._encoder, self._batch, self.plan = encoder, batch, plan
        self._numeric = numeric_attributes(batch)
        self.notices: list[str] = []
        self.candidates: list[Candidate] = []
        positions = Positions.of(batch, self._numeric)
        width = positions.values.shape[1]
        require_memory(
            200 * width**2
            + 100 * plan.n_states * (len(positions.seen) + positions.attributes.shape[1]),
            f"{plan.n_states:,} states over {len(positions.seen):,} positions of {width:,} columns",
            "Use fewer.",
        )
        self._note_gaps(positions.values)
        self._n_data_notices = len(self.notices)
        self._given, self._positions = positions, filled(positions, plan.rng)
        self._require_variety()

    def by_default(self) -> FittedStates:
        """Find states of level by likelihood-ratio EM and its guards, or states of shape."""
        plan, given, recording = self.plan, self._given, None
        if self._suits_shapes():
            # A separate generator, so that this search leaves the states of level as they are.
            rng = copy.deepcopy(plan.rng)
            recording = Recording(given.values, given.offsets, rng, plan)
        fit, fault, self.candidates = choose(self._positions, recording, plan)
        if fault:
            self.notices.append(_FAULTS[fault])
        if fault == "chance" and isinstance(fit, LevelFit):
            self.plan = plan._replace(n_states=fit.n_states).without_order()
            return self.by_margin(None)
        if isinstance(fit, LevelFit):
            fitted = self._of_levels(fit)
        else:
            assert recording is not None
            fitted = self._of_shapes(recording, fit, self._positions.values)
        if plan.counting:
            self.plan = plan._replace(n_states=len(fitted.dynamics.shares))
        return fitted

    def named(
        self, fitted: FittedStates, known: Known, plan: Plan
    ) -> tuple[FittedStates, StateModel]:
        """Name the states that were found; or if they are not the known ones, fit again."""
        k, m = len(fitted.dynamics.shares), len(known.names)
        unnamed = self.model(fitted, np.arange(k))
        labels = self.label(unnamed)[0]
        mapping = known.naming(labels, k, counting=plan.counting)
        self.plan = plan._replace(n_states=max(int(mapping.max()) + 1, m))
        matched = sorted(mapping.tolist()) == list(range(self.plan.n_states))
        agreement, order = known.agreement(mapping[labels]) if matched else -1.0, mapping.argsort()
        if agreement < _AGREED:
            gappy = self._given.values if self._suits_shapes() else None
            guide = Guide(self._positions, gappy, known, mapping[labels], self.plan)
            best = guide.best(agreement, shapes_first=fitted.shapes is not None)
            if isinstance(best, LevelFit):
                fitted = self._of_levels(best)
            elif best is not None:
                assert guide.recording is not None
                fitted = self._of_shapes(guide.recording, best, guide.positions.values)
            if best is not None:
                order = np.arange(self.plan.n_states)
                del self.notices[self._n_data_notices :]
        classes = known.classes(self.plan.n_states)
        ranks = [classes.index(label) for label in sort_labels(classes)]
        return fitted, self.model(fitted, order[ranks], sort_labels(classes))

    def _suits_shapes(self) -> bool:
        """Return whether states of shape are wanted, and the data allows them."""
        plan, (offsets, values, attributes, seen) = self.plan, self._given
        if plan.kind == "level" or (plan.n_states == 1 and plan.kind == "auto"):
            return False
        least = max(_LEAST_POSITIONS, 16 * plan.n_states)
        obstacles = {
            "takes only numeric columns, and no other attributes": attributes.shape[1] > 0,
            f"takes at most {_MOST_COLUMNS} columns": values.shape[1] > _MOST_COLUMNS,
            f"takes at most {_MOST_SHAPES} states": plan.n_states > _MOST_SHAPES,
            f"needs at least {least} positions": seen.sum() < least,
            f"needs sequences of at least {_LEAST_LENGTH} positions": (
                np.square(np.diff(offsets)).sum() < _LEAST_LENGTH * len(seen)
            ),
        }
        obstacle = next((text for text, applies in obstacles.items() if applies), None)
        if obstacle and plan.kind == "shape":
            raise ValueError(f"kind='shape' {obstacle}")
        return obstacle is None

    def _of_shapes(self, recording: Recording, fit: ShapeFit, values: Floats) -> FittedStates:
        shares, start, transitions = fit.dynamics
        shapes, width = Shapes(recording.units, fit.emissions), values.shape[1]
        sample = fit.indices[:_SCORED]
        scores = fit.emissions.scores(recording.signal, sample)
        gain = fit.dynamics.gain(np.array([0, len(sample)]), scores, np.ones(len(sample), bool))
        return FittedStates(
            Expansion(self._numeric, FeatureMap(np.zeros(width), np.ones(width))),
            np.zeros((width, len(shares))),
            np.zeros(len(shares)),
            np.log(start),
            np.log(transitions),
            fit.dynamics,
            values[fit.indices],
            np.eye(len(shares))[fit.labels],
            1.0,
            1.0,
            Outcome(shapes.method, -gain, None, 1, True),
            shapes,
        )

    def _of_levels(self, level_fit: LevelFit) -> FittedStates:
        positions, view, _, _, fit, method = level_fit
        coefficients, bias = view.unfolded(fit.weights)
        shares, start, transitions = fit.dynamics
        return FittedStates(
            Expansion(self._numeric, view.feature_map),
            coefficients,
            bias - np.log(shares),
            np.log(start),
            np.log(transitions),
            fit.dynamics,
            positions.values[positions.seen],
            fit.posterior[positions.seen],
            1.0,
            1.0,
            Outcome(method, -fit.gain, None, len(fit.history), fit.converged),
        )

    def by_margin(self, kernel: KernelOptions | None) -> FittedStates:
        plan, (offsets, values, attributes, seen) = self.plan, self._positions
        feature_map = FeatureMap(np.zeros(values.shape[1]), np.ones(values.shape[1]))
        if plan.center:
            feature_map = standardising(values[seen], clip=False)
        width = plan.window * (values.shape[1] + (attributes.shape[1] if kernel else 0))
        require_memory(40 * len(seen) * width, "the windows of features", "Use a smaller window.")
        expansion = Expansion(self._numeric, feature_map, plan.window)
        features = expansion(values, attributes, offsets)
        if kernel is not None:
            factor = factorise(kernel, dense(features), plan.rng)
            landmarks = dense(features[factor.landmarks])
            expansion = expansion._replace(kernel=kernel.kernel, landmarks=landmarks)
            features = factor.features
        result = separate_widely(features, offsets, plan)
        members, heads = np.eye(plan.n_states)[result.labels], edge_heads(offsets)
        return FittedStates(
            expansion,
            factor.coefficients(result.coefficients) if kernel else result.coefficients,
            result.bias,
            np.zeros(plan.n_states),
            result.transitions,
            estimate_dynamics(offsets, members, members[heads - 1].T @ members[heads]),
            values[seen],
            members[seen],
            math.inf,
            confidence(features @ result.coefficients + result.bias, result.labels),
            result.outcome(plan.method),
        )

    def model(
        self, fitted: FittedStates, order: Ints, names: list[Label] | None = None
    ) -> StateModel:
        """Build the model whose state k is the fitted state ``order[k]``."""
        shares, start, transitions = fitted.dynamics
        pairs, coefficients = np.ix_(order, order), fitted.coefficients[:, order]
        scorer = StateScorer(
            self._encoder,
            chain_weights(
                coefficients, fitted.bias[order], fitted.start[order], fitted.transitions[pairs]
            ),
            fitted.expansion,
            Dynamics(shares[order], start[order], transitions[pairs]),
            gap_model(fitted.values, fitted.posterior[:, order], self.plan.rng),
            fitted.prediction_beta,
            fitted.shapes and fitted.shapes.for_states(order),
            names,
            self.plan.min_duration,
        )
        return StateModel(fitted.beta, fitted.prediction_beta, scorer, unconstrained(len(order)))

    def label(self, model: StateModel, allowed: Bools | None = None) -> tuple[Ints, Floats]:
        """Return each training position's state, and each state's mean of the encoded features."""
        batch = self._batch
        lattice = model.potentials(batch, Request(0, allowed, 1))
        if model.decodes_paths:
            labels = model.decode(lattice)
            weights = np.eye(model.scorer.n_states)[labels]
        else:
            weights = lattice.marginals(model.beta)[0]
            labels = weights.argmax(axis=1)
        # A state that no position has gets the mean of all.
        weights = weights + 1e-100
        means = np.empty((model.scorer.n_states, batch.dense.shape[1]))
        for j, column in enumerate(batch.dense.T):
            known = ~np.isnan(column)
            means[:, j] = np.where(known, column, 0.0) @ (weights / (known @ weights))
        rest = (weights / weights.sum(axis=0)).T @ csr_of(batch.sparse, batch.n_sparse)
        return labels, np.hstack([means, rest])

    def _note_gaps(self, values: Floats) -> None:
        gaps = np.isnan(values).sum(axis=0)
        if len(empty := np.flatnonzero(gaps == len(values))):
            name = self._encoder.column_names()[empty[0]]
            raise ValueError(f"column {name!r} has no values; leave it out")
        if gaps.any():
            self.notices.append(
                f"{gaps.sum():,} of {values.size:,} values are missing. Their positions are "
                "labelled from the other columns and from their neighbours."
            )

    def _require_variety(self) -> None:
        _, values, attributes, _ = self._positions
        varied = (values != values[0]).any()
        if attributes.shape[1]:
            varied = varied or (attributes.max(axis=0) != attributes.min(axis=0)).nnz
        if not varied and self.plan.counting:
            self.plan = self.plan._replace(n_states=1, counting=False)
        if not varied and self.plan.n_states > 1:
            raise ValueError(
                "every position has the same features, or ones rarer than min_count, so there are "
                "no states to find"
            )
