"""States that differ in shape, pitch or spread, and the choice of their number."""

import pickle

import chains
import datasets
import numpy as np
import pytest
import recordings
from hmmlearn.hmm import GaussianHMM
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import t as student
from sklearn.metrics import adjusted_mutual_info_score as ami

import margent
from margent import ChainClustering
from margent._features.filters import Filters, Signal, Units
from margent._models.shapes import FREEDOM, Autoregression
from margent._unsupervised.shapes import affinity, starts
from margent.metrics import covering, one_to_one_error

READERS = {"waveforms": "filters", "resonances": "autoregression"}


@pytest.fixture(scope="module", params=READERS)
def fitted(request):
    x, y = recordings.made_up(request.param, 1, changes=24)
    return request.param, x, y, ChainClustering(2).fit([x[:4000]])


def test_the_filters_are_their_definition(rng, monkeypatch):
    monkeypatch.setattr("margent._features.filters._CHUNK", 200)
    values, offsets = rng.normal(size=(150, 2)), np.array([0, 60, 60, 150])
    values[100:105, 1] = values[20:22, 0] = values[59, 0] = np.nan
    columns = Units(np.zeros(2), np.ones(2)).columns(values, offsets)
    values[20:22, 0] = np.linspace(values[19, 0], values[22, 0], 4)[1:3]
    assert_allclose(columns.T, values, atol=1e-6)
    filters = Filters.drawn(signal := Signal(columns, offsets), [1, 4], 8, rng)
    parts = list(filters.features(signal, np.arange(150)))
    features, known = (np.concatenate([part[j] for part in parts], axis=-1) for j in (1, 2))
    for bank, column, t in np.ndindex(2, 2, 150):
        step, half = [(1, 0), (4, 1)][bank]
        under = t + step * np.arange(-4, 5)[:, None] + np.arange(-half, half + 1)
        inside = (under.min() >= 0 and under.max() < 60) or (
            under.min() >= 60 and under.max() < 150
        )
        taps = values[under, column].mean(axis=1) if inside else np.full(9, np.nan)
        expected = filters.taps[bank, column] @ taps > filters.thresholds[bank, column]
        assert known[2 * bank + column, t] == np.isfinite(taps).all()
        assert_array_equal(features[2 * bank + column, :, t], expected)


def test_an_autoregression_scores_by_students_density_both_ways(rng):
    x, reader = rng.normal(size=9), Autoregression(rng.normal(size=(1, 2, 3)), np.array([[0.5, 2]]))
    scores = reader.scores(Signal(x[None].astype(np.float32), np.array([0, 9])), np.arange(9))
    expected = np.zeros((9, 2))
    for t, way in np.ndindex(9, 2):
        lags = t + (2 * way - 1) * np.array([1, 2])
        if lags.min() >= 0 and lags.max() < 9:
            means = reader.coefficients[0] @ np.append(1, x[lags])
            expected[t] += student.logpdf(x[t], FREEDOM, means, reader.spreads[0]) / 2
    assert_allclose(np.diff(scores), np.diff(expected), atol=1e-5)


def test_states_of_shape_make_a_whole_model(fitted, tmp_path):
    name, x, y, model = fitted
    assert (model.kind_, model.method_, model.n_states_) == ("shape", READERS[name], 2)
    assert model.predict([x[:4000]]) == model.labels_
    assert model.labels_[0][0] == 0
    new = [x[4000:], x[:0], x[:3]]
    found, probabilities = model.predict(new), model.predict_proba(new)
    assert ami(y[4000:], found[0]) > 0.88
    assert np.mean(probabilities[0].argmax(axis=1) == found[0]) > 0.99
    assert [len(own) for own in found] == [len(own) for own in new]
    starts = [span.start for span in model.predict_spans(new)[0]]
    assert starts[1:] == (np.flatnonzero(np.diff(found[0])) + 1).tolist()
    assert model.score(new) > 0
    model.save(tmp_path / "m")
    for again in (margent.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        assert (again.kind_, again.predict(new)) == ("shape", found)
        assert_array_equal(again.predict_proba(new)[0], probabilities[0])


def test_gaps_units_and_a_wild_value_change_little(fitted, rng):
    _, x, y, _ = fitted
    x = np.column_stack([1e-150 * x[:4000, 0] + 1e-148, np.full(4000, 7.0)])
    x[rng.random(4000) < 0.02, 0] = x[1500:1540] = np.nan
    x[700, 0] = 1e100
    with pytest.warns(UserWarning, match="values are missing"):
        model = ChainClustering(2).fit([x])
    assert model.kind_ == "shape"
    assert one_to_one_error(y[:4000], model.labels_[0]) < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("kind", recordings.KINDS)
def test_the_number_of_states_is_found(kind):
    x, y = recordings.made_up(kind, 2, changes=14, k=3)
    model = ChainClustering("auto").fit([x])
    assert model.n_states_ == 3
    assert ami(y, model.labels_[0]) > 0.88


@pytest.mark.slow
def test_levels_are_counted_and_a_regular_square_wave_is_two_of_them(rng):
    X, y = chains.family("gaussian", 1, count=30)
    model = ChainClustering("auto").fit(X)
    assert (model.kind_, model.n_states_) == ("level", 3)
    y = np.arange(1200) // 50 % 2
    model = ChainClustering("auto").fit([(3 * y + rng.normal(size=1200))[:, None]])
    assert one_to_one_error(y, model.labels_[0]) < 0.02


@pytest.mark.slow
def test_many_levels_are_not_taken_for_drift_or_for_phases(rng):
    for y in (recordings.runs(rng, 30, 5, 50), np.arange(1600) // 50 % 4):
        model = ChainClustering("auto").fit([(3 * y + rng.normal(size=len(y)))[:, None]])
        assert ami(y, model.labels_[0]) > 0.97


def test_a_tone_in_step_with_the_sampling_is_one_state_in_every_run(rng):
    y = np.repeat([0, 1, 0, 1], [803, 641, 907, 760])
    x = np.sin(2 * np.pi * np.cumsum(1 / np.array([10, 16])[y])) + 0.2 * rng.normal(size=len(y))
    assert ChainClustering("auto").fit([x[:, None]]).n_states_ == 2


@pytest.mark.slow
def test_exercises_are_found_across_sequences(data):
    X, y = datasets.mocap()
    assert one_to_one_error(y, ChainClustering(12).fit_predict(X)) < 0.45


@pytest.mark.slow
@pytest.mark.parametrize("noise", [0, 0.001, 0.05])
def test_clean_tones_are_a_state_each(rng, noise):
    y = np.repeat([0, 1, 0, 1], [700, 450, 600, 520])
    x = np.sin(np.cumsum(2 * np.pi / np.array([37, 15])[y])) + noise * rng.normal(size=len(y))
    model = ChainClustering("auto").fit([x[:, None]])
    assert (model.n_states_, one_to_one_error(y, model.labels_[0]) < 0.01) == (2, True)


def test_the_gain_is_that_of_ridge_regression_on_the_other_cells(rng):
    for rows in rng.normal(size=(12, 30)), rng.normal(size=(12, 5)):
        hat = rows @ np.linalg.solve(rows.T @ rows + 0.3 * np.eye(rows.shape[1]), rows.T)
        far = np.abs(np.subtract.outer(np.arange(12), np.arange(12))) > 1
        matrix = affinity.affinity(rows.astype(np.float32), 0.3, 1)
        # It differs from the hat matrix by a scale, and a constant for each row and column.
        i, j = np.nonzero(far)
        inputs = np.column_stack([hat[far], np.eye(12)[i] + np.eye(12)[j]])
        weights = np.linalg.lstsq(inputs, matrix[far])[0]
        assert_allclose(inputs @ weights, matrix[far], atol=1e-3)
        assert weights[0] > 0
        assert not matrix[~far].any()


def test_the_cuts_are_the_best_of_all(rng):
    matrix = affinity.affinity(rng.normal(size=(15, 6)).astype(np.float32), 0.3, 0)
    cuts = [(a, b) for a in range(3, 10) for b in range(a + 3, 13)]
    labellings = [np.searchsorted(pair, np.arange(15), side="right") for pair in cuts]
    best = max(labellings, key=lambda labels: affinity.gain(matrix, np.eye(3)[labels], 0))
    assert_array_equal(starts.cuts(matrix, {3}, 1), [best])


def test_a_time_scale_chooses_between_quick_states_and_slow_ones(rng):
    slow = np.repeat([0, 1, 0, 1], 1500)
    quick = (rng.random(6000) < np.where(slow, 0.25, 0.04)).cumsum() % 2
    x = [(quick + 0.1 * rng.normal(size=6000))[:, None]]
    assert ami(quick, ChainClustering("auto").fit_predict(x)[0]) > 0.95
    assert ChainClustering(2, time_scale=1).fit(x).kind_ == "level"
    assert ami(slow, ChainClustering("auto", time_scale=100).fit_predict(x)[0]) > 0.85


@pytest.mark.slow
@pytest.mark.parametrize(("name", "floor"), [("hapt", 0.8), ("mocap86", 0.75), ("ion", 0.9)])
def test_a_recording_of_each_real_family(data, name, floor):
    x, y = recordings.family(name)[2]
    found = np.array(ChainClustering("auto").fit_predict([x])[0])
    assert ami(y[y >= 0], found[y >= 0]) > floor


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["noise", "tone", "drift", "drift under noise", "constant", "one position"]
)
def test_one_state_is_an_answer(rng, name):
    steps, noise = np.random.default_rng(0).normal(size=(2, 1500))
    x = {
        "noise": rng.normal(size=800),
        "tone": np.sin(np.arange(800) / 5) + 0.1 * rng.normal(size=800),
        "drift": chains.wander(rng, (1, 800), 0.99)[0],
        "drift under noise": 0.1 * steps.cumsum() + noise,
        "constant": np.ones(800),
        "one position": np.ones(1),
    }[name]
    assert ChainClustering("auto").fit([x[:, None]]).n_states_ == 1


def test_a_few_long_runs_in_several_sequences_and_columns(rng):
    y = np.repeat([0, 1, 2, 1], 500)
    tone = np.sin(np.arange(2000) / np.array([2, 3, 3])[y]) + 2 * (y == 2)
    x = np.column_stack([rng.normal(size=2000), tone + 0.3 * rng.normal(size=2000)])
    assert ami(y, np.concatenate(ChainClustering("auto").fit_predict(np.split(x, [700])))) > 0.93


@pytest.mark.slow
def test_a_long_recording_is_searched_in_part():
    x, y = recordings.made_up("tones", 3, changes=300, length=400)
    assert ami(y, ChainClustering(2).fit_predict([x])[0]) > 0.93


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_short_runs_of_another_spread_draw_no_warning(seed):
    x, y = recordings.volatility(seed)
    peer = GaussianHMM(2, init_params="", n_iter=50)
    peer.startprob_, peer.transmat_ = [0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]]
    peer.means_, peer.covars_ = [[0.0], [0.0]], [[1.0], [9.0]]
    theirs = one_to_one_error(y, peer.fit(x).predict(x))
    assert one_to_one_error(y, ChainClustering(2).fit_predict([x])[0]) < theirs + 0.05


@pytest.mark.slow
def test_real_recordings(data):
    for name in ("CricketX", "ECG200", "Trace"):
        x, y = recordings.tssb()[name]
        assert covering(y, ChainClustering("auto").fit_predict([x])[0]) > 0.9


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the data drifts")
def test_either_kind_can_be_forced(rng):
    x, _ = recordings.made_up("tones", 0, changes=3)
    assert ChainClustering(2, kind="level").fit([x]).kind_ == "level"
    assert ChainClustering(2, method="ratio").fit([x]).kind_ == "level"
    with pytest.warns(UserWarning, match="more than chance"):
        assert ChainClustering(2, kind="shape").fit([rng.normal(size=(900, 1))]).kind_ == "shape"
    assert ChainClustering("auto", kind="shape").fit([rng.normal(size=(900, 1))]).n_states_ == 1


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "tuning",
    [{"max_iter": 500}, {"max_iter": 1}, {"n_init": 2}, {"tol": 0.5}, {"l2": 1e6}],
    ids=str,
)
def test_tuning_does_not_change_the_kind_of_state(tuning):
    x, _ = recordings.made_up("tones", 0, changes=3)
    tuned = ChainClustering(2, **tuning).fit([x])
    assert (tuned.kind_, tuned.labels_) == ("shape", ChainClustering(2).fit_predict([x]))
    X, _ = chains.family("two-mode", 0, count=2, length=1000)
    tuned = ChainClustering(3, **tuning).fit(X)
    assert tuned.kind_ == "level"
    assert tuned.labels_ == ChainClustering(3, kind="level", **tuning).fit_predict(X)


ROWS = np.random.default_rng(0).normal(size=(200, 1))


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"n_states": "two"}, [ROWS], "whole number or 'auto'"),
        ({"n_states": "auto", "window": 3}, [ROWS], "cannot choose the number"),
        ({"time_scale": 0}, [ROWS], "time_scale must be at least 1"),
        ({"time_scale": 50, "kind": "level"}, [ROWS], "means kind='shape'"),
        ({"kind": "pitch"}, [ROWS], "kind must be one of"),
        ({"kind": "shape", "l2": 1}, [ROWS], "l2 has no effect with kind='shape'"),
        ({"kind": "shape", "method": "sdp"}, [ROWS], "method has no effect"),
        ({"kind": "shape"}, [ROWS[:100]], "at least 128 positions"),
        ({"kind": "shape"}, np.split(ROWS, 20), "sequences of at least 24"),
        ({"kind": "shape"}, [[["a"], ["b"]] * 100], "only numeric columns"),
        ({"kind": "shape"}, [ROWS * np.ones(65)], "at most 64 columns"),
    ],
)
def test_refusals(options, X, message):
    with pytest.raises(ValueError, match=message):
        ChainClustering(**options).fit(X)


def test_covering_is_its_definition(rng):
    def runs(labels):
        return [set(run) for run in np.split(np.arange(30), np.flatnonzero(np.diff(labels)) + 1)]

    for true, found in chains.states(rng, 40, 30, 3, 0.8).reshape(20, 2, 30):
        best = (len(a) * max(len(a & b) / len(a | b) for b in runs(found)) for a in runs(true))
        assert covering(true, found) == pytest.approx(sum(best) / 30)
    assert covering([["a"] * 2, [], ["a", "a", None]], [[0, 0], [], [0, 0, 0]]) == pytest.approx(
        5 / 6
    )
    with pytest.raises(ValueError, match="no labelled items"):
        covering([[None]], [[0]])
