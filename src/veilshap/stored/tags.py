"""A tag that shows any change to shared bits (Cramer, Dodis, Fehr, Padro and Wichs 2008).

Over GF(2^64), the tag of `x_1 ... x_d` under a secret random `r` is

    r^(d+2) + x_1 r + ... + x_d r^d

Whoever adds anything to `x`, `r` and the tag without knowing `r` passes the check with a chance
of at most (d + 1) / 2^64. That needs an odd `d`: the leading term is (d + 2) r^(d+1).
"""

import numpy as np
from numpy.typing import NDArray

from veilshap.engines import Bits, concatenate, matmul, pack, public, zeros

TAG_BITS = 64
_MODULUS = 2**64 + 0b11011


def _powers_of_the_generator() -> NDArray[np.bool_]:
    """The bits of `alpha^k`: (k, bits)."""
    powers = [1]
    for _ in range(2 * TAG_BITS - 2):
        powers.append(min(powers[-1] << 1, powers[-1] << 1 ^ _MODULUS))
    return np.array([[power >> bit & 1 for bit in range(TAG_BITS)] for power in powers], np.bool_)


_POWERS, _BITS = _powers_of_the_generator(), np.arange(TAG_BITS)
# Squaring an element, and listing the matrix that multiplies by it, are both linear: no gates.
_SQUARE = _POWERS[2 * _BITS].T
_MULTIPLIER = _POWERS[np.add.outer(_BITS, _BITS)].transpose(2, 0, 1).reshape(-1, TAG_BITS)


def _times(factor: Bits, elements: Bits) -> Bits:
    """One element times many, (bits, count)."""
    assert factor.engine is not None
    matrix = factor.mapped(_MULTIPLIER).reshape(1, TAG_BITS, TAG_BITS)
    step = factor.engine.costs.chunk_bits // TAG_BITS
    products = [
        matmul(matrix, pack(elements[None, :, at : at + step], beside=matrix)).unpack()[0]
        for at in range(0, elements.shape[1], step)
    ]
    return concatenate(products, axis=1)


def tag(message: Bits, r: Bits) -> Bits:
    """The message is padded with zeros. Bit `i d + j` of it is bit `i` of `x_(j+1)`."""
    d = -(-len(message) // TAG_BITS) | 1
    x = concatenate([message, zeros(d * TAG_BITS - len(message))]).reshape(TAG_BITS, d)
    nothing, one = zeros(TAG_BITS, 1), public(_POWERS[0][:, None])
    terms = concatenate([nothing, x, nothing, one], axis=1)
    squares = [r]
    while 2 ** len(squares) < terms.shape[1]:
        squares.append(squares[-1].mapped(_SQUARE))
    for power in reversed(range(len(squares))):
        low, high = terms[:, : 2**power], _times(squares[power], terms[:, 2**power :])
        terms = low ^ concatenate([high, zeros(TAG_BITS, 2**power - high.shape[1])], axis=1)
    return terms[:, 0]
