"""--unlabelled, suggest and audit, in each format."""

import json
from pathlib import Path

import pytest
from commands import CONLLU, TRAIN, run

import margent

SENTENCES = [["The", "dog", "barks"], ["Zyx", "qop"], ["Cats", "sleep"], ["Wuv", "jik", "mof", "x"]]


def each(form, between=""):
    return between.join(
        "".join(form.format(n=n, t=t + 1, w=w) for t, w in enumerate(words))
        for n, words in enumerate(SENTENCES)
    )


FILES = {
    "words.txt": each("{w}\n", "\n"),
    "columns.txt": "-DOCSTART- X O\n\n" + each("{w} NN O\n", "\n\n"),
    "words.conllu": each("{t}\t{w}\t_\t_\t_\t_\t_\t_\t_\t_\n", "\n# note = x\n"),
    "words.csv": "A title\nsentence,word\n" + each("{n},{w}\n"),
    "words.jsonl": "".join(json.dumps({"tokens": words}) + "\n" for words in [[], *SENTENCES]),
}
TEXT = "".join(" ".join(words) + "\n" for words in SENTENCES)
EXPORT = {"text": "We saw Lima.", "spans": [{"start": 7, "end": 11, "label": "CITY"}]}


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("labelling"))
        export = f"{json.dumps(EXPORT)}\n" * 9
        for name, text in {**FILES, "text": TEXT, "train": TRAIN, "export.jsonl": export}.items():
            Path(name).write_text(text)
        run("train train -o model --columns 0")
        run("train export.jsonl -o spans")
        yield


@pytest.mark.parametrize("name", [*FILES, "text", "-"])
def test_unlabelled_words_are_found_in_every_format(name):
    result = run(f"train train -o m --unlabelled {name}", TEXT)
    assert ("read as plain text" in result.stderr) == (name in ("text", "-"))
    assert margent.load("m").features == ["text", margent.WordVectors(SENTENCES)]


def test_the_other_commands_take_such_a_model():
    run("tune train -o m --unlabelled text --unlabelled words.txt --betas 1 --l2s 1 --folds 2")
    assert margent.load("m").features[1] == margent.WordVectors(SENTENCES * 2)
    assert run("tag m", "Cats NN\nsleep VB\n").stdout.split()[2::3] == ["B-NP", "O"]
    assert "word vectors" in run("inspect m").stdout
    run("train export.jsonl -o m --unlabelled text --unlabelled export.jsonl")
    assert json.loads(run("tag m", "We saw Lima.").stdout)["spans"][0]["text"] == "Lima"


def test_the_word_is_in_the_column_that_training_has_it_in():
    Path("numbered").write_text(each("{t} {w} {t}\n", "\n"))
    run("train numbered -o m --columns 1 --unlabelled -", each("{t} {w}\n", "\n"))
    assert margent.load("m").features[1] == margent.WordVectors(SENTENCES)


@pytest.mark.parametrize(
    ("name", "head", "row"),
    [
        ("texts.csv", "id,Text\n", '{},"{}"\n'),
        ("semicolons.csv", "Text;stars\n", "{1};{0}\n"),
        ("texts.tsv", "", "{}\t{}\n"),
        ("texts.jsonl", "", '{{"id": {}, "text": "{}"}}\n'),
    ],
)
def test_a_table_may_have_a_text_in_each_row(name, head, row):
    lines = [[*words, "today", "."] for words in SENTENCES]
    Path(name).write_text(head + "".join(row.format(n, " ".join(x)) for n, x in enumerate(lines)))
    run(f"train train -o m --unlabelled {name}")
    assert margent.load("m").features[1] == margent.WordVectors(lines)
    assert run(f"suggest model {name} --budget 4").stdout.split()[::2] in lines


def test_text_that_looks_like_columns_can_be_named():
    lines = "a b\nc d\n"
    assert "read as columns" in run("train train -o m --unlabelled -", lines).stderr
    run("train train -o m --unlabelled - --unlabelled-format text", lines)
    assert margent.load("m").features[1] == margent.WordVectors([["a", "b"], ["c", "d"]])


@pytest.mark.parametrize(
    ("command", "stdin", "message"),
    [
        ("train train -o m --unlabelled -", "\n\n", "there are no tokens in it"),
        ("train train -o m --unlabelled absent", "", "absent: No such file"),
        ("train train -o m --unlabelled -", "a X\n" * 9 + "b\n", "line 10: expected 2 column"),
        ("train train -o text --unlabelled text", "", "would overwrite an input"),
        ("suggest model", "", "there are no tokens in it"),
        ("suggest spans", "\n", "there are no tokens in it"),
        ("audit train export.jsonl", "", "export.jsonl: expected tokens; it has raw text"),
        ("audit -", "a X\nb Y\n", "5 folds need"),
    ],
)
def test_errors(command, stdin, message):
    assert message in run(command, stdin, status=1).stderr


@pytest.mark.parametrize("name", FILES)
def test_suggestions_keep_the_format_and_have_the_guesses(name):
    if name == "columns.txt":
        run("train train -o wide")
    model = "wide" if name == "columns.txt" else "model"
    result = run(f"suggest {model} {name} --budget 6")
    assert "Chose 2 of 4." in result.stderr
    Path(f"next.{name}").write_text(result.stdout)
    label = "MISC:Label" if "conllu" in name else -1
    X, y = margent.read_conll(f"next.{name}", label=label)
    assert sorted([token[0] for token in x] for x in X) == [SENTENCES[3], SENTENCES[1]]
    width = 2 if model == "wide" else 1
    assert y == margent.load(model).predict([[token[:width] for token in x] for x in X])


def test_a_suggested_conllu_sentence_is_whole():
    text = CONLLU.rstrip() + "\n3.1\tmás\t_\t_\t_\t_\t_\t_\t_\t_\n\n"
    assert run("suggest model", text * 2).stdout == run("tag model", text).stdout


def test_suggestions_from_plain_text():
    rows = run("suggest model text --format text --budget 2").stdout.splitlines()
    assert [row.partition("\t")[0] for row in rows] == ["Zyx", "qop", ""]
    assert run("suggest model text --budget 2").stdout.splitlines() == rows
    found = run("suggest spans --budget 5", "We saw Lima.\nOslo is far.\n").stdout
    assert found == run("tag spans", "Oslo is far.\n").stdout
    assert "longer than the budget" in run("suggest spans text --budget 1").stderr


def test_audit_names_the_line_the_context_and_the_suggestion():
    text = TRAIN + "The DT B-NP\ndog NN O\nbarks VB O\n"
    Path("faulty").write_text(text)
    first, second = run("audit faulty").stdout.splitlines()
    assert first.startswith('faulty, line 43: NP "The" -> NP (margin ')
    assert second == "    [[The dog]] barks"
    assert run("audit train faulty").stdout.startswith("faulty, line 43: ")
    finding = json.loads(run("audit - --json --top 1", text).stdout)
    assert finding["suggested"] == [{"label": "NP", "start": 0, "stop": 2, "text": "The dog"}]


def test_audit_of_spans():
    records = [{"text": "Not read", "answer": "reject"}, *[EXPORT] * 9, EXPORT | {"spans": []}]
    Path("faulty.jsonl").write_text("".join(f"{json.dumps(x)}\n" for x in records))
    assert run("audit export.jsonl faulty.jsonl").stdout.startswith(
        "faulty.jsonl, line 11: no entity -> CITY"
    )
    Path("brat").mkdir()
    for n in range(9):
        Path(f"brat/{n}.txt").write_text("Hello.\nWe saw \x1bLima.")
        Path(f"brat/{n}.ann").write_text("T1\tCITY 15 19\tLima\n" * (n != 4))
    first, second = run("audit brat").stdout.splitlines()
    assert first.startswith(f"{Path('brat/4.txt')}, line 2: no entity -> CITY")
    assert second == "    Hello. We saw [[Lima]] ."
