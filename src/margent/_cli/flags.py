"""The flags that several commands have, and help that groups them by the kind of input."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import click

from margent._formats.options import AUTO, FORMATS, OFFSETS, SPANS, TEXT, Column, ReadingOptions

Function: TypeAlias = Callable[..., None]
Decorator: TypeAlias = Callable[[Function], Function]

GENERAL, FILES = "Options", "Any file"
COLUMNS, TABLES = "Tokens and recordings", "Tables with a header, such as CSV"
WORDS, TEXTS, MODEL, SOLVER = "Tokens and raw text", "Raw text", "The model", "The solver"
_SECTIONS = (GENERAL, FILES, COLUMNS, TABLES, WORDS, TEXTS, MODEL, SOLVER)


class _Flag(click.Option):
    """An option that belongs to a section of the help."""

    def __init__(self, *names: Any, section: str, **settings: Any) -> None:
        super().__init__(*names, **settings)
        self.section = section


class Command(click.Command):
    """A command whose help lists each flag under the heading of its section."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [x for x in self.get_params(ctx) if isinstance(x, click.Option)]
        for section in _SECTIONS:
            members = (x for x in options if getattr(x, "section", GENERAL) == section)
            if rows := [row for x in members if (row := x.get_help_record(ctx))]:
                with formatter.section(section):
                    formatter.write_dl(rows)


def flag(section: str, *names: str, **settings: Any) -> Decorator:
    return click.option(*names, cls=_Flag, section=section, **settings)


def together(*decorators: Decorator) -> Decorator:
    """Combine decorators into one, as if they were written one above another."""
    return lambda command: functools.reduce(lambda f, each: each(f), reversed(decorators), command)


def gathered(name: str, record: type) -> Decorator:
    """Hand a command the options that are fields of a dataclass as one argument."""

    def decorate(command: Function) -> Function:
        @functools.wraps(command)
        def call(**values: Any) -> None:
            fields = (field.name for field in dataclasses.fields(record) if field.name in values)
            members = {field: values.pop(field) for field in list(fields)}
            command(**values, **{name: record(**members)})

        return call

    return decorate


def _column(text: str) -> Column:
    return int(text) if text.strip().removeprefix("-").isdecimal() else text.strip()


def _columns(text: str) -> list[Column]:
    return [_column(name) for name in _names(text)]


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


formats = click.Choice([AUTO, SPANS, TEXT, *FORMATS])
reading = together(
    flag(FILES, "--format", type=formats, default=AUTO, help="The format, if it is not detected."),
    flag(FILES, "--encoding", help="The encoding, if it is not UTF-8."),
    flag(COLUMNS, "--columns", type=_columns, metavar="LIST",
         help="The input columns, as 0,1 or FORM,LEMMA; or of raw text, its one column or key."),
    flag(COLUMNS, "--ignore", type=_columns, metavar="LIST", help="Columns that are not inputs."),
    flag(TABLES, "--sequence", type=_columns, metavar="LIST",
         help="The columns that name a row's sequence."),
    flag(TABLES, "--header/--no-header", default=None, help="Whether the first row has names."),
    gathered("reading", ReadingOptions),
)  # fmt: skip
labels = together(
    flag(COLUMNS, "--label", type=_column, metavar="COLUMN",
         help="The true labels' column, if not the last."),
    flag(COLUMNS, "--partial", is_flag=True,
         help="Read the label ? as unknown, and A|B as one of these."),
    flag(COLUMNS, "--tag-names", type=_names, metavar="LIST",
         help="What the labels 0, 1, 2 stand for, as in O,B-PER,I-PER."),
    flag(TEXTS, "--offsets", type=click.Choice(OFFSETS), help="What the spans' offsets count."),
)  # fmt: skip
constraints = flag(
    COLUMNS, "--constraints", type=click.Choice(["bio", "bioes"]),
    help="Rule out illegal tag sequences.",
)  # fmt: skip
encoder = together(
    flag(WORDS, "--pretrained", metavar="NAME",
         help="Add features from this Hugging Face encoder, or the one in this folder."),
    flag(WORDS, "--layers", type=click.IntRange(0), metavar="N",
         help="How many of its layers to run; 0 gives static vectors."),
)  # fmt: skip
encoder_folder = flag(
    WORDS, "--pretrained", metavar="FOLDER", help="Where the model's encoder is, if it has moved."
)  # fmt: skip
threshold = flag(
    TEXTS, "--threshold", type=click.FloatRange(0, 1, min_open=True),
    help="Find the spans that have at least this confidence.",
)  # fmt: skip
