"""Kernels that move bits between the lanes of `uint64[words, planes]` arrays.

Lane `i` is bit `i % 64` of word `i // 64`. Every plane is moved alike, which is all that a linear
sharing needs. The kernels OR into a zeroed target, and their time depends on positions alone.
"""

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from veilshap.crypto.blocks import word_mask
from veilshap.jit import inline, kernel, reads, writes

Words = NDArray[np.uint64]
U = np.uint64
ALL = U(2**64 - 1)
_0, _1, _6, _63, _64 = U(0), U(1), U(6), U(63), U(64)
_FLAT, _FLAT_OUT = reads(uint64, 1), writes(uint64, 1)


def word_count(lanes: int) -> int:
    return -(-lanes // 64)


def pack_lanes(bits: NDArray[np.bool_]) -> Words:
    """Plain bits, in C order, as one plane."""
    packed = np.zeros(8 * word_count(bits.size), np.uint8)
    packed[: -(-bits.size // 8)] = np.packbits(bits.reshape(-1), bitorder="little")
    return packed.view("<u8")


def unpack_lanes(plane: Words, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    octets = np.ascontiguousarray(plane).view(np.uint8)
    bits = np.unpackbits(octets.reshape(-1), count=int(np.prod(shape)), bitorder="little")
    return bits.view(np.bool_).reshape(shape)


@inline
def _move(source: Words, start: U, target: Words, at: U, count: U, planes: U) -> None:
    """Copy `count` lanes that all land in one word."""
    here, shift = (start >> _6) * planes, start & _63
    there, lift = (at >> _6) * planes, at & _63
    mask = ALL >> (_64 - count)
    after = here + planes if shift + count > _64 else here
    for plane in range(planes):
        p = U(plane)
        lanes = (source[here + p] >> shift) | ((source[after + p] << _1) << (_63 - shift))
        target[there + p] |= (lanes & mask) << lift


@kernel(_FLAT, _FLAT, _FLAT, uint64, _FLAT_OUT, uint64, uint64, uint64)
def copy_runs(
    source: Words, outer: Words, inner: Words, length: U, target: Words, at: U, step: U, planes: U
) -> None:
    """Copy the runs that start at each `outer[i] + inner[j]` to `at`, `at + step` and so on."""
    for first in outer:
        for second in inner:
            start, to, left = first + second, at, length
            while left:
                if (to & _63) or left < U(128):
                    count = min(left, _64 - (to & _63))
                    _move(source, start, target, to, count, planes)
                else:
                    count = left & ~_63
                    here, there, shift = (start >> _6) * planes, (to >> _6) * planes, start & _63
                    after = here + planes if shift else here
                    for index in range((count >> _6) * planes):
                        i = U(index)
                        high = (source[after + i] << _1) << (_63 - shift)
                        target[there + i] = (source[here + i] >> shift) | high
                start, to, left = start + count, to + count, left - count
            at += step


@kernel(_FLAT, _FLAT, _FLAT, uint64, _FLAT_OUT, uint64)
def repeat_lanes(
    source: Words, outer: Words, inner: Words, length: U, target: Words, planes: U
) -> None:
    """Write each lane `outer[i] + inner[j]` `length` times over."""
    at = _0
    for first in outer:
        for second in inner:
            here, shift = ((first + second) >> _6) * planes, (first + second) & _63
            left = length
            while left:
                count = min(left, _64 - (at & _63))
                there, mask = (at >> _6) * planes, (ALL >> (_64 - count)) << (at & _63)
                for plane in range(planes):
                    p = U(plane)
                    target[there + p] |= (_0 - ((source[here + p] >> shift) & _1)) & mask
                at, left = at + count, left - count


@inline
def _transpose_block(block: Words, planes: U) -> None:
    """Transpose the 64 by 64 bit matrix in each plane."""
    half, mask = U(32), U(2**32 - 1)
    while half:
        span = half * planes
        for pair in range(U(32) // half):
            base = U(pair) * (span + span)
            for index in range(span):
                i = base + U(index)
                swapped = ((block[i] >> half) ^ block[i + span]) & mask
                block[i] ^= swapped << half
                block[i + span] ^= swapped
        half >>= _1
        mask ^= mask << half


@kernel(_FLAT, _FLAT, _FLAT, _FLAT_OUT, _FLAT, _FLAT, uint64)
def transpose_lanes(
    source: Words, starts: Words, rows: Words, target: Words, ats: Words, columns: Words, planes: U
) -> None:
    """Copy lane `starts[b] + rows[r] + c` to `ats[b] + columns[c] + r`."""
    block = np.empty(_64 * planes, np.uint64)
    for batch in range(len(starts)):
        for row in range(0, len(rows), 64):
            height = min(64, len(rows) - row)
            for column in range(0, len(columns), 64):
                width = min(64, len(columns) - column)
                block[:] = 0
                for r in range(height):
                    start = starts[batch] + rows[row + r] + U(column)
                    _move(source, start, block, U(64 * r), U(width), planes)
                _transpose_block(block, planes)
                for c in range(width):
                    start, at = U(64 * c), ats[batch] + columns[column + c] + U(row)
                    left = U(height)
                    while left:
                        count = min(left, _64 - (at & _63))
                        _move(block, start, target, at, count, planes)
                        start, at, left = start + count, at + count, left - count


@kernel(_FLAT, reads(uint64, 3), writes(uint64, 3))
def multiply_into(left: Words, right: Words, product: Words) -> None:
    """XOR `left @ right` over GF(2) into `product`: one plane of bits (batch, m, k), words
    (batch, k, n) and words (batch, m, n)."""
    batches, inner, count = right.shape
    lane = _0
    for batch in range(batches):
        for row in range(product.shape[1]):
            for k in range(inner):
                mask = word_mask(left[lane >> _6] >> (lane & _63))
                lane += _1
                for word in range(count):
                    product[batch, row, word] ^= right[batch, k, word] & mask
