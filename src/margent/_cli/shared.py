"""Output, and the checks that several commands share."""

import functools
import os
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

if TYPE_CHECKING:
    from margent._formats.detect import DataFile
    from margent._tasks.base import Task


def given(values: dict[str, Any]) -> dict[str, Any]:
    """Those of the running command's options that the user gave."""
    source = click.get_current_context().get_parameter_source
    return {k: v for k, v in values.items() if source(k) not in (None, ParameterSource.DEFAULT)}


def refuse(names: Iterable[str], what: str) -> None:
    """Raise if the user gave one of these options."""
    found = given(dict.fromkeys(names))
    for option in click.get_current_context().command.params:
        if option.name in found:
            raise click.UsageError(f"{option.opts[-1]} has no effect with {what}")


def task_for(file: "DataFile") -> "Task":
    """The module for a file's kind of data, once the options are known to suit it."""
    from margent._formats.options import CSV
    from margent._tasks.registry import TASKS

    refuse(TASKS[file.kind].UNUSED, file.kind.title)
    if file.format != CSV:
        refuse(["sequence", "header"], file.title)
    return TASKS[file.kind]


def check_paths(inputs: Iterable[str | None], outputs: Iterable[str | None] = ()) -> None:
    """Raise before any work is done, unless every output can be written."""
    from margent._storage.disk import check_destination

    paths = list(filter(None, inputs))
    if paths.count("-") > 1:
        raise click.UsageError("standard input can be read only once")
    for output in filter(None, outputs):
        target = check_destination(output)
        for path in paths:
            if target.exists() and os.path.exists(path) and target.samefile(path):
                raise ValueError(f"{output}: that would overwrite an input file")
    for path in paths:
        if path != "-":
            os.stat(path)


def say(message: str) -> None:
    """Tell the user something, apart from the command's output."""
    click.echo(message, err=True)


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
