"""Train and tag CoNLL-2000 chunking from feature dicts, beside sklearn-crfsuite.

Both minimise the same objective over the same weights. Takes about five minutes.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

import datasets
import sklearn_crfsuite

from margent import ChainTagger
from margent.metrics import entity_f1


def timed(call, *arguments, repeats=1):
    """The call's result, and its median wall-clock time."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call(*arguments)
        times.append(time.perf_counter() - start)
    return result, statistics.median(times)


def ours(n_jobs):
    return ChainTagger(l2=2, tol=1e-4, fit_intercept=False, n_jobs=n_jobs)


def cold_seconds():
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "NUMBA_CACHE_DIR": cache}
        return float(subprocess.check_output([sys.executable, __file__, "--once"], env=environment))


def main():
    train = datasets.chunking_dicts("train")
    if "--once" in sys.argv:
        print(timed(ours(2).fit, *train)[1])
        return
    X, y = datasets.chunking_dicts("test")
    ours(2).fit(train[0][:50], train[1][:50]).predict(X[:5])

    print("| trainer | passes | fit s | times faster | objective | test F1 | predict s |")
    print("|---|---|---|---|---|---|---|")
    peer, baseline = timed(sklearn_crfsuite.CRF(c2=1.0).fit, *train)
    last = peer.training_log_.last_iteration
    rows = [("sklearn-crfsuite", peer, last["num"], baseline, last["loss"])]
    for n_jobs in (1, 2):
        tagger, seconds = timed(ours(n_jobs).fit, *train, repeats=3)
        rows.append(
            (f"margent, n_jobs={n_jobs}", tagger, tagger.n_iter_, seconds, tagger.objective_)
        )
    for name, model, passes, seconds, objective in rows:
        predicted, tagging = timed(model.predict, X, repeats=5)
        print(
            f"| {name} | {passes} | {seconds:.1f} | {baseline / seconds:.1f} | {objective:.2f} "
            f"| {100 * entity_f1(y, predicted):.2f} | {tagging:.2f} |"
        )
    cold = cold_seconds()
    print(f"| margent, compiling first | | {cold:.1f} | {baseline / cold:.1f} | | | |")


if __name__ == "__main__":
    main()
