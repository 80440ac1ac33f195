"""brat's standoff format: a folder with an ``.ann`` file beside each ``.txt``."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from margent._data.limits import MAX_DOCUMENT
from margent._data.spans import excerpt
from margent._data.streams import BOM, TextStream
from margent._formats.texts.documents import Document, Mark

_PIECE = r"[0-9]{1,12} +[0-9]{1,12}"
_TEXT_BOUND = re.compile(rf"T\S*[\t ]+([^\t]+?)[\t ]({_PIECE}(?:; *{_PIECE})*)(?:[\t ](.*))?")
# Events, relations, attributes, normalisations, notes and equivalences.
_OTHER = re.compile(r"([ERAMN#]\d\S*|[#*])\s|[ERAMN#]\S*\t")
_LIKE_TEXT_BOUND = re.compile(r'[\s"]*T\d|.*\t')


def files_in(folder: str) -> list[Path]:
    """List the texts and annotations under a folder, except hidden ones."""
    paths = (x for x in sorted(Path(folder).rglob("*")) if x.suffix.lower() in (".txt", ".ann"))
    return [
        path
        for path in paths
        if path.is_file() and not any(x.startswith(".") for x in path.relative_to(folder).parts)
    ]


def documents(folder: str, encoding: str | None, *, labelled: bool) -> Iterator[Document]:
    """Yield the documents under a folder, in the order of their paths."""
    files = {(path.with_suffix(""), path.suffix.lower()): path for path in files_in(folder)}
    if not any(suffix == ".txt" for _, suffix in files):
        raise ValueError(f"{folder}: a folder is read as brat's, but it has no .txt files")
    for (stem, suffix), path in files.items():
        if suffix == ".ann" and (stem, ".txt") not in files:
            raise ValueError(f"{path}: there is no {stem.name}.txt beside it")
        if suffix == ".txt":
            text = TextStream(path, encoding, MAX_DOCUMENT).read(MAX_DOCUMENT)
            notes = files.get((stem, ".ann"))
            marks = _marks(notes, encoding) if notes and labelled else None
            text, marks = _as_annotated(text, marks) if marks else (text, marks)
            name = path.relative_to(folder).as_posix()
            yield Document(text, marks, str(path), {"file": name}, is_file=True)


def _marks(path: Path, encoding: str | None) -> list[Mark]:
    marks, quoting = [], False
    for number, line in enumerate(itertools.chain(*TextStream(path, encoding).lines()), 1):
        if match := _TEXT_BOUND.fullmatch(line.strip()):
            ends = [*map(int, re.findall("[0-9]+", match[2]))]
            pieces = list(zip(ends[::2], ends[1::2], strict=True))
            marks.append(Mark(pieces, match[1].strip(), match[3], f"{path}, line {number}"))
            quoting = match[3] is not None
        elif _OTHER.match(line.lstrip()):
            quoting = False
        elif quoting and not _LIKE_TEXT_BOUND.match(line):  # A quote may hold a line break.
            marks[-1] = marks[-1]._replace(quote=f"{marks[-1].quote}\n{line}".rstrip())
        elif line.strip():
            raise ValueError(
                f"{path}, line {number}: expected an annotation of brat's, such as "
                f"'T1\\tCity 0 4\\tLima'; got {excerpt(line)}"
            )
    return marks


def _as_annotated(text: str, marks: list[Mark]) -> tuple[str, list[Mark]]:
    """Return the text with the line endings under which its quotes hold, and the marks in it.

    brat counts a CRLF as two and a byte-order mark as one, and Windows or git may have changed
    either since.
    """
    if any(mark.quote is None for mark in marks):
        return text, marks
    plain = text.replace("\r\n", "\n")
    endings = dict.fromkeys([plain, text, plain.replace("\n", "\r\n")])
    best, fewest = text, len(marks) + 1
    for form in (start + body for start in ("", BOM) for body in endings):
        if fewest and (count := sum(mark.misquotes(form) for mark in marks)) < fewest:
            best, fewest = form, count
    if not best.startswith(BOM):
        return best, marks
    return best[1:], [
        x._replace(pieces=[(max(a - 1, 0), b - 1) for a, b in x.pieces]) for x in marks
    ]
