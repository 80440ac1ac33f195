"""Features from `Pretrained`: an encoder's vectors in context, or static ones."""

import math
import os
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from margent._data.contents import Contents, merged, require, stored_count
from margent._data.sparse_rows import cut
from margent._data.vocabulary import Strings
from margent._features.chunks import Chunk
from margent._features.columns import Columns
from margent._features.kinds.base import Source
from margent._features.kinds.embedded import Embedded
from margent._features.pretrained.option import Pretrained
from margent._features.pretrained.pieces import PieceVectors
from margent._features.tokens.passages import Passage
from margent._native.types import Floats, Ints, Singles

if TYPE_CHECKING:
    from margent._features.pretrained.encoder import TransformerEncoder

_ROW_NORM = 8.0  # The typical norm of a token's row, once its columns are standardised.
_BLOCK = 4096
# Another processor, or a GPU, moves the probe's outputs by far less than this share of their size.
_TOLERANCE = 0.01


class Contextual(Source):
    """An encoder's vectors in context. An encoder that differs from training's is refused."""

    kind, description = "pretrained", "a pretrained encoder"
    reads_tokens = holds_option = scales_itself = True

    def __init__(self, option: Pretrained) -> None:
        self._option, self._checked = option, False
        self._identity: dict[str, Any] = {}
        self._probe: Floats = np.empty(0)
        self._mean = self._factor = self._probe

    @classmethod
    def of(cls, option: object) -> Self | None:
        return cls(option) if isinstance(option, Pretrained) and option.layers != 0 else None

    @property
    def option(self) -> Pretrained:
        return self._option

    @property
    def reads_neighbours(self) -> bool:
        return True

    @property
    def columns(self) -> Columns:
        return Columns(
            len(self._mean), False, tuple(f"encoder[{j}]" for j in range(len(self._mean)))
        )

    def define(self, n_columns: int) -> int:
        encoder, self._checked = self._option._encoder, True
        self._identity = {
            "layers": encoder.layers,
            "revision": encoder.revision,
            "checksum": encoder.checksum(),
        }
        self._probe = encoder.probe().astype(np.float64)
        self._mean, self._factor = np.zeros(encoder.width), np.ones(encoder.width)
        return 1

    def extract(self, chunk: Chunk, columns: list[Strings]) -> Singles:
        texts = map(_as_text, chunk.samples, cut(columns[0].decode(), chunk.offsets))
        return self._standardised(self.encoder().encode(*zip(*texts, strict=True)))

    def adapt(self, rows: Any, n_labelled: int) -> None:
        mean, squares = rows.mean(axis=0, dtype=np.float64), np.zeros(rows.shape[1])
        for start in range(0, len(rows), _BLOCK):
            squares += ((rows[start : start + _BLOCK] - mean) ** 2).sum(axis=0)
        std = np.sqrt(squares / len(rows))
        # A column that hardly varies in a few tokens must not be blown up.
        std = np.maximum(std, 0.1 * np.median(std) or 1.0)
        self._mean, self._factor = mean, _ROW_NORM / math.sqrt(len(mean)) / std
        self._standardised(rows)

    def encoder(self) -> "TransformerEncoder":
        """Load the encoder if need be, and raise unless the model was trained with that one."""
        try:
            encoder = self._option._encoder
        except OSError as error:
            raise OSError(
                f"{error}. If you have a copy of it, give its folder: margent.load(path, "
                "pretrained=folder), or --pretrained FOLDER."
            ) from error
        if not self._checked:
            same = encoder.checksum() == self._identity["checksum"]
            if (
                not same
                or abs(encoder.probe() - self._probe).max() > _TOLERANCE * abs(self._probe).max()
            ):
                part = "settings" if same else "weights or vocabulary"
                raise ValueError(
                    f"the encoder {self._option.name_or_folder!r} is not the one that the model "
                    f"was trained with: its {part} differ"
                )
            self._checked = True
        return encoder

    def relocate(self, folder: str | os.PathLike[str]) -> None:
        self._option, self._checked = Pretrained(folder, self._option.layers), False
        self._option._pinned = self._identity["layers"], self._identity["revision"]

    def store(self) -> Contents:
        header = self._identity | {
            "name": self._option.name_or_folder,
            "asked": self._option.layers,
        }
        arrays = {"probe": self._probe, "mean": self._mean, "factor": self._factor}
        return Contents(header, arrays)

    @classmethod
    def restore(cls, contents: Contents, n_columns: int) -> Self:
        header, (width, sparse, _) = contents.header, contents.header["matrix"]
        self = cls(Pretrained(header["name"], header["asked"]))
        self._identity = {name: header[name] for name in ("layers", "revision", "checksum")}
        self._option._pinned = stored_count(header["layers"]), header["revision"]
        typed = isinstance(header["revision"], str | None) and type(header["checksum"]) is str
        require(typed and header["layers"] and not sparse, "its encoder is not described")
        self._probe = contents.array("probe", np.float64, None, None)
        self._mean, self._factor = (
            contents.array(x, np.float64, width) for x in ("mean", "factor")
        )
        return self

    def _standardised(self, rows: Singles) -> Singles:
        rows -= self._mean.astype(rows.dtype)
        rows *= self._factor.astype(rows.dtype)
        return rows


class Static(Embedded):
    """Static vectors from an encoder's input table, which the model file holds."""

    kind, description = "static", "static vectors from a pretrained encoder"

    def __init__(self, option: Pretrained) -> None:
        self._option, self._scale = option, 1.0

    @classmethod
    def of(cls, option: object) -> Self | None:
        return cls(option) if isinstance(option, Pretrained) and option.layers == 0 else None

    @property
    def option(self) -> Pretrained:
        return self._option

    @property
    def _dimensions(self) -> int:
        return self._option._vectors.dimensions

    def _look_up(self, words: Strings) -> Singles:
        return self._option._vectors.look_up(words)

    def store(self) -> Contents:
        header = {"scale": self._scale, "name": self._option.name_or_folder}
        return merged(header, self._option._vectors.store())

    @classmethod
    def restore(cls, contents: Contents, n_columns: int) -> Self:
        option = Pretrained(contents.header["name"], 0)
        option._vectors = PieceVectors.restore(contents)
        return cls(option)._restored(contents)


def open_encoders(
    sources: list[Source], folder: str | os.PathLike[str] | None, origin: object
) -> None:
    """Load a stored model's encoders now, from ``folder`` if that is given."""
    contextual = [source for source in sources if isinstance(source, Contextual)]
    if folder is not None and len(contextual) != 1:
        raise ValueError(
            f"{origin}: a folder is for one encoder, and the model runs {len(contextual)}"
        )
    for source in contextual:
        if folder is not None:
            source.relocate(folder)
        source.encoder()


def _as_text(sample: Any, words: list[str]) -> tuple[str, Ints, Ints]:
    """Join the words into a text, and return it with their starts and stops.

    Words are separated by a space, except where a passage of raw text has no gap.
    """
    spaces = (
        [gap != "none" for _, gap in sample] if isinstance(sample, Passage) else [True] * len(words)
    )
    if words:
        spaces[:1] = [False]
    pieces = [" " + word if space else word for space, word in zip(spaces, words, strict=True)]
    stops = np.cumsum([*map(len, pieces)], dtype=np.int64)
    return "".join(pieces), stops - np.array([*map(len, words)], np.int64), stops
