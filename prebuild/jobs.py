"""Small jobs on made-up data that call the common kernels, the commonest first."""

import contextlib
import functools
import io
import json
import random
import tempfile
from pathlib import Path

import numpy as np

from margent._cli.main import main
from margent._models.products import add_dense
from margent._solvers import dual_single
from margent._tasks.saved import SavedModel
from margent.compat import pycrfsuite


def command(line):
    unseen = io.TextIOWrapper(io.BytesIO())
    with contextlib.redirect_stdout(unseen), contextlib.redirect_stderr(io.StringIO()):
        main(line.split(), standalone_mode=False)


def sentences(n_labels, count=60):
    rng = random.Random(0)
    labels = ([rng.randrange(n_labels) for _ in range(10)] for _ in range(count))
    return [[(f"w{k + rng.randrange(3)}", f"L{k}") for k in own] for own in labels]


def tokens(n_labels=3, options=""):
    lines = ("".join(f"{word} {label}\n" for word, label in own) for own in sentences(n_labels))
    Path("tokens.txt").write_text("\n".join(lines))
    command(f"train tokens.txt -o tokens.margent -q --tol 0.01 {options}")
    command("tag tokens.margent tokens.txt")


def large(n_labels, options=""):
    """With the steps in single precision, whose code is for one width of row."""
    fewest, dual_single.FEWEST_NODES = dual_single.FEWEST_NODES, 0
    tokens(n_labels, options)
    dual_single.FEWEST_NODES = fewest


def spans():
    label = [[11, 19, "CITY"], [15, 19, "NAME"]]
    records = ({"text": f"We flew to New York on day {n}.", "label": label} for n in range(60))
    Path("spans.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in records))
    command("train spans.jsonl -o spans.margent -q")
    command("tag spans.margent spans.jsonl --threshold 0.5")
    Path("new.txt").write_text("They flew to Lima.\n")
    command("suggest spans.margent new.txt --budget 10")


def probabilities():
    model = SavedModel.open("tokens.margent").model
    model.predict_proba([["w1", "w2"]])
    command("tag tokens.margent tokens.txt --spans")


def drop_in():
    trainer = pycrfsuite.Trainer(params={"c1": 0.1, "c2": 0.1, "max_iterations": 5}, verbose=False)
    items = [[{"word": word, "size": len(word) / 2} for word, _ in own] for own in sentences(3)]
    for x, own in zip(items, sentences(3), strict=True):
        trainer.append(x, [label for _, label in own])
    trainer.train("model.crfsuite")
    tagger = pycrfsuite.Tagger()
    tagger.open("model.crfsuite")
    tagger.marginal(tagger.tag(items[0])[0], 0)


def matrices():
    add_dense(np.ones((1, 1)), np.ones((1, 8)), np.zeros((1, 8)))


def hard_example():
    """Its scores are too far apart for single precision."""
    large(3, "--beta 100 --cost 1 --max-iter 3 --tol 1")


JOBS = {
    "tokens": tokens,
    "spans": spans,
    "probabilities": probabilities,
    "matrices": matrices,
    **{f"{n} labels": functools.partial(large, n) for n in (16, 24, 8)},
    "drop-in": drop_in,
    "hard example": hard_example,
    **{f"{n} labels": functools.partial(large, n) for n in (48, 32, 40)},
    "svm": functools.partial(tokens, options="--beta inf --cost hamming"),
}


def run(names):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in names:
            JOBS[name]()
