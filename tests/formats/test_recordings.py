"""Which rows and columns of a table ``margent segment`` takes, and what its numbers mean."""

import numpy as np
import pytest
from commands import run

from margent._formats.options import ReadingOptions
from margent._tasks.states import Segmentation

NOISE = np.random.default_rng(0).uniform(1, 9, (2, 24)).round(2)


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "x.csv").write_bytes(text.encode())
        data = Segmentation(str(tmp_path / "x.csv"), ReadingOptions(**options), None, None)
        (data.values, data.names), data.report = data.file.matrix(), data.summary()
        return data

    return read


def table(name, values):
    return f"{name},x\n" + "".join(f"{a},{b}\n" for a, b in zip(values, NOISE[0], strict=True))


@pytest.mark.parametrize(
    ("name", "values", "used"),
    [
        *[(name, NOISE[1], True) for name in ("NO", "T", "Id", "Index", "step", "day")],
        *[(name, np.arange(24) // 2, False) for name in ("NO", "T", "Index", "step")],
        ("step", np.arange(24) % 8, False),
        ("step", NOISE[1].astype(int), True),
        ("month", NOISE[1].astype(int), False),
        ("Time (seconds)", NOISE[1].cumsum(), False),
        ("elapsed", NOISE[1].cumsum(), False),
    ],
)
def test_a_short_name_alone_does_not_make_a_column_time(read, name, values, used):
    assert read(table(name, values)).names == [name] * used + ["x"]


def test_a_last_row_is_data_if_its_first_cell_is_a_usual_value(read):
    assert len(read(table("rating", ["good", "average"] * 12)).values) == 24
    assert len(read(table("rating", ["good"] * 23 + ["average"])).values) == 23


@pytest.mark.parametrize("ending", ["\r\n", "\r", "\n"])
def test_a_line_break_in_a_cell_comes_back_as_it_was(read, ending):
    data = read(f'note,x\r\n"a{ending}b",1.5\r\nc,0.5\r\n')
    assert data.text([[0, 1]]) == f'note,x,state\n"a{ending}b",1.5,0\nc,0.5,1\n'


def test_the_user_may_say_whether_there_is_a_header(read):
    text = "400,410\n" + table("a", NOISE[1])[4:]
    assert "Header: none" in read(text).report
    assert "Header: line 1" in read(table("a", NOISE[1])).report
    assert (read(text, header=True).names, len(read(text, header=True).values)) == (
        ["400", "410"],
        24,
    )
    assert len(read("0,1\n" + text[8:], header=False).values) == 25
    output = run("segment - -k 1 --method relabel --header", text).stdout
    assert output.startswith("400,410,state\n")


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (['"1,177.2"', "956", '"1,020"'], [1177.2, 956, 1020]),
        (["1.177,2", "956,5", "1.020"], [1177.2, 956.5, 1020]),
        (["1 177,2", "-2\u202f000", "1,020"], [1177.2, -2000, 1.02]),
        (["1.234.567", "9", "1.020"], [1234567, 9, 1020]),
        (["1.5", "0.250", "1.020"], [1.5, 0.25, 1.02]),
    ],
)
def test_a_number_that_can_mean_one_thing(read, cells, values):
    text = "flow;rpm\n" + "".join(f"4,5;{cell}\n" for cell in cells)
    assert read(text).values[:, 1].tolist() == values


@pytest.mark.parametrize("first", ["956", "956,5"])
def test_a_number_that_can_mean_two(read, first):
    with pytest.raises(ValueError, match=r"line 3, column 'rpm'.*1\.020 or 1020"):
        read(f"flow;rpm\n4,5;{first}\n4,7;1.020\n")
    assert read("flow;rpm\n4.5;956\n4.7;1.020\n").values[1, 1] == 1.02
