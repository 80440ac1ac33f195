"""Pretrained encoders as features: python benchmarks/pretrained.py [PART...]

The parts are few, fine-tuned, distilled, whole, spans, static-speed and memory. They need the extra
``pretrained``, and take about a quarter of an hour on two cores.
"""

import functools
import random
import resource
import sys
import warnings

import confidence
import numpy as np
import spans
import torch
import torch_encoder
from workloads import table, timed

import margent
from margent import ChainTagger, Pretrained, SpanTagger
from margent._features.pretrained.encoder import TransformerEncoder
from margent.metrics import entity_f1

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MBERT, ROBERTA = "google-bert/bert-base-multilingual-cased", "FacebookAI/roberta-base"
RECIPE = {"cost": 3, "constraints": "bio", "tol": 0.01}
encoder = functools.cache(Pretrained)


def lines(texts, found):
    """Raw texts as the words and BIO tags of each line."""
    notes = ("".join(f"T1\t{x} {a} {b}\t\n" for a, b, x in own) for own in found)
    pairs = [x for own in map(torch_encoder.tagged_lines, texts, notes) for x in own]
    return tuple(map(list, zip(*pairs, strict=True)))


@functools.cache
def load(name):
    """The training set, the one that the few-labels draws are scored on, and the test set."""
    if name == "Spanish":
        parts = confidence.spanish(("train", "testa", "testb"))
        return [([[token[0] for token in x] for x in X], y) for X, y in parts]
    train, test = (lines(*part) for part in spans.SETS[name]())
    return train, test, test


def drawn(data, seed, count):
    places = random.Random(seed).sample(range(len(data[0])), min(count, len(data[0])))
    return [[side[n] for n in places] for side in data]


def draws(name):
    train, scored, _ = load(name)
    return [drawn(train, seed, 300) for seed in (0, 1)], drawn(
        scored, 99, 400 if name == "Spanish" else 500
    )


def remember_encodings():
    """Let fits share the encoder's work. Their times then leave it out."""
    encode, seen = TransformerEncoder.encode, {}

    def remembered(self, texts, *places):
        if (key := (id(self), *texts)) not in seen:
            seen[key] = encode(self, texts, *places)
        return seen[key].copy()

    TransformerEncoder.encode = remembered


def few():
    row = table("data", "features", "F1", "with no other option", "tuned; its betas", "first fit s")
    jobs = [("Spanish", MBERT, None), ("Spanish", MBERT, 0), ("fashion", ROBERTA, None)]
    jobs += [("fashion", MINILM, None), ("fashion", MINILM, 0), ("fashion", ROBERTA, 0)]
    jobs += [("wlp", ROBERTA, None), ("wlp", MINILM, None)]
    for name, model, layers in [*((x, None, None) for x in ("Spanish", "fashion", "wlp")), *jobs]:
        (trains, (X, y)), scores = draws(name), []
        features = ["text", encoder(model, layers)] if model else "text"
        grid = {"cost_scales": [1], "l2s": [3, 9], "scoring": "entity_f1", "tol": 0.01}
        for train in trains:
            tuned = margent.ChainTaggerCV(features=features, constraints="bio", **grid)
            taggers = [ChainTagger(features=features, **RECIPE), ChainTagger(features=features)]
            taggers += [tuned] * (model in (MBERT, ROBERTA) and layers is None)
            seconds = [timed(tagger.fit, *train)[1] for tagger in taggers]
            scores.append([100 * entity_f1(y, tagger.predict(X)) for tagger in taggers])
        means = [f"{score:.1f}" for score in np.mean(scores, axis=0)]
        tuning = f"{means[2]}; {tuned.best_params_['beta']:g}" if means[2:] else ""
        row(name, features, *means[:2], tuning, f"{seconds[0]:.1f}")


def in_parts(data):
    """The example takes no more than the encoder's window, so long samples are cut at an O."""
    X, y = [], []
    for words, tags in zip(*data, strict=True):
        while len(words) > 150:
            cut = tags.index("O", 120) if "O" in tags[120:] else 120
            X, y, words, tags = [*X, words[:cut]], [*y, tags[:cut]], words[cut:], tags[cut:]
        X, y = [*X, words], [*y, tags]
    return X, y


def fine_tuned():
    example, row = torch_encoder.example, table("data", "epochs", "F1", "seconds")
    for name in ("fashion", "wlp"):
        trains, scored = draws(name)
        *trains, (X, y) = map(in_parts, [*trains, scored])
        for epochs in (3, 10):
            results = []
            for train in trains:
                torch.manual_seed(0)
                model = example["Tagger"](sorted({tag for tags in train[1] for tag in tags}))
                seconds = timed(example["train"], model, *train, epochs)[1]
                results.append((100 * entity_f1(y, example["predict"](model, X)), seconds))
            row(name, epochs, *(f"{x:.1f}" for x in np.mean(results, axis=0)))


def distilled():
    (trains, (X, y)), (raw, _) = draws("Spanish"), drawn(load("Spanish")[0], 7, 3200)
    row = table("tagger", "F1", "calibration error")
    print(f"{sum(map(len, raw)):,} raw tokens", file=sys.stderr)
    for train in trains:
        teacher = ChainTagger(features=["text", encoder(MBERT, None)], **RECIPE).fit(*train)
        plain, student = (
            ChainTagger(features="text", **RECIPE).fit(*train),
            margent.distil(teacher, raw),
        )
        for title, tagger in {"plain": plain, "teacher": teacher, "student": student}.items():
            found = confidence.outcomes(map(confidence.entities, y), tagger.predict_spans(X))
            f1 = 100 * entity_f1(y, tagger.predict(X))
            row(title, f"{f1:.1f}", f"{confidence.calibration_error(*found):.3f}")


def whole():
    row = table("whole test set, first draw", "plain", "with the encoder")
    for name, model in (("Spanish", MBERT), ("fashion", ROBERTA), ("wlp", ROBERTA)):
        train, (X, y) = draws(name)[0][0], load(name)[2]
        taggers = (
            ChainTagger(features=x, **RECIPE) for x in ("text", ["text", encoder(model, None)])
        )
        row(name, *(f"{100 * entity_f1(y, x.fit(*train).predict(X)):.1f}" for x in taggers))


def with_spans():
    row = table("SpanTagger with MiniLM", "F1", "calibration error", "fit s")
    for name in ("fashion", "litbank", "csabstruct"):
        train, (texts, gold) = spans.SETS[name]()
        tagger, seconds = timed(SpanTagger(features=["auto", encoder(MINILM, None)]).fit, *train)
        found = tagger.predict(texts)
        error = confidence.calibration_error(*confidence.outcomes(gold, found))
        f1 = 100 * margent.metrics.span_report(gold, found)["f1"]
        row(name, f"{f1:.1f}", f"{error:.3f}", f"{seconds:.0f}")


def static_speed():
    train, (X, _) = draws("Spanish")[0][0], load("Spanish")[2]
    taggers = [ChainTagger(features=x).fit(*train) for x in ("text", ["text", encoder(MBERT, 0)])]
    plain, static = np.median([[timed(x.predict, X)[1] for x in taggers] for _ in range(9)], axis=0)
    print(f"\nStatic vectors tag at {plain / static:.2f} of the plain speed.")


def memory():
    """Run it alone, since it reports the process's peak."""
    (X, _), _, _ = load("Spanish")
    model = (
        ChainTagger(features=Pretrained(MINILM, 1)).fit(X[:2], [[0] * len(x) for x in X[:2]])._model
    )
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    rows = type(model.scorer.encoder)(model.scorer.encoder.sources).fit(X * 4).dense
    rise = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000 - before
    print(
        f"\n{len(rows):,} tokens: {rows.nbytes / 1e6:.0f} MB of rows; the peak rose {rise:.0f} MB."
    )


PARTS = {"few": few, "fine-tuned": fine_tuned, "distilled": distilled, "whole": whole}
PARTS |= {"spans": with_spans, "static-speed": static_speed, "memory": memory}

if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    if sys.argv[1:] != ["memory"]:
        remember_encodings()
    for part in sys.argv[1:] or list(PARTS)[:-1]:
        PARTS[part]()
