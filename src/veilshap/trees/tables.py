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
from veilshap.circuits.numbers import resize
from veilshap.circuits.sums import combination
from veilshap.engines import Bits, Vectors, concatenate
from veilshap.trees import games
from veilshap.trees.ensemble import FRACTION, WIDTH


class Tables:
    """From the worths `Z` (WIDTH, 2^slots, leaves), each within `error` and in units of `unit`."""

    def __init__(self, worths: Bits, unit: float, error: float) -> None:
        self._slots = slots = (worths.shape[1] - 1).bit_length()
        scale = games.denominator(slots)
        self.unit = unit * games.unit_of_shares(scale)
        self.error = 2 * error * unit + self.unit / 2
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

    @classmethod
    def from_counts(cls, values: Bits, counts: Bits, size: int) -> "Tables":
        """For the rows (bits, leaves, 2^slots - 1), out of `size`, that meet all the conditions
        outside each coalition. The full coalition needs no count: every row is left."""
        full = combination([(size, values)], WIDTH, signed=True, drop=games.shift_for(size))
        others = games.share_of(values, counts, size).moveaxis(2, 1)
        worths = concatenate([others, full[:, None]], axis=1)
        # Half a unit from rounding the leaf's value, and half from rounding the product.
        return cls(worths, games.unit_of_shares(size), error=1)

    @staticmethod
    def setup_footprint(slots: int) -> int:
        return (slots + 2 << slots) * WIDTH

    def find(self, failures: Bits) -> Vectors:
        """Attributions as vectors (leaves, rows), which can take far less memory than bits."""
        return selected(self._tables, ~failures)

    def unpacked(self, found: Vectors) -> Bits:
        """(bits, slots, leaves, rows)."""
        return found.unpack().moveaxis(-1, 0).reshape(-1, self._slots, *found.shape)

    def attributions(self, failures: Bits) -> Bits:
        return self.unpacked(self.find(failures))

    def join_siblings(self, failures_by_outcomes: Bits) -> None:
        """Keep one table for each two leaves under the same node, which halves the work a row.

        From now on the failures are those of the comparisons on their common path.
        """
        # With three slots or more an entry is at most 15/16 of its leaf's value, so the sums fit.
        width = WIDTH + (self._slots < 3)
        entries = resize(self.attributions(failures_by_outcomes), width, signed=True)
        sums = add(entries[:, :, ::2], entries[:, :, 1::2])
        self._tables = games.leaf_tables(sums.transpose(0, 3, 1, 2))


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
