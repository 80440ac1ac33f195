"""Score the default tagger with the built-in text features on each tagging set."""

import time

from datasets import DATA

from margent import ChainTagger, read_conll
from margent.metrics import entity_f1, token_accuracy

SETS = [
    ("Spanish entities, F1", "conll2002/esp.{}.gz", "testb", "latin-1", entity_f1),
    ("Welsh UPOS, accuracy", "ud_welsh/cy_ccg-ud-{}.conllu.gz", "test", None, token_accuracy),
    ("English chunks, F1", "conll2000/{}.txt.gz", "test", None, entity_f1),
]


def main():
    ChainTagger(features="text").fit([["a"], ["b"]] * 9, [[0], [1]] * 9).predict([["a"]])
    print("| data | test score | passes | fit s | tokens tagged a second |\n|---|---|---|---|---|")
    for name, pattern, part, encoding, metric in SETS:
        train, (X, y) = (
            read_conll(DATA / pattern.format(p), encoding=encoding) for p in ("train", part)
        )
        start = time.perf_counter()
        tagger = ChainTagger(features="text").fit(*train)
        fitted = time.perf_counter()
        predicted = tagger.predict(X)
        rate = sum(map(len, X)) / (time.perf_counter() - fitted)
        print(
            f"| {name} | {100 * metric(y, predicted):.2f} | {tagger.n_iter_} "
            f"| {fitted - start:.1f} | {round(rate, -4):,.0f} |"
        )


if __name__ == "__main__":
    main()
