"""Every command reads a table in the same way, as tokens, a recording or texts."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import run

import margent
from margent._formats.detect import open_data
from margent._formats.options import Kind, ReadingOptions

RNG = np.random.default_rng(0)
STEPS = np.arange(120)
BUSY = STEPS // 10 % 2
SIGNAL, NOISE = (20 + 5 * BUSY + RNG.normal(size=120)).round(2), RNG.normal(size=120).round(2)
RECORDING = pd.DataFrame({"x": SIGNAL, "doing": np.array(["idle", "busy"])[BUSY]})
X = [[("we",), ("saw",), ("Graz",)], [("Pula",), ("sleeps",)]] * 3
Y = [["O", "O", "B-LOC"], ["B-LOC", "O"]] * 3
TOKENS = pd.DataFrame(
    [(n, w, y) for n in range(6) for (w,), y in zip(X[n], Y[n], strict=True)],
    columns=["sentence", "word", "tag"],
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def opened(frame, labelled=False, **options):
    text = frame if isinstance(frame, str) else frame.to_csv(index=False)
    return open_data(io.StringIO(text), ReadingOptions(**options), labelled=labelled)


def lengths(frame, **options):
    return np.diff(opened(frame, **options).offsets).tolist()


def used(frame, **options):
    return opened(frame, **options).layout.columns


def keyed(**columns):
    return pd.DataFrame({**columns, "word": TOKENS["word"], "tag": TOKENS["tag"]}).to_csv(
        index=False
    )


NUMBERS = TOKENS["sentence"]
TOKEN_FORMS = {
    "ids of text": keyed(turn="u" + NUMBERS.astype(str)),
    "documents": keyed(doc=0, s=NUMBERS),
    "a counter": keyed(id=TOKENS.groupby("sentence").cumcount()),
    "merged cells from R": keyed(sentence=NUMBERS.astype(str).mask(NUMBERS.duplicated(), "NA")),
    "session": TOKENS.rename(columns={"sentence": "session"}).to_csv(index=False),
    "an unknown name": TOKENS.rename(columns={"sentence": "essay"}).to_csv(index=False),
    "unknown names": TOKENS.set_axis(["essay", "lemma", "kind"], axis=1).to_csv(index=False),
    "no header": TOKENS.to_csv(index=False, header=False),
    "tabs": TOKENS.to_csv(index=False, sep="\t"),
    "spaces": TOKENS.to_csv(index=False, sep=" "),
    "R": TOKENS.to_csv(index_label=False, quoting=csv.QUOTE_NONNUMERIC),
    "rows that end in a comma": TOKENS.to_csv(index=False)
    .replace("\n", ",\n")
    .replace("g,\n", "g\n", 1),
    "a header that does": TOKENS.to_csv(index=False).replace("\n", ",\n", 1),
    "two files in one": TOKENS[:5].to_csv(index=False) + TOKENS[5:].to_csv(index=False),
    "the key last": TOKENS[["word", "tag", "sentence"]].rename(columns={"tag": "y"}).to_csv(),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["t.csv", "t.txt"])
@pytest.mark.parametrize("form", TOKEN_FORMS)
def test_a_table_of_tokens_is_one_to_every_command(form, name):
    Path(name).write_text(TOKEN_FORMS[form])
    assert margent.read_conll(name) == (X, Y)
    assert "Read 6 sequences" in run(f"train {name} -o m --l2 0.01").stderr
    assert "Read 15 tokens in 6 sequence" in run(f"segment {name} -k 1").stderr
    assert "Chose 0 of 6. Each is labelled" in run(f"suggest m {name}").stderr
    run(f"audit {name} --folds 2")
    Path(f"tagged-{name}").write_text(run(f"tag m {name}").stdout)
    assert json.loads(run(f"eval tagged-{name} --json").stdout)["correct"] == 6
    if form != "no header":
        table = pd.read_csv(f"tagged-{name}", sep=None, engine="python").query(
            "predicted != 'predicted'"
        )
        assert table["predicted"].tolist() == TOKENS["tag"].tolist()


@pytest.mark.parametrize("delimiter", ",\t")
def test_a_quote_that_is_a_token_swallows_no_row(delimiter):
    rows = 'word tag\n" O\nHi B-X\n" O\n'.replace(" ", delimiter)
    assert margent.read_conll(io.StringIO(rows))[0] == [[('"',), ("Hi",), ('"',)]]
    rows = 'word tag\n"Oh O\nHi B-X\nyou" O\na O\nb O\n'
    assert margent.read_conll(io.StringIO(rows.replace(" ", "\t")))[0][0][0] == ('"Oh',)
    with pytest.raises(ValueError, match="line 2: a quote starts a cell that runs over whole rows"):
        margent.read_conll(io.StringIO(rows.replace(" ", ",")))


@pytest.mark.parametrize("name", ["doc", "Sentence #", "session", "subjectID", "unit_id"])
def test_either_kind_s_names_for_a_sequence_serve_a_recording(name):
    frame = RECORDING.assign(**{name: STEPS // 30})[[name, "x", "doing"]]
    errors = run("train - -o m", frame.to_csv(index=False)).stderr
    assert "120 rows in 4 sequence(s), labelled by doing.\nUsing: x." in errors


def test_an_empty_cell_goes_on():
    names = [f"S{t // 40}" if t % 40 == 0 else "" for t in STEPS]
    assert lengths(pd.DataFrame({"subject": names, "x": SIGNAL})) == [40] * 3


@pytest.mark.parametrize("values", [[True, False], ["TRUE", "FALSE"], ["true", "false"]])
def test_true_and_false_are_numbers(values):
    door = STEPS % 7 == 0
    for name, column in (("words", np.where(door, *values)), ("numbers", door.astype(int))):
        run(f"train - -o {name}", RECORDING.assign(door=column)[["x", "door", "doing"]].to_csv())
    assert np.array_equal(margent.load("words").coef_, margent.load("numbers").coef_)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "values", "is_input"),
    [
        *[(name, 1.7e9 + STEPS // 4, False) for name in ("ts", "anything")],
        *[(name, NOISE, True) for name in ("time_ms", "Time (s)", "frame", "motor_Id", "state")],
        *[(name, BUSY, False) for name in ("label", "State", "state_2", "class", "activity_id")],
        *[(name, BUSY, True) for name in ("run", "recording", "door")],
        ("mode", STEPS // 40, True),
        ("timestamp", 1.7e9 - STEPS**2, False),
        ("predicted", BUSY, False),
    ],
)
def test_a_column_s_values_outrank_its_name(name, values, is_input):
    frame = pd.DataFrame({name: values, "x": SIGNAL})
    assert used(frame) == [name] * is_input + ["x"]
    assert used(frame.assign(tag=RECORDING["doing"]), labelled=True) == used(frame)
    assert lengths(frame) == [120]
    assert used(frame, columns=[name]) == [name]


def test_two_sequences_may_be_numbered_0_and_1():
    for values in (STEPS // 60, STEPS % 2):
        assert lengths(pd.DataFrame({"run": values, "x": SIGNAL})) == [60, 60]
    assert (
        lengths(pd.DataFrame({"subject": STEPS // 60, "run": STEPS // 30 % 2, "x": NOISE}))
        == [30] * 4
    )


MINUTES = pd.Timestamp("2024-01-01 23:00") + pd.to_timedelta(STEPS + 7200 * (STEPS >= 70), "min")
SPELLINGS = [
    *("%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S+01:00", "%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M %p"),
    *("%d/%m/%y %H:%M:%S", "%d-%b-%Y %H:%M", "%B %d, %Y %H:%M", "%Y/%m/%d %H:%M:%S.%f"),
]


@pytest.mark.parametrize(
    "clock",
    [
        *({"when": MINUTES.strftime(spelling)} for spelling in SPELLINGS),
        {"day": MINUTES.strftime("%d.%m.%Y"), "at": MINUTES.strftime("%H:%M")},
        {"epoch": (MINUTES - MINUTES[0]).total_seconds() + 1.7e9},
        {"t": np.where(STEPS < 70, STEPS, STEPS - 70)},
    ],
    ids=lambda clock: str(next(iter(clock.values()))[0]),
)
def test_a_hole_in_time_ends_a_sequence(clock):
    frame = pd.DataFrame({**clock, "x": SIGNAL})
    assert (lengths(frame), used(frame)) == ([70, 50], ["x"])
    assert lengths(frame, sequence=[]) == [120]


@pytest.mark.parametrize(
    "clock",
    [
        pd.bdate_range("2024-01-01", periods=120),
        pd.date_range("2024-01-01", periods=120).strftime("%d/%m/%Y"),
        pd.date_range("2024-01-01 23:00", periods=120, freq="min").strftime("%H:%M"),
        RNG.exponential(size=120).cumsum(),
        (1 + STEPS % 3 + 900 * (STEPS == 50)).cumsum(),
        pd.date_range("2023-12-01", periods=120).strftime("%Y%m%d"),
        pd.date_range("2024-01-01 13:59", periods=120, freq="s").strftime("%H%M%S"),
        STEPS // 10 + STEPS % 10 / 1000,
    ],
    ids=[
        "weekends",
        "days and months",
        "midnight",
        "random arrivals",
        "a running total",
        "days without marks",
        "seconds without marks",
        "packets",
    ],
)
def test_what_is_no_hole(clock):
    assert lengths(pd.DataFrame({"when": clock, "x": SIGNAL})) == [120]


def test_a_hole_is_found_in_the_clock_beside_a_counter_or_a_missing_time():
    frame = pd.DataFrame({"n": STEPS, "time": STEPS + 1e6 * (STEPS >= 70), "x": SIGNAL})
    times = pd.Series(MINUTES.strftime("%Y-%m-%d %H:%M")).mask(STEPS == 9, "NA")
    assert lengths(frame) == lengths(frame.assign(time=times)) == [70, 50]


def logged(**columns):
    return pd.DataFrame({"time": STEPS, "x": SIGNAL, "y": NOISE} | columns).to_csv(index=False)


@pytest.mark.parametrize(
    "text",
    [
        "Device,A1,,\nRate,50,,\n,,,\n" + logged(doing=BUSY),
        "Device,A1\nRate,50\n\n" + logged(doing=BUSY),
        logged(stage_id=BUSY, text="ok", doing=BUSY),
        logged(y=[f"{x}%" for x in NOISE], gesture_id=BUSY),
    ],
    ids=["padded settings", "settings", "the label's id", "an id as the label"],
)
def test_what_a_logger_adds_changes_nothing(text):
    file = opened(text, labelled=True)
    assert (file.kind, file.offsets.tolist()) == (Kind.RECORDING, [0, 120])
    assert np.array_equal(file.matrix()[0], np.column_stack([SIGNAL, NOISE]))


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("text\nMain Street 1\nHigh Street 22\n", "Main Street 1"),
        ("text\nLee; Graz\nRay; Pula\n", "Lee; Graz"),
        ("Who,What did you like about your stay?\nR1,It was near Graz\n", "It was near Graz"),
        (
            "id,data,note\n1,2024-01-01,We took a tram to Graz today\n",
            "We took a tram to Graz today",
        ),
        ("id,url,post\n1,https://example.org/a/very/long/path/indeed,Off to Graz\n", "Off to Graz"),
        ('id\ttext\n1\t"Off to Graz\n2\tand back"\n', '"Off to Graz'),
    ],
)
def test_the_text_of_a_table(text, first):
    Path("a.csv").write_text(text)
    assert [*open_data("a.csv", ReadingOptions(), [Kind.TEXTS], labelled=False).texts()][:1] == [
        first
    ]


def test_no_run_spans_a_hole():
    frame = pd.DataFrame({"subject": "A", "time": MINUTES, "x": SIGNAL[::-1] + 9 * (STEPS >= 60)})
    run("segment - -k 1 --runs runs.csv", frame.to_csv(index=False))
    runs = pd.read_csv("runs.csv")
    assert runs[["sequence", "start", "stop"]].values.tolist() == [["A", 0, 70], ["A", 70, 120]]
    assert runs["first_time"].tolist() == [str(MINUTES[0]), str(MINUTES[70])]


def test_a_byte_order_mark_is_kept_and_a_name_s_case_does_not_count():
    text = pd.DataFrame({"température": SIGNAL}).to_csv(index=False)
    first = run("segment - -k 2 --save m --runs runs.csv", text.encode("utf-8-sig")).stdout_bytes
    assert first.startswith("\ufefftempérature,state\n".encode())
    assert Path("runs.csv").read_bytes().startswith("\ufeffsequence".encode())
    later = run("segment - --model m", text.upper().replace("É", "E\u0301")).stdout_bytes
    assert later.splitlines()[1:] == first.splitlines()[1:]
    assert later.startswith(b"TEMPE")


def test_text_beside_measurements():
    frame = RECORDING.assign(sky=np.array(["sun", "rain"])[STEPS % 2])[["sky", "x", "doing"]]
    assert "Using: x.\n" in run("train - -o m", frame.to_csv()).stderr
    run("train - -o m --columns x,sky", frame.to_csv())
    assert list(margent.load("m").feature_names_in_) == ["x", "sky=rain", "sky=sun"]
    assert json.loads(run("eval m --json", frame[::-1].to_csv()).stdout)["accuracy"] > 0.9
    words = frame.assign(sky=[f"w{t % 50}" for t in STEPS])
    with pytest.raises(ValueError, match="give --columns sky, and for a recording --ignore sky"):
        opened(words, labelled=True)
    assert opened(words, labelled=True, columns=["sky"]).kind is Kind.TOKENS
    assert opened(words, labelled=True, ignore=["sky"]).kind is Kind.RECORDING


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("0.5\t1.5\ta\n0.7\t1.2\tb\n", Kind.RECORDING),
        ("a 0.5 X\nb 0.7 Y\n", Kind.TOKENS),
        ("12 O\n55 B\n\n12 O\n7 I\n\n9 O\n", Kind.TOKENS),
        ("text,label\nThe tram was late again.,bad\nAll went well today.,good\n", Kind.TEXTS),
        ("doc,text,label\n1,We ask why trams wait.,aim\n1,They wait for us.,result\n", Kind.TOKENS),
        ("id,text,stars\n1,東京都の電車は今日も時間どおりに来ました,5\n", Kind.TEXTS),
    ],
)
def test_the_kind_of_a_labelled_file(text, kind):
    assert opened(text, labelled=True).kind is kind


def test_a_model_of_tokens_does_not_take_a_text_for_one():
    run("train - -o m", "a O\nb B-X\n")
    assert "it has raw text" in run("tag m", "id,text\n1,We saw Graz today.\n", status=1).stderr


def test_the_same_options_choose_the_columns_in_every_command():
    frame = RECORDING.assign(noise=NOISE, part=STEPS // 20)[["part", "noise", "x", "doing"]]
    frame.to_csv("a.csv", index=False)
    frame.rename(columns={"x": "y"}).to_csv("b.csv", index=False)
    options = "--ignore noise --sequence part --header"
    assert (
        "in 6 sequence(s), labelled by doing.\nUsing: x."
        in run(f"train a.csv -o m {options}").stderr
    )
    assert "in 6 sequence(s).\nUsing: x." in run(f"segment a.csv -k 2 {options}").stderr
    assert "would change" in run(f"audit a.csv {options} --folds 2").stderr
    assert run("eval m b.csv --columns y").stdout == run("eval m a.csv").stdout
    assert len(run("tag m b.csv --columns y --json").stdout.splitlines()) == 6
    assert "--header has no effect" in run(
        "train - -o m --format columns --header", "a b\n", 2
    ).stderr.replace("no-", "")
