"""Learning from a few labels and unlabelled data. All the parts take about five minutes.

Name some of: text, full, cost, measurements. Only `cost` measures time. Naming tasks too, as
in `text Welsh`, leaves the others out.
"""

import itertools
import random
import resource
import sys

import chains
import datasets
import numpy as np
import recordings
from scipy.stats import sem
from workloads import table, timed

from margent import ChainTagger, ChainTaggerCV, WordVectors, read_conll
from margent.metrics import entity_f1, token_accuracy

# The training and test files, how many sentences are labelled, and the score.
TASKS = {
    "Spanish": ("conll2002/esp.train.gz", "conll2002/esp.testb.gz", 300, entity_f1),
    "Welsh": (
        "ud_welsh/cy_ccg-ud-train.conllu.gz",
        "ud_welsh/cy_ccg-ud-test.conllu.gz",
        100,
        token_accuracy,
    ),
    "chunks": ("conll2000/train.txt.gz", "conll2000/test.txt.gz", 200, entity_f1),
}
SPANISH_DEV = "conll2002/esp.testa.gz"


def words(name):
    X, y = read_conll(datasets.DATA / name, encoding="latin-1" if "esp" in name else None)
    return [[token[0] for token in x] for x in X], y


def pick(places, *lists):
    return [[items[n] for n in places] for items in lists]


def mean(values):
    return f"{100 * np.mean(values):.1f} ± {100 * sem(values):.1f}"


def named(names):
    """Those that the command line has, or else all."""
    return [name for name in names if name in sys.argv] or list(names)


def run(parts):
    for name in named(by_name := {part.__name__: part for part in parts}):
        by_name[name]()


def text():
    row = table("task", "labels alone", "with the text", "and tuned")
    for name in named(TASKS):
        train, test, count, metric = TASKS[name]
        (X, y), (X_test, y_test), scores = words(train), words(test), []
        vectors, tags = WordVectors(X), metric is entity_f1
        options = {"constraints": "bio", "scoring": "entity_f1"} if tags else {}
        for seed in range(3):
            few = pick(random.Random(seed).sample(range(len(X)), count), X, y)
            taggers = [
                ChainTagger(features="text").fit(*few),
                ChainTagger(features="text").fit(*few, unlabelled=vectors),
                ChainTaggerCV(features="text", support="all", **options).fit(
                    *few, unlabelled=vectors
                ),
            ]
            scores.append([metric(y_test, tagger.predict(X_test)) for tagger in taggers])
        row(f"{name}, {count} sentences", *map(mean, np.transpose(scores)))


def full():
    """The error is that of the gain, over resampled test sentences."""
    row, rng = table("all the labels", "alone", "with vectors", "gain"), np.random.default_rng(0)
    for name in named(TASKS):
        train, test, _, metric = TASKS[name]
        X, y = words(train)
        taggers = [ChainTagger(features="text").fit(X, y, unlabelled=text) for text in (None, X)]
        parts = {name: test} | ({"Spanish, development": SPANISH_DEV} if name == "Spanish" else {})
        for title, (X_test, y_test) in zip(parts, map(words, parts.values()), strict=True):
            found = [tagger.predict(X_test) for tagger in taggers]
            before, after = (100 * metric(y_test, own) for own in found)
            places = rng.integers(len(y_test), size=(20, len(y_test)))
            draws = (pick(own, y_test, *found) for own in places)
            error = 100 * np.std([metric(y, b) - metric(y, a) for y, a, b in draws], ddof=1)
            row(title, f"{before:.1f}", f"{after:.1f}", f"{after - before:.1f} ± {error:.1f}")


def made_up(X, count, seed):
    """Real sentences, with a word in five swapped for one of a long tail of made-up words."""
    rng, pool = np.random.default_rng(seed), sorted({word for x in X for word in x})
    flat, ends = np.array([word for x in X for word in x], object), np.cumsum([*map(len, X)])
    for _ in range(-(-count // len(flat))):
        tokens, swapped = flat.copy(), np.flatnonzero(rng.random(len(flat)) < 0.2)
        ranks = np.exp(rng.uniform(0, np.log(1e6), len(swapped))).astype(int).tolist()
        tokens[swapped] = [chr(97 + k // len(pool) % 26) + pool[k % len(pool)] for k in ranks]
        yield from (own.tolist() for own in np.split(tokens, ends[:-1]))


def cost():
    train, test, count, _ = TASKS["Spanish"]
    (X, y), X_test = words(train), words(test)[0]
    taggers = [
        ChainTagger(features="text").fit(X[:count], y[:count], unlabelled=u) for u in (None, X)
    ]
    rounds = [[timed(tagger.predict, X_test)[1] for tagger in taggers] for _ in range(21)]
    ratios = [both / alone for alone, both in rounds[1:]]
    print(f"\nVectors make tagging {np.mean(ratios):.2f} ± {sem(ratios):.2f} times as long")
    row = table("ten million tokens", "seconds", "peak GB so far")
    for name, learn in [
        ("in lists", WordVectors),
        ("as raw text", lambda text: WordVectors.from_texts(map(" ".join, text))),
    ]:
        times = [timed(learn, made_up(X, 10**7, seed))[1] for seed in range(2)]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        row(name, f"{np.mean(times):.0f} ± {sem(times):.0f}", f"{peak:.2f}")


def stretches(X, y, rng, length=10):
    """One stretch of each state, from a random run of it."""
    runs, few = {}, []
    for x, labels in zip(X, y, strict=True):
        for label, run in itertools.groupby(range(len(x)), labels.__getitem__):
            if len(places := list(run)) >= length:
                runs.setdefault(label, []).append(x[places])
    for own in runs.values():
        start = rng.integers(len(run := own[rng.integers(len(own))]) - length + 1)
        few.append(run[start : start + length])
    return few, [[label] * length for label in runs]


def problems():
    """Each name, with a function from a seed to the labelled, the unlabelled and the test data."""
    X, y, folds = datasets.ocr()
    pool, test = datasets.subset(folds == 3, X, y), datasets.subset(folds == 4, X, y)

    def letters(seed):
        return pick(random.Random(seed).sample(range(len(pool[0])), 50), *pool), pool[0], test

    yield "ocr, 50 words", letters
    for name, (X, y) in (("mocap6", datasets.mocap()), ("occupancy", datasets.occupancy())):
        X = [(x - np.vstack(X).mean(axis=0)) / np.vstack(X).std(axis=0) for x in X]
        yield name, lambda seed, X=X, y=y: (stretches(X, y, np.random.default_rng(seed)), X, (X, y))
    several = [(x, y) for x, y in recordings.tssb().values() if len(set(y)) > 1]

    def tenth(seed):
        (x, y), rng = several[seed * 5 % len(several)], np.random.default_rng(seed)
        x, pieces = (x - x.mean()) / x.std(), np.array_split(np.arange(len(y)), len(y) // 100)
        order, count = rng.permutation(len(pieces)), max(len(pieces) // 10, 3)
        data = [x[piece] for piece in pieces], [y[piece] for piece in pieces]
        few, more, test = order[:count], order[count::2], order[count + 1 :: 2]
        return pick(few, *data), pick(more, *data)[0], pick(test, *data)

    yield "tssb, a tenth", tenth
    for name in chains.FAMILIES:

        def family(seed, name=name):
            X, y = chains.family(name, seed, 60)
            return ([x[:40] for x in X[:2]], y[:2, :40]), X[2:40], (X[40:], y[40:])

        yield name, family


def measurements():
    row = table("accuracy", "labels alone", "with unlabelled", "gain", "used, of 8")
    for name, draw in problems():
        scores, used = [], 0
        for few, more, test in map(draw, range(1000, 1008)):
            taggers = [ChainTagger().fit(*few, unlabelled=own) for own in (None, more)]
            scores.append([tagger.score(*test) for tagger in taggers])
            used += not np.array_equal(*(tagger.coef_ for tagger in taggers))
        row(name, *map(mean, [*np.transpose(scores), np.diff(scores)[:, 0]]), used)


if __name__ == "__main__":
    run([text, full, cost, measurements])
