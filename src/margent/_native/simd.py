"""Vectors for compiled code: eight doubles, or a whole row of singles or doubles.

Rows here are a few dozen numbers long, too short for LLVM's loop vectoriser to pay. Explicit
vectors have no prologue or remainder, and LLVM splits them to fit the processor's registers.
Vectors support the four signs of arithmetic. A number may stand for a vector that has it in every
lane, except on the left of a sign. No operation assumes that its operands are finite.
"""

import math
from collections.abc import Callable
from typing import Any

from margent._native.jit import inlined, intrinsic, later
from margent._native.pointers import cgutils, element_address, ir, types

LANES = 8

vectors = later("margent._native.vector_types")


@inlined
def padded(count: int) -> int:
    """Round up to whole vectors."""
    return -(-count // LANES) * LANES


def _lanewise(operation: Callable[..., Any], *kinds: Any) -> Any:
    kind = vectors.common(*kinds)
    return None if kind is None else (kind(*kinds), vectors.by_pieces(operation))


def _constant(like: Any, value: float) -> Any:
    return like.type([value] * like.type.count)


def _bits(piece: Any) -> int:
    return 32 if piece.type.element == ir.FloatType() else 64


def _call(builder: Any, name: str, *args: Any) -> Any:
    kind, symbol = args[0].type, f"llvm.{name}.v{args[0].type.count}f{_bits(args[0])}"
    declaration = ir.FunctionType(kind, [kind] * len(args))
    return builder.call(cgutils.get_or_insert_function(builder.module, declaration, symbol), args)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _reduction(kind: Any, operation: Callable[..., Any]) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        # Halve the longest piece, or combine two that are as long as each other.
        first, *rest = kind.pieces(context, builder, kind, args[0])
        while rest or first.type.count > 1:
            if not rest or rest[0].type != first.type:
                half = first.type.count // 2
                lanes = ir.VectorType(ir.IntType(32), half)
                halves = (lanes(list(range(low, low + half))) for low in (0, half))
                first, second = (builder.shuffle_vector(first, first, mask) for mask in halves)
                rest.insert(0, second)
            first = operation(builder, first, rest.pop(0))
        return builder.extract_element(first, ir.IntType(32)(0))

    return kind.element(kind), emit


def _pointer_at(builder: Any, address: Any, offset: int, kind: Any) -> Any:
    return builder.bitcast(builder.gep(address, [ir.IntType(32)(offset)]), kind.as_pointer())


def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind, stored, pieces = signature.return_type, signature.args[0].dtype, []
    address = element_address(context, builder, signature, args)
    convert = builder.fpext if stored.bitwidth < kind.element.bitwidth else builder.fptrunc
    for first, part in zip(kind.firsts, kind.parts, strict=True):
        stored_type = ir.VectorType(context.get_value_type(stored), part.count)
        pieces.append(
            convert(builder.load(_pointer_at(builder, address, first, stored_type), align=4), part)
        )
    return kind.join(builder, pieces)


@intrinsic
def load(_: Any, base: Any, index: Any) -> Any:
    """``load(base, index)``: the eight doubles that start at that element. Singles are widened."""
    return vectors.DOUBLES(base, index), _load


@intrinsic
def load_like(_: Any, base: Any, index: Any, like: Any) -> Any:
    """``load_like(base, index, like)``: `load` for vectors of the type of ``like``."""
    return like(base, index, like), _load


@intrinsic
def store(_: Any, base: Any, index: Any, value: Any) -> Any:
    """``store(base, index, vector)``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = element_address(context, builder, signature, args)
        for first, piece in zip(
            value.firsts, value.pieces(context, builder, value, args[2]), strict=True
        ):
            builder.store(piece, _pointer_at(builder, address, first, piece.type), align=4)

    return (types.void(base, index, value), emit) if base.dtype == value.element else None


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """``splat(x)``: eight doubles that are all x."""
    return vectors.DOUBLES(types.float64), vectors.by_pieces(lambda _, piece: piece)


@intrinsic
def zero_row(_: Any, base: Any, shape: Any) -> Any:
    """``zero_row(base, shape)``: eight zeros of an array's kind for each member of a tuple.

    A tuple's length is part of its type, so the row's width is known when the code is compiled.
    """
    kind = vectors.VectorType(base.dtype, LANES * len(shape))
    return kind(base, shape), lambda *_: kind.held(None)


@intrinsic
def length_of(_: Any, a: Any) -> Any:
    """``length_of(a)``: the number of lanes, as a constant."""
    return types.intp(a), lambda *_: ir.IntType(64)(a.length)


@intrinsic
def fit_in_registers(_: Any, count: Any, like: Any) -> Any:
    """``fit_in_registers(count, like)``: whether so many such vectors leave some registers free."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # AVX-512 has 32 registers of 512 bits. AVX2 has 16 of 256, and ARM 32 of 128.
        bits = 32 * 512 if "+avx512f" in context.codegen().magic_tuple()[2] else 16 * 256
        limit = 3 * bits // 4 // (like.length * like.element.bitwidth)
        return builder.icmp_signed("<=", args[0], args[0].type(limit))

    return types.boolean(types.intp, like), emit


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """``fma(a, b, c)``: a * b + c."""
    return _lanewise(lambda builder, *args: _call(builder, "fmuladd", *args), a, b, c)


@intrinsic
def absolute(_: Any, a: Any) -> Any:
    """``absolute(a)``, lane by lane."""
    return _lanewise(lambda builder, piece: _call(builder, "fabs", piece), a)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """``maximum(a, b)``, lane by lane."""
    return _lanewise(_larger, a, b)


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    """``minimum(a, b)``, lane by lane."""
    return _lanewise(lambda builder, *x: builder.select(builder.fcmp_ordered("<", *x), *x), a, b)


@intrinsic
def where_above(_: Any, a: Any, limit: Any, value: Any) -> Any:
    """``where_above(a, limit, value)``: value in the lanes where a > limit, and 0 elsewhere."""

    def choose(builder: Any, a: Any, limit: Any, value: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, limit), value, value.type(None))

    return _lanewise(choose, a, limit, value)


@intrinsic
def masked(_: Any, masks: Any, index: Any, a: Any) -> Any:
    """``masked(masks, index, a)``: lane i of a where bit i is set, from that byte on; else 0."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, pieces = element_address(context, builder, signature, args), []
        for first, piece in zip(a.firsts, a.pieces(context, builder, a, args[2]), strict=True):
            count = piece.type.count
            bits = builder.load(
                _pointer_at(builder, address, first // 8, ir.IntType(count)), align=1
            )
            flags = builder.bitcast(bits, ir.VectorType(ir.IntType(1), count))
            pieces.append(builder.select(flags, piece, piece.type(None)))
        return a.join(builder, pieces)

    return a(masks, index, a), emit


@intrinsic
def lane_sum(_: Any, a: Any) -> Any:
    """``lane_sum(a)``: the sum of the lanes."""
    return _reduction(a, lambda builder, x, y: builder.fadd(x, y))


@intrinsic
def lane_max(_: Any, a: Any) -> Any:
    """``lane_max(a)``: the largest lane."""
    return _reduction(a, _larger)


# For each size of float: the bits of its fraction, the polynomial's degree, and log 2 in two parts.
_EXPONENTIALS = {
    32: (23, 7, (0.693359375, -2.12194440e-4)),
    64: (52, 11, (6.93147180369123816490e-01, 1.90821492927058770002e-10)),
}


def _exp(builder: Any, a: Any) -> Any:
    fraction, degree, log_2 = _EXPONENTIALS[_bits(a)]
    # Adding this rounds to an integer, and leaves it in the low bits.
    rounder = _constant(a, 1.5 * 2.0**fraction)
    shifted = _call(builder, "fmuladd", a, _constant(a, 1 / math.log(2)), rounder)
    n, r = builder.fsub(shifted, rounder), a
    for part in log_2:
        r = _call(builder, "fmuladd", n, _constant(a, -part), r)
    total = _constant(a, 1 / math.factorial(degree))
    for power in reversed(range(degree)):
        total = _call(builder, "fmuladd", total, r, _constant(a, 1 / math.factorial(power)))
    integers = ir.VectorType(ir.IntType(_bits(a)), a.type.count)
    exponent = builder.shl(builder.bitcast(shifted, integers), integers([fraction] * a.type.count))
    return builder.bitcast(builder.add(builder.bitcast(total, integers), exponent), a.type)


@intrinsic
def exp(_: Any, a: Any) -> Any:
    """``exp(a)``: to a relative 1e-14 for doubles within 700 of 0, and 1e-7 for singles within 80.

    Other lanes are garbage. With a = n log 2 + r and |r| <= log(2) / 2, exp(r) is a Taylor
    polynomial and n is added to its exponent bits.
    """
    return _lanewise(_exp, a)
