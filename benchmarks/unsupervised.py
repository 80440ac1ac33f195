"""Learning without labels, beside hmmlearn. All the parts take up to an hour.

Name some of: table, protein, families, sensors, tags, million. Only the last measures time.
"""

import logging
import multiprocessing
import resource
import sys
import time
import warnings

import chains
import datasets
import numpy as np
import recordings
from hmmlearn.hmm import CategoricalHMM, GaussianHMM
from scipy.stats import sem

from margent import ChainClustering, read_conll
from margent.metrics import many_to_one_error, one_to_one_error

FRESH = 1000  # Seeds from here on were not used while the methods were made.


def show(title, columns, rows):
    print(f"\n| {title} | {' | '.join(map(str, columns))} |\n|{'---|' * (len(columns) + 1)}")
    for name, cells in rows.items():
        texts = [
            f"{100 * np.nanmean(c):.1f} ± {100 * sem(c, nan_policy='omit'):.1f}" for c in cells
        ]
        print(f"| {name} | {' | '.join(texts)} |", flush=True)


def best_hmm(models, X):
    """The states of the likeliest fit. A start that breaks down is passed over."""
    rows, lengths, fits = np.vstack(X), [len(x) for x in X], []
    for model in models:
        try:
            fits.append(
                (model.fit(rows, lengths).score(rows, lengths), model.predict(rows, lengths))
            )
        except ValueError:
            continue
    return max(fits, key=lambda fit: fit[0])[1] if fits else None


def categorical(codes, k, seed, starts):
    options = {"n_iter": 100, "implementation": "scaling"}
    models = (CategoricalHMM(k, random_state=starts * seed + s, **options) for s in range(starts))
    return best_hmm(models, [np.asarray(row)[:, None] for row in codes])


def gaussian(X, k, seed, n_iter=60):
    """Two default starts, and one whose states persist."""
    options = {"n_iter": n_iter, "implementation": "scaling"}
    models = [GaussianHMM(k, "full", random_state=3 * seed + s, **options) for s in range(3)]
    models[2].init_params = "smc"
    models[2].transmat_ = np.where(np.eye(k), 0.9, 0.1 / (k - 1))
    return best_hmm(models, X)


def ours(X, k, **options):
    return np.concatenate(ChainClustering(k, **options).fit_predict(X))


def error(y, found, measure=one_to_one_error):
    return np.nan if found is None else measure(np.concatenate(list(y)), np.ravel(found))


def bayes(bits, stay):
    model = CategoricalHMM(2)
    model.startprob_ = [0.5, 0.5]
    model.transmat_ = model.emissionprob_ = np.where(np.eye(2), stay, 1 - stay)
    return model.predict_proba(bits.reshape(-1, 1), [8] * 10).argmax(axis=1)


def top_eigenvector(bits):
    padded = np.pad(bits - 0.5, [(0, 0), (1, 1)])
    windows = np.stack([padded[:, t : t + 8].ravel() for t in range(3)], axis=1)
    return (np.linalg.svd(windows)[0][:, 0] > 0).astype(int)


def table():
    stays, rows = (0.95, 0.9, 0.8, 0.7), {}
    margin = {"window": 3, "center": False, "l2": 100, "balance": 0.3}
    for column, stay in enumerate(stays):
        for seed in range(FRESH, FRESH + 20):
            bits, y = chains.noisy_bits(seed, stay)
            X = list(np.eye(2)[bits] - 0.5)
            found = {
                "`sdp`": ours(X, 2, method="sdp", **margin),
                "`sdp`, conic": ours(X, 2, solver="conic", **margin),
                "`sdp`, indicator form": ours(X, 2, method="sdp", relaxation="indicator", **margin),
                "`alternating`": ours(X, 2, method="alternating", **margin),
                "`relabel`, best of ten": ours(X, 2, method="relabel", n_init=10, **margin),
                "`auto`, no window": ours(X, 2),
                "hmmlearn, one start": categorical(bits, 2, seed, 1),
                "hmmlearn, best of ten": categorical(bits, 2, seed, 10),
                "state = observation": bits,
                "the kernel's top eigenvector": top_eigenvector(bits),
                "one state for all": 0 * bits,
                "Bayes: the true model": bayes(bits, stay),
            }
            for name, states in found.items():
                rows.setdefault(name, [[] for _ in stays])[column].append(error(y, states))
    show("% wrong, by chance to stay", stays, rows)


def protein():
    residues, structure = datasets.proteins()
    codes = [np.searchsorted(sorted(set().union(*residues)), row) for row in residues]
    rows = {}
    for column, (size, repeats) in enumerate([("stretches", 20), (10, 5), (len(codes), 3)]):
        for seed in range(FRESH, FRESH + repeats):
            rng, small = np.random.default_rng(seed), size == "stretches"
            chosen = rng.choice(len(codes), 10 if small else size, replace=False)
            starts = [rng.integers(len(codes[n]) - 7) if small else 0 for n in chosen]
            parts = [
                (n, slice(s, s + 8 if small else None)) for n, s in zip(chosen, starts, strict=True)
            ]
            symbols, y = ([data[n][part] for n, part in parts] for data in (codes, structure))
            X, count = [np.eye(20)[row] for row in symbols], sum(map(len, y))
            margin = {"window": 7, "l2": 10, "balance": 0.15, "random_state": seed}
            found = {
                "`sdp`": ours(X, 3, method="sdp", max_iter=1500, **margin),
                "`relabel`": ours(X, 3, method="relabel", **margin),
                "`auto`": ours([[[str(c)] for c in row] for row in symbols], 3, random_state=seed),
                "hmmlearn": categorical(symbols, 3, seed, 1),
                "random states": rng.integers(3, size=count),
                "one state for all": np.zeros(count, int),
            }
            for name, states in found.items():
                cells = rows.setdefault(name, [[] for _ in range(6)])
                cells[column].append(error(y, states))
                cells[column + 3].append(error(y, states, many_to_one_error))
    sizes = ["10 stretches of 8", "10 proteins", "all 111"]
    show("% wrong", [*sizes, *(f"{size}, many-to-one" for size in sizes)], rows)


def compare(title, problems):
    rows = {}
    for name, make, k in problems:
        runs = [(*make(seed), seed) for seed in range(FRESH, FRESH + 5)]
        rows[name] = [
            [error(y, ours(X, k, random_state=seed)) for X, y, seed in runs],
            [error(y, gaussian(X, k, seed)) for X, y, seed in runs],
        ]
    show(title, ["margent", "hmmlearn, best of three"], rows)


def families():
    compare("% wrong", [(n, lambda seed, n=n: chains.family(n, seed), 3) for n in chains.FAMILIES])


def sensors():
    files = ("datatraining", "datatest", "datatest2")
    offices = [(f"occupancy, {n}", lambda _, n=n: datasets.occupancy(n), 2) for n in files]
    compare("% wrong", [*offices, ("mocap6", lambda _: datasets.mocap(), 12)])


def tags():
    X, y = read_conll(datasets.DATA / "conll2000/train.txt.gz", columns=[0], label=1)
    runs = (ours(X, 20, features="text", random_state=FRESH + n) for n in range(3))
    show(
        "% wrong",
        ["many-to-one"],
        {"20 states": [[error(y, run, many_to_one_error) for run in runs]]},
    )


def _timed(who):
    X, y = chains.family("gaussian", FRESH, count=1, length=10**6)
    X = [np.hstack([X[0], np.random.default_rng(0).normal(size=(10**6, 8))])]
    if who == "margent, on tones":
        x, tones = recordings.made_up("tones", FRESH, changes=2500, k=3, length=420)
        X[0][:, :2], y = x[: 10**6] + X[0][:, 2:4] / 10, [tones[: 10**6]]
    ours([X[0][:2000]], 3)
    start = time.perf_counter()
    k = "auto" if who == "margent, auto" else 3
    found = ours(X, k) if who.startswith("margent") else gaussian(X, 3, FRESH, n_iter=10)
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(
        f"| {who} | {seconds:.1f} | {peak / 1024:.0f} | {100 * error(y, found):.1f} |", flush=True
    )


def million():
    print("\n| | seconds | peak MB of the process | % wrong |\n|---|---|---|---|", flush=True)
    own = ("margent", "margent, auto", "margent, on tones")
    for who in (*own, "hmmlearn, three starts of ten iterations"):
        process = multiprocessing.get_context("spawn").Process(target=_timed, args=(who,))
        process.start()
        process.join()


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (table, protein, families, sensors, tags, million)}
    for name in sys.argv[1:] or parts:
        parts[name]()
