"""Reading a whole labelled file."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from margent._data.checks import check_flag
from margent._data.streams import Source
from margent._formats.layout import Layout, Token
from margent._formats.table import Block, Table


def read_conll(
    path: Source,
    *,
    columns: Sequence[int | str] | None = None,
    label: int | str | None = None,
    partial: bool = False,
    format: str = "auto",
    encoding: str | None = None,
) -> tuple[list[list[Token]], list[list[Any]]]:
    """Read labelled sequences from a column file or CoNLL-U, which may be gzipped.

    A column file has one token per line, with tabs or spaces between its columns, and a blank
    line after each sequence.

    Parameters
    ----------
    path : str, path-like or file
        The file, or ``"-"`` for standard input.
    columns : list of int or str, optional
        The input columns, numbered from 0, or for CoNLL-U named as in ``["FORM", "LEMMA"]``. The
        default is all but the label, or for CoNLL-U the form alone.
    label : int or str, optional
        The label's column. The default is the last, or for CoNLL-U ``"UPOS"``.
    partial : bool, default=False
        Read the label ``?`` as None, for unknown, and ``A|B`` as the set of those labels.
    format : {"auto", "columns", "conllu", "crfsuite"}, default="auto"
        "auto" goes by the file's name and its first token.
    encoding : str, optional
        Needed only if the file is not UTF-8 and has no byte-order mark.

    Returns
    -------
    X : list of n_samples lists of tuples of str
        Each token's input columns; or from CRFsuite's format, its attributes.
    y : list of n_samples lists of str
        Its label. A UPOS of ``_`` is None.
    """
    table = Table(path, encoding, format)
    X, y, _ = read_labelled(
        table, lambda: Layout.choose(table, columns, label), check_flag("partial", partial)
    )
    if table.weights:
        warnings.warn(f"{table.name}: the @weight lines are left out", stacklevel=2)
    return X, y


def read_labelled(
    table: Table, choose: Callable[[], Layout], partial: bool
) -> tuple[list[list[Token]], list[list[Any]], Layout]:
    """Read the file with the layout that ``choose`` gives once the table's form is known."""
    X: list[list[Token]] = []
    y: list[list[Any]] = []
    layout = None
    for block in table.blocks():
        if block.sentences:
            layout = layout or choose()
            if layout.label is None:
                raise ValueError(
                    f"{table.name}: expected a column of true labels after the "
                    f"{len(layout.columns)} input column(s)"
                )
            if table.format == "crfsuite":
                _require_labels(table, block)
            X += layout.tokens(block.sentences)
            y += layout.labels(block.sentences, partial=partial)
    if layout is None:
        raise ValueError(f"{table.name}: there are no tokens in it")
    if table.format == "crfsuite" and not any(map(any, X)):
        raise ValueError(f"{table.name}: no line has attributes, which must follow tabs")
    return X, y, layout


def _require_labels(table: Table, block: Block) -> None:
    for place in block.places:
        if block.lines[place].startswith("\t"):
            line = block.first_line + place
            raise ValueError(f"{table.name}, line {line}: it starts with a tab, so has no label")
