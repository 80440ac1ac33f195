"""What holds for odd and bad input, whichever estimator gets it."""

import _thread
import multiprocessing
import pickle
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cases import CASES, CYCLE, LABELS, ROWS, Choice, plain
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import margent
from margent import Graph, GraphTagger, MultiLabelClassifier
from margent._solvers.monitor import Monitor


def over(*without):
    chosen = {name: case for name, case in CASES.items() if not name.endswith(without)}
    return pytest.mark.parametrize("case", chosen.values(), ids=chosen)


every, supervised = over(), over("Clustering")
REFUSED = (ValueError, TypeError)


def test_there_is_a_case_for_every_estimator():
    # SpanTagger takes no numbers, so tests/spans has its share of these tests.
    assert {*CASES, "SpanTagger", "SpanTaggerCV"} == {
        n for n in margent.__all__ if hasattr(getattr(margent, n), "fit")
    }


def refuses(case, X, y, message, **options):
    """It is refused in words, and the last model stays."""
    model = case.fitted()
    before = plain(model.predict(case.data()[0]))
    with pytest.raises(REFUSED, match=message):
        model.set_params(**options).fit(X, y)
    assert plain(model.predict(case.data()[0])) == before


@pytest.mark.slow
@every
def test_no_data(case):
    refuses(case, case.samples(ROWS[:0]), case.labels and [], "no training data|0 sample")


@supervised
def test_lengths_that_differ(case):
    X, y = case.data()
    refuses(case, X, y[:-1], rf"sample {len(y) - 1}\b|shape \({len(y)},")


@supervised
def test_a_string_as_the_labels(case):
    X, y = case.data()
    refuses(case, X, "a" * len(y), "y must")


@pytest.mark.slow
@every
@pytest.mark.parametrize("bad", [np.nan, np.inf, None])
def test_a_value_that_is_no_number(case, bad):
    rows = ROWS.astype(object if bad is None else float)
    rows[49, 1] = bad
    X, y = case.data(rows)
    if case.kind is margent.ChainClustering and bad is not np.inf:
        with pytest.warns(UserWarning, match="1 of 192 values are missing"):
            assert (
                margent.metrics.one_to_one_error(LABELS, np.ravel(case.make().fit_predict(X)))
                < 0.05
            )
        return
    sample = 49 * len(X) // 96
    refuses(case, X, y, rf"sample {sample}\b")
    with pytest.raises(REFUSED, match=rf"sample {sample}\b"):
        case.fitted().predict(X)


@pytest.mark.slow
@every
@pytest.mark.parametrize("scales", [(1e3, 1e3), (1e9, 1e9), (1e5, 1.0), (-1.0, -1.0)])
def test_large_and_negative_values_give_right_answers_or_name_scaling(case, scales):
    X, y = case.data(ROWS * np.array(scales))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = case.make(**({"max_iter": 300} if y else {})).fit(X, y)
    assert all(w.category is ConvergenceWarning and "scal" in str(w.message) for w in caught)
    assert np.isfinite(model.objective_)
    if hasattr(model, "predict_proba"):
        assert np.isfinite(np.concatenate(model.predict_proba(X))).all()
    if not caught and y:
        assert plain(model.predict(X)) == plain(y)
    elif not caught:
        assert margent.metrics.one_to_one_error(LABELS, np.ravel(model.predict(X))) < 0.05


@pytest.mark.slow
@every
def test_any_form_of_array_gives_one_model_and_is_left_alone(case):
    expected, frozen = case.fitted().objective_, np.asfortranarray(ROWS, float)
    frozen.flags.writeable = False
    for rows in (frozen, ROWS.astype(np.int8), ROWS.tolist(), pd.DataFrame(ROWS, columns=[*"ab"])):
        assert case.make().fit(*case.data(rows)).objective_ == pytest.approx(expected, rel=1e-9)
        assert np.array_equal(rows, ROWS)
    X, y = case.data()
    model = case.make().fit(iter(X), y and iter(y))
    assert model.objective_ == pytest.approx(expected, rel=1e-9)
    assert plain(model.predict(iter(X))) == plain(model.predict(X))


@over("Clustering", "LabelClassifier", "Predictor")
@pytest.mark.parametrize(
    "names", [("a\0", "a\0:\n😀"), ("", "\udc80"), (-1, 2**40), np.array([3, 7], np.int8)], ids=str
)
def test_labels_come_back_as_they_went_in(case, names, tmp_path):
    X, y = case.data(names=names)
    case.make().fit(X, y).save(tmp_path / "m")
    found = margent.load(tmp_path / "m").predict(X)
    assert plain(found) == plain(y)
    first = found[0][0] if isinstance(found, list) else found[0]
    assert type(first) is type(names[0]) or np.dtype(type(first)) == np.dtype(type(names[0]))


@over("Clustering", "LabelClassifier", "Predictor", "BagClassifier")
def test_one_label_only(case):
    X, y = case.data(names=("A", "A"))
    assert plain(case.make().fit(X, y).predict(X)) == y


@pytest.mark.slow
@every
def test_numpy_scalars_as_options(case, tmp_path):
    model = case.fitted(max_iter=np.int32(500), random_state=np.uint8(0))
    assert model.objective_ == case.fitted(max_iter=500).objective_
    model.save(tmp_path / "m")
    assert margent.load(tmp_path / "m", **case.code).max_iter == 500


@pytest.mark.slow
@every
def test_bad_options(case):
    names = case.make().get_params()
    for name, value in [
        ("l2", -1),
        ("l2s", [-1]),
        ("solver", "sgd"),
        ("method", "em"),
        ("tol", ""),
    ]:
        if name in names:
            refuses(case, *case.data(), name, **{name: value})


@every
def test_the_iteration_limit(case):
    options = {"method": "sdp"} if case.kind is margent.MaxMarginClustering else {"tol": 1e-12}
    with pytest.warns(ConvergenceWarning) as caught:
        assert not case.fitted(max_iter=1, **options).converged_
    assert {Path(warning.filename).name for warning in caught} == {"cases.py"}


@every
def test_before_fitting(case, tmp_path):
    model, (X, y) = case.make(), case.data()
    calls = {"predict": [X], "predict_proba": [X], "score": [X, y], "save": [tmp_path / "m"]}
    calls |= {"log_probability": [X, y], "calibrate": [X, y]}
    for name in filter(lambda name: hasattr(case.kind, name), calls):
        with pytest.raises(NotFittedError):
            getattr(model, name)(*calls[name])


@every
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_pickles_and_forks_agree(case):
    model, X = case.fitted(), case.data(ROWS / 9)[0]
    method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    expected = plain(getattr(model, method)(X))
    with ThreadPoolExecutor(4) as pool:
        assert all(plain(found) == expected for found in pool.map(getattr(model, method), [X] * 12))
    assert plain(getattr(pickle.loads(pickle.dumps(model)), method)(X)) == expected
    if sys.platform == "linux":  # Windows has no fork, and macOS no safe one.
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert plain(pool.apply(getattr(model, method), [X])) == expected


@supervised
@pytest.mark.usefixtures("interruptible")
def test_an_interrupt_keeps_the_last_model(case, monkeypatch):
    model, record = case.fitted(), Monitor.record
    before = model.objective_

    def interrupted(self, *args, **options):
        _thread.interrupt_main()
        record(self, *args, **options)

    monkeypatch.setattr(Monitor, "record", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*case.data(2 * ROWS))
    assert model.objective_ == before


@every
def test_a_cut_file_and_a_missing_folder(case, tmp_path):
    model, path = case.fitted(), tmp_path / "m"
    model.save(path)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ValueError, match="damaged"):
        margent.load(path, **case.code)
    with pytest.raises(ValueError, match="folder does not exist"):
        model.save(tmp_path / "no" / "m")


def test_a_structure_has_its_own_labels():
    case = CASES["StructuredPredictor"]
    X, y = case.data(names="ab")
    assert case.make(structure=Choice("ab")).fit(X, y).predict(X) == y


def test_graphs_with_only_entities_marked_are_refused_and_a_prior_is_the_remedy():
    case = CASES["GraphTagger"]
    (X, true), marked = case.data(names=("O", "B-X")), case.data(names=(None, "B-X"))[1]
    marked = [[label if t % 2 else None for t, label in enumerate(own)] for own in marked]
    with pytest.raises(ValueError, match=r"class_prior=.'O'"):
        GraphTagger().fit(X, marked)
    assert GraphTagger(class_prior={"O": 1 - LABELS.mean()}).fit(X, marked).predict(X) == true


def test_label_sets_with_no_zero_are_refused():
    with pytest.raises(ValueError, match="only 1s and unknowns"):
        MultiLabelClassifier().fit(ROWS, np.where(LABELS[:, None] == [0, 1], 1, np.nan))


def test_graph_nodes_take_what_a_chain_takes(tmp_path):
    names = ["a\0", "a", "b:\n😀"]
    nodes = [{names[k]: -1.0, names[2]: [k, 0.5]} for k in LABELS[:8]]
    X, y = [Graph(nodes, CYCLE), Graph([], [])], [LABELS[:8].tolist(), []]
    GraphTagger(l2=0.1).fit(X, y).save(tmp_path / "m")
    tagger = margent.load(tmp_path / "m")
    assert tagger.predict(X) == y
    assert set(tagger.feature_names_) == {"a\0", "a", "b:\n😀[0]", "b:\n😀[1]"}
    with pytest.raises(TypeError, match="sample 0, item 0"):
        tagger.predict([Graph(["a", "b"], [])])
