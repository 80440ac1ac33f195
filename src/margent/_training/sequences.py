"""Reading a user's sequences and labels, once and side by side, into compact arrays."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from margent._data.batch import Batch
from margent._data.checks import NoDataError, check_sample_weight, describe
from margent._data.labels import LabelReader, PackedLabels
from margent._data.marks import Queries
from margent._data.types import Label
from margent._features.chunks import check_samples
from margent._features.encoding import Encoder
from margent._native.types import Floats
from margent._training.nodes import Labelled

_END = object()


class Inputs(NamedTuple):
    """The arguments of ``fit``, as the user gave them."""

    X: Any
    y: Any = None
    sample_weight: Any = None


class Encoded(NamedTuple):
    """Encoded sequences, whose labels are not yet numbered."""

    encoder: Encoder
    batch: Batch
    labels: PackedLabels
    sample_weight: Floats

    def labelled(self, classes: list[Label] | None = None) -> Labelled:
        """Number the labels by ``classes``, which by default are those that occur."""
        classes = self.labels.classes() if classes is None else classes
        targets = self.labels.targets(classes)
        return Labelled(self.encoder, self.batch, targets, self.sample_weight, classes)


def read_sequences(
    encoder: Encoder, X: Any, y: Any, sample_weight: Any = None, classes: list[Label] | None = None
) -> Encoded:
    """Encode the sequences and read their labels, in one pass.

    If ``y`` is None, ``X`` holds tuples of a sequence, its labels and perhaps its weight. A mark
    for no label becomes None, unless it is one of the ``classes``.
    """
    check_samples(X)
    reader, queries = LabelReader(shared=True), Queries()
    weights: list[Any] = []
    inputs = _unzipped(X, reader, weights) if y is None else _in_step(X, reader.rows(y), reader)
    try:
        batch = encoder.fit(_noting_queries(inputs, reader, queries))
    except NoDataError:
        if reader.entries:
            raise ValueError("y has labels, but X has no samples, or only empty ones") from None
        raise
    labels = queries.unknown(reader.finish(), classes)
    labels.check_lengths(batch.offsets)
    if any(weight is not None for weight in weights):
        if sample_weight is not None:
            raise ValueError("the weights are given twice: in X's tuples, and as sample_weight")
        sample_weight = [1.0 if weight is None else weight for weight in weights]
    return Encoded(encoder, batch, labels, check_sample_weight(sample_weight, batch.n_examples))


def _noting_queries(inputs: Iterator[Any], reader: LabelReader, queries: Queries) -> Iterator[Any]:
    start = 0
    for x in inputs:
        queries.see(x, reader.entries, start)
        start = len(reader.entries)
        yield x


def _in_step(X: Any, y: Iterator[Any], reader: LabelReader) -> Iterator[Any]:
    """Yield ``X`` while reading ``y`` in step, so that two views of one stream need no buffer."""
    for x in X:
        if (labels := next(y, _END)) is not _END:
            reader.add(labels)
        yield x
    for labels in y:
        reader.add(labels)


def _unzipped(samples: Any, reader: LabelReader, weights: list[Any]) -> Iterator[Any]:
    for n, sample in enumerate(samples):
        if not isinstance(sample, tuple) or len(sample) not in (2, 3) or isinstance(sample[1], str):
            raise TypeError(
                f"y is missing. Give a list of labels for each sample, or else let X hold "
                f"(sequence, labels) tuples; its sample {n} is {describe(sample)}"
            )
        reader.add(sample[1])
        weights.append(sample[2] if len(sample) == 3 else None)
        yield sample[0]
