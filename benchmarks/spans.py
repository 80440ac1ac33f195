"""Score the default SpanTagger on raw text, beside sklearn-crfsuite on the same tokens.

python benchmarks/spans.py [NAME...] [--no-peer] [--long] [--wrapped]

--wrapped trains and scores on the texts both as they are and wrapped at 72 columns.
"""

import gzip
import itertools
import json
import re
import sys
import tarfile
import tempfile
import warnings

import sklearn_crfsuite
from datasets import DATA
from workloads import table, timed

from margent import SpanTagger, read_spans
from margent._features.tokens.words import tokenise
from margent.metrics import span_report


def fashion():
    return [read_spans(DATA / f"fashion/{part}.jsonl.gz") for part in ("training", "eval")]


def brat(name):
    with (
        tempfile.TemporaryDirectory() as folder,
        tarfile.open(DATA / f"{name}/{name}.tar.gz") as tar,
    ):
        tar.extractall(folder, filter="data")
        return [read_spans(f"{folder}/{part}") for part in ("train", "test")]


def wlp():
    return brat("wlp")


def litbank():
    return brat("litbank")


def csabstruct():
    """Each abstract as one line, with its sentences as the spans. It trains on the first 400."""
    parts = []
    for part, count in (("train", 400), ("test", None)):
        with gzip.open(DATA / f"csabstruct/{part}.jsonl.gz") as file:
            records = [json.loads(line) for line in file][:count]
        texts, spans = [], []
        for record in records:
            sentences = [sentence.strip() for sentence in record["sentences"]]
            starts = itertools.accumulate((len(x) + 1 for x in sentences), initial=0)
            own = zip(starts, sentences, record["labels"], strict=False)
            texts.append(" ".join(sentences))
            spans.append([(start, start + len(x), label) for start, x, label in own if x])
        parts.append((texts, spans))
    return parts


def wrapped(texts, width=72):
    """The texts with a line break for some spaces, so that offsets stay as they were."""
    full = re.compile(rf"^(?=.{{{width + 1}}})(.{{0,{width - 1}}}\S) (?=\S)", re.MULTILINE)
    while (again := [full.sub("\\1\n", text) for text in texts]) != texts:
        texts = again
    return texts


def ud_japanese():
    """Each sentence as it was written, with its words as the spans."""
    parts = []
    for part in ("dev", "test"):
        content = gzip.decompress((DATA / f"ud_japanese/ja_gsd-ud-{part}.conllu.gz").read_bytes())
        texts, spans = [], []
        for block in content.decode().strip().split("\n\n"):
            text, own = "", []
            for row in (line.split("\t") for line in block.split("\n") if line[0] != "#"):
                own.append((len(text), len(text) + len(row[1]), "word"))
                text += row[1] + " " * ("SpaceAfter=No" not in row[9])
            texts.append(text)
            spans.append(own)
        parts.append((texts, spans))
    return parts


class Peer:
    """sklearn-crfsuite with its tutorial's settings and kinds of feature, on BIO tags."""

    def fit(self, texts, spans):
        from margent._training.alignment import read_corpus

        corpus = read_corpus(texts, spans, None, None)
        tags = ["O"] * len(corpus.unknown)
        for first, end, label, _ in (span for span in corpus.spans if span.parent < 0):
            tags[first:end] = [f"B-{label}"] + [f"I-{label}"] * (end - first - 1)
        y = [tags[a:b] for a, b in itertools.pairwise(corpus.offsets())]
        self.crf = sklearn_crfsuite.CRF(
            c1=0.1, c2=0.1, max_iterations=100, all_possible_transitions=True
        ).fit(map(self.features, corpus.passages), y)
        return self

    def predict(self, texts):
        found = []
        for rows, starts, stops, cuts in (tokenise(text, None, 0) for text in texts):
            own, before = [], "O"
            lines = (rows[a:b] for a, b in zip(cuts, [*cuts[1:], None], strict=False))
            tags = [tag for line in lines for tag in self.crf.predict_single(self.features(line))]
            for tag, start, stop in zip(tags, starts, stops, strict=True):
                if tag[0] == "I" and tag[1:] == before[1:]:
                    own[-1][1] = stop
                elif tag != "O":
                    own.append([start, stop, tag[2:]])
                before = tag
            found.append(own)
        return found

    @staticmethod
    def features(rows):
        items = [
            {"bias": 1.0, "end3": w[-3:], "end2": w[-2:], "digit": w.isdigit()} for w, _ in rows
        ]
        for t, item in enumerate(items):
            for step in (-1, 0, 1):
                if 0 <= t + step < len(rows):
                    word = rows[t + step][0]
                    item[str(step)] = {
                        "w": word.lower(),
                        "title": word.istitle(),
                        "upper": word.isupper(),
                    }
                else:
                    item[f"edge{step}"] = True
        return items


SETS = {load.__name__: load for load in (fashion, wlp, ud_japanese, litbank, csabstruct)}


def main(arguments):
    warnings.simplefilter("ignore", UserWarning)  # wlp has spans that overlap or cut a word.
    SpanTagger().fit(["a b", "c"] * 9, [[(0, 3, "X")], []] * 9).predict(["a b"])
    kinds = {"margent": SpanTagger} | ({} if "--no-peer" in arguments else {"crfsuite": Peer})
    row = table("data", "tagger", "F1", "fit s", "characters tagged a second")
    for name in [name for name in SETS if name in arguments] or SETS:
        train, (texts, spans) = SETS[name]()
        for title, kind in kinds.items():
            tagger, fitting = timed(kind().fit, *train, repeats=3 if kind is SpanTagger else 1)
            found, tagging = timed(tagger.predict, texts, repeats=3)
            f1, rate = 100 * span_report(spans, found)["f1"], sum(map(len, texts)) / tagging
            row(name, title, f"{f1:.2f}", f"{fitting:.1f}", f"{round(rate, -3):,.0f}")
            for size in (
                (500_000, 4_000_000) if "--long" in arguments and kind is SpanTagger else ()
            ):
                line = " ".join(" ".join(texts).split())
                _, tagging = timed(
                    tagger.predict, [(line * (size // len(line) + 1))[:size]], repeats=1
                )
                row(f"one line of {size:,}", title, "", "", f"{round(size / tagging, -3):,.0f}")
        if "--wrapped" in arguments:
            for title, X in (
                ("trained unwrapped", train[0]),
                ("trained wrapped", wrapped(train[0])),
            ):
                tagger = SpanTagger().fit(X, train[1])
                scores = (f"{100 * tagger.score(x, spans):.2f}" for x in (texts, wrapped(texts)))
                row(name, title, ", wrapped ".join(scores), "", "")


if __name__ == "__main__":
    main(sys.argv[1:])
