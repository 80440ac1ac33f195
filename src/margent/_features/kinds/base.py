"""What a kind of feature source gives to the encoder.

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
    shared: Shared | None = None  # More of them, only if the chunk ``shares``.


class Reach(NamedTuple):
    """How many items before and after its own an item's features may read."""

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
        """The source that this entry of ``features`` asks for, if it is of this kind."""

    @property
    @abstractmethod
    def option(self) -> object:
        """What the user would write for this source."""

    @abstractmethod
    def extract(
        self, chunk: Chunk, columns: list[Strings]
    ) -> Named | LookedUp | Singles | list[Any]:
        """The chunk's attributes or dense rows; or each sample's matrix, dicts or lists.

        ``columns`` are those of the tokens, if the kind reads tokens.
        """

    @property
    def prefixes(self) -> list[str]:
        """How the names of a built-in source's attributes start."""
        return []

    def define(self, n_columns: int) -> int:
        """Learn how many columns the training tokens have. Returns how many it reads."""
        return 0

    def learn(self, samples: list[Any]) -> None:
        """Some of the samples have items."""
        raise NotImplementedError

    def adapt(self, rows: Any, n_labelled: int) -> None:
        """Rescale its dense columns to suit these training rows: in place, and from now on."""
        return

    def unlabelled(self) -> Self:
        """The source that the same option means when there are no labels."""
        return self

    @property
    def has_transitions(self) -> bool:
        """Whether it wants weights between neighbouring labels."""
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
        """A kind that does not know it cannot be used live."""
        raise ValueError(
            f"a stream must know how far the features read, and cannot for {self.description}. "
            "Compute the features yourself, and train and stream with features=None."
        )

    def store(self) -> Contents:
        return Contents({}, {})

    @classmethod
    def restore(cls, contents: Contents, n_columns: int) -> Self:
        """The inverse of `store`, for contents that are not trusted."""
        return cls()
