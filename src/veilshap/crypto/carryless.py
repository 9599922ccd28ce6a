"""Products of polynomials over GF(2), and the two fields built on them, for use inside kernels.

Bit i is the coefficient of x^i. The moduli are x^64 + x^4 + x^3 + x + 1 and
x^128 + x^7 + x^2 + x + 1. Nothing here branches on its operands or looks them up in a table.
"""

from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.registry import cpu_target

from veilshap.crypto.blocks import VECTOR, WORD, block, emit_pair, operation, shuffle

_TAIL_64 = ir.Constant(VECTOR, [0x1B, 0])
_TAIL_128 = ir.Constant(VECTOR, [0x87, 0])
_ZERO = ir.Constant(VECTOR, None)
_LOW, _HIGH = 0, 1

HAS_X86_INSTRUCTION = "+pclmul" in cpu_target.target_context.codegen().magic_tuple()[2].split(",")


def emit_x86(builder: Any, x: Any, x_half: int, y: Any, y_half: int) -> Any:
    """The 128-bit product of one word of block x and one of block y."""
    kind = ir.FunctionType(VECTOR, [VECTOR, VECTOR, ir.IntType(8)])
    instruction = builder.module.declare_intrinsic("llvm.x86.pclmulqdq", fnty=kind)
    return builder.call(instruction, [x, y, ir.IntType(8)(x_half | y_half << 4)])


def emit_portable(builder: Any, x: Any, x_half: int, y: Any, y_half: int) -> Any:
    """The same from integer products. With only every fifth bit set, carries die in the gaps."""
    wide = ir.IntType(128)
    combs = [wide(sum(1 << bit for bit in range(first, 128, 5))) for first in range(5)]
    left = builder.zext(builder.extract_element(x, WORD(x_half)), wide)
    right = builder.zext(builder.extract_element(y, WORD(y_half)), wide)
    lefts, rights = ([builder.and_(word, comb) for comb in combs] for word in (left, right))
    product = wide(0)
    for first, comb in enumerate(combs):
        terms = [builder.mul(lefts[i], rights[(first - i) % 5]) for i in range(5)]
        product = builder.or_(product, builder.and_(reduce(builder.xor, terms), comb))
    high = builder.lshr(product, wide(64))
    return emit_pair(builder, builder.trunc(product, WORD), builder.trunc(high, WORD))


_emit = emit_x86 if HAS_X86_INSTRUCTION else emit_portable


def _emit_product_64(builder: Any, x: Any, y: Any) -> Any:
    """The unreduced product of two words. Add up many, then call `reduce_64` once."""
    return _emit(
        builder, emit_pair(builder, x, WORD(0)), _LOW, emit_pair(builder, y, WORD(0)), _LOW
    )


def _emit_reduce_64(builder: Any, product: Any) -> Any:
    once = _emit(builder, product, _HIGH, _TAIL_64, _LOW)
    twice = _emit(builder, once, _HIGH, _TAIL_64, _LOW)
    return builder.extract_element(builder.xor(builder.xor(product, once), twice), WORD(0))


def _emit_multiply_128(builder: Any, x: Any, y: Any) -> Any:
    def times_x64(value: Any) -> Any:
        overflow = _emit(builder, value, _HIGH, _TAIL_128, _LOW)
        return builder.xor(shuffle(builder, _ZERO, value, [0, 2]), overflow)

    middle = builder.xor(_emit(builder, x, _LOW, y, _HIGH), _emit(builder, x, _HIGH, y, _LOW))
    upper = builder.xor(times_x64(_emit(builder, x, _HIGH, y, _HIGH)), middle)
    return builder.xor(times_x64(upper), _emit(builder, x, _LOW, y, _LOW))


product_64 = operation(block, types.uint64, types.uint64)(_emit_product_64)
reduce_64 = operation(types.uint64, block)(_emit_reduce_64)
multiply_128 = operation(block, block, block)(_emit_multiply_128)
