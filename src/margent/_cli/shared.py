"""Output, and the checks that several commands share."""

import functools
import os
import stat
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

if TYPE_CHECKING:
    from margent._formats.detect import DataFile
    from margent._tasks.base import Task


def given(values: dict[str, Any]) -> dict[str, Any]:
    """Return those of the running command's options that the user gave."""
    source = click.get_current_context().get_parameter_source
    return {k: v for k, v in values.items() if source(k) not in (None, ParameterSource.DEFAULT)}


def refuse(names: Iterable[str], what: str) -> None:
    """Raise if the user gave one of these options."""
    passed = given(dict.fromkeys(names))
    for option in click.get_current_context().command.params:
        if option.name in passed:
            raise click.UsageError(f"{option.opts[-1]} has no effect with {what}")


def task_for(file: "DataFile") -> "Task":
    """Return the module for a file's kind of data, after checking that the options suit it."""
    from margent._formats.options import CSV
    from margent._tasks.registry import TASKS

    refuse(TASKS[file.kind].UNUSED, file.kind.title)
    if file.format != CSV:
        refuse(["sequence", "header"], file.title)
    return TASKS[file.kind]


def check_paths(inputs: Iterable[str | None], outputs: Iterable[str | None] = ()) -> None:
    """Raise before any work is done, unless every output can be written and is not an input."""
    from margent._formats.texts.brat import files_in
    from margent._storage.disk import check_destination

    paths = list(filter(None, inputs))
    if paths.count("-") > 1:
        raise click.UsageError("standard input can be read only once")
    written = {_identity(check_destination(path)): path for path in filter(None, outputs)}
    written[_identity(sys.stdout)] = "standard output"
    for path in paths:
        if path != "-":
            os.stat(path)
        files = files_in(path) if os.path.isdir(path) else [sys.stdin if path == "-" else path]
        for identity in filter(None, map(_identity, files)):
            if identity in written:
                raise ValueError(f"{written[identity]}: that would overwrite an input file")


def _identity(file: Any) -> tuple[int, int] | None:
    """Return the device and inode of a regular file, named or open; otherwise None."""
    try:
        status = os.stat(file.fileno() if hasattr(file, "fileno") else file)
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def say(message: str) -> None:
    """Print a message to standard error, apart from the command's output."""
    from margent._data.checks import printable

    click.echo(printable(message), err=True)


def write(text: str) -> None:
    """Write output at once, in UTF-8 whatever the locale."""
    sys.stdout.buffer.write(text.encode("utf-8", "backslashreplace"))
    sys.stdout.buffer.flush()


@functools.cache
def announce_compiling() -> None:
    """Explain the wait if this run has to compile anything."""
    from margent._native.jit import before_compiling

    notice = "Compiling for this processor. That takes some seconds, on a first run only."
    before_compiling[:] = [lambda: say(notice)]
