"""Time reading files beside an earlier checkout: python benchmarks/reading.py OTHER/src [NAME...]

Each side reads in its own process, by the public interface. The last column is this checkout's time
for four times as much, over its time for the file itself; about 4 means that it is linear.
"""

import gzip
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from click.testing import CliRunner
from datasets import DATA
from workloads import table, timed

import margent
from margent._cli.main import main as commands

ROUNDS = 3


def unzipped(name):
    return gzip.decompress((DATA / name).read_bytes()).decode()


def sentences():
    return zip(*margent.read_conll(DATA / "conll2000/train.txt.gz"), strict=True)


def token_table(copies):
    every = [*sentences()] * copies
    rows = [(n, *x, tag) for n, pair in enumerate(every) for x, tag in zip(*pair, strict=True)]
    return pd.DataFrame(rows, columns=["sentence", "word", "pos", "tag"]).to_csv(index=False)


def token_records(copies):
    records = ({"tokens": [token[0] for token in x], "tags": y} for x, y in sentences())
    return "".join(json.dumps(record) + "\n" for record in records) * copies


def distinct_records(copies):
    records = [json.loads(line) for line in unzipped("fashion/training.jsonl.gz").splitlines()]
    return [record | {"_input_hash": n} for n, record in enumerate(records * 4 * copies)]


def tasks(copies):
    def task(record):
        text = record["text"]
        values = [
            {"start": a, "end": b, "text": text[a:b], "labels": ["BRAND"]}
            for a, b in ((span["start"], span["end"]) for span in record["spans"])
        ]
        return {"data": {"text": text}, "annotations": [{"result": [{"value": x} for x in values]}]}

    return json.dumps([*map(task, distinct_records(4 * copies))])


def recording(copies):
    steps = np.arange(100_000 * copies)
    values = np.random.default_rng(0).normal(size=(len(steps), 6)) + steps[:, None] // 50 % 2
    times = pd.Index(pd.to_datetime(steps, unit="s"), name="time")
    return pd.DataFrame(values.round(3), times, [*"abcdef"]).to_csv()


def command(line):
    def call(path):
        result = CliRunner().invoke(commands, line.format(path).split(), catch_exceptions=False)
        assert not result.exit_code, result.stderr

    return call


def segmented(path):
    """A saved model does so little work that the time is that of reading and writing."""
    if not os.path.exists(model := f"{path}.{margent.__version__}"):
        rows = pd.read_csv(path, nrows=2000, index_col=0)
        margent.ChainClustering(2, method="ratio").fit([rows]).save(model)
    command(f"segment {{}} --model {model}")(path)


def unlabelled(path):
    """The line is spaces but for its ends, so that tagging it is no work."""
    if not os.path.exists(model := f"{path}.{margent.__version__}"):
        margent.SpanTagger().fit(["to Lima"], [[(3, 7, "CITY")]]).save(model)
    command(f"tag {model} {{}}")(path)


# For each file: its text for a number of copies, and how it is read.
FILES = {
    "columns.txt": (lambda n: unzipped("conll2000/train.txt.gz") * n, margent.read_conll),
    "treebank.conllu": (
        lambda n: unzipped("ud_welsh/cy_ccg-ud-train.conllu.gz") * 5 * n,
        margent.read_conll,
    ),
    "tokens.csv": (token_table, margent.read_conll),
    "tokens.jsonl": (token_records, margent.read_conll),
    "prodigy.jsonl": (
        lambda n: "".join(json.dumps(record) + "\n" for record in distinct_records(n)),
        margent.read_spans,
    ),
    "label-studio.json": (tasks, margent.read_spans),
    "brat": (None, margent.read_spans),
    "recording.csv": (recording, segmented),
    "one-line.txt": (lambda n: "to" + " " * 4_000_000 * n + "Lima\n", unlabelled),
}


def write(name, copies, folder):
    path = folder / f"{copies}-{name}"
    if make := FILES[name][0]:
        path.write_text(make(copies), encoding="utf-8")
        return path
    [archive] = (DATA / "wlp").glob("*.tar.gz")
    for copy in range(copies):
        with tarfile.open(fileobj=io.BytesIO(archive.read_bytes())) as files:
            files.extractall(path / str(copy), filter="data")
    return path


def seconds(source, name, path):
    command = [sys.executable, __file__, "--time", name, path]
    return float(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(source)}))


def main(other, *names):
    own = Path(__file__).parents[1] / "src"
    row = table("file", "earlier s", "now s", "times faster", "four times as much")
    with tempfile.TemporaryDirectory() as folder:
        for name in names or FILES:
            small, large = (write(name, copies, Path(folder)) for copies in (1, 4))
            rounds = [[seconds(side, name, small) for side in (other, own)] for _ in range(ROUNDS)]
            before, now = np.min(rounds, axis=0)
            growth = seconds(own, name, large) / now
            row(name, f"{before:.3f}", f"{now:.3f}", f"{before / now:.2f}", f"{growth:.1f}")


if __name__ == "__main__":
    if sys.argv[1] == "--time":
        warnings.simplefilter("ignore")
        read, path = FILES[sys.argv[2]][1], sys.argv[3]
        read(path)
        print(min(timed(read, path)[1] for _ in range(4)))
    else:
        main(*sys.argv[1:])
