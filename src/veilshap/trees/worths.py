"""What any coalition is worth at each leaf, for the methods that ask about coalitions one by one.

`Z(S)` is the leaf's value times the chance that the background meets all conditions outside S.
It is the worth of S to a row that meets all of S, and to any other row S is worth nothing.
"""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from veilshap.circuits.fixed import multiply, rounding_error
from veilshap.circuits.floats import Floats
from veilshap.circuits.logic import all_of, look_up
from veilshap.circuits.numbers import constant
from veilshap.circuits.sums import count_ones, total
from veilshap.engines import Bits, Vectors, concatenate, matmul, pack, zeros
from veilshap.trees import games
from veilshap.trees.chunking import even_slices
from veilshap.trees.conditions import Conditions
from veilshap.trees.ensemble import FRACTION, WIDTH, Ensemble

#: A table covers up to this many slots. At this size any model within the limits can keep them.
TABLE_SLOTS = 8
#: Background rows are counted this many at a time.
BATCH = 128


class Worths(Protocol):
    #: The most bits that `of` holds for one leaf and one coalition.
    footprint: int

    def of(self, members: Bits) -> Bits:
        """`Z` (WIDTH, leaves, coalitions) for `members` (slots, leaves, coalitions)."""


class Counted:
    """Counts the rows of a background of `size` rows afresh for each coalition."""

    def __init__(self, values: Bits, slots: int, size: int) -> None:
        self._values, self._size = values, size
        self.footprint = max(2 * WIDTH, slots * min(size, BATCH))
        #: The conditions that the rows fail, as vectors (slots, leaves).
        self.batches: list[Vectors] = []

    def absorb(self, failures: Bits) -> None:
        self.batches += [pack(failures[..., at]) for at in even_slices(failures.shape[2], BATCH)]

    def of(self, members: Bits) -> Bits:
        outside, counts = ~members.reshape(-1, members.shape[2], 1), None
        for batch in self.batches:
            stopped = matmul(outside, batch.reshape(-1, 1)).unpack().reshape(*members.shape, -1)
            passed = count_ones(all_of(~stopped).moveaxis(2, 0))
            counts = games.accumulate(counts, passed, self._size)
        assert counts is not None
        return games.share_of(self._values, counts, self._size)


class Tabled:
    """The product of a look-up for each group of slots, in `entries` (WIDTH, 2^group, leaves)."""

    def __init__(self, entries: Sequence[Bits]) -> None:
        self._tables = [games.leaf_tables(group[:, :, None]) for group in entries]
        self.footprint = max(2 * WIDTH, *(group.shape[1] for group in entries))

    @classmethod
    def from_covers(cls, values: Bits, ratios: Bits) -> "Tabled":
        """For values (WIDTH, leaves) and cover ratios (WIDTH, slots, leaves)."""
        one, tables = constant(np.full(values.shape[1], 2**FRACTION), WIDTH), list[Bits]()
        for group in even_slices(ratios.shape[1], TABLE_SLOTS):
            entries = (one if tables else values)[:, None]
            for ratio in ratios[:, group].moveaxis(1, 0):
                less = multiply(entries, ratio[:, None], WIDTH, signed=not tables, drop=FRACTION)
                entries = concatenate([less, entries], axis=1)
            tables.append(entries)
        return cls(tables)

    def of(self, members: Bits) -> Bits:
        groups = zip(self._tables, even_slices(len(members), TABLE_SLOTS), strict=True)
        worths, *factors = (look_up(table, members[group]) for table, group in groups)
        for factor in factors:
            worths = multiply(worths, factor, WIDTH, signed=True, drop=FRACTION)
        return worths


def worths_in_chunks(worths: Worths, members: Bits, chunk_bits: int) -> Bits:
    _, leaves, count = members.shape
    chunks = even_slices(count, chunk_bits // (leaves * worths.footprint))
    return concatenate([worths.of(members[..., some]) for some in chunks], axis=2)


class CoalitionGames:
    """One ensemble's games against `background` rows or, if that is None, against its covers.

    Call `absorb` with each chunk of the background, then run through `prepare`.
    """

    def __init__(self, ensemble: Ensemble, chunk_bits: int, background: int | None) -> None:
        sizes = ensemble.sizes
        self.ensemble, self.conditions, self.chunk_bits = ensemble, Conditions(ensemble), chunk_bits
        table = WIDTH << min(sizes.slots, TABLE_SLOTS)
        self.blocks = even_slices(sizes.leaves, chunk_bits // max(table, sizes.slots * BATCH))
        self.bits_per_row = 2 * sizes.leaves * sizes.slots * WIDTH
        self.bits_per_background_row = self.conditions.bits_per_row
        #: What 1 in `worths` is worth, in the units of the leaf values.
        self.worth_unit = games.unit_of_shares(background or 1)
        roundings = 4 * sizes.slots if background is None else self.worth_unit
        #: An attribution is a mean of differences of two worths, from each leaf at most once.
        self.error = 2 * sizes.leaves * (0.5 + roundings * rounding_error(WIDTH))
        self._counted = [
            Counted(ensemble.values[:, block], sizes.slots, background)
            for block in self.blocks
            if background is not None
        ]
        self._worths: list[Worths] = []

    def absorb(self, background: Floats) -> None:
        failures = self.conditions.failures(background)
        for block, counted in zip(self.blocks, self._counted, strict=True):
            counted.absorb(failures[:, block])

    def prepare(self) -> Iterator[None]:
        """Build the tables, and pause after each block of leaves."""
        ratios = None if self._counted else self.conditions.ratios()
        for block in self.blocks:
            self._worths.append(
                self._from_background(self._counted.pop(0), block.stop - block.start)
                if ratios is None
                else Tabled.from_covers(self.ensemble.values[:, block], ratios[..., block])
            )
            yield

    def _from_background(self, counted: Counted, leaves: int) -> Worths:
        slots = self.ensemble.sizes.slots
        if slots > TABLE_SLOTS:
            return counted
        everyone = constant(np.tile(np.arange(2**slots), (leaves, 1)), slots)
        return Tabled([worths_in_chunks(counted, everyone, self.chunk_bits).moveaxis(2, 1)])

    def worths(self, members: Bits) -> Bits:
        """`Z` (WIDTH, leaves, ...) for the slots in `members` (slots, leaves, ...)."""
        flat = members.reshape(*members.shape[:2], -1)
        by_block = [
            worths_in_chunks(worths, flat[:, block], self.chunk_bits)
            for block, worths in zip(self.blocks, self._worths, strict=True)
        ]
        return concatenate(by_block, axis=1).reshape(WIDTH, *members.shape[1:])

    def base(self) -> Bits:
        """The expected value (bits,), in units of `worth_unit`."""
        sizes = self.ensemble.sizes
        return total(self.worths(zeros(sizes.slots, sizes.leaves)), signed=True)


def where_set(numbers: Bits, flags: Bits) -> Bits:
    """Numbers (bits, ...) for the rows that have their `flags` (..., rows) set, else zero."""
    vectors = pack(flags.reshape(-1, 1, flags.shape[-1]), beside=numbers)
    kept = matmul(numbers.reshape(len(numbers), -1, 1).moveaxis(0, 1), vectors).unpack()
    return kept.moveaxis(1, 0).reshape(len(numbers), *flags.shape)
