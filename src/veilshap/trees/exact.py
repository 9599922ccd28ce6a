"""Exact SHAP values of one ensemble: solve every leaf's game, and add the results up by feature."""

from collections.abc import Iterator
from typing import cast

from veilshap.circuits.floats import Floats
from veilshap.circuits.sums import total
from veilshap.circuits.wiring import ChainedWiring, PublicWiring, Wiring
from veilshap.engines import Bits, concatenate
from veilshap.trees.choice import best_grouping, joins_siblings, prefers_tables
from veilshap.trees.chunking import even_slices
from veilshap.trees.conditions import Conditions
from veilshap.trees.counting import LeafCounts, TreeCounts
from veilshap.trees.ensemble import WIDTH, Ensemble, complete_paths
from veilshap.trees.games import Games
from veilshap.trees.integral import Integral
from veilshap.trees.pairs import Pairs
from veilshap.trees.tables import Tables

#: Look-ups in one table share a fixed cost, so at least this many rows go to a table together.
_ROWS_TOGETHER = 128


class ExactShap:
    """Against a background of `background` rows or, if that is None, path-dependent.

    Call `absorb` with each chunk of the background, then run through `prepare`.
    """

    def __init__(
        self, ensemble: Ensemble, chunk_bits: int, background: int | None, rows: int
    ) -> None:
        sizes, values = ensemble.sizes, ensemble.values
        self._ensemble, self._chunk_bits = ensemble, chunk_bits
        self._conditions = Conditions(ensemble)
        self._tabled = prefers_tables(sizes, rows, background)
        if self._tabled:
            footprint = Tables.setup_footprint(sizes.slots)
        elif background is None:
            self._grouping = best_grouping(sizes, rows)
            footprint = max(self._grouping.stored_bits, self._grouping.footprint)
        else:
            footprint = Pairs.setup_footprint(sizes.slots, background)
        assert values.engine
        by_owner = background is None and values.engine is not values.engine.joint
        self._joined = self._tabled and joins_siblings(sizes, rows, by_owner=by_owner)
        self._by_tree = self._tabled and sizes.layout == "complete"
        each, together = 1 + self._joined, 2**sizes.slots if self._by_tree else 1
        groups = even_slices(sizes.leaves // together, chunk_bits // (together * footprint))
        self.blocks = [slice(together * some.start, together * some.stop) for some in groups]
        self._columns = [slice(block.start // each, block.stop // each) for block in self.blocks]
        self.bits_per_row = self._summed_bits = sizes.leaves // each * sizes.slots * WIDTH
        if self._tabled:
            one_hot_bits = self._columns[0].stop << sizes.slots
            spread_out = min(self._summed_bits, chunk_bits // _ROWS_TOGETHER)
            self.bits_per_row = max(spread_out, one_hot_bits, sizes.leaves * sizes.slots)
        self.bits_per_background_row = self._conditions.bits_per_row
        self._summaries = [self._summary(block, background) for block in self.blocks if background]
        self._games: list[Games] = []

    def _summary(self, block: slice, size: int) -> LeafCounts | Pairs:
        values = self._ensemble.values[:, block]
        if self._by_tree:
            return TreeCounts(values, size, self._conditions.outside_coalitions(block))
        if self._tabled:
            return LeafCounts(values, size)
        return Pairs(values, self._ensemble.sizes.slots, size)

    def absorb(self, background: Floats) -> None:
        if self._by_tree:
            (failures,) = self._ensemble.failed_tests(background)
        else:
            failures = self._conditions.failures(background)
        slots, _, rows = failures.shape
        for block, summary in zip(self.blocks, self._summaries, strict=True):
            footprint = (block.stop - block.start) * (2**slots if self._tabled else 4 * slots)
            for some in even_slices(rows, self._chunk_bits // footprint):
                summary.absorb(failures[:, block, some])

    def prepare(self) -> Iterator[None]:
        """Solve the games, and pause after each block of leaves."""
        solved = self._from_background() if self._summaries else self._from_covers()
        failures = self._conditions.failures_by_outcomes() if self._joined else None
        for block, games in zip(self.blocks, solved, strict=True):
            if failures is not None and isinstance(games, Tables):
                games.join_siblings(failures[:, block])
            self._games.append(games)
            yield

    def _from_background(self) -> Iterator[Games]:
        while self._summaries:
            yield self._summaries.pop(0).finish()

    def _from_covers(self) -> Iterator[Games]:
        values, ratios = self._ensemble.values, self._conditions.ratios()
        for block in self.blocks:
            leaves = values[:, block], ratios[..., block]
            yield Tables.from_covers(*leaves) if self._tabled else Integral(*leaves, self._grouping)

    @property
    def unit(self) -> float:
        """What 1 in `attributions` is worth, in the units of the leaf values."""
        return self._games[0].unit

    @property
    def error(self) -> float:
        """The most that an attribution is off by: each leaf credits a feature at most once."""
        return self._ensemble.sizes.leaves * self._games[0].error

    def base(self) -> Bits:
        """The expected value (bits,), in units of `games.unit_of_shares(background or 1)`."""
        return total(concatenate([games.base for games in self._games], axis=1), signed=True)

    def attributions(self, rows: Floats) -> Iterator[Bits]:
        """(bits, features, rows), for a few of the rows at a time."""
        ensemble = self._ensemble
        if self._joined:
            paths = complete_paths(ensemble.sizes.leaves, ensemble.sizes.slots)[:, ::2]
            to_pairs = PublicWiring(paths.reshape(-1))
            failures = ~to_pairs.gather(ensemble.decisions(rows)).reshape(*paths.shape, -1)
            credit: Wiring = ChainedWiring(ensemble.fetch, to_pairs)
        else:
            failures, credit = self._conditions.failures(rows), ensemble.credit
        for by_slot in self._look_up(failures) if self._tabled else [self._compute(failures)]:
            yield credit.scatter(by_slot.reshape(len(by_slot), -1, by_slot.shape[3]))

    def _look_up(self, failures: Bits) -> Iterator[Bits]:
        blocks = zip(self._columns, cast(list[Tables], self._games), strict=True)
        found = [(tables, tables.find(failures[:, block])) for block, tables in blocks]
        for some in even_slices(failures.shape[2], self._chunk_bits // self._summed_bits):
            yield concatenate([tables.unpacked(each[:, some]) for tables, each in found], axis=2)

    def _compute(self, failures: Bits) -> Bits:
        by_block = []
        for block, games in zip(self._columns, self._games, strict=True):
            most = self._chunk_bits // ((block.stop - block.start) * games.footprint)
            slices = even_slices(failures.shape[2], most)
            by_rows = [games.attributions(failures[:, block, some]) for some in slices]
            by_block.append(concatenate(by_rows, axis=3))
        return concatenate(by_block, axis=2)
