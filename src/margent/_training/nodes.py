"""Training a `Scorer`, whose weights act on the features of nodes."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from margent._data.batch import Batch
from margent._data.labels import Targets
from margent._data.sparse_rows import offsets_of
from margent._data.types import Label
from margent._features.encoding import Encoder
from margent._models.scorer import Scorer
from margent._native.memory import aligned_zeros
from margent._native.types import Floats, Ints
from margent._objective.costs import cost_matrix
from margent._objective.design import Design, Support
from margent._objective.layout import Group
from margent._objective.prior import Prior
from margent._solvers.minimise import minimise
from margent._solvers.monitor import Monitor
from margent._solvers.shares import suits_shares
from margent._structures.base import Builder, CompiledStructure
from margent._structures.independent import Independent
from margent._training.centring import Centring
from margent._training.options import Options
from margent._training.training_set import TrainingSet

# A start needs no precision.
_ROUGH_TOL, _ROUGH_PASSES = 0.03, 50
_SOFT_MARGIN, _SOFT_PASSES = 2.0, 100
# Hidden states get as many random starts as fit in this many multiply-adds a pass.
_RESTART_EFFORT, _MOST_RESTARTS = 3e8, 10


class Labelled(NamedTuple):
    """Encoded samples with their labels."""

    encoder: Encoder
    batch: Batch
    targets: Targets  # Over states.
    sample_weight: Floats
    classes: list[Label]

    def take(self, samples: Ints) -> "Labelled":
        batch, nodes = self.batch.take(samples)
        targets = self.targets._replace(ids=self.targets.ids[nodes])
        return self._replace(
            batch=batch, targets=targets, sample_weight=self.sample_weight[samples]
        )

    def design(self, biased: Ints, *, intercepts: bool, edges: Group | None = None) -> Design:
        """Lay out a weight for every feature and label, and a bias for the nodes ``biased``."""
        support, targets = (
            Support(False, self.batch.n_sparse, False, False, intercepts),
            self.targets,
        )
        return Design(self.batch, targets.ids, targets.observed(), support, biased, edges=edges)


class NodeSet(TrainingSet):
    """A training set whose weights act on the features of nodes.

    ``known_part`` makes a fully labelled set with the same features, if there is one.
    """

    def __init__(
        self,
        data: Labelled,
        structure: CompiledStructure,
        design: Design,
        known_part: Callable[[], "NodeSet | None"] = lambda: None,
        prior: Prior | None = None,
    ) -> None:
        inputs = (data.targets, data.sample_weight, data.classes)
        super().__init__(structure, design.layout, *inputs, prior)
        self.encoder, self.design, self.known_part = data.encoder, design, known_part
        self._centring = Centring()

    def centred(self, centring: Centring) -> Self:
        """Record how the data is centred, so that weights go in and out in the user's units."""
        self._centring = centring
        return self

    def fit(self, options: Options, previous: Scorer | None = None) -> tuple[Scorer, Monitor]:
        """Train, from the ``previous`` weights of the same features and labels if it is given."""
        monitor = self.solve(options, self.start(options, previous))
        return self.scorer(monitor.weights), monitor

    def scorer(self, weights: Floats) -> Scorer:
        return Scorer(
            self.encoder, self.classes, self._centring.for_user(self.design.unpack(weights))
        )

    def start(self, options: Options, previous: Scorer | None = None) -> Floats | None:
        """Return the first weights: ``previous``, or else a convex fit to a non-convex loss."""
        if previous is not None and previous.states_per_label == self.states_per_label:
            weights = previous.weights_for(self.encoder, self.classes)
            return self.design.pack(self._centring.for_solver(weights))
        if self.targets.complete:
            return None
        block, soft = self.states_per_label, self._softened(options)
        if self.prior and block == 1 and options.settings.solver == "auto":
            problem = self.problem(soft)
            if suits_shares(problem, options.penalty):  # That solver begins at zero.
                settings = options.settings._replace(tol=1e-3, max_iter=_SOFT_PASSES)
                sharp = soft is not options
                return minimise(problem, options.penalty, settings).weights if sharp else None
        known = self.known_part()
        if known is None:
            rough = self.design.unpack(aligned_zeros(self.layout.n_weights))
        else:
            settings = options.settings._replace(tol=_ROUGH_TOL, max_iter=_ROUGH_PASSES)
            flat = minimise(known.problem(options), options.penalty, settings).weights
            rough = known.design.unpack(flat).for_states(np.arange(len(self.classes)).repeat(block))
        return self._settle(self.design.pack(rough), options)

    def _softened(self, options: Options) -> Options:
        """Lower a high beta, since a hard maximum keeps whichever states it starts with."""
        largest_cost = float(cost_matrix(options.cost, self.classes).max())
        sharp = largest_cost > 0 and options.beta * largest_cost > 2 * _SOFT_MARGIN
        return options._replace(beta=_SOFT_MARGIN / largest_cost) if sharp else options

    def _settle(self, start: Floats, options: Options) -> Floats:
        """Avoid the worst local minima, by a fit at a lower beta and by random restarts."""
        sharp = (soft := self._softened(options)) is not options
        if not sharp and self.states_per_label == 1:
            return start
        problem, starts = self.problem(soft), [start]
        if self.states_per_label > 1:
            count = int(np.clip(_RESTART_EFFORT / problem.effort.sum(), 1, _MOST_RESTARTS))
            starts = [start + self._noise(soft) for _ in range(count)]
        if not sharp and len(starts) == 1:
            return starts[0]
        settings = options.settings._replace(solver="lbfgs", tol=1e-3, max_iter=_SOFT_PASSES)
        results = (minimise(problem, options.penalty, settings, start) for start in starts)
        return min(results, key=lambda monitor: monitor.objective).weights

    def _noise(self, options: Options) -> Floats:
        """Draw noise to break the symmetry of a label's states, which would else stay equal."""
        layout = self.layout
        draws = options.settings.rng.normal(size=layout.n_weights)
        noise = self.design.unpack(draws / np.sqrt(np.maximum(layout.scales, 1.0)))
        spread = 1 / np.sqrt(self.design.features_per_node + 1)
        scaled = noise._replace(
            dense=noise.dense * spread,
            sparse=noise.sparse._replace(values=noise.sparse.values * spread),
        )
        return self.design.pack(scaled) / options.beta


def node_set(
    data: Labelled,
    structure: Builder = Independent,
    *,
    intercepts: bool = True,
) -> NodeSet:
    """Build the training set for a structure whose potentials are the nodes' rows alone."""
    offsets, k = data.batch.offsets, len(data.classes)

    def known_part() -> NodeSet | None:
        n_partial = np.diff(offsets_of(data.targets.ids >= k)[offsets])
        samples = np.flatnonzero(n_partial == 0)
        return (
            node_set(data.take(samples), structure, intercepts=intercepts) if len(samples) else None
        )

    design = data.design(np.arange(offsets[-1]), intercepts=intercepts)
    return NodeSet(data, structure(offsets, k), design, known_part)
