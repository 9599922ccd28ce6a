"""Fixed-point products and quotients."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from veilshap.circuits.integers import add
from veilshap.circuits.logic import Indices
from veilshap.circuits.numbers import resize
from veilshap.circuits.sums import weighted_sum
from veilshap.engines import Bits, broadcast, concatenate, stack, together, zeros

#: Columns of a product kept below its last place. The lower ones are never computed.
GUARD_BITS = 4


def rounding_error(width: int) -> float:
    """The most that `multiply` is off by, in last places, when a factor has `width` bits."""
    return 1 + width / 2**GUARD_BITS


def in_chunks(circuit: Callable[..., Bits], height: int, *numbers: Bits) -> Bits:
    """Apply an elementwise circuit that holds `height` bits an element, within the memory limit."""
    numbers = tuple(together(*numbers))
    shape = np.broadcast_shapes(*(x.shape[1:] for x in numbers))
    flat = [x.broadcast_to((len(x), *shape)).reshape(len(x), -1) for x in numbers]
    engine, count = flat[0].engine, flat[0].shape[1]
    step = count if engine is None else max(64, engine.costs.chunk_bits // height // 64 * 64)
    parts = [circuit(*(x[:, at : at + step] for x in flat)) for at in range(0, count, step)]
    return concatenate(parts, axis=1).reshape(-1, *shape)


def rounded_sum(
    rows: Callable[[Indices], Bits],
    columns: Indices,
    negative: NDArray[np.bool_],
    width: int,
    drop: int,
) -> Bits:
    """The sum of `rows(i) * 2^columns[i]` over 2^drop, asking only for the rows that matter.

    It is exact when every row below the last place is zero.
    """
    cut = max(0, drop - GUARD_BITS)
    needed = np.flatnonzero((columns >= cut) & (columns < drop + width))
    guard = drop - cut
    # Half a place rounds to nearest. The rest stands in for the rows left out, a quarter set.
    left_out = float(np.exp2(columns[columns < cut] - cut).sum()) / 4
    offset = min((1 << guard >> 1) + round(left_out), (1 << guard) - 1)
    return weighted_sum(
        rows(needed), columns[needed] - cut, guard + width, negative=negative[needed], offset=offset
    )[guard:]


def multiply(x: Bits, y: Bits, width: int, *, signed: bool, drop: int = 0) -> Bits:
    """`x * y / 2^drop` in `width` bits. `y` is unsigned, and `signed` says whether `x` is.

    The result is exact for `drop=0` and for `y = 2^drop`, else within `rounding_error`.
    """
    i, j = np.indices((len(x), len(y))).reshape(2, -1)

    def product(x: Bits, y: Bits) -> Bits:
        negative = signed & (i == len(x) - 1)
        return rounded_sum(lambda k: x[i[k]] & y[j[k]], i + j, negative, width, drop)

    return in_chunks(product, len(i), x, y)


def divide(x: Bits, y: Bits, bits: int) -> Bits:
    """`floor(x * 2^(bits-1) / y)` in `bits` bits, for unsigned `x < 2y` (non-restoring)."""
    width = len(y) + 1
    remainder, divisor = broadcast(*together(*(resize(n, width, signed=False) for n in (x, y))))
    fits, quotient = ~zeros(*divisor.shape[1:]), []
    for _ in range(bits):
        remainder = add(remainder, divisor ^ fits, fits)
        fits = ~remainder[-1]
        quotient.append(fits)
        remainder = concatenate([zeros(1, *divisor.shape[1:]), remainder[:-1]])
    return stack(quotient[::-1])
