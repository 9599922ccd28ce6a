"""Long division."""

from veilshap.circuits.integers import add
from veilshap.circuits.numbers import resize
from veilshap.engines import Bits, broadcast, concatenate, stack, together, zeros


def quotient(x: Bits, y: Bits, bits: int) -> Bits:
    """`floor(x / y)` of unsigned numbers, where that fits in `bits` bits (non-restoring)."""
    width = len(y) + 1
    x, y = together(resize(x, bits + width - 1, signed=False), resize(y, width, signed=False))
    window, divisor = broadcast(x[bits - 1 :], y)
    later, fits, digits = list(x[: bits - 1]), ~zeros(*divisor.shape[1:]), []
    while True:
        remainder = add(window, divisor ^ fits, fits)
        fits = ~remainder[-1]
        digits.append(fits)
        if not later:
            return stack(digits[::-1])
        window = concatenate([later.pop().broadcast_to(fits.shape)[None], remainder[:-1]])
