"""The states of recordings, without labels and with them.

Name some of: real, made_up, volatility, motion, labelled, speed, clap. Only the last two measure
time. ``clap`` needs claspy, here or in the Python that CLASPY_PYTHON names.
"""

import csv
import io
import logging
import os
import subprocess
import sys
import time
import warnings

import datasets
import numpy as np
import recordings
from sklearn.metrics import adjusted_mutual_info_score as ami
from unsupervised import FRESH, error, gaussian, ours

from margent import ChainTagger
from margent.metrics import covering

# It reads series from standard input, and prints the seconds for each. The first is a warm-up.
CLASPY = """
import io, sys, time
import numpy as np
from claspy.state_detection import AgglomerativeCLaPDetection
for x in np.load(io.BytesIO(sys.stdin.buffer.read())).values():
    start = time.perf_counter()
    try:
        AgglomerativeCLaPDetection(n_jobs=1).fit_predict(x[:, 0])
        print(time.perf_counter() - start)
    except ValueError:  # It fails if one of its folds has a single state.
        print("nan")
"""


def show(*cells, digits=3):
    texts = (x if isinstance(x, str) else f"{x:.{digits}f}" for x in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def scores(pairs, k, **options):
    """Each recording's AMI and Covering. A k of None is its true number of states."""
    found = [(y, ours([x], k or len(set(y) - {-1}), **options)) for x, y in pairs]
    found = [(y[y >= 0], labels[y >= 0]) for y, labels in found]
    return np.array([(ami(*pair), covering(*pair)) for pair in found])


def real():
    show("", "AMI", "Covering", "AMI, mean of three seeds", "AMI, given the number")
    for name in recordings.FAMILIES:
        pairs = recordings.family(name)
        seeds = np.array([scores(pairs, "auto", random_state=s).mean(axis=0) for s in range(3)])
        show(name, *seeds[0], seeds[:, 0].mean(), scores(pairs, None)[:, 0].mean())
    with open(datasets.DATA / "tssb/clap.csv") as file:
        published = [(row["ami"], row["covering"]) for row in csv.DictReader(file)]
    show("tssb: CLaP, as published", *np.array(published, float).mean(axis=0))


def made_up():
    """Twelve recordings of each kind, with 10 to 40 changes and two to four states."""
    show("kind", "mean run", "AMI, given the number", "AMI, auto")
    for length in (300, 100):
        for kind in recordings.KINDS:
            pairs = [
                recordings.made_up(kind, FRESH + n, 10 + 10 * (n % 4), 2 + n % 3, length)
                for n in range(12)
            ]
            means = (scores(pairs, k)[:, 0].mean() for k in (None, "auto"))
            show(kind, str(length), *means, digits=2)


def volatility():
    rows = []
    for seed in range(FRESH, FRESH + 40):
        x, y = recordings.volatility(seed)
        noise, warned = np.random.default_rng(seed).normal(size=x.shape), []
        for own in (noise, x):
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                found = ours([own], 2)
            warned.append(bool(caught))
        rows.append([error([y], found), error([y], gaussian([x], 2, seed)), *warned[::-1]])
    show("% wrong", "hmmlearn's", "% warned", "% of pure noise warned")
    show(*(100 * np.mean(rows, axis=0)), digits=1)


def motion():
    """Each sequence of mocap6 alone."""
    pairs = [
        (x, np.unique(y, return_inverse=True)[1]) for x, y in zip(*datasets.mocap(), strict=True)
    ]
    show("kind", "AMI, given the number", "AMI, auto")
    for kind in ("auto", "level", "shape"):
        show(kind, *(scores(pairs, k, kind=kind)[:, 0].mean() for k in (None, "auto")), digits=2)


def labelled():
    """The percentage of held-out positions that are right."""
    X, y = datasets.mocap()
    seen = sum(np.isin(y[n], np.concatenate(y[:n] + y[n + 1 :])).sum() for n in range(6))
    print(f"{seen / sum(map(len, y)):.1%} of mocap6's frames have an exercise of another sequence")
    show("features", "mocap6, leaving one sequence out", "occupancy, test", "occupancy, test2")
    for features in ("recording", None):
        tagger, right = ChainTagger(features=features), 0
        for n in range(6):
            tagger.fit(X[:n] + X[n + 1 :], y[:n] + y[n + 1 :])
            right += tagger.score([X[n]], [y[n]]) * len(y[n])
        tagger.fit(*datasets.occupancy())
        tests = [tagger.score(*datasets.occupancy(name)) for name in ("datatest", "datatest2")]
        show(str(features), *(100 * np.array([right / sum(map(len, y)), *tests])), digits=1)


def speed():
    """Seconds for "auto", for a fit with the number given, and for hmmlearn's three starts."""
    ours([recordings.quick_levels(0)[0]], "auto")
    show("", "auto", "given", "the largest ratio", "hmmlearn")
    for name in ("tssb", "utsa", "hapt", "mocap86", "ion"):
        rows = []
        for x, y in recordings.family(name):
            k = max(len(set(y) - {-1}), 2)
            jobs = [(ours, [x], "auto"), (ours, [x], k), (gaussian, [x], k, 0)]
            rows.append([seconds(*job) for job in jobs[: 3 if name == "hapt" else 2]])
        means, ratios = np.mean(rows, axis=0), np.divide(*np.transpose(rows)[:2])
        show(name, *means[:2], ratios.max(), *means[2:], digits=2)


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def clap():
    """All the series of TSSB; and claspy, which takes long, on every fifth in order of length."""
    series = sorted((x for x, _ in recordings.tssb().values()), key=len)
    ours([series[0]], "auto", kind="level")
    own = []
    for x in [series[0], *series]:
        start = time.perf_counter()
        ours([x], "auto")
        own.append(time.perf_counter() - start)
    own = np.array(own[1:])
    print(f"median {np.median(own):.2f} s, mean {own.mean():.2f} s, most {own.max():.2f} s")
    chosen, file = np.arange(4, len(series), 5), io.BytesIO()
    np.savez(file, *(series[n] for n in [3, *chosen]))
    command = [os.environ.get("CLASPY_PYTHON", sys.executable), "-c", CLASPY]
    output = subprocess.run(command, input=file.getvalue(), stdout=subprocess.PIPE, check=True)
    theirs = np.array(output.stdout.split()[1:], float)
    show("positions", "seconds", "claspy's", "ratio")
    for n, taken in zip(chosen, theirs, strict=True):
        show(str(len(series[n])), own[n], taken, taken / own[n], digits=2)
    chosen, theirs = chosen[~np.isnan(theirs)], theirs[~np.isnan(theirs)]
    show("all", own[chosen].sum(), theirs.sum(), theirs.sum() / own[chosen].sum(), digits=2)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    own = (real, made_up, volatility, motion, labelled, speed, clap)
    parts = {part.__name__: part for part in own}
    for name in sys.argv[1:] or parts:
        parts[name]()
