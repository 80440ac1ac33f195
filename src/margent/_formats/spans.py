"""A file of texts with spans, read whole."""

from typing import Literal

from margent._data.spans import Triple
from margent._data.streams import TextFile
from margent._formats.detect import open_texts
from margent._formats.options import ReadingOptions
from margent._formats.texts.documents import annotated


def read_spans(
    path: TextFile,
    *,
    offsets: Literal["characters", "utf-16"] | None = None,
    encoding: str | None = None,
) -> tuple[list[str], list[list[Triple]]]:
    """Read the export of an annotation tool, for a `SpanTagger`.

    It may be the JSON lines of Prodigy, doccano or ``margent tag``, Label Studio's JSON, or a brat
    folder. Examples that were rejected, skipped or never annotated are left out. A span whose
    quoted text is not what its offsets give draws a warning.

    Parameters
    ----------
    path : str, path-like or file
        The file, which may be gzipped; or the folder; or ``"-"`` for standard input.
    offsets : {"characters", "utf-16"}, optional
        What the file's offsets count. Tools that run in a browser may count an emoji as two. The
        default is characters, with a warning if there is cause for doubt.
    encoding : str, optional
        Needed only if the file is not UTF-8 and has no byte-order mark.

    Returns
    -------
    texts : list of n_texts str
    spans : list of n_texts lists of (start, stop, label)
        In characters, so that ``text[start:stop]`` is the entity.
    """
    file = open_texts(path, ReadingOptions(encoding=encoding), labelled=True)
    samples, _ = annotated(file.name, file.documents(), offsets)
    return [sample.inputs for sample in samples], [sample.labels for sample in samples]
