"""The files of annotation tools, in Python and on the command line."""

import gzip
import html.parser
import io
import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from commands import TRAIN, run

import margent
from margent import read_spans

TEXTS = ["Zoë flew to New York.", "No one\nleft Lima", "<b>&\u2028nothing"]
SPANS = [[(0, 3, "PER"), (12, 20, "CITY")], [(12, 16, "CITY")], []]


def lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def each(make):
    return [make(text, spans) for text, spans in zip(TEXTS, SPANS, strict=True)]


def prodigy(text, spans, answer="accept"):
    entries = [{"start": a, "end": b, "label": x, "token_start": 0} for a, b, x in spans]
    record = {"text": text, "tokens": [{"text": text}], "answer": answer}
    return record | ({"spans": entries} if spans else {})


def values(text, spans):
    return [{"start": a, "end": b, "text": text[a:b], "labels": [x]} for a, b, x in spans]


def task(text, spans, cancelled=False):
    result = [{"type": "labels", "to_name": "text", "value": v} for v in values(text, spans)]
    result.append({"type": "choices", "to_name": "text", "value": {"choices": ["good"]}})
    annotations = [{"result": result, "was_cancelled": cancelled}, {"was_cancelled": True}]
    return {"id": 1, "data": {"body": text, "n": 1}, "annotations": annotations, "predictions": []}


TASKS = [*each(task), task("Skipped", [], True), {"data": {"text": "New"}, "annotations": []}]
EXPORTS = {
    "Prodigy": lines(
        [prodigy("No", [(0, 2, "X")], "reject"), *each(prodigy), prodigy("", [], "ignore")]
    ),
    "doccano": lines(
        each(lambda text, spans: {"id": 1, "text": text, "label": spans, "Comments": []})
    ),
    "floats": lines(each(lambda t, s: {"text": t, "label": [(a / 1, b / 1, x) for a, b, x in s]})),
    "older doccano": lines(each(lambda text, spans: {"data": text, "labels": spans})),
    "doccano with relations": lines(
        each(
            lambda text, spans: {
                "text": text,
                "entities": [{"start_offset": a, "end_offset": b, "label": x} for a, b, x in spans],
                "relations": [],
            }
        )
    ),
    "Label Studio": json.dumps(TASKS),
    "Label Studio, indented": json.dumps(TASKS, indent=2),
    "Label Studio, short": json.dumps(each(lambda t, s: {"text": t, "label": values(t, s)})),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data.jsonl").write_text(EXPORTS["Prodigy"] * 3, encoding="utf-8")


def brat(documents, ending="\n"):
    Path("brat/more").mkdir(parents=True, exist_ok=True)
    for name, (text, notes) in documents.items():
        Path(f"brat/{name}.txt").write_bytes(text.replace("\n", ending).encode())
        if notes is not None:
            Path(f"brat/{name}.ann").write_bytes(notes.replace("\n", ending).encode())
    return "brat"


BRAT = {
    "a": (
        TEXTS[0],
        "T1\tPER 0 3\tZoë\nR1\tIn Arg1:T1 Arg2:T2\t\nT2\tCITY 12 20\tNew York\n#1\tNote T1\tx\n",
    ),
    "b": (TEXTS[1], "T1\tCITY 12 16\tLima\n\n*\tEquiv T1 T1\n"),
    "c": ("Never opened", None),
    "more/d": (TEXTS[2], ""),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_as_any_system_saves_it(name):
    text = EXPORTS[name]
    windows = "\n" + text.replace("\n", "\r\n\r\n")
    forms = [text.encode(), windows.encode("utf-8-sig"), text.encode("utf-16")]
    for content in [*forms, gzip.compress(text.rstrip().encode())]:
        Path("export.JSON").write_bytes(content)
        assert read_spans("export.JSON") == read_spans(io.BytesIO(content)) == (TEXTS, SPANS)
    assert "Read 3 texts with 3 spans" in run("train - -o m", text).stderr


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_brat_folder(ending):
    assert read_spans(brat(BRAT, ending)) == (TEXTS, SPANS)
    assert "left out 1 that" in run("train brat -o m").stderr
    assert json.loads(run("eval m brat --json").stdout)["f1"] == 1
    assert len(run("tag m brat").stdout.splitlines()) == 4


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_brat_offsets_that_count_crlf_as_two(ending):
    [text], [[(start, stop, _)]] = read_spans(brat({"a": ("a\nLima", "T1\tX 3 7\tLima")}, ending))
    assert text[start:stop] == "Lima"


def test_a_quote_may_run_over_a_line_break():
    notes = "T1\tX 0 7\tNew\nAge\nT2\tY 8 9\tb\n"
    assert read_spans(brat({"a": ("New\nAge b", notes)}))[1] == [[(0, 7, "X"), (8, 9, "Y")]]


def test_a_discontinuous_span_is_learnt_in_pieces_and_scored_as_one():
    notes = "T1\tA 0 3;9 13\tmix well\nT2\tB 4 8\tsalt\nT3\tC 14 17;18 22\tNew York\n"
    with pytest.warns(
        UserWarning, match=r"1 span\(s\) are discontinuous.*a.ann, line 1, 'mix well'"
    ):
        texts, spans = read_spans(brat({"a": ("mix salt well New York", notes)}))
    assert spans == [[(0, 13, "A"), (4, 8, "B"), (14, 22, "C")]]
    tagger = margent.SpanTagger().fit(texts, pickle.loads(pickle.dumps(spans)))
    assert [s[:3] for s in tagger.predict(texts)[0]] == [
        ("A", 0, 3),
        ("B", 4, 8),
        ("A", 9, 13),
        ("C", 14, 22),
    ]
    assert tagger.score(texts, spans) == 2 * 2 / (3 + 4)


def test_label_studio_prefers_the_ground_truth_and_then_the_last():
    first, last = (task("ab", [(0, 2, x)])["annotations"][0] for x in "XY")
    for truth, label in [(True, "X"), (False, "Y")]:
        record = {
            "data": {"text": "ab", "by": "me"},
            "annotations": [first | {"ground_truth": truth}, last],
        }
        assert read_spans(io.StringIO(json.dumps(record, indent=1)))[1] == [[(0, 2, label)]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            '{"text": "a", "label": []}\n\n{"text": "ab", "label": [[1, 3, "X"]]}',
            "line 3: .*out of range.*'ab'",
        ),
        ('[{"text": "a"}, {"text": "a", "label": [[0, 1]]}]', "record 2: expected each span"),
        ('{"text": "a", "label": ["positive"]}', "line 1: expected each span"),
        ('{"text": "a", "label": 1}', "expected a list of spans"),
        ('{"text": "a"}\n{"text": "a', "line 2: not valid JSON"),
        ('"{""text"": ""a""}"', "spreadsheet"),
        ('{"sentence": "a"}', r"got the keys \['sentence'\]"),
        ('{"data": {"a": "x", "b": "y"}}', "cannot tell which of"),
        ('{"text": "a", "answer": "reject"}', "all 1 were rejected"),
        ("[" * 100_000, "nests too deeply"),
        ("[]", "no annotated texts"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_export(content, message):
    Path("bad.jsonl").write_text(content)
    with pytest.raises(ValueError, match=f"bad.jsonl.*{message}"):
        read_spans("bad.jsonl")
    assert "bad.jsonl" in run("train bad.jsonl -o m", status=1).stderr


def test_a_bad_folder():
    for notes, message in [
        ("T1\tX 0\ta", "line 1: expected an annotation"),
        ("T1\tX 0 9\ta", "range"),
    ]:
        with pytest.raises(ValueError, match=f"a.ann.*{message}"):
            read_spans(brat({"a": ("a", notes)}))
    Path("brat/a.txt").rename("brat/b.txt")
    with pytest.raises(ValueError, match=r"no a\.txt beside it"):
        read_spans("brat")


def test_a_document_past_the_limit(monkeypatch):
    for module in ("detect", "json_records", "texts.brat"):
        monkeypatch.setattr(f"margent._formats.{module}.MAX_DOCUMENT", 20)
    Path("big.json").write_text(EXPORTS["Label Studio"])
    for source in ("big.json", io.StringIO(EXPORTS["Label Studio, indented"]), brat(BRAT)):
        with pytest.raises(ValueError, match="longer than 20 characters"):
            read_spans(source)


def test_the_commands_need_no_options():
    assert "FB1: 100.00" in run("train data.jsonl -o m --dev data.jsonl").stdout
    tagger = margent.load("m")
    assert tagger.objective_ == margent.SpanTagger().fit(*read_spans("data.jsonl")).objective_
    assert run("eval m data.jsonl").stdout.startswith("processed 9 texts with 9 spans; found: 9")
    texts = [TEXTS[0], "", '{"left" Lima', TEXTS[2]]
    output = run("tag m", "\r\n".join(texts)).stdout
    expected = [[(s.start, s.stop, s.label) for s in own] for own in tagger.predict(texts)]
    assert read_spans(io.StringIO(output)) == (texts, expected)
    assert json.loads(output.splitlines()[0])["spans"][1]["text"] == "New York"
    assert len(run("tag m data.jsonl").stdout.splitlines()) == 15
    assert json.loads(run("eval m data.jsonl --json --threshold 1").stdout)["found"] == 0
    assert "S-PER" in run("inspect m").stdout
    run("train data.jsonl -o warm --warm-start m --tol 0.5")
    assert margent.load("warm").n_iter_ == 1


@pytest.mark.parametrize("held_out", ["--dev data.jsonl", "--folds 2"])
def test_tune(held_out):
    output = run(f"tune data.jsonl -o m --betas 1,3 --l2s 1 {held_out}").stdout
    assert "span_f1" in output
    run(f"train data.jsonl -o same {output.splitlines()[-1].removeprefix('best:')}")
    assert margent.load("m").objective_ == margent.load("same").objective_


def test_lists_of_terms():
    Path("cities.txt").write_text("Lima\r\n\r\nNew York\r\n")
    Path("tokens").write_text(TRAIN)
    terms = margent.Terms({"cities": ["Lima", "New York"]})
    for line, features in [
        ("data.jsonl", ["auto"]),
        ("tokens --characters", ["text", "characters"]),
    ]:
        run(f"train {line} -o m --terms cities.txt")
        assert margent.load("m").features == [*features, terms]


def test_what_does_not_go_together():
    Path("tokens").write_text(TRAIN)
    run("train data.jsonl -o m")
    run("train tokens -o chain")
    for line, status, message in [
        ("train data.jsonl -o x --label 1", 2, "--label has no effect"),
        ("train data.jsonl tokens -o x", 1, "tokens, line 1: not valid JSON"),
        ("train data.jsonl -o x --warm-start chain", 1, "another such model"),
        ("tag m tokens --nbest 2", 2, "--nbest has no effect"),
        ("tag chain tokens --html", 2, "--html has no effect"),
        ("eval chain data.jsonl", 1, "it has raw text"),
    ]:
        assert message in run(line, status=status).stderr
    with pytest.raises(ValueError, match="read_spans"):
        margent.read_conll("data.jsonl")


class Reader(html.parser.HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.text += {"mark": "[", "small": ":"}.get(tag, "")

    def handle_endtag(self, tag):
        self.text += "]" * (tag == "mark")

    def handle_data(self, data):
        self.text += data


def test_a_page_shows_the_text_as_text():
    text = "<script>a</script> &amp; b c"
    page = margent.highlight([text], [[(0, 18, "<i>"), (8, 9, 2), (25, 27, "X"), (26, 28, "Y")]])
    shown = Reader(page._repr_html_())
    assert shown.text.strip() == "[<script>[a:2]</script>:<i>] &amp; [b[ :Y]:X]c"
    assert shown.tags == {"div", "p", "mark", "small"}
    run("train data.jsonl -o m")
    output = run("tag m --html", TEXTS[0]).stdout
    assert output.startswith("<!DOCTYPE html>")
    assert "[Zoë:PER] flew to [New York:CITY]." in Reader(output).text


@pytest.mark.slow
def test_tag_answers_a_pipe_at_once_and_never_imports_scikit_learn():
    run("train data.jsonl -o m")
    script = "import sys; sys.modules['sklearn'] = None; import margent.__main__"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script, "tag", "m"], **pipes) as process:
        print("left Lima", file=process.stdin, flush=True)
        assert json.loads(process.stdout.readline())["spans"][0]["text"] == "Lima"
    assert process.returncode == 0


def test_eval_scores_another_tools_spans_and_lists_the_errors():
    texts = ["We flew to Lima.", "New York is far.", "Oslo\x1b and Rome", "Nothing"]
    true = [[[11, 15, "CITY"]], [[0, 8, "CITY"]], [[0, 4, "CITY"]], []]
    found = [[[11, 15, "PER"]], [[4, 8, "CITY"]], [[10, 14, "CITY"]]]
    records = [{"text": x, "label": y} for x, y in zip(texts, true, strict=True)]
    Path("true.jsonl").write_text(lines(records), encoding="utf-8")
    theirs = [{"text": x, "entities": y} for x, y in zip(texts, found, strict=False)][::-1]
    Path("found.jsonl").write_text(lines(theirs), encoding="utf-8")
    assert (
        "lacks the text 'Nothing'"
        in run("eval --predicted found.jsonl true.jsonl", status=1).stderr
    )
    Path("found.jsonl").write_text(
        lines([*theirs, {"text": "Nothing", "entities": []}]), encoding="utf-8"
    )
    assert run("eval --predicted found.jsonl true.jsonl --errors").stdout.endswith("""
missed: 1
true.jsonl, line 3: CITY -> no entity
    [[Oslo]] and Rome

spurious: 1
true.jsonl, line 3: no entity -> CITY
    Oslo and [[Rome]]

wrong label: 1
true.jsonl, line 1: CITY -> PER
    We flew to [[Lima]] .

wrong boundary: 1
true.jsonl, line 2: CITY -> CITY "York"
    [[New York]] is far.
""")
    run("train true.jsonl -o m")
    Path("ours.jsonl").write_text(run("tag m found.jsonl").stdout, encoding="utf-8")
    report = json.loads(run("eval m found.jsonl --errors --json").stdout)
    assert report == json.loads(
        run("eval --predicted ours.jsonl found.jsonl --errors --json").stdout
    )
    assert len(report["errors"]) == 4


def test_a_blank_text_may_be_an_unknown_stretch():
    tagger = margent.SpanTagger().fit(["a b", " ", "c"], [[(0, 1, "X")], [(0, 1, None)], []])
    assert [span[:3] for span in tagger.predict(["a"])[0]] == [("X", 0, 1)]
