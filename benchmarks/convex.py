"""The convex method at scale. Name some of: small, bounds, rows, long, three, margins, digits.

``rows`` and ``long`` measure time. Its runs on proteins are in unsupervised.py.
"""

import itertools
import sys
import time
import warnings

import chains
import numpy as np
from hmmlearn.hmm import GaussianHMM
from sklearn.cluster import KMeans, SpectralClustering
from sklearn.datasets import load_digits
from unsupervised import FRESH, error, ours, show
from workloads import table, timed

from margent import ChainClustering, MaxMarginClustering
from margent._training.progress import silent
from margent._unsupervised.margins.convex import conic, low_rank
from margent._unsupervised.margins.convex.problem import RelaxedProblem
from margent._unsupervised.plan import ClusteringParams, Plan, make_plan
from margent.metrics import one_to_one_error


def programme(X, l2, balance):
    X = X - X.mean(axis=0)
    return RelaxedProblem(X / np.sqrt((X**2).sum() / len(X)), np.empty(0, int), 2, l2, 0.0, balance)


def small():
    """The low-rank solver's value and bound, beside the conic optimum."""
    X, y = load_digits(return_X_y=True)
    rng, worst = np.random.default_rng(FRESH), 0.0
    for l2, balance in itertools.product([1, 10, 100], [0.3, 0.0]):
        rows = rng.choice(np.flatnonzero(np.isin(y, rng.choice(10, 2, replace=False))), 50, False)
        problem = programme(X[rows], l2, balance)
        found = low_rank.solve(problem, Plan("sdp", 2, l2, 1, 10_000, 1e-3, rng))
        optimum = conic.solve_directly(problem, 1e-6, 50_000).value
        worst = max(worst, abs(found.value / optimum - 1), abs(found.lower_bound / optimum - 1))
    print(f"largest relative difference from the conic optimum: {worst:.1e}")


def bounds():
    """On the paper's chains: each solver's bound over the objective, and its seconds."""
    row = table(
        "sequences of 8", "solver", "bound, % of the objective", "of the conic bound", "seconds"
    )
    options = {"method": "sdp", "window": 3, "center": False, "l2": 100, "balance": 0.3}
    for count, solvers in [(10, ["conic", "low-rank"]), (250, ["low-rank"])]:
        exact = None
        for solver in solvers:
            runs = []
            for k, stay in enumerate((0.95, 0.9, 0.8, 0.7)):
                bits = np.vstack(
                    [chains.noisy_bits(FRESH + k + 4 * n, stay)[0] for n in range(count // 10)]
                )
                model = ChainClustering(2, solver=solver, **options)
                seconds = timed(model.fit, list(np.eye(2)[bits] - 0.5))[1]
                runs.append((model.lower_bound_, model.objective_, seconds))
            bound, objective, seconds = np.transpose(runs)
            exact = bound if solver == "conic" else exact
            shares = (
                f"{100 * np.mean(bound / x):.1f}" if x is not None else ""
                for x in (objective, exact)
            )
            row(count, solver, *shares, f"{np.median(seconds):.2f}")


def rows():
    rng = np.random.default_rng(FRESH)
    y = rng.integers(2, size=50_000)
    X = rng.normal(size=(50_000, 30)) + np.outer(4 * y, np.arange(30) == 0)
    MaxMarginClustering(method="sdp").fit(X[:1000])
    start = time.perf_counter()
    model = MaxMarginClustering(method="sdp").fit(X)
    seconds = time.perf_counter() - start
    # The estimator does not report the relaxation's value, so that is solved again.
    params = ClusteringParams(False, 2, "sdp", 10.0, None, None, True, None, None, None)
    value = low_rank.solve(programme(X, 10.0, 0.3), make_plan(params, len(X), rng, silent)).value
    print(
        f"50,000 rows: {seconds:.1f} s, bound {model.lower_bound_:.2f}, relaxation {value:.2f}, "
        f"objective {model.objective_:.0f}, {100 * one_to_one_error(y, model.labels_):.1f}% wrong, "
        f"Bayes {100 * np.mean((X[:, 0] > 2) != y):.1f}%"
    )


def bayes(X, k):
    model = GaussianHMM(k, "spherical")
    model.n_features, model.startprob_ = 2, np.full(k, 1 / k)
    model.transmat_ = np.where(np.eye(k), 0.95, 0.05 / (k - 1))
    model.means_, model.covars_ = chains.circle(np.arange(k) / k), np.ones(k)
    return model.predict_proba(np.vstack(X)[:, :2], [len(x) for x in X]).argmax(axis=1)


def long():
    ours(chains.family("gaussian", 0, count=3, k=2)[0], 2, method="sdp")
    for count in (200, 1):
        X, y = chains.family("gaussian", FRESH, count, 20_000 // count, k=2)
        start = time.perf_counter()
        found = ChainClustering(2, method="sdp").fit_predict(X)
        print(
            f"20,000 positions in {count} sequence(s): {time.perf_counter() - start:.1f} s, "
            f"{100 * one_to_one_error(y, found):.1f}% wrong, "
            f"Bayes {100 * error(y, bayes(X, 2)):.1f}%"
        )


def _families(cases, count, seeds):
    rows = {}
    for name, options in cases:
        runs = [chains.family(name, FRESH + seed, count) for seed in range(seeds)]
        rows[f"{name} {options or ''}"] = [
            [error(y, ours(X, 3, method=method, **options)) for X, y in runs]
            for method in ("sdp", "relabel")
        ]
    show("% wrong", ["`sdp`", "`relabel`"], rows)


def three():
    _families([("gaussian", {}), ("nuisance", {})], 100, 5)


def margins():
    kernel = {"kernel": "rbf", "n_landmarks": 50}
    cases = [(name, {"window": 3}) for name in ("gaussian", "nuisance", "heavy", "drift")]
    _families([*cases, ("two-mode", kernel)], 20, 5)


def digits():
    """All 45 pairs, and again with two thirds and eight ninths of the second digit left out."""
    X, y = load_digits(return_X_y=True)
    methods = {
        **{f"`{m}`": MaxMarginClustering(method=m) for m in ("sdp", "auto", "relabel")},
        "k-means": KMeans(2, n_init=10, random_state=0),
        "spectral, 10 neighbours": SpectralClustering(
            2, affinity="nearest_neighbors", random_state=0
        ),
    }
    rows = {name: [[], [], []] for name in methods}
    for (a, b), column in itertools.product(itertools.combinations(range(10), 2), range(3)):
        chosen = (y == a) | ((y == b) & (np.arange(len(y)) < len(y) / 3**column))
        for name, model in methods.items():
            rows[name][column].append(one_to_one_error(y[chosen], model.fit_predict(X[chosen])))
    show("% wrong", ["equal classes", "three to one", "nine to one"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (small, bounds, rows, long, three, margins, digits)}
    for name in sys.argv[1:] or parts:
        parts[name]()
