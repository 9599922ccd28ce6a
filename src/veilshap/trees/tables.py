"""Solve each leaf's game once for every pattern of conditions, and look the rows up.

With `Z(S)` the worth of coalition S for a row that meets all of S, `w` the Shapley weights and O
the conditions that a row meets:

    i outside O:  phi_i = -A(O)                       A(O) = sum over S in O of w(|S|) Z(S)
    i in O:       phi_i = B(O) - (A + B)(O - {i})     B(O) = sum over S in O of w(|S| - 1) Z(S)
"""

import numpy as np

from veilshap.circuits.fixed import multiply, rounding_error
from veilshap.circuits.integers import add, subtract
from veilshap.circuits.logic import replaced, selected
from veilshap.circuits.sums import combination, count_ones
from veilshap.engines import Bits, Vectors, concatenate, stack, zeros
from veilshap.trees import games
from veilshap.trees.ensemble import FRACTION, WIDTH


class Tables:
    """From the worths `Z` (WIDTH, 2^slots, leaves), each within `error` and in units of `unit`."""

    def __init__(self, worths: Bits, unit: float, error: float) -> None:
        slots = (worths.shape[1] - 1).bit_length()
        scale = games.denominator(slots)
        self.unit = unit * games.unit_of_shares(scale)
        self.error = 2 * error * unit + self.unit / 2
        self.footprint = max(slots * WIDTH, 2**slots)
        self.base = worths[:, 0]
        self._tables = games.leaf_tables(_entries(worths, slots, scale))

    @classmethod
    def from_covers(cls, values: Bits, ratios: Bits) -> "Tables":
        """For values (WIDTH, leaves) and cover ratios (WIDTH, slots, leaves)."""
        worths = values[:, None]
        for ratio in ratios.moveaxis(1, 0):
            outside = multiply(worths, ratio[:, None], WIDTH, signed=True, drop=FRACTION)
            worths = concatenate([outside, worths], axis=1)
        return cls(worths, 1, 2 * ratios.shape[1] * rounding_error(WIDTH))

    @staticmethod
    def setup_footprint(slots: int) -> int:
        return (slots + 2 << slots) * WIDTH

    def attributions(self, failures: Bits) -> Bits:
        return unpacked(self.find(failures))

    def find(self, failures: Bits) -> Vectors:
        """`attributions` as vectors (leaves, rows), which can take far less memory."""
        return selected(self._tables, ~failures)

    def join_siblings(self, failures_by_outcomes: Bits) -> None:
        """Keep one table for each two leaves under the same node, which halves the work a row.

        From now on `attributions` takes which comparisons on their common path do not hold. The
        sums fit, since with three slots or more an entry is at most 15/16 of its leaf's value.
        """
        entries = self.attributions(failures_by_outcomes)
        sums = add(entries[:, :, ::2], entries[:, :, 1::2])
        self._tables = games.leaf_tables(sums.transpose(0, 3, 1, 2))


class PatternCounts:
    """Sums up a background of `size` rows as all that the tables need of it."""

    def __init__(self, values: Bits, size: int) -> None:
        self._values, self._size = values, size
        self._counts: Bits | None = None

    def absorb(self, failures: Bits) -> None:
        """Count, for each coalition, the rows that meet all the conditions outside it."""
        first, *others = (~failures).moveaxis(2, 1)
        met = stack([first, ~zeros(*first.shape)])
        for condition in others:
            met = concatenate([met[:-1] & condition, condition[None], met])
        counts = count_ones(met[:-1].moveaxis(1, 0))
        self._counts = games.accumulate(self._counts, counts, self._size)

    def finish(self) -> Tables:
        assert self._counts is not None
        size, values = self._size, self._values
        # The full coalition needs no count: every row is left.
        full = combination([(size, values)], WIDTH, signed=True, drop=games.shift_for(size))
        others = games.share_of(values, self._counts.moveaxis(2, 1), size).moveaxis(2, 1)
        worths = concatenate([others, full[:, None]], axis=1)
        # Half a unit from rounding the leaf's value, and half from rounding the product.
        return Tables(worths, games.unit_of_shares(size), error=1)


def unpacked(found: Vectors) -> Bits:
    """What `Tables.find` gave, as (WIDTH, slots, leaves, rows)."""
    return found.unpack().moveaxis(-1, 0).reshape(WIDTH, -1, *found.shape)


def _weighted(worths: Bits, slots: int, scale: int, width: int) -> Bits:
    """The terms of -A and of B: (width, 2^slots, 2, leaves)."""
    size = np.bitwise_count(np.arange(2**slots)).tolist()
    factors = np.array(
        [[-games.weight(k, slots, scale), games.weight(k - 1, slots, scale)] for k in size]
    ).reshape(-1)
    # Z of the empty set is in each entry once, so it carries the half that rounds them all.
    offsets = np.zeros_like(factors)
    offsets[0] = 1 << games.shift_for(scale) >> 1
    kinds, kind = np.unique([factors, offsets], axis=1, return_inverse=True)
    terms = [
        combination(
            [(factor, worths[:, np.flatnonzero(kind == number) // 2])],
            width,
            signed=True,
            offset=offset,
        )
        for number, (factor, offset) in enumerate(kinds.T.tolist())
    ]
    order = np.argsort(np.argsort(kind, kind="stable"))
    return concatenate(terms, axis=1)[:, order].reshape(width, 2**slots, 2, -1)


def _entries(worths: Bits, slots: int, scale: int) -> Bits:
    """Each slot's attribution for each pattern: (WIDTH, 2^slots, slots, leaves)."""
    shift, patterns = games.shift_for(scale), np.arange(2**slots)
    # Sums may wrap around on the way, since no attribution exceeds its leaf's value.
    sums = _weighted(worths, slots, scale, WIDTH + shift).moveaxis(0, 1)
    for slot in range(slots):
        with_slot = patterns[patterns >> slot & 1 == 1]
        pair = (sums[rows].moveaxis(1, 0) for rows in (with_slot, with_slot - (1 << slot)))
        sums = replaced(sums, with_slot, add(*pair).moveaxis(0, 1))
    minus_a, b = sums.transpose(2, 1, 0, 3)
    minus_both = subtract(minus_a[:, :-1], b[:, :-1])
    met = patterns[:, None] >> np.arange(slots) & 1 == 1
    pattern, slot_met = np.nonzero(met)
    inside = add(b[:, pattern], minus_both[:, pattern - (1 << slot_met)])
    place = np.repeat(patterns[:, None], slots, axis=1)
    place[met] = 2**slots + np.arange(len(pattern))
    entries = concatenate([minus_a[shift:], inside[shift:]], axis=1)
    return entries[:, place.reshape(-1)].reshape(WIDTH, 2**slots, slots, -1)
