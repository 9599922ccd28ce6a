"""128 authenticated bits as one authenticated element of GF(2^128), under the same Delta.

Bits x_j become X = sum of x_j alpha^j, and the shares of x_j Delta, summed with the same weights,
are shares of X Delta. That takes 2 bits of memory for each bit instead of 128.

Packed vectors are (vectors, 2, elements, 2): all of a vector's MACs, then its values. The values
come last so that those past the width, which are zero, can be left off the wire.
"""

from math import prod

import numpy as np
from numba import uint64

from veilshap.crypto.blocks import pair, store
from veilshap.crypto.carryless import multiply_128
from veilshap.engines import layout
from veilshap.engines.bits import Bits
from veilshap.engines.engine import Engine
from veilshap.engines.lanes import U, Words, word_count
from veilshap.engines.vectors import Vectors
from veilshap.jit import kernel, reads, writes
from veilshap.ot import spans

MAC, VALUE = 0, 1

_PIECE_ELEMENTS = 512


def element_count(width: int) -> int:
    return -(-width // 128)


def used_bytes(width: int) -> int:
    return 16 * element_count(width) + -(-width // 8)


def pack_words(words: Words, vectors: int, width: int) -> Words:
    """Authenticated bits, (vectors, width) in C order, as packed vectors."""
    elements = element_count(width)
    packed = np.empty((vectors, 2, elements, 2), U)
    # 64 vectors end on a word boundary, whatever their width.
    for piece in spans(vectors, 64 * max(1, _PIECE_ELEMENTS // (64 * max(1, elements)))):
        run = words[piece.start * width // 64 : word_count(piece.stop * width)]
        _pack(layout.align(run, piece.stop - piece.start, width, multiple=2), packed[piece])
    return packed


def pack_bits(engine: Engine, bits: Bits) -> Vectors:
    *shape, width = bits.shape
    packed = pack_words(bits.words, prod(shape), width)
    return Vectors(engine, width, packed.reshape(*shape, 4 * element_count(width)))


def packed_of(vectors: Vectors) -> Words:
    shape = prod(vectors.shape), 2, element_count(vectors.width), 2
    return np.ascontiguousarray(vectors.words).reshape(shape)


def lanes_of(values: Words, width: int) -> Words:
    """Plain elements, (vectors, elements, 2), as one plane of (vectors, width) bits."""
    return layout.compact(values.reshape(len(values), 2 * values.shape[1], 1), width)[:, 0]


@kernel(reads(uint64, 3), writes(uint64, 4))
def _pack(rows: Words, packed: Words) -> None:
    """Sums over planes instead of lanes, which needs no transpose: plane 2j + h, read as an
    element, has the weight alpha^(64h + j)."""
    elements = packed.shape[2]
    for vector in range(len(packed)):
        for element in range(elements):
            low, high = rows[vector, 2 * element], rows[vector, 2 * element + 1]
            s0 = s1 = s2 = s3 = U(0)
            for index in range(64):
                j = U(index)
                even, odd, rest = j + j, j + j + U(1), U(63) - j
                middle = low[odd] ^ high[even]
                s0 ^= low[even] << j
                s1 ^= (middle << j) ^ (low[even] >> U(1) >> rest)
                s2 ^= (high[odd] << j) ^ (middle >> U(1) >> rest)
                s3 ^= high[odd] >> U(1) >> rest
            at = 2 * vector * elements + element
            store(packed, at, pair(s0, s1) ^ multiply_128(pair(s2, s3), pair(0x87, 0)))
            store(packed, at + elements, pair(low[0], high[0]))
