"""The protocol of the module for each kind of data, and the records that it passes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

from margent._formats.detect import DataFile
from margent._formats.layout import Layout
from margent._formats.sequences import Sample
from margent._native.collector import collector_paused
from margent._tasks.options import FeatureOptions, TagOptions
from margent._tasks.saved import SavedModel
from margent._tasks.trained import TrainedTagger

if TYPE_CHECKING:
    from margent._training.audit import Doubt
    from margent._training.tuning import BestParams, Grid, Results

Say: TypeAlias = Callable[[str], None]  # Prints a message, apart from the output.
Arguments: TypeAlias = dict[str, Any]  # An estimator's keyword arguments.
Report: TypeAlias = dict[str, Any]  # Scores, as ``eval --json`` writes them.
Keep: TypeAlias = Callable[[TrainedTagger], None]  # Saves a tagger whose training was interrupted.


class Dataset(NamedTuple):
    """The labelled samples of some files. They may be a stream, to be read only once."""

    first: DataFile
    samples: Iterable[Sample]
    layout: Layout | None

    def held(self) -> Dataset:
        """Return the same dataset, with its samples read into memory."""
        with collector_paused():
            return self._replace(samples=list(self.samples))


class TuningOutcome(NamedTuple):
    """The tagger trained with the best setting, and the scores of all the settings."""

    tagger: TrainedTagger
    scoring: str
    results: Results
    best: BestParams


class Suggested(NamedTuple):
    """The samples chosen for labelling, as text to write, with the counts of those and of all."""

    text: str
    n_chosen: int
    n_samples: int


class Task(Protocol):
    """The module for one kind of data."""

    UNUSED: tuple[str, ...]  # The commands' options that have no effect on it.

    def read(self, first: Any, later: Sequence[str], say: Say) -> Dataset:
        """Read an open file, and then the ``later`` paths in the same way."""

    def arguments(
        self, data: Dataset, features: FeatureOptions, given: Arguments, say: Say
    ) -> Arguments:
        """Complete the tagger's arguments that the user has ``given``."""

    def fit(
        self,
        data: Dataset,
        arguments: Arguments,
        start: SavedModel | None,
        keep: Keep,
    ) -> TrainedTagger:
        """Train a tagger. ``keep`` gets the unfinished one if that is interrupted."""

    def tune(
        self,
        data: Dataset,
        dev: Dataset | None,
        arguments: Arguments,
        grid: Grid,
        scoring: str | None,
    ) -> TuningOutcome:
        """Score each setting on ``dev`` or in folds, and train with the best."""

    def score(self, saved: SavedModel, data: Dataset, scheme: str | None) -> Report: ...

    def tag(self, saved: SavedModel, file: Any, options: TagOptions) -> Iterator[str]:
        """Yield the output, as fast as the file arrives."""

    def suggest(self, saved: SavedModel, file: Any, budget: int) -> Suggested: ...

    def audit(self, data: Dataset, given: Arguments, cv: int) -> list[Doubt]: ...


def silently(message: str) -> None:
    """Discard the message, as a `Say` for quiet runs."""
