"""python-crfsuite's ``Trainer``."""

import functools
import itertools
import os
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from margent._data.batch import Batch
from margent._data.checks import check_integer, describe, is_sequence
from margent._data.labels import is_label
from margent._data.sparse_rows import SparseRows, offsets_of, stack
from margent._features.encoding import Encoder
from margent._features.items_compiled import read_common_items
from margent._inference.lattice import Lattice
from margent._models.scorer import Scorer
from margent._native.types import Floats, Ids
from margent._storage import crfsuite, disk
from margent.compat._items import numbered, parts_of
from margent.compat._log import TrainingLog, held_out_figures, iteration_line
from margent.compat._parameters import Parameters
from margent.compat._tagger import label_text
from margent.compat._training import Training


class CRFSuiteError(Exception):
    """Never raised here. It exists for the programs that catch it."""


class BaseTrainer:
    """Collects labelled sequences, and trains a model on them.

    Parameters
    ----------
    algorithm : {"lbfgs", "l2sgd", "ap", "pa", "arow"}, default="lbfgs"
    params : dict, optional
        Values for `set`.
    verbose : bool, default=True
        Whether to print progress.
    """

    _n_threads = 1

    def __init__(
        self, algorithm: str | None = None, params: Any = None, verbose: bool = True
    ) -> None:
        self.verbose, self.logparser = verbose, TrainingLog()
        self._parameters = Parameters("lbfgs" if algorithm is None else algorithm)
        self._event: tuple[Any, ...] = ()
        self.set_params(params or {})
        self.clear()

    def append(self, xseq: Any, yseq: Any, group: int = 0) -> None:
        """Add a sequence of items with its labels. ``group`` is for holding it out in `train`."""
        sample, group = len(self._groups), check_integer("group", group, -np.inf)
        parts = parts_of(xseq, sample)
        if not is_sequence(yseq):
            raise TypeError(f"sample {sample}: expected a list of labels; got {describe(yseq)}")
        labels, count = list(yseq), len(parts[0].indptr) - 1
        if len(labels) != count:
            raise ValueError(
                f"The numbers of items and labels differ: |x| = {count}, |y| = {len(labels)}, in "
                f"sample {sample}"
            )
        if set(map(type, labels)) - {str}:
            for item, label in enumerate(labels):
                if not is_label(label) and not isinstance(label, bytes):
                    raise TypeError(
                        f"sample {sample}, item {item}: a label must be a string; "
                        f"got {describe(label)}"
                    )
            labels = list(map(label_text, labels))
        self._rows.append(numbered(parts, self._encoder.vocabulary, grow=True))
        self._ids += [self._labels.setdefault(label, len(self._labels)) for label in labels]
        self._groups.append(group)

    def _append_many(self, samples: list[tuple[Any, Any]], group: int) -> None:
        """`append` each sample. If all are plain and valid they are read together, for speed."""
        plain = type(self).append is BaseTrainer.append and all(
            type(xseq) is type(yseq) is list and len(xseq) == len(yseq) for xseq, yseq in samples
        )
        items, labels = ([x for pair in samples if plain for x in pair[k]] for k in (0, 1))
        attributes = read_common_items(items) if set(map(type, labels)) == {str} else None
        if attributes is None:
            for xseq, yseq in samples:
                self.append(xseq, yseq, group)
            return
        indptr, ids, values = numbered([attributes], self._encoder.vocabulary, grow=True)
        for start, stop in itertools.pairwise(offsets_of([len(y) for _, y in samples]).tolist()):
            span = slice(indptr[start], indptr[stop])
            self._rows.append(
                SparseRows(indptr[start : stop + 1] - span.start, ids[span], values[span])
            )
        for label in dict.fromkeys(labels):
            self._labels.setdefault(label, len(self._labels))
        self._ids += map(self._labels.__getitem__, labels)
        self._groups += [group] * len(samples)

    def clear(self) -> None:
        """Forget the sequences."""
        self._encoder = Encoder()
        self._rows: list[SparseRows] = []
        self._labels: dict[str, int] = {}
        self._ids: list[int] = []
        self._groups: list[int] = []

    def select(self, algorithm: str, type: str = "crf1d") -> None:
        """Choose the algorithm, with its default parameters."""
        if type != "crf1d":
            raise ValueError(f"type must be 'crf1d'; got {type!r}")
        self._parameters = Parameters(algorithm)

    def params(self) -> list[str]:
        """Give the names of the algorithm's parameters."""
        return list(self._parameters.values)

    def set(self, name: str, value: Any) -> None:
        """Set a parameter."""
        self._parameters.set(name, value)

    def get(self, name: str) -> Any:
        """Give a parameter's value."""
        return self._parameters.get(name)

    def set_params(self, params: Mapping[str, Any]) -> None:
        """Set several parameters."""
        for name, value in params.items():
            self.set(name, value)

    def get_params(self) -> dict[str, Any]:
        """Give all the parameters' values."""
        return dict(self._parameters.values)

    def help(self, name: str) -> str:
        """Say what a parameter does."""
        return self._parameters.help(name)

    def train(self, model: Any, holdout: int = -1) -> None:
        """Train, and write the file ``model`` unless that is empty.

        The sequences of the group ``holdout`` are only scored, after each iteration.
        """
        path = os.fsdecode(model)
        if path:
            disk.check_destination(path)
        content = self._trained(holdout)
        if path:
            disk.fill_or_replace(path, content)

    def message(self, message: str) -> None:
        """Receive each piece of the log. Override this to send it elsewhere."""

    def _trained(self, holdout: int) -> bytes:
        self.logparser = log = TrainingLog()
        held, started = (
            np.array(self._groups, int) == (holdout if holdout >= 0 else None),
            time.perf_counter(),
        )
        data, held_out = self._part(~held), self._part(held)
        if data is None:
            raise ValueError("there is no training data: no sequence outside the holdout has items")
        self._say("Feature generation\n", "on_start")
        training = Training(*data, len(self._labels), self._parameters, self._n_threads)
        log.featgen_num_features, log.featgen_seconds = (
            training.n_features,
            time.perf_counter() - started,
        )
        self._say("", "on_featgen_progress", 100)
        self._say(f"Number of features: {training.n_features}\n", "on_featgen_end")
        settings = "".join(f"{name}: {value}\n" for name, value in self.get_params().items())
        self._say(f"\nalgorithm: {self._parameters.algorithm}\n{settings}\n", "on_prepared")

        self._last = started = time.perf_counter()
        weights = training.run(functools.partial(self._record, training, held_out))
        log.training_seconds = time.perf_counter() - started
        self._say(
            f"Total seconds required for training: {log.training_seconds:.3f}\n",
            "on_optimization_end",
        )
        scorer = self._scorer(training, weights)
        content = crfsuite.serialise(
            crfsuite.CrfsuiteModel(scorer.encoder, scorer.classes, scorer.weights)
        )
        log.storing_seconds = time.perf_counter() - started - log.training_seconds
        self._say(
            f"Number of active features: {np.count_nonzero(weights)} ({training.n_features})\n",
            "on_end",
        )
        return content

    def _part(self, chosen: Any) -> tuple[Batch, Ids] | None:
        lengths = np.array([rows.n_rows for rows in self._rows], np.int64)
        samples = np.flatnonzero(chosen & (lengths > 0))
        if not len(samples):
            return None
        rows, ids = stack([self._rows[n] for n in samples]), np.array(self._ids, np.int32)
        batch = Batch(
            offsets_of(lengths[samples]), np.empty((rows.n_rows, 0)), rows, self._encoder.n_sparse
        )
        return batch, ids[chosen.repeat(lengths)]

    def _scorer(self, training: Training, weights: Floats) -> Scorer:
        return Scorer(self._encoder, list(self._labels), training.design.unpack(weights))

    def _record(
        self,
        training: Training,
        held_out: tuple[Batch, Ids] | None,
        weights: Floats,
        figures: dict[str, Any],
    ) -> None:
        info = {"num": len(self.logparser.iterations) + 1, "scores": {}, **figures}
        info |= {
            "feature_norm": float(np.sqrt((weights**2).sum())),
            "active_features": int(np.count_nonzero(weights)),
        }
        if held_out is not None:
            (batch, true), scorer = held_out, self._scorer(training, weights)
            predicted = Lattice(batch.offsets, scorer.scores(batch), scorer.tables(batch)).best()[0]
            info |= held_out_figures(scorer.classes, batch.offsets, true, predicted)
        info["time"], self._last = time.perf_counter() - self._last, time.perf_counter()
        self.logparser.iterations.append(info)
        self._say(iteration_line(info), "on_iteration", info)

    def _say(self, text: str, *event: Any) -> None:
        self.logparser.log.append(text)
        self._event = event
        self.message(text)


class Trainer(BaseTrainer):
    """A `BaseTrainer` that, if ``verbose``, passes each stage's log to a method that prints it."""

    def message(self, message: str) -> None:
        """Call the method for the present stage."""
        event, self._event = self._event, ()
        if self.verbose and event:
            getattr(self, event[0])(message, *event[1:])

    def on_start(self, log: str) -> None:
        """Training begins."""
        print(log, end="")

    def on_featgen_progress(self, log: str, percent: int) -> None:
        """The features are made, all at once."""
        print(log, end="")

    def on_featgen_end(self, log: str) -> None:
        """The features are counted."""
        print(log, end="")

    def on_prepared(self, log: str) -> None:
        """The solver is about to start."""
        print(log, end="")

    def on_prepare_error(self, log: str) -> None:
        """Never called, since a fault raises an exception."""
        print(log, end="")

    def on_iteration(self, log: str, info: dict[str, Any]) -> None:
        """An iteration has ended, with the figures in ``info``."""
        print(log, end="")

    def on_optimization_end(self, log: str) -> None:
        """The solver has ended."""
        print(log, end="")

    def on_end(self, log: str) -> None:
        """The model is ready."""
        print(log, end="")
