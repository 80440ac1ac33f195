import io
import itertools
import pickle
import random

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_predict

import margent
from margent import ChainTagger, Span, SpanTagger, Terms
from margent._features.tokens.words import tokenise
from margent._training.sequences import Inputs
from margent._training.spans import SpanData
from margent.metrics import span_report

CITIES = ["Lima", "New York", "Rio de Janeiro", "Oslo", "São Paulo"]
FRAMES = ["We flew to {}.", "{} is far, they said", "😀 in ({}) today", "It rained\nall over {}!"]


def made_up(cities=CITIES, label="CITY"):
    pairs = list(itertools.product(FRAMES, cities))
    texts = [frame.format(city) for frame, city in pairs]
    spans = [[(f.index("{"), f.index("{") + len(city), label)] for f, city in pairs]
    return [*texts, "Nothing here.", "", " \n"], [*spans, [], [], []]


def triples(found):
    return [[(s.start, s.stop, s.label) for s in own] for own in found]


@pytest.fixture(scope="module")
def tagger():
    return SpanTagger().fit(*made_up())


def test_spans_are_in_characters(tagger):
    texts, spans = made_up()
    found = tagger.predict(texts)
    assert triples(found) == spans
    assert all(type(s) is Span and 0.5 < s.confidence <= 1 for own in found for s in own)
    assert tagger.score(texts, spans) == tagger.score(pd.Series(texts), found) == 1
    assert SpanTagger().fit(iter(texts), found).objective_ == tagger.objective_
    assert tagger.predict([]) == []
    assert clone(tagger).set_params(n_jobs=2).fit(texts, spans).predict(texts * 300) == found * 300


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("H&M's 10ml, e.g.", "H & M ' s 10 ml , e . g ."),
        ("cafe\u0301 हिन्दी co\xadop", "cafe\u0301 हिन्दी co\xadop"),
        (
            "a👨\u200d👩\u200d👧👍🏽🇵🇪🇳🇴 1\ufe0f\u20e3",
            "a 👨\u200d👩\u200d👧 👍🏽 🇵🇪 🇳🇴 1\ufe0f\u20e3",
        ),
        ("東京タワーへGo か\u3099", "東 京 タ ワ ー へ Go か\u3099"),
        ("ที่นี่\xa0서울에", "ที่ นี่ 서 울 에"),
        ("\udc80\0", "\udc80 \0"),
    ],
    ids=range(6),
)
def test_the_tokens(text, tokens):
    rows, starts, stops, _ = tokenise(text, None, 0)
    assert [word for word, _ in rows] == tokens.split(" ")
    assert [text[a:b] for a, b in zip(starts, stops, strict=True)] == tokens.split(" ")


@pytest.mark.slow
def test_an_svm_has_confidences_once_it_is_calibrated():
    texts, spans = made_up()
    tagger = SpanTagger(beta=np.inf).fit(texts, spans)
    assert tagger.predict(texts)[0] == [Span("CITY", 11, 15, None)]
    with pytest.raises((ValueError, AttributeError), match="calibrate"):
        tagger.set_params(threshold=0.5).predict(texts)
    tagger.calibrate([*texts, "We flew to Oslo."], [*spans, []])
    assert 0.5 < tagger.predict(texts)[0][0].confidence < 1


def test_awkward_spans_follow_the_rule_and_are_scored_as_given():
    texts = ["Plain Lima", "New York Times in Oslo", "a  b"]
    spans = [[(6, 10, "C")] * 2, [(4, 17, "C"), (0, 14, "O"), (18, 20, "C")], [(1, 3, "C")]]
    message = r"of 6 spans, 1 cross.*; 1 start or end.*; 1 have no token.*text 1, 'York Times in'"
    with pytest.warns(UserWarning, match=message) as caught:
        tagger = SpanTagger().fit(texts, spans)
    assert len(caught) == 1
    assert triples(tagger.predict(texts)) == [[(6, 10, "C")], [(0, 14, "O"), (18, 22, "C")], []]
    assert tagger.score(texts, spans) == 2 * 2 / (5 + 3)
    assert span_report(spans, tagger.predict(texts))["types"]["C"]["gold"] == 4


def test_a_long_passage_is_trained_in_parts_that_keep_its_spans():
    text, spans = "Go to St. Paul. " * 99, [(16 * n + 6, 16 * n + 14, "C") for n in range(99)]
    training = SpanData.read(Inputs([text], [spans], [2.0]), SpanTagger()).training_set()
    assert np.diff(training.structure.offsets).tolist() == [120] * 4 + [114]
    assert [training.classes[k] for k in training.targets.ids] == [
        "O",
        "O",
        "B-C",
        "I-C",
        "E-C",
        "O",
    ] * 99
    assert set(training.sample_weight) == {2}


@pytest.mark.parametrize("threshold", [None, 0.5])
def test_a_long_text_is_tagged_as_if_whole(tagger, monkeypatch, threshold):
    rng, tagger = random.Random(0), pickle.loads(pickle.dumps(tagger))
    text = " ".join(rng.choice(FRAMES[:3]).format(rng.choice(CITIES)) for _ in range(200))
    [whole] = tagger.set_params(threshold=threshold).predict([text])
    monkeypatch.setattr("margent._models.texts._WINDOW", 7)
    [windowed] = tagger.predict([text])
    assert len(whole) > 150
    assert triples([windowed]) == triples([whole])
    assert [s.confidence for s in windowed] == pytest.approx([s.confidence for s in whole])


def test_a_span_may_be_longer_than_a_window(monkeypatch):
    texts = [f"see {'x ' * n}x end" for n in range(2, 9)]
    tagger = SpanTagger().fit(texts, [[(4, len(text) - 4, "X")] for text in texts])
    monkeypatch.setattr("margent._models.texts._WINDOW", 50)
    assert triples(tagger.predict([f"see {'x ' * 300}x end"])) == [[(4, 605, "X")]]


def test_scripts_without_spaces_get_the_features_of_characters():
    words = [["東京", "へ", "タワー"], ["タクシー", "で", "京都", "へ"], ["大阪", "の", "ホテル"]]
    ends = [[0, *itertools.accumulate(map(len, own))] for own in words]
    spans = [[(a, b, "W") for a, b in itertools.pairwise(own)] for own in ends]
    tagger = SpanTagger().fit(["".join(own) for own in words], spans)
    assert [s[1:3] for s in tagger.predict(["神戸にカメラ"])[0]] == [(0, 2), (2, 3), (3, 6)]
    assert [source.kind for source in tagger._model.scorer.encoder.sources][1] == "characters"
    names = ChainTagger(features="characters").fit([list("京へ1")], [[0, 1, 0]]).feature_names_
    assert {"word[-1]|word[0]|word[1]=京|へ|1", "script[0]|script[1]=hiragana|Nd"} <= set(names)


def test_terms_find_names_that_training_never_saw():
    rng = random.Random(0)
    names = [" ".join("".join(rng.sample("abcdefgh", 5)) for _ in "12") for _ in range(120)]
    texts = [f"try {name} now" for name in names]
    spans = [[(4, 15, "DRUG")] * (n % 2) for n in range(120)]
    terms = Terms({"drugs": [name.upper() for name in names[1::2]]})
    plain, helped = (
        SpanTagger(features=f).fit(texts[:80], spans[:80]) for f in ("auto", ["auto", terms])
    )
    helped.save(file := io.BytesIO())
    again = margent.load(file.getvalue())
    assert again.score(texts[80:], spans[80:]) == 1 > plain.score(texts[80:], spans[80:]) + 0.2
    assert again.get_params() == helped.get_params()


def test_terms_match_however_the_text_was_tokenised():
    terms = Terms({"a": ["New York", "new york times", "H&M"], "b": {"york", "Caf\xe9"}})
    X = [["NEW", "York", "Times", "new"], ["york", "H", "&", "M", "New York", "cafe\u0301", "H"]]
    tagger = ChainTagger(features=terms, support="all").fit(
        X, [[0, 1, 0, 0], [1, 0, 0, 0, 1, 1, 0]]
    )
    found = [
        {n[6:] for n in item["features"] if "=in" not in n} for s in tagger.explain(X) for item in s
    ]
    assert found == [
        *[{"a]=first"}, {"a]=middle", "b]=only"}, {"a]=last"}, set()],
        *[{"b]=only"}, {"a]=first"}, {"a]=middle"}, {"a]=last"}, {"a]=only"}, {"b]=only"}, set()],
    ]
    assert Terms(["a"], case_sensitive=True) != Terms(["A"], case_sensitive=True)
    for bad, message in [
        ("abc", "list of terms"),
        ([1], "string"),
        (["a" * 1001], "1,000"),
        ([" "], "no terms"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            Terms(bad)


def pairs_of(text):
    return [(n, n + 1) for n in range(len(text))]


def lengths(tokens):
    return [{"length": len(word)} for word, _ in tokens]


@pytest.mark.parametrize("tokenizer", [str.split, pairs_of])
def test_code_of_your_own_is_given_again(tokenizer, tmp_path):
    texts, spans = ["to  a-b now", "c-d\tis"], [[(4, 7, 1)], [(0, 3, 2)]]
    tagger = SpanTagger(tokenizer=tokenizer, features=["auto", lengths]).fit(texts, spans)
    tagger.save(tmp_path / "m")
    again = margent.load(tmp_path / "m", tokenizer=tokenizer, features=["auto", lengths])
    for each in (tagger, again, pickle.loads(pickle.dumps(tagger))):
        assert triples(each.predict(texts)) == spans
        assert each.get_params() == tagger.get_params()
    with pytest.raises(ValueError, match="tokenizer=function"):
        margent.load(tmp_path / "m", features=lengths)


def test_it_works_in_searches():
    texts, spans = made_up()
    search = GridSearchCV(SpanTagger(), {"threshold": [1, 0.3]}, cv=3).fit(texts, spans)
    assert search.best_params_ == {"threshold": 0.3}
    assert triples(cross_val_predict(SpanTagger(), texts * 2, spans * 2, cv=2)) == spans * 2
    assert (
        triples(cross_val_predict(SpanTagger(), texts[:9] * 2, spans[:9] * 2, cv=2))
        == spans[:9] * 2
    )


def test_weights_and_a_warm_start():
    texts, spans = ["in Lima", "in Lima"], [[(3, 7, "A")], [(3, 7, "B")]]
    for weights, label in [([3, 1], "A"), ([1, 3], "B")]:
        assert SpanTagger().fit(texts, spans, weights).predict(texts)[0][0].label == label
    tagger = SpanTagger(tol=1e-6, warm_start=True).fit(*made_up())
    assert tagger.n_iter_ > tagger.set_params(tol=0.01).fit(*made_up()).n_iter_


@pytest.mark.parametrize(
    ("texts", "spans", "options", "message"),
    [
        ("a b", [[]], {}, r"pass \[text\]"),
        ([["a", "b"]], [[]], {}, "text 0: expected a string.*ChainTagger"),
        (["a", "b"], [[]], {}, "2 texts but 1 lists"),
        (["a"], [(0, 1, "X")], {}, r"text 0: expected each span to be \(start, stop, label\)"),
        (["a"], [[("X", 0, "1")]], {}, "text 0: expected each span"),
        (["a", "bc"], [[], [(1, 3, "X")]], {}, "text 1: .* out of range.*'bc'"),
        (["a"], [[(-1, 1, "X")]], {}, "out of range"),
        (["a"], [[(1, 1, "X")]], {}, "out of range"),
        (["a"], [[]], {}, "no text has a span"),
        ([], [], {}, "no training data"),
        (["a b"], [[(0, 1, 1), (2, 3, "1")]], {}, "written alike"),
        (["a"], [[(0, 1, "X")]], {"threshold": 2}, "at most 1"),
        (["a"], [[(0, 1, "X")]], {"features": None}, "features must be"),
        (["a"], [[(0, 1, "X")]], {"tokenizer": "x"}, "must be a function"),
        (["a"], [[(0, 1, "X")]], {"tokenizer": str.upper}, "a list of tokens"),
        (["a"], [[(0, 1, "X")]], {"tokenizer": lambda _: ["A"]}, "'A' is not in it"),
        (["ab"], [[(0, 1, "X")]], {"tokenizer": lambda _: [(1, 2), (0, 1)]}, "in order"),
    ],
)
def test_bad_input_is_refused_and_the_model_stays(tagger, texts, spans, options, message):
    own = pickle.loads(pickle.dumps(tagger)).set_params(**options)
    with pytest.raises((TypeError, ValueError), match=message):
        own.fit(texts, spans)
    assert own.set_params(threshold=None).score(*made_up()) == 1


def test_predicting_before_fitting():
    with pytest.raises(NotFittedError):
        SpanTagger().predict(["a"])
