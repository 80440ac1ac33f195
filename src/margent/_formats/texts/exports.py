"""The documents in a file's records. Its tool and the key of its text are chosen once."""

import collections
import contextlib
import itertools
from collections.abc import Iterable, Iterator

from margent._data.checks import describe, warn
from margent._data.spans import Span
from margent._formats.faults import Faults
from margent._formats.json_records import JsonRecord
from margent._formats.options import ReadingOptions
from margent._formats.roles import find_column
from margent._formats.texts.documents import Document
from margent._formats.texts.label_studio import LabelStudio, LabelStudioShort
from margent._formats.texts.tools import BadRecord, Doccano, Export, Fields, Prodigy, entries_of

# A record keeps fields of the tools that it came through, so the first that fits is the last one.
_TOOLS = (LabelStudio, LabelStudioShort, Doccano, Prodigy, Export)
_SAMPLE = 200  # This many records show the tool, and the key of the text.


def read_export(
    name: str, groups: Iterable[list[JsonRecord]], options: ReadingOptions, *, labelled: bool
) -> Iterator[list[Document]]:
    """Yield the documents of each group. Unless they are to be ``labelled``, they have no marks."""
    if labelled:  # There is no hurry, so the first group is made large enough to go by.
        first: list[JsonRecord] = []
        groups = iter(groups)
        while len(first) < _SAMPLE and (group := next(groups, None)) is not None:
            first += group
        groups = itertools.chain([first], groups)
    faults, silent = Faults("records"), []
    tool, key, example, has_marks = None, "", {}, False
    for group in groups:
        if tool is None and (valid := [x.fields for x in group if not x.fault][:_SAMPLE]):
            matching = (x for x in _TOOLS if 2 * sum(map(x.recognises, valid)) >= len(valid))
            tool, example = next(matching)(valid), valid[0]
            key = _text_key(name, tool, [x for x in group if not x.fault][:_SAMPLE], options)
        documents = []
        for record in group:
            try:
                if record.fault or tool is None:
                    raise BadRecord(record.fault)
                documents.append(_document(tool, key, record.fields, record.place(name), labelled))
            except BadRecord as fault:
                faults.add(f"{record.place(name)}: {fault}")
                continue
            faults.passed()
            has_marks = has_marks or bool(documents[-1].marks)
            if labelled and documents[-1].marks is None and tool.is_silent(record.fields):
                silent.append(record.place(name))
        yield documents
    faults.settle()
    if labelled and tool and not has_marks:
        _check_no_spans_missed(name, tool, example, bool(silent))
    if silent:
        warn(
            f"left out {len(silent):,} record(s) with no list of spans, as never annotated. The "
            f"first is at {silent[0]}. A text that has no entity needs an empty list."
        )


def record_of(document: Document, spans: list[Span]) -> dict[str, object]:
    """Return a text and its predicted spans in Prodigy's form, with the pass-through fields."""
    text = document.text
    entries = [
        {"start": start, "end": stop, "label": label, "text": text[start:stop], "confidence": prob}
        for label, start, stop, prob in spans
    ]
    return {**document.fields, "text": text, "spans": entries}


def _check_no_spans_missed(name: str, tool: Export, example: Fields, silent: bool) -> None:
    """Raise if a file that gave no span has some elsewhere, or is no export at all."""
    if others := [key for key in tool.keys_with_spans(example) if entries_of(example[key])]:
        raise ValueError(
            f"{name}: read as {tool.title}, it has no span that a person labelled. If those under "
            f"{others[0]!r} are meant, keep only them and the text."
        )
    if silent and not tool.span_keys:
        raise ValueError(
            f"{name}: expected a text and its spans, or in JSON 'tokens' and a list of tags; got "
            f"the keys {describe(list(example))[5:]}"
        )


def _document(tool: Export, key: str, fields: Fields, place: str, labelled: bool) -> Document:
    marks, text = tool.marks(fields, place) if labelled else None, tool.texts(fields).get(key)
    if labelled and marks is None:
        return Document("")
    if not isinstance(text, str):
        raise BadRecord(f"expected a text under {key!r}; got {describe(text)}")
    tool.check_text(text, marks)
    if labelled:
        return Document(text, marks, place, {}, tool.unit, *tool.identity(fields))
    # The old annotation stays behind, or a later tool's export would seem to have two.
    used = (*tool.bookkeeping, *tool.keys_with_spans(fields))
    return Document(text, None, place, {k: v for k, v in fields.items() if k not in used})


def _text_key(name: str, tool: Export, records: list[JsonRecord], options: ReadingOptions) -> str:
    """Choose the key whose texts the spans quote; or else with a usual name, or far most text."""
    sizes, quoted = collections.Counter[str](), collections.Counter[str]()
    for record in records:
        texts = {k: v for k, v in tool.texts(record.fields).items() if isinstance(v, str)}
        texts = {key: text for key, text in texts.items() if key not in tool.bookkeeping}
        sizes.update({key: _size(text) for key, text in texts.items()})
        with contextlib.suppress(BadRecord):
            marks = tool.marks(record.fields, "") or []
            for mark, (key, text) in itertools.product(marks[:10], texts.items()):
                if mark.quote and mark.quote in text:
                    quoted[key] += 1 if mark.misquotes(text) else 3
    keys = [key for key, _ in sizes.most_common()]
    if options.columns is not None:
        names = list(tool.texts(records[0].fields))
        at = (
            find_column(names, len(names), options.columns[0])
            if len(options.columns) == 1
            else None
        )
        if at is None:
            raise ValueError(
                f"{name}: expected --columns to name the text's column, one of {names}"
            )
        return names[at]
    if quoted:
        keys = [key for key in keys if quoted[key] == max(quoted.values())]
    usual = (key for wanted in tool.text_names for key in keys if key.lower() == wanted.lower())
    # Such a name as data may have a date, beside a column that has the text.
    if best := next(
        (x for x in usual if x.lower() == "text" or 4 * sizes[x] > sizes[keys[0]]), None
    ):
        return best
    if len(keys) == 1 or (keys and sizes[keys[0]] >= 2 * sizes[keys[1]]):
        return keys[0]
    if not keys:
        return "text"  # Each record will say what is wrong with it.
    raise ValueError(
        f"{name}: cannot tell which of {keys[:9]} has the text. Call it 'text', or name it with "
        "--columns."
    )


def _size(text: str) -> int:
    """Estimate the number of words, in any script. An address or an id has one."""
    return 1 + text.count(" ") + (len(text.encode(errors="ignore")) - len(text)) // 4
