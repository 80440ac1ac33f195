"""Models that the commands made, with what each must go on writing for a later file.

Such a model keeps the layout of its training file. `python tests/pinned_commands.py` pins those
that the installed margent's format version lacks, and never changes one that is pinned.
"""

import contextlib
import json
import tempfile
from pathlib import Path
from typing import NamedTuple

from cases import LABELS, ROWS, cut
from click.testing import CliRunner

from margent._cli.main import main
from margent._storage.container import FORMAT_VERSION

MODELS = Path(__file__).with_name("models")
TOKENS = cut(8)([(("Ab", "é", "x1", "cd")[2 * k + t % 2], k) for t, k in enumerate(LABELS)])


def tokens(line, between="\n", count=12):
    return between.join(
        "".join(
            line.format(n=n, t=t, word=word, pos="NV"[t % 2], tag=("O", "B-X")[k]) + "\n"
            for t, (word, k) in enumerate(sentence, 1)
        )
        for n, sentence in enumerate(TOKENS[:count])
    )


def records(key, count=12):
    lists = ([[word for word, _ in s], [("O", "B-X")[k] for _, k in s]] for s in TOKENS[:count])
    return "".join(json.dumps({"tokens": x, key: y, "other": x}) + "\n" for x, y in lists)


def rows(header, line):
    return f"{header}\n" + "".join(
        line.format(n=t // 48, t=t, a=a, b=b, sky=("sun", "rain")[k], label=("low", "high")[k])
        + "\n"
        for t, ((a, b), k) in enumerate(zip(ROWS, LABELS, strict=True))
    )


class Case(NamedTuple):
    """Both commands read a file of this name, which has the first text and then the second."""

    name: str
    fit: str
    training: str
    use: str
    later: str


CONLLU = "{t}\t{word}\t_\t{pos}\t{tag}\t_\t_\t_\t_\tne={tag}"
BLANK_CONLLU = tokens("{t}\t{word}" + "\t_" * 8, count=2)
EXPORT = '{"text": "We saw Lima.", "label": [[7, 11, "CITY"]]}\n' * 3
SEGMENT = "segment {file} -k 2 --method ratio --save {model}"
TRAIN, TAG = "train {file} -o {model}", "tag {model} {file}"
RESEGMENT = "segment {file} --model {model}"
CASES = {
    "columns": Case(
        "a.txt",
        f"{TRAIN} --label 0",
        tokens("{tag} {word} {pos}"),
        TAG,
        tokens("{word} {pos}", count=2),
    ),
    "chosen_columns": Case(
        "a.txt",
        f"{TRAIN} --columns 1 --label 3",
        tokens("{t}\t{word}\t{pos}\t{tag}"),
        TAG,
        tokens("{t}\t{word}\t{pos}\t{tag}", count=2),
    ),
    "conllu": Case("a.conllu", f"{TRAIN} --label XPOS", tokens(CONLLU), TAG, BLANK_CONLLU),
    "conllu_key": Case("a.conllu", f"{TRAIN} --label MISC:ne", tokens(CONLLU), TAG, BLANK_CONLLU),
    "crfsuite": Case(
        "a.txt",
        TRAIN,
        tokens("{tag}\tw={word}\tp={pos}"),
        TAG,
        tokens("{tag}\tw={word}\tp={pos}", count=2),
    ),
    "csv_tokens": Case(
        "a.csv",
        TRAIN,
        "Sentence,POS,Word,Tag\n" + tokens("{n},{pos},{word},{tag}", ""),
        TAG,
        "word,sentence,pos\n" + tokens("{word},{n},{pos}", "", 2),
    ),
    "json_tokens": Case("a.jsonl", TRAIN, records("ner_tags"), TAG, records("gold", 2)),
    "recording": Case(
        "a.csv",
        TRAIN,
        rows("subject,a,b,label", "{n},{a},{b},{label}"),
        TAG,
        rows("b,subject,a", "{b},{n},{a}"),
    ),
    "segment_recording": Case(
        "a.csv",
        f"{SEGMENT} --columns a,sky --sequence part",
        rows("part,a,b,sky", "{n},{a},{b},{sky}"),
        RESEGMENT,
        rows("sky,part,a", "{sky},{n},{a}"),
    ),
    "segment_tokens": Case(
        "a.txt",
        f"{SEGMENT} --columns 1",
        tokens("{pos} {word} {tag}"),
        RESEGMENT,
        tokens("{pos} {word} {tag}", count=2),
    ),
    "texts": Case("a.jsonl", TRAIN, EXPORT, "eval {model} {file}", EXPORT),
}


def run(line, case, text, model):
    """The command's result, in a folder of its own."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path(case.name).write_text(text, encoding="utf-8")
        words = [word.format(file=case.name, model=model) for word in line.split()]
        return CliRunner().invoke(main, words, catch_exceptions=False)


def pin():
    (folder := MODELS / f"v{FORMAT_VERSION}" / "commands").mkdir(parents=True, exist_ok=True)
    for name, case in CASES.items():
        if (path := folder / f"{name}.margent").exists():
            continue
        if (made := run(case.fit, case, case.training, path)).exit_code:
            print(f"This margent cannot make {name}: {made.stderr.strip()}")
        else:
            path.with_suffix(".txt").write_bytes(run(case.use, case, case.later, path).stdout_bytes)


if __name__ == "__main__":
    pin()
