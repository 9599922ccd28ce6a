"""Shifting numbers, by public and by secret amounts."""

from veilshap.circuits.logic import where
from veilshap.circuits.numbers import resize
from veilshap.engines import Bits, concatenate, zeros


def shifted(x: Bits, places: int) -> Bits:
    """`x * 2^places`."""
    return concatenate([zeros(places, *x.shape[1:]), x])


def shift_up(x: Bits, places: int, condition: Bits) -> Bits:
    """`x * 2^places` where the condition holds, in the same number of bits."""
    return where(condition, shifted(x, places)[: len(x)], x)


def shift_down(x: Bits, places: Bits, *, signed: bool = False) -> Bits:
    """`floor(x / 2^places)`."""
    for power, bit in enumerate(places):
        step = min(1 << power, len(x))
        x = where(bit, resize(x, len(x) + step, signed=signed)[step:], x)
    return x
