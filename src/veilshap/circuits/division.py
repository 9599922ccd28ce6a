"""Long division."""

import numpy as np

from veilshap.circuits.integers import add, subtract
from veilshap.circuits.logic import prefers_shallow
from veilshap.circuits.numbers import bits_of, resize
from veilshap.circuits.sums import weighted_sum
from veilshap.engines import Bits, concatenate, public, stack, together, zeros

_DIGIT_BITS = 3


def quotient(x: Bits, y: Bits, bits: int) -> Bits:
    """`floor(x / y)` of unsigned numbers. It must fit in `bits` bits."""
    x, y = together(x, y)
    shape = np.broadcast_shapes(x.shape[1:], y.shape[1:])
    x, y = (number.broadcast_to((len(number), *shape)) for number in (x, y))
    if prefers_shallow(10 * len(y), 3, y):
        return _by_digits(x, y, -(-bits // _DIGIT_BITS) * _DIGIT_BITS)[:bits]
    return _by_bits(x, y, bits)


def _by_bits(x: Bits, y: Bits, bits: int) -> Bits:
    """Non-restoring: one addition for each bit."""
    x, divisor = resize(x, bits + len(y), signed=False), resize(y, len(y) + 1, signed=False)
    remainder, fits, digits = x[bits:], ~zeros(*y.shape[1:]), []
    for bit in x[:bits][::-1]:
        remainder = add(concatenate([bit[None], remainder[: len(y)]]), divisor ^ fits, fits)
        fits = ~remainder[-1]
        digits.append(fits)
    return stack(digits[::-1])


def _by_digits(x: Bits, y: Bits, bits: int) -> Bits:
    """Tries all the multiples of the divisor at once, for several bits a step."""
    x, width = resize(x, bits + len(y), signed=False), len(y) + _DIGIT_BITS + 1
    factors = bits_of(np.arange(2**_DIGIT_BITS), _DIGIT_BITS)
    i, j = np.indices((len(y), _DIGIT_BITS)).reshape(2, -1)
    terms = y[i][:, None] & public(factors[j].reshape(len(j), -1, *[1] * (y.ndim - 1)))
    multiples, remainder, digits = weighted_sum(terms, i + j, width), x[bits:], []
    for end in range(bits, 0, -_DIGIT_BITS):
        window = concatenate([x[end - _DIGIT_BITS : end], remainder, zeros(1, *y.shape[1:])])
        left = subtract(window[:, None], multiples)
        fits = ~left[-1]
        last_to_fit = fits ^ concatenate([fits[1:], zeros(1, *y.shape[1:])])
        remainder = (left[: len(y)] & last_to_fit).moveaxis(1, 0).parity()
        digits.append(last_to_fit.mapped(factors))
    return concatenate(digits[::-1])
