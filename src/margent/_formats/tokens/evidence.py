"""What the first tokens of a file show about which of its columns may be inputs or the label."""

import itertools

from margent._data.entity_tags import are_entity_tags, parse_tags
from margent._formats.sequences import Block, Row, SequenceFile

# Tag sets have fewer labels than this, or else each recurs more often than this.
_MANY_LABELS, _RECURRING = 20, 50
_TOKENS = 5_000  # This many of the first tokens are inspected.


def usable_inputs(file: SequenceFile, columns: list[int], label: int | None) -> list[int]:
    """Return the columns that neither number the tokens nor are another layer of the entities."""
    options, sentences = file.options, _first(file.opening)
    if options.by_position:
        return columns
    ignored = [*map(file.find, options.ignore or ())]
    kept = [j for j in columns if j in ignored or not _numbers_tokens(sentences, j)] or columns
    if label is None:
        return kept
    layers = _other_layers(sentences, [j for j in kept[1:] if j not in ignored], label)
    if layers and options.label is None:
        names = ", ".join(map(file.column_name, sorted([*layers, label])))
        raise ValueError(
            f"{file.name}: it has several layers of tags ({names}), and one would give the other "
            "away. Name the one to learn with --label, or label= in Python."
        )
    return [j for j in kept if j not in layers]


def check_labels(file: SequenceFile, block: Block) -> None:
    """Raise if the column that was taken for the labels has words, or lacks the file's tags."""
    (inputs, label), rows = file.selection, list(block.rows())
    if label is None or file.options.label is not None:
        return
    labels = {row[label] for row in rows}
    sizes = (len({row[column] for row in rows}) for column in inputs)
    if len(labels) > max(_MANY_LABELS, len(rows) / _RECURRING) and len(labels) > 2 * max(sizes):
        raise ValueError(
            f"{file.name}: {file.column_name(label)} has {len(labels):,} labels in "
            f"{len(rows):,} tokens, far more values than any input has. Name the label's column "
            "with --label, or label= in Python."
        )
    if all(len(row[inputs[0]].split()) == len(row[label].split()) > 2 for row in rows):
        raise ValueError(
            f"{file.name}: each row has a sentence and all its tags. One token per line is needed, "
            "with a blank line after each sentence."
        )
    first = _first(block.sequences)
    tagged = [j for j in inputs[1:] if not _types(first, label) and _types(first, j)]
    if tagged and file.options.columns is None:
        raise ValueError(
            f"{file.name}: {file.column_name(label)} has no entity tags, and "
            f"{file.column_name(tagged[0])} has them. Name the one to learn with --label, or "
            "label= in Python."
        )


def _first(sentences: list[list[Row]]) -> list[list[Row]]:
    before = itertools.accumulate(map(len, sentences), initial=0)
    return [rows[:_TOKENS] for rows, n in zip(sentences, before, strict=False) if n < _TOKENS]


def _numbers_tokens(sentences: list[list[Row]], column: int) -> bool:
    """Return whether a column counts the tokens, or has one number for each sentence."""
    if not all(row[column].isdecimal() and len(row[column]) < 19 for s in sentences for row in s):
        return False
    numbers = [[int(row[column]) for row in rows] for rows in sentences]
    steps = [b - a for values in numbers for a, b in itertools.pairwise(values)]
    counts_sentences = not any(steps) and len({values[0] for values in numbers}) == len(numbers)
    return len(steps) > 1 and (counts_sentences or steps.count(1) >= 0.9 * len(steps))


def _types(sentences: list[list[Row]], column: int) -> set[str] | None:
    """Return the types of the entities in a column; or None, if it does not have entity tags."""
    values = {row[column] for rows in sentences for row in rows if len(row) > column} - {"?", ""}
    if not values or not are_entity_tags(values):
        return None
    return {tag.kind for tag in parse_tags(values).values() if tag and tag.prefix != "O"}


def _other_layers(sentences: list[list[Row]], columns: list[int], label: int) -> list[int]:
    """Return the columns that have tags of the label's types, of each other's, or only O.

    Chunk tags beside entity tags have types of their own, so they stay.
    """
    types = {j: kinds for j in [*columns, label] if (kinds := _types(sentences, j)) is not None}
    if label not in types:
        return []
    shared = [(j, k) for j, k in itertools.permutations(types, 2) if types[j] & types[k]]
    return [j for j in types if j != label and (not types[j] or j in dict(shared))]
