"""How good a split is, as an integer that orders the splits of a node exactly.

With `n` rows in the node, `l` and `r` on its sides, and an output's targets adding up to `T` in
the node and `L` on the left, both Gini impurity and squared error fall in proportion to

    sum over outputs of (L n - T l)^2  /  (l r)

With several classes, and `R = T - L`, this is cheaper and differs by constants of the node alone:

    (r * sum of L^2 + l * sum of R^2)  /  (l r)
"""

from functools import partial
from typing import NamedTuple

from veilshap.circuits.division import quotient
from veilshap.circuits.fixed import in_chunks, multiply, square
from veilshap.circuits.integers import less_equal, negate_where, subtract
from veilshap.circuits.logic import all_of
from veilshap.circuits.numbers import constant
from veilshap.circuits.shifts import shifted
from veilshap.circuits.sums import total
from veilshap.engines import Bits, concatenate, stack
from veilshap.training.plan import Plan


class Tally(NamedTuple):
    """A number of `rows` (bits, places, 1 or orders), and their targets' `sums`
    (bits, places, outputs, 1 or orders)."""

    rows: Bits
    sums: Bits


def _gap_squared(width: int, left_sum: Bits, left: Bits, node_sum: Bits, node: Bits) -> Bits:
    sums, counts = (stack(pair).moveaxis(0, 1) for pair in ([left_sum, node_sum], [node, left]))
    products = multiply(sums, counts, width + 1, signed=False)
    gap = subtract(products[:, 0], products[:, 1])
    return square(negate_where(gap[-1], gap[:-1]), signed=False)


def _most_pairs(plan: Plan) -> int:
    """The largest `l r`."""
    return max(1, plan.rows**2 // 4)


def _purity(width: int, left_sums: Bits, left: Bits, node_sums: Bits, node: Bits) -> Bits:
    """For sums (bits, classes, places, orders) and counts (bits, places, orders)."""
    sums = stack([left_sums, subtract(node_sums, left_sums)]).moveaxis(0, 2)
    squares = total(square(sums, signed=False), signed=False, width=2 * len(sums))
    others = stack([subtract(node, left), left]).moveaxis(0, 1)
    return total(multiply(squares, others, width, signed=False), signed=False, width=width)


def numerators(plan: Plan, left: Tally, node: Tally) -> Bits:
    """(bits, places, orders)."""
    if plan.outputs > 1:
        width = (_most_pairs(plan) * plan.rows).bit_length()
        sums, node_sums = (tally.sums.moveaxis(2, 1) for tally in (left, node))
        return _purity(width, sums, left.rows, node_sums, node.rows)
    width = (_most_pairs(plan) * (2**plan.target_bits - 1)).bit_length()
    operands = left.sums[:, :, 0], left.rows, node.sums[:, :, 0], node.rows
    return in_chunks(partial(_gap_squared, width), width**2, *operands)


def scores(plan: Plan, numerator: Bits, valid: Bits, left: Bits, node: Bits) -> Bits:
    """The quotient, below a top bit for a valid split that leaves enough rows on both sides.

    Two different fractions are at least `1 / (l r)^2` apart, which sets the binary places. Wide
    targets need fewer: they carry their own.
    """
    pair_bits = _most_pairs(plan).bit_length()
    places = max(0, 2 * pair_bits - 2 * (plan.target_bits - 1))
    right = subtract(node, left)
    least = constant(min(plan.min_samples_leaf, plan.rows), len(left)).reshape(-1, 1, 1, 1)
    enough = all_of(less_equal(least, stack([left, right]).moveaxis(0, 1)))
    pairs = multiply(left, right, pair_bits, signed=False)
    bits = len(numerator) - pair_bits + 1 + places
    return concatenate([quotient(shifted(numerator, places), pairs, bits), (valid & enough)[None]])
