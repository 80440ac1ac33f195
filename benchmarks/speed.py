"""Train and tag beside CRFsuite, with the same features and objective. Takes a quarter of an hour.

Give a path ending in .svg to draw the objective against time.
"""

import multiprocessing
import resource
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor

import datasets
import numpy as np
from workloads import table, text_attributes, timed

TOLERANCES = (0.3, 0.1, 3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 3e-6)


def chunking(for_peer):
    return datasets.chunking_dicts("train")


def ocr(for_peer):
    X, y, folds = datasets.ocr()
    X, y = datasets.subset(folds != 0, X, y)
    # The peer is fastest when it is given the set pixels alone.
    return [[list(map(str, np.flatnonzero(r))) for r in x] for x in X] if for_peer else X, y


def welsh(for_peer):
    X, y = datasets.welsh_morphology("train")
    return list(map(text_attributes, X)), y


EVERY_WEIGHT = {"all_possible_states": True, "all_possible_transitions": True}
JOBS = {
    "chunking": (chunking, 0, 2, {}),
    "chunking with l1": (chunking, 0.1, 0.2, {"max_iterations": 100}),
    "OCR": (ocr, 0, 3, EVERY_WEIGHT),
    "270 labels": (welsh, 0, 2, {}),
}


def apart(function, *arguments):
    """Call it in a new process, whose peak memory is then its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peer_fit(job, path):
    """The seconds and the objective after each iteration."""
    import sklearn_crfsuite

    load, l1, l2, options = JOBS[job]
    peer = sklearn_crfsuite.CRF(c1=l1, c2=l2 / 2, model_filename=path, **options)
    seconds, log = timed(peer.fit, *load(True))[1], peer.training_log_.iterations
    times = np.cumsum([step["time"] for step in log])
    return list(zip(times + seconds - times[-1], [step["loss"] for step in log], strict=True))


def tagger(job, **options):
    from margent import ChainTagger

    return ChainTagger(l1=JOBS[job][1], l2=JOBS[job][2], fit_intercept=False, **options)


def our_fits(job, target):
    """Find the loosest tolerance that reaches the peer's objective, and time fits with it."""
    data, curve = JOBS[job][0](False), []
    tagger(job, tol=0.5).fit(*data)
    for tol in TOLERANCES:
        model, seconds = timed(tagger(job, tol=tol).fit, *data)
        curve.append((seconds, model.objective_))
        if model.objective_ <= target:
            break
    rounds = [
        [timed(tagger(job, tol=tol, n_jobs=n).fit, *data)[1] for n in (1, 2)] for _ in range(3)
    ]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    return curve, np.median(rounds, axis=0), tol, model.n_iter_, peak


def beside_the_fastest_trainer():
    """CRFsuite's passive-aggressive trainer, beside our default and our loosest tolerance."""
    import sklearn_crfsuite

    from margent.metrics import entity_f1

    train, (X, y) = chunking(False), datasets.chunking_dicts("test")
    sides = [tagger("chunking"), tagger("chunking", tol=0.1)]
    sides.append(sklearn_crfsuite.CRF(algorithm="pa", max_iterations=15))
    sides[0].fit(*train)
    rounds = [[timed(side.fit, *train)[1] for side in sides] for _ in range(3)]
    row = table("trainer", "seconds", "test F1")
    for side, seconds in zip(sides, np.median(rounds, axis=0), strict=True):
        title = f"margent, tol={side.tol}" if hasattr(side, "tol") else "passive-aggressive"
        row(title, f"{seconds:.2f}", f"{100 * entity_f1(y, side.predict(X)):.2f}")


def tagging(row, name, X, peer_call, model):
    """Taking turns spreads the machine's noise over both sides."""
    model.predict(X)
    calls = [lambda X: list(map(peer_call, X))]
    calls += [lambda X, n=n: model.set_params(n_jobs=n).predict(X) for n in (1, 2)]
    rounds = [[timed(call, X)[1] for call in calls] for _ in range(7)]
    peer, one, two = map(statistics.median, zip(*rounds, strict=True))
    row(name, f"{peer:.2f}", f"{one:.3f}, {two:.3f}", f"{peer / one:.1f}, {peer / two:.1f}")


def tag_beside_the_peer(path):
    import pycrfsuite
    import sklearn_crfsuite

    from margent import ChainTagger, read_conll
    from margent.metrics import entity_f1

    peer, (X, y) = pycrfsuite.Tagger(), datasets.chunking_dicts("test")
    peer.open(path)
    model = tagger("chunking", tol=3e-5).fit(*chunking(False))
    scores = (100 * entity_f1(y, found) for found in (map(peer.tag, X), model.predict(X)))
    print("\nChunking test F1: {:.2f} for the peer, and {:.2f}.".format(*scores))
    row = table("input", "peer s", "margent s", "times faster")
    tagging(row, "chunking dicts", X, peer.tag, model)
    train, (X, _) = (
        read_conll(datasets.DATA / f"conll2002/esp.{part}.gz", encoding="latin-1")
        for part in ("train", "testb")
    )
    inputs = list(map(text_attributes, train[0])), train[1]
    peer = sklearn_crfsuite.CRF(max_iterations=10).fit(*inputs)
    model, tag = ChainTagger(features="text").fit(*train), peer.tagger_.tag
    del inputs
    tagging(row, "Spanish tokens; peer with lists", X, lambda x: tag(text_attributes(x)), model)
    tagging(row, "Spanish tokens; peer with dicts", X, lambda x: tag(as_dicts(x)), model)


def as_dicts(tokens):
    """The same attributes in the form that sklearn-crfsuite's users write."""
    return [dict.fromkeys(item, 1.0) for item in text_attributes(tokens)]


def draw(curves, path):
    from matplotlib.figure import Figure

    figure = Figure((9, 5.5), layout="constrained")
    for ax, (job, sides) in zip(figure.subplots(2, 2).flat, curves.items(), strict=True):
        best = min(side[-1][1] for side in sides)
        for name, side, marker in zip(("CRFsuite", "margent"), sides, ("", "o"), strict=True):
            seconds, objectives = np.transpose(side)
            ax.semilogx(seconds, objectives, marker=marker, label=name)
        ax.set(title=job, xlabel="seconds", ylabel="objective", ylim=(0.98 * best, 1.4 * best))
        ax.tick_params(which="minor", labelbottom=False)
    figure.axes[0].legend(frameon=False)
    figure.savefig(path, metadata={"Date": None})


def main():
    row = table("job", "peer s", "margent s", "times faster", "objectives", "passes", "tol", "MB")
    curves = {}
    with tempfile.TemporaryDirectory() as folder:
        for job in JOBS:
            theirs = apart(peer_fit, job, f"{folder}/{job}")
            seconds, target = theirs[-1]
            ours, (one, two), tol, passes, peak = apart(our_fits, job, target)
            curves[job] = (theirs, ours)
            times = (f"{one:.1f}, {two:.1f}", f"{seconds / one:.0f}, {seconds / two:.0f}")
            ends = (f"{target:.2f}, {ours[-1][1]:.2f}", f"{len(theirs)}, {passes}")
            row(job, f"{seconds:.0f}", *times, *ends, tol, f"{peak:.0f}")
        apart(beside_the_fastest_trainer)
        apart(tag_beside_the_peer, f"{folder}/chunking")
    if sys.argv[1:]:
        draw(curves, sys.argv[1])


if __name__ == "__main__":
    main()
