"""The entry of ``features`` that names an encoder."""

import functools
import os
from typing import TYPE_CHECKING, Any, Self

from margent._data.checks import check_integer, describe
from margent._data.public import public
from margent._features.pretrained.pieces import PieceVectors

if TYPE_CHECKING:
    from margent._features.pretrained.encoder import TransformerEncoder


@public
class Pretrained:
    """Features of tokens from a frozen Hugging Face encoder, for the ``features`` of a tagger.

    It needs the extra ``pretrained``. The encoder is loaded when it is first used, and runs on
    this machine, on a GPU if there is one. A model file names it, and does not hold it.

    Parameters
    ----------
    name_or_folder : str or path-like
        A model's name on the Hugging Face hub, or a folder that has its files. Its weights must be
        safetensors, and none of its code is run.
    layers : int, optional
        How many of its layers to run; by default about two thirds. With 0 the features are static
        vectors from its input table. Those are stored in the model file, so that tagging needs
        neither the encoder nor the extra.

    Examples
    --------
    >>> tagger = SpanTagger(features=["auto", Pretrained("FacebookAI/roberta-base")])
    """

    def __init__(self, name_or_folder: str | os.PathLike[str], layers: int | None = None) -> None:
        if not isinstance(name_or_folder, str | os.PathLike) or not os.fspath(name_or_folder):
            raise TypeError(f"expected an encoder's name or folder; got {describe(name_or_folder)}")
        self.name_or_folder = os.fspath(name_or_folder)
        self.layers = None if layers is None else check_integer("layers", layers, 0)
        # The layers and the revision, which a stored model has settled.
        self._pinned: tuple[int | None, str | None] = self.layers, None

    @functools.cached_property
    def _encoder(self) -> "TransformerEncoder":
        from margent._features.pretrained.encoder import TransformerEncoder

        return TransformerEncoder(self.name_or_folder, *self._pinned)

    @functools.cached_property
    def _vectors(self) -> PieceVectors:
        vectors = PieceVectors.of(*self._encoder.pieces())
        del self._encoder
        return vectors

    def __repr__(self) -> str:
        layers = "" if self.layers is None else f", layers={self.layers}"
        return f"Pretrained({self.name_or_folder!r}{layers})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pretrained) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("name_or_folder", "layers", "_pinned")}

    def __deepcopy__(self, memo: object) -> Self:
        """Return self, which never changes, so scikit-learn's clones share the loaded encoder."""
        return self
