"""Whether a table has tokens, a recording or texts, by the columns that would be its inputs."""

from collections.abc import Collection, Iterable, Sequence

from margent._formats import roles
from margent._formats.numerals import has_fraction, is_numeric
from margent._formats.options import Column, Kind, ReadingOptions
from margent._formats.roles import Role, find_column, role_of
from margent._formats.table import Table
from margent._formats.texts.files import has_spans

# A column has prose if its cells have this many words or characters on average.
_PROSE_WORDS, _PROSE_CHARACTERS = 3, 25
# A column of text with more values than this has words, as opposed to categories.
_VOCABULARY = 20


def kind_of(table: Table, options: ReadingOptions, kinds: Collection[Kind], labelled: bool) -> Kind:
    """Infer a table's kind. ``kinds``, which the caller can use, settle an ambiguous table."""
    names, sample = table.names, table.sample
    if any(map(has_spans, sample)):
        return Kind.TEXTS
    keys, inputs = roles.sequence_columns(names, sample), _inputs(table, options, labelled)
    inputs = {j: role for j, role in inputs.items() if j not in keys}
    texts = [j for j, role in inputs.items() if role is Role.TEXT]
    numbers = [j for j, role in inputs.items() if role is Role.NUMBER]
    fractions = [j for j in numbers if has_fraction(sample[j])]
    if texts and all(roles.numbers_stretches(names[j], sample[j]) for j in numbers):
        numbers = []  # They number the sentences.
    named = [j for j in inputs if role_of(names[j]) in ("word", "text")]
    if fractions:  # Beside measurements, it takes more than a name to show words.
        named = [j for j in named if len(set(sample[j])) > min(_VOCABULARY, len(sample[j]) / 3)]
    prose = [j for j in texts if is_prose(sample[j], named=role_of(names[j]) == "text")]
    may_record = Kind.RECORDING in kinds

    if set(named) - set(prose):
        return Kind.TOKENS
    if prose and (named or not numbers or not may_record):
        # The items of a labelled sequence may be whole sentences or lines.
        return Kind.TOKENS if labelled and (keys or table.has_breaks) else Kind.TEXTS
    if not texts:
        return (
            Kind.RECORDING
            if numbers or (may_record and (not labelled or Role.EMPTY in inputs.values()))
            else Kind.TOKENS
        )
    if not may_record:
        return Kind.TOKENS
    if options.columns:  # Chosen text is a recording's categories, or else a token's first column.
        first = next(iter(inputs))
        return Kind.TOKENS if labelled and first in texts else Kind.RECORDING
    timed = Role.TIME in inputs.values()
    if not numbers:
        return Kind.RECORDING if timed and not labelled else Kind.TOKENS
    words = [j for j in texts if j not in prose and _has_words(sample[j])]
    if words and fractions:
        word = names[words[0]]
        raise ValueError(
            f"{table.name}: column {word!r} has words and {names[fractions[0]]!r} has "
            f"measurements. For tokens give --columns {word}, and for a recording --ignore {word}."
        )
    measured = fractions or timed or len(numbers) > len(texts) or not labelled
    return Kind.RECORDING if measured and not words else Kind.TOKENS


def is_prose(cells: Sequence[str], *, named: bool = False) -> bool:
    """Return whether a column has prose. A text that its tokens' rows repeat counts once.

    Half the usual length will do in a column that is ``named`` text.
    """
    texts, count = set(cells), max(len(cells), 1) / (1 + named)
    words, characters = sum(len(text.split()) for text in texts), sum(map(len, texts))
    return words >= _PROSE_WORDS * count or characters >= _PROSE_CHARACTERS * count


def _has_words(cells: Sequence[str]) -> bool:
    """Return whether the values are too many for categories, and recur too much for ids."""
    return _VOCABULARY < len(set(cells)) < 0.9 * len(cells)


def _inputs(table: Table, options: ReadingOptions, labelled: bool) -> dict[int, Role]:
    """Return the role of each column that the user chose, or else of each that has no other use."""

    def numbered(columns: Iterable[Column | None] | None) -> list[int]:
        indices = (find_column(table.names, table.width, x) for x in columns or () if x is not None)
        return [j for j in indices if j is not None]

    unused = numbered([*(options.ignore or ()), *(options.sequence or ())])
    if chosen := [j for j in numbered(options.columns) if j not in unused]:
        return {j: Role.NUMBER if is_numeric(table.sample[j]) else Role.TEXT for j in chosen}
    unused += numbered([options.label]) or ([roles.default_label(table.names)] if labelled else [])
    return {j: table.sample_role(j) for j in range(table.width) if j not in unused}
