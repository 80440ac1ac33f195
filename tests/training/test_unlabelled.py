"""Learning from a few labels, beside unlabelled text or measurements."""

import copy
import io
import pickle

import chains
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from threadpoolctl import threadpool_limits

import margent
from margent import ChainTagger, ChainTaggerCV, SpanTagger, WordVectors
from margent._features.kinds import embedded
from margent._features.vectors import counting, learning


def language(count, seed, words=slice(None)):
    """Sentences in which a word's class shows in its neighbours, and never in its spelling."""
    names = ["".join(x) for x in np.random.default_rng(0).choice(list("abcdefghijkl"), (80, 6))]
    rng, kinds = np.random.default_rng(seed), {"A": names[:40][words], "B": names[40:][words]}
    labels = rng.choice(["A", "B"], count).tolist()
    return [[str(rng.choice(kinds[k]))] for k in labels], [[k] for k in labels]


def raw(count=1500):
    frames = {"A": ("the", "runs"), "B": ("very", "thing")}
    return [
        [frames[k][0], word, frames[k][1]] for [word], [k] in zip(*language(count, 1), strict=True)
    ]


FEW, UNSEEN = language(30, 2, slice(10)), language(100, 3, slice(10, None))


@pytest.fixture(scope="module")
def vectors():
    return WordVectors(raw(), dimensions=3)


def reloaded(tagger, **code):
    tagger.save(file := io.BytesIO())
    return margent.load(io.BytesIO(file.getvalue()), **code)


def test_the_text_says_what_the_labels_cannot(vectors):
    tagger = ChainTagger(features="text")
    assert tagger.fit(*FEW).score(*UNSEEN) < 0.75
    options = tagger.get_params()
    assert tagger.fit(*FEW, unlabelled=iter(raw())).score(*UNSEEN) > 0.95
    assert tagger.get_params() == options
    for other in (reloaded(tagger), pickle.loads(pickle.dumps(tagger))):
        assert other.get_params() == options
        np.testing.assert_array_equal(*(x.predict_proba(UNSEEN[0]) for x in (tagger, other)))
    tuned = ChainTaggerCV(features="text", betas=[1], l2s=[1, 3]).fit(*FEW, unlabelled=vectors)
    assert tuned.score(*UNSEEN) == 1


def test_vectors_serve_many_fits(vectors):
    X, y = language(60, 4)
    tagger = ChainTagger(features=["text", vectors])
    assert clone(tagger).features[1] is vectors
    listed = cross_val_score(tagger, X, y, cv=2)
    passed = cross_val_score(
        ChainTagger(features="text"), X, y, cv=2, params={"unlabelled": vectors}
    )
    assert listed.tolist() == passed.tolist() == [1, 1]
    assert reloaded(tagger.fit(X, y)).features == ["text", vectors]
    assert pickle.loads(pickle.dumps(vectors)) == vectors != WordVectors(raw(), dimensions=2)


@pytest.mark.parametrize(("few", "scale"), [(15_000, 1.0), (7.5, 0.5)])
def test_a_token_has_its_own_vector_and_its_neighbours(vectors, few, scale, monkeypatch):
    monkeypatch.setattr(embedded, "_FEW_LABELS", few)

    def window(words):
        rows = np.pad(vectors.transform(words), [(1, 1), (0, 0)])
        return scale * np.hstack([3 * rows[1:-1], 1.5 * rows[:-2], 1.5 * rows[2:]])

    X = [[], *raw(9), [], ["alone"], ["Never", "seen"], []]
    y = [["x", "y", "z"][: len(words)] for words in X]
    ours, plain = (
        ChainTagger(features=["text", f], fit_intercept=False).fit(X, y) for f in (vectors, window)
    )
    np.testing.assert_allclose(ours.coef_, plain.coef_, atol=1e-9)
    for a, b in zip(reloaded(ours).predict_proba(X), plain.predict_proba(X), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-9)
    [[item]] = ours.explain([["alone"]])
    assert "features[1]:vector[0][2]" in item["features"]


def test_a_function_beside_learnt_vectors_is_given_again(vectors):
    def length(words):
        return [{"n": len(word)} for word in words]

    for features in (length, ["text", length]):
        tagger = ChainTagger(features=features).fit(*FEW, unlabelled=vectors)
        again = reloaded(tagger, features=features)
        assert (again.features, again.score(*UNSEEN)) == (features, 1)


def test_the_vectors_are_the_singular_vectors_of_the_scaled_counts(rng):
    counts = rng.poisson(3 * rng.random((30, 4)) @ rng.random((4, 20))) + 1.0
    roots = np.sqrt(counts)
    scaled = roots / roots.sum(axis=1, keepdims=True) ** 0.5 / roots.sum(axis=0) ** 0.375
    wanted = np.linalg.svd(scaled)[0][:, 1:4]
    wanted /= np.linalg.norm(wanted, axis=1, keepdims=True)
    found = learning._embed(scipy.sparse.csr_array(counts.astype("f4")), 3)
    np.testing.assert_allclose(found @ found.T, wanted @ wanted.T, atol=2e-3)


def test_the_ridge_regression_is_solved(rng):
    inputs, targets, weights = rng.random((40, 8)) < 0.3, rng.normal(size=(40, 2)), rng.random(40)
    wanted = np.linalg.solve(
        inputs.T * weights @ inputs + 3 * np.eye(8), inputs.T * weights @ targets
    )
    singles = (
        scipy.sparse.csr_array(inputs.astype("f4")),
        targets.astype("f4"),
        weights.astype("f4"),
    )
    np.testing.assert_allclose(learning._ridge(*singles), wanted, atol=1e-5)


def test_unseen_and_rare_words_go_by_their_spelling(monkeypatch):
    stems = [a + b for a in "bcdfgh" for b in "aeiou"]
    text = [s for x in stems for s in (["is", f"{x}ing", "now"], ["the", f"{x}ness", "of"])] * 3
    monkeypatch.setattr(learning, "MOST_WORDS", 50)
    vectors = WordVectors([*text, ["in", "1999"]], dimensions=3)
    assert repr(vectors) == "<WordVectors: 50 words, 3 dimensions>"
    new, verb, noun = vectors.transform(["zoing", "baing", "baness"])
    assert np.linalg.norm(new - verb) < np.linalg.norm(new - noun) / 2
    np.testing.assert_array_equal(*map(vectors.transform, (["THE", "1999"], ["the", "2024"])))
    assert vectors.transform([]).shape == (0, 3)


def test_an_unseen_word_with_a_capital_is_like_the_names():
    stems = [a + b + c for a in "bcdfgh" for b in "aeiou" for c in "lm"]
    text = [["Mr", x.title(), "said"] for x in stems[::3]] + [["a", x, "of"] for x in stems[1::3]]
    rows = WordVectors(text * 3, dimensions=3).transform(["Zyx", "zyx", stems[0], stems[1]])
    assert (rows[:2] @ rows[2:].T).argmax(axis=1).tolist() == [0, 1]
    np.testing.assert_allclose(np.linalg.norm(rows, axis=1), 1, atol=1e-3)


def test_any_form_of_the_tokens_gives_the_same_vectors(vectors, monkeypatch):
    monkeypatch.setattr(counting, "_BLOCK", 100)
    for text in (
        (iter(words) for words in raw()),
        [[(word, "POS") for word in words] for words in raw()] + [[]],
        np.array(raw()),
    ):
        assert WordVectors(text, dimensions=3) == vectors
    lines = "\n".join(map(" ".join, raw()))
    assert WordVectors.from_texts([lines, ""], dimensions=3) == vectors
    assert WordVectors.from_texts([lines], tokenizer=str.split, dimensions=3) == vectors


@pytest.mark.parametrize("text", [[["a"]], [["a", "a"]], [["é\0", "\ud800", "😀"]], [["a"], ["b"]]])
def test_the_least_text_will_do(text):
    tagger = ChainTagger(features="text").fit(*FEW, unlabelled=text)
    assert reloaded(tagger).score(*FEW) == 1


def test_unlabelled_tokens_may_lack_the_other_columns():
    wide = [[[(word, "?")] for [word] in X] for X, _ in (FEW, UNSEEN)]
    tagger = ChainTagger(features="text").fit(wide[0], FEW[1], unlabelled=raw())
    assert tagger.score(wide[1], UNSEEN[1]) > 0.95


def test_a_span_tagger_learns_from_raw_texts():
    def marked(X, y):
        return [word for [word] in X], [[(0, 6, "A")] * (k == ["A"]) for k in y]

    tagger = SpanTagger()
    assert tagger.fit(*marked(*FEW)).score(*marked(*UNSEEN)) < 0.8
    tagger.fit(*marked(*FEW), unlabelled=map(" ".join, raw()))
    assert reloaded(tagger).score(*marked(*UNSEEN)) > 0.95
    assert reloaded(tagger).features == "auto"
    for bad, message in [("a text", "a list of texts"), ([["a"]], "text 0"), ([" "], "is empty")]:
        with pytest.raises((TypeError, ValueError), match=message):
            tagger.fit(*marked(*FEW), unlabelled=bad)


@pytest.mark.parametrize(
    ("unlabelled", "message"),
    [
        ("some text", "unlabelled must be a list of samples"),
        (["some text"], "unlabelled sample 0: expected a list of tokens; got str .* Split it"),
        ([["a"], ["b", 3]], "unlabelled sample 1, item 1: expected a token"),
        ([["a"], None], "unlabelled sample 1: expected a list of tokens; got None"),
        ([np.zeros((2, 2))], "unlabelled sample 0, item 0: expected a token"),
        ([3], "unlabelled sample 0: expected a whole sequence"),
        ([], "the unlabelled data is empty"),
        ([[], []], "the unlabelled data is empty"),
    ],
)
def test_bad_text(unlabelled, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ChainTagger(features="text").fit(*FEW, unlabelled=unlabelled)


def test_other_mistakes(vectors):
    with pytest.raises(ValueError, match=r"WordVectors\(sentences\).transform"):
        ChainTagger().fit([[{"w": "a"}]], [["x"]], unlabelled=[[{"w": "b"}]])
    with pytest.raises(ValueError, match="at most 1000"):
        WordVectors(raw(), dimensions=10**6)
    with pytest.raises(TypeError, match="a list of words"):
        vectors.transform("word")


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("words_vectors", lambda rows: rows[1:]),
        ("words_vectors", lambda rows: rows[:, :4].copy()),
        ("pieces_vectors", lambda rows: np.full_like(rows, 0xFF)),
        ("words", lambda data: np.full_like(data, 97)),
    ],
)
def test_damaged_vectors_are_refused(vectors, name, change, tmp_path):
    contents = ChainTagger(features=vectors).fit(*FEW)._store()
    contents.arrays[f"source0_{name}"] = change(contents.arrays[f"source0_{name}"])
    margent._storage.container.write(tmp_path / "m", contents)
    with pytest.raises(ValueError, match="damaged"):
        margent.load(tmp_path / "m")


@pytest.fixture(scope="module")
def series():
    """One labelled stretch of each state, which shows no change of state; more data; a test."""
    X, y = chains.family("gaussian", 0, count=20)
    few = [np.vstack(X)[y.ravel() == k][:5] for k in range(3)], [[k] * 5 for k in range(3)]
    return few, X[:10], (X[10:], y[10:])


def test_unlabelled_measurements_show_how_states_change(series):
    few, more, test = series
    tagger = ChainTagger().fit(*few, unlabelled=iter(more))
    assert tagger.score(*test) > max(0.88, ChainTagger().fit(*few).score(*test) + 0.1)
    assert reloaded(tagger).predict(test[0]) == tagger.predict(test[0])
    twice = [part * 2 for part in few]
    tuned = ChainTaggerCV(betas=[1], l2s=[1], cv=2)
    alone = copy.copy(tuned.fit(*twice))
    assert tuned.fit(*twice, unlabelled=more).cv_results_ == alone.cv_results_
    assert tuned.score(*test) > 0.88


def with_noise_that_lasts(seed, memory, *, apart):
    """Few labels, more data and a test, with the noise in a column apart or in the states' own."""
    X, y = chains.family("gaussian", seed, count=40)
    noise = chains.wander(np.random.default_rng(seed), np.shape(X), memory)
    X = np.dstack([X, noise[..., 0]]) if apart else chains.circle(y / 3) + noise
    return (X[:2], y[:2]), list(X[2:30]), (X[30:], y[30:])


@pytest.mark.slow
@pytest.mark.parametrize(("memory", "apart"), [(0.99, True), (0.7, False), (-0.7, False)])
@pytest.mark.parametrize("seed", range(3))
def test_noise_that_lasts_leaves_the_tagger_no_worse(seed, memory, apart):
    few, more, test = with_noise_that_lasts(seed, memory, apart=apart)
    for tagger in (ChainTagger(), ChainTaggerCV(betas=[1], l2s=[1], cv=2)):
        alone = tagger.fit(*few).score(*test)
        assert tagger.fit(*few, unlabelled=more).score(*test) >= alone - 0.01


def test_a_slow_column_that_the_states_ignore_keeps_the_gain():
    gains = []
    for seed in range(3):
        (X, y), more, test = with_noise_that_lasts(seed, 0.6, apart=True)
        taggers = (ChainTagger().fit(X[:, :40], y[:, :40], unlabelled=u) for u in (None, more))
        gains.append(np.diff([tagger.score(*test) for tagger in taggers]))
    assert np.mean(gains) > 0.03


def test_measurements_in_other_forms_and_with_other_options(series):
    (X, y), more, (X_test, _) = series
    wanted = ChainTagger().fit(X, y, unlabelled=more).predict(X_test)
    for form in (pd.DataFrame, scipy.sparse.csr_array):
        tagger = ChainTagger().fit(map(form, X), y, unlabelled=[np.empty((0, 2)), *map(form, more)])
        assert np.mean(np.equal(tagger.predict(map(form, X_test)), wanted)) > 0.98
    tagger = ChainTagger(constraints=[(0, 1)], classes=[0, 1, 2, 3], beta=np.inf, cost=1, tol=0.1)
    tagger.fit([*X, X[0]], [*y, [{0, 1}] * 5], [1, 1, 2, 1], unlabelled=more)
    assert "0, 1" not in str(tagger.predict(X_test))


@pytest.mark.parametrize(
    ("options", "unlabelled", "message"),
    [
        ({}, [np.zeros((4, 3))], "like those of X, but its sample 0: expected 2 columns; got 3"),
        ({}, [np.full((1, 2), np.nan)], "unlabelled .* sample 0, item 0, column 0"),
        ({}, np.zeros((4, 2)), "unlabelled .* for a single one, pass"),
        ({}, [["a", "b"]], "must be matrices like those of X"),
        ({"features": "recording"}, [["a", "b"]], "must be matrices like those of X"),
        ({}, [np.zeros((0, 2))], "the unlabelled data is empty"),
        ({"class_prior": {0: 0.5}}, [np.zeros((4, 2))], "with class_prior"),
    ],
)
def test_bad_matrices(series, options, unlabelled, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ChainTagger(**options).fit(*series[0], unlabelled=unlabelled)


def test_vectors_do_not_depend_on_the_threads_of_numpy():
    letters = np.random.default_rng(0).choice(list("abcdefghijklm"), (700, 15, 4))
    words = [list(map("".join, sentence)) for sentence in letters]
    found = []
    for count in (1, 2):
        with threadpool_limits(count):
            found.append(WordVectors(words).transform(words[0] + words[1]))
    np.testing.assert_array_equal(*found)
