"""Score the default tagger with the built-in text features on each tagging set."""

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


if __name__ == "__main__":
    main()
