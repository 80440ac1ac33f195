"""The sequence tagger."""

from typing import Self

from margent._data.public import public
from margent._data.types import (
    Classes,
    ClassPrior,
    Constraints,
    Cost,
    EntryLists,
    Partitions,
    SampleWeight,
    Seed,
    Sequences,
    Solver,
    SupportRule,
)
from margent._estimators.trained_chains import TrainedChains
from margent._features.kinds.registry import Features
from margent._features.vectors.table import WordVectors
from margent._semisupervised.unlabelled import use_unlabelled
from margent._training.chain_options import ChainOptions
from margent._training.chains import train_chain
from margent._training.options import options_of
from margent._training.sequences import Inputs


@public
class ChainTagger(TrainedChains):
    """Label sequences with a linear chain: a CRF, a structured SVM, or anything between.

    With ``s(y)`` the score of a labelling, `fit` minimises ::

        sum_n weight_n loss_n + (l2 / 2) |w|^2 + l1 |w|_1
        loss_n = (1 / beta) log sum_y exp(beta (s(y) + cost(y, y_n))) - s(y_n)

    A sample of ``X`` is a whole sequence: a ``(length, n_features)`` array, sparse matrix or data
    frame; a list of feature dicts or attribute lists; or, with ``features``, a list of tokens. A
    sample of ``y`` is a list of labels, which are strings or integers. Where the label is not
    known give None, or the set of labels that it may be; ``s(y_n)`` then becomes the same tempered
    maximum over the labellings that agree, and the objective is no longer convex.

    Parameters
    ----------
    beta : float, default=1.0
        The inverse temperature, in (0, inf]. 1 with no cost is a CRF, and ``inf`` with a cost is
        a structured SVM.
    cost : None, "hamming", float or dict, default=None
        The cost of each wrong label: none, 1, that number, or 1 except for the pairs in
        ``{(gold, predicted): value}``.
    l2 : float, default=1.0
        The squared penalty. CRFsuite's ``c2`` is ``l2 / 2``.
    l1 : float, default=0.0
        The absolute penalty, which sets weights to zero.
    features : "text", "characters", "places", "recording", Template, Terms, WordVectors, \
Pretrained, callable or list
        How to get features from tokens, each a string or a tuple of strings. A function takes one
        sequence and returns dicts, attribute lists or a matrix. The entries of a list are joined.
        "recording" takes matrices of measurements, in which NaN is a gap, and gives each column's
        level and the shape of the stretch around each position. By default ``X`` has the features.
    support : {"auto", "observed", "all"}, default="auto"
        Which feature-label pairs and transitions get a weight: those seen in training, or all.
        "auto" is "observed" for named attributes and "all" for matrices and vectors; it has all
        transitions if there is any matrix or partial label.
    min_count : int, optional
        Drop the named attributes that occur fewer times than this. By default your own are all
        kept, and from 500 tokens on, those of the built-in features must occur twice.
    constraints : None, "bio", "bioes" or list of pairs, default=None
        Rule out labellings, in training and prediction: those that the tagging scheme forbids, or
        those with any of these ``(from, to)`` neighbours, where None is the start or the end.
        With None, predictions keep to the scheme that the training tags keep to, if any; an empty
        list turns that off. With "bio", an ``I-`` tag in ``y`` that continues nothing becomes
        ``B-``, with a warning.
    hidden_states : int, default=1
        The number of states for each label. More than one lets the chain remember more than the
        last label, and makes the objective non-convex.
    class_prior : dict, optional
        One label's share of all items, as in ``{"O": 0.85}``, for data where that label is never
        marked and hides among the unknown ones.
    fit_intercept : bool, default=True
        Whether each label has a bias, a start weight and an end weight. They are penalised. The
        penalty then sees a matrix's dense columns centred, and scaled up if they are tiny.
    classes : list, optional
        The labels, if some do not occur in ``y``.
    solver : {"auto", "dual", "lbfgs"}, default="auto"
        "dual" needs ``l2 > 0``, and "lbfgs" a finite ``beta``.
    tol : float, default=1e-3
        Stop at this relative duality gap. With ``l2=0`` there is no gap, and training stops when
        ten iterations lower the objective by less than a relative ``tol / 100``.
    max_iter : int, optional
        The most passes over the data. The default is 2,000, or up to 50,000 on small data.
    warm_start : bool, default=False
        Start from the weights of the last fit, matched by feature and label name.
    n_jobs : int, optional
        Threads for prediction, L-BFGS and measuring the gap. None is one and -1 is every core.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the order in which the dual solver visits samples, and the start of hidden states.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    feature_names_ : ndarray of shape (n_features,)
    feature_names_in_ : ndarray of shape (n_features,)
        Only if the samples were data frames. A frame must then have these columns, in this order.
    coef_ : ndarray of shape (n_states, n_features)
        A label's hidden states are adjacent.
    intercept_ : ndarray of shape (3, n_states)
        The bias, the start weights and the end weights.
    transitions_ : ndarray of shape (n_states, n_states)
        Indexed by ``(from, to)``.
    edge_coef_ : ndarray of shape (n_edge_features, n_states, n_states)
        What each attribute of a template's bigram lines adds to the transitions.
    edge_feature_names_ : ndarray of shape (n_edge_features,)
    prediction_beta_ : float
        The inverse temperature of probabilities: ``beta``, or less with a cost. See `calibrate`.
    objective_ : float
        The objective at the returned weights.
    lower_bound_ : float or None
        No weights have a lower objective than this. None if ``l2=0`` or it is not convex.
    duality_gap_ : float or None
        ``(objective_ - lower_bound_) / objective_``.
    n_iter_ : int
    converged_ : bool
    history_ : list of dict
        Each pass's ``iteration``, ``solver``, ``seconds``, ``lower_bound``, ``estimated_gap``,
        ``objective`` and ``duality_gap``. The last two are None after a pass that did not measure
        them, and the estimate is no certificate.

    Examples
    --------
    >>> X = [["The", "dog", "barks"], ["A", "cat", "sleeps"]]
    >>> y = [["DET", "NOUN", "VERB"], ["DET", "NOUN", "VERB"]]
    >>> ChainTagger(features="text").fit(X, y).predict([["The", "cat", "barks"]])
    [['DET', 'NOUN', 'VERB']]
    """

    def __init__(
        self,
        *,
        beta: float = 1.0,
        cost: Cost = None,
        l2: float = 1.0,
        l1: float = 0.0,
        features: Features = None,
        support: SupportRule = "auto",
        min_count: int | None = None,
        constraints: Constraints = None,
        hidden_states: int = 1,
        class_prior: ClassPrior = None,
        fit_intercept: bool = True,
        classes: Classes = None,
        solver: Solver = "auto",
        tol: float = 1e-3,
        max_iter: int | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = 0,
        verbose: bool = False,
    ) -> None:
        self.beta = beta
        self.cost = cost
        self.l2 = l2
        self.l1 = l1
        self.features = features
        self.support = support
        self.min_count = min_count
        self.constraints = constraints
        self.hidden_states = hidden_states
        self.class_prior = class_prior
        self.fit_intercept = fit_intercept
        self.classes = classes
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Sequences | Partitions,
        y: EntryLists | Partitions | None = None,
        sample_weight: SampleWeight | Partitions = None,
        *,
        client: object = None,
        unlabelled: Sequences | WordVectors | None = None,
    ) -> Self:
        """Train the model. If this fails, the estimator is left as it was.

        The data is read once into compact arrays, so generators need little memory.

        Parameters
        ----------
        X : iterable of n_samples sequences
        y : iterable of n_samples label lists, optional
            Without it, ``X`` holds ``(sequence, labels)`` or ``(sequence, labels, weight)`` tuples.
        sample_weight : array-like of shape (n_samples,), optional
            Multiplies each sequence's loss.
        client : distributed.Client, optional
            Train on this Dask cluster. The other arguments are then Dask bags, or lists
            with a delayed object or a future for each partition.
        unlabelled : iterable of sequences, or WordVectors, optional
            More samples, without labels. From tokens, of which only the word is needed, it learns
            `WordVectors` and adds them to the features. Matrices get labels by likelihood-ratio
            EM, and are then trained on too.

        Returns
        -------
        self
        """
        inputs = Inputs(X, y, sample_weight)
        options, chain = options_of(self), ChainOptions.of(self)
        chain, extend = use_unlabelled(chain, unlabelled, verbose=options.verbose)
        previous = model.scorer if (model := self._previous(options)) else None

        if client is None:
            return self._adopt(*train_chain(inputs, chain, options, previous, None, extend))
        if extend is not None:
            raise ValueError("unlabelled matrices cannot be used on a Dask cluster")
        from margent._training.dask_client import train_on_dask

        return self._adopt(*train_on_dask(client, inputs, chain, options, previous, None))
