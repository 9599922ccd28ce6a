"""Adding and comparing two secret integers."""

import numpy as np

from veilshap.circuits.logic import prefers_shallow, replaced
from veilshap.engines import Bits, broadcast, concatenate, public, stack, together, zeros


def _ripple(x: Bits, y: Bits, carry: Bits) -> list[Bits]:
    """The carry into each position and out of the last, at one gate and one round each."""
    carries = [carry]
    for a, b in zip(x, y, strict=True):
        carry = a ^ ((a ^ b) & (a ^ carry))
        carries.append(carry)
    return carries


def _signals(x: Bits, y: Bits, carry: Bits) -> tuple[Bits, Bits]:
    """Which positions generate a carry and which pass one on, with the carry in as position 0."""
    generate = concatenate([carry.broadcast_to(x.shape[1:])[None], x & y])
    return generate, concatenate([zeros(1, *x.shape[1:]), x ^ y])


def _prefix_carries(x: Bits, y: Bits, carry: Bits) -> Bits:
    """The same as `_ripple`, in logarithmic depth (Sklansky 1960)."""
    generate, propagate = _signals(x, y, carry)
    positions = np.arange(len(generate))
    for level in range(len(x).bit_length()):
        span = 1 << level
        upper = positions[positions & span != 0]
        lower = (upper & -span) - 1
        # A prefix that reaches position 0 is final, and needs no propagate signal.
        going = upper >= 2 * span
        passed = propagate[np.r_[upper, upper[going]]] & concatenate(
            [generate[lower], propagate[lower[going]]]
        )
        generate = replaced(generate, upper, generate[upper] ^ passed[: len(upper)])
        propagate = replaced(propagate, upper[going], passed[len(upper) :])
    return generate


def add(x: Bits, y: Bits, carry: Bits | None = None) -> Bits:
    """`x + y + carry`, modulo 2^width. Both have the same width."""
    x, y = broadcast(*together(x, y))
    carry = zeros(*x.shape[1:]) if carry is None else carry
    width, depth = len(x), len(x).bit_length()
    if prefers_shallow(width * (depth - 1), width - depth - 2, x, y):
        return x ^ y ^ _prefix_carries(x[:-1], y[:-1], carry)
    return x ^ y ^ stack(_ripple(x[:-1], y[:-1], carry))


def subtract(x: Bits, y: Bits) -> Bits:
    return add(x, ~y, public(True))


def negate_where(condition: Bits, x: Bits) -> Bits:
    return add(x ^ condition, zeros(*x.shape), condition)


def less_equal(x: Bits, y: Bits) -> Bits:
    """`x <= y` for unsigned integers of the same width: the carry out of `y - x`."""
    x, y = broadcast(*together(~x, y))
    if not prefers_shallow(2 * len(x), len(x) - len(x).bit_length() - 1, x, y):
        return _ripple(x, y, public(True))[-1]
    generate, propagate = _signals(x, y, public(True))
    while len(generate) > 1:
        pairs = len(generate) // 2
        low, high = slice(0, 2 * pairs, 2), slice(1, 2 * pairs, 2)
        passed = propagate[high] & stack([generate[low], propagate[low]])
        generate = concatenate([generate[high] ^ passed[0], generate[2 * pairs :]])
        propagate = concatenate([passed[1], propagate[2 * pairs :]])
    return generate[0]


def less(x: Bits, y: Bits) -> Bits:
    return ~less_equal(y, x)
