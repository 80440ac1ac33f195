"""Each annotation tool's export gives what its annotators meant, or an error that says why not."""

import io
import json
import random
import warnings
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from commands import run
from tool_forms import as_csv, doccano, json_lines, label_studio, label_studio_min, prodigy, regions

import margent

TEXT, OTHER = "A tram left Graz at noon.", "We stayed in Pula."
CITY, HOUR, PULA = (12, 16, "CITY"), (20, 24, "HOUR"), (13, 17, "CITY")
GUESS = {"start": 2, "end": 6, "label": "CITY", "text": "tram", "confidence": 0.4}
TOOLS = {
    "Prodigy": ("export.jsonl", lambda pairs: json_lines(prodigy(*x) for x in pairs)),
    "doccano": ("export.jsonl", lambda pairs: json_lines(doccano(*x) for x in pairs)),
    "Label Studio": ("export.json", lambda pairs: json.dumps([label_studio(*x) for x in pairs])),
    "JSON-MIN": ("export.json", lambda pairs: json.dumps([label_studio_min(*x) for x in pairs])),
    "its CSV": ("export.csv", lambda pairs: as_csv([label_studio_min(*x) for x in pairs])),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(records, **options):
    return margent.read_spans(io.StringIO(json_lines(records)), **options)


def covered(records, **options):
    texts, spans = read(records, **options)
    return [
        text[start:stop] for text, own in zip(texts, spans, strict=True) for start, stop, _ in own
    ]


def export(tool, pairs):
    name, write = TOOLS[tool]
    Path(name).write_bytes(write(pairs).encode())
    return name


def trips(count, seed):
    rng, pairs = random.Random(seed), []
    for n in range(count):
        town = "".join(rng.choices("bdgklmaeiou", k=5)).title()
        start = rng.choice(["We went to ", "\U0001f68c Bus for ", "Mr "])
        spans = [] if start == "Mr " else [(len(start), len(start) + 5, "CITY")]
        task = {"id": f"{seed}-{n}", "meta": {"page": n}, "text": f"{start}{town} at {n} today"}
        # The first model has never seen a DAY, so its guesses are wrong.
        day = [(len(task["text"]) - 5, len(task["text"]), "DAY")] if seed else []
        pairs.append((task, spans + day))
    return pairs


@pytest.mark.slow
@pytest.mark.parametrize("tool", TOOLS)
def test_the_whole_loop_equals_training_on_the_person_s_labels(tool):
    first, pool = trips(3, 0), trips(30, 1)
    run(f"train {export(tool, first)} -o model")
    before = Path(TOOLS[tool][0]).rename(f"first-{TOOLS[tool][0]}")
    Path("pool.jsonl").write_text(json_lines(task for task, _ in pool), encoding="utf-8")
    offered = [*map(json.loads, run("suggest model pool.jsonl --budget 80").stdout.splitlines())]
    truth = {task["id"]: (task, spans) for task, spans in pool}
    assert all(x == truth[x["id"]][0] | {"spans": x["spans"]} for x in offered)
    labelled = [(x, truth[x["id"]][1]) for x in offered]
    guessed = [[(s["start"], s["end"], s["label"]) for s in x["spans"]] for x in offered]
    assert guessed != [spans for _, spans in labelled]

    run(f"train {before} {export(tool, labelled)} -o model")
    texts, spans = zip(*((task["text"], own) for task, own in first + labelled), strict=True)
    direct, model = margent.SpanTagger().fit(texts, spans), margent.load("model")
    assert (model.objective_, model.predict(texts)) == (direct.objective_, direct.predict(texts))
    again = [*map(json.loads, run(f"tag model {TOOLS[tool][0]}").stdout.splitlines())]
    if tool in ("Prodigy", "doccano"):
        assert [x["id"] for x in again] == [x["id"] for x in offered]
    elif tool == "Label Studio":
        assert [x["data"]["id"] for x in again] == [x["id"] for x in offered]
    else:  # These exports put the task's own number in place of the id.
        assert [str(x["meta"]).count("page") for x in again] == [1] * len(offered)


@pytest.mark.parametrize("before", TOOLS)
@pytest.mark.parametrize("after", TOOLS)
def test_a_record_may_go_through_two_tools(before, after):
    name = export(before, [({"text": TEXT}, [CITY]), ({"text": OTHER}, [PULA])])
    run(f"train {name} -o model")
    tasks = [*map(json.loads, run(f"tag model {name}").stdout.splitlines())]
    assert margent.read_spans(export(after, zip(tasks, [[HOUR], []], strict=True)))[1] == [
        [HOUR],
        [],
    ]


def test_a_person_s_key_wins_over_guesses_in_any_file():
    assert read([{"text": TEXT, "spans": [GUESS], "labels": [CITY]}])[1] == [[CITY]]
    assert read([{"text": TEXT, "predictions": [HOUR], "ents": [CITY]}])[1] == [[CITY]]
    relations = {"entities": [{"start_offset": 12, "end_offset": 16, "label": "CITY"}]}
    assert read([{"text": TEXT, "label": [HOUR], "relations": [], **relations}])[1] == [[CITY]]
    assert read([doccano({"text": TEXT, "entities": [HOUR]}, [CITY])])[1] == [[CITY]]


def test_spans_that_the_tool_s_own_key_hides_are_not_lost_in_silence():
    with pytest.raises(ValueError, match=r"no span that a person labelled. If those under 'spans'"):
        read([doccano({"text": TEXT, "spans": [GUESS]}, [])])
    home_made = {"text": TEXT, "label": [CITY], "annotator": "me", "annotation_id": 1}
    assert (
        read([home_made | {"noun_chunks": [(0, 6, "NP")], "Comments": []}] * 2)[1] == [[CITY]] * 2
    )


def test_prodigy_s_passes_over_one_text_are_joined_across_files():
    passes = [prodigy({"text": TEXT}, [CITY]), prodigy({"text": OTHER}, [])]
    more = [prodigy({"text": TEXT}, [HOUR, CITY]), prodigy({"text": OTHER}, [PULA])]
    more.append(prodigy({"text": TEXT}, [(0, 1, "X")]) | {"answer": "reject"})
    assert read(passes + more) == ([TEXT, OTHER], [[CITY, HOUR], [PULA]])
    for name, records in (("a.jsonl", passes), ("b.jsonl", more)):
        Path(name).write_text(json_lines(records))
    assert "Read 2 texts with 3 spans" in run("train a.jsonl b.jsonl -o m").stderr


def test_doccano_s_download_has_a_file_for_each_member():
    tasks = [{"id": 1, "text": TEXT}, {"id": 2, "text": OTHER}]
    with zipfile.ZipFile("download.zip", "w") as archive:
        for name, spans in (("ann", [[CITY], []]), ("bo", [[], [PULA]]), ("cy", [[], []])):
            archive.writestr(f"{name}.jsonl", json_lines(map(doccano, tasks, spans)))
    assert margent.read_spans("download.zip") == ([TEXT, OTHER], [[CITY], [PULA]])
    assert "Read 2 texts with 2 spans" in run("train download.zip -o m").stderr


def test_every_list_of_spans_is_read():
    record = label_studio_min({"text": TEXT}, [CITY], tag="where") | {"when": regions(TEXT, [HOUR])}
    assert read([record])[1] == [[CITY, HOUR]]
    doc = {
        "text": TEXT,
        "ents": [{"start": 12, "end": 16, "label": "CITY"}],
        "sents": [{"start": 0, "end": 25}],
        "tokens": [{"id": 0, "start": 0, "end": 1, "pos": "DET"}],
        "spans": {"sc": [{"start": 20, "end": 24, "label": "HOUR"}]},
    }
    assert read([doc])[1] == [[CITY, HOUR]]


def test_spacy_s_pairs_and_a_data_frame_s_table():
    pairs, right = [[TEXT, {"entities": [CITY]}], [OTHER, {"entities": []}]], [[CITY], []]
    wrapped = {"classes": ["CITY"], "annotations": [*pairs, None]}
    table = pd.DataFrame({"review": [TEXT, OTHER], "entities": right}).to_csv()
    for text in (
        json.dumps(pairs),
        json.dumps(pairs, indent=1),
        json_lines(pairs),
        json.dumps(wrapped),
    ):
        assert margent.read_spans(io.StringIO(text)) == ([TEXT, OTHER], right)
    Path("frame.csv").write_text(table)
    assert margent.read_spans("frame.csv") == ([TEXT, OTHER], right)
    assert "Read 2 texts with 1 spans" in run("train - -o m", table).stderr
    with pytest.raises(ValueError, match="it has raw text"):
        margent.read_conll("frame.csv")


def test_a_text_in_a_table_keeps_the_spaces_and_breaks_that_its_offsets_count():
    Path("t.csv").write_bytes(
        b'id,text,label\r\n1,  a b,"[[4,5,""X""]]"\r\n2,"a\r\nb","[[3,4,""X""]]"'
    )
    assert margent.read_spans("t.csv") == (["  a b", "a\r\nb"], [[(4, 5, "X")], [(3, 4, "X")]])


def test_what_was_never_annotated_is_left_out_and_what_has_no_entity_is_kept():
    tasks = [({"text": TEXT}, [CITY]), ({"text": "Unseen."}, None), ({"text": "None here."}, [])]
    for tool in ("JSON-MIN", "its CSV"):
        assert margent.read_spans(name := export(tool, tasks))[0] == [TEXT, "None here."]
        assert "left out 1 that" in run(f"train {name} -o m").stderr
    with pytest.warns(UserWarning, match=r"left out 1 record\(s\).*line 1"):
        assert read([{"text": "Unseen."}, {"text": TEXT, "label": [CITY]}])[0] == [TEXT]


def test_of_two_annotators_the_short_export_takes_the_one_that_the_full_export_does():
    old, new = (label_studio({"text": TEXT}, [x], n) for n, x in ((9, HOUR), (10, CITY)))
    assert read([old | {"annotations": new["annotations"] + old["annotations"]}])[1] == [[CITY]]
    short = [label_studio_min({"text": TEXT}, [x], n) for n, x in ((10, CITY), (9, HOUR))]
    assert read(short) == read(short[::-1]) == ([TEXT], [[CITY]])
    assert margent.read_spans(io.StringIO(as_csv(short))) == ([TEXT], [[CITY]])


@pytest.mark.parametrize("form", [label_studio, label_studio_min])
def test_the_quotes_choose_the_text_s_column_once(form):
    tasks = [
        {"text": "Graz, a title that is longer than either text is", "ner": x}
        for x in (OTHER, TEXT)
    ]
    records = [form(task, own, column="ner") for task, own in zip(tasks, [[], [CITY]], strict=True)]
    assert read(records) == ([OTHER, TEXT], [[], [CITY]])


def test_an_option_names_a_text_that_nothing_else_shows():
    text = json_lines([{"left": TEXT, "right": TEXT[::-1], "label": [CITY]}])
    assert "--columns" in run("train - -o m", text, status=1).stderr
    run("train - -o m --columns Left", text)
    assert json.loads(run("tag m --columns left", text).stdout)["spans"][0]["text"] == "Graz"


def test_label_studio_s_other_results():
    task = label_studio({"text": TEXT}, [CITY])
    results = task["annotations"][0]["result"]
    for start, stop, value in [
        (12, 16, {"taxonomy": [["Size", "Big"]]}),
        (12, 16, {"choices": ["sure"]}),
        (20, 24, {"taxonomy": [["Time", "HOUR"]]}),
        (2, 6, {"labels": []}),
    ]:
        results.append({"to_name": "text", "value": {"start": start, "end": stop, **value}})
    results.append({"type": "relation", "from_id": "a", "to_id": "b", "labels": ["near"]})
    with pytest.warns(UserWarning, match=r"1 span\(s\) have no label.*'tram'"):
        assert read([task])[1] == [[CITY, (20, 24, "Time/HOUR")]]


@pytest.mark.parametrize(
    ("data", "value", "message"),
    [
        ("/data/upload/1/a.txt", {"start": 2, "end": 6, "labels": ["X"]}, "address.*not its text"),
        ("https://example.org/a", {"start": 90, "end": 99, "labels": ["X"]}, "not its text"),
        ("<p>Graz</p>", {"start": "/p[1]", "startOffset": 0, "hypertextlabels": ["X"]}, "HTML"),
        ([{"text": "Graz"}], {"start": "0", "startOffset": 0, "paragraphlabels": ["X"]}, "paragr"),
    ],
)
def test_label_studio_without_a_plain_text_is_refused_with_the_cause(data, value, message):
    full = {"data": {"text": data}, "annotations": [{"result": [{"value": value}]}]}
    for record in (
        full,
        {"text": data, "label": [value], "annotator": 1, "annotation_id": 1, "lead_time": 1},
    ):
        with pytest.raises(ValueError, match=f"line 1: .*{message}"):
            read([record])


@pytest.mark.parametrize("quoted", [False, True])
@pytest.mark.parametrize(
    ("text", "start", "stop", "word", "unit"),
    [
        ("\U0001f68c\U0001f68c to Graz now", 6, 10, "Graz", "characters"),
        ("\U0001f68c\U0001f68c to Graz now", 8, 12, "Graz", "utf-16"),
        ("\U0001f44d\U0001f3fd cafe\u0301 in Graz", 10, 14, "Graz", "graphemes"),
        ("a\r\nb\r\nin Graz now", 7, 11, "Graz", "graphemes"),
        # A conjunct is two graphemes to doccano, and one since Unicode 15.1.
        ("हिन्दी में पुणे है", 6, 8, "पुणे", "graphemes"),
        ("हिन्दी में पुणे है", 5, 7, "पुणे", "graphemes"),
    ],
)
def test_the_spans_show_what_the_offsets_count(text, start, stop, word, unit, quoted):
    span = {"start": start, "end": stop, "label": "X"} | ({"text": word} if quoted else {})
    for record in ({"spans": [span]}, {"label": [span], "Comments": []}):
        records = [{"text": text, **record}]
        assert covered(records) == covered(records, offsets=unit) == [word]


def test_the_file_votes_as_a_whole_and_a_tie_goes_to_the_tool():
    plain = {"text": "\U0001f68c to Graz now", "label": [[6, 10, "X"]]}
    unspaced = {"text": "\U0001f68c去東京都了", "label": [[3, 5, "X"]]}
    assert covered([unspaced]) == ["京都"]
    assert covered([unspaced, plain]) == ["東京", "Graz"]
    assert covered([unspaced | {"Comments": []}]) == ["東京"]
    assert covered([unspaced | {"Comments": []}], offsets="characters") == ["京都"]
    # One careless span does not outvote the rest.
    right = [plain | {"label": [[5, 9, "X"]]}] * 5
    assert covered([plain, *right]) == ["raz", *["Graz"] * 5]


def test_no_span_covers_other_text_than_it_quotes():
    def record(text, start, quote):
        return {
            "text": text,
            "spans": [{"start": start, "end": start + 4, "label": "X", "text": quote}],
        }

    with pytest.warns(UserWarning, match=r"1 span\(s\) were moved.*line 1, 'Graz'"):
        assert read([record(TEXT, 9, "Graz")])[1] == [[(12, 16, "X")]]
    for bad in (record(TEXT, 12, "Pula"), record("Graz or not Graz", 6, "Graz")):
        with pytest.raises(ValueError, match=r"line 1: a span quotes '....', but its offsets give"):
            read([bad])
        with pytest.warns(UserWarning, match="left out 1 of 31 spans"):
            assert covered([bad] + [record(TEXT, 12, "Graz")] * 30) == ["Graz"] * 30


def test_white_space_at_a_span_s_edge_is_trimmed():
    text = json_lines([{"text": TEXT, "label": [[11, 17, "CITY"]]}] * 3)
    assert margent.read_spans(io.StringIO(text))[1][0] == [CITY]
    run("train - -o m", text)
    assert json.loads(run("eval m --json", text).stdout)["f1"] == 1


@pytest.mark.parametrize(("mark", "shift"), [("\ufeff", 1), ("\ufeff", 0), ("", 1)])
def test_brat_may_have_counted_a_byte_order_mark(mark, shift):
    Path("a.txt").write_text(mark + TEXT, encoding="utf-8")
    Path("a.ann").write_text(f"T1\tCITY {12 + shift} {16 + shift}\tGraz\n")
    assert margent.read_spans(".") == ([TEXT], [[CITY]])


@pytest.mark.parametrize(
    "bad",
    ['{"text": "cut', '{"text": null, "label": []}', '{"tokens": ["a"], "label": ["O"]}', "7"],
)
def test_a_bad_first_record_is_left_out_of_many_and_is_an_error_among_few(bad):
    good = json_lines([{"text": TEXT, "label": [CITY]}])
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        errors = run("train - -o m", f"{bad}\n{good * 30}").stderr
        assert len(run("tag m", f"{bad}\n{good * 30}").stdout.splitlines()) == 30
    assert "left out 1 of 31 records. The first: standard input, line 1: " in errors
    assert "Read 30 texts" in errors
    assert "input, line 1: " in run("train - -o m", f"{bad}\n{good * 3}", status=1).stderr


def test_what_is_not_used_passes_through():
    run(f"train {export('doccano', [({'text': TEXT + ' Yes.'}, [CITY])])} -o m")
    spans = json.loads(run("tag m", TEXT).stdout)["spans"]
    Path("texts.csv").write_text(f'id;Review;stars\n007;"{TEXT}";5\n')
    Path("notes/may").mkdir(parents=True)
    Path("notes/may/a.txt").write_text(TEXT)
    record = {"id": 7, "meta": {"by": ["me"]}, "text": TEXT}
    for path, stdin, fields in [
        ("-", json.dumps(record), record),
        ("-", json.dumps([record]), record),
        ("-", f"id,text\n7,{TEXT}\n", {"id": "7"}),
        ("texts.csv", None, {"id": "007", "Review": TEXT, "stars": "5"}),
        ("notes", None, {"file": "may/a.txt"}),
    ]:
        for command in ("tag", "suggest"):
            output = run(f"{command} m {path}", stdin).stdout
            assert json.loads(output) == fields | {"text": TEXT, "spans": spans}
    assert json.loads(run("tag m --format text", json.dumps(record)).stdout)["text"][0] == "{"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("train.spacy", "spaCy's binary DocBin"),
        ("a.xlsx", "Save its sheet as CSV"),
        ("a.tar.gz", "Unpack it"),
        ("a.ann", "Give the folder"),
        ("a.zip", "cannot open the zip archive"),
    ],
)
def test_a_file_that_is_not_read_is_named_for_what_it_is(name, message):
    Path(name).write_bytes(b"\x78\x9c\xff\x00")
    assert message in run(f"train {name} -o m", status=1).stderr
