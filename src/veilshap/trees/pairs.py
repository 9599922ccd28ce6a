"""Interventional values without tables: the mean of the games against single background rows.

A row and a background row can only reach a leaf together if no condition fails for both. Then,
with `a` conditions failed by the background row and `b` by the row, each of the first gets
`(a-1)! b! / (a+b)!` of the leaf's value, and each of the second `-a! (b-1)! / (a+b)!`.
"""

import numpy as np

from veilshap.circuits.integers import negate_where
from veilshap.circuits.logic import all_of, any_of, one_hot
from veilshap.circuits.numbers import bits_of
from veilshap.circuits.sums import count_ones, total
from veilshap.engines import Bits, Vectors, concatenate, matmul, pack
from veilshap.trees import games
from veilshap.trees.ensemble import WIDTH

#: Background rows are paired with the explained rows this many at a time.
BATCH = 64


def _count_one_hot(failures: Bits) -> Bits:
    return one_hot(count_ones(failures))[: len(failures) + 1]


class Pairs:
    """The games of leaves with `values` (WIDTH, leaves) against a background of `size` rows."""

    def __init__(self, values: Bits, slots: int, size: int) -> None:
        self._values, self._slots, self._size = values, slots, size
        self._scale = games.denominator(slots)
        self._batches: list[Vectors] = []
        self._reached: Bits | None = None
        self.unit = games.unit_of_shares(self._scale * size)
        self.error = 0.5 + self.unit / 2
        #: The most bits that `attributions` holds for one leaf and one row.
        self.footprint = self.setup_footprint(slots, size)

    @staticmethod
    def setup_footprint(slots: int, size: int) -> int:
        weight_bits = games.denominator(slots).bit_length()
        return (slots + 1) * max(2 * weight_bits * min(size, BATCH), 2 * WIDTH)

    def absorb(self, failures: Bits) -> None:
        reached = count_ones(all_of(~failures).transpose(1, 0))
        self._reached = games.accumulate(self._reached, reached, self._size)
        summary = concatenate([failures, _count_one_hot(failures)])
        for start in range(0, failures.shape[2], BATCH):
            batch = summary[:, :, start : start + BATCH].moveaxis(2, 1)
            self._batches.append(pack(batch.reshape(-1)))

    def finish(self) -> "Pairs":
        assert self._reached is not None
        self.base = games.share_of(self._values, self._reached[..., None], self._size)[..., 0]
        return self

    def _weights(self) -> np.ndarray:
        """The bits of both shares by `b` and `a`: (slots + 1, bits, 2, slots + 1)."""
        counts, scale = range(self._slots + 1), self._scale
        shares = [
            [
                [games.weight(k - 1, a + b, scale) if a + b in counts else 0 for k in (a, b)]
                for a in counts
            ]
            for b in counts
        ]
        return bits_of(shares, scale.bit_length()).transpose(1, 0, 3, 2)

    def attributions(self, failures: Bits) -> Bits:
        slots, leaves, rows = failures.shape
        weights, own_count = self._weights(), _count_one_hot(failures).moveaxis(0, -1)
        most, sums = self._scale * self._size, None
        for batch in self._batches:
            summary = batch.unpack().reshape(2 * slots + 1, -1, leaves)
            theirs, size = summary[:slots, ..., None], summary.shape[1]
            by_count = summary[slots:].mapped(weights.reshape(-1, slots + 1))
            table = pack(by_count.moveaxis(-1, 0).reshape(leaves, slots + 1, -1), own_count)
            shares = matmul(own_count, table).unpack().moveaxis(-1, 0)
            shares = shares.reshape(-1, 2, size, leaves, rows)
            shares &= ~any_of(theirs & failures[:, None])
            terms = concatenate([shares[:, :1] & theirs, shares[:, 1:]], axis=1)
            sums = games.accumulate(sums, total(terms.moveaxis(2, 1), signed=False), most)
        assert sums is not None
        # Where the row fails a condition, no pair is left in which the background fails it too.
        sums = sums[:, :-1] ^ (failures & sums[:, -1:])
        by_leaf = sums.moveaxis(2, 1).reshape(len(sums), leaves, -1)
        shares = games.share_of(self._values, by_leaf, most)
        return negate_where(failures, shares.reshape(WIDTH, leaves, slots, rows).moveaxis(2, 1))
