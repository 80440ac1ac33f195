"""The pickles of any release open whole."""

import io
import json
import pickle

import joblib
import pinned_pickles
import pytest
from cases import CASES
from promises import SINGLE_PRECISION

FILES = sorted(path for path in pinned_pickles.FOLDER.glob("*/*") if path.suffix != ".json")


def opened(path):
    return joblib.load(path) if path.suffix == ".joblib" else pickle.loads(path.read_bytes())


def fitted(model, X, y):
    return model.fit(X, y)


def assert_holds(found, expected, within, place="it"):
    """Later releases may add attributes, and round differently."""
    if isinstance(expected, dict):
        for key, entry in expected.items():
            assert_holds(found[key], entry, within, f"{place}[{key!r}]")
    elif isinstance(expected, list):
        assert len(found) == len(expected), place
        for own, entry in zip(found, expected, strict=True):
            assert_holds(own, entry, within, place)
    else:
        assert type(found) is type(expected), place
        assert found == pytest.approx(expected, abs=within, nan_ok=True), place


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_pickle_is_what_it_was(path):
    expected = json.loads(path.with_name("expected.json").read_text())[path.stem]
    within = 1e-4 if path.stem in SINGLE_PRECISION else 1e-9
    for thing in (opened(path), pickle.loads(pickle.dumps(opened(path)))):
        assert_holds(pinned_pickles.facts(path.stem, thing), expected, within)


@pytest.mark.parametrize("name", [*pinned_pickles.FITS, "imported", "unfitted"])
def test_a_new_pickle_names_only_public_classes(name):
    modules = set()

    class Watcher(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    pinned = sorted(pinned_pickles.FOLDER.glob(f"*/{name}.pickle"))
    estimator = opened(pinned[0]) if pinned else fitted(*pinned_pickles.FITS[name])
    assert type(Watcher(io.BytesIO(pickle.dumps(estimator))).load()) is type(estimator)
    assert not [module for module in modules if module.startswith("margent.")]


def test_an_option_that_a_pickle_lacks_gets_its_default():
    tagger = CASES["ChainTagger"].fitted(l2=3.0)
    del tagger.min_count
    assert pickle.loads(pickle.dumps(tagger)).get_params() == type(tagger)(l2=3.0).get_params()


def test_every_estimator_has_a_way_to_be_pinned():
    assert set(CASES) <= set(pinned_pickles.FITS)
