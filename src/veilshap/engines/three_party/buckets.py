"""How many random triples must vouch for each word of gates, and which."""

from fractions import Fraction
from itertools import count
from math import comb

import numpy as np
from numba import uint32, uint64
from numpy.typing import NDArray

from veilshap.crypto.prg import Prg
from veilshap.engines.lanes import U, Words
from veilshap.jit import kernel, reads, writes

#: A wrong gate passes with probability at most 2 to the minus this.
SECURITY = 41
_DRAW = 2**15


def cheating_chance(buckets: int, size: int) -> Fraction:
    """For buckets of one gate and `size - 1` triples, with `size` more triples opened.

    The first bound is that of Furukawa et al., who shuffle all of a bucket's members. Here the
    gates stay in place, so a cheater can aim at one bucket: that is the second, and it is larger.
    """
    all_shuffled = Fraction(buckets, comb(buckets * size + size, size))
    gates_in_place = Fraction(1, comb(triple_count(buckets, size), size - 1))
    return max(all_shuffled, gates_in_place)


def triple_count(buckets: int, size: int) -> int:
    return buckets * (size - 1) + size


def bucket_size(buckets: int) -> int:
    limit = Fraction(1, 2**SECURITY)
    return next(size for size in count(2) if cheating_chance(buckets, size) <= limit)


def shuffled(coin: Prg, length: int) -> NDArray[np.uint32]:
    """A public permutation by Fisher and Yates, which takes linear time where sorting does not."""
    order = np.empty(length, np.uint32)
    for start in range(0, length, _DRAW):
        _insert(coin.words(min(_DRAW, length - start)), U(start), order)
    return order


@kernel(reads(uint64, 1), uint64, writes(uint32, 1))
def _insert(draws: Words, start: U, order: NDArray[np.uint32]) -> None:
    """Extend a permutation of `start` numbers by one for each draw."""
    for i in range(len(draws)):
        new = start + U(i)
        place = draws[i] % (new + U(1))
        order[new] = order[place]
        order[place] = new
