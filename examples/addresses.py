"""Label the parts of made-up addresses, from all of the labels and then from a fifth of them."""

import random

from margent import ChainTagger

rng = random.Random(0)


def name():
    return "".join(rng.choices(["ba", "del", "ko", "mar", "ni", "ton", "wick"], k=3)).title()


def address():
    parts = {
        "flat": ["Flat", str(rng.randrange(1, 30))] if rng.random() < 0.3 else [],
        "number": [str(rng.randrange(1, 200))] if rng.random() < 0.8 else [],
        "street": [name() for _ in range(rng.randint(1, 2))] + rng.choice([["Road"], ["Way"], []]),
        "town": [name() for _ in range(rng.choice([1, 1, 2]))],
    }
    pairs = [(word, label) for label, words in parts.items() for word in words]
    return [word for word, _ in pairs], [label for _, label in pairs]


X, y = zip(*(address() for _ in range(600)), strict=True)
# None means that a label is unknown.
few = [[label if rng.random() < 0.2 else None for label in labels] for labels in y]
for title, labels in [("all labels", y), ("a fifth of the labels", few)]:
    tagger = ChainTagger(features="text").fit(X[:400], labels[:400])
    print(f"accuracy with {title}: {tagger.score(X[400:], y[400:]):.3f}")
