"""A labelled file, read whole."""

from collections.abc import Sequence

from margent._data.checks import check_flag, describe, is_sequence, warn
from margent._data.streams import TextFile
from margent._data.types import Label
from margent._formats.detect import open_sequences
from margent._formats.options import Column, Kind, ReadingOptions
from margent._formats.sequences import Token
from margent._native.collector import collector_paused


def read_conll(
    path: TextFile,
    *,
    columns: Sequence[Column] | None = None,
    label: Column | None = None,
    partial: bool = False,
    tag_names: Sequence[str] | None = None,
    format: str = "auto",
    encoding: str | None = None,
) -> tuple[list[list[Token]], list[list[Label]]]:
    """Read labelled sequences of tokens from a column file, CoNLL-U, CSV or JSON lines.

    A column file has one token per line, with tabs or spaces between its columns, and a blank
    line after each sequence. Any file may be gzipped.

    Parameters
    ----------
    path : str, path-like or file
        The file, or ``"-"`` for standard input.
    columns : list of int or str, optional
        The input columns, numbered from 0, or named as in ``["FORM", "LEMMA"]`` if the file has
        names. The default is all but the label, counters and other layers of its entities; or for
        CoNLL-U and JSON the word alone.
    label : int or str, optional
        The label's column. The default is the last, or for CoNLL-U ``"UPOS"``. One key of a
        CoNLL-U field is named as in ``"MISC:name"``.
    partial : bool, default=False
        Read the label ``?`` as None, for unknown, and ``A|B`` as the set of those labels.
    tag_names : list of str, optional
        What the labels 0, 1, 2 and so on stand for, as in ``["O", "B-PER", "I-PER"]``.
    format : {"auto", "columns", "conllu", "crfsuite", "csv", "jsonl"}, default="auto"
        "auto" goes by the file's name and its first token.
    encoding : str, optional
        Needed only if the file is not UTF-8 and has no byte-order mark.

    Returns
    -------
    X : list of n_samples lists of tuples of str
        Each token's input columns; or from CRFsuite's format, its attributes.
    y : list of n_samples lists of str
        Its label. A UPOS or XPOS of ``_`` is None.
    """
    if columns is not None and not is_sequence(columns):
        raise TypeError(f"columns must be a list; got {describe(columns)}")
    if tag_names is not None:
        tag_names = list(tag_names) if is_sequence(tag_names) else []
        if not tag_names or not all(isinstance(name, str) for name in tag_names):
            raise TypeError("tag_names must be a list of strings")
    options = ReadingOptions(
        encoding=encoding,
        format=format,
        columns=None if columns is None else list(columns),
        label=label,
        partial=check_flag("partial", partial),
        tag_names=tag_names,
    )
    file = open_sequences(path, options, [Kind.TOKENS], labelled=True)
    with collector_paused():
        X, y, weights = zip(*(sample[:3] for sample in file.samples()), strict=True)
    if any(weight is not None for weight in weights):
        warn(f"{file.name}: the @weight lines are left out")
    return list(X), list(y)
