"""A model as the commands use it, without the estimators, which import scikit-learn."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal, Self

from margent._data.constraints import forbidden_pairs
from margent._data.contents import interpreting, require
from margent._data.types import FilePath, Label
from margent._features.kinds.given import Given
from margent._features.kinds.pretrained import open_encoders
from margent._formats.detect import DataFile, open_data
from margent._formats.layout import Layout
from margent._formats.options import AUTO, COLUMNS, CRFSUITE, CSV, Kind, ReadingOptions
from margent._models import files
from margent._models.chain import ChainModel
from margent._models.spans import SpanModel
from margent._models.texts import check_threshold
from margent._storage import container
from margent._storage.values import from_json


@dataclasses.dataclass(frozen=True)
class SavedModel:
    """A tagger's model, with the layout of the files that it takes. One of raw text has none."""

    path: FilePath
    stored: ChainModel | SpanModel
    layout: Layout | None
    finds_states: bool = False  # Unsupervised states, as opposed to labels.
    threshold: float | None = None

    @classmethod
    def open(cls, path: FilePath, *, states: bool = False) -> Self:
        """Read a model file. ``states`` also admits an unsupervised model of tokens."""
        contents = files.read(path)
        estimator = str(contents.header.get("estimator"))
        if estimator.startswith("SpanTagger"):
            with interpreting(path):
                spans = SpanModel.restore(contents)
                threshold = check_threshold(from_json(contents.header["params"]["threshold"]))
            if spans.custom_tokenizer or spans.scorer.encoder.has_code:
                raise _needs_code(path)
            return cls(path, spans, None, threshold=threshold)
        kind: type[ChainModel] = ChainModel
        if states := states and estimator == "ChainClustering":
            from margent._models.states import StateModel  # It imports SciPy, which is slow.

            kind = StateModel
        elif not estimator.startswith("ChainTagger"):
            remedy = "margent segment" if estimator == "ChainClustering" else "Python"
            raise ValueError(f"{path}: the model is not a sequence tagger; use it from {remedy}")
        with interpreting(path):
            model, stored = kind.restore(contents), contents.header["layout"]
        if states and model.scorer.encoder.matrices:
            raise ValueError(f"{path}: the model reads numbers; use margent segment --model")
        return cls(path, model, layout_of(path, model, stored, states=states), states)

    @property
    def model(self) -> ChainModel:
        """The stored model, as a tagger of tokens or of a recording."""
        assert isinstance(self.stored, ChainModel)
        return self.stored

    @property
    def spans(self) -> SpanModel:
        """The stored model, as a tagger of raw text."""
        assert isinstance(self.stored, SpanModel)
        return self.stored

    @property
    def kind(self) -> Kind:
        return self.layout.kind if self.layout else Kind.TEXTS

    @property
    def classes(self) -> list[Label]:
        return self.stored.scorer.classes

    def open_file(self, path: str, options: ReadingOptions, *, labelled: bool) -> DataFile:
        """Open a file for the model to tag, or to be scored on."""
        return open_like(path, options, self.layout, labelled=labelled)

    def constrained(self, constraints: Literal["bio", "bioes"] | None) -> Self:
        """Return the same tagger with these constraints added."""
        if constraints is None:
            return self
        forbidden = self.model.forbidden | forbidden_pairs(constraints, self.classes)
        return dataclasses.replace(
            self, stored=dataclasses.replace(self.model, forbidden=forbidden, inferred=False)
        )

    def with_encoder(self, folder: str | None) -> Self:
        """Load the model's pretrained encoder, if any, from ``folder`` if that is given."""
        open_encoders(self.stored.scorer.encoder.sources, folder, self.path)
        return self

    def with_threshold(self, threshold: float | None) -> Self:
        """Return the same tagger, with this threshold if it is not None."""
        if threshold is None:
            return self
        if self.stored.prediction_beta == float("inf"):
            raise ValueError(f"{self.path}: --threshold needs confidences, which beta=inf lacks")
        return dataclasses.replace(self, threshold=threshold)


def open_like(
    path: str, options: ReadingOptions, layout: Layout | None, *, labelled: bool
) -> DataFile:
    """Open a file of the kind that has this layout."""
    if layout and layout.format == CRFSUITE and options.format == AUTO:
        options = dataclasses.replace(options, format=CRFSUITE)  # Only it has attributes.
    return open_data(
        path, options, [layout.kind if layout else Kind.TEXTS], layout, labelled=labelled
    )


def layout_of(
    path: FilePath, model: ChainModel, stored: Mapping[str, Any] | None, *, states: bool
) -> Layout:
    """Return the stored layout; or for a model trained in Python, infer one from its features."""
    encoder = model.scorer.encoder
    columns = encoder.input_columns
    if isinstance(encoder.sources[0], Given) and not states and not encoder.column_names():
        return Layout(Kind.TOKENS, CRFSUITE, 2, [1], 0)
    if all(source.reads_tokens for source in encoder.sources):
        count = encoder.n_columns or 0
        inferred = Layout(Kind.TOKENS, COLUMNS, count + 1, [*range(count)], count)
    elif (
        columns
        and len(encoder.sources) == 1
        and (encoder.recorded or (states and not columns.sparse))
    ):
        count = columns.width
        inferred = Layout(Kind.RECORDING, CSV, 0, [*(columns.names or range(count))], None)
    else:
        raise _needs_code(path)
    with interpreting(path):
        layout = Layout.restore(stored) if stored else inferred
        sizes = (len(layout.categories.get(str(column), [column])) for column in layout.columns)
        matches = layout.kind is inferred.kind and count and sum(sizes) == count
        require(matches, "the file layout does not match the features")
    return layout


def copy_tagger(source: str, target: str) -> None:
    """Copy a model file. Unlike `load` and ``save``, this needs no feature functions."""
    contents = files.read(source)
    if not str(contents.header.get("estimator")).startswith("ChainTagger"):
        raise ValueError(f"{source}: only a sequence tagger of tokens can be converted")
    with interpreting(source):
        model = ChainModel.restore(contents)
    if files.names_crfsuite(target):
        files.write_crfsuite(target, model)
    else:
        container.write(target, contents)


def _needs_code(path: FilePath) -> ValueError:
    return ValueError(
        f"{path}: the model's features or tokens were made by Python code, which a model file does "
        "not hold. Use it from Python, or train with features='text' or 'recording', or a template."
    )
