"""What the module for each kind of data gives, and the records that those functions pass."""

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

Say: TypeAlias = Callable[[str], None]  # Tells the user something, apart from the output.
Arguments: TypeAlias = dict[str, Any]  # Those of an estimator.
Report: TypeAlias = dict[str, Any]  # Scores, as ``eval --json`` writes them.


Keep: TypeAlias = Callable[[TrainedTagger], None]


class Dataset(NamedTuple):
    """The labelled samples of some files. They may be a stream, to be read only once."""

    first: DataFile
    samples: Iterable[Sample]
    layout: Layout | None

    def held(self) -> Dataset:
        """The same, read into memory."""
        with collector_paused():
            return self._replace(samples=list(self.samples))


class TuningOutcome(NamedTuple):
    tagger: TrainedTagger
    scoring: str
    results: Results
    best: BestParams


class Suggested(NamedTuple):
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
    """A `Say` that says nothing."""
