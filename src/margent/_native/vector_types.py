"""The types behind `simd`, and how LLVM holds them."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable


class VectorType(types.Type):  # type: ignore[misc]
    """A vector, held in pieces since LLVM copes badly with a length that is no power of two."""

    def __init__(self, element: Any, length: int) -> None:
        super().__init__(name=f"margent.Vector({element}, {length})")
        self.element, scalar = (
            element,
            ir.FloatType() if element.bitwidth == 32 else ir.DoubleType(),
        )
        lanes = 512 // element.bitwidth
        self.length, self.firsts = length, range(0, length, lanes)
        self.parts = [ir.VectorType(scalar, min(lanes, length - first)) for first in self.firsts]
        self.held = ir.LiteralStructType(self.parts) if length > lanes else self.parts[0]

    def pieces(self, context: Any, builder: Any, kind: Any, value: Any) -> list[Any]:
        """Split a vector of this type into pieces, or broadcast a number of type ``kind``."""
        if kind == self:
            return cgutils.unpack_tuple(builder, value) if self.parts[1:] else [value]
        number, word = context.cast(builder, value, kind, self.element), ir.IntType(32)
        blank = self.parts[0](ir.Undefined)
        first = builder.insert_element(blank, number, word(0))
        masks = [ir.VectorType(word, part.count)(None) for part in self.parts]
        return [builder.shuffle_vector(first, blank, mask) for mask in masks]

    def join(self, builder: Any, pieces: Sequence[Any]) -> Any:
        return cgutils.pack_struct(builder, pieces) if self.parts[1:] else pieces[0]


register_model(VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.held))

DOUBLES = VectorType(types.float64, 8)


def common(*kinds: Any) -> VectorType | None:
    """Return the one vector type among ``kinds`` if the rest are numbers, or else None."""
    vectors = {kind for kind in kinds if not isinstance(kind, types.Number)}
    only = vectors.pop() if len(vectors) == 1 else None
    return only if isinstance(only, VectorType) else None


def by_pieces(operation: Callable[..., Any]) -> Callable[..., Any]:
    """Return an emitter of ``operation(builder, *pieces)`` for each piece of the arguments."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = signature.return_type
        split = [
            kind.pieces(context, builder, *pair) for pair in zip(signature.args, args, strict=True)
        ]
        return kind.join(builder, [operation(builder, *xs) for xs in zip(*split, strict=True)])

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
