"""Mutated files for every reader. Each must be read, or be refused in margent's own words.

A refusal is a `ValueError` from one of margent's ``raise`` statements, which names the file or the
template's line. Once a model or template has opened, an error about the samples need not name it.

The tests try a few hundred. For a long run: python tests/fuzzing.py SECONDS [FIRST_SEED]
"""

import collections
import contextlib
import copy
import dis
import gzip
import itertools
import json
import random
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import numpy as np
import promises
from commands import CLEAN, CONLLU, tagged

import margent
from margent._data.places import SampleError
from margent._features.columns import n_rows
from margent._formats.detect import open_sequences
from margent._formats.options import Kind, ReadingOptions
from margent._models.summary import summarise
from margent._storage import container
from margent._tasks import texts as text_task
from margent._tasks.saved import SavedModel
from margent._tasks.states import Segmentation
from margent._tasks.tagged import score_tagged
from margent.compat import pycrfsuite

PIECES = [
    *(bytes([byte]) for byte in b'\0\t\n\r "#%*,-.019:;?@[\\]_|\x85\xc3\xff'),
    *(text.encode() for text in ("\ufeff", "\u2028", "\uffff", "\u0663", "\u00b2", "\n\n", "NaN")),
    *(
        b"-DOCSTART-",
        b"1-2",
        b"3.1",
        b"1e999",
        b"9" * 5000,
        b"@weight:",
        b"%x[",
        b"%t[0,0,",
        b"\xff\xfe",
    ),
    *(b"\xff\xff\xff\x7f", b"\xff\xff\xff\xff", b"\0\0\0\0", b"Total", b"id", b"time", b"\x1f\x8b"),
]
VALUES = [None, True, -1, 0, 1, 3, 2**31 - 1, 2**63, 1e308, 1e-320, "", "x", "text", [], {}, [[]]]
VALUES += [{"float": "nan"}, {"float": "inf"}, {"tuple": []}, {"numpy": ["int8", 999]}]
CSV = 'Title\ntime;id;"a b";c\n1;7;0,5;x\n2;7;NA;"y\n;"\n\n3;8;-1;x\n'
TEXTS = {
    "columns": [CLEAN, "New York\tLOC\t\n\n-DOCSTART-\nb\t?\nc\tA|B\n"],
    "gaps": ["# id = 1\na\t\tB-X\tB-X\n#\tV\tO\t0\n\n# a note\nb\t\tO\tO\n"],
    "conllu": [CONLLU, "# global.columns = ID FORM MISC\n1\ta\tne=O|b=c\n2\tb\t_\n"],
    "csv tokens": ['Title\nsent;word;tag\n1;a;B-X\n;"b;\n";O\n;;\n2;c;O\n'],
    "json tokens": ['{"tokens": ["a", "b"], "pos": [1, null], "tags": ["O", "B-X"]}\n' * 2],
    "exports": [
        '{"text": "a b", "spans": [{"start": 0, "end": 1, "label": "X"}], "answer": "accept"}\n'
        '{"text": "\U0001f600 Lima", "label": [[2, 6, "X"]]}\n',
        '[{"data": {"text": "a b"}, "annotations": [{"was_cancelled": false, "result": [{"type": '
        '"labels", "value": {"start": 2, "end": 3, "text": "b", "labels": ["X"]}}]}]}]',
    ],
    "brat": ["T1\tX 0 3;9 13\tmix well\nE1\tX:T1\nT2\tY 4 8\tsalt\n"],
    "crfsuite data": ["@weight:2\nA\tn:2\tw=a\tb:0.5\tc\\:d\nB\tw=b\t__EOS__\n\nA\tw=c\tx=1\n"],
    "csv": [CSV, "a,b\n1.5,2\n3,4e2\n5,\n", '"a" "b"\n"1" 0.1 3\n"2" 0.2 4\n'],
    "template": ["# c\nU0:%x[-1,0]/%x[0,1]\nB\n", 'u:%t[@1,0,"^\\u.*a?$"]\n*:%M[1,1,"\\d*"] # c\n'],
}


def mutated(content, rng):
    data = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 4, 8])):
        start = rng.randrange(len(data) + 1)
        piece = rng.choice(
            [rng.choice(PIECES), rng.randbytes(1), b"", data[rng.randrange(999) :][:40]]
        )
        data[start : start + rng.choice([0, 1, len(piece), 9])] = piece
    return bytes(data)


def mutated_json(node, rng):
    keys = list(node) if isinstance(node, dict) else range(len(node)) if type(node) is list else []
    if not keys or rng.random() < 0.1:
        return copy.deepcopy(rng.choice(VALUES))
    node, key = copy.copy(node), rng.choice(keys)
    if rng.random() < 0.1:
        del node[key]
    else:
        node[key] = mutated_json(node[key], rng)
    return node


def mutated_array(array, rng):
    if not array.size or rng.random() < 0.3:
        shapes = [array.T, array[1:], array[:0], array.ravel(), np.zeros((0, 2**31), array.dtype)]
        return np.ascontiguousarray(rng.choice([*shapes, np.ones(1, array.dtype)]))
    values = [0, 1, 2, 255] + [-1, 2**31 - 1] * (array.dtype != np.uint8)
    array = array.copy()
    array.flat[rng.randrange(array.size)] = rng.choice(
        values + [1e308, 1e-320] * (array.dtype == float)
    )
    return array


class Refused(Exception):
    """A refusal that has been checked already."""


def is_own(error):
    """NumPy's compiled code has no frame, so the last may be margent's, at some other operation."""
    last = error.__traceback__
    while last.tb_next:
        last = last.tb_next
    frame = last.tb_frame
    raised = dis.opname[frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    return raised and frame.f_globals["__name__"].startswith("margent.")


@contextlib.contextmanager
def refusable(path):
    """Suppress a proper refusal of this file, and nothing else."""
    try:
        yield
    except Refused:
        pass
    except ValueError as error:
        located = str(path) in str(error) or "template line " in str(error)
        if not (located and is_own(error)):
            raise


def try_tokens(path, rng, model="text.margent"):
    with refusable(path):
        chosen = {"columns": [0], "label": 1} if rng.random() < 0.2 else {}
        X, y = margent.read_conll(path, partial=rng.random() < 0.5, **chosen)
        assert [len(x) for x in X] == [len(labels) for labels in y]
        assert all(X)
    with refusable(path):
        file = open_sequences(path, ReadingOptions(), [Kind.TOKENS, Kind.RECORDING], labelled=True)
        assert 0 <= score_tagged(file, None)["accuracy"] <= 1
    "".join(tagged(SavedModel.open(promises.FOLDER / model), path, allowed=rng.random() < 0.3))


def try_spans(path, rng):
    with refusable(path):
        texts, spans = margent.read_spans(path, offsets=rng.choice([None, "utf-16"]))
        assert margent.highlight(texts, spans).count("<mark") == sum(map(len, spans))
    saved = SavedModel.open(promises.FOLDER / "SpanTagger.margent")
    "".join(tagged(saved, path))
    data = text_task.read(saved.open_file(path, ReadingOptions(), labelled=True), [], str)
    assert 0 <= text_task.score(saved, data, None)["f1"] <= 1


def try_brat(path, rng):
    path.with_suffix(".txt").write_bytes(mutated(b"mix salt well\r\n" * 2, rng))
    with refusable(path.parent):
        try_spans(path.parent, rng)
        return
    raise Refused


def try_series(path, rng):
    format, columns = rng.choice(["auto", "csv"]), rng.choice([None, ["0", "1"]])
    data = Segmentation(str(path), ReadingOptions(format=format, columns=columns), None, None)
    assert data.file.kind is Kind.TOKENS or not np.isinf(data.file.matrix()[0]).any()
    data.summary()
    data.text([[0] * len(x) for x in data.X])


def try_template(path, rng):
    template, X = margent.Template.from_file(path), [[("Ab1", "é"), ("", "%")]]
    try:
        tagger = margent.ChainTagger(features=template, tol=0.5).fit(X, [[0, 1]])
    except SampleError as error:  # A sound template may read a column that these tokens lack.
        raise Refused from error
    assert len(tagger.predict(X)[0]) == 2


def try_model(path, name):
    """A file that opens must predict finite numbers, or say why not."""
    _, X, _, code = promises.MODELS[name]
    uses = [lambda: summarise(path, 3), lambda: SavedModel.open(path, states=True)]
    for use in uses:
        with refusable(path):
            use()
    model = margent.load(path, **code)
    try:
        assert len(model.predict(X)) == n_rows(X)
        if hasattr(model, "predict_proba"):
            assert not np.isnan(np.concatenate(model.predict_proba(X))).any()
    except (TypeError, ValueError) as error:  # It may now want another kind of input.
        # Rows are checked as scikit-learn's estimators check them, and in its words.
        if not is_own(error) and f"{type(model).__name__} is expecting" not in str(error):
            raise
        raise Refused from error


USES = {
    "csv": try_series,
    "template": try_template,
    "exports": try_spans,
    "brat": try_brat,
    "crfsuite data": lambda path, rng: try_tokens(path, rng, "attributes.crfsuite"),
}


def try_one(reader, seed, path):
    """Return whether the file was accepted."""
    rng = random.Random(f"{reader} {seed}")
    path = path.with_suffix({"csv tokens": ".csv", "brat": ".ann"}.get(reader, ""))
    with warnings.catch_warnings(), refusable(path):
        warnings.simplefilter("ignore")
        if reader == "model":
            name = rng.choice([name for name in promises.MODELS if name.endswith(".margent")])
            header, arrays = container.read(promises.FOLDER / name)
            if rng.random() < 0.5:
                key = rng.choice(list(header))
                header[key] = mutated_json(header[key], rng)
            else:
                key = rng.choice(list(arrays))
                arrays[key] = mutated_array(arrays[key], rng)
            container.write(path, container.Contents(header, arrays))
            try_model(path, name)
        elif reader == "crfsuite model":
            whole = (promises.FOLDER / "attributes.crfsuite").read_bytes()
            path.write_bytes(mutated(whole, rng)[: len(whole)].ljust(len(whole), b"\0"))
            with refusable(path), pycrfsuite.Tagger().open(path) as tagger:
                tagger.info()
            try_model(path, "attributes.crfsuite")
        else:
            text = rng.choice(TEXTS[reader])
            content = mutated(text.encode(), rng)
            if reader in ("exports", "json tokens") and seed % 2:
                records = [mutated_json(json.loads(line), rng) for line in text.splitlines()]
                content = "\n".join(map(json.dumps, records)).encode()
            path.write_bytes(
                mutated(gzip.compress(content, mtime=0), rng) if seed % 25 == 0 else content
            )
            USES.get(reader, try_tokens)(path, rng)
        return True
    return False


READERS = [*TEXTS, "model", "crfsuite model"]


def main(seconds, first=1000):
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (4 << 30,) * 2)
    counts, found, end = collections.Counter(), set(), time.monotonic() + seconds
    with tempfile.TemporaryDirectory() as folder:
        for seed in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count(first)):
            for reader in READERS:
                start = time.monotonic()
                try:
                    counts[reader, try_one(reader, seed, Path(folder, "file"))] += 1
                except Exception as error:
                    place = traceback.extract_tb(error.__traceback__)[-1]
                    if (key := (type(error), place.filename, place.lineno)) not in found:
                        found.add(key)
                        print(reader, seed, repr(error)[:200], place, flush=True)
                if time.monotonic() > start + 10:
                    print(reader, seed, "was slow", flush=True)
    for reader in READERS:
        print(f"{reader}: {counts[reader, True]:,} accepted, {counts[reader, False]:,} refused")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
