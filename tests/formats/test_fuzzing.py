"""Seeded properties of every reader, and of saving and loading."""

import io

import fuzzing
import numpy as np
import promises
import pytest
from cases import CASES
from hypothesis import given, settings
from hypothesis import strategies as st

import margent
from margent._data.contents import require
from margent._storage import container

quick = settings(max_examples=40, derandomize=True, deadline=None)
WORDS = st.text(st.characters(exclude_categories=["Z", "C"]), min_size=1, max_size=5)
SENTENCES = st.lists(st.lists(st.tuples(WORDS, WORDS), min_size=1, max_size=4), min_size=1)


@pytest.mark.slow
@pytest.mark.parametrize("reader", fuzzing.READERS)
def test_a_mutated_file_is_read_or_refused(reader, tmp_path):
    accepted = [fuzzing.try_one(reader, seed, tmp_path / "file") for seed in range(150)]
    assert 0 < sum(accepted) < len(accepted)


def test_only_a_located_error_of_margent_counts_as_a_refusal(tmp_path):
    path = tmp_path / "file"
    path.write_text("a O\nb\n")
    with fuzzing.refusable(path):
        margent.read_conll(path)
    with pytest.raises(ValueError, match="line 2"), fuzzing.refusable(tmp_path / "other"):
        margent.read_conll(path)
    # NumPy raises this one, under a frame of margent's.
    with pytest.raises(ValueError, match="ambiguous"), fuzzing.refusable("ambiguous"):
        require(np.ones(2), "")


def expected(sentences):
    return [[(w,) for w, _ in s] for s in sentences], [[tag for _, tag in s] for s in sentences]


@quick
@given(SENTENCES, st.sampled_from(" \t"), st.sampled_from(["\n", "\r\n", "\r"]))
def test_columns_read_back(sentences, gap, end):
    text = (2 * end).join(end.join(map(gap.join, pairs)) for pairs in sentences)
    assert margent.read_conll(io.BytesIO(text.encode()), format="columns") == expected(sentences)


@quick
@given(SENTENCES)
def test_conllu_reads_back(sentences):
    text = "".join(
        "# text = ?\n"
        + "".join(f"{n}\t{w}\t_\t_\t{tag}" + "\t_" * 5 + "\n" for n, (w, tag) in enumerate(s, 1))
        + "\n"
        for s in sentences
    )
    assert margent.read_conll(io.StringIO(text), label="XPOS") == expected(sentences)


NAMES = st.text(st.characters(), max_size=3)
ITEMS = st.dictionaries(NAMES, NAMES | st.floats(-9, 9) | st.booleans(), max_size=3)


@quick
@given(st.lists(st.tuples(ITEMS, NAMES | st.integers()), min_size=1, max_size=6))
def test_any_tagger_is_saved_whole(tmp_path_factory, pairs):
    (x, labels), path = zip(*pairs, strict=True), tmp_path_factory.getbasetemp() / "whole"
    tagger = margent.ChainTagger(tol=0.1).fit([x], [labels])
    tagger.save(path)
    again = margent.load(path)
    assert again.feature_names_.tolist() == tagger.feature_names_.tolist()
    assert again.predict([x]) == tagger.predict([x])
    assert np.array_equal(again.predict_proba([x]), tagger.predict_proba([x]))


@pytest.mark.parametrize("name", [name for name in CASES if name != "StructuredPredictor"])
def test_a_huge_temperature_gives_certainty_and_not_nan(name, tmp_path):
    header, arrays = container.read(promises.FOLDER / f"{name}.margent")
    container.write(tmp_path / "m", container.Contents(header | {"prediction_beta": 1e308}, arrays))
    probabilities = np.vstack(margent.load(tmp_path / "m").predict_proba(CASES[name].data()[0]))
    assert np.allclose(probabilities, probabilities.round())
