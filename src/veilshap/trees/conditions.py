"""A leaf's conditions as players: one for each distinct feature on its path."""

import numpy as np

from veilshap.circuits.fixed import multiply
from veilshap.circuits.floats import Floats
from veilshap.circuits.logic import all_of, any_of, equal, keep, where
from veilshap.circuits.numbers import bits_of, constant
from veilshap.engines import Bits, concatenate, public, stack, zeros
from veilshap.trees.chunking import by_rows
from veilshap.trees.ensemble import FRACTION, WIDTH, Ensemble


class Conditions:
    """Conditions on one feature are merged into the first of their slots. The other slots, like
    the unused ones, then always hold and have a ratio of 1, which changes no Shapley value."""

    def __init__(self, ensemble: Ensemble) -> None:
        self._ensemble = ensemble
        features = ensemble.slot_features
        _, count, leaves = features.shape
        #: The most bits that `failures` holds for one row.
        self.bits_per_row = leaves * count * max(4, count // 2)
        i, j = np.triu_indices(count, 1)
        pair = np.full((count, count), len(i))
        pair[i, j] = np.arange(len(i))
        same = concatenate([equal(features[:, i], features[:, j]), zeros(1, leaves)])
        same = same[pair.reshape(-1)].reshape(count, count, leaves)
        #: Whether slot `i` is the first with the feature of slot `j`: (i, j, leaves).
        self._merges = (same ^ public(np.eye(count)[..., None])) & all_of(~same)[:, None]

    def failures(self, rows: Floats) -> Bits:
        """Which conditions each row fails: (slots, leaves, rows)."""
        return by_rows(self._failures, rows, self.bits_per_row)

    def _failures(self, rows: Floats) -> Bits:
        return self._merged(any_of(self._ensemble.failed_tests(rows)))

    def failures_by_outcomes(self) -> Bits:
        """`failures` for every way the comparisons on a complete tree's path can come out."""
        count = len(self._merges)
        outcomes = constant(np.arange(2**count), count)[:, None]
        return self._merged(outcomes ^ self._ensemble.wanted[0, ..., None])

    def outside_coalitions(self, leaves: slice) -> Bits:
        """Which slots were merged into one outside each coalition: (slots, leaves, coalitions)."""
        count = len(self._merges)
        outside = ~bits_of(np.arange(2**count), count).T
        return self._merges[..., leaves].mapped(outside).moveaxis(0, -1)

    def _merged(self, failed: Bits) -> Bits:
        count = len(self._merges)
        gap, first = np.nonzero(np.add.outer(np.arange(count), np.arange(count)) < count)
        merges = self._merges.reshape(count * count, -1)[first * count + first + gap]
        moved = keep(merges, failed[first + gap])
        failed = moved[:count]
        for distance in range(1, count):
            later = moved[gap == distance]
            failed = concatenate([failed[: len(later)] | later, failed[len(later) :]])
        return failed

    def ratios(self) -> Bits:
        """The conditions' cover ratios: (WIDTH, slots, leaves). Raw ratios past 1 count as 1."""
        raw, one = self._ensemble.raw["ratios"], constant([2**FRACTION], WIDTH)
        whole = raw[-1] | ~any_of(self._ensemble.slot_features)
        ratios = concatenate([raw[:-1] & ~whole, whole[None]]).moveaxis(1, 0)
        done = []
        for slot in reversed(range(1, len(ratios))):
            into, own, ratios = self._merges[: slot + 1, slot, None], ratios[slot], ratios[:slot]
            target = (into[:-1] & ratios).parity()
            product = multiply(target, own, WIDTH, signed=False, drop=FRACTION)
            ratios ^= into[:-1] & (product ^ target)
            done.append(where(into[-1], own, one))
        return stack([ratios[0], *done[::-1]]).moveaxis(0, 1)
