"""Lists of known terms, and finding them among tokens."""

import bisect
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from margent._data.checks import check_flag, describe, is_sequence
from margent._data.limits import MAX_TERM
from margent._data.public import public


@public
class Terms:
    """Lists of known terms, such as a gazetteer, as an entry of a tagger's ``features``.

    A term matches a run of whole tokens that spells it, with spaces left out on both sides, so
    it does not matter how the text was tokenised. Each token of a match gets attributes that name
    the list and the token's place in the term. Training learns how far to trust each list. The
    lists are stored in the model file.

    Parameters
    ----------
    lists : dict of iterables of str, or one iterable of str
        The terms under each list's name. A term may have several words.
    case_sensitive : bool, default=False

    Examples
    --------
    >>> Terms({"city": ["Lima", "New York"], "month": ["May"]})
    <Terms: 2 in 'city', 1 in 'month'>
    """

    def __init__(
        self, lists: Mapping[str, Iterable[str]] | Iterable[str], *, case_sensitive: bool = False
    ) -> None:
        self._case_sensitive = check_flag("case_sensitive", case_sensitive)
        named = lists if isinstance(lists, Mapping) else {"terms": lists}
        self._lists = {str(name): self._keys(name, terms) for name, terms in named.items()}
        if not any(self._lists.values()):
            raise ValueError("there are no terms in the lists")

    def __repr__(self) -> str:
        sizes = ", ".join(f"{len(keys):,} in {name!r}" for name, keys in self._lists.items())
        return f"<Terms: {sizes}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Terms) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(frozenset(self._lists))

    def __deepcopy__(self, memo: object) -> "Terms":
        """Return self: the lists are immutable, so scikit-learn's clones can share them."""
        return self

    def _key(self, text: str) -> str:
        text = unicodedata.normalize("NFKD", text)
        return "".join((text if self._case_sensitive else text.casefold()).split())

    def _keys(self, name: object, terms: Any) -> list[str]:
        if not is_sequence(terms) and not isinstance(terms, set | frozenset):
            raise TypeError(f"the list {name!r} must be a list of terms; got {describe(terms)}")
        keys = set()
        for term in terms:
            if not isinstance(term, str):
                raise TypeError(f"the list {name!r}: a term is a string; got {describe(term)}")
            if len(key := self._key(term)) > MAX_TERM:
                raise ValueError(
                    f"the list {name!r}: a term may have {MAX_TERM:,} characters; "
                    f"got {describe(term)}"
                )
            keys.add(key)
        return sorted(keys - {""})


def longest_matches(keys: list[str], words: list[str]) -> Iterator[tuple[int, int]]:
    """Yield, from each word that starts one, the longest run that spells one of the sorted keys."""
    for start, spelt in enumerate(words):
        stop, longest = start + 1, 0
        while spelt and (at := bisect.bisect_left(keys, spelt)) < len(keys):
            if not keys[at].startswith(spelt):
                break
            longest = stop if keys[at] == spelt else longest
            if stop == len(words) or not words[stop]:
                break
            spelt, stop = spelt + words[stop], stop + 1
        if longest:
            yield start, longest
