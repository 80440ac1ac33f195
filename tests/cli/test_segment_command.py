import csv
import gzip
import io
from pathlib import Path

import chains
import numpy as np
import pandas as pd
import pytest
import recordings
from commands import CONLLU, run
from hypothesis import given, settings
from hypothesis import strategies as st

import margent
from margent._formats.detect import open_data
from margent._formats.options import Kind, ReadingOptions
from margent.metrics import one_to_one_error

RNG = np.random.default_rng(0)
STATES = chains.states(RNG, 1, 120, 2, 0.93)[0]
FRAME = pd.DataFrame((6 * STATES[:, None] + RNG.normal(size=(120, 2))).round(2), columns=["a", "b"])
DATES = pd.date_range("2020-01-01", periods=120, freq="h")
CLEAN = FRAME.to_csv(index=False)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("segment") / "model"
    run(f"segment - -k 2 --save {path}", CLEAN)
    return path


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def recording(text):
    return open_data(io.StringIO(text), ReadingOptions(), [Kind.RECORDING], labelled=False)


def states_of(output):
    return [int(line[-1]) for line in output.splitlines()[1:]]


def test_the_input_comes_back_with_a_state_and_a_picture(model):
    Path("x.csv.gz").write_bytes(
        gzip.compress(FRAME.assign(date=DATES, state="x").to_csv().encode())
    )
    result = run("segment x.csv.gz --states 2 --plot x.png")
    assert "Using: a, b." in result.stderr
    assert "0 (id), date (date or time), state (labels)" in result.stderr
    back = pd.read_csv(io.StringIO(result.stdout))
    assert back[["a", "b"]].equals(FRAME)
    assert back["state_2"].tolist() == STATES.tolist() == margent.load(model).predict([FRAME])[0]
    assert Path("x.png").read_bytes().startswith(b"\x89PNG")
    assert "0 -> 0" in run(f"inspect {model}").stdout


FORMS = {
    "semicolons and decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "aligned": FRAME.to_string(index=False),
    "title": "Readings, week 1, north, west\n\n" + CLEAN,
    "padded title and units": "Readings,\n" + CLEAN.replace("\n", "\nV,V\n", 1),
    "Excel's hint": "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "R": FRAME.set_axis(range(1, 121)).to_csv(index_label=False, quoting=csv.QUOTE_NONNUMERIC),
    "dates": FRAME.assign(when=DATES.strftime("%d.%m.%Y %H:%M")).to_csv(index=False),
    "epoch": FRAME.assign(x=1_600_000_000 + np.arange(120) ** 2).to_csv(index=False),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "trailing commas in rows": "a,b\n" + CLEAN[4:].replace("\n", ",\n"),
    "doubled line endings": CLEAN.replace("\n", "\r\r\n"),
    "notes": FRAME.assign(note='a "b",\nc').to_csv(index=False),
    "minus signs": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "total": FRAME.assign(x="a")[["x", "a", "b"]].to_csv(index=False) + "Total,9,9\n",
    "no header": CLEAN[4:],
    "numbered header": "0,1\n" + CLEAN[4:],
    "savetxt": "# a b\n" + CLEAN[4:].replace(",", " "),
}


@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them(form, model):
    columns = "--columns 0,1" if "header" in form else ""
    result = run(f"segment - --model {model} {columns}", FORMS[form])
    assert "Read 120 rows in 1 sequence" in result.stderr
    table = recording(result.stdout)
    assert list(map(int, table.columns[-1])) == STATES.tolist()
    assert table.names[-1] == "state" or form == "no header"
    used = run("segment - -k 1 --method relabel", FORMS[form]).stderr.splitlines()[1]
    assert used == ("Using: 0, 1." if "header" in form else "Using: a, b.")


def test_interleaved_sequences_and_gaps(model):
    both = pd.concat([FRAME.assign(unit_id=7), (6 - FRAME).assign(unit_id=9)]).sort_index(
        kind="stable"
    )
    both.iloc[10, 0] = np.nan
    with pytest.warns(UserWarning, match="1 of 480 values are missing"):
        margent.ChainClustering(2).fit([both[both.unit_id == n][["a", "b"]] for n in (7, 9)])
    result = run(f"segment - --model {model}", both.to_csv(index=False, na_rep="NA"))
    assert "in 2 sequence" in result.stderr
    found = pd.read_csv(io.StringIO(result.stdout))["state"]
    assert found.tolist() == np.column_stack([STATES, 1 - STATES]).ravel().tolist()


def test_a_row_with_nothing_is_a_blank_line_beside_dates_and_a_gap_among_numbers(model):
    header, *rows = FRAME.assign(date=DATES).to_csv(index=False).splitlines()
    lines = [header, "-,-,", *rows[:50], ",,", *rows[50:], ",,", ",,"]
    result = run(f"segment - --model {model}", "\n".join(lines))
    assert "Read 120 rows in 2 sequence" in result.stderr
    states = iter(STATES)
    expected = [f"{line},{next(states)}" if line in rows else line for line in lines[1:]]
    assert result.stdout.splitlines()[1:] == expected
    for text in (
        f"{header}\n,,2019-12-31 23:00\n" + "\n".join(rows),
        CLEAN.replace("\n", "\n,\n", 1),
    ):
        assert "Read 121 rows in 1 sequence" in run(f"segment - --model {model}", text).stderr


def test_text_columns_are_categories_on_request():
    text = pd.DataFrame({"sky": np.array(["sun", "rain"])[STATES], "t": range(120)}).to_csv(
        index=False
    )
    assert "sky (text), t (date or time)" in run("segment - -k 2", text, status=1).stderr
    found = states_of(run("segment - -k 2 --columns sky --save m", text).stdout)
    assert one_to_one_error(STATES, found) == 0
    assert states_of(run("segment - --model m", text).stdout) == found


def test_token_files_use_the_word_alone():
    text = "the D\ndog N\na D\ncat N\n\na D\ndog N\nthe D\ncat N\n\n" * 8
    result = run("segment - -k 2 --save m", text)
    assert "Using: column 0." in result.stderr
    rows = [line.split() for line in result.stdout.splitlines() if line]
    assert one_to_one_error([row[1] for row in rows], [row[2] for row in rows]) == 0
    assert run("segment - --model m", text).stdout == run("tag m", text).stdout == result.stdout
    assert run("tag m", "the\ndog\n").stdout.split()[1::2] == [rows[0][2], rows[1][2]]
    for command in ("segment - --model m", "tag m"):
        output = run(command, CONLLU).stdout
        assert "State=" in output
        assert [line.split("\t")[:9] for line in output.splitlines()] == [
            line.split("\t")[:9] for line in CONLLU.splitlines()
        ]
    assert "use it from margent segment" in run("eval m -", text, status=1).stderr


@pytest.mark.parametrize(
    ("options", "text", "message"),
    [
        ("-k 2", CLEAN + "1.0\n", "line 122: expected 2 cell"),
        ("-k 2", CLEAN + "1.0,oops\n", "line 122, column 'b': expected a finite number"),
        ("-k 2", CLEAN + "1.0,inf\n", "line 122, column 'b'"),
        ("-k 2", CLEAN + '1.0,"2\n', "line 122: not valid CSV"),
        ("-k 2", 'a,b\n"1,200",1\n900,2\n800,3\n', "decimals or thousands"),
        ("-k 2", "a\n1,5\n1,7\n2,5\n", "decimal commas"),
        ("-k 2", "a,b\n#DIV/0!,1\n" + CLEAN[4:], "line 2, column 'a'"),
        ("-k 2", "x,time\n", "no data"),
        ("-k 2", "\n", "empty"),
        ("-k 200", CLEAN, "more than the 120"),
        ("-k 2 --ignore c", CLEAN, "no column 'c'"),
        ("-k 2 --save no/m", CLEAN, "folder does not exist"),
        ("-k 2 --plot x.doc", CLEAN, "must end in"),
        ("--model {}", CLEAN.replace("a,b", "a,c"), "no column 'b', which the model names"),
    ],
    ids=lambda value: value[:20],
)
def test_errors(options, text, message, model):
    result = run(f"segment - {options.format(model)}", text, status=1)
    assert message in result.stderr
    assert not result.stdout


def test_options_that_do_not_go_together(model):
    assert "--states" in run("segment -", CLEAN, status=2).stderr
    assert "no effect" in run(f"segment - --model {model} -k 3", CLEAN, status=2).stderr
    assert "margent segment --model" in run(f"tag {model}", CLEAN, status=1).stderr


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.text('ab ,;"\n=#', max_size=6).map(str.lstrip), min_size=3, max_size=6))
def test_text_cells_survive_the_round_trip(notes):
    out = io.StringIO()
    rows = [[str(n), "1.5", note] for n, note in enumerate(notes)]
    csv.writer(out, lineterminator="\n").writerows([["n", "x", "note"], *rows])
    table = recording(out.getvalue())
    written = table.text(table.with_states(table.block, ["1"] * len(rows)))
    assert list(csv.reader(io.StringIO(written)))[1:] == [[*row, "1"] for row in rows]


def test_states_of_shape_are_counted_drawn_and_listed_as_runs():
    x, y = recordings.made_up("tones", 0, changes=3)
    times = pd.date_range("2020-01-01", periods=len(y), freq="s")
    text = pd.DataFrame({"time": times, "x": x[:, 0]}).to_csv(index=False)
    result = run("segment - --states auto --runs runs.csv --plot p.png --save m", text)
    assert "2 states, told apart by the shape of a stretch" in result.stderr
    states, runs = states_of(result.stdout), pd.read_csv("runs.csv")
    assert one_to_one_error(y, states) < 0.03
    assert runs.state.repeat(runs.length).tolist() == states
    assert runs.first_time.tolist() == [str(times[t]) for t in runs.start]
    assert runs.last_time.tolist() == [str(times[t - 1]) for t in runs.stop]
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")
    assert run("segment - --model m", text).stdout == result.stdout


def test_runs_keep_interleaved_sequences_apart_and_their_names_as_text(model):
    rows = ["subject,a,b", "=1+1,0,0", "-2,6,6", "=1+1,0,0", "-2,6,6", "=1+1,6,6"]
    run(f"segment - --model {model} --sequence subject --runs runs.csv", "\n".join(rows))
    assert Path("runs.csv").read_text().split() == [
        "sequence,state,start,stop,length",
        "'=1+1,0,0,2,2",
        "'=1+1,1,2,3,1",
        "-2,1,0,2,2",
    ]
