"""Texts with their entities marked, as HTML."""

import html
import zlib
from collections.abc import Iterable, Iterator

from margent._data.spans import SpanLists, Triple, check_spans, check_texts

_HEAD = (
    '<!DOCTYPE html>\n<html>\n<head><meta charset="utf-8"><title>Entities</title></head>\n<body>\n'
)
_FOOT = "</body>\n</html>\n"
# The styles are inline, since a notebook would apply a style sheet to its whole page.
_TEXT = '<p dir="auto" style="white-space: pre-wrap; line-height: 2; font-family: sans-serif">'
_MARK = (
    '<mark style="background: hsl({}, 85%, 85%); color: black; padding: .2em; border-radius: .3em">'
)
_LABEL = '<small style="font-weight: bold; margin: 0 .4em; user-select: none">{}</small></mark>'


class Page(str):
    """A whole page, which a notebook shows as its body."""

    def _repr_html_(self) -> str:
        # Jupyter would take the text between two dollar signs for mathematics.
        body = self.removeprefix(_HEAD).removesuffix(_FOOT)
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def highlight(texts: Iterable[str], spans: SpanLists) -> str:
    """Make a page of HTML with each span coloured and labelled.

    Texts and labels are escaped, and the page has no scripts and loads nothing.

    Parameters
    ----------
    texts : iterable of n_texts str
    spans : iterable of n_texts lists of Span or of (start, stop, label)
        They may nest. One that crosses the end of another is drawn up to that end.

    Returns
    -------
    str
        The page, to be saved as UTF-8. As the value of a notebook's cell, it is shown.
    """
    texts = check_texts(texts)
    return Page("".join([_HEAD, *map(_paragraph, texts, check_spans(spans, texts)), _FOOT]))


def _paragraph(text: str, spans: list[Triple]) -> str:
    pieces, done = [_TEXT], 0
    for offset, tag in _tags(spans):
        pieces += [html.escape(text[done:offset]), tag]
        done = offset
    return "".join([*pieces, html.escape(text[done:]), "</p>\n"])


def _tags(spans: list[Triple]) -> Iterator[tuple[int, str]]:
    """Yield each opening and closing tag, in order, after its offset in the text."""
    closing: list[tuple[int, str]] = []
    for start, stop, label in sorted(spans, key=lambda span: (span[0], -span[1])):
        while closing and closing[-1][0] <= start:
            yield closing.pop()
        yield start, _MARK.format(zlib.crc32(ascii(str(label)).encode()) % 24 * 15)
        end = min(stop, closing[-1][0]) if closing else stop
        closing.append((end, _LABEL.format(html.escape(str(label)))))
    yield from reversed(closing)
