"""Signs that the wrong columns of a file were taken for the word or the label."""

from margent._data.checks import warn
from margent._formats.sequences import Block, SequenceFile

# Tag sets have fewer labels than this, or else each recurs more often than this.
_MANY_LABELS, _RECURRING = 20, 50


def check_columns(file: SequenceFile, block: Block) -> None:
    """Warn of each sign in the first block of a training file."""
    inputs, label = file.selection
    rows = list(block.rows())
    if label is None or max(label, *inputs) >= file.width:
        return
    if all(len(x) > 2 and x[0] == x[-1] == '"' for x in [*file.label_lines] or [""]):
        warn(
            f"{file.name}: every label is in quotes, which are read as part of it. If a "
            "spreadsheet added them, give the file a header and read it with --format csv."
        )
    n_labels = len({row[label] for row in rows})
    sizes = (len({row[column] for row in rows}) for column in inputs)
    if n_labels > max(_MANY_LABELS, len(rows) / _RECURRING) and n_labels > 2 * max(sizes):
        warn(
            f"{file.name}: {file.column_name(label)} has {n_labels:,} labels in "
            f"{len(rows):,} tokens, far more values than any input has. If it holds the words, "
            "name the label's column with --label, or label= in Python."
        )
    word, sentences = inputs[0], block.sequences
    if max(map(len, sentences)) > 2 and any(
        all(row[word] == str(n) for rows in sentences for n, row in enumerate(rows, start))
        for start in (0, 1)
    ):
        warn(
            f"{file.name}: {file.column_name(word)} counts the tokens, but is taken for the "
            "word. Name the inputs, the word first, with --columns, or columns= in Python."
        )
