"""The ``margent`` command: its subcommands, and how errors and notices are shown."""

import contextlib
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from typing import NoReturn

import click

from margent import __version__
from margent._cli import (
    audit,
    convert,
    demo,
    distil,
    evaluate,
    inspect,
    segment,
    suggest,
    tag,
    train,
    tune,
)
from margent._cli.shared import say


class _Commands(click.Group):
    """The group of commands, which turns errors and interrupts into messages and exit codes."""

    def invoke(self, ctx: click.Context) -> object:
        with warnings.catch_warnings(), _sigterm_as_interrupt():
            warnings.showwarning = _show_warning
            try:
                return super().invoke(ctx)
            except KeyboardInterrupt as stop:
                click.echo("Interrupted.", err=True)
                sys.exit(128 + (signal.SIGTERM if isinstance(stop, _Terminated) else signal.SIGINT))
            except BrokenPipeError:
                # Otherwise Python complains again when it flushes at exit.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                sys.exit(141)
            except OSError as error:
                place = f"{error.filename}: " if error.filename else ""
                _fail(f"{place}{error.strerror or error}")
            except (ValueError, TypeError, ImportError) as error:
                _fail(str(error))
            except MemoryError:
                _fail("there is not enough memory")


def _fail(message: str) -> NoReturn:
    say(f"Error: {message}")
    sys.exit(1)


class _Terminated(KeyboardInterrupt):
    """An interrupt that came from SIGTERM."""


@contextlib.contextmanager
def _sigterm_as_interrupt() -> Iterator[None]:
    """Treat SIGTERM as Ctrl-C, so that a checkpoint is kept and no temporary file is left."""

    def stop(*_: object) -> None:
        raise _Terminated

    in_main = threading.current_thread() is threading.main_thread()
    previous = signal.signal(signal.SIGTERM, stop) if in_main else None
    try:
        yield
    finally:
        if previous is not None:
            signal.signal(signal.SIGTERM, previous)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    say(f"Warning: {message}")


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="margent")
def main() -> None:
    """Train and run sequence taggers, from the CRF to the structured SVM, or find hidden states.

    A data file has one token per line with its label in the last column, and a blank line after
    each sequence; or it is CoNLL-U, CSV, JSON lines or in CRFsuite's format; or it is raw text
    with spans, from an annotation tool. It may be gzipped, and - is standard input.
    """


for _command in (
    train.train,
    tune.tune,
    tag.tag,
    evaluate.evaluate,
    suggest.suggest,
    audit.audit,
    distil.distil,
    segment.segment,
    inspect.inspect,
    convert.convert,
    demo.demo,
):
    main.add_command(_command)
