import pickle

import brute
import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse
from compiled import infer_first
from numpy.testing import assert_allclose, assert_array_equal

import margent
from margent import ChainTagger, Graph, GraphTagger, grid_edges
from margent._inference import field
from margent._native.simd import padded
from margent._structures.graph_plan import plan_graphs

TREE, TRIANGLE = [(1, 0), (1, 2), (3, 1), (4, 3)], [(0, 1), (1, 2), (2, 0), (3, 2)]
CLIQUE = [(0, 1), (2, 0), (0, 3), (1, 2), (3, 1), (2, 3), (3, 2)]


def scores_of(nodes, tables, edges):
    paths, edges = brute.paths(*nodes.shape), np.reshape(edges, (-1, 2)).astype(int)
    pairs = tables[np.arange(len(edges)), paths[:, edges[:, 0]], paths[:, edges[:, 1]]]
    return paths, nodes[np.arange(len(nodes)), paths].sum(axis=1) + pairs.sum(axis=1)


def relaxed(nodes, tables, edges, beta, sweeps):
    (n, k), width, edges = nodes.shape, padded(nodes.shape[1]), np.array(edges)
    graphs = plan_graphs(np.array([0, n]), np.array([0, len(edges)]), edges, k, "relaxed")
    graphs.slack.wanted[0] = 1e-7
    rows = np.zeros((n + len(edges) * k, width))
    rows[:n], rows[:, :k] = -np.inf, np.vstack([nodes, *tables])
    out, work = np.full(rows.size, np.nan), np.full(graphs.work_size(), np.nan)
    value = infer_first(graphs._replace(most_sweeps=sweeps), rows.ravel(), beta, out, work)
    assert not out.reshape(-1, width)[:, k:].any()
    out = out.reshape(-1, width)[:, :k]
    return (
        value,
        value + graphs.slack.left.max(),
        out[:n],
        out[n:].reshape(-1, k, k),
        graphs.schedule.rho,
    )


def convex_optimum(nodes, tables, edges, beta, rho):
    """Over consistent marginals. Each edge adds the entropy of its later node given the earlier."""
    (n, k), nodes = nodes.shape, np.maximum(nodes, -60)
    shares, pairs = (
        cp.Variable((n, k), nonneg=True),
        [cp.Variable((k, k), nonneg=True) for _ in edges],
    )
    held, score = [cp.sum(shares, axis=1) == 1], cp.sum(cp.multiply(nodes, shares))
    entropy, left = 0, np.ones(n)
    for (a, b), pair, table, weight in zip(edges, pairs, tables, rho, strict=True):
        held += [cp.sum(pair, axis=1) == shares[a], cp.sum(pair, axis=0) == shares[b]]
        score += cp.sum(cp.multiply(table, pair))
        given = cp.vstack([shares[min(a, b)]] * k)
        entropy -= weight * cp.sum(cp.rel_entr(pair.T if a < b else pair, given))
        left[max(a, b)] -= weight
    assert left.min() > -1e-12
    entropy += left.clip(0) @ cp.sum(cp.entr(shares), axis=1)
    problem = cp.Problem(cp.Maximize(score if beta == np.inf else score + entropy / beta), held)
    problem.solve(cp.CLARABEL, tol_gap_abs=1e-6, tol_gap_rel=1e-6, tol_feas=1e-7)
    return problem.solution.opt_val


@pytest.mark.slow
@pytest.mark.parametrize("beta", [0.3, 2.0, 30.0, np.inf])
@pytest.mark.parametrize(
    ("edges", "k"),
    [(TRIANGLE, 3), (CLIQUE, 2), (grid_edges(2, 3, 8), 3), ([(0, 1), (1, 2), (2, 0)], 9)],
)
def test_the_relaxation_brackets_its_optimum_which_is_above_the_exact_value(rng, edges, k, beta):
    n = np.max(edges) + 1
    for strength in (0.3, 3.0):
        nodes, tables = rng.normal(size=(n, k)), strength * rng.normal(size=(len(edges), k, k))
        nodes[0, 0] = -np.inf if strength > 1 else 0.0
        exact, optimum = brute.soft_max(scores_of(nodes, tables, edges)[1], beta), None
        for sweeps in (1, 3, 5000):
            low, high, shares, pairs, rho = relaxed(nodes, tables, edges, beta, sweeps)
            optimum = optimum or convex_optimum(nodes, tables, edges, beta, rho)
            assert low - 1e-4 <= optimum <= high + 1e-4
            assert exact <= high + 1e-10
            assert_allclose(shares.sum(axis=1), 1)
            assert_allclose(
                np.stack([pairs.sum(axis=2), pairs.sum(axis=1)], 1),
                shares[np.array(edges)],
                atol=1e-12,
            )
            assert pairs.min() >= 0
        assert high - low < 1e-3


@pytest.mark.parametrize("beta", [1.0, np.inf])
def test_on_a_tree_it_is_exact_and_on_a_frustrated_cycle_it_is_not(rng, beta):
    nodes, tables = rng.normal(size=(5, 3)), rng.normal(size=(4, 3, 3))
    low, high, *_ = relaxed(nodes, tables, TREE, beta, 1)
    assert_allclose([low, high], brute.soft_max(scores_of(nodes, tables, TREE)[1], beta))
    low, high, *_ = relaxed(
        np.zeros((3, 2)), np.array([1 - np.eye(2)] * 3), TRIANGLE[:3], np.inf, 200
    )
    assert_allclose([low, high], 3, atol=1e-5)


@pytest.fixture
def graphs(rng):
    shapes = [
        (5, TREE),
        (4, TRIANGLE),
        (4, CLIQUE),
        (1, []),
        (3, [(2, 0)]),
        (6, grid_edges(2, 3)),
    ] * 2
    X = [Graph(rng.normal(size=(n, 2)), e, rng.normal(size=(len(e), 2))) for n, e in shapes]
    return X, [
        np.digitize(x.nodes[:, 0] + rng.normal(size=len(x.nodes)), [-0.5, 0.5]).tolist() for x in X
    ]


def enumerated(model, x):
    tables = model.transitions_ + np.einsum("ef,fab->eab", x.edge_features, model.edge_coef_)
    return scores_of(x.nodes @ model.coef_.T + model.intercept_, tables, x.edges)


def objective(model, X, y):
    total = brute.penalty(
        model, *brute.centred(model, [x.nodes for x in X], y), model.transitions_, model.edge_coef_
    )
    for x, labels in zip(X, y, strict=True):
        (paths, scores), mask = enumerated(model, x), brute.label_mask(labels, range(3))
        wrong = (~mask[np.arange(len(mask)), paths]).sum(axis=1)
        total += brute.soft_max(scores + wrong * bool(model.cost), model.beta) - brute.soft_max(
            scores[wrong == 0], model.beta
        )
    return total


SETTINGS = [{}, {"beta": 3, "cost": 1, "l1": 0.1, "directed": False}, {"beta": np.inf, "cost": 1}]


@pytest.mark.slow
@pytest.mark.parametrize("options", SETTINGS, ids=str)
def test_exact_training_and_prediction_are_those_of_enumeration(graphs, options, tmp_path):
    X, y = graphs
    GraphTagger(tol=1e-6, **options).fit(X, y).save(tmp_path / "m")
    model = pickle.loads(pickle.dumps(margent.load(tmp_path / "m")))
    assert (model.exact_, model.converged_) == (True, True)
    assert model.objective_ == pytest.approx(objective(model, X, y))
    assert np.allclose(model.edge_coef_, model.edge_coef_.transpose(0, 2, 1)) != model.directed
    beta = model.calibrate(X, [labels[::-1] for labels in y[:6]] + y[6:]).prediction_beta_
    for x, labels, found, probabilities in zip(
        X, y, model.predict(X), model.predict_proba(X), strict=True
    ):
        paths, scores = enumerated(model, x)
        shares = brute.distribution(scores, beta)
        assert scores[(paths == found).all(axis=1)] == pytest.approx(scores.max())
        assert_allclose(probabilities, np.einsum("p,pnk->nk", shares, np.eye(3)[paths]))
        assert_allclose(
            np.exp(model.log_probability([x], [labels])), shares[(paths == labels).all(axis=1)]
        )
        [forced] = model.predict([x], allowed=[[{0, 1}] * len(labels)])
        assert scores[(paths == forced).all(axis=1)] == pytest.approx(
            scores[(paths < 2).all(axis=1)].max()
        )
    assert model.log_probability(X[3:5], [["other"], [None] * 3]).tolist() == [-np.inf, 0]


@pytest.mark.parametrize("options", SETTINGS, ids=str)
def test_relaxed_training_minimises_an_upper_bound_with_a_true_gap(graphs, options):
    X, y = graphs
    solvers = ["dual"] if options.get("beta") == np.inf else ["dual", "lbfgs"]
    tight = GraphTagger(inference="relaxed", tol=1e-4, **options).fit(X, y)
    assert not tight.exact_
    for solver in solvers:
        model = GraphTagger(inference="relaxed", solver=solver, tol=0.02, n_jobs=2, **options).fit(
            X, y
        )
        assert model.lower_bound_ <= tight.objective_
        assert tight.lower_bound_ <= model.objective_
        assert objective(model, X, y) <= model.objective_
    exact = GraphTagger(**options).fit(X, y)
    assert exact.lower_bound_ < tight.objective_ < 1.3 * exact.objective_
    assert tight.score(X, y) > exact.score(X, y) - 0.1


@pytest.mark.parametrize("inference", ["exact", "relaxed"])
@pytest.mark.parametrize("options", [{}, {"beta": np.inf, "cost": 1}], ids=str)
def test_partial_labels(graphs, options, inference):
    X, y = graphs
    y = [
        [None if t == 1 else {0, 1} if t == 2 else k for t, k in enumerate(labels)] for labels in y
    ]
    model = GraphTagger(inference=inference, **options).fit(X, y)
    assert (model.converged_, model.lower_bound_) == (True, None)
    assert model.objective_ == pytest.approx(
        objective(model, X, y), rel=1e-9 if model.exact_ else 0.2
    )


@pytest.mark.parametrize("options", [{}, {"beta": np.inf, "cost": "hamming"}], ids=str)
def test_a_chain_reaches_the_chain_taggers_optimum(rng, options):
    X = [rng.normal(size=(n, 3)) for n in rng.integers(1, 9, 20)]
    y, options = (
        [x.argmax(axis=1).cumsum() % 4 for x in X],
        {"fit_intercept": False, "tol": 1e-7, **options},
    )
    chain = ChainTagger(**options).fit(X, y)
    graph = GraphTagger(**options).fit([Graph(x, grid_edges(1, len(x))) for x in X], y)
    assert graph.objective_ == pytest.approx(chain.objective_, rel=1e-6)
    assert_allclose(graph.transitions_, chain.transitions_, atol=1e-2)


def test_sparse_input_weights_empty_graphs_and_a_warm_start(graphs):
    (X, y), sparse = graphs, scipy.sparse.csr_array
    twice = GraphTagger(tol=1e-9, fit_intercept=False).fit([*X, X[0]], [*y, y[0]])
    other = [Graph(sparse(x.nodes), x.edges, sparse(x.edge_features)) for x in X] + [Graph([], [])]
    weighted = GraphTagger(**twice.get_params()).fit(iter(other), [*y, []], [2] + [1] * len(X))
    assert weighted.objective_ == pytest.approx(twice.objective_)
    assert weighted.predict(other) == [*twice.predict(X), []]
    assert weighted.predict([]) == weighted.predict(other[-1:])[0] == []
    twice.set_params(warm_start=True, solver="lbfgs", tol=1e-6)
    assert twice.fit([*X, X[0]], [*y, y[0]]).n_iter_ == 1
    alone = GraphTagger().fit([Graph([{"w": "a"}, {"w": "b"}], [])], [[0, 1]])
    assert alone.predict([Graph([{"w": "b"}], np.empty((0, 2)))]) == [[1]]


def picture(rng, side):
    y = (np.add.outer(np.arange(side) // 5, np.arange(side) // 7) % 2).ravel()
    return Graph(y[:, None] + rng.normal(0, 0.8, (side**2, 1)), grid_edges(side, side)), y


def test_relaxed_inference_that_is_cut_short_says_so(rng, monkeypatch):
    X, y = zip(*(picture(rng, 16) for _ in range(4)), strict=True)
    model = GraphTagger(directed=False).fit(X, y)
    settled = model.predict_proba(X[:1])[0]
    monkeypatch.setattr(field, "_CELLS", 1)
    monkeypatch.setattr(field, "_FEWEST", 2)
    with pytest.warns(UserWarning, match="limit of sweeps"):
        rough = model.predict_proba(X[:1])[0]
    assert np.abs(rough - settled).max() > 0.01


def test_edges_clean_up_a_noisy_picture_too_wide_for_the_training_inference(rng):
    X, y = zip(*(picture(rng, 16) for _ in range(4)), strict=True)
    model, (large, truth) = GraphTagger(directed=False).fit(X, y), picture(rng, 50)
    assert (model.exact_, model.converged_) == (False, True)
    assert model.score([large], [truth]) > 0.08 + ((large.nodes[:, 0] > 0.5) == truth).mean()
    small = GraphTagger().fit(
        [Graph(x.nodes[:48], grid_edges(3, 16)) for x in X], [k[:48] for k in y]
    )
    with pytest.warns(UserWarning, match="results are approximate"):
        small.predict([large])
    with pytest.raises(ValueError, match="sample 1: the graph is too wide"):
        GraphTagger(inference="exact").fit([Graph([], []), large], [[], truth])


def test_grid_edges():
    assert_array_equal(grid_edges(2, 2, 8)[4:], [[0, 3], [1, 2]])
    for neighbours, reach in [(4, 1), (8, 2)]:
        cells = np.argwhere(np.ones((3, 4)))
        distances = ((cells[:, None] - cells) ** 2).sum(axis=2)
        assert (
            sorted(grid_edges(3, 4, neighbours).tolist())
            == np.argwhere(np.triu(distances <= reach, 1)).tolist()
        )
    assert grid_edges(1, 1).shape == (0, 2)
    with pytest.raises(ValueError, match="4 or 8"):
        grid_edges(2, 2, 6)


NODES, ONE = np.eye(3), np.ones((1, 2))


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (Graph(NODES, [(0, 3)], ONE), r"sample 1, edge 0: \[0, 3\] is out of range"),
        (Graph(NODES, [(-1, 0)], ONE), "sample 1, edge 0.*out of range"),
        (Graph(NODES, [(1, 1)], ONE), "sample 1, edge 0.*self-loop"),
        (Graph(NODES, [(0, 1, 2), (1, 2, 0)], ONE), "sample 1.*transpose"),
        (Graph(NODES, [0, 1], ONE), r"sample 1.*\(n_edges, 2\)"),
        (Graph(NODES, None), r"sample 1.*\(n_edges, 2\)"),
        (Graph(NODES, [(0, 1.5)], ONE), "sample 1.*whole node numbers"),
        (Graph(NODES, [(0, 1), (1, 2)], ONE), "sample 1.*each of its 2 edges; got 1"),
        (Graph(NODES, [(0, 1)]), "sample 1.*each of its 1 edges; got 0"),
        (Graph(NODES, [(0, 1)], np.ones((1, 3))), "edge features, sample 1: expected 2 columns"),
        (Graph(NODES, [(0, 1)], np.ones(1)), "sample 1: edge features must have the shape"),
        (Graph(NODES, [(0, 1)], ONE * np.nan), "edge features, sample 1, edge 0, column 0"),
        (Graph(NODES * np.nan, [(0, 1)], ONE), "sample 1, item 0"),
        ((NODES, [(0, 1)]), r"sample 1: expected Graph\(nodes, edges\)"),
    ],
)
def test_a_bad_graph_is_named(graph, message):
    good = Graph(NODES, [(0, 1)], ONE)
    model = GraphTagger().fit([good], [[0, 1, 1]])
    for call in (
        lambda: model.fit([good, graph], [[0, 1, 1]] * 2),
        lambda: model.predict([good, graph]),
    ):
        with pytest.raises((ValueError, TypeError), match=message):
            call()
