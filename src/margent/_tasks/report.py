"""A tagger's scores, as data and as the text that conlleval prints."""

import collections
import itertools
import re
from typing import Any

from margent._data.checks import printable, warn
from margent._data.entity_tags import are_entity_tags, parse_tags
from margent._data.labels import pack_labels
from margent._data.marks import without_ignore_index
from margent._data.span_errors import KINDS
from margent._data.types import Label
from margent._formats.sequences import SequenceFile
from margent._tasks.findings import finding_text
from margent.metrics import _scores, entity_report, token_accuracy

_LIKE_A_TAG = re.compile(r"[BIESLUM][-_].+|.+[-_][BIESLUM]")
# Entities are still scored if no more than this share of the labels are not tags.
_MAX_STRAY_SHARE = 0.1


def score_labels(
    gold: list[list[Label]],
    predicted: list[list[str]],
    scheme: str | None = None,
    file: SequenceFile | None = None,
    *,
    closed: bool = False,
) -> dict[str, Any]:
    """Score entities if the labels are entity tags, and otherwise each label's tokens.

    ``file`` gives messages their line numbers. ``closed`` says that the model keeps to "bioes".
    """
    gold = without_ignore_index(pack_labels(gold)).lists()
    accuracy = token_accuracy(gold, predicted)
    pairs = collections.Counter(
        zip(itertools.chain(*gold), itertools.chain(*predicted), strict=True)
    )
    known = {pair: count for pair, count in pairs.items() if isinstance(pair[0], str)}
    report = {"tokens": sum(n for pair, n in pairs.items() if pair[0]), "accuracy": accuracy}
    true: collections.Counter[str] = collections.Counter()
    guessed: collections.Counter[str] = collections.Counter()
    for (label, guess), count in known.items():
        true[label] += count
        guessed[guess] += count
    counts = true + guessed
    scheme = scheme or ("bmes" if closed and not are_entity_tags(guessed) else None)
    if len(known) == len(pairs) and (strays := _strays(counts, scheme, file)) is not None:
        sides = ([["O" if x in strays else x for x in row] for row in y] for y in (gold, predicted))
        entities: dict[str, Any] = {**entity_report(*sides, scheme=scheme)}
        missed, spurious = (_count_runs(y, strays) for y in (gold, predicted))
        totals = entities["gold"] + missed, entities["found"] + spurious, entities["correct"]
        return {**report, **entities, **_scores(*totals)}
    by_label = {x: _scores(true[x], guessed[x], pairs[x, x]) for x in sorted(counts)}
    return {**report, "labels": by_label}


def _strays(
    counts: collections.Counter[str], scheme: str | None, file: SequenceFile | None
) -> list[str] | None:
    """Return the few labels that are not entity tags, or None if entities cannot be scored."""
    tags = parse_tags(counts, named=scheme is not None)
    strays = [label for label, tag in tags.items() if tag is None]
    tagged = [label for label in counts if label not in strays]
    typed = sum(counts[label] for label, tag in tags.items() if tag and tag.kind)
    if not strays and not (scheme or are_entity_tags(tagged)):
        return None
    if sum(counts[label] for label in strays) <= min(_MAX_STRAY_SHARE * counts.total(), typed / 2):
        if strays:
            others = f", as do {len(strays) - 1} other label(s)" if strays[1:] else ""
            warn(
                f"{_place(strays[0], file)}{strays[0]!r} is not a tag such as B-PER, and counts "
                f"as an entity that is always wrong{others}"
            )
        return strays
    odd = min(strays, key=lambda label: (bool(_LIKE_A_TAG.fullmatch(label)), counts[label]))
    reason = f"{_place(odd, file)}{odd!r} is not a tag like the others, such as O or B-PER"
    if scheme:
        raise ValueError(reason)
    if {*"BME"} <= set(counts) <= {*"BMESO"}:
        warn("entities were not scored. If B, M, E and S are tags, give --scheme bmes.")
    elif "O" in counts and any(map(_LIKE_A_TAG.fullmatch, counts)):
        warn(f"entities were not scored: {reason}")
    return None


def _count_runs(y: list[list[Any]], labels: list[str]) -> int:
    """Count the runs of any one of these labels."""
    return sum(x in labels for row in y for x, _ in itertools.groupby(row)) if labels else 0


def _place(label: str, file: SequenceFile | None) -> str:
    line = file and file.label_lines.get(label)
    return f"{file.place(line)}: " if file and line else ""


def report_text(report: dict[str, Any]) -> str:
    if "texts" in report:
        lines = [
            f"processed {report['texts']} texts with {report['gold']} spans; "
            f"found: {report['found']} spans; correct: {report['correct']}.",
            _rates(report),
        ]
    elif "types" in report:
        lines = [
            f"processed {report['tokens']} tokens with {report['gold']} phrases; "
            f"found: {report['found']} phrases; correct: {report['correct']}.",
            f"accuracy: {100 * report['accuracy']:6.2f}%; {_rates(report)}",
        ]
    else:
        lines = [
            f"processed {report['tokens']} tokens; scores are for single tokens.",
            f"accuracy: {100 * report['accuracy']:6.2f}%",
        ]
    rows = report["types" if "types" in report else "labels"]
    lines += [f"{name:>17}: {_rates(row)}  {row['found']}" for name, row in rows.items()]
    for kind in KINDS if "errors" in report else ():
        listed = [finding_text(error)[:-1] for error in report["errors"] if error["kind"] == kind]
        lines += ["", f"{kind}: {len(listed):,}", *listed]
    return printable("\n".join([*lines, ""]))


def _rates(row: dict[str, Any]) -> str:
    precision, recall, f1 = (100 * row[key] for key in ("precision", "recall", "f1"))
    return f"precision: {precision:6.2f}%; recall: {recall:6.2f}%; FB1: {f1:6.2f}"
