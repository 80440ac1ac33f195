"""A file of texts with spans, read whole."""

from typing import Literal

from margent._data.spans import Triple
from margent._data.streams import TextFile
from margent._formats.detect import open_texts
from margent._formats.options import ReadingOptions
from margent._formats.texts.annotations import read_annotations


def read_spans(
    path: TextFile,
    *,
    offsets: Literal["characters", "utf-16", "graphemes"] | None = None,
    encoding: str | None = None,
) -> tuple[list[str], list[list[Triple]]]:
    """Read the export of an annotation tool, for a `SpanTagger`.

    It may be from Prodigy, doccano, Label Studio, spaCy or ``margent tag``, or be a brat folder.
    Examples that were rejected, skipped or never annotated are left out, and several annotations
    of one text become one. No span covers other text than the file quotes for it.

    Parameters
    ----------
    path : str, path-like or file
        The file, which may be gzipped; or the folder; or ``"-"`` for standard input.
    offsets : {"characters", "utf-16", "graphemes"}, optional
        What the file's offsets count. By default its quotes and the edges of its words show that.
    encoding : str, optional
        Needed only if the file is not UTF-8 and has no byte-order mark.

    Returns
    -------
    texts : list of n_texts str
    spans : list of n_texts lists of (start, stop, label)
        In characters, so that ``text[start:stop]`` is the entity.
    """
    file = open_texts(path, ReadingOptions(encoding=encoding, offsets=offsets), labelled=True)
    samples = read_annotations([file]).samples
    return [sample.inputs for sample in samples], [sample.labels for sample in samples]
