"""The module for each kind of data."""

from margent._formats.options import Kind
from margent._tasks import recordings, texts, tokens
from margent._tasks.base import Task

TASKS: dict[Kind, Task] = {Kind.TOKENS: tokens, Kind.RECORDING: recordings, Kind.TEXTS: texts}
