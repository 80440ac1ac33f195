"""What to label next, and what is labelled wrongly."""

import math

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

from margent import ChainTagger, MulticlassClassifier, Span, SpanTagger, audit, suggest

KNOWN = ["The", "dog", "barks"]
NEW = [f"{a}x{b}" for a in "qwz" for b in "jkvyq"]


def test_suggestions_are_new_distinct_and_within_the_budget(tagger):
    long, near = NEW[:12], [*NEW[:11], "other"]
    X = [KNOWN, [], long, near, long, NEW[12:], NEW * 3]
    chosen = suggest(tagger, iter(map(iter, X)), 40)
    assert sorted(chosen) in ([2, 5], [3, 5])
    assert suggest(tagger, X, 4) == [5]
    assert suggest(tagger, X, 2) == []


def test_a_word_that_is_chosen_already_counts_for_less(tagger):
    X = [["qxj", "wxk"], ["wxk", "qxj"], ["zxv", "zxy"], ["zxy", "zxv"]]
    assert {n // 2 for n in suggest(tagger, X, 4)} == {0, 1}


@pytest.mark.parametrize("options", [{}, {"beta": math.inf, "cost": 1}, {"hidden_states": 2}])
@pytest.mark.parametrize("form", [lambda x: [[x]] * 2, lambda x: [{"x": x, str(x): 1}] * 2])
def test_other_samples_are_chosen_near_the_boundary(options, form):
    tagger = ChainTagger(**options).fit([form(-2), form(2)] * 3, [["a"] * 2, ["b"] * 2] * 3)
    assert suggest(tagger, [*map(form, [5, 0.01, 0.01, -4, 1])], 4) == [1, 4]


def test_texts_are_chosen_whole():
    tagger = SpanTagger().fit(["We saw Lima."] * 5, [[(7, 11, "CITY")]] * 5)
    texts = ["We saw Lima!", "", "Oslo Quito\nBern Rome"]
    assert (suggest(tagger, texts, 4), suggest(tagger, texts, 8)) == ([2], [2, 0])


def test_bad_requests(tagger):
    with pytest.raises(ValueError, match="budget must be at least 1"):
        suggest(tagger, [KNOWN], 0)
    with pytest.raises(ValueError, match="nothing to choose from"):
        suggest(tagger, [[]], 9)
    with pytest.raises(TypeError, match="sample 0: expected it to be a whole sequence"):
        suggest(tagger, KNOWN, 9)
    with pytest.raises(NotFittedError):
        suggest(ChainTagger(), [KNOWN], 9)
    for function in (suggest, audit):
        with pytest.raises(TypeError, match="SpanTagger; got MulticlassClassifier"):
            function(MulticlassClassifier(), [KNOWN], 9)
    with pytest.raises(ValueError, match="5 folds need as many samples that are not empty; got 2"):
        audit(tagger, [KNOWN] * 2 + [[]] * 4, [["a"] * 3] * 2 + [[]] * 4)
    with pytest.raises(ValueError, match="hidden_states=1"):
        audit(ChainTagger(hidden_states=2), [KNOWN], [KNOWN])


@pytest.mark.parametrize("options", [{}, {"beta": math.inf, "cost": 1}])
def test_a_wrong_label_is_found_and_an_unknown_one_is_not(sentences, options):
    X, y = ([*part, *map(list, part), []] for part in sentences)
    y[16][1], y[17][0], y[18][1] = "V", None, {"V", "N"}
    tagger = ChainTagger(features="text", **options)
    [doubt] = audit(tagger, X, y)
    assert doubt[:5] == (16, 1, 2, [Span("V", 1, 2)], [Span("N", 1, 2)])
    assert doubt.margin > 0
    assert not hasattr(tagger, "objective_")


def test_entities_are_judged_whole_by_a_model_that_never_saw_them():
    words, right = ["to", "New", "York", "by", "Ann"], ["O", "B-LOC", "I-LOC", "O", "B-PER"]
    X, y = [words] * 12, [list(right) for _ in range(12)]
    y[2][1:3], y[5][2], y[7][4] = ["B-PER", "I-PER"], "O", "O"
    options = {"features": "text", "constraints": "bio", "tol": 1e-9, "classes": {*y[2], *right}}
    found = audit(ChainTagger(**options), X, y, cv=12)
    city, person = [Span("LOC", 1, 3)], [Span("PER", 4, 5)]
    assert sorted(doubt[:5] for doubt in found) == [
        (2, 1, 3, [Span("PER", 1, 3)], city),
        (5, 1, 3, [Span("LOC", 1, 2)], city),
        (7, 4, 5, [], person),
    ]
    assert [doubt.margin for doubt in found] == sorted((d.margin for d in found), reverse=True)
    for n, *_, margin in found:
        other = ChainTagger(**options).fit(X[1:], y[:n] + y[n + 1 :])
        odds = np.diff(other.log_probability([words] * 2, [y[n], right]))
        assert margin == pytest.approx(odds[0], abs=1e-3)


def test_spans_of_texts_are_placed_in_characters():
    text, spans = "Hello.\n\nWe saw  New York.", [(16, 24, 7)]
    texts, y = ["", *[text] * 10], [[], *[spans] * 10]
    y[4] = [(20, 24, 7)]
    [doubt] = audit(SpanTagger(), iter(texts), y)
    assert doubt[:5] == (4, 16, 24, [Span(7, 20, 24)], [Span(7, 16, 24)])
