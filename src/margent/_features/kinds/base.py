"""The interface between a source of features and the encoder.

A new kind is a subclass of `Source` in a file of this folder, and an entry in `registry.KINDS`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple, Self

from margent._data.batch import LookedUp, Shared
from margent._data.contents import Contents
from margent._data.sparse_rows import SparseRows
from margent._data.vocabulary import Strings
from margent._features.chunks import Chunk
from margent._features.columns import Columns
from margent._native.types import Singles


class Named(NamedTuple):
    """Named attributes for each node. The rows' indices are into the names."""

    names: Strings
    rows: SparseRows
    shared: Shared | None = None  # Further attributes, only if the chunk ``shares``.


class Reach(NamedTuple):
    """How many items before and after an item its features may read."""

    back: int = 0
    ahead: int = 0

    @classmethod
    def of_all(cls, reaches: Iterable["Reach"]) -> "Reach":
        return cls(*map(max, zip(cls(), *reaches, strict=True)))


class Source(ABC):
    """One entry of the ``features`` option."""

    kind: ClassVar[str]  # Its name in a model file.
    description: ClassVar[str]  # Its name for people.
    reads_tokens: ClassVar[bool] = False
    # Code is left out of model files, and runs in the user's own thread.
    is_code: ClassVar[bool] = False
    # Its option is too large for a model file's header, and is made again from the source.
    holds_option: ClassVar[bool] = False
    # It must see all the training samples, in `learn`, before it can describe any.
    learns: ClassVar[bool] = False
    # Its attributes spell the user's words, under names that start with one of `prefixes`.
    built_in: ClassVar[bool] = False
    # Its dense columns have a scale that suits the penalty, so training must not centre them.
    scales_itself: ClassVar[bool] = False
    # Without labels, its attributes are dropped by default if they occur fewer times than this.
    unlabelled_min_count: ClassVar[int] = 1

    @classmethod
    @abstractmethod
    def of(cls, option: object) -> Self | None:
        """Return the source for this entry of ``features``, or None if it is of another kind."""

    @property
    @abstractmethod
    def option(self) -> object:
        """What the user would write for this source."""

    @abstractmethod
    def extract(
        self, chunk: Chunk, columns: list[Strings]
    ) -> Named | LookedUp | Singles | list[Any]:
        """Return the chunk's attributes or dense rows; or each sample's matrix, dicts or lists.

        ``columns`` are those of the tokens, if the kind reads tokens.
        """

    @property
    def prefixes(self) -> list[str]:
        """The prefixes of a built-in source's attribute names."""
        return []

    def define(self, n_columns: int) -> int:
        """Note how many columns the training tokens have, and return how many the source reads."""
        return 0

    def learn(self, samples: list[Any]) -> None:
        """Fit the source to all the training samples, of which at least one is not empty."""
        raise NotImplementedError

    def adapt(self, rows: Any, n_labelled: int) -> None:
        """Rescale the dense columns to suit these training rows: in place, and from now on."""
        return

    def unlabelled(self) -> Self:
        """Return the source that the same option means when there are no labels."""
        return self

    @property
    def has_transitions(self) -> bool:
        """Whether the source asks for weights between neighbouring labels."""
        return True

    @property
    def has_bigrams(self) -> bool:
        """Whether some of its attributes act on the edge into their node."""
        return False

    @property
    def reads_neighbours(self) -> bool:
        """Whether it is known to read other items than the one that it describes."""
        return False

    @property
    def columns(self) -> Columns:
        """The dense features of a kind that looks them up."""
        raise NotImplementedError

    @property
    def reach(self) -> Reach:
        """How far the features read. A kind that does not know cannot be streamed."""
        raise ValueError(
            f"a stream must know how far the features read, and cannot for {self.description}. "
            "Compute the features yourself, and train and stream with features=None."
        )

    def store(self) -> Contents:
        return Contents({}, {})

    @classmethod
    def restore(cls, contents: Contents, n_columns: int) -> Self:
        """Rebuild a source from what `store` gave, without trusting the contents."""
        return cls()
