"""Token files as corpora, spreadsheets and other programs have them."""

import io
import json
from pathlib import Path

import pytest
from commands import run

import margent

# The commands show their warnings, which here must not be errors.
pytestmark = pytest.mark.filterwarnings("always::UserWarning")
PLAIN = "Trams\tO\nreach\tO\nOld\tB-LOC\nTown\tI-LOC\n\nOld\tB-LOC\nTown\tI-LOC\nwaits\tO\n\n" * 3
X = [[("Trams",), ("reach",), ("Old",), ("Town",)], [("Old",), (",",)]]
Y = [["O", "O", "B-LOC", "I-LOC"], ["B-LOC", "O"]]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("train - -o model", PLAIN)


def read(text, name="file", **options):
    Path(name).write_bytes(text.encode())
    return margent.read_conll(name, **options)


def scores(line, text=None):
    return json.loads(run(f"{line} --json", text).stdout)


@pytest.mark.parametrize("space", ["\u3000", "\xa0"])
def test_a_wide_space_is_a_token(space):
    output = run("tag model", f"{space}\nTrams\n{space}\n \t\nreach\n").stdout
    assert [line.split("\t")[0] for line in output.split("\n")] == [
        space,
        "Trams",
        space,
        "",
        "reach",
        "",
    ]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("a\t\tcap\tO\nb\tV\t\tO\n", [("a", "", "cap"), ("b", "V", "")]),
        ("a\t\tO\t\t\nb\tV\tO\t\t\n", [("a", ""), ("b", "V")]),
        ("a\tN\tO\nb\t\tO\n", [("a", "N"), ("b", "")]),
        ("\tN\tO\nb\tV\tO\n", [("", "N"), ("b", "V")]),
        ("a\t\t\tN\tO\nlonger\tV\t\tO\n", [("a", "N"), ("longer", "V")]),
        ("a\t\tO\nb\t\tO\n", [("a",), ("b",)]),
        ("a\t\tO\nlonger\tO\n", [("a",), ("longer",)]),
        ("longer\tO\na\t\tO\n", [("longer",), ("a",)]),
        ("\ta\tO\n\tb\tO\n", [("a",), ("b",)]),
    ],
)
def test_empty_cells_and_runs_of_tabs(text, tokens):
    assert read(text) == ([tokens], [["O", "O"]])


def test_a_column_that_is_seldom_filled_keeps_its_place():
    X, _ = read("a\t\tO\n\n" * 40_000 + "b\tV\tO\n")
    assert (X[0], X[-1]) == ([("a", "")], [("b", "V")])
    assert read("a\tN\tO\n\n" * 40_000 + "b\t\tO\n")[0][-1] == [("b", "")]
    assert read("a\t\tO\n", label=2)[0] == [[("a", "")]]
    run("train - -o m", "a\t\tA\na\tV\tB\n\na\tV\tB\na\t\tA\n\n" * 3)
    assert run("tag model", "Old\t\tO\n").stdout.startswith("Old\tO\t")
    assert run("tag m", "a\t\tA\n").stdout == "a\t\tA\tA\n"
    assert run("tag m", "a\tV\na\t\n").stdout == "a\tV\tB\na\t\tA\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\t\tx\tO\nb\tO\n", "line 2: expected"),
        ("a\t\t\tN\tO\nlonger\tV\tO\nb\t\tO\n", "line 3: expected 3"),
        ("a\tN\tO\nb\tV\t\n", "line 2: the label's cell is empty"),
        ("a\tO\nb\tO\tnote\n", "line 2: .*--columns and --label"),
        ("a|O b|B-X\nc|O d|O\n", "line 1: .* a sentence on each line"),
        ("a b c\tO O B-X\n", "each row has a sentence and all its tags"),
        ("Old\tB-X\tann\nwaits\tO\t-\n", "column 2 has no entity tags, and column 1 has them"),
        ("The/DT 1/2/CD\nGo/VB\n", "a sentence on each line"),
        ('{"q": "a b"}\n{"q": "c d"}\n', "expected tokens; it has raw text"),
    ],
)
def test_a_message_names_the_cause(text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_with_both_options_a_row_needs_only_its_columns():
    text = "Old\tB-LOC\tsure\n" + PLAIN.replace("waits\tO", "waits\tO\t\tchecked twice")
    run("train - -o m --columns 0 --label 1", text)
    assert (
        scores("eval m", text)["f1"]
        == scores("eval m", "Trams\tO\t1\t2\nOld\tB-LOC\t1\t2\n")["recall"]
        == 1
    )
    assert "waits\tO\t\tchecked twice\tO\n" in run("tag m", text).stdout
    assert "line 2" in run("train - -o m --columns 0 --label 1", "a\tO\nb\n", status=1).stderr
    errors = run("eval m", "a O\nb O\nNew York O\n", status=1).stderr
    assert "line 3 has 3 columns where most have 2, so 'York' is out of place" in errors
    assert scores("eval m", "a O\nb O\nOld B-LOC unsure\n")["gold"] == 1


@pytest.mark.parametrize("gap", " \t")
def test_comments_pass_through_and_a_hash_may_be_a_token(gap):
    tokens = "# x y O\nPier x y B\n\n{}#tag x y O\n# = y O\n".replace(" ", gap)
    text = "#made by hand\n\n# id = 1\n" + tokens.format("# text = a b\n# note\n")
    X, y = read(text)
    assert ([[t[0] for t in x] for x in X], y) == (
        [["#", "Pier"], ["#tag", "#"]],
        [["O", "B"], ["O", "O"]],
    )
    run("train file -o m")
    output = run("tag m file").stdout
    assert [
        a for a, b in zip(text.split("\n"), output.split("\n"), strict=True) if a == b and a
    ] == [*["#made by hand", "# id = 1", "# text = a b", "# note"]]


def test_docstart_gains_a_column_with_the_rest():
    assert run("tag model", "-DOCSTART- O\n\nTrams O\n").stdout == "-DOCSTART- O O\n\nTrams O O\n"
    assert run("tag model", "-DOCSTART-\n\nTrams\n").stdout == "-DOCSTART-\tO\n\nTrams\tO\n"


def test_words_are_not_taken_for_the_labels():
    text = "".join(f"{'OB'[n % 2]}\tw{n}\n" for n in range(30))
    with pytest.raises(ValueError, match=r"30 labels in 30 tokens.*--label"):
        read(text)
    assert read(text, label=0)[0][0][1] == ("w1",)
    assert read(text, label=1)[1][0][1] == "w1"


@pytest.mark.parametrize(
    "form",
    [
        "{t} {w} {y}",
        "{u}\t{w}\t{y}",
        "{n} {t} {w} {y}",
        "{w} {t} {y}",
        '"{w}"\t"{y}"',
        '"{w}" "{y}"',
    ],
)
def test_numbers_of_tokens_and_quotes_are_not_inputs(form):
    text = "\n".join(
        "".join(
            form.format(n=n, t=t, u=4 * n + t, w=w, y=y) + "\n"
            for t, ((w,), y) in enumerate(zip(*pair, strict=True), 1)
        )
        for n, pair in enumerate(zip(X, Y, strict=True))
    )
    assert read(text) == (X, Y)


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Form\t_\tB-X\nis\t_\tO\n", [("Form", "_"), ("is", "_")]),
        ("a VB;1;SG B-X\nb NN;2;PL O\n", [("a", "VB;1;SG"), ("b", "NN;2;PL")]),
        ("# id 5f2a\tdomain=en\na _ _ B-X\nb _ _ O\n", [("a", "_", "_"), ("b", "_", "_")]),
        ("# 17\na B-X\nb O\n", [("a",), ("b",)]),
        ("word\ttag\n# id = 1\na\tB-X\nb\tO\n", [("a",), ("b",)]),
    ],
)
def test_what_only_looks_like_a_header_a_separator_or_a_token(text, tokens):
    assert read(text) == ([tokens], [["B-X", "O"]])


def test_a_template_counts_every_column():
    Path("template").write_text("U:%x[0,1]\n")
    run("train - -o m --template template", "1 a X\n2 b Y\n3 c X\n")
    assert set(margent.load("m").feature_names_) == {"U:a", "U:b", "U:c"}


def test_a_spreadsheet_s_quotes_in_a_file_of_tabs():
    assert read('a\tO\n""""\tB\n","\tO\n"\tB\n"q"\tO\n')[0] == [
        [("a",), ('"',), (",",), ('"',), ('"q"',)]
    ]


@pytest.mark.parametrize("inner", ["B-LOC", "O"])
def test_one_layer_of_entities_is_no_input_for_another(inner):
    text = f"Old\tA\tB-LOC\t{inner}\t\nTown\tN\tI-LOC\tO\t\nwaits\tV\tO\tO\t\n"
    with pytest.raises(ValueError, match=r"column 2.*--label"):
        read(text)
    assert "--label" in run("train file -o m", status=1).stderr
    assert read(text, label=2) == (
        [[("Old", "A"), ("Town", "N"), ("waits", "V")]],
        [[*Y[0][2:], "O"]],
    )
    assert read(text, label=2, columns=[0, 3])[0][0][0] == ("Old", inner)
    assert read("Old B-NP B-LOC\nwaits B-VP O\n")[0] == [[("Old", "B-NP"), ("waits", "B-VP")]]


def test_a_single_label_is_refused_in_training_alone():
    Path("one").write_text("a O\nb O\n")
    for line in ("train one -o m", "tune one -o m", "audit one"):
        assert "every label in column 1 is 'O'" in run(line, status=1).stderr
    run("train one - -o m --dev one", "c B-X\n")
    assert scores("eval m one")["accuracy"] == 1


def test_a_hash_starts_a_comment_where_the_tokens_are_numbered():
    text = "#\tsource\t[2001-01-01]\t\n1\tOld\tB-LOC\tO\n2\t#\tO\tO\n\n" * 2
    assert read(text, columns=[1], label=2) == ([[("Old",), ("#",)]] * 2, [["B-LOC", "O"]] * 2)
    run("train file -o m --columns 1 --label 2")
    assert run("tag m file").stdout.startswith("#\tsource\t[2001-01-01]\t\n1\tOld\tB-LOC\tO\tB-")


def test_label_studio_s_columns_may_have_spaces_in_a_label():
    text = "-DOCSTART- -X- O\nOld -X- _ B-Old town\nTown -X- _ I-Old town\nwaits -X- _ O\n\n"
    assert read(text)[1] == [["B-Old town", "I-Old town", "O"]]
    run("train file -o m --l2 0.01")
    assert scores("eval", run("tag m file").stdout)["types"]["Old town"]["f1"] == 1
    run("train - -o m", text.replace("Old town", "Town"))
    assert set(scores("eval", run("tag m file").stdout)["types"]) == {"Old town", "Town"}


def test_a_label_s_escapes_are_shown_as_text():
    text = "a\tX\x1b[31m\nb\tY\x9b\n"
    results = [run("train - -o m", text), run("eval m", text), run("eval m --json", text)]
    results.append(run("segment - -k 1", "a\x1b]0;b\n1\n2\n1\n"))
    assert "X\\x1b[31m" in results[1].stdout
    shown = (
        b"".join(x.stderr_bytes for x in results)
        + results[1].stdout_bytes
        + results[2].stdout_bytes
    )
    assert not set(shown.decode()) & set("\x1b\x9b")


def test_eval_never_scores_the_wrong_column():
    first = "".join(f"{y}\t{w}\n" for w, y in map(str.split, PLAIN.split("\n")[:4]))
    layers = (
        PLAIN.replace("LOC\n", "LOC\tO\n")
        .replace("\tO\n", "\tO\tO\n")
        .replace("LOC\tO\tO", "LOC\tO")
    )
    for text, column, options in [(first, 0, ""), (layers, 1, "--columns 0")]:
        run(f"train - -o m --label {column} {options}", text)
        tagged = run("tag m", text).stdout
        assert "margent eval MODEL FILE" in run("eval", tagged, status=1).stderr
        assert scores(f"eval --label {column}", tagged)["f1"] == 1
    assert scores("eval", "Old B-LOC\tB-LOC\nwaits O\tO\n")["f1"] == 1


@pytest.mark.parametrize("spelt", ["{}-LOC", "LOC-{}", "{}_LOC", "LOC_{}"])
def test_other_spellings_of_tags(spelt):
    B, M, E, S = map(spelt.format, "BMES")
    text = f"a {B} {B}\nb {M} {M}\nc {E} {M}\nd O O\ne {S} {S}\nf {S} O\n"
    assert scores("eval", text)["f1"] == 2 * 2 / 5
    assert scores("eval --scheme IOBES", text)["f1"] == 2 * 1 / 4
    X, y = read(text, columns=[0], label=1)
    tagger = margent.ChainTagger(features="text", constraints="bioes", l2=0.1).fit(X, y)
    assert [s[:3] for s in tagger.predict_spans(X)[0]] == [
        ("LOC", 0, 3),
        ("LOC", 4, 5),
        ("LOC", 5, 6),
    ]
    with pytest.warns(UserWarning, match="1 I- tag"):
        tagger = margent.ChainTagger(features="text", constraints="bio").fit(
            [["a"]], [[spelt.format("I")]]
        )
    assert tagger.classes_.tolist() == [B]


def test_bare_bmes_are_tags_only_when_that_is_said():
    text = "a B\nb M\nc E\nd S\ne S\n\n" * 4
    X, y = read(text)
    for options, runs in [("", [0, 1, 2, 3]), ("--constraints bioes", [0, 3, 4])]:
        result = run(f"tune file -o m --dev file --betas 1 --l2s 1 {options}")
        assert [span.start for span in margent.load("m").predict_spans(X)[0]] == runs
        assert ("f1" in scores("eval m file")) == ("entity_f1" in result.stdout) == bool(options)
    tagged = run("tag m file").stdout
    assert "--scheme bmes" in run("eval", tagged).stderr
    assert scores("eval --scheme bmes", tagged)["gold"] == 12
    with pytest.raises(ValueError, match="name the scheme"):
        margent.metrics.entity_f1(y, y)


@pytest.mark.parametrize("stray", ["0", "-", "I-"])
def test_a_stray_label_is_named_and_counts_against_the_model(stray):
    text = PLAIN.replace("reach\tO", f"reach\t{stray}", 1)
    for line, given in [("eval model", text), ("eval", run("tag model", text).stdout)]:
        result = run(f"{line} --json", given)
        # As for conlleval, I- is the tag of an entity whose type is empty.
        assert (f"line 2: {stray!r} is not a tag" in result.stderr) == (stray != "I-")
        report = json.loads(result.stdout)
        assert (report["precision"], report["gold"] - report["correct"]) == (1, 1)
    assert "not scored: standard input, line 2: 'PER'" in run("eval", "a B-X B-X\nb PER O\n").stderr


def conllu(*words):
    return (
        "".join(
            f"{n}\t{w}\t_\t{u}\t{x}\t{f}\t_\t_\t_\t{m}\n"
            for n, (w, u, x, f, m) in enumerate(words, 1)
        )
        + "\n"
    )


TREEBANK = conllu(
    ("Old", "ADJ", "JJ", "_", "ne=B-LOC|Gloss=x"), ("waits", "VERB", "_", "Tense=Pres", "ne=O")
)


def test_other_labels_never_replace_upos():
    assert run("tag model", TREEBANK).stdout == TREEBANK.replace("=x", "=x|Label=B-LOC").replace(
        "=O", "=O|Label=O"
    )
    run("train - -o m", "Old\tNOUN\nwaits\tVERB\n")
    assert run("tag m", TREEBANK).stdout == TREEBANK.replace("ADJ", "NOUN")
    assert read(TREEBANK, label="XPOS")[1] == [["JJ", None]]
    assert read(TREEBANK, label="FEATS")[1] == [["_", "Tense=Pres"]]


def test_one_key_of_a_field():
    assert read(TREEBANK, columns=["FORM", "feats:Tense"], label="MISC:ne") == (
        [[("Old", "_"), ("waits", "Pres")]],
        [["B-LOC", "O"]],
    )
    run("train file -o m --label MISC:ne")
    assert scores("eval m file")["f1"] == 1
    assert run("tag m", TREEBANK.replace("ne=O", "_").replace("B-LOC", "O")).stdout == TREEBANK
    assert "--label MISC:ne" in run("train file -o m --label MISC").stderr
    assert (
        "no word has a label under MISC:NE"
        in run("train file -o m --label MISC:NE", status=1).stderr
    )


def test_conllu_plus_names_its_fields():
    text = "# global.columns = ID UPOS FORM MY:NE\n# text = Old\n"
    text += "1-2\t_\tx\t_\n1\tADJ\tOld\tB-X\n2\tX\t#\t*\n\n"
    assert read(text) == ([[("Old",), ("#",)]], [["ADJ", "X"]])
    run("train file -o m --label my:ne")
    other = "# global.columns = FORM MY:NE\nOld\t_\n#\t_\n\n"
    assert run("tag m", other).stdout == other.replace("_", "B-X", 1).replace("_", "*")
    run("train - -o m", TREEBANK)
    assert run("tag m", text).stdout.splitlines()[3] == "1\tADJ\tOld\tB-X"


CSV = "Sentence #,Word,Tag\nSentence: 1,Trams,O\n,reach,O\n,Old,B-LOC\n,Town,I-LOC\n"
CSV += 'Sentence: 2,Old,B-LOC\n,",",O\n'
SAVED = {
    "clean": CSV,
    "Windows": "\ufeff" + CSV.replace("\n", "\r\n"),
    "semicolons": "sep=;\n" + CSV.replace(",", ";").replace('";"', ","),
    "a title and empty rows": "My corpus,,\n\n" + CSV.replace(",Old,B-LOC\n", ",Old,B-LOC\n,,\n"),
    "trailing commas": CSV.replace("\n", ",\n"),
    "filled down": CSV.replace("\n,", "\nSentence: 1,", 3).replace("\n,", "\nSentence: 2,"),
    "pandas": ",label,token,sentence_id\n0,O,Trams,7\n1,O,reach,7\n2,B-LOC,Old,7\n3,I-LOC,Town,7\n"
    '4,B-LOC,Old,8\n5,O,",",8\n',
    "gaps": 'token,label\nTrams,O\nreach,O\nOld,B-LOC\nTown,I-LOC\n,\nOld,B-LOC\n",",O\n',
}


@pytest.mark.parametrize("form", SAVED)
def test_tokens_in_csv(form):
    assert read(SAVED[form], "t.CSV") == (X, Y)
    run("train t.CSV -o m --l2 0.01")
    Path("tagged.csv").write_bytes(run("tag m t.CSV").stdout_bytes)
    assert margent.read_conll(
        "tagged.csv", label="predicted", columns=[margent.load("m")._layout["columns"][0]]
    ) == (X, Y)
    assert scores("eval tagged.csv")["f1"] == scores("eval m t.CSV")["f1"] == 1
    assert scores("eval model t.CSV")["tokens"] == 6


def test_more_of_csv():
    assert read(CSV.replace(",", "\t").replace('"\t"', ","), format="csv") == (X, Y)
    assert read("a,b O\n, O\n", "old.csv")[0] == [[("a,b",), (",",)]]
    long = read("sent,word,tag\n" + "".join(f"{n // 7},w,O\n" for n in range(35_000)), "t.csv")[0]
    assert list(map(len, long)) == [7] * 5000
    for text, message in [
        ("x,y,tag\n1,2.5,a\n", "a recording"),
        ("Old,A\nTown,N\n", "cannot tell whether 'Old,A' is a header"),
        (CSV + "3,a\n", "line 8: expected 3 cell"),
    ]:
        with pytest.raises(ValueError, match=message):
            read(text, "t.csv")
    read("word,tag\na,=1+1\nb,-\n", "t.csv")
    run("train t.csv -o m")
    output = run("tag m t.csv").stdout
    assert output == "word,tag,predicted\na,=1+1,'=1+1\nb,-,-\n"
    assert scores("eval --format csv", output)["accuracy"] == 1


def test_json_lines_of_tokens():
    records = [
        {
            "id": "1",
            "ner_tags": y,
            "tokens": [w for (w,) in x],
            "pos": [*range(len(y))],
            "spans": ["a"],
        }
        for x, y in zip([[], *X], [[], *Y], strict=True)
    ]
    text = "".join(json.dumps(record) + "\n" for record in records)
    assert read(text) == read(json.dumps(records, indent=1), "a.json") == (X, Y)
    with pytest.warns(UserWarning, match="'pos' are numbers"):
        assert read(text, label="pos")[1][1] == ["0", "1"]
    run("train file -o m --l2 0.01")
    output = run("tag m file").stdout
    assert [*map(json.loads, output.splitlines())] == [
        r | {"predicted": r["ner_tags"]} for r in records
    ]
    assert scores("eval", output)["f1"] == scores("eval m a.json")["f1"] == 1
    assert (
        json.loads(run("tag model", '{"tokens": ["Old", "Town"]}').stdout)["predicted"] == Y[0][2:]
    )
    with pytest.raises(ValueError, match="line 4: expected 'ner_tags' to be a list with"):
        read(text + '{"tokens": ["a", "b"], "ner_tags": ["O"]}')


def test_integer_tags_take_names_which_the_model_keeps():
    names = ["O", "B-LOC", "I-LOC"]
    text = "".join(
        json.dumps({"tokens": [w for (w,) in x], "ner_tags": [*map(names.index, y)]}) + "\n"
        for x, y in zip(X, Y, strict=True)
    )
    assert read(text, tag_names=names) == (X, Y)
    assert "Warning" not in run("train file -o m --l2 0.01 --tag-names O,B-LOC,I-LOC").stderr
    assert scores("eval m file")["types"]["LOC"]["correct"] == 2
    assert scores("eval --tag-names O,B-LOC,I-LOC", run("tag m file").stdout)["f1"] == 1
    with pytest.raises(ValueError, match="line 1: the tag 2 has no name among the 2"):
        read(text, tag_names=names[:2])


def test_a_bad_first_record_does_not_choose_the_labels():
    good = '{"tokens": ["a", "b"], "pos": ["X", "Y"], "ner_tags": ["O", "B-X"]}\n'
    bad = good.replace('"O", ', "")
    with pytest.raises(ValueError, match=r"line 1: expected 'ner_tags'.*2 tokens; got 1 entries"):
        read(bad + good)
    with pytest.warns(UserWarning, match="left out 1 of 31 records. The first: file, line 1"):
        assert read(bad + good * 30)[1] == [["O", "B-X"]] * 30


def test_any_b_line_without_a_macro_turns_on_transitions():
    data = margent.read_conll(io.StringIO(PLAIN))
    for line in ("B", "B00:bias", "B # pairs of labels", "b:name"):
        tagger = margent.ChainTagger(features=margent.Template(f"U:%x[0,0]\n{line}")).fit(*data)
        assert tagger.transitions_.any()
    with pytest.raises(ValueError, match="starts with U, B"):
        margent.Template("basic.tpl")
    Path("template").write_text("U:%x[0,0]\n\nU1:%x[-1,2]\n")
    errors = run("train - -o m --template template", PLAIN, status=1).stderr
    assert "template line 3: 'U1:%x[-1,2]' reads column 2" in errors
