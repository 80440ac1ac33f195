"""Segmenting sequences without labels."""

import math
from collections.abc import Collection
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from margent._data.checks import check_flag
from margent._data.contents import Contents, merged
from margent._data.labels import label_array
from margent._data.public import public
from margent._data.types import EntryLists, KernelOption, MarginMethod, Seed, Sequences
from margent._estimators.base import read_only
from margent._estimators.chains import ChainEstimator
from margent._estimators.clusterer import Clusterer
from margent._features.kinds.registry import Features
from margent._models.states import StateModel
from margent._native.types import Floats
from margent._training.kernels import check_kernel
from margent._training.options import check_generator
from margent._training.progress import status
from margent._unsupervised.fitting import find_states
from margent._unsupervised.plan import ClusteringParams


@public
class ChainClustering(ChainEstimator[StateModel], Clusterer[StateModel]):
    """Find the hidden states of sequences without any labels, where one would use an HMM.

    A sample of ``X`` is a whole sequence, as for `ChainTagger`. In an array or a data frame, NaN
    is a missing value. The result is a chain model, which labels new sequences too.

    Parameters
    ----------
    n_states : int or "auto", default=2
        "auto" chooses from 1 to 12, and is not for the margin methods.
    kind : {"auto", "level", "shape"}, default="auto"
        "level" is states that single positions show, by their level, spread or attributes. "shape"
        is states of a numeric recording that only a stretch shows, by its pitch or waveform. "auto"
        chooses without labels; it is "level" if ``method`` or a margin method's option is set.
        ``l2``, ``n_init``, ``tol`` and ``max_iter`` have no say in that choice.
    min_duration : int, default=1
        The fewest positions in a run of one state, but for the first and last runs of a sequence.
        It holds in fitting and in all predictions, and is not for the margin methods.
    time_scale : int, optional
        About how many positions it takes to show a state, such as two or three of its cycles. Runs
        should be longer than that. 1 means ``kind="level"``, and more means ``kind="shape"``. By
        default the longest time scale at which there are states is taken.
    method : {"auto", "ratio", "sdp", "alternating", "relabel"}, default="auto"
        How states of level are found. "ratio" is EM for states that can be read off one position
        and that neighbours predict. It assumes no distribution, takes data of any size, and guards
        against slow drift and against data with no order. "auto" is "ratio"; or, if an option
        below is set that only a margin method has, that method. Those look for balanced labels with
        a large margin: "sdp" by a convex relaxation, "alternating" by solving the same in turns,
        for up to 120 positions, and "relabel" by training and relabelling.
    l2 : float, optional
        The squared penalty. For "ratio" it is chosen from the data, and for the margin methods it
        is 100.
    features : None, "text", Template, callable or list, default=None
        As for `ChainTagger`, but "text" reads only the token itself. For "ratio" no feature may
        read another position, since that makes neighbours agree whatever the states are.
    min_count : int, optional
        Drop the named attributes that occur fewer times. The default is 3 for "text", else 1.
    balance : float, optional
        For the margin methods, as in `MaxMarginClustering`.
    window : int, default=1
        For the margin methods, the odd number of positions whose features each one gets.
    transition_weight : float, default=1.0
        For the margin methods, how freely transitions are used: they cost ``l2`` over this.
    center : bool, default=True
        For the margin methods, standardise the numeric columns and centre the kernel.
    kernel, gamma, degree, coef0, n_landmarks : optional
        For the margin methods, as in `MaxMarginClustering`, on each position's window.
    relaxation : {"equivalence", "indicator"}, default="equivalence"
        The programme of "sdp". "indicator" ignores ``l2``, has a much weaker bound, and takes
        up to 200 positions.
    solver : {"auto", "low-rank", "conic"}, default="auto"
        The solver of "sdp". "conic" is exact, and takes up to 200 positions. Like "alternating" and
        "indicator", it needs the extra ``sdp``.
    update : {"cut", "block"}, default="cut"
        The rule of "alternating". "block" may stall short of the optimum.
    n_init : int, optional
        For "ratio", how often each kind of start is tried, once by default. For "relabel", as in
        `MaxMarginClustering`.
    tol, max_iter : optional
        For "ratio", the least relative gain of a round, 1e-3, and the most rounds, 500. For the
        margin methods, as in `MaxMarginClustering`.
    random_state : int, RandomState, Generator or None, default=0
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    labels_ : list of n_samples lists of states
        What `predict` gives for the training sequences, with any ``known`` states as ``allowed``.
        Without those, states of level are numbered by their mean of the first numeric column, or if
        there is none from the commonest; and states of shape as they first occur. A saved model
        lacks this.
    classes_ : ndarray of shape (n_states,)
        The states' numbers and then their names, in the order of every array here.
    n_states_ : int
    kind_ : {"level", "shape"}
    transition_matrix_ : ndarray of shape (n_states, n_states)
        The probability of each ``(from, to)`` step. Rows sum to 1.
    means_ : ndarray of shape (n_states, n_features)
        Each state's mean of each feature, in the units of ``X``.
    feature_names_ : ndarray of shape (n_features,)
    method_ : str
        The method that ran. For states of shape it is "filters" or "autoregression". It is "steps"
        for levels that an autoregression with switching constants found.
    candidates_ : list of dict
        What the searches tried, each with its ``search``, ``time_scale``, ``n_states`` and
        ``score``. Scores compare only within one search, and one state scores 0.
        `margent.plots.candidates` draws them.
    objective_ : float
        Lower is better. For the margin methods the objective of the structured SVM on ``labels_``,
        and otherwise minus the gain per position, which for "ratio" is penalised.
    solver_, lower_bound_, equivalence_
        From "sdp" and "alternating", as in `MaxMarginClustering`, over all the positions. Past 200
        positions the last is None.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> import numpy as np
    >>> levels = np.repeat([0.0, 3.0, 0.0, 3.0], 50)
    >>> series = (levels + np.random.default_rng(0).normal(size=200))[:, None]
    >>> model = ChainClustering(2).fit([series])
    >>> model.means_.round().ravel().tolist(), model.labels_[0][25::50]
    ([0.0, 3.0], [0, 1, 0, 1])
    """

    labels_: list[list[Any]]
    means_: Floats

    _model_type = StateModel

    def __init__(
        self,
        n_states: int | Literal["auto"] = 2,
        *,
        kind: Literal["auto", "level", "shape"] = "auto",
        min_duration: int = 1,
        time_scale: int | None = None,
        method: MarginMethod | Literal["ratio"] = "auto",
        l2: float | None = None,
        features: Features = None,
        min_count: int | None = None,
        balance: float | None = None,
        window: int = 1,
        transition_weight: float = 1.0,
        center: bool = True,
        kernel: KernelOption = None,
        gamma: float | None = None,
        degree: int | None = None,
        coef0: float | None = None,
        n_landmarks: int | None = None,
        relaxation: Literal["equivalence", "indicator"] = "equivalence",
        update: Literal["cut", "block"] = "cut",
        solver: Literal["auto", "low-rank", "conic"] = "auto",
        n_init: int | None = None,
        tol: float | None = None,
        max_iter: int | None = None,
        random_state: Seed = 0,
        verbose: bool = False,
    ) -> None:
        self.n_states = n_states
        self.kind = kind
        self.min_duration = min_duration
        self.time_scale = time_scale
        self.method = method
        self.l2 = l2
        self.features = features
        self.min_count = min_count
        self.balance = balance
        self.window = window
        self.transition_weight = transition_weight
        self.center = center
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.n_landmarks = n_landmarks
        self.relaxation = relaxation
        self.update = update
        self.solver = solver
        self.n_init = n_init
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Sequences, y: object = None, *, known: EntryLists | None = None) -> Self:
        """Find the states. If this fails, the estimator is left as it was.

        Parameters
        ----------
        X : iterable of n_samples sequences
        y : ignored
        known : iterable of n_samples lists, optional
            For each position the name of its state, a string or an integer; or if that is unknown
            None, NaN or a masked entry. Those states then have these names, and any further ones
            are numbered.

        Returns
        -------
        self
        """
        if isinstance(y, Collection) and isinstance(next(iter(y), None), int | np.integer):
            raise TypeError("fit takes no lengths: X is a list with one matrix for each sequence")
        params = ClusteringParams(
            chains=True,
            n_states=self.n_states,
            method=self.method,
            l2=self.l2,
            balance=self.balance,
            kernel=self.kernel,
            center=self.center,
            n_init=self.n_init,
            tol=self.tol,
            max_iter=self.max_iter,
            window=self.window,
            transition_weight=self.transition_weight,
            relaxation=self.relaxation,
            update=self.update,
            solver=self.solver,
            kind=self.kind,
            min_duration=self.min_duration,
            time_scale=self.time_scale,
        )
        kernel, rng = check_kernel(self, precomputed=False), check_generator(self.random_state)
        with status(verbose=check_flag("verbose", self.verbose)) as report:
            result = find_states(
                X, known, self.features, self.min_count, params, kernel, rng, report
            )
        self.labels_, self.means_ = result.labels, result.means
        return self._adopt(result.model, result.outcome)

    def fit_predict(
        self, X: Sequences, y: object = None, *, known: EntryLists | None = None
    ) -> list[list[Any]]:
        """Find the states, and give ``labels_``.

        Parameters
        ----------
        X : iterable of n_samples sequences
        y : ignored
        known : iterable of n_samples lists, optional
            As in `fit`.

        Returns
        -------
        list of n_samples lists of states
        """
        return self.fit(X, y, known=known).labels_

    def score(self, X: Sequences, y: object = None) -> float:
        """Give the log-likelihood per position that the states gain over independent positions.

        On held-out sequences it rises with ``n_states`` and then levels off: take the smallest
        number on that plateau. A ``window`` inflates it, and so do states of shape, whose
        positions share their evidence; so compare only models that read alike.

        Parameters
        ----------
        X : iterable of n_samples sequences
        y : ignored

        Returns
        -------
        float
            Higher is better, and 0 or less means that the states explain nothing.
        """
        return self._fitted().score(X)

    def summary(self) -> list[dict[str, Any]]:
        """Describe each state in the training data. ``pandas.DataFrame`` takes the result.

        Returns
        -------
        list of n_states dicts
            Each has the ``state``; its ``share`` of the positions; its ``duration``, the median
            length of its runs; and for each numeric column, such as "x0", its "x0 mean" and its
            standard deviation, "x0 spread". What an older release did not store is NaN.
        """
        model, rows = self._fitted(), []
        encoder, report = model.scorer.encoder, model.report
        for k, state in enumerate(model.scorer.classes):
            row = {
                "state": state,
                "share": float((report or model.scorer.dynamics).shares[k]),
                "duration": float(report.durations[k]) if report else math.nan,
            }
            for j, name in enumerate(encoder.column_names()[: encoder.n_dense]):
                row[f"{name} mean"] = float(self.means_[k, j])
                row[f"{name} spread"] = float(report.spreads[k, j]) if report else math.nan
            rows.append(row)
        return rows

    @property
    def candidates_(self) -> list[dict[str, Any]]:
        report = self._fitted().report
        return [candidate._asdict() for candidate in report.candidates] if report else []

    @property
    def n_states_(self) -> int:
        return self._fitted().scorer.n_states

    @property
    def classes_(self) -> NDArray[Any]:
        return label_array(self._fitted().scorer.classes)

    @property
    def kind_(self) -> str:
        return "level" if self._fitted().scorer.shapes is None else "shape"

    @property
    def transition_matrix_(self) -> Floats:
        return read_only(self._fitted().scorer.dynamics.transitions)

    def _store(self) -> Contents:
        """Store the means too, but not the training labels, since there may be millions."""
        return merged(super()._store(), Contents({}, {"means": self.means_}))

    @classmethod
    def _restore(cls, contents: Contents) -> Self:
        self = super()._restore(contents)
        scorer = self._model.scorer
        width = scorer.encoder.n_dense + scorer.encoder.n_sparse
        self.means_ = contents.array("means", np.float64, scorer.n_states, width)
        return self
