"""A tagger's features of words, from the files that the user names."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from margent._data.streams import TextStream
from margent._features.pretrained.option import Pretrained
from margent._features.tokens.template import Template
from margent._features.tokens.terms import Terms
from margent._features.vectors.table import WordVectors, lines_of
from margent._formats.detect import DataFile, open_data
from margent._formats.layout import Layout
from margent._formats.options import Kind, ReadingOptions
from margent._formats.sequences import SequenceFile
from margent._tasks.base import Dataset, Say
from margent._tasks.options import FeatureOptions
from margent._tasks.saved import SavedModel


def word_features(
    default: str, options: FeatureOptions, data: Dataset, say: Say, verbose: bool
) -> Any:
    """Build the ``features`` option. A template replaces ``default``, and the rest add to it."""
    encoding = data.first.options.encoding
    entries: list[object] = [default]
    if options.template:
        entries = [Template.from_file(options.template, encoding=encoding)]
    if options.characters:
        entries = ["text" if entries == ["auto"] else entries[0], "characters"]
    lists: dict[str, list[str]] = {}
    for path in options.terms:
        lines = itertools.chain.from_iterable(TextStream(path, encoding).lines())
        lists.setdefault(Path(path).name.partition(".")[0], []).extend(lines)
    if lists:
        entries.append(Terms(lists))
    if options.pretrained is not None:
        entries.append(Pretrained(options.pretrained, options.layers))
    elif options.layers is not None:
        raise ValueError("--layers has no effect without --pretrained")
    reading, parts = ReadingOptions(encoding, options.unlabelled_format), []
    for path in options.unlabelled:
        file = open_data(path, reading, [Kind.TOKENS, Kind.TEXTS], labelled=False)
        parts.append(sentences_of(file, data.layout))
        say(f"Learning word vectors from {file.name}, read as {file.title}.")
    if parts:
        entries.append(WordVectors(itertools.chain(*parts), verbose=verbose))
    return entries if entries[1:] else entries[0]


def unlabelled_samples(saved: SavedModel, file: DataFile) -> list[Any]:
    """Read all the samples as the model takes them. A model of words alone takes raw text too."""
    if isinstance(file, SequenceFile):
        return [x for block in file.blocks() if block.sequences for x in file.inputs(block)]
    if saved.layout is None:
        return list(file.texts())
    if (count := len(saved.layout.columns)) > 1:
        raise ValueError(
            f"{saved.path}: the model reads {count} columns, which plain text lacks. Train it "
            "on the words alone, with --columns 0."
        )
    return list(sentences_of(file, None))


def sentences_of(file: DataFile, trained: Layout | None) -> Iterator[list[str]]:
    """Return the words of each sentence of an unlabelled file, or of each line of its texts."""
    if isinstance(file, SequenceFile):
        sentences = _words(file, trained)
    else:
        sentences = filter(None, lines_of(file.texts(), None))
    if (first := next(sentences, None)) is None:
        raise ValueError(f"{file.name}: there are no tokens in it")
    return itertools.chain([first], sentences)


def _words(file: SequenceFile, trained: Layout | None) -> Iterator[list[str]]:
    """Yield each sentence's words, from training's word column unless the file lacks the rest."""
    column = None
    for block in filter(lambda block: block.sequences, file.blocks()):
        if column is None:
            [column] = file.selection.inputs
            with contextlib.suppress(ValueError):
                column = file.as_trained(trained).inputs[0] if trained else column
        yield from ([row[column] for row in rows] for rows in block.sequences)
