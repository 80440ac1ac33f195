import gzip
import io

import pytest
from commands import CLEAN, CONLLU

from margent import read_conll

X = [[("#", "SYM"), ("#tag", "NN"), ("café", "NN")], [("Go", "VB")]]
Y = [["O", "B", "I"], ["O"]]


def read(content, **options):
    return read_conll(
        io.BytesIO(content.encode() if isinstance(content, str) else content), **options
    )


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        gzip.compress(CLEAN.encode(), mtime=0),
        CLEAN.rstrip(),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace(" ", "   "),
        CLEAN.replace("\n", "\t\n"),
        CLEAN.replace(" ", "\t").replace("\n", "\t\n"),
        "\n" + CLEAN.replace("\n\n", "\n \t\n\n\n"),
        "-DOCSTART- -X- O\n\n" + CLEAN.replace("\n\n", "\n-DOCSTART-\n"),
    ],
)
def test_variants_read_as_the_clean_file(content):
    assert read(content) == (X, Y)


def test_paths_and_text_streams(tmp_path):
    (tmp_path / "a").write_text(CLEAN, encoding="utf-8")
    assert read_conll(tmp_path / "a") == read_conll(io.StringIO(CLEAN)) == (X, Y)


def test_a_large_file_is_whole():
    assert read((CLEAN + "\r\n") * 20_000) == (X * 20_000, Y * 20_000)


def test_latin_1_is_never_garbled():
    with pytest.raises(ValueError, match=r"line 3.*--encoding"):
        read(CLEAN.encode("latin-1"))
    assert read(CLEAN.encode("latin-1"), encoding="latin-1") == (X, Y)


def test_tokens_may_hold_spaces():
    assert read("New York\tLOC\n1\xa0000\tNUM\n")[0] == [[("New York",), ("1\xa0000",)]]
    assert read("1\xa0000 NUM\n")[0] == [[("1\xa0000",)]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a X O\n\nb O\n", "line 3: expected 3 column"),
        ("a\tO\nNew York\n", "line 2: expected 2 column"),
        ("a\tX\tO\nb\tO\n", "line 2: expected 3 column"),
        ("a\nb\n", "no column besides the label"),
        ("\n\n", "no tokens"),
        (CONLLU + "1\tshort\n", "line 8: expected the 10 fields"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut short"),
    ],
)
def test_bad_files(content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_conllu():
    assert read(CONLLU) == ([[("Vamos",), ("nos",), ("# ya",)]], [["VERB", "PRON", "ADV"]])
    X, y = read(CONLLU, columns=["form", "LEMMA"], label="XPOS")
    assert (X[0][0], y) == (("Vamos", "ir"), [["v", "p", "a"]])
    assert read(CONLLU.replace("PRON", "_"))[1] == [["VERB", None, "ADV"]]


def test_partial_labels_are_an_option():
    text = "a ?\nb A|B\nc |\n"
    assert read(text)[1] == [["?", "A|B", "|"]]
    assert read(text, partial=True)[1] == [[None, {"A", "B"}, "|"]]


def test_choosing_columns():
    assert read(CLEAN, columns=[0], label=1) == (
        [[("#",), ("#tag",), ("café",)], [("Go",)]],
        [["SYM", "NN", "NN"], ["VB"]],
    )
    for options in ({"label": 3}, {"columns": [0, -1]}, {"label": "UPOS"}):
        with pytest.raises((ValueError, TypeError), match="label"):
            read(CLEAN, **options)


def test_question_marks_are_unknown_in_a_partial_file():
    assert read("a ?\nb O\n" * 20, partial=True)[1] == [[None, "O"] * 20]
