"""Between the two layouts of 128-bit strings.

As *planes*, shaped (words, 128), 64 strings share a row and each word holds one bit of all 64.
As *blocks*, shaped (64 * words, 2), each string has a row. Plane 2j + h is bit 64h + j, which
lets the two halves of a string be transposed side by side and makes the map its own inverse.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types, uint64
from numba.extending import intrinsic

from veilshap.crypto import Words
from veilshap.crypto.blocks import WORD, address, shuffle
from veilshap.jit import kernel, reads, writes

PLANES = 128

_TWO_BLOCKS = ir.VectorType(WORD, 4)


def to_blocks(planes: Words) -> Words:
    return _transposed(planes).reshape(-1, 2)


def to_planes(blocks: Words) -> Words:
    return _transposed(blocks.reshape(-1, PLANES))


def _transposed(squares: Words) -> Words:
    result = np.empty((len(squares), PLANES), np.uint64)
    transpose_into(squares.reshape(result.shape), result)
    return result


def _emit_swap(builder: Any, upper: Any, lower: Any, distance: int) -> tuple[Any, Any]:
    """One step of Eklundh's transpose, on rows that lie `distance` apart."""
    mask = ir.Constant(_TWO_BLOCKS, [sum(1 << bit for bit in range(64) if not bit & distance)] * 4)
    shift = ir.Constant(_TWO_BLOCKS, [distance] * 4)
    moved = builder.and_(builder.xor(builder.lshr(upper, shift), lower), mask)
    return builder.xor(upper, builder.shl(moved, shift)), builder.xor(lower, moved)


def _emit_regroup(builder: Any, first: Any, second: Any) -> tuple[Any, Any]:
    evens, odds = [0, 1, 4, 5], [2, 3, 6, 7]
    return shuffle(builder, first, second, evens), shuffle(builder, first, second, odds)


def _define_square(typing: Any, source: Any, target: Any, row: Any) -> Any:
    """Written as LLVM vectors, which suit any processor: Numba does not vectorise these loops."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        def at(kind: Any, array: Any, index: int) -> Any:
            word = builder.add(builder.mul(values[2], WORD(PLANES)), WORD(4 * index))
            return address(context, builder, kind, array, word, _TWO_BLOCKS)

        def swap_all(held: dict[int, Any], distances: tuple[int, ...]) -> None:
            for distance in distances:
                step = distance // 2
                for i in [i for i in held if not i & step]:
                    held[i], held[i + step] = _emit_swap(builder, held[i], held[i + step], distance)

        # Two passes over a few vectors at a time, so that they stay in registers.
        for first in range(4):
            held = {i: builder.load(at(source, values[0], i), align=8) for i in range(first, 32, 4)}
            swap_all(held, (32, 16, 8))
            for i, vector in held.items():
                builder.store(vector, at(target, values[1], i), align=8)
        for first in range(0, 32, 4):
            group = range(first, first + 4)
            held = {i: builder.load(at(target, values[1], i), align=8) for i in group}
            swap_all(held, (4, 2))
            for i in group[::2]:
                swapped = _emit_swap(builder, *_emit_regroup(builder, held[i], held[i + 1]), 1)
                for offset, vector in enumerate(_emit_regroup(builder, *swapped)):
                    builder.store(vector, at(target, values[1], i + offset), align=8)

    return types.void(source, target, types.int64), generate


_transpose_square: Any = intrinsic(_define_square)


@kernel(reads(uint64, 2), writes(uint64, 2))
def transpose_into(source: Words, target: Words) -> None:
    """Either way, with 64 strings to a row of both."""
    for row in range(len(source)):
        _transpose_square(source, target, row)
