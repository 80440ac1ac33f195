"""Training on a real cluster of processes, on the loopback interface."""

import itertools
import os
import re
from pathlib import Path

import brute
import dask
import dask.bag
import distributed
import numpy as np
import psutil
import pytest
import scipy.sparse
from commands import TRAIN, run
from numpy.testing import assert_allclose

import margent
from margent import ChainTagger, Template
from margent._training import dask_worker
from margent._training.centring import Centring
from margent._training.chain_options import ChainOptions
from margent._training.dask_client import DaskData

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client():
    # The workers would each compile this at once, and here it goes into the cache for them.
    ChainTagger(features="text", solver="lbfgs").fit([["a", "b"]], [["A", "B"]])
    local = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            **local,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def corpus(rng, n_labels=3):
    """Later samples have words and a label that earlier ones lack."""
    y = [rng.integers(2 if n < 10 else n_labels, size=rng.integers(1, 6)) for n in range(30)]
    X = [[f"w{k + rng.integers(2 + n // 4)}" for k in own] for n, own in enumerate(y)]
    return X, [own.tolist() for own in y]


def in_parts(items, cuts=(0, 10, 10, 22, 30)):
    return [dask.delayed(items[a:b], traverse=False) for a, b in itertools.pairwise(cuts)]


def with_vectors(words):
    return [{"w": w, w[-1]: [len(w), 0.5], "n": len(w)} for w in words]


def assert_same_model(found, expected):
    assert found.objective_ == pytest.approx(expected.objective_, rel=1e-7)
    assert found.feature_names_.tolist() == expected.feature_names_.tolist()
    assert found.classes_.tolist() == expected.classes_.tolist()
    for name in ("coef_", "transitions_", "intercept_", "edge_coef_"):
        assert_allclose(getattr(found, name), getattr(expected, name), atol=5e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"features": "text", "min_count": 3, "l1": 0.1},
        {"features": with_vectors, "support": "observed", "beta": 2, "cost": 1},
        {"features": Template("U:%x[0,0]\nB:%x[0,0]\nB"), "constraints": [(None, 7)]},
    ],
    ids=["text", "vectors", "bigrams"],
)
def test_a_cluster_reaches_the_optimum_of_one_machine(options, client, rng, tmp_path):
    (X, y), weights = corpus(rng), rng.integers(3, size=30).tolist()
    options = {**options, "tol": 1e-8, "classes": [0, 1, 2, 7], "solver": "lbfgs"}
    found = ChainTagger(**options).fit(*map(in_parts, (X, y, weights)), client=client)
    assert_same_model(found, ChainTagger(**options).fit(X, y, weights))
    assert found.duality_gap_ <= 1e-8
    found.save(tmp_path / "m")
    code = {"features": with_vectors} if options["features"] is with_vectors else {}
    assert margent.load(tmp_path / "m", **code).predict(X) == found.predict(X)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_a_bag_of_pairs_with_partial_labels_and_a_warm_start(form, client, rng):
    X, y = brute.random_chains(rng, 30)
    X, y = [form(x) for x in X], [[None] * len(y[0]), *y[1:]]
    y[5] = [None, *y[5][1:]]
    bag = dask.bag.from_sequence(list(zip(X, y, strict=True)), npartitions=3)
    found = ChainTagger(tol=1e-9, warm_start=True).fit(bag, client=client)
    assert_same_model(found, ChainTagger(tol=1e-9).fit(X, y))
    assert found.set_params(tol=1e-6).fit(bag, client=client).n_iter_ == 1


@pytest.mark.parametrize(
    ("step", "options"),
    [
        ("_evaluate", {"solver": "lbfgs"}),
        ("_circuit", {}),
        ("_circuit", {"beta": np.inf, "cost": 1, "tol": 1e-3}),
    ],
    ids=["lbfgs", "dual", "svm"],
)
def test_shards_stay_put_and_outlive_a_killed_worker(step, options, client, rng, monkeypatch):
    (X, y), options = corpus(rng), {"features": "text", "tol": 1e-5, **options}
    original, holders = getattr(DaskData, step), []

    def watched(self, weights):
        holders.append([client.who_has([shard])[shard.key] for shard in self._shards])
        if len(holders) == 5:
            [address] = holders[-1][0]
            psutil.Process(client.run(os.getpid, workers=[address])[address]).kill()
        return original(self, weights)

    monkeypatch.setattr(DaskData, step, watched)
    found, expected = ChainTagger(**options), ChainTagger(**options).fit(X, y)
    found.fit(in_parts(X, (0, 12, 30)), in_parts(y, (0, 12, 30)), client=client)
    assert holders[0] == holders[4]
    assert holders[4][0][0] not in holders[-1][0]
    assert found.objective_ == pytest.approx(expected.objective_, rel=options["tol"])
    assert all(x["lower_bound"] <= expected.objective_ + 1e-9 for x in found.history_)
    client.wait_for_workers(2)
    assert not any(client.run(lambda: len(dask_worker._SOLVERS)).values())


def test_the_dual_solver_on_shards_is_true_repeatable_and_can_start_warm(client, rng):
    """The shards are large enough for single precision, and tol makes them leave it."""
    y = rng.integers(4, size=(3000, 15))
    X = [[f"w{k}" for k in row] for row in (y * 40 + rng.integers(60, size=y.shape)).tolist()]
    parts = [in_parts(side, (0, 1500, 3000)) for side in (X, y.tolist())]
    options = {"features": Template("U:%x[0,0]\nU1:%x[-1,0]\nB"), "tol": 1e-3, "l2": 30}
    here, best = (ChainTagger(**options | more).fit(X, y) for more in ({}, {"tol": 1e-9}))
    first, second = (ChainTagger(**options).fit(*parts, client=client) for _ in range(2))
    assert first.objective_ == second.objective_
    assert {record["solver"] for record in first.history_} == {"dual"}
    assert first.n_iter_ <= 2 * here.n_iter_
    tight = ChainTagger(**options | {"tol": 3e-6, "solver": "dual"}).fit(*parts, client=client)
    for fit in (first, tight):
        assert fit.lower_bound_ <= best.objective_
        assert best.lower_bound_ <= fit.objective_
    assert tight.converged_
    assert tight.set_params(tol=1e-3, warm_start=True).fit(*parts, client=client).n_iter_ <= 2


def test_errors_and_warnings_name_the_partition(client, rng):
    (X, y), tagger = corpus(rng), ChainTagger(features="text")
    for inputs, message in [
        ((in_parts(X), in_parts([*y[:-1], []])), "partition 3, sample 7 has"),
        ((in_parts(X), in_parts(y)[1:]), "X has 4 partitions, but y has 3"),
        ((X, y), "X must be a Dask bag"),
        ((in_parts([]),), "no training data"),
        (([dask.delayed([([w], [0])]) for w in ("a", ("a", "b"))],), "partition 1: the columns"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            tagger.fit(*inputs, client=client)
    partial = in_parts([[None, *own[1:]] for own in y])
    with pytest.raises(ValueError, match=r"with partial labels .* cannot take beta=inf"):
        tagger.set_params(beta=np.inf, cost=1).fit(in_parts(X), partial, client=client)
    tagger.set_params(beta=1, cost=None)
    with pytest.warns(UserWarning, match="partition 0: 1 I- tag"):
        tagger.set_params(constraints="bio").fit([dask.delayed([(["a"], ["I-X"])])], client=client)


def test_the_command_takes_a_scheduler_and_several_files(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a").write_text(TRAIN)
    Path("b").write_text("new JJ B-ADJP\n\n" * 3)
    line = f"train a b -o far --tol 1e-8 --scheduler {client.scheduler.address}"
    run(line)
    run("train a b -o near --tol 1e-8")
    assert_same_model(margent.load("far"), margent.load("near"))
    assert run("tag far", "new JJ").stdout == "new JJ B-ADJP\n"
    Path("b").write_text("new JJ B-ADJP\nshort O\n")
    assert "b, line 2" in run(line, status=1).stderr


def test_the_manuals_example(client, tmp_path):
    page = (Path(__file__).parents[2] / "docs/large-data.md").read_text()
    (tmp_path / "a").write_text(TRAIN)
    names = {"margent": margent, "paths": [tmp_path / "a"] * 2, "address": client.scheduler.address}
    exec(re.search(r"```py\n(.*?)```", page, re.DOTALL)[1], names)
    assert names["tagger"].predict([[("Cats", "NN")]]) == [["B-NP"]]


def test_a_partition_that_changes_is_noticed():
    options = ChainOptions.of(ChainTagger(features="text"))
    first, second = (dask_worker.read(options, 3, [[w]], [[0]], None) for w in "ab")
    terms = dask_worker.GlobalSettings(
        options, [0], True, Centring(), dask_worker.survey(first).checksum
    )
    assert dask_worker.needs(first, terms) is not None
    with pytest.raises(ValueError, match=r"partition 3.*must not change"):
        dask_worker.needs(second, terms)


def test_a_cluster_with_no_workers_says_so(monkeypatch):
    monkeypatch.setattr("margent._training.dask_client._PATIENCE", 0.05)
    local = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    scheduler = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        distributed.LocalCluster(n_workers=0, scheduler_kwargs=scheduler, **local) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
        pytest.raises(UserWarning, match="has no workers"),  # Here a warning ends the wait.
    ):
        ChainTagger().fit(dask.bag.from_sequence([([["a"]], ["A"])]), client=client)
