"""Wapiti's syntax, and transitions that depend on the input."""

import pickle
import re

import brute
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import margent
from margent import ChainTagger, Template
from margent._features.tokens.wapiti_regex import Regex

ATOMS = {
    "a": "a",
    "B": "B",
    ".": ".",
    r"\d": "[0-9]",
    r"\U": "[^B]",
    r"\l": "a",
    r"\p": "[.]",
    r"\.": "[.]",
    r"\W": "[. ]",
    r"\s": " ",
    r"\a": "[aB]",
}
REPEATS = {"": "", "?": "?", "*": "*?"}


@settings(max_examples=400, derandomize=True, deadline=None)
@given(
    st.sampled_from(["", "^"]),
    st.lists(st.tuples(*(st.sampled_from(list(d)) for d in (ATOMS, REPEATS))), max_size=4),
    st.sampled_from(["", "$"]),
    st.text("aB1. ", max_size=6),
)
def test_expressions_match_as_pythons_do(start, atoms, end, text):
    expected = re.search(start + "".join(ATOMS[a] + REPEATS[r] for a, r in atoms) + end, text)
    found = Regex(start + "".join(map("".join, atoms)) + end).search(text)
    assert found == (expected and expected[0])


def names(text, tokens):
    tagger = ChainTagger(features=Template(text)).fit([tokens], [["A"] * len(tokens)])
    return tagger.feature_names_.tolist()


def test_wapitis_macros():
    assert names('U:%X[0,0]/%t[0,0,"^\\u"] # A comment.', ["Éa", "b"]) == ["u:éa/true", "u:b/false"]
    assert names('u:%M[0,0,"^.?.?"]%m[0,0,"\\d\\d*$"]', ["ABC12", "z"]) == ["u:ab12", "u:z"]
    assert names("u:%x[@1,0]%x[@-1,0]%x[@4,0]%x[@-3,0]", ["a", "b"]) == ["u:ab_x+2_x-1"]
    assert names("u:%x[-5,0]%x[4,0]", ["a", "b"]) == ["u:_x-#_x+3", "u:_x-4_x+4"]
    assert names('u:%m[1,0,"\\p\\d"]', ["a"]) == ["u:+1"]
    assert names("U:%x[-5,0]#", ["a"]) == ["U:_B-5#"]


@pytest.mark.parametrize(
    "line",
    [
        "u:%t[0,0]",
        'u:%x[0,0,"a"]',
        'u:%m[0,0,"*"]',
        "u:%x[@0,0]",
        "x:%x[0,0]",
        "A bad line",
        'u:%m[0,0,"#"]',
    ],
)
def test_bad_lines(line):
    with pytest.raises(ValueError, match="template line 2"):
        Template(f"b\n{line}")


def test_a_star_is_both_kinds():
    X, y = [list("abb")], [list("PQP")]
    star, both = (
        ChainTagger(features=Template(t), tol=1e-9).fit(X, y)
        for t in ("*\n*%x[0,0]", "u\nb\nu%x[0,0]\nb%x[0,0]")
    )
    assert star.objective_ == pytest.approx(both.objective_)
    assert star.edge_feature_names_.tolist() == ["*a", "*b"]


TEMPLATE = Template("U:%x[0,0]\nB:%x[0,0]\nB")
X = [list("abba"), list("b"), list("aab"), list("bab")]
Y = [[0, 1, 2, 2], [1], [0, 0, 1], [2, 2, 0]]


def path_scores(x, nodes, edges, shared):
    paths, words = brute.paths(len(x), 3), np.array(["ab".index(word) for word in x])
    pairs = edges[words[1:], paths[:, :-1], paths[:, 1:]] + shared[paths[:, :-1], paths[:, 1:]]
    return paths, nodes[words, paths].sum(axis=1) + pairs.sum(axis=1)


def weights_of(tagger):
    columns = [tagger.feature_names_.tolist().index(name) for name in ("U:a", "U:b")]
    return tagger.coef_.T[columns], tagger.edge_coef_, tagger.transitions_


def objective(weights, beta):
    total = sum((part**2).sum() for part in weights) / 2
    for x, y in zip(X, Y, strict=True):
        paths, scores = path_scores(x, *weights)
        total += (
            brute.soft_max(scores + (paths != y).sum(axis=1), beta)
            - scores[(paths == y).all(axis=1)][0]
        )
    return total


@pytest.mark.parametrize(("beta", "solver"), [(2.0, "lbfgs"), (2.0, "dual"), (np.inf, "dual")])
def test_bigram_features_reach_the_optimum_of_enumeration(beta, solver):
    options = {"cost": 1, "support": "all", "fit_intercept": False, "tol": 1e-7}
    tagger = ChainTagger(features=TEMPLATE, beta=beta, solver=solver, **options).fit(X, Y)
    assert tagger.converged_
    assert tagger.objective_ == pytest.approx(objective(weights_of(tagger), beta))
    if solver == "lbfgs":
        split = lambda w: (w[:6].reshape(2, 3), w[6:24].reshape(2, 3, 3), w[24:].reshape(3, 3))  # noqa: E731
        best = minimize(lambda w: objective(split(w), beta), np.zeros(33), method="L-BFGS-B")
        assert tagger.objective_ == pytest.approx(best.fun, rel=1e-5)


def test_all_inference_uses_the_varying_transitions(tmp_path):
    ChainTagger(features=TEMPLATE, fit_intercept=False, l2=0.3, constraints=[(1, 0)]).fit(
        X, Y
    ).save(tmp_path / "m")
    tagger, x = pickle.loads(pickle.dumps(margent.load(tmp_path / "m"))), list("babb")
    assert np.count_nonzero(tagger.edge_coef_) == 5  # The pairs that occur with each word.
    paths, scores = path_scores(x, *weights_of(tagger))
    legal = ~((paths[:, :-1] == 1) & (paths[:, 1:] == 0)).any(axis=1)
    paths, scores = paths[legal], scores[legal]
    probabilities, batch = brute.distribution(scores, 1.0), [["a"], [], x]
    assert tagger.predict(batch)[2] == paths[scores.argmax()].tolist()
    assert_allclose(
        tagger.predict_proba(batch)[2], np.einsum("p,ptk->tk", probabilities, np.eye(3)[paths])
    )
    assert_allclose([s for _, s in tagger.predict_nbest(batch, 99)[2]], -np.sort(-scores))
    draws = np.array(tagger.sample(batch, 4000, random_state=0)[2])
    assert_allclose(np.eye(3)[draws].mean(axis=0), tagger.predict_proba([x])[0], atol=0.03)
    parts = tagger.explain(batch)[2]
    assert sum(p["transition"] + sum(p["features"].values()) for p in parts) == pytest.approx(
        scores.max()
    )
    label, start, stop, confidence = tagger.predict_spans(batch)[2][1]
    marks = np.pad(paths == label, [(0, 0), (1, 1)])
    whole = marks[:, start + 1 : stop + 1].all(axis=1) & ~marks[:, start] & ~marks[:, stop + 1]
    assert confidence == pytest.approx(probabilities[whole].sum())
    assert tagger.predict([[]]) == [[]]


@pytest.mark.parametrize("options", [{}, {"hidden_states": 2}, {"min_count": 2}])
def test_only_bigram_features_can_learn_a_switch(rng, options):
    flips = rng.integers(2, size=(30, 8))
    flips[:, 0] = 0
    words, y = (
        [["start", *np.array(["keep", "flip"])[row[1:]]] for row in flips],
        (flips.cumsum(axis=1) % 2).tolist(),
    )
    y[0][3] = None
    tagger = ChainTagger(features=TEMPLATE, **options).fit(words[:20], y[:20])
    assert tagger.score(words[20:], y[20:]) > 0.95
    assert ChainTagger(features=Template("U:%x[0,0]\nB")).fit(words, y).score(words, y) < 0.9
    before = tagger.objective_
    tagger.set_params(warm_start=True, max_iter=2, tol=0.1).fit(words[:20], y[:20])
    assert tagger.objective_ == pytest.approx(before, rel=2e-3)
