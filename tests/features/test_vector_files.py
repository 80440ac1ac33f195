"""Word vectors that a user already has."""

import gzip
import io
import pickle

import numpy as np
import pytest

from margent import ChainTagger, WordVectors, load

GLOVE = "the 1 0\nThe 9 9\n. . . -1 0\ncafé 0 2e0\n1990 0 -2\n"


@pytest.mark.parametrize(
    "content",
    [
        GLOVE.encode(),
        f"5 2\n{GLOVE}".replace("\n", " \r\n").encode("utf-8-sig"),
        gzip.compress(f"\n{GLOVE}\n".replace(" 0", "\t0").encode()),
    ],
    ids=["GloVe", "word2vec", "gzipped"],
)
def test_each_form_gives_the_same_vectors(content):
    vectors = pickle.loads(pickle.dumps(WordVectors.from_file(io.BytesIO(content))))
    found = vectors.transform(["THE", "Café", "2024", "unknown"])
    np.testing.assert_allclose(found, [[1, 0], [0, 1], [0, -1], [0, 0]])
    tagger = ChainTagger(features=vectors).fit([["the"], ["café"]], [["D"], ["N"]])
    tagger.save(file := io.BytesIO())
    assert load(file.getvalue()).predict([["THE"], ["CAFÉ"]]) == [["D"], ["N"]]
    assert not WordVectors.from_file(io.BytesIO(content), max_words=3).transform(["café"]).any()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no vectors"),
        ("word\n", "line 1: expected a word and 1 to"),
        ("a 1 2\nb 1\n", "line 2: expected a word and 2 finite"),
        ("a 1 2\n7 1\n", "line 2"),
        ("a 1 2\nb 1 2 3\n", "line 2"),
        ("a 1 2\nb nan 2\n", "line 2"),
        ("a 1,5 2,5\n", "line 1"),
    ],
)
def test_a_bad_file_is_refused(content, message):
    with pytest.raises(ValueError, match=message):
        WordVectors.from_file(io.BytesIO(content.encode()))
