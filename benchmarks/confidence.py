"""How well the confidences of spans are calibrated: python benchmarks/confidence.py [NAME...]

The error is the mean gap between confidence and precision in ten bins, weighted by their spans.
--plot draws docs/reliability.png, and --tuned adds ChainTaggerCV on the sets that have tokens.
"""

import itertools
import sys
import warnings
from pathlib import Path

import numpy as np
import spans
from datasets import DATA
from workloads import table

import margent

BINS = 10


def spanish(parts=("train", "testb")):
    return [margent.read_conll(DATA / f"conll2002/esp.{x}.gz", encoding="latin-1") for x in parts]


def chunks():
    return [margent.read_conll(DATA / f"conll2000/{part}.txt.gz") for part in ("train", "test")]


def entities(tags):
    """The (start, stop, type) of each, with a stray I- tag as a start."""
    found = []
    for t, tag in enumerate(tags):
        if tag[0] == "I" and found and found[-1][1:] == (t, tag[2:]):
            found[-1] = (found[-1][0], t + 1, tag[2:])
        elif tag != "O":
            found.append((t, t + 1, tag[2:]))
    return found


def as_texts(X, y):
    """Each sentence with spaces between its words, and its entities in characters."""
    texts, found = [], []
    for tokens, tags in zip(X, y, strict=True):
        starts = [0, *itertools.accumulate(len(token[0]) + 1 for token in tokens)]
        texts.append(" ".join(token[0] for token in tokens))
        found.append([(starts[a], starts[b] - 1, kind) for a, b, kind in entities(tags)])
    return texts, found


def first(count, load):
    def loaded():
        (X, y), test = load()
        return (X[:count], y[:count]), test

    return loaded


TOKENS = {
    "Spanish": spanish,
    "Spanish, 300 sentences": first(300, spanish),
    "English chunks, 2,000 sentences": first(2000, chunks),
}
TEXTS = {
    "fashion": spans.fashion,
    "wlp": spans.wlp,
    "Japanese words": spans.ud_japanese,
    "litbank": spans.litbank,
    "abstracts": spans.csabstruct,
} | {name: lambda load=load: [as_texts(*x) for x in load()] for name, load in TOKENS.items()}


def outcomes(gold, found):
    """Each predicted span's confidence, and whether it is right."""
    pairs = [
        (span.confidence, (span.start, span.stop, span.label) in true)
        for true, own in zip(map(set, gold), found, strict=True)
        for span in own
    ]
    return np.array(pairs, float).T


def reliability(confidence, right):
    """The mean confidence, the precision and the count of each bin that has spans."""
    bins = np.minimum(confidence * BINS, BINS - 1).astype(int)
    counts = np.bincount(bins, minlength=BINS)
    means = (
        np.bincount(bins, own, BINS)[counts > 0] / counts[counts > 0] for own in (confidence, right)
    )
    return *means, counts[counts > 0]


def calibration_error(confidence, right):
    claimed, precision, counts = reliability(confidence, right)
    return np.average(abs(claimed - precision), weights=counts)


def draw(curves):
    from matplotlib.figure import Figure

    figure = Figure((6.4, 4.6), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="grey", linewidth=0.8)
    for name, (claimed, precision, counts) in curves.items():
        axes.plot(claimed[counts >= 15], precision[counts >= 15], "o-", markersize=3, label=name)
    axes.set(xlabel="confidence of a span", ylabel="share that are right", xlim=(0, 1), ylim=(0, 1))
    axes.legend(fontsize="small")
    figure.savefig(Path(__file__).parents[1] / "docs/reliability.png", dpi=100)


def main(arguments):
    warnings.simplefilter("ignore", UserWarning)  # Some sets have spans that overlap or cut a word.
    row, curves = table("data", "tagger", "F1", "calibration error"), {}
    for name in [name for name in TEXTS if name in arguments] or TEXTS:
        train, (texts, gold) = TEXTS[name]()
        found = margent.SpanTagger().fit(*train).predict(texts)
        f1, scored = margent.metrics.span_report(gold, found)["f1"], outcomes(gold, found)
        row(name, "SpanTagger", f"{100 * f1:.2f}", f"{calibration_error(*scored):.3f}")
        curves[name] = reliability(*scored)
        if "--tuned" in arguments and name in TOKENS:
            train, (X, y) = TOKENS[name]()
            tagger = margent.ChainTaggerCV(features="text", scoring="entity_f1").fit(*train)
            f1 = margent.metrics.entity_f1(y, tagger.predict(X))
            error = calibration_error(*outcomes(map(entities, y), tagger.predict_spans(X)))
            row(name, "ChainTaggerCV", f"{100 * f1:.2f}", f"{error:.3f}")
    if "--plot" in arguments:
        draw(curves)


if __name__ == "__main__":
    main(sys.argv[1:])
