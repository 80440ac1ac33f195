"""A new user's first jobs: python benchmarks/cold.py PYTHON [EARLIER_PYTHON]

Each is the interpreter of an environment that has margent installed, not editably. Every run is a
new process with an empty compile cache. Python's own bytecode is cached, as it is after an install.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import datasets
from workloads import table, timed

import margent

FASHION = str(datasets.DATA / "fashion/training.jsonl.gz")
# python-crfsuite, with the attributes of features="text".
PEER = """
import re, sys, pycrfsuite
def shape(word):
    each = ("A" if c.isupper() else "a" if c.islower() else "0" if c.isdigit() else c for c in word)
    return re.sub(r"(.)\\1+", r"\\1", "".join(each))
trainer = pycrfsuite.Trainer(params={"c2": 0.5, "max_iterations": 100}, verbose=False)
for block in open(sys.argv[1], encoding="utf-8").read().strip().split("\\n\\n"):
    words, tags, labels = zip(*map(str.split, block.splitlines()))
    views = [w.lower() for w in words], [shape(w) for w in words], tags
    low, shapes, tags = views = [["_B-2", "_B-1", *view, "_B+1", "_B+2"] for view in views]
    items = []
    for t, word in enumerate(words, 2):
        item = [word, *(low[t][:n] for n in range(1, 6)), *(low[t][-n:] for n in range(1, 6))]
        item += [low[t - 1][-3:], low[t + 1][-3:], "|".join(shapes[t - 1 : t + 2])]
        item += [f"{low[t + k]}|{shapes[t]}" for k in (-1, 1)]
        for view in views:
            item += [*view[t - 2 : t + 3], *("|".join(view[k : k + 2]) for k in (t - 1, t))]
        items.append([f"{k}={name}" for k, name in enumerate(item)])
    trainer.append(items, labels)
trainer.train("peer.crfsuite")
"""
LOAD = "import margent; margent.load('spans.margent').predict(['I like Gucci.'])"
NUMPY = ["-c", "import numpy"]
# Each job's arguments, and those of what it is held against.
JOBS = {
    "train on 200 sentences": ("train 200.txt -o tokens.margent -q", ["-c", PEER, "200.txt"]),
    "train on 5,000 sentences": ("train 5000.txt -o tokens.margent -q", ["-c", PEER, "5000.txt"]),
    "train on the fashion export": (f"train {FASHION} -o spans.margent -q", NUMPY),
    "tag a sentence of tokens": ("tag tokens.margent sentence.txt", NUMPY),
    "tag a sentence of raw text": ("tag spans.margent text.txt", NUMPY),
    "the same from Python": (["-c", LOAD], NUMPY),
}
ROUNDS = 3


def run(python, arguments, folder):
    arguments = ["-m", "margent", *arguments.split()] if isinstance(arguments, str) else arguments
    with tempfile.TemporaryDirectory() as cache:
        settings = {"cwd": folder, "env": os.environ | {"NUMBA_CACHE_DIR": cache}}
        command = [python, *arguments]
        return timed(lambda: subprocess.run(command, check=True, capture_output=True, **settings))[
            1
        ]


def prepare(folder):
    X, y = margent.read_conll(datasets.DATA / "conll2002/esp.train.gz", encoding="latin-1")
    pairs = (zip(*sample, strict=True) for sample in zip(X, y, strict=True))
    blocks = ["".join(f"{w} {p} {label}\n" for (w, p), label in own) for own in pairs]
    folder.mkdir()
    for count in (200, 5000):
        (folder / f"{count}.txt").write_text("\n".join(blocks[:count]), "utf-8")
    (folder / "sentence.txt").write_text("".join(f"{w} {p}\n" for w, p in X[0]), "utf-8")
    (folder / "text.txt").write_text("I like Gucci.\n")
    return folder


def main(*pythons):
    with tempfile.TemporaryDirectory() as root:
        sides = [(python, prepare(Path(root, str(k)))) for k, python in enumerate(pythons)]
        row = table("job", "beside", "its s", *["now s", "earlier s"][: len(sides)])
        for job, (arguments, peer) in JOBS.items():
            calls = [(sys.executable if peer != NUMPY else pythons[0], peer, sides[0][1])]
            calls += [(python, arguments, folder) for python, folder in sides]
            rounds = 1 if "5,000" in job else ROUNDS
            times = zip(*([run(*call) for call in calls] for _ in range(rounds)), strict=True)
            name = "importing NumPy" if peer == NUMPY else "python-crfsuite"
            row(job, name, *(f"{statistics.median(own):.2f}" for own in times))


if __name__ == "__main__":
    main(*sys.argv[1:])
