"""What releases have given users: the public interface, and the models in tests/models.

After changing a name, an option or a kind of model, run this file. It pins what is new, and never
changes a pinned model. It drops a line of the interface only if the changelog has its upgrade step.
"""

import importlib.util
import inspect
import json
import re
from pathlib import Path

import numpy as np
import pinned_commands
import scipy.sparse
from cases import CASES, LABELS, ROWS, cut, plain

import margent
from margent._cli.main import main as commands
from margent._storage.container import FORMAT_VERSION

INTERFACE = Path(__file__).with_name("public_interface.txt")
CHANGELOG = Path(__file__).parents[1] / "CHANGELOG.md"
FOLDER = Path(__file__).with_name("models") / f"v{FORMAT_VERSION}"
MODULES = ["", ".metrics", ".plots", ".compat.pycrfsuite", ".compat.sklearn_crfsuite"]
MODULES += [
    f".compat.sklearn_crfsuite.{name}" for name in ("metrics", "scorers", "trainer", "utils")
]
WITH_TORCH = [".torch", ".compat.torchcrf"]
ABSENT = [] if importlib.util.find_spec("torch") else WITH_TORCH
MODULES += [name for name in WITH_TORCH if name not in ABSENT]

WORDS = [[("Ab", "é", "x1", "cd")[2 * k + t % 2] for t, k in enumerate(y)] for y in cut(8)(LABELS)]
TAGS = [[("O", "B-X")[k] for k in y] for y in cut(8)(LABELS)]
DICTS = [[{"w": w, "n": len(w)} for w in words] for words in WORDS]
VECTORS = [[{"w": w, "v": [len(w), 0.5]} for w in words] for words in WORDS]
GAPS = np.where(np.arange(96)[:, None] % 31 == [5, 9], np.nan, ROWS)
TEMPLATE = margent.Template('u:%X[0,0]/%t[@1,0,"^\\u"]\nb:%m[0,0,"\\d"]\nb')
TEXTS = ["Lima is far.", "We saw New York,\nand 東京.", "", "In May 2024"]
SPANS = [[(0, 4, "city")], [(7, 15, "city"), (21, 23, "city")], [], [(3, 11, 7)]]
NESTED = [SPANS[0], [*SPANS[1], (11, 15, "town")], [], [*SPANS[3], (7, 11, 7)]]
TERMS = margent.Terms({"known": ["Ab é", "new york"], "other": ["cd"]})
STEPS = np.arange(1200)[:, None]
JITTER = 0.1 * np.random.RandomState(0).normal(size=STEPS.shape)
WAVES = np.where(STEPS < 600, STEPS % 20, -STEPS % 20) / 10 + JITTER
TONES = np.sin(np.cumsum(0.5 + 0.5 * (STEPS // 100 % 2), axis=0)) + JITTER
HALVES = np.repeat([0, 1], 600)
SINGLE_PRECISION = ("filters", "recording")
LEARNT = margent.WordVectors([[w for w in words if w != "cd"] for words in WORDS], dimensions=2)
SVM = {"beta": np.inf, "cost": 1}


class Named(margent.ChainClustering):
    """It is saved as its base class."""

    def fit(self, X, y=None):
        known = [[("low", "high")[k] for k in LABELS[:8]] + [None] * (len(x) - 8) for x in X]
        return super().fit(X, known=known)


# For each file: the estimator, its samples and labels, and the code that loading needs.
MODELS = {f"{name}.margent": (c.make(), *c.data(), c.code) for name, c in CASES.items()} | {
    name: (model, X, y, {})
    for name, model, X, y in [
        ("text.margent", margent.ChainTagger(features="text", constraints="bio"), WORDS, TAGS),
        ("template.margent", margent.ChainTagger(features=TEMPLATE, **SVM), WORDS, TAGS),
        ("vectors.margent", margent.ChainTagger(hidden_states=2), VECTORS, TAGS),
        ("attributes.crfsuite", margent.ChainTagger(fit_intercept=False), DICTS, TAGS),
        (
            "kernel.margent",
            margent.MulticlassClassifier(kernel="rbf"),
            scipy.sparse.csr_matrix(ROWS[:12]),
            LABELS[:12],
        ),
        (
            "scaled.margent",
            margent.BagClassifier(kernel="poly", standardize=True),
            *CASES["BagClassifier"].data(),
        ),
        ("sdp.margent", margent.MaxMarginClustering(), ROWS[:12], None),
        ("low_rank.margent", margent.ChainClustering(method="sdp"), [ROWS] * 3, None),
        ("window.margent", margent.ChainClustering(window=3, kernel="rbf"), [GAPS[:16]], None),
        ("terms.margent", margent.ChainTagger(features=["characters", TERMS]), WORDS, TAGS),
        ("word_vectors.margent", margent.ChainTagger(features=["text", LEARNT]), WORDS, TAGS),
        ("SpanTagger.margent", margent.SpanTagger(features=["auto", TERMS]), TEXTS, SPANS),
        ("nested.margent", margent.SpanTaggerCV(betas=[3], l2s=[1], cv=2), TEXTS * 2, NESTED * 2),
        ("places.margent", margent.ChainTagger(features=["text", "places"]), WORDS, TAGS),
        ("filters.margent", margent.ChainClustering(kind="shape"), [WAVES], None),
        ("autoregression.margent", margent.ChainClustering(kind="shape"), [TONES], None),
        (
            "durable.margent",
            margent.ChainClustering(kind="level", min_duration=5),
            [ROWS] * 3,
            None,
        ),
        ("named.margent", Named(3), [ROWS] * 3, None),
        (
            "recording.margent",
            margent.ChainTagger(features="recording"),
            *map(cut(40), (WAVES, HALVES)),
        ),
        ("words.margent", margent.ChainClustering(features="text", method="ratio"), WORDS, None),
    ]
}


def behaviour(model, X):
    """What a saved model must go on giving."""
    found = {"class": type(model).__name__, "labels": plain(model.predict(X))}
    if type(model).__name__.startswith("SpanTagger"):
        found["probabilities"] = [span.pop() for spans in found["labels"] for span in spans]
    if getattr(model, "beta", 1) < np.inf and hasattr(model, "predict_proba"):
        found["probabilities"] = np.vstack(model.predict_proba(X)).round(10).ravel()[:48].tolist()
    found["objective"] = model.objective_
    return found


def interface():
    """One line for each name, attribute, argument and flag."""
    for module in (importlib.import_module(f"margent{name}") for name in MODULES):
        for name in module.__all__:
            yield from _described(f"{module.__name__}.{name}", getattr(module, name))
    for name, case in CASES.items():
        yield from (f"margent.{name}.{key}" for key in vars(case.fitted()) if key.endswith("_"))
    for name, command in commands.commands.items():
        for own in command.params:
            default = own.default if isinstance(own.default, str | int | float) else None
            if default is False and not own.secondary_opts:
                default = None  # Click 8.2 fills in a flag's default, and later versions do not.
            choices = getattr(own.type, "choices", [None])
            for flag in [*own.opts, *own.secondary_opts]:
                start = f"margent {name} {flag} default={default} required={own.required}"
                yield from (f"{start} {choice or ''}".rstrip() for choice in choices)


def _described(path, thing):
    yield path
    if inspect.isclass(thing):
        ours = [kind for kind in thing.__mro__ if kind.__module__.startswith("margent")]
        for name in {name for kind in ours for name in vars(kind)}:
            if name == "__init__" or not (name.startswith("_") or name.endswith("_request")):
                yield from _described(f"{path}.{name}", getattr(thing, name))
    elif inspect.isfunction(thing) or inspect.ismethod(thing):
        for place, own in enumerate(inspect.signature(thing).parameters.values()):
            default = "" if own.default is own.empty else f"={own.default!r}"
            where = "keyword" if own.kind in (own.KEYWORD_ONLY, own.VAR_KEYWORD) else place
            if own.name != "self":
                yield f"{path}({own.name}{default}) {where}"


def pinned_interface():
    return set(INTERFACE.read_text().splitlines()) if INTERFACE.exists() else set()


def unannounced(lines, changelog=None):
    """Those lines of the interface whose flag, argument or name the newest upgrade steps lack."""
    changelog = CHANGELOG.read_text() if changelog is None else changelog
    steps = changelog.partition("### Upgrade steps")[2].split("\n#")[0]
    named = set(re.findall(r"[-\w]+", " ".join(re.findall("`([^`]*)`", steps))))
    subject = re.compile(r"margent \w+ (\S+)|.*?\((\w+)|.*\.(\w+)")
    return [line for line in lines if next(filter(None, subject.match(line).groups())) not in named]


def pin():
    lines = {*unannounced(pinned_interface()), *interface()}
    absent = tuple(f"margent{module}." for module in ABSENT)
    lines |= {line for line in pinned_interface() if line.startswith(absent)}
    INTERFACE.write_text("".join(f"{line}\n" for line in sorted(lines)))
    pinned_commands.pin()
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name, (model, X, y, code) in MODELS.items():
        if not (path := FOLDER / name).exists():
            model.fit(X, y).save(path)
            found = behaviour(margent.load(path, **code), X)
            path.with_suffix(".json").write_text(json.dumps(found) + "\n")


if __name__ == "__main__":
    pin()
