"""Training a tagger of any kind on files, and saving it."""

import os
import time
from collections.abc import Sequence
from typing import Any

from margent._formats.detect import DataFile
from margent._formats.options import CRFSUITE, Kind
from margent._models.files import names_crfsuite
from margent._models.spans import SpanModel
from margent._tasks import chains
from margent._tasks.base import Arguments, Keep, Say, TuningOutcome, silently
from margent._tasks.options import FeatureOptions
from margent._tasks.registry import TASKS
from margent._tasks.report import report_text
from margent._tasks.saved import SavedModel, open_like
from margent._tasks.trained import TrainedTagger


class TrainingFiles:
    """The files of a training command. A fault in ``dev`` is found before training starts."""

    def __init__(
        self,
        first: DataFile,
        paths: Sequence[str],
        dev: str | None,
        output: str,
        features: FeatureOptions,
        given: Arguments,
        say: Say,
    ) -> None:
        """Read ``paths``, of which ``first`` is open. ``given`` has the user's tagger arguments."""
        self._paths, self._output, self._say = paths, output, say
        self._task, self._started = TASKS[first.kind], time.perf_counter()
        self._data = data = self._task.read(first, paths[1:], say)
        extras = [given.get("fit_intercept"), given.get("constraints")]
        plain = not any(extras) and given.get("hidden_states", 1) == 1
        if names_crfsuite(output) and not (
            plain and data.layout and data.layout.format == CRFSUITE
        ):
            raise ValueError(
                f"{output}: a .crfsuite file holds only a model of data in CRFsuite's format, with "
                "no intercepts, constraints or hidden states"
            )
        self._dev = None
        if dev is not None:
            options = first.options.for_later_files() if data.layout else first.options
            file = open_like(dev, options, data.layout, labelled=True)
            self._dev = self._task.read(file, [], silently).held()
        self._arguments = self._task.arguments(data, features, given, say)

    def fit(self, start: str | None, scheduler: str | None, keep: Keep) -> TrainedTagger:
        """Train from the model file ``start``. ``keep`` gets the tagger if that is interrupted."""
        first, layout = self._data.first, self._data.layout
        previous = SavedModel.open(start) if start else None
        if previous and (previous.kind is Kind.TEXTS) != (first.kind is Kind.TEXTS):
            raise ValueError(
                f"{start}: a model of {first.kind.title} can start only from another such model"
            )
        if scheduler is None or layout is None:
            return self._task.fit(self._data, self._arguments, previous, keep)
        if "-" in self._paths:
            raise ValueError("workers cannot read standard input; give files")
        files = [chains.LaterFile(os.path.abspath(x), first.options, layout) for x in self._paths]
        return chains.fit_on_cluster(files, scheduler, self._arguments, previous, keep)

    def tune(self, grid: dict[str, Any], scoring: str | None) -> TuningOutcome:
        """Tune a tagger over ``grid``, which has the lists and folds that the user gave."""
        from margent._training.tuning import Grid

        return self._task.tune(self._data, self._dev, self._arguments, Grid(**grid), scoring)

    def save(self, tagger: TrainedTagger, path: str) -> None:
        tagger.save(path, self._data.layout)

    def finish(self, tagger: TrainedTagger) -> str:
        """Save the fitted tagger, and give the text of its scores on the held-out file."""
        output, model, results = self._output, tagger.model, tagger.results
        self.save(tagger, output)
        gap = "" if results["duality_gap_"] is None else f", gap {results['duality_gap_']:.1e}"
        labels = model.labels if isinstance(model, SpanModel) else model.scorer.classes
        self._say(
            f"Saved {output}: {len(labels)} labels, {results['n_iter_']} passes, objective "
            f"{results['objective_']:.7g}{gap}, {time.perf_counter() - self._started:.1f} s."
        )
        if self._dev is None:
            return ""
        saved = SavedModel(output, model, self._data.layout)
        return report_text(self._task.score(saved, self._dev, None))
