"""The ``features`` option, as a list of sources."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

from margent._data.checks import describe
from margent._features.kinds.base import Source
from margent._features.kinds.characters import Characters
from margent._features.kinds.embedded import Embedded
from margent._features.kinds.function import Function
from margent._features.kinds.given import Given
from margent._features.kinds.listed import Listed
from margent._features.kinds.places import Places
from margent._features.kinds.pretrained import Contextual, Static
from margent._features.kinds.recorded import Recorded
from margent._features.kinds.templated import Templated
from margent._features.kinds.text import Text
from margent._features.pretrained.option import Pretrained
from margent._features.tokens.template import Template
from margent._features.tokens.terms import Terms
from margent._features.vectors.table import WordVectors

KINDS: dict[str, type[Source]] = {
    source.kind: source
    for source in (
        Given,
        Templated,
        Text,
        Characters,
        Places,
        Listed,
        Embedded,
        Contextual,
        Static,
        Recorded,
        Function,
    )
}

Entry: TypeAlias = (
    Literal["text", "characters", "places", "recording"]
    | Template
    | Terms
    | WordVectors
    | Pretrained
    | Callable[[Any], object]
)
Features: TypeAlias = Entry | Sequence[Entry] | None


def sources_of(features: object) -> list[Source]:
    if features is None:
        return [Given()]
    entries = features if isinstance(features, list | tuple) and features else [features]
    return [_source_of(entry) for entry in entries]


def restored_features(stored: object, sources: list[Source]) -> object:
    """Rebuild the option from a file's header, which has None for code and for large entries."""
    kept = (source.option for source in sources if source.is_code or source.holds_option)
    if isinstance(stored, list | tuple):
        return [next(kept, None) if entry is None else entry for entry in stored]
    return next(kept, None) if stored is None else stored


def _source_of(entry: object) -> Source:
    for kind in KINDS.values():
        if (source := kind.of(entry)) is not None:
            return source
    raise ValueError(
        f"features must be None, 'text', 'characters', 'places', 'recording', a Template, "
        f"Terms, WordVectors, Pretrained, a function or a list of these; got {describe(entry)}"
    )
