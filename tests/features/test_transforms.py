"""The short cuts in reading and scoring words give what the long way does."""

import numpy as np
import pytest

from margent import ChainTagger, Template
from margent._data.strings import Strings
from margent._data.vocabulary import Vocabulary
from margent._features.tokens import transforms

WORDS = [
    "a",
    "",
    "Ab",
    "ΟΔΟΣ",
    "x|y",
    "e\u0301e\u0301",
    "1984-85",
    "東京",
    "longer-than-sixteen-bytes",
]
TEMPLATE = "U0:%x[-3,0]\nU1:%x[0,0]/%x[2,1]\nU2:%x[1,1]-%x[1,1]\nU3:%x[@-1,0]\nU4\nB"


def sentences(seed, count=30):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(0, 7, count)
    X = [[(WORDS[i], "NV"[i % 2]) for i in rng.integers(len(WORDS), size=n)] for n in lengths]
    return X, [[str(k) for k in rng.integers(3, size=n)] for n in lengths]


def as_dicts(X):
    return [[{"w": word, "n": len(word) / 3, "c": [kind]} for word, kind in x] for x in X]


def scores(tagger, X):
    model = tagger._model
    return np.vstack([own.nodes for own in model.each(lambda own: own, model.parts(X), None)])


@pytest.mark.parametrize("features", ["text", "characters", TEMPLATE, TEMPLATE + "1:%x[0,1]", None])
def test_scoring_each_word_once_changes_only_the_order_of_a_sum(features):
    (X, y), (new, _) = sentences(0), sentences(1)
    X, new = (X, new) if features else (as_dicts(X), as_dicts(new))
    features = Template(features) if features and "%" in features else features
    tagger = ChainTagger(features=features).fit(X, y)
    scorer = tagger._model.scorer
    whole = np.vstack([scorer.scores(batch) for batch in scorer.encoder.batches(new)])
    np.testing.assert_allclose(scores(tagger, new), whole, atol=1e-13)


def test_a_vocabulary_finds_names_of_any_length():
    rng = np.random.default_rng(0)
    names = list({bytes(rng.integers(3, size=n, dtype="u1")) for n in rng.integers(50, size=900)})
    found = Vocabulary(Strings.pack(names[:500] * 2)).find(Strings.pack(names[::-1])).tolist()
    assert found[::-1] == [*range(500), *[-1] * (len(names) - 500)]


@pytest.mark.parametrize("name", ["shape", "lower"])
@pytest.mark.parametrize("odd", [[], ["Σ", "ΟΣ", "Σα"], ["İz"], ["\ud800", "\udc00A"]])
def test_a_transform_of_many_words_at_once_is_each_word_s(name, odd):
    rng, letters = np.random.default_rng(0), [*"aAbB1-ÉßǅẞK東😀\n\0\u0301", *odd]
    words = ["".join(rng.choice(np.array(letters, object), rng.integers(4))) for _ in range(500)]
    [stage] = (transform := transforms.TRANSFORMS[name]).stages
    for own in (words, [""] * 200, ["\u0301"] * 200):
        found = transforms.Transformed(Strings.encode(own)).by(transform)
        assert found.decode() == list(map(stage, own))


def test_a_shape_collapses_repeats_and_drops_marks():
    odd = [*WORDS, "\ud800A", "\u0301", "a\n\nb", "😀😀", "AA", "A"]
    assert transforms._shapes(Strings.encode(odd)).decode() == list(map(transforms._shape, odd))
    words = Strings.encode(["McCain-08", "", "\u0301", "AA", "A"])
    assert transforms._shapes(words).decode() == ["AaAa-0", "", "", "A", "A"]
