"""A second thread, a corpus ten times as large, and a Dask cluster. Takes about seven minutes.

Name some of ``threads``, ``corpus`` and ``cluster`` to run only those.
"""

import collections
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


def cluster():
    import dask.bag
    from distributed import Client, LocalCluster

    options = {"features": margent.Template.from_file(TEMPLATE), "solver": "lbfgs", "max_iter": 15}
    samples, row = (
        list(copies(4)),
        table("tokens", "one process, ms", "two workers", "times faster"),
    )
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    http = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with LocalCluster(n_workers=2, scheduler_kwargs=http, **local) as workers, Client(workers) as c:
        for share in (64, 16, 4, 1):
            some = samples[: len(samples) // share]
            bag = dask.bag.from_sequence(some, npartitions=2)
            here = iteration_seconds(margent.ChainTagger(**options).fit(some))
            there = iteration_seconds(margent.ChainTagger(**options).fit(bag, client=c))
            tokens = f"{sum(len(x) for x, _ in some):,}"
            row(tokens, f"{1000 * here:.0f}", f"{1000 * there:.0f}", f"{here / there:.2f}")
        some, options = samples[: len(samples) // 4], {"features": options["features"]}
        bag = dask.bag.from_sequence(some, npartitions=2)
        for name, inputs in [("one process", (some, None)), ("two workers", (bag, c))]:
            model = margent.ChainTagger(**options)
            seconds = timed(lambda m, X, client: m.fit(X, client=client), model, *inputs)[1]
            print(f"A whole fit on {name}: {seconds:.0f} s, {model.n_iter_} passes.")


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    warnings.filterwarnings("ignore", "Sending large graph")
    for part in (threads, corpus, cluster):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
