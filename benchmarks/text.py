"""Score the default tagger with the built-in text features on each tagging set."""

import gzip
import json
import re

from datasets import DATA
from workloads import table, timed

from margent import ChainTagger, read_conll
from margent.metrics import entity_f1, token_accuracy

SETS = [
    ("Spanish entities, F1", "conll2002/esp.{}.gz", "testb", "latin-1", entity_f1),
    ("Welsh UPOS, accuracy", "ud_welsh/cy_ccg-ud-{}.conllu.gz", "test", None, token_accuracy),
    ("English chunks, F1", "conll2000/{}.txt.gz", "test", None, entity_f1),
]


def main():
    ChainTagger(features="text").fit([["a"], ["b"]] * 9, [[0], [1]] * 9).predict([["a"]])
    row = table("data", "test score", "passes", "fit s", "tokens tagged a second")
    for name, pattern, part, encoding, metric in SETS:
        train, (X, y) = (
            read_conll(DATA / pattern.format(p), encoding=encoding) for p in ("train", part)
        )
        tagger, fitting = timed(ChainTagger(features="text").fit, *train, repeats=3)
        predicted, tagging = timed(tagger.predict, X, repeats=7)
        rate = f"{round(sum(map(len, X)) / tagging, -4):,.0f}"
        row(name, f"{100 * metric(y, predicted):.2f}", tagger.n_iter_, f"{fitting:.1f}", rate)
    sentences()


def bags(sentences):
    return [sorted(set(re.findall(r"\w+", sentence.lower()))) for sentence in sentences]


def abstracts(part):
    with gzip.open(DATA / f"csabstruct/{part}.jsonl.gz") as file:
        records = [json.loads(line) for line in file]
    return [[record[key] for record in records] for key in ("sentences", "labels")]


def sentences():
    """The manual's recipe for whole sentences. Its l2 was chosen on the development set."""
    row = table("roles of sentences", "test accuracy")
    recipes = {"text": ("text", 1), "bags": ([bags], 10), "bags, places": ([bags, "places"], 10)}
    for name, (features, l2) in recipes.items():
        tagger = ChainTagger(features=features, l2=l2).fit(*abstracts("train"))
        row(name, f"{100 * tagger.score(*abstracts('test')):.1f}")


if __name__ == "__main__":
    main()
