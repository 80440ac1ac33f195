"""Time this checkout beside an earlier one, in turns: python benchmarks/since.py OTHER/src [JOB...]

Each side runs in its own process and uses only the public interface. The fits are those of
speed.py, at the tolerances that reach CRFsuite's objectives there.
"""

import collections
import itertools
import os
import resource
import statistics
import subprocess
import sys
import warnings
from pathlib import Path

import datasets
import numpy as np
import spans
import speed
from workloads import table, timed

ROUNDS = 3
TOLERANCES = {"chunking": 3e-5, "chunking with l1": 0.03, "OCR": 1e-4, "270 labels": 1e-5}


def fitting(job):
    data = speed.JOBS[job][0](False)
    return lambda: speed.tagger(job, tol=TOLERANCES[job], n_jobs=2).fit(*data).objective_


def tagging_dicts():
    model = speed.tagger("chunking", tol=0.1).fit(*speed.chunking(False))
    X, _ = datasets.chunking_dicts("test")
    return lambda: len(model.predict(X))


def tagging_tokens():
    from margent import ChainTagger, read_conll

    train, (X, _) = (
        read_conll(datasets.DATA / f"conll2002/esp.{part}.gz", encoding="latin-1")
        for part in ("train", "testb")
    )
    model = ChainTagger(features="text", tol=0.1).fit(*train)
    return lambda: len(model.predict(X))


def constrained(n_types):
    """The result is the median milliseconds of a pass, on the protocols with that many types."""
    from margent import ChainTagger
    from margent._features.tokens.words import tokenise

    (texts, found), _ = spans.wlp()
    counts = collections.Counter(label for own in found for *_, label in own)
    kept, X, y = dict(counts.most_common(n_types)), [], []
    for text, own in zip(texts, found, strict=True):
        rows, starts, stops, *_ = tokenise(text, None, 0)
        tags = ["O"] * len(rows)
        for start, stop, label in own:
            first, end = stops.searchsorted(start, "right"), starts.searchsorted(stop)
            if label in kept and set(tags[first:end]) == {"O"}:
                prefixes = "S" if end - first == 1 else f"B{'I' * (end - first - 2)}E"
                tags[first:end] = [f"{prefix}-{label}" for prefix in prefixes]
        cuts = [t for t, row in enumerate(rows) if row[1] == "line" and tags[t][0] in "OBS"]
        for first, end in itertools.pairwise([*cuts, len(rows)]):
            X.append([word for word, _ in rows[first:end]])
            y.append(tags[first:end])
    tagger = ChainTagger(features="text", constraints="bioes", tol=0.01)
    return lambda: 1000 * np.median(np.diff([x["seconds"] for x in tagger.fit(X, y).history_]))


def fitting_spans():
    from margent import SpanTagger

    train, _ = spans.wlp()
    return lambda: SpanTagger().fit(*train).n_iter_


def tagging_spans():
    from margent import SpanTagger

    train, (texts, _) = spans.wlp()
    model = SpanTagger().fit(*train)
    return lambda: sum(map(len, model.predict(texts)))


JOBS = {job: lambda job=job: fitting(job) for job in TOLERANCES}
JOBS |= {"tagging dicts": tagging_dicts, "tagging tokens": tagging_tokens}
JOBS |= {"fitting spans": fitting_spans, "tagging spans": tagging_spans}
JOBS |= {f"{n} entity types": lambda n=n: constrained(n) for n in (12, 19)}


def serve(job):
    """Run the job once for each line of input."""
    warnings.simplefilter("ignore", UserWarning)
    call = JOBS[job]()
    for _ in sys.stdin:
        result, seconds = timed(call, repeats=5 if job.startswith("tagging") else 1)
        print(
            seconds, result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000, flush=True
        )


def compare(job, sources):
    """Each side's median seconds, result and peak MB. The first round only warms up."""
    sides = [
        subprocess.Popen(
            [sys.executable, __file__, "--serve", job],
            env=os.environ | {"PYTHONPATH": str(source)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for source in sources
    ]

    def run(side):
        print(file=side.stdin, flush=True)
        return [float(cell) for cell in side.stdout.readline().split()]

    rounds = [[run(side) for side in sides] for _ in range(ROUNDS + 1)][1:]
    for side in sides:
        side.communicate()
    return [
        (statistics.median(run[0] for run in runs), *runs[-1][1:])
        for runs in zip(*rounds, strict=True)
    ]


def main(other, *jobs):
    row = table("job", "earlier s", "now s", "times faster", "results", "peak MB")
    for job in jobs or JOBS:
        (a, *before), (b, *now) = compare(job, [other, Path(__file__).parents[1] / "src"])
        ends = f"{before[0]:.2f}, {now[0]:.2f}", f"{before[1]:.0f}, {now[1]:.0f}"
        row(job, f"{a:.3f}", f"{b:.3f}", f"{a / b:.2f}", *ends)


if __name__ == "__main__":
    serve(sys.argv[2]) if sys.argv[1] == "--serve" else main(*sys.argv[1:])
