"""Scoring a file that is already tagged."""

import itertools

from margent._data.types import Label
from margent._formats.sequences import Block, Row, SequenceFile
from margent._tasks.base import Report
from margent._tasks.report import score_labels

_REMEDY = "To score a model on its labelled file, run: margent eval MODEL FILE"


def score_tagged(file: SequenceFile, scheme: str | None) -> Report:
    """Score the last column against the one before it, or the one that ``--label`` names."""
    label = file.options.label
    gold: list[list[Label]] = []
    predicted: list[list[Label]] = []
    rows: list[Row] = []
    for block in map(_without_boundaries, file.blocks()):
        if not block.sequences:
            continue
        if not (columns := file.label_columns()):
            raise _not_tagged(file)
        true = columns[0] if label is None else file.column("--label", label)
        gold += file.labels(block, true, partial=False)
        predicted += file.labels(block, columns[1], partial=False)
        file.require_labels(block, partial=False)
        rows += block.rows()
    if not rows:
        raise ValueError(f"{file.name}: there are no tokens in it")
    if all(" " in str(cell) for cell in itertools.chain(*gold)) and _unrelated(gold, predicted):
        # A space before the true label and a tab after it, which conlleval takes alike.
        gold = [[str(cell).rpartition(" ")[2] for cell in labels] for labels in gold]
    if _unrelated(gold, predicted):
        raise _not_tagged(file)
    if label is None:
        _check_no_better_column(file, rows, gold, predicted)
    return score_labels(gold, predicted, scheme, file)


def _without_boundaries(block: Block) -> Block:
    """Split sentences at lines that start with ``-X-``, as conlleval does, and drop those lines."""
    sentences = [
        list(rows)
        for sentence in block.sequences
        for boundary, rows in itertools.groupby(sentence, lambda row: row[0] == "-X-")
        if not boundary
    ]
    indices = [at for at, row in zip(block.places, block.rows(), strict=True) if row[0] != "-X-"]
    return block._replace(sequences=sentences, places=indices)


def _unrelated(gold: list[list[Label]], predicted: list[list[Label]]) -> bool:
    """Return whether the "true" column looks like words or other tags, as in untagged data."""
    true, guessed = set(itertools.chain(*gold)), set(itertools.chain(*predicted))
    return not true & guessed or (len(true) > 10 and len(true & guessed) < len(guessed) / 2)


def _check_no_better_column(
    file: SequenceFile, rows: list[Row], gold: list[list[Label]], predicted: list[list[Label]]
) -> None:
    """Raise if the predictions match another column better, such as an earlier layer of tags."""
    guesses = list(itertools.chain(*predicted))
    n_correct = sum(a == b for a, b in zip(itertools.chain(*gold), guesses, strict=True))
    for column in range(file.width - 1):
        if sum(row[column] == guess for row, guess in zip(rows, guesses, strict=True)) > n_correct:
            raise ValueError(
                f"{file.name}: the predictions are closer to {file.column_name(column)} than to "
                f"the column taken for the true labels. Name that with --label. {_REMEDY}"
            )


def _not_tagged(file: SequenceFile) -> ValueError:
    return ValueError(
        f"{file.name}: expected a true and a predicted label as the last two columns, with values "
        f"in common. If the true labels are in another column, name it with --label. {_REMEDY}"
    )
