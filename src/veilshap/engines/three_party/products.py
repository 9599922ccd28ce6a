"""Matrix products on replicated shares, for the traffic of their output alone.

This is the AND gate of Araki et al. 2016, with each party adding up its cross terms before it
sends them, as Mohassel and Rindal 2018 do for inner products. Nothing here branches on a share or
looks one up in a table.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import int64, types, uint64
from numba.core import cgutils
from numba.extending import intrinsic

from veilshap.crypto.blocks import WORD, address, block, pair, shuffle
from veilshap.engines import layout
from veilshap.engines.bits import Bits
from veilshap.engines.lanes import U, Words, word_count
from veilshap.engines.three_party.ring import Ring
from veilshap.engines.vectors import Vectors
from veilshap.jit import inline, kernel, reads, writes

_VECTORS_AT_ONCE = 64
_variable: Any = cgutils.alloca_once_value


def multiply(ring: Ring, left: Bits, right: Vectors) -> Vectors:
    """Bits (batch, m, k) times vectors (batch, k). A cheater can add an error to the result."""
    batch, m, _ = left.shape
    rows, count = batch * m, word_count(right.width)
    part = np.zeros((batch, m, count), U)
    _add_products(left.words, np.ascontiguousarray(right.words), part)
    # Vectors travel end to end, so that a narrow one does not cost a word.
    dense = layout.compact(part.reshape(rows, count, 1), right.width)
    shares = layout.align(ring.reshare(dense.reshape(-1)), rows, right.width)
    return Vectors(right.engine, right.width, shares.reshape(batch, m, 2 * count))


def _strip_adder(words: int) -> Any:
    """Makes `add(bits, count, right, start, stride, part, at)`, which sums in registers.

    For each of the `count` low lanes of the block `bits`, it masks the two planes of `words` words
    of a vector, the first at word `start` of `right`. It adds them all up into `part`, from `at`.
    """
    shares, sums = ir.VectorType(WORD, 2 * words), ir.VectorType(WORD, words)
    register = ir.VectorType(WORD, min(4, 2 * words))

    def repeated(builder: Any, value: Any, kind: Any) -> Any:
        return shuffle(builder, value, value, [0, 1] * (kind.count // 2))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        bits, count, right, start, stride, part, at = values
        ones = ir.Constant(register, [1] * register.count)
        lanes = _variable(builder, repeated(builder, bits, register))
        total = _variable(builder, ir.Constant(shares, None))
        with cgutils.for_range(builder, count) as loop:
            word = builder.add(start, builder.mul(loop.index, stride))
            source = address(context, builder, signature.args[2], right, word, shares)
            rest = builder.load(lanes)
            mask = builder.sub(ir.Constant(register, None), builder.and_(rest, ones))
            term = builder.and_(builder.load(source, align=8), repeated(builder, mask, shares))
            builder.store(builder.xor(builder.load(total), term), total)
            builder.store(builder.lshr(rest, ones), lanes)
        both = builder.load(total)
        planes = [shuffle(builder, both, both, list(range(p, 2 * words, 2))) for p in range(2)]
        target = address(context, builder, signature.args[5], part, at, sums)
        result = builder.xor(builder.load(target, align=8), builder.xor(*planes))
        builder.store(result, target, align=8)

    def define(
        typing: Any, bits: Any, count: Any, right: Any, start: Any, stride: Any, part: Any, at: Any
    ) -> Any:
        return types.void(block, int64, right, int64, int64, part, int64), generate

    return intrinsic(define)


_add_8, _add_4, _add_2, _add_1 = (_strip_adder(words) for words in (8, 4, 2, 1))


@inline
def lanes_at(shares: Words, lane: int) -> tuple[U, U]:
    """The 64 lanes from `lane` on, in both planes. Any past the end are arbitrary."""
    here, shift = U(lane >> 6), U(lane & 63)
    after, lift = U(min((lane >> 6) + 1, len(shares) - 1)), U(63) - shift
    return (
        (shares[here, 0] >> shift) | (shares[after, 0] << U(1) << lift),
        (shares[here, 1] >> shift) | (shares[after, 1] << U(1) << lift),
    )


@kernel(reads(uint64, 2), reads(uint64, 3), writes(uint64, 3))
def _add_products(left: Words, right: Words, part: Words) -> None:
    """Add the cross terms: (l_own + l_next) r_own + l_own r_next."""
    batches, inner, stride = right.shape
    _, rows, words = part.shape
    for batch in range(batches):
        # All rows take their turn at a few vectors, while those are in the processor's cache.
        for k in range(0, inner, _VECTORS_AT_ONCE):
            count, start = min(inner - k, _VECTORS_AT_ONCE), (batch * inner + k) * stride
            for row in range(batch * rows, (batch + 1) * rows):
                own, next_ = lanes_at(left, row * inner + k)
                bits, at, done = pair(own ^ next_, own), row * words, 0
                while done + 8 <= words:
                    _add_8(bits, count, right, start + 2 * done, stride, part, at + done)
                    done += 8
                if words & 4:
                    _add_4(bits, count, right, start + 2 * done, stride, part, at + done)
                    done += 4
                if words & 2:
                    _add_2(bits, count, right, start + 2 * done, stride, part, at + done)
                    done += 2
                if words & 1:
                    _add_1(bits, count, right, start + 2 * done, stride, part, at + done)
