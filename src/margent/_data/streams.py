"""Text from files and pipes, in whole lines as they arrive."""

import codecs
import contextlib
import gzip
import io
import itertools
import json
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any, TypeAlias

from margent._data.checks import describe
from margent._data.limits import MAX_LINE

TextFile: TypeAlias = str | os.PathLike[str] | IO[Any]

BOM = "\ufeff"
_BLOCK = 1 << 17
_LINE = re.compile(r"[^\r\n]+")


class TextStream:
    """One pass over a file, or over standard input if it is ``"-"``.

    Iterating gives chunks of whole lines, with their endings as they are in the file.
    """

    def __init__(self, source: TextFile, encoding: str | None, max_line: int = MAX_LINE) -> None:
        self.name = name_of(source)
        self._chunks = _whole_lines(source, encoding, max_line)
        first = next(self._chunks, "")
        self.has_bom = first.startswith(BOM)
        self._head = first.lstrip(BOM)

    def __iter__(self) -> Iterator[str]:
        head, self._head = self._head, ""
        # A file that was joined from several has their byte-order marks inside it.
        rest = (chunk.removeprefix(BOM) for chunk in self._chunks)
        return (
            x.replace(f"\n{BOM}", "\n") if BOM in x else x for x in itertools.chain([head], rest)
        )

    def head(self, lines: int, counts: Callable[[str], object] = str.strip) -> str:
        """Wait for ``lines`` lines that count, and return all that has arrived, unconsumed."""
        chunks = [self._head]
        arrived = (match[0] for match in _LINE.finditer(self._head))
        seen = sum(1 for _ in itertools.islice(filter(counts, arrived), lines))
        while seen < lines and (chunk := next(self._chunks, None)) is not None:
            chunks.append(chunk.removeprefix(BOM))
            seen += sum(1 for _ in filter(counts, split_lines(chunk)))
        self._head = "".join(chunks)
        return self._head

    def lines(self) -> Iterator[list[str]]:
        """Yield the lines of each chunk, without their endings."""
        return map(split_lines, self)

    def read(self, limit: int) -> str:
        """Return the whole text, unconsumed. Raise if it has over ``limit`` characters."""
        chunks, size = [], 0
        for chunk in self:
            if (size := size + len(chunk)) > limit:
                raise ValueError(f"{self.name}: longer than {limit:,} characters")
            chunks.append(chunk)
        self._head = "".join(chunks)
        return self._head


def name_of(source: TextFile) -> str:
    if isinstance(source, str | os.PathLike):
        return "standard input" if source == "-" else os.fspath(source)
    return str(getattr(source, "name", "the stream"))


def split_lines(text: str) -> list[str]:
    """Cut at LF, CRLF and CR alone, where `str.splitlines` would cut at some tokens too."""
    text = io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)
    return text.removesuffix("\n").split("\n") if text else []


def _whole_lines(source: TextFile, encoding: str | None, max_line: int) -> Iterator[str]:
    name, line, size = name_of(source), 1, 0
    pending: list[str] = []
    newlines = io.IncrementalNewlineDecoder(None, translate=False)  # It keeps a CRLF together.
    try:
        for piece in map(newlines.decode, _decoded(source, encoding)):
            if end := max(piece.rfind("\n"), piece.rfind("\r")) + 1:
                yield "".join([*pending, piece[:end]])
                line, pending, size = line + (piece.count("\n") or piece.count("\r")), [], 0
            pending.append(piece[end:])
            if (size := size + len(piece) - end) > max_line:
                raise ValueError(f"{name}, line {line}: longer than {max_line:,} characters")
    except UnicodeDecodeError as error:
        before = error.object[: error.start]
        line += before.count(b"\n") or before.count(b"\r")
        raise ValueError(
            f"{name}, line {line}: not valid {encoding or error.encoding.upper()} (byte "
            f"0x{error.object[error.start]:02x}). Give the file's encoding, as in --encoding "
            "latin-1, or encoding='latin-1' in Python."
        ) from None
    except UnicodeError as error:
        raise ValueError(f"{name}: not valid {encoding} ({error})") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{name}: the gzip data is cut short or damaged ({error})") from None
    if rest := "".join([*pending, newlines.decode("", final=True)]):
        yield rest


def _decoded(source: TextFile, encoding: str | None) -> Iterator[str]:
    """Yield the text as it arrives. A byte-order mark outranks ``encoding``, and is kept."""
    with contextlib.ExitStack() as stack:
        stream: Any = sys.stdin.buffer if source == "-" else source
        if isinstance(stream, str | os.PathLike):
            stream = stack.enter_context(open(stream, "rb"))
        elif not hasattr(stream, "read"):
            raise TypeError(f"expected a path or an open file; got {describe(source)}")
        if isinstance(stream.read(0), str):
            yield from iter(lambda: stream.read(_BLOCK), "")
            return
        if not hasattr(stream, "peek"):
            stream = io.BufferedReader(stream)
            # The file is the caller's: leave it open, and do not mind if they have closed it.
            stack.callback(lambda wrapper: wrapper.closed or wrapper.detach(), stream)
        if stream.peek(2).startswith(b"\x1f\x8b"):
            stream = stack.enter_context(gzip.open(stream))
        detected = json.detect_encoding(stream.peek(4)[:4])
        if detected in ("utf-8-sig", "utf-16", "utf-32"):
            encoding = detected
            yield BOM
        try:
            "a".encode(encoding or detected)
        except LookupError:
            raise ValueError(f"unknown encoding {encoding!r}") from None
        # Unlike a text wrapper, read1 gives what has arrived, so a pipe is answered at once.
        yield from codecs.iterdecode(iter(lambda: stream.read1(_BLOCK), b""), encoding or detected)
