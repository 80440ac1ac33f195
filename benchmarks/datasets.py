"""Load the public data sets that the benchmarks and the slower tests use.

Set MARGENT_DATA to the folder that holds them; docs/performance.md lists the files.
"""

import gzip
import itertools
import os
import re
from pathlib import Path

import numpy as np

DATA = Path(os.environ.get("MARGENT_DATA", Path(__file__).parents[2] / "shared" / "data"))


def _lines(name):
    with gzip.open(DATA / name, "rt", encoding="utf-8") as file:
        return file.read().splitlines()


def chunking_dicts(part):
    """CoNLL-2000 as feature dicts: the template's lines that stay inside the sentence."""
    template = (DATA / "conll2000/chunking.template").read_text().splitlines()
    macros = {
        line[:3]: [(int(r), int(c)) for r, c in re.findall(r"%x\[(-?\d+),(\d+)\]", line)]
        for line in template
        if line.startswith("U")
    }
    X, y = [], []
    for block in "\n".join(_lines(f"conll2000/{part}.txt.gz")).strip().split("\n\n"):
        rows = [line.split() for line in block.splitlines()]
        items = [
            {
                name: "/".join(rows[t + row][column] for row, column in cells)
                for name, cells in macros.items()
                if all(0 <= t + row < len(rows) for row, _ in cells)
            }
            for t in range(len(rows))
        ]
        items[0]["BOS"] = items[-1]["EOS"] = True
        X.append(items)
        y.append([row[-1] for row in rows])
    return X, y


def ocr():
    """Handwritten words: 128 pixels and a constant per letter, the letters, and each fold."""
    rows = [line.split() for line in _lines("ocr/letter.data.gz")]
    pixels = np.array([[*row[6:], 1] for row in rows], dtype=float)
    ends = [t + 1 for t, row in enumerate(rows) if row[2] == "-1"]
    spans = list(zip([0, *ends[:-1]], ends, strict=True))
    X = [pixels[start:stop] for start, stop in spans]
    y = [[row[1] for row in rows[start:stop]] for start, stop in spans]
    return X, y, np.array([int(rows[start][5]) for start, _ in spans])


def subset(chosen, *lists):
    """The entries of each list that a boolean mask marks."""
    return tuple([items[n] for n in np.flatnonzero(chosen)] for items in lists)


def bags(name):
    """A multiple-instance set: each bag's instances, and its label."""
    table = np.loadtxt(DATA / f"mil/{name}.csv.gz", delimiter=",", skiprows=1)
    groups = [table[table[:, 0] == bag] for bag in np.unique(table[:, 0])]
    return [group[:, 2:] for group in groups], np.array([int(group[0, 1]) for group in groups])


def occupancy(name="datatraining"):
    """One sequence of five sensors, and whether the office was occupied."""
    table = np.array(
        [line.split(",")[2:] for line in _lines(f"occupancy/{name}.txt.gz")[1:]], float
    )
    return [table[:, :-1]], [table[:, -1].astype(int).tolist()]


def mocap():
    """Six recordings of twelve joint angles, and the exercise in each frame."""
    rows = (line.split(",") for line in _lines("mocap6/mocap6.csv.gz")[1:])
    groups = [list(group) for _, group in itertools.groupby(rows, lambda row: row[0])]
    X = [np.array([row[2:-1] for row in group], float) for group in groups]
    return X, [[row[-1] for row in group] for group in groups]


def proteins():
    """The training proteins' residues, and their secondary structure."""
    rows = (line.split() for line in _lines("protein/protein-secondary-structure.train.gz"))
    runs = itertools.groupby(rows, lambda row: len(row) == 2 and len(row[0]) == 1)
    groups = [list(group) for inside, group in runs if inside]
    return [[row[0] for row in g] for g in groups], [[row[1] for row in g] for g in groups]


def snakes(part):
    """Each grid's colours, numbered 0 to 4 with 0 for the background, and its labels."""
    table = np.loadtxt(DATA / f"snakes/{part}.csv.gz", int, delimiter=",", skiprows=1)
    codes = table[:, 3:6] @ [1 << 16, 1 << 8, 1]
    colours = np.searchsorted(np.unique(codes), codes)
    masks = [table[:, 0] == image for image in np.unique(table[:, 0])]
    images = [colours[mask].reshape(table[mask, 1].max() + 1, -1) for mask in masks]
    return images, [table[mask, 6] for mask in masks]


def horses(part):
    with np.load(DATA / f"horses/{part}.npz") as arrays:
        return arrays["images"] / 255, arrays["masks"].astype(int)


def label_sets(name, part):
    """scene or yeast: the features, and the 0/1 labels."""
    lines = _lines(f"{name}/{name}-{part}.arff.gz")
    table = np.loadtxt([line for line in lines if line[:1] not in "@%"], delimiter=",")
    count = {"scene": 6, "yeast": 14}[name]
    return table[:, :-count], table[:, -count:].astype(int)


def welsh_morphology(part):
    """Welsh words, each labelled with its UPOS joined to its morphological features."""
    blocks = "\n".join(_lines(f"ud_welsh/cy_ccg-ud-{part}.conllu.gz")).strip().split("\n\n")
    tables = [[line.split("\t") for line in block.splitlines()] for block in blocks]
    tables = [[row for row in rows if row[0].isdigit()] for rows in tables]
    X = [[(row[1],) for row in rows] for rows in tables]
    return X, [[f"{row[3]}|{row[5]}" for row in rows] for rows in tables]
