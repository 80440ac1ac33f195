"""Tagging recordings, with features of level and shape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from margent._formats.recordings import RecordingFile
from margent._tasks import chains
from margent._tasks.base import Arguments, Dataset, Say, Suggested, TuningOutcome
from margent._tasks.chains import fit as fit
from margent._tasks.chains import score as score
from margent._tasks.chains import tag as tag
from margent._tasks.options import FeatureOptions
from margent._tasks.saved import SavedModel

if TYPE_CHECKING:
    from margent._training.audit import Doubt
    from margent._training.tuning import Grid

UNUSED: tuple[str, ...] = (
    *("template", "characters", "terms", "unlabelled", "min_count", "scheduler"),
    *("offsets", "threshold", "html", "errors", "pretrained", "layers"),
)


def read(first: RecordingFile, later: Sequence[str], say: Say) -> Dataset:
    data = chains.read_all(first, later).held()
    say(first.summary([len(sample.labels) for sample in data.samples]))
    return data


def arguments(data: Dataset, features: FeatureOptions, given: Arguments, say: Say) -> Arguments:
    return {"features": "recording", **given}


def tune(
    data: Dataset, dev: Dataset | None, arguments: Arguments, grid: Grid, scoring: str | None
) -> TuningOutcome:
    count, folds = len(list(data.samples)), grid.cv if isinstance(grid.cv, int) else 3
    if dev is None and count < folds:
        raise ValueError(
            f"{folds} folds need as many sequences, and there are {count}. Give a held-out "
            "recording with --dev, or several files."
        )
    return chains.tune(data, dev, arguments, grid, scoring)


def suggest(saved: SavedModel, file: RecordingFile, budget: int) -> Suggested:
    raise ValueError(f"{saved.path}: the model takes recordings. Use margent.suggest in Python.")


def audit(data: Dataset, given: Arguments, cv: int) -> list[Doubt]:
    return chains.audit(data, given, cv)
