"""Functions of one string that patterns may apply.

Model files refer to these by name, so one may be added but none may change.
"""

import functools
import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from margent._data.sparse_rows import cut
from margent._data.vocabulary import SLACK, Strings
from margent._native.jit import kernel
from margent._native.pointers import at, copy_bytes
from margent._native.types import Bytes, Ints

Stages = tuple[Callable[[str], str], ...]


_REPEATS = re.compile(r"(.)\1+", re.DOTALL)
_CLASSES = {"Lu": "A", "Lt": "A", "Ll": "a", "Lo": "o", "Lm": "o", "Nd": "0", "Mn": "", "Mc": ""}


class _CharacterClasses(dict[int, str]):
    def __missing__(self, code: int) -> str:
        self[code] = _CLASSES.get(unicodedata.category(chr(code)), chr(code))
        return self[code]


_CLASS_OF = _CharacterClasses()
_MIN_VECTORISED = 100
# CJK numerals as of Unicode 14. Later versions add more, and a model must not depend on its Python.
_NUMERALS = frozenset(
    "一七万三九二五亖亿什仟仨伍佰億兆兩八六十千卄卅卌叁参參叄四壱"
    "壹幺廾廿弌弍弎弐拾捌柒漆玖百肆萬貮貳贰阡陆陌陸零"
)


def _shape(text: str) -> str:
    return _REPEATS.sub(r"\1", text.translate(_CLASS_OF))


def _shapes(strings: Strings) -> Strings:
    text, offsets = strings.as_text()
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
    table = np.bincount(codes).astype(np.int32)
    present = np.flatnonzero(table)
    table[present] = [
        ord(symbol) if (symbol := _CLASS_OF[code]) else -1 for code in present.tolist()
    ]
    classes = table.take(codes)
    if len(marks := np.flatnonzero(classes < 0)):
        classes, offsets = np.delete(classes, marks), offsets - np.searchsorted(marks, offsets)
    new = np.ones(len(classes) + 1, bool)
    new[1:-1] = classes[1:] != classes[:-1]
    new[offsets] = True
    kept = np.flatnonzero(new[:-1])
    joined = classes[kept].astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")
    return Strings.from_text(joined, np.searchsorted(kept, offsets))


def _lowered(strings: Strings) -> Strings:
    text, offsets = strings.as_text()
    # The lower case of a sigma depends on its neighbours, and that of a dotted I is longer.
    if "\N{GREEK CAPITAL LETTER SIGMA}" in text or len(lower := text.lower()) != len(text):
        return Strings.encode(list(map(str.lower, cut(text, offsets))))
    return Strings.from_text(lower, offsets)


# The same functions for many strings, with no Python call for each.
_VECTORISED: dict[Stages, Callable[[Strings], Strings]] = {
    (_shape,): _shapes,
    (str.lower,): _lowered,
}


@functools.lru_cache(1 << 14)
def _script(text: str) -> str:
    """Return the first character's script, from its Unicode name; or a non-letter's category."""
    first = unicodedata.normalize("NFKC", text[:1])[:1] or " "
    category = unicodedata.category(first)
    if category[0] not in "LM":
        return category
    if first in _NUMERALS:
        return "numeral"
    return re.split("[ -]", unicodedata.name(first, category))[0].lower()


class Transform(NamedTuple):
    """Functions to apply in turn, then an ``affix`` length to keep: a suffix if negative."""

    stages: Stages
    affix: int = 0


TRANSFORMS = {
    "same": Transform(()),
    "lower": Transform((str.lower,)),
    # Character classes with repeats collapsed: "McCain-08" is "AaAa-0".
    "shape": Transform((_shape,)),
    "script": Transform((_script,)),
    **{f"prefix{n}": Transform((str.lower,), n) for n in range(1, 6)},
    **{f"suffix{n}": Transform((str.lower,), -n) for n in range(1, 6)},
}


class Transformed:
    """Strings under any transform. Transforms with the same first stages share that work."""

    def __init__(self, strings: Strings) -> None:
        self._packed: dict[Stages, Strings] = {(): strings}
        self._texts: dict[Stages, list[str]] = {}

    def by(self, transform: Transform) -> Strings:
        stages, affix = transform
        if stages not in self._packed:
            if stages in _VECTORISED and len(self._packed[()].offsets) > _MIN_VECTORISED:
                self._packed[stages] = _VECTORISED[stages](self._packed[()])
            else:
                self._packed[stages] = Strings.encode(self._after(stages))
        whole = self._packed[stages]
        if not affix:
            return whole
        out = Strings(np.zeros_like(whole.offsets), np.zeros(len(whole.data) + SLACK, np.uint8))
        _cut(*whole, affix, *out)
        return out

    def _after(self, stages: Stages) -> list[str]:
        if not stages and not self._texts:
            self._texts[()] = self._packed[()].decode()
        if stages not in self._texts:
            self._texts[stages] = list(map(stages[-1], self._after(stages[:-1])))
        return self._texts[stages]


@kernel
def _cut(offsets: Ints, data: Bytes, affix: int, out_offsets: Ints, out: Bytes) -> None:
    """Copy each string's prefix or suffix. UTF-8 continuation bytes start with the bits 10."""
    for i in range(len(offsets) - 1):
        start, stop = offsets[i], offsets[i + 1]
        low, high = (start, start) if affix > 0 else (stop, stop)
        for _ in range(abs(affix)):
            if affix > 0 and high < stop:
                high += 1
                while high < stop and data[high] & 0xC0 == 0x80:
                    high += 1
            elif affix < 0 and low > start:
                low -= 1
                while low > start and data[low] & 0xC0 == 0x80:
                    low -= 1
        if high - low <= SLACK:
            copy_bytes(out, out_offsets[i], at(data, low), SLACK)
        else:
            copy_bytes(out, out_offsets[i], at(data, low), high - low)
        out_offsets[i + 1] = out_offsets[i] + high - low
