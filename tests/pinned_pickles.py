"""Pickles that a release made from made-up data, with what each must go on giving.

With a release installed, `python tests/pinned_pickles.py NAME` writes tests/pickles/NAME. The
pickles name the classes and functions of this file, so those keep their names.
"""

import enum
import json
import pickle
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pinned_commands
import scipy.sparse
from cases import CASES, LABELS, ROWS, cut, plain
from promises import DICTS, LEARNT, MODELS, SPANS, TAGS, TEMPLATE, TERMS, TEXTS, WORDS
from sklearn.base import clone

import margent
from margent.compat import pycrfsuite, sklearn_crfsuite

FOLDER = Path(__file__).with_name("pickles")


class Side(enum.IntEnum):
    LEFT = 0
    RIGHT = 1


class OwnTagger(margent.ChainTagger):
    def __init__(self, *, note="mine", l2=1.0):
        super().__init__(l2=l2)
        self.note = note


def lengths(words):
    return [{"n": len(word)} for word in words]


def products(rows, others):
    return (1 + np.asarray(rows) @ np.asarray(others).T / 9) ** 2


CHAINS, FRAME = CASES["ChainTagger"].data(), pd.DataFrame(ROWS, columns=["a", "b"])
FITS = {Path(name).stem: (model, X, y) for name, (model, X, y, _) in MODELS.items()} | {
    "function": (margent.ChainTagger(features=["text", lengths, TEMPLATE]), WORDS, TAGS),
    "kernel_function": (margent.MulticlassClassifier(kernel=products), ROWS[:12], LABELS[:12]),
    "window_function": (margent.ChainClustering(kernel=products), [ROWS[:16]], None),
    "precomputed": (
        margent.MulticlassClassifier(kernel="precomputed"),
        products(ROWS[:12], ROWS[:12]),
        LABELS[:12],
    ),
    "enumerated": (margent.ChainTagger(), *CASES["ChainTagger"].data(names=list(Side))),
    "subclass": (OwnTagger(note="kept"), *CHAINS),
    "frame": (margent.MultiLabelClassifier(), FRAME, CASES["MultiLabelClassifier"].data()[1]),
    "sparse": (margent.ChainTagger(), [*map(scipy.sparse.csr_matrix, CHAINS[0])], CHAINS[1]),
    "tokenizer": (margent.SpanTagger(tokenizer=str.split, threshold=0.3), TEXTS, SPANS),
    "span_vectors": (margent.SpanTagger(features=["auto", LEARNT]), TEXTS, SPANS),
}
INPUTS = {name: X for name, (_, X, _) in FITS.items()}
INPUTS |= {"calibrated": CHAINS[0], "changed": WORDS, "imported": DICTS, "command": WORDS}
# The command line's models keep a layout, of which there are these kinds.
LAYOUTS = ("conllu_key", "recording", "segment_recording")


def made():
    """Each thing to pickle, by its name."""
    things = {name: clone(model).fit(X, y) for name, (model, X, y) in FITS.items()}
    noisy = cut(8)(np.where(np.arange(96) % 7, LABELS, 1 - LABELS))
    svm = margent.ChainTagger(beta=np.inf, cost=1).fit(*CHAINS)
    things["calibrated"] = svm.calibrate(CHAINS[0], noisy)
    things["changed"] = margent.ChainTagger(features=lengths).fit(WORDS, TAGS)
    things["changed"].set_params(features="text", l2=5.0)
    things["unfitted"] = margent.ChainTagger(features=TEMPLATE, random_state=3)
    things["drop_in"] = crf = sklearn_crfsuite.CRF().fit(DICTS, TAGS, DICTS, TAGS)
    things["imported"] = margent.load(crf.modelfile.name)
    things["trainer"] = trainer = pycrfsuite.Trainer(verbose=False)
    for items, tags in zip(DICTS, TAGS, strict=True):
        trainer.append(items, tags)
    things["others"] = {
        "tagger": crf.tagger_,
        "items": pycrfsuite.ItemSequence(DICTS[0]),
        "spans": things["text"].predict_spans(WORDS[:1]),
        "graph": margent.Graph([[1.0], [2.0]], [(0, 1)]),
        "names": [margent.load, margent.read_conll, margent.grid_edges, margent.Structure],
    }
    with tempfile.TemporaryDirectory() as folder:
        rows = [
            [f"{t} {w} -" for w, t in zip(*s, strict=True)] for s in zip(WORDS, TAGS, strict=True)
        ]
        text = "\n\n".join(map("\n".join, rows))
        command = ["train", "-", "--label", "0", "--columns", "1", "-q", "-o", f"{folder}/m"]
        subprocess.run([sys.executable, "-m", "margent", *command], input=text.encode(), check=True)
        things["command"] = margent.load(f"{folder}/m")
        for name in LAYOUTS:
            case = pinned_commands.CASES[name]
            pinned_commands.run(case.fit, case, case.training, f"{folder}/m")
            things[f"layout_{name}"] = margent.load(f"{folder}/m")
        Path(folder, "a.txt").write_text("mix salt well")
        Path(folder, "a.ann").write_text("T1\tA 0 3;9 13\tmix well\n")
        things["text_things"] = {
            "vectors": LEARNT,
            "terms": TERMS,
            "read": margent.read_spans(folder),
            "found": things["SpanTagger"].predict(TEXTS),
            "page": margent.highlight(TEXTS, SPANS),
            "doubts": margent.audit(margent.ChainTagger(), CHAINS[0], noisy, cv=2)[:2],
        }
    return things


def facts(name, thing):
    """Its class, options, fitted attributes and predictions, as JSON has them."""
    if name == "others":
        return {
            "tags": thing["tagger"].tag(thing["items"]),
            "items": thing["items"].items(),
            "spans": [span._asdict() for span in thing["spans"][0]],
            "graph": [type(thing["graph"]) is margent.Graph, thing["graph"].nodes],
            "names": [getattr(margent, own.__name__) is own for own in thing["names"]],
        }
    if name == "text_things":
        return {
            "vectors": thing["vectors"].transform(["Ab", "unseen"]).tolist(),
            "terms": thing["terms"] == TERMS,
            "read": _as_json([thing["read"], thing["read"][1][0][0].pieces]),
            "found": [[span._asdict() for span in spans] for spans in thing["found"]],
            "page": thing["page"]._repr_html_(),
            "doubts": [_as_json(doubt._asdict()) for doubt in thing["doubts"]],
        }
    if name.startswith("layout_"):
        case = pinned_commands.CASES[name.removeprefix("layout_")]
        with tempfile.TemporaryDirectory() as folder:
            thing.save(f"{folder}/m")
            return {"output": pinned_commands.run(case.use, case, case.later, f"{folder}/m").stdout}
    if name == "trainer":
        with tempfile.TemporaryDirectory() as folder:
            thing.append(DICTS[0], TAGS[0])
            thing.train(f"{folder}/m")
            return {"labels": margent.load(f"{folder}/m").predict(DICTS)}
    found = {"class": type(thing).__name__, "options": _as_json(thing.get_params(deep=False))}
    if name == "drop_in":
        found["iterations"] = _as_json(thing.training_log_.iterations)
        found["state_features_"] = _as_json(thing.state_features_)
        return found | {"marginals": _as_json(thing.predict_marginals(DICTS[:2]))}
    if name == "unfitted":
        return found
    for key in dir(thing):
        if key.endswith("_") and not key.startswith("_") and hasattr(thing, key):
            found[key] = _as_json(getattr(thing, key))
    found["labels"] = _as_json(thing.predict(INPUTS[name]))
    if getattr(thing, "prediction_beta_", 1) < np.inf and hasattr(thing, "predict_proba"):
        found["probabilities"] = _as_json(np.vstack(thing.predict_proba(INPUTS[name]))[:16])
    return found


def _as_json(value):
    value = plain(value)
    if isinstance(value, dict):
        return {str(key): _as_json(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [_as_json(entry) for entry in value]
    if type(value) in (str, int, float, bool, type(None)):
        return value
    if isinstance(value, margent.Structure):
        return type(value).__name__
    return value.__name__ if callable(value) else repr(value)


def pin(release):
    (folder := FOLDER / release).mkdir(parents=True)
    expected = {}
    for name, thing in made().items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(thing))
        if name in ("function", "window"):
            joblib.dump(thing, folder / f"{name}.joblib")
            (folder / f"{name}.oldest").write_bytes(pickle.dumps(thing, protocol=1))
        expected[name] = facts(name, thing)
    lines = [f"{json.dumps(name)}: {json.dumps(own)}" for name, own in expected.items()]
    (folder / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    from pinned_pickles import pin as importable  # So that no pickle names __main__.

    warnings.simplefilter("ignore")
    importable(sys.argv[1])
