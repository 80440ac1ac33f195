"""What the default settings must get right, with no option and no warning."""

import io
import itertools
import json
import re

import numpy as np
import pytest
from commands import run
from numpy.testing import assert_allclose

import margent
from margent import (
    BagClassifier,
    ChainTagger,
    ChainTaggerCV,
    Graph,
    GraphTagger,
    MulticlassClassifier,
    MultiLabelClassifier,
    SpanTagger,
    grid_edges,
    suggest,
)
from margent._models import suggestions


def words(rng, *shape):
    return np.vectorize(lambda _: "".join(rng.choice(list("bdfgklmnprstvaeiou"), 7)))(
        np.empty(shape)
    ).tolist()


def stored(model):
    model.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("share", [0.7, 0.9])
def test_a_span_is_as_sure_as_it_is_right(share):
    texts = ["We saw Velmora today."] * 200
    spans = [[(7, 14, "TOWN")] * (n < 200 * share) for n in range(200)]
    tagger = SpanTagger().fit(texts, spans)
    [[span]] = margent.load(stored(tagger)).predict(texts[:1])
    assert span.confidence == pytest.approx(share, abs=0.03)
    assert tagger.prediction_beta_ < 0.5


def test_a_tuned_tagger_is_as_sure_of_new_labels_as_it_is_right(rng):
    X = rng.normal(size=(900, 6, 3))
    y = (X + rng.normal(size=X.shape)).argmax(axis=2)
    tagger = ChainTaggerCV(betas=[9], cost_scales=[1], l2s=[1]).fit(X[:450], y[:450])
    sure = np.max(tagger.predict_proba(X[450:]), axis=2).mean()
    assert sure == pytest.approx(tagger.score(X[450:], y[450:]), abs=0.04)


def test_the_temperature_keeps_to_the_scaling_identity(sentences):
    one = ChainTagger(features="text", beta=3, cost=1, l2=3, tol=1e-10).fit(*sentences)
    two = ChainTagger(features="text", beta=1, cost=3, l2=1, tol=1e-10).fit(*sentences)
    assert (one.prediction_beta_, two.prediction_beta_) == (1.5, 0.5)
    assert_allclose(*(own.predict_proba([["cat", "Run"]]) for own in (one, two)), atol=1e-4)
    assert ChainTagger(features="text").fit(*sentences).prediction_beta_ == 1


def test_a_model_file_holds_nothing_that_occurred_once(rng):
    towns = [word.title() for word in words(rng, 80)]
    texts = [f"Order was sent to {town} on time." for town in towns] + ["The code is 48213."]
    spans = [[(18, 25, "TOWN")]] * 80 + [[]]
    raw = [*texts, "the spare key is quoxibrel"]
    contents = stored(SpanTagger().fit(texts, spans, unlabelled=raw)).lower()
    assert b"order" in contents
    assert not [x for x in [*towns, "48213", "quoxibrel"] if x.lower().encode() in contents]
    assert b"48213" in stored(SpanTagger(min_count=1).fit(texts, spans))


def test_the_order_of_a_model_says_nothing_of_its_text(rng):
    X = words(rng, 20, 5) * 2
    y = rng.integers(2, size=(40, 5))
    forth, back = (ChainTagger(features="text").fit(X[::step], y[::step]) for step in (1, -1))
    assert list(forth.feature_names_) == list(back.feature_names_)


def test_the_features_of_the_user_are_all_kept(rng):
    X = words(rng, 120, 5)
    tagger = ChainTagger(features=["text", lambda x: [{"own": word} for word in x]])
    names = set(tagger.fit(X, rng.integers(2, size=(120, 5))).feature_names_)
    assert [name for name in names if X[0][0] in name] == [f"own:{X[0][0]}"]


@pytest.mark.parametrize("mark", ["?", -100, "-100"])
def test_a_mark_for_no_label_is_unknown(mark, sentences, rng):
    X, y = sentences
    hidden = [[None if rng.random() < 0.4 else label for label in own] for own in y]
    if mark == -100:
        hidden = [[label and ord(label) for label in own] for own in hidden]
    marked = [[label or mark for label in own] for own in hidden]
    ours, unknown = (ChainTagger(features="text").fit(X, own) for own in (marked, hidden))
    assert list(ours.classes_) == list(unknown.classes_)
    assert ours.objective_ == unknown.objective_
    listed = ChainTagger(features="text", classes=[*ours.classes_.tolist(), mark]).fit(X, marked)
    assert mark in listed.classes_.tolist()


def test_the_ignore_index_is_no_class_and_is_not_scored(rng):
    X, y = rng.normal(size=(30, 2)), np.arange(30) % 3
    assert MulticlassClassifier().fit(X, np.where(y, y, -100)).classes_.tolist() == [1, 2]
    assert margent.metrics.token_accuracy([[-100, 1]], [[0, 1]]) == 1


def test_a_question_mark_that_means_one_is_a_label():
    X = [["Who", "?"], ["Go", "."]] * 3
    assert ChainTagger(features="text").fit(X, [["W", "?"], ["V", "."]] * 3).predict(X)[0][1] == "?"
    X, y = [["who", "came"], ["we", "did"]] * 3, [["O", "?"], ["O", "."]] * 3
    assert ChainTagger(features="text").fit(X, y).predict(X) == y


@pytest.mark.filterwarnings("ignore:.*is not a tag")
def test_eval_counts_a_stray_gold_label_against_the_model():
    lines = (
        f"at O O\nthe O O\nold O O\nLuma {'B-LOC ' * 2 if k < 7 else 'LOC O'}\n\n"
        for k in range(10)
    )
    assert json.loads(run("eval --json", "".join(lines)).stdout)["recall"] == 0.7


SCHEMES = {
    "iob2": (["O", "B-X", "I-X"], r"(O|B(I)*)*"),
    "iobes": (["O", "B-X", "E-X"], r"(O|BE)*"),
    "ioe2": (["O", "I-X", "E-X"], r"(O|I*E)*"),
}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_predictions_keep_to_the_scheme_of_the_training_tags(scheme, rng):
    tags, legal = SCHEMES[scheme]
    X = [["to", "New", "Haven"], ["to", "Old", "Haven"], ["we", "go", "home"]] * 30
    y = [tags, tags, ["O"] * 3] * 30
    y[-1] = ["O", tags[1 + (scheme != "ioe2")], "O"]  # One stray tag is no other scheme.
    new = [rng.choice(["to", "New", "Haven", "go"], n % 4 + 1).tolist() for n in range(60)]

    def illegal(tagger):
        found = ("".join(tag[0] for tag in own) for own in tagger.predict(new))
        return sum(not re.fullmatch(legal, own) for own in found)

    assert illegal(margent.load(stored(ChainTagger(features="text").fit(X, y)))) == 0
    assert illegal(ChainTagger(features="text", constraints=[]).fit(X, y)) > 0


def test_iob1_stays_iob1_and_the_scheme_gives_way(tmp_path):
    X = [["to", "Lima"], ["Oslo", "Bern"], ["in", "New", "York"]] * 4
    y = [["O", "I-X"], ["I-X", "B-X"], ["O", "I-X", "I-X"]] * 4
    tagger = ChainTagger(features="text").fit(X, y)
    assert tagger.predict([*X, ["Bern"]]) == [*y, ["I-X"]]
    assert tagger.predict([["Bern"]], allowed=[["B-X"]]) == [["B-X"]]
    named = [[[word] for word in x] for x in X]
    ChainTagger(fit_intercept=False).fit(named, y).save(tmp_path / "m.crfsuite")
    assert margent.load(tmp_path / "m.crfsuite").predict(named) == y


SHAPES = {
    ChainTagger: lambda X, y: (X, y),
    GraphTagger: lambda X, y: ([Graph(x, grid_edges(1, len(x))) for x in X], y),
    MulticlassClassifier: lambda X, y: (np.vstack(X), y.ravel()),
    MultiLabelClassifier: lambda X, y: (np.vstack(X), np.eye(2, dtype=int)[y.ravel()]),
    BagClassifier: lambda X, y: (X.reshape(-1, 2, 2), y.reshape(-1, 2).max(axis=1)),
}


@pytest.mark.parametrize("kind", SHAPES, ids=lambda kind: kind.__name__)
def test_a_signal_is_learnt_in_any_units(kind, rng):
    y = (rng.random((20, 20)) < 0.1).cumsum(axis=1) % 2
    X = np.stack([y + 0.25 * rng.normal(size=y.shape), rng.normal(size=y.shape) / 4], axis=2)

    def fitted(X):
        data = SHAPES[kind](X, y)
        model = kind(tol=1e-9).fit(*data)
        return model.score(*data), np.array(model.predict_proba(data[0]))

    (score, probabilities), shifted = fitted(X), fitted(X + np.array([1013, -1e6]))
    assert score > 0.93
    assert_allclose(shifted[1], probabilities, atol=1e-3)
    assert fitted(X * 1e-3)[0] > score - 0.03
    assert fitted(X * [1e-6, 1])[0] > 0.93


@pytest.mark.parametrize("kind", ["tokens", "texts", "matrices"])
def test_what_was_trained_on_is_never_suggested(kind, rng):
    X, y = words(rng, 60, 4), rng.integers(2, size=(60, 4)).tolist()
    model = ChainTagger(features="text")
    if kind == "texts":
        X, y, model = [" ".join(x) for x in X], [[(0, 7, "X")]] * 60, SpanTagger()
    elif kind == "matrices":
        X, model = list(rng.normal(size=(60, 4, 3))), ChainTagger()
    loaded = margent.load(stored(model.fit(X[::2], y[::2])))
    assert sorted(suggest(loaded, X, 1000)) == list(range(1, 60, 2))


def test_near_duplicates_are_found_as_by_comparing_every_pair(rng):
    chosen, seen = suggestions._NearDuplicates(), []
    for row in rng.integers(4, size=(300, 9)).tolist():
        pairs = frozenset(itertools.pairwise(row))
        expected = any(len(pairs & other) >= 0.7 * len(pairs) for other in seen)
        assert (pairs in chosen) == expected
        if not expected:
            chosen.add(pairs)
            seen.append(pairs)
    assert 10 < len(seen) < 250
