"""What each annotation tool exports, by its own source, for tasks that a person has labelled.

A task is the record that was imported, and ``spans`` are the person's (start, stop, label).
"""

import csv
import io
import json
import zlib


def json_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def prodigy(task, spans):
    """The person's spans replace those of the import, though those that they keep stay whole."""
    given = {(x["start"], x["end"], x["label"]): x for x in task.get("spans", [])}
    entries = [given.get(x, dict(zip(["start", "end", "label"], x, strict=True))) for x in spans]
    hashed = {"_input_hash": zlib.crc32(task["text"].encode()), "_view_id": "ner_manual"}
    return task | hashed | {"spans": entries, "answer": "accept"}


def doccano(task, spans):
    """Every imported field but the text is metadata, and comes back. Offsets are JavaScript's."""
    units = lambda offset: len(task["text"][:offset].encode("utf-16-le")) // 2  # noqa: E731
    label = [[units(start), units(stop), name] for start, stop, name in spans]
    return {"id": 1, **task, "label": label, "Comments": []}


def regions(text, spans):
    return [{"start": a, "end": b, "text": text[a:b], "labels": [x]} for a, b, x in spans]


def label_studio(task, spans, number=1, column="text"):
    results = [
        {"value": value, "from_name": "label", "to_name": "text", "type": "labels"}
        for value in regions(task[column], spans)
    ]
    annotation = {"id": number, "result": results, "was_cancelled": False, "ground_truth": False}
    return {"id": 900 + number, "annotations": [annotation], "predictions": [], "data": task}


def label_studio_min(task, spans, number=1, column="text", tag="label"):
    """A tag with no regions has no key. ``spans`` is None for a task that nobody opened."""
    own = {tag: regions(task[column], spans)} if spans else {}
    number = None if spans is None else number
    made = {"annotator": number and 1, "annotation_id": number, "lead_time": number and 2.5}
    return task | {"id": zlib.crc32(task[column].encode())} | own | made


def as_csv(records):
    out = io.StringIO()
    names = sorted({key for record in records for key in record})
    writer = csv.DictWriter(out, names, quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    for record in records:
        writer.writerow(
            {k: json.dumps(v) if type(v) in (list, dict) else v for k, v in record.items()}
        )
    return out.getvalue()
