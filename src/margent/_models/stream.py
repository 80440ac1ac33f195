"""Live use of a chain."""

import copy
from typing import Any, Self

import numpy as np

from margent._data.checks import check_integer
from margent._data.places import SampleError
from margent._data.public import public
from margent._features.chunks import chunks_of
from margent._features.columns import is_sparse, n_rows, read_matrices
from margent._inference.filtering import smooth
from margent._inference.probability import finite_beta
from margent._models.chain import ChainModel
from margent._native.memory import require_memory
from margent._native.types import Floats
from margent._structures.chain import barrier_of


@public
class Stream:
    """The state probabilities of one sequence, as its positions arrive.

    The ``stream`` method of `ChainTagger` or `ChainClustering` makes one. Its memory does not grow
    with the sequence. A position's probabilities are those of the chain that stops ``delay``
    positions later, without the weights or constraints of an end.

    Attributes
    ----------
    lag : int
        How many more positions must arrive before one is answered: the delay, and as many as the
        features look ahead.

    Examples
    --------
    >>> tagger = ChainTagger(features="text").fit([["a", "dog", "barks"]], [["D", "N", "V"]])
    >>> stream = tagger.stream()
    >>> stream.lag, stream.update(["a", "dog", "barks"]).shape, stream.finish().shape
    (2, (1, 3), (2, 3))
    """

    lag: int

    def _open(self, model: ChainModel, delay: int) -> Self:
        self._model, self._beta = model, finite_beta(model.prediction_beta)
        self._delay, self._reach = check_integer("delay", delay, 0), model.scorer.reach
        self.lag = self._delay + self._reach.ahead
        k = model.scorer.n_states
        require_memory(32 * k * model.min_duration, "the stream", "Use a smaller min_duration.")
        self._barrier = barrier_of(model.forbidden, model.scorer.states_per_label)
        self._restart()
        return self

    def update(self, positions: Any) -> Floats:
        """Add the next positions. If this fails, the stream is left as it was.

        Parameters
        ----------
        positions : sequence
            Any number of them, in the form of a sample of ``X``: for one, ``[token]`` or ``[row]``.

        Returns
        -------
        ndarray of shape (n_answered, n_classes)
            The probabilities of the next positions that have waited long enough. The columns
            follow ``classes_``.
        """
        return self._answer(self._with(positions), ended=False)

    def finish(self) -> Floats:
        """End the sequence. The stream can then take another.

        Returns
        -------
        ndarray of shape (n_waiting, n_classes)
            The probabilities of the positions that were still waiting, given the whole sequence.
        """
        probabilities = self._answer(self._held, ended=True)
        self._restart()
        return probabilities

    def _restart(self) -> None:
        k = self._model.scorer.n_states
        # The positions that features may still read. The first is number `_first` of the sequence.
        self._held: Any = []
        self._first = self._scored = self._answered = 0
        self._nodes, self._tables = np.empty((0, k)), np.empty((0, k, k))
        self._message = np.zeros((k, self._model.min_duration))

    def _with(self, positions: Any) -> Any:
        """Return the held positions, followed by copies of the new ones."""
        encoder = self._model.scorer.encoder
        try:
            [sample] = next(chunks_of([positions], 1)).samples
            if (columns := encoder.input_columns) is None:
                return [*self._held, *map(copy.deepcopy, sample)]
            rows = read_matrices([sample], 0, columns, gaps=encoder.gaps or bool(encoder.recorded))
        except (TypeError, ValueError) as error:
            reason = str(error).removeprefix("sample 0").lstrip(":, ").partition(". X is a list")[0]
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"positions: {reason}. For one position, pass [position].") from None
        if isinstance(rows, np.ndarray):
            return np.vstack([self._held, rows]) if len(self._held) else rows
        import scipy.sparse

        parts = (rows.all_values(), rows.indices, rows.indptr)
        new = scipy.sparse.csr_matrix(parts, shape=(rows.n_rows, columns.width))
        return scipy.sparse.vstack([self._held, new], "csr") if is_sparse(self._held) else new

    def _answer(self, held: Any, *, ended: bool) -> Floats:
        """Return the probabilities of the positions that are ready, and move past them."""
        count, scorer = self._first + n_rows(held), self._model.scorer
        scored = count if ended else max(count - self._reach.ahead, 0)
        nodes, tables = self._potentials(held, scored)
        if ended:
            nodes[-1:] += self._beta * scorer.weights.end
            nodes[-1:] += self._barrier[-1, : scorer.n_states] if len(self._barrier) else 0.0
        ready = len(nodes) if ended else max(len(nodes) - self._delay, 0)
        out, message = np.empty((ready, scorer.n_states)), self._message.copy()
        horizon = len(nodes) if ended else min(self._delay, len(nodes))
        work = (np.empty_like(message), np.empty(scorer.n_states))
        if (dead := smooth(message, not self._answered, nodes, tables, horizon, out, *work)) >= 0:
            raise ValueError(
                f"position {self._answered + dead}: no labelling meets the constraints"
            )

        # One position more than the features read, so that no later one is taken for the start.
        dropped = max(scored - self._reach.back - 1 - self._first, 0)
        self._held, self._first = copy.copy(held[dropped:]), self._first + dropped
        self._scored, self._answered, self._message = scored, self._answered + ready, message
        self._nodes, self._tables = nodes[ready:].copy(), tables[ready:].copy()
        by_label = out.reshape(ready, len(scorer.classes), scorer.states_per_label).sum(axis=2)
        return np.asarray(np.minimum(by_label, 1.0))

    def _potentials(self, held: Any, scored: int) -> tuple[Floats, Floats]:
        """Return beta times the unanswered positions' scores and tables, up to ``scored``."""
        scorer, k = self._model.scorer, self._model.scorer.n_states
        new = slice(self._scored - self._first, scored - self._first)
        try:
            [batch] = scorer.encoder.batches([held])
            nodes, tables = scorer.scores(batch)[:, :k], scorer.tables(batch)[:, :, :k]
        except SampleError as error:
            position = self._first + (error.place.item or 0)
            raise ValueError(f"position {position}: {error.reason}") from None
        nodes[-1:] -= scorer.weights.end
        if len(self._barrier):
            nodes[:1] += self._barrier[-2, :k]
            tables = tables + self._barrier[:-2, :k]
        nodes = np.vstack([self._nodes, self._beta * nodes[new]])
        if not len(scorer.weights.bigrams.indices):
            return nodes, np.ascontiguousarray(self._beta * tables)
        return nodes, np.concatenate([self._tables, self._beta * tables[new]])
