"""The float halfway between two others."""

from veilshap.circuits.integers import add, less, subtract
from veilshap.circuits.logic import any_of
from veilshap.circuits.numbers import constant, resize
from veilshap.circuits.shifts import shift_down, shift_up, shifted
from veilshap.engines import Bits, concatenate, stack, zeros

_MANTISSA = 23
# What a sum of two float32 values keeps below the larger one's last place in double precision.
_GUARD = 30


def midpoint(low: Bits, high: Bits) -> Bits:
    """The greatest float32 that is at most `low / 2 + high / 2`, taken in double precision.

    All three are order-preserving codes (32, ...), and `low < high`. Infinity counts as 2^128.
    The sum is cut and not rounded, which can show, by one float, only if one value is between 2^52
    and 2^55 times the other.
    """
    ones = (1,) * (low.ndim - 1)
    low, high = (concatenate([~code[-1:], code[:-1] ^ ~code[-1]]) for code in (low, high))
    change = less(high[1:], low[1:]) & (low ^ high)
    both = stack([high ^ change, low ^ change]).moveaxis(0, 1)
    negative, exponents = both[0], both[1 + _MANTISSA :]
    normal = any_of(exponents)
    exponents = concatenate([(exponents[0] ^ ~normal)[None], exponents[1:]])
    digits = shifted(concatenate([both[1 : 1 + _MANTISSA], normal[None]]), _GUARD)
    digits = resize(digits, len(digits) + 1, signed=False)
    smaller = shift_down(digits[:, 1], subtract(exponents[:, 0], exponents[:, 1]))
    opposed = negative[0] ^ negative[1]
    total, exponent = add(digits[:, 0], smaller ^ opposed, opposed), exponents[:, 0]
    for step in (32, 16, 8, 4, 2, 1):
        places = constant(step, len(exponent)).reshape(-1, *ones)
        moves = ~any_of(total[-step:]) & less(places, exponent)
        total = shift_up(total, step, moves)
        exponent = subtract(exponent, places & moves)
    pattern = concatenate([total[-1 - _MANTISSA : -1], exponent & total[-1]])
    code = concatenate([pattern ^ negative[0], ~negative[:1]])
    # Cutting digits off moves a negative number up, so it takes one step back down.
    cut = negative[0] & any_of(total[: -1 - _MANTISSA])
    return subtract(code, concatenate([cut[None], zeros(len(code) - 1, *cut.shape)]))
