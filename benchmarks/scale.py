"""A second thread, a corpus ten times as large, and a Dask cluster. Takes about seven minutes.

Name some of ``threads``, ``corpus`` and ``cluster`` to run only those.
"""

import collections
import itertools
import pickle
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import datasets
import numpy as np
import speed
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits
from workloads import table, timed

import margent

TEMPLATE = datasets.DATA / "conll2000/chunking.template"


def iteration_seconds(tagger):
    """The median, which leaves out the start."""
    return np.median(np.diff([record["seconds"] for record in tagger.history_]))


def two_products(n_threads):
    """Work that shares nothing, and so shows what the second core is worth at this moment."""
    matrix = np.ones((250, 250))
    with threadpool_limits(1), ThreadPoolExecutor(n_threads) as pool:
        return timed(lambda: list(pool.map(np.matmul, [matrix] * 100, [matrix] * 100)))[1]


def threads():
    row = table("job", "one thread, ms", "two", "times faster")

    def compare(name, seconds, repeats):
        rounds = np.array([[seconds(n) for n in (1, 2)] for _ in range(repeats)])
        row(name, *np.median(1000 * rounds, 0).round(), f"{np.median(np.divide(*rounds.T)):.2f}")

    def measure(job):
        X, y = speed.JOBS[job][0](False)
        tagger = speed.tagger(job, solver="lbfgs", max_iter=18)
        compare(
            f"{job}: an iteration of L-BFGS",
            lambda n: iteration_seconds(tagger.set_params(n_jobs=n).fit(X, y)),
            5,
        )
        model = tagger._model
        encoded = list(model.scorer.encoder.batches(X))
        compare(
            f"{job}: labels from encoded input",
            lambda n: timed(model.predict_parts, encoded, None, n)[1],
            15,
        )
        for call in (tagger.predict, tagger.predict_proba):
            compare(
                f"{job}: `{call.__name__}`",
                lambda n, call=call: tagger.set_params(n_jobs=n) and timed(call, X)[1],
                7,
            )

    compare("for comparison: separate matrix products", two_products, 31)
    measure("chunking")
    measure("OCR")
    X, y, folds = datasets.ocr()
    data = datasets.subset(folds < 2, X, y)
    compare("OCR: tuning", lambda n: timed(margent.ChainTaggerCV(n_jobs=n).fit, *data)[1], 3)


def copies(count):
    """CoNLL-2000 again and again. Each copy has its own form of every word seen under 100 times."""
    X, y = margent.read_conll(datasets.DATA / "conll2000/train.txt.gz")
    common = collections.Counter(word for x in X for word, _ in x)
    for copy in range(count):
        for x, labels in zip(X, y, strict=True):
            yield [(w if common[w] >= 100 else f"{w}{copy}", tag) for w, tag in x], labels


def command(*arguments, stdin=None):
    """The seconds and peak megabytes of a command."""
    # A child would report this process's peak if it were larger, so a small one stands between.
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=-3); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    line = [sys.executable, "-c", script, sys.executable, "-m", "margent", *map(str, arguments)]
    start, output = time.perf_counter(), subprocess.check_output(line, input=stdin)
    return time.perf_counter() - start, int(output) / 1000


def corpus():
    names = ("tokens", "features", "train s", "passes", "s a pass", "train MB", "tag s", "tag MB")
    row = table(*names)
    with tempfile.TemporaryDirectory() as folder:
        data, model = Path(folder, "data"), Path(folder, "model")
        for count in (1, 10, 1):  # The repeat shows how far the machine's speed has drifted.
            tokens = 0
            with data.open("w") as file:
                for x, y in copies(count):
                    file.writelines([*map("{0[0]} {0[1]} {1}\n".format, x, y), "\n"])
                    tokens += len(x)
            seconds, peak = command("train", data, "-o", model, "--template", TEMPLATE, "-q")
            tagger = margent.load(model)
            if count == 1:
                first = model.rename(Path(folder, "first"))
                sentence = command("tag", first, stdin=b"The DT\n")[0]
            solving = (tagger.n_iter_, f"{iteration_seconds(tagger):.2f}")
            sizes = (f"{tokens:,}", f"{len(tagger.feature_names_):,}")
            tagging = (f"{figure:.0f}" for figure in command("tag", first, data))
            row(*sizes, f"{seconds:.0f}", *solving, f"{peak:.0f}", *tagging)
    print(f"\nTagging one sentence: {sentence:.1f} s.")


def read(path):
    return pickle.loads(Path(path).read_bytes())


def cluster():
    import dask
    from distributed import Client, LocalCluster

    samples, features = list(copies(4)), margent.Template.from_file(TEMPLATE)
    row = table("tokens", "options", "passes: one process, two workers", "seconds")
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    http = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with LocalCluster(n_workers=2, scheduler_kwargs=http, **local) as workers, Client(workers) as c:
        jobs = [(64, {}), (4, {}), (1, {}), (4, {"solver": "lbfgs"})]
        jobs += [
            (64, {"beta": np.inf, "cost": 1, "tol": 0.5}),
            (4, {"beta": np.inf, "cost": 1, "l2": 10, "tol": 0.01}),
        ]
        with tempfile.TemporaryDirectory() as folder:
            for share, options in jobs:  # The small ones compile.
                some, paths = samples[: len(samples) // share], [f"{folder}/{k}" for k in "ab"]
                for path, half in zip(
                    paths, (some[: len(some) // 2], some[len(some) // 2 :]), strict=True
                ):
                    Path(path).write_bytes(pickle.dumps(half))
                parts = [dask.delayed(read)(path) for path in paths]
                tagger = margent.ChainTagger(features=features, **options)
                sides = [
                    timed(lambda t=tagger, p=paths: t.fit(itertools.chain(*map(read, p))).n_iter_),
                    timed(lambda t=tagger, p=parts: t.fit(p, client=c).n_iter_),
                ]
                passes, seconds = zip(*sides, strict=True)
                tokens = f"{sum(len(x) for x, _ in some):,}"
                if share < 64:
                    row(
                        tokens, options, "{}, {}".format(*passes), "{:.1f}, {:.1f}".format(*seconds)
                    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    warnings.filterwarnings("ignore", "Sending large graph")
    for part in (threads, corpus, cluster):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
