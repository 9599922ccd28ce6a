"""Shapley's equation as it stands: a weighted sum over every subset of the features.

With `v` a coalition's worth and `w(k)` the weight of a set of `k` others,

    phi_i = sum over k of  (w(k-1) + w(k)) * (v of the k-sets with i)  -  w(k) * (v of all k-sets)
"""

from collections.abc import Iterator

import numpy as np

from veilshap.circuits.floats import Floats
from veilshap.circuits.logic import all_of
from veilshap.circuits.numbers import bits_of
from veilshap.circuits.sums import combination, total
from veilshap.engines import Bits, public
from veilshap.trees import games
from veilshap.trees.chunking import RunningTotal, even_slices
from veilshap.trees.ensemble import WIDTH
from veilshap.trees.worths import CoalitionGames, where_set


class EquationShap(CoalitionGames):
    @property
    def unit(self) -> float:
        """What 1 in `attributions` is worth, in the units of the leaf values."""
        return self.worth_unit / games.denominator(self.ensemble.sizes.features)

    def attributions(self, rows: Floats) -> Iterator[Bits]:
        """(bits, features, rows), in one piece."""
        failures, features = self.conditions.failures(rows), self.ensemble.sizes.features
        scale = games.denominator(features)
        width = WIDTH + 1 + (self.ensemble.sizes.leaves * scale).bit_length()
        subsets = bits_of(np.arange(2**features), features)
        attributions = RunningTotal(features + 1, signed=True)
        for size in range(features + 1):
            sums = self._sums(failures, subsets[:, subsets.sum(axis=0) == size])
            joined, passed = (games.weight(k, features, scale) for k in (size - 1, size))
            with_feature = sums[:, :-1]
            overall = sums[:, -1:].broadcast_to(with_feature.shape)
            terms = [(joined + passed, with_feature), (-passed, overall)]
            attributions.add(combination(terms, width, signed=True)[:, None])
        yield attributions.value[:width]

    def _sums(self, failures: Bits, subsets: np.ndarray) -> Bits:
        """The worth of the subsets with each feature, and of all: (bits, features + 1, rows)."""
        (slots, leaves, rows), (features, count) = failures.shape, subsets.shape
        counted = np.c_[subsets.T, np.ones(count, np.bool_)]
        sums = RunningTotal(count, signed=True)
        footprint = rows * WIDTH * max(leaves, 2 * (features + 1))
        for some in even_slices(count, self.chunk_bits // footprint):
            members = self.ensemble.credit.gather(public(subsets[:, some]))
            members = members.reshape(slots, leaves, -1)
            reached = all_of(~(members[..., None] & failures[:, :, None]))
            worths = total(where_set(self.worths(members), reached), signed=True)
            sums.add(worths[:, :, None] & public(counted[some, :, None]))
        return sums.value
