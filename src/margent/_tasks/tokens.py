"""Tagging tokens, with features of their words or with ready-made attributes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from margent._formats.detect import DataFile
from margent._formats.options import CRFSUITE
from margent._formats.sequences import Sample, SequenceFile
from margent._tasks import chains
from margent._tasks.base import Arguments, Dataset, Say, Suggested
from margent._tasks.chains import fit as fit
from margent._tasks.chains import score as score
from margent._tasks.chains import tag as tag
from margent._tasks.chains import tune as tune
from margent._tasks.features import unlabelled_samples, word_features
from margent._tasks.options import FeatureOptions
from margent._tasks.saved import SavedModel

if TYPE_CHECKING:
    from margent._training.audit import Doubt

UNUSED: tuple[str, ...] = ("offsets", "threshold", "html", "errors")


def read(first: SequenceFile, later: Sequence[str], say: Say) -> Dataset:
    data = chains.read_all(first, later)

    def counted() -> Iterator[Sample]:
        n_sequences = n_tokens = 0
        for sample in data.samples:
            n_sequences, n_tokens = n_sequences + 1, n_tokens + len(sample.labels)
            yield sample
        say(f"Read {n_sequences:,} sequences with {n_tokens:,} tokens.")

    return data._replace(samples=counted())


def arguments(data: Dataset, features: FeatureOptions, given: Arguments, say: Say) -> Arguments:
    if not _has_attributes(data):
        return {"features": word_features("text", features, data, say, given["verbose"]), **given}
    if features != FeatureOptions():
        raise ValueError(
            f"{data.first.name} is in {data.first.title}, to which no template applies, nor any "
            "other feature of tokens"
        )
    return {"fit_intercept": False, **given}


def suggest(saved: SavedModel, file: DataFile, budget: int) -> Suggested:
    """Choose sequences to label. They keep their file's format, and raw text becomes columns."""
    from margent._models.suggestions import suggest_sequences

    assert saved.layout is not None
    if saved.layout.format == CRFSUITE:
        raise ValueError(
            f"{saved.path}: the model takes attributes, which cannot be written back for "
            "labelling. Use margent.suggest in Python."
        )
    if isinstance(file, SequenceFile):
        head: list[str] = []
        X, excerpts = [], []
        for block, sequences, lines in chains.tagged(saved, file, restrict=False):
            opening, block_excerpts = file.excerpts(block, lines)
            head = head or opening
            X += sequences
            excerpts += block_excerpts
        if not X:
            raise ValueError(f"{file.name}: there are no tokens in it")
        chosen = suggest_sequences(saved.model, X, budget)
        text = file.text([*head, *(line for n in chosen for line in excerpts[n])])
        return Suggested(text if chosen else "", len(chosen), len(X))
    X = unlabelled_samples(saved, file)
    chosen = suggest_sequences(saved.model, X, budget)
    pairs = zip(chosen, saved.model.predict([X[n] for n in chosen], None), strict=True)
    texts = ("".join(map("{}\t{}\n".format, X[n], labels)) + "\n" for n, labels in pairs)
    return Suggested("".join(texts), len(chosen), len(X))


def audit(data: Dataset, given: Arguments, cv: int) -> list[Doubt]:
    return chains.audit(data, given, cv)


def _has_attributes(data: Dataset) -> bool:
    return data.layout is not None and data.layout.format == CRFSUITE
