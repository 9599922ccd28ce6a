"""What a revealed tree gives away, and what false input bits can do to the others' rows."""

import numpy as np
import pytest
from support.cheating import wrap
from support.training import by_rows, plan_for

from veilshap.circuits.numbers import bits_of
from veilshap.engines import ClearEngine
from veilshap.errors import InputError
from veilshap.training.growth import train
from veilshap.training.plan import Plan
from veilshap.training.readable import reveal_leaves

NAN = np.nan


def revealed(column, y, engine=None):
    """The leaves of a regression tree of depth 2, and every bit that was opened for them."""
    x, engine, opened = np.array(column, float)[:, None], engine or ClearEngine(), []

    def reveal(honestly, bits, to):
        opened.append(honestly(bits, to))
        return opened[-1]

    wrap(engine, "reveal", reveal)
    plan = plan_for(x, None, 2)
    raw = train(engine, plan, by_rows(x, y, lambda owner, values: values))
    return reveal_leaves(engine, plan, raw, [0]), [bits.tolist() for bits in opened]


def test_a_revealed_tree_hides_the_smallest_target():
    column = [0, 0, 1, 1]
    assert revealed(column, [0, 4, 12, 12]) == revealed(column, [1, 3, 12, 12])


@pytest.mark.parametrize(
    ("whole", "with_gap"), [([0, 0, 1, 1], [0, 0, 1, NAN]), ([0, 0, 0, 1, 2], [0, 0, NAN, 1, 2])]
)
def test_the_order_of_revealed_leaves_hides_whether_values_were_missing(whole, with_gap):
    y = np.power(whole, 3)
    assert revealed(whole, y) == revealed(with_gap, y)


@pytest.mark.parametrize("digits", [0, 1, -1])
def test_a_small_target_with_a_huge_power_does_not_blur_the_others(digits):
    def forge(honestly, owner, shape, values):
        if owner == 1 and shape in (false := {(54, 2): digits, (9, 2): 511}):
            values = bits_of([false[shape]] * 2, shape[0])
        return honestly(owner, shape, values)

    engine = ClearEngine()
    wrap(engine, "input", forge)
    leaves, _ = revealed([0, 1, 2, 2], [3, 5, 0, 0], engine)
    assert [leaf.outputs[0] for leaf in leaves] == pytest.approx([3, 5, 0], abs=1e-8)


def test_a_tree_too_large_for_a_stored_share_is_refused_before_training():
    Plan(50_000, (255,), 2, 16)
    with pytest.raises(InputError, match="fewer labels"):
        Plan(50_000, (1023,), 2, 16)
