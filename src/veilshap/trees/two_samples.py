"""Rank tests of whether two secret samples come from one distribution.

The statistics are computed on secrets. Their p-values follow in the clear from the two sizes.
"""

from math import erfc, sqrt

import numpy as np
from numpy.typing import NDArray

from veilshap.circuits.integers import add, negate_where
from veilshap.circuits.logic import equal, where
from veilshap.circuits.numbers import constant
from veilshap.circuits.scans import greatest, scan
from veilshap.circuits.sums import total
from veilshap.circuits.switches import sort, sort_bitonic
from veilshap.engines import Bits, concatenate, public


def largest_gap(first: Bits, second: Bits) -> Bits:
    """Kolmogorov and Smirnov's distance times both sizes, for keys (width, size, columns)."""
    n, m = first.shape[1], second.shape[1]
    # Sorted apart, a sample that one party knows costs far less.
    merged = _merge(sort(first)[0], sort(second)[0])
    later, keys = merged[0], merged[1:]
    width = (n * m).bit_length() + 1
    gaps = scan(add, where(later[:-1], constant([[-n]], width), constant([[m]], width)))
    # The order among equal keys means nothing, so a gap counts only where the key changes.
    gaps = negate_where(gaps[-1], gaps)[:-1] & ~equal(keys[:, :-1], keys[:, 1:])
    return greatest(gaps, len(gaps))[:, 0]


def wins(first: Bits, second: Bits) -> Bits:
    """Twice Mann and Whitney's U: 2 for each pair that `first` wins, and 1 for each tie."""
    n, m = first.shape[1], second.shape[1]
    first, second = sort(first)[0], sort(second)[0]
    # Ties go to the second sample of a merge, so these break them both ways.
    ours = concatenate([~_merge(first, second)[0], _merge(second, first)[0]])
    width = (2 * n * m).bit_length()
    places = constant(np.tile(np.arange(n + m), 2)[:, None], (n + m).bit_length())
    ranks = total(places & ours, signed=False, width=width)
    return add(ranks, constant([-n * (n - 1)], width))


def _merge(first: Bits, second: Bits) -> Bits:
    """Sorted keys as one sorted list, with a new lowest bit that is set for those of `second`."""
    n, m = first.shape[1], second.shape[1]
    keys = concatenate([first[:, np.arange(n)[::-1]], second], axis=1)
    marks = public(np.arange(n + m)[:, None] >= n).broadcast_to((1, *keys.shape[1:]))
    return sort_bitonic(concatenate([marks, keys]))


def gap_p_values(gaps: NDArray[np.float64], n: int, m: int) -> NDArray[np.float64]:
    """The exact chance of a `largest_gap` this large without ties. Ties make it smaller.

    The rows of both samples are dealt out one by one, and a deal ends when it reaches the gap.
    """
    n, m = sorted((n, m))
    distinct, places = np.unique(gaps, return_inverse=True)
    taken = np.arange(n + 1)
    chances, reached = np.zeros((len(distinct), n + 1)), np.zeros(len(distinct))
    chances[:, 0] = 1
    for dealt in range(n + m):
        moving = chances * ((n - taken) / (n + m - dealt))
        chances -= moving
        chances[:, 1:] += moving[:, :-1]
        ended = np.abs(taken * (n + m) - (dealt + 1) * n) >= distinct[:, None]
        reached += chances.sum(axis=1, where=ended)
        chances[ended] = 0
    return np.clip(reached, 0, 1)[places]


def wins_p_value(wins: float, n: int, m: int) -> float:
    """Two-sided, from the normal curve, which overstates the tails. So does ignoring ties."""
    excess = max(0.0, abs(wins - n * m) - 1) / 2
    return erfc(excess / sqrt(n * m * (n + m + 1) / 6))
