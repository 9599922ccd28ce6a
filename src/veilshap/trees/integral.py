"""Path-dependent values for long paths, by an integral that Gauss-Legendre points give exactly.

With `z` the cover ratios and `o` the conditions that the row meets, let
`f_j(t) = o_j t + z_j (1 - t)` and `P(t) = v * product of all f_j(t)`. Then

    phi_i = integral over [0, 1] of P(t) r_i(t),     r_i = (1 - z_i) / f_i   where o_i = 1,
                                                     r_i = -1 / (1 - t)      where o_i = 0.

Neither `r` depends on the row, so both products are tabled for each leaf: `P` by groups of
conditions, and the sum over the points by groups of points, one bit of `P` at a time.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from veilshap.circuits.fixed import divide, multiply, rounded_sum, scale
from veilshap.circuits.integers import add, subtract
from veilshap.circuits.logic import look_up, where
from veilshap.circuits.numbers import constant, resize
from veilshap.circuits.sums import Terms, subset_sums
from veilshap.engines import Bits, concatenate, stack, zeros
from veilshap.trees import games
from veilshap.trees.ensemble import FRACTION, WIDTH

#: A sum of weighted `r` is below 8, and is kept with one fractional bit less than the others.
SUM_BITS = WIDTH + 1
_times = partial(multiply, width=WIDTH, drop=FRACTION)


class Grouping(NamedTuple):
    """How many tables the conditions and the points are shared out over."""

    slots: int
    condition_groups: int
    point_groups: int

    @property
    def points(self) -> int:
        return (self.slots + 1) // 2

    @property
    def by_condition(self) -> list[np.ndarray]:
        return np.array_split(np.arange(self.slots), self.condition_groups)

    @property
    def by_point(self) -> list[np.ndarray]:
        return np.array_split(np.arange(self.points), self.point_groups)

    @property
    def stored_bits(self) -> int:
        products = sum(2 ** len(group) for group in self.by_condition) * self.points * WIDTH
        return products + sum(2 ** len(g) for g in self.by_point) * (self.slots + 1) * SUM_BITS

    @property
    def footprint(self) -> int:
        """The most bits held for one leaf and one row."""
        return WIDTH * max(
            self.point_groups * (self.slots + 1) * SUM_BITS, 2 ** len(self.by_point[0])
        )


def _fixed(values: np.ndarray) -> np.ndarray:
    return np.rint(np.ldexp(values, FRACTION)).astype(np.int64)


def _at_points(x: Bits, factors: np.ndarray) -> Bits:
    """(WIDTH, slots, leaves) times a public factor for each point, as the third axis."""
    scaled = [scale(x, factor, WIDTH, signed=False, drop=FRACTION) for factor in factors.tolist()]
    return stack(scaled).moveaxis(0, 2)


class Integral:
    """For values (WIDTH, leaves) and cover ratios (WIDTH, slots, leaves)."""

    unit = 1.0

    def __init__(self, values: Bits, ratios: Bits, grouping: Grouping) -> None:
        self._grouping, self.footprint = grouping, grouping.footprint
        # Each of about 3 roundings a condition is off by 3 at most, and the `r` add up to under 8.
        self.error = 80.0 * (grouping.slots + 1)
        nodes, weights = np.polynomial.legendre.leggauss(grouping.points)
        t, weights, one = (nodes + 1) / 2, weights / 2, 2**FRACTION
        if_failed = _at_points(ratios, one - _fixed(t))
        if_met = add(if_failed, constant(_fixed(t)[None, :, None], WIDTH))
        # The weighted `r` are halved, to stay below 2.
        rest = _at_points(subtract(constant([[one]], WIDTH), ratios), _fixed(weights / 2))
        outside = constant(_fixed(weights / (1 - t) / 2)[None, :, None], WIDTH)
        outside = outside.broadcast_to((WIDTH, 1, *rest.shape[2:]))
        columns = concatenate([divide(rest, if_met, WIDTH), outside], axis=1)
        factors = stack([if_failed, if_met]).transpose(2, 1, 0, 3, 4)
        self._products = [
            games.leaf_tables(_products(factors[group], values if number == 0 else None))
            for number, group in enumerate(grouping.by_condition)
        ]
        by_point = resize(columns, SUM_BITS, signed=False).moveaxis(2, 0)
        self._sums = [games.leaf_tables(subset_sums(by_point[at])) for at in grouping.by_point]
        self.base = values
        for ratio in ratios.moveaxis(1, 0):
            self.base = _times(self.base, ratio, signed=True)

    def attributions(self, failures: Bits) -> Bits:
        grouping, (slots, leaves, rows) = self._grouping, failures.shape
        product, *others = (
            look_up(table, ~failures[group]).reshape(WIDTH, -1, leaves, rows)
            for table, group in zip(self._products, grouping.by_condition, strict=True)
        )
        for other in others:
            product = _times(product, other, signed=True)
        by_bit = product.transpose(1, 2, 0, 3).reshape(-1, leaves, WIDTH * rows)
        found = stack(
            [
                look_up(table, by_bit[group])
                for table, group in zip(self._sums, grouping.by_point, strict=True)
            ]
        )
        bits = found.reshape(-1, (slots + 1) * leaves, WIDTH, rows).moveaxis(2, 1)
        _, place, bit = np.indices((len(found), SUM_BITS, WIDTH)).reshape(3, -1)
        terms = Terms(np.arange(len(bit)), place + bit, bit == WIDTH - 1)
        sums = rounded_sum(bits.reshape(-1, slots + 1, leaves, rows), terms, WIDTH, FRACTION - 1)
        outside = subtract(zeros(WIDTH, 1, leaves, rows), sums[:, -1:])
        return where(failures, outside, sums[:, :-1])


def _products(factors: Bits, values: Bits | None) -> Bits:
    """`values` times each choice among `factors` (slots, WIDTH, 2, points, leaves)."""
    products, *others = factors
    if values is not None:
        products = _times(values[:, None, None], products, signed=True)
    for pair in others:
        products = _times(products[:, None], pair[:, :, None], signed=values is not None)
        products = products.reshape(WIDTH, -1, *products.shape[3:])
    return products
