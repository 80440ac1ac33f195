import numpy as np
import pandas as pd
import pycrfsuite
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from margent import ChainTagger, Template
from margent._features.encoding import Encoder
from margent._features.items import read_any_items, read_items
from margent._features.kinds.registry import sources_of


def encoded(X, features=None, min_count=1):
    """Each node's features by name."""
    encoder = Encoder(sources_of(features))
    batch, names = encoder.fit(X, min_count), encoder.feature_names()
    nodes = [dict(zip(names, row.tolist(), strict=False)) for row in batch.dense]
    rows, values = batch.sparse.row_of_entries(), batch.sparse.all_values()
    for node, j, value in zip(rows, batch.sparse.indices, values, strict=True):
        name = names[encoder.n_dense + j]
        nodes[node][name] = nodes[node].get(name, 0) + value
    return nodes


def items(text):
    leaves = st.one_of(text, st.booleans(), st.integers(-5, 5), st.floats(-9, 9), st.lists(text))
    values = st.recursive(leaves, lambda inner: st.dictionaries(text, inner, max_size=3))
    return st.lists(st.dictionaries(text, values, max_size=4) | st.lists(text), min_size=1)


@pytest.mark.slow
@settings(deadline=None, derandomize=True)
@given(items(st.text("abcé😀 ", min_size=1, max_size=12)))
def test_attributes_are_named_as_crfsuite_names_them(sample):
    sample = [list(dict.fromkeys(item)) if isinstance(item, list) else item for item in sample]
    theirs = pycrfsuite.ItemSequence(sample).items()
    assert [set(node) for node in encoded([sample])] == [set(node) for node in theirs]


@pytest.mark.slow
@settings(deadline=None, derandomize=True)
@given(items(st.text(max_size=20)))
def test_the_compiled_reader_agrees_with_the_plain_one(sample):
    (fast, _), (plain, _) = (read(sample, str, {}) for read in (read_items, read_any_items))
    assert np.array_equal(fast.indptr, plain.indptr)
    assert np.array_equal(fast.names.offsets, plain.names.offsets)
    end = plain.names.offsets[-1]
    assert np.array_equal(fast.names.data[:end], plain.names.data[:end])
    ones = np.ones(plain.indptr[-1])
    assert np.array_equal(*(a.values if len(a.values) else ones for a in (fast, plain)))


def test_values_and_vectors():
    sample = [{"a": "x", "b": np.float32(2.5), "c": {"d": True}, "e": [1.0, 2.0]}, {"b": -9}]
    assert encoded([sample]) == [
        {"a:x": 1, "b": 2.5, "c:d": 1, "e[0]": 1, "e[1]": 2},
        {"b": -9, "e[0]": 0, "e[1]": 0},
    ]


def test_min_count_counts_occurrences_not_values():
    sample = [{"negative": -1, "rare": 50}, {"negative": -2}]
    assert encoded([sample], min_count=2) == [{"negative": -1}, {"negative": -2}]


def test_many_names_stay_distinct():
    names = [f"{n}" * (1 + n % 5) + "\0" * (n % 3) for n in range(70_000)]
    X = [[[name] for name in names[start : start + 100]] for start in range(0, 70_000, 100)]
    assert encoded(X) == [{name: 1} for name in names]


def test_templates_expand_as_in_crfpp():
    template = Template("# words\nU0:%x[-2,0]/%x[0,1]\n\nU1:%x[1,0]%\nUbias\nB")
    assert encoded([[("é", "A"), ("b" * 99, "B")], [("c", "C")]], template) == [
        {"U0:_B-2/A": 1, f"U1:{'b' * 99}%": 1, "Ubias": 1},
        {"U0:_B-1/B": 1, "U1:_B+1%": 1, "Ubias": 1},
        {"U0:_B-2/C": 1, "U1:_B+1%": 1, "Ubias": 1},
    ]


@pytest.mark.parametrize("text", ["U:%x[0]", "U:%x[0,-1]", "X:%x[0,0]", "U:%y[0,0]", "U%x[999,0]"])
def test_a_bad_template_line_is_named(text):
    with pytest.raises(ValueError, match="line 2"):
        Template(f"B\n{text}")


def test_a_template_has_transitions_only_with_a_b_line(sentences):
    fit = lambda text: ChainTagger(features=Template(text)).fit(*sentences)  # noqa: E731
    assert not fit("U:%x[0,0]").transitions_.any()
    assert fit("U:%x[0,0]\nB").transitions_.any()
    with pytest.raises(ValueError, match="column 1"):
        fit("U:%x[0,1]")


def test_text_features():
    [_, node] = encoded([[("Dr.", "X"), ("McCain-08", "Y")]], "text")
    assert {"lower[0]=mccain-08", "shape[0]=AaAa-0", "suffix2[0]=08", "column1[-1]=X"} <= set(node)
    assert encoded([["a", "b"]], "text") == encoded([[("a",), ("b",)]], "text")


def test_sources_are_joined():
    features = [
        Template("U:%x[0,0]"),
        lambda words: [{"long": len(word) > 1} for word in words],
        lambda words: np.array([[len(word)] for word in words]),
    ]
    assert encoded([["a"], ["bb"]], features) == [
        {"U:a": 1, "long": 0, "features[2]:x0": 1},
        {"U:bb": 1, "long": 1, "features[2]:x0": 2},
    ]


def test_data_frames_name_their_features():
    frame = pd.DataFrame({"a": [1, 0], "b": [0.5, 2.0]})
    tagger = ChainTagger().fit([frame], [["x", "y"]])
    assert list(tagger.feature_names_) == ["a", "b"]
    with pytest.raises(ValueError, match="columns"):
        tagger.predict([frame[["b", "a"]]])


def test_observed_support_has_only_what_was_seen():
    X, y = [[["a"], ["b"]]], [["A", "B"]]
    observed, everything = (ChainTagger(support=s).fit(X, y) for s in ("auto", "all"))
    assert (observed.coef_ != 0).tolist() == [[True, False], [False, True]]
    assert (observed.transitions_ != 0).tolist() == [[False, True], [False, False]]
    assert everything.coef_.all()
    assert everything.transitions_.all()


@given(st.lists(st.lists(st.text(max_size=7), min_size=1, max_size=6), min_size=1, max_size=4))
@settings(deadline=None, derandomize=True)
def test_text_attributes_are_those_of_plain_python(sentences):
    encoder = Encoder(sources_of("text"))
    batch, names = encoder.fit(sentences), np.array(encoder.feature_names(), object)
    found = iter(names[batch.sparse.indices].reshape(batch.offsets[-1], -1))
    for words in sentences:
        lower = ["_B-1", *(word.lower() for word in words), "_B+1"]
        for t, word in enumerate(words, 1):
            expected = {f"word[0]={word}", f"lower[-1]|lower[0]={lower[t - 1]}|{lower[t]}"}
            expected |= {f"prefix{n}[0]={lower[t][:n]}" for n in range(1, 6)}
            expected |= {f"suffix{n}[0]={lower[t][-n:]}" for n in range(1, 6)}
            assert expected <= set(next(found))


def test_a_pattern_with_too_many_macros_for_a_key():
    words = [str(n % 7) for n in range(300)]
    encoder = Encoder(sources_of(Template("U" + "%x[0,0]" + "%x[1,0]" * 40)))
    batch = encoder.fit([words])
    names = [encoder.feature_names()[j] for j in batch.sparse.indices]
    assert names == [f"U{a}{b * 40}" for a, b in zip(words, [*words[1:], "_B+1"], strict=True)]
