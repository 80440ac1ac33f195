"""The types behind `simd`, and how LLVM holds them."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable


class VectorType(types.Type):  # type: ignore[misc]
    """LLVM copes badly with a length that is no power of two, so that is held in pieces."""

    def __init__(self, element: Any, length: int) -> None:
        super().__init__(name=f"margent.Vector({element}, {length})")
        self.element, scalar = (
            element,
            ir.FloatType() if element.bitwidth == 32 else ir.DoubleType(),
        )
        most = 512 // element.bitwidth
        self.length, self.firsts = length, range(0, length, most)
        self.parts = [ir.VectorType(scalar, min(most, length - first)) for first in self.firsts]
        self.held = ir.LiteralStructType(self.parts) if length > most else self.parts[0]

    def pieces(self, context: Any, builder: Any, kind: Any, value: Any) -> list[Any]:
        """Those of a vector of this type, or of a number of type ``kind`` in every lane."""
        if kind == self:
            return cgutils.unpack_tuple(builder, value) if self.parts[1:] else [value]
        number, word = context.cast(builder, value, kind, self.element), ir.IntType(32)
        blank = self.parts[0](ir.Undefined)
        first = builder.insert_element(blank, number, word(0))
        lanes = [ir.VectorType(word, part.count)(None) for part in self.parts]
        return [builder.shuffle_vector(first, blank, own) for own in lanes]

    def join(self, builder: Any, pieces: Sequence[Any]) -> Any:
        return cgutils.pack_struct(builder, pieces) if self.parts[1:] else pieces[0]


register_model(VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.held))

DOUBLES = VectorType(types.float64, 8)


def common(*kinds: Any) -> VectorType | None:
    """The one type of vector among these, if the rest are numbers."""
    vectors = {kind for kind in kinds if not isinstance(kind, types.Number)}
    only = vectors.pop() if len(vectors) == 1 else None
    return only if isinstance(only, VectorType) else None


def by_pieces(operation: Callable[..., Any]) -> Callable[..., Any]:
    """What emits ``operation(builder, *pieces)`` for each piece of the arguments."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = signature.return_type
        each = [
            kind.pieces(context, builder, *own) for own in zip(signature.args, args, strict=True)
        ]
        return kind.join(builder, [operation(builder, *own) for own in zip(*each, strict=True)])

    return emit


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    type_callable(function)(lambda _: lambda a, b: common(a, b))
    emit = by_pieces(lambda builder, a, b: getattr(builder, instruction)(a, b))
    for other in (VectorType, types.Number):
        lower_builtin(function, VectorType, other)(emit)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
