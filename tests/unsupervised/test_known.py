"""Partly known states."""

import io

import chains
import numpy as np
import pandas as pd
import pytest
import recordings

import margent
from margent import ChainClustering
from margent.metrics import token_accuracy

NAMES = np.array(["walk", "run", "sit"], object)


def stretch_of_each(y, states, length):
    """The names of some positions in each state's first run."""
    known = np.full(len(y), None)
    for state in states:
        start = np.argmax(y == state) + 20
        known[start : start + length] = NAMES[state]
    return known


@pytest.mark.slow
@pytest.mark.parametrize("n_states", [3, "auto"])
def test_states_carry_their_names_and_further_ones_are_numbered(n_states):
    x, y = recordings.made_up("tones", 0, changes=11, k=3)
    model = ChainClustering(n_states).fit([x], known=[stretch_of_each(y, [0, 2], 60)])
    assert model.classes_.tolist() == [0, "sit", "walk"]
    expected = np.array(["walk", 0, "sit"], object)[y]
    assert np.mean(np.array(model.labels_[0], object) == expected) > 0.97
    model.save(file := io.BytesIO())
    again = margent.load(file.getvalue())
    assert again.predict([x]) == model.predict([x])
    assert np.mean(again.classes_[again.predict_proba([x])[0].argmax(axis=1)] == expected) > 0.97
    assert {span.label for span in again.predict_spans([x])[0]} == {0, "sit", "walk"}


@pytest.mark.parametrize("length", [3_000, pytest.param(40_000, marks=pytest.mark.slow)])
def test_known_states_choose_between_two_ways_to_cut_the_data(rng, length):
    strong, weak = chains.states(rng, 2, length, 2, 0.97)
    x = np.column_stack([4.0 * strong, 1.5 * weak]) + rng.normal(size=(length, 2))
    known = np.where(np.arange(length) >= length - 300, NAMES[weak], None)
    model = ChainClustering(2).fit([x], known=[known])
    assert np.mean(model.predict([x])[0] == NAMES[weak]) > 0.93
    assert model.labels_[0][-300:] == known[-300:].tolist()


@pytest.mark.slow
def test_known_states_may_differ_in_shape_where_others_differ_in_level(rng):
    x, y = recordings.made_up("waveforms", 0, changes=12)
    level = 5.0 * recordings.runs(rng, 30, 2, 250)[: len(y)] + rng.normal(size=len(y))
    known = np.where(np.arange(len(y)) < 1500, NAMES[y], None)
    model = ChainClustering(2).fit([np.column_stack([level, x])], known=[known])
    assert model.kind_ == "shape"
    assert np.mean(model.labels_[0] == NAMES[y]) > 0.93


def test_one_name_joins_states_that_would_be_apart():
    x, y = recordings.made_up("tones", 0, changes=11, k=3)
    known = stretch_of_each(y, range(3), 80)
    known[known == "run"] = "walk"
    model = ChainClustering("auto").fit([x], known=[known])
    assert model.classes_.tolist() == ["sit", "walk"]
    assert np.mean(model.labels_[0] == NAMES[[0, 0, 2]][y]) > 0.93


def test_any_spelling_of_unknown_is_the_same_and_y_is_ignored(rng):
    y = chains.states(rng, 1, 200, 2, 0.95)[0]
    X, hidden = [[], (4 * y + rng.normal(size=200))[:, None]], np.arange(200) % 9 > 0
    spellings = [
        np.where(hidden, None, 7 - 7 * y),
        np.where(hidden, np.nan, 7 - 7 * y),
        np.ma.array(7 - 7 * y, mask=hidden),
        pd.Series(7 - 7 * y, dtype="Int64").mask(hidden),
    ]
    found = [ChainClustering().fit_predict(X, known=[[], own]) for own in spellings]
    assert all(own == found[0] for own in found)
    assert np.mean(found[0][1] == 7 - 7 * y) > 0.98
    plain = ChainClustering().fit_predict(X)
    assert ChainClustering().fit_predict(X, [[], spellings[0]]) == plain
    assert ChainClustering().fit_predict(X, known=[[], [None] * 200]) == plain


def test_names_that_the_data_does_not_show_draw_a_warning(rng):
    y = chains.states(rng, 1, 600, 2, 0.95)[0]
    known = NAMES[rng.integers(2, size=600)]
    with pytest.warns(UserWarning, match="the data may not show that state"):
        model = ChainClustering(kind="level").fit(
            [(4 * y + rng.normal(size=600))[:, None]], known=[known]
        )
    assert model.labels_ == [known.tolist()]


def test_words_take_known_states(rng):
    y = chains.states(rng, 60, 20, 3, 0.1)
    X = [[f"{rng.integers(5)}{'abc'[k]}" for k in own] for own in y]
    known = [*NAMES[y[:2]], *np.full((58, 20), None)]
    assert (
        token_accuracy(NAMES[y], ChainClustering(3, features="text").fit_predict(X, known=known))
        > 0.98
    )


@pytest.mark.parametrize(
    ("options", "known", "message"),
    [
        ({}, [["a"] * 5], "6 items in X but 5 in known"),
        ({}, ["a"] * 6, "expected a list of labels"),
        ({}, [[*"abcabc"]], "known has 3 states, such as str 'c', but n_states=2"),
        ({}, [[{"a", "b"}] * 6], "known, sample 0, item 0: expected one state"),
        ({}, [[0.5] * 6], "a label must be a string or an integer"),
        ({"method": "sdp"}, [["a"] * 6], "cannot use known states"),
        ({"min_duration": 3}, [["a", "b", None, "a", None, None]], "item 3: .* min_duration=3"),
    ],
)
def test_refusals(rng, options, known, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ChainClustering(**options).fit([rng.normal(size=(6, 1))], known=known)
