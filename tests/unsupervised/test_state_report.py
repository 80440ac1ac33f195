"""Checking the states that were found, and data frames as people have them."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
import recordings
from matplotlib.figure import Figure

import margent
from margent import ChainClustering, ChainTagger, Span, plots

STATES = np.repeat([0, 1, 0, 1, 0], [90, 40, 100, 60, 130])


@pytest.fixture
def frame(rng):
    columns = {"watts": 20 * STATES + rng.normal(0, 1 + STATES), "amps": rng.normal(size=420)}
    return pd.DataFrame(columns, pd.date_range("2025-03-01", periods=420, freq="min", tz="UTC"))


def test_the_summary_is_that_of_the_labels_and_is_stored(frame):
    model = ChainClustering(2).fit([frame[:150], frame[150:]])
    table, groups = pd.DataFrame(model.summary()), frame.groupby(STATES)
    assert table["state"].tolist() == [0, 1]
    assert table["duration"].tolist() == [85, 50]
    np.testing.assert_allclose(table["share"], [320 / 420, 100 / 420])
    np.testing.assert_allclose(table[["watts mean", "amps mean"]], groups.mean(), atol=0.01)
    np.testing.assert_allclose(table[["watts spread", "amps spread"]], groups.std(ddof=0))
    model.save(file := io.BytesIO())
    for again in (margent.load(file.getvalue()), pickle.loads(pickle.dumps(model))):
        assert (again.summary(), again.candidates_) == (model.summary(), model.candidates_)


def test_the_candidates_show_the_choice():
    model = ChainClustering("auto").fit([recordings.made_up("tones", 0, changes=8, k=3)[0]])
    rows = [row for row in model.candidates_ if row["search"] == model.method_]
    assert max(rows, key=lambda row: row["score"])["n_states"] == model.n_states_ == 3
    lines = {line.get_label(): line for line in plots.candidates(model, ax=Figure().gca()).lines}
    assert max(lines[model.method_].get_xydata().tolist(), key=lambda xy: xy[1]) == [3, 1]
    assert lines["chosen"].get_xdata() == [3, 3]


def test_a_margin_method_has_no_candidates_to_draw(frame):
    with pytest.raises(ValueError, match="no candidates"):
        plots.candidates(ChainClustering(method="relabel").fit([frame]))


@pytest.mark.slow
@pytest.mark.parametrize(
    "clock", [lambda t: t, lambda t: t - t[0], lambda t: t.tz_localize(None).to_period()]
)
def test_runs_carry_the_times_of_a_frame(frame, clock):
    frame.index = times = clock(frame.index)
    for model in (ChainClustering(2).fit([frame]), ChainTagger().fit([frame], [STATES])):
        timed, plain, empty = model.predict_spans(iter([frame, frame.to_numpy(), frame[:0]]))
        assert (timed, empty, type(plain[1])) == (plain, [], Span)
        run = pickle.loads(pickle.dumps(timed[1]))
        assert (run.first_time, run.last_time) == (times[90], times[129])
        assert repr(times[129]) in repr(run)


@pytest.mark.parametrize("code", [-9999, 999.9, 65535])
def test_a_code_for_missing_values_is_named(frame, code):
    frame.loc[frame.index[::50], "amps"] = code
    with pytest.raises(ValueError, match=f"column 'amps' has {code} in 9 row"):
        ChainClustering().fit([frame])


def test_such_a_value_among_its_like_is_a_measurement(frame):
    frame["amps"] = np.arange(420) % 7 + 993.0
    assert ChainClustering().fit_predict([frame])[0] == STATES.tolist()


def test_errors_name_the_column_or_the_groupby(frame):
    with pytest.raises(TypeError, match=r"column 'index' holds datetime.* make it the index"):
        ChainClustering().fit([frame.reset_index()])
    with pytest.raises(TypeError, match="column 'site' holds"):
        ChainTagger().fit([frame.assign(site="north")], [STATES])
    with pytest.raises(TypeError, match="as a groupby gives them"):
        ChainClustering().fit(frame.groupby(frame.index.hour))
