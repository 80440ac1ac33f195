"""Constraints, n-best, spans, sampling and explanations, against enumeration."""

import collections
import itertools
import re

import brute
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from seqeval.metrics.sequence_labeling import get_entities

from margent import ChainTagger

BIO = ["B-X", "B-Y", "I-X", "O"]
BIOES = ["B-X", "E-X", "I-X", "O", "S-X"]
# Each case has its labels, its option, and a pattern that exactly the legal labellings match.
CASES = {
    "free": (BIO, None, r".*"),
    "bio": (BIO, "bio", r"(O|B-Y|B-X(I-X)*)*"),
    "bioes": (BIOES, "bioes", r"(O|S-X|B-X(I-X)*E-X)*"),
    "pairs": (list("abc"), [(None, "c"), ("a", "b"), ("b", None)], r"(?!c)(?!.*ab).*[^b]"),
}


@pytest.fixture(params=itertools.product(CASES, [1, 2]), ids=str)
def case(request, rng):
    """A tagger, its data, and a function that enumerates a sample's legal labellings and scores."""
    classes, constraints, pattern = CASES[request.param[0]]
    block = request.param[1]

    def legal(labels):
        return re.fullmatch(pattern, "".join(labels)) is not None

    X, y = [rng.normal(size=(1 + n % 3, 3)) for n in range(24)], []
    for x in X:
        choices = [list(p) for p in itertools.product(classes, repeat=len(x)) if legal(p)]
        y.append(choices[rng.integers(len(choices))])
    options = {"constraints": constraints, "classes": classes, "hidden_states": block}
    tagger = ChainTagger(beta=2, cost=0.2, l2=0.5, **options).fit(X, y)

    def enumerate_(x):
        every, scores = brute.path_scores(tagger, x)
        labellings = np.array(classes)[every // block].tolist()
        kept = [n for n, labels in enumerate(labellings) if legal(labels)]
        return [labellings[n] for n in kept], scores[kept]

    return tagger, X, y, enumerate_


def test_the_objective_and_probabilities_cover_legal_labellings_only(case):
    tagger, X, y, enumerate_ = case
    total = brute.chain_penalty(tagger, X, y)
    for x, gold in zip(X, y, strict=True):
        labellings, scores = enumerate_(x)
        wrong = (np.array(labellings) != gold).sum(axis=1)
        total += brute.soft_max(scores + 0.2 * wrong, 2) - brute.soft_max(scores[wrong == 0], 2)
        chosen = np.array(labellings)[..., None] == tagger.classes_
        expected = np.tensordot(brute.distribution(scores, tagger.prediction_beta_), chosen, 1)
        assert_allclose(tagger.predict_proba([x])[0], expected, atol=1e-10)
        assert all(tagger.predict([x * scale])[0] in labellings for scale in (-1, 1e3))
    assert tagger.objective_ == pytest.approx(total, rel=1e-10)


@pytest.mark.parametrize("n", [1, 5, 10_000])
def test_nbest(case, n):
    tagger, X, _, enumerate_ = case
    for x, found in zip(X[:6], tagger.predict_nbest(X[:6], n), strict=True):
        labellings, scores = enumerate_(x)
        order = np.argsort(-scores)[:n]
        assert_allclose([score for _, score in found], scores[order], atol=1e-10)
        if n >= len(scores):
            assert sorted(labels for labels, _ in found) == sorted(labellings)
        elif tagger.hidden_states == 1:
            assert [labels for labels, _ in found] == [labellings[k] for k in order]


def test_nbest_lists_tied_labellings_once_each():
    tagger = ChainTagger(l1=99, classes=[0, 1]).fit([[{}]], [[0]])
    [found, empty] = tagger.predict_nbest([[{}] * 4, []], 99, allowed=[[None, 1, None, None], []])
    assert sorted(labels for labels, _ in found) == [p for p in brute.paths(4, 2).tolist() if p[1]]
    assert empty == [([], 0)]


def spans_of(labels):
    if labels[0] in "abc":
        labels = [f"I-{label}" for label in labels]
    return [(kind, start, last + 1) for kind, start, last in get_entities(labels)]


def test_span_confidence(case, rng):
    tagger, _, _, enumerate_ = case
    for x in rng.normal(size=(4, 4, 3)) * 2:
        labellings, scores = enumerate_(x)
        probabilities = collections.Counter()
        for labels, chance in zip(
            labellings, brute.distribution(scores, tagger.prediction_beta_), strict=True
        ):
            probabilities.update(dict.fromkeys(spans_of(labels), chance))
        [found] = tagger.predict_spans([x])
        assert [span[:3] for span in found] == spans_of(tagger.predict([x])[0])
        assert_allclose(
            [s.confidence for s in found], [probabilities[s[:3]] for s in found], atol=1e-10
        )


@pytest.mark.slow
def test_sampling(case):
    tagger, X, _, enumerate_ = case
    labellings, scores = enumerate_(X[2])
    probabilities = collections.Counter()
    for labels, chance in zip(
        labellings, brute.distribution(scores, tagger.prediction_beta_), strict=True
    ):
        probabilities[tuple(labels)] += chance
    counts = collections.Counter(map(tuple, tagger.sample([X[2]], 40_000, random_state=0)[0]))
    assert set(counts) <= set(probabilities)
    assert_allclose(
        [counts[key] / 40_000 for key in probabilities], list(probabilities.values()), atol=0.01
    )


def test_an_explanation_sums_to_the_score(case):
    tagger, X, y, _ = case
    best = tagger.predict_nbest(X, 1, allowed=y)
    for items, [(labels, score)] in zip(tagger.explain(X, allowed=y), best, strict=True):
        assert [item["label"] for item in items] == labels
        parts = [sum(i["features"].values()) + i["intercept"] + i["transition"] for i in items]
        assert sum(parts) == pytest.approx(score)


@pytest.mark.parametrize(
    "x", [[{"a": 2, "b": -3}, {"c": 1}], scipy.sparse.csr_array([[2, -3, 0], [0, 0, 1]])]
)
def test_an_explanation_names_each_feature(x):
    tagger = ChainTagger().fit([x], [[0, 1]])
    (a, b, _), weights = tagger.feature_names_, tagger.coef_[0]
    shares = tagger.explain([x])[0][0]["features"]
    assert list(shares.items()) == [(b, -3 * weights[1]), (a, 2 * weights[0])]


def test_margin_models_train_under_constraints_and_give_spans_without_confidence():
    X, y = [["a", "b", "c"]] * 12, [["B-X", "I-X", "O"]] * 12
    tagger = ChainTagger(features="text", beta=np.inf, cost=1, constraints="bio").fit(X, y)
    assert tagger.duality_gap_ <= 1e-3
    assert tagger.predict_spans([X[0], []]) == [[("X", 0, 2, None)], []]


def test_stray_tags_are_repaired_under_bio():
    X, stray = [["a", "b", "c", "d"]], [["I-X", "I-X", "O", "I-Y"]]
    with pytest.warns(UserWarning, match="2 I- tag.*sample 0, item 0"):
        tagger = ChainTagger(features="text", constraints="bio").fit(X, stray)
    assert tagger.predict(X) == [["B-X", "I-X", "O", "B-Y"]]
    with pytest.raises(ValueError, match="sample 1, item 2: no labelling"):
        tagger.predict(X * 2, allowed=[[None] * 4, [None, "O", "I-X", None]])


@pytest.mark.parametrize(
    ("constraints", "labels", "message"),
    [
        ("bioes", ["B-X", "O", "O"], "sample 1, item 1.*'O'"),
        ("bioes", ["O", None, "B-X"], "sample 1, item 2"),
        ([("a", "b")], ["a", "a", "b"], "sample 1, item 2"),
        ("bio", ["O", "NOUN", "O"], "NOUN"),
        ("iob", ["O", "O", "O"], "constraints must be one of"),
        ([("O", "typo")], ["O", "O", "O"], "typo"),
        (3, ["O", "O", "O"], "constraints must be"),
    ],
)
def test_bad_constraints(constraints, labels, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ChainTagger(constraints=constraints).fit([[{}], [{}] * 3], [["O"], labels])
