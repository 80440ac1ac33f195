"""Train with labels hidden at random, beside two ways to do without partial labels.

One makes "unknown" a label and rules it out at prediction. The other spends the same number of
labels on whole sentences. All options are the defaults. Takes about half an hour.
"""

import time

import numpy as np
from datasets import DATA

from margent import ChainTagger, read_conll
from margent.metrics import entity_f1, token_accuracy

SETS = [
    ("Welsh", "ud_welsh/cy_ccg-ud-{}.conllu.gz", "test", None, token_accuracy, 10),
    ("Spanish", "conll2002/esp.{}.gz", "testb", "latin-1", entity_f1, 2),
]


def fit(X, y, test, metric, allowed=None, **options):
    """The test score, and the seconds that fitting took."""
    start = time.perf_counter()
    tagger = ChainTagger(features="text", **options).fit(X, y)
    seconds = time.perf_counter() - start
    return 100 * metric(test[1], tagger.predict(test[0], allowed=allowed)), seconds


def trial(X, y, test, metric, share, rng):
    hidden = [[None if rng.random() < share else label for label in labels] for labels in y]
    partial, seconds = fit(X, hidden, test, metric)
    real = {label for labels in hidden for label in labels} - {None}
    faked = [[label or "unknown" for label in labels] for labels in hidden]
    fake, _ = fit(X, faked, test, metric, [[real] * len(x) for x in test[0]])
    budget, order = sum(len(s) - s.count(None) for s in hidden), rng.permutation(len(X))
    chosen = order[: np.searchsorted(np.cumsum([len(X[n]) for n in order]), budget) + 1]
    whole, _ = fit([X[n] for n in chosen], [y[n] for n in chosen], test, metric)
    return partial, fake, whole, seconds


def half_the_entities(y, rng):
    """Keep each entity with a chance of one half, and no O."""
    marked = []
    for labels in y:
        marked.append([])
        for t, label in enumerate(labels):
            if not t or not label.startswith("I-"):
                keep = label != "O" and rng.random() < 0.5
            marked[-1].append(label if keep else None)
    return marked


def main():
    rng = np.random.default_rng(0)
    ChainTagger(features="text").fit([["a", "b"]] * 20, [[0, None], [None, 1]] * 10)
    print("| data | hidden | partial labels | fake label | whole sentences | fit time over full |")
    print("|---|---|---|---|---|---|")
    for name, pattern, part, encoding, metric, repeats in SETS:
        (X, y), test = (
            read_conll(DATA / pattern.format(p), encoding=encoding) for p in ("train", part)
        )
        full, seconds = np.median([fit(X, y, test, metric) for _ in range(3)], axis=0)
        print(f"| {name} | none | {full:.2f} | | | 1.0 |", flush=True)
        for share in (0.5, 0.8, 0.95):
            rows = np.array([trial(X, y, test, metric, share, rng) for _ in range(repeats)])
            means, errors = rows.mean(axis=0), rows.std(axis=0, ddof=1) / np.sqrt(repeats)
            cells = " | ".join(f"{means[k]:.2f} ± {errors[k]:.2f}" for k in range(3))
            print(f"| {name} | {share:.0%} | {cells} | {means[3] / seconds:.1f} |", flush=True)

    marked = half_the_entities(y, rng)
    as_outside, _ = fit(X, [[k or "O" for k in labels] for labels in marked], test, metric)
    print(f"\nSpanish with half of the entities marked. The rest taken as O: {as_outside:.2f}")
    print(f"The true share of O is {np.mean([k == 'O' for labels in y for k in labels]):.3f}")
    for share in (0.85, 0.88):
        score, seconds = fit(X, marked, test, metric, class_prior={"O": share})
        print(f"class_prior O={share}: {score:.2f} in {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()
