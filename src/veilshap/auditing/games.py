"""One output of a tree model as flat arrays of rules, and its SHAP values on the raw scale."""

from collections import Counter, defaultdict
from functools import cache
from itertools import product
from math import comb, inf, nextafter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from veilshap.auditing import kernels
from veilshap.auditing.boxes import Boxes, Floats, blocks
from veilshap.auditing.kernels import Array
from veilshap.models import Model
from veilshap.trees.rules import Test, centre, merged, rules_of

_DEEPEST_TABLE = 12
_STATE_BYTES = 2**26
_ROWS_IN_CACHE = 512
_UNWEIGHTED = np.empty((0, 0))


class _Condition(NamedTuple):
    """Met from `low` to `high`, both included, or by the categories in `codes`."""

    feature: int
    low: float
    high: float
    passes_missing: bool
    codes: frozenset[int] | None


class Games:
    """Rules with the same conditions are added up, whichever trees they come from."""

    def __init__(self, model: Model, output: int) -> None:
        trees = model.trees[output]
        sizes = [len(labels or ()) + 1 for labels in model.schema.categories]
        numbers: dict[_Condition, int] = {}

        @cache
        def number(tests: tuple[Test, ...]) -> int:
            condition = _condition(tests, sizes[tests[0].comparison.feature])
            return numbers.setdefault(condition, len(numbers))

        worth: dict[tuple[int, ...], float] = defaultdict(float)
        for tree in trees:
            rules = list(rules_of(tree))
            # A forest's leaves mostly hold one value. As a constant, it needs none of their rules.
            usual, count = Counter(rule.value for rule in rules).most_common(1)[0]
            usual = usual if 3 * count > len(rules) else 0.0
            worth[()] += centre(tree) + usual
            for rule in (merged(rule) for rule in rules if rule.value != usual):
                path = sorted(number(part.tests) for part in rule.conditions)
                worth[tuple(path)] += rule.value - usual
        self._base = model.base[output] + worth.pop((), 0.0)
        paths = sorted(worth, key=len)
        self._features = len(sizes)
        self._depths = np.array([len(path) for path in paths], np.int64)
        self._starts = np.append(0, self._depths.cumsum()).astype(np.uint32)
        self._members = np.array([c for path in paths for c in path], np.uint32)
        self._values = np.array([worth[path] for path in paths], np.float64)
        self._shares = _shares(self._depths.max(initial=0))

        self._feature = np.array([c.feature for c in numbers], np.uint32)
        self._low = np.array([c.low for c in numbers], np.float64)
        self._high = np.array([c.high for c in numbers], np.float64)
        self._passes_missing = np.array([c.passes_missing for c in numbers], np.bool_)
        self._first_code = np.full(len(numbers), -1, np.int64)
        passes: list[bool] = []
        for position, condition in enumerate(numbers):
            if condition.codes is not None:
                self._first_code[position] = len(passes)
                passes += [code in condition.codes for code in range(sizes[condition.feature])]
        self._passes_code = np.array(passes, np.bool_)
        self._rows_at_once = _STATE_BYTES // (len(numbers) + 1)

    def __len__(self) -> int:
        return len(self._values)

    def pairs(self, rows: Floats, background: Floats, first_rule: int = 0) -> Floats:
        """The values against each single background row: (rows, features, background rows)."""
        rules, own = self._rules(first_rule, len(self)), self._fails(rows)
        parts = []
        for block in blocks(len(background), min(_ROWS_IN_CACHE, self._rows_at_once)):
            theirs = self._fails(background[block])
            parts.append(np.zeros((len(rows), self._features, theirs.shape[1])))
            kernels.add_by_pairs(*rules, self._shares, own, theirs, parts[-1])
        return np.concatenate(parts, axis=2)

    def short_rules(self, rows: int, background: int) -> int:
        """How many rules, from the first, cost less by a table than pair by pair."""
        pairs_beyond_look_ups = rows * background - 2 * (rows + background)
        depths = range(_DEEPEST_TABLE + 1)
        deepest = max((d for d in depths if d * d << d <= 6 * pairs_beyond_look_ups), default=0)
        return int(self._depths.searchsorted(deepest, "right"))

    def sum_by_tables(
        self, rows: Floats, background: Floats, weights: Floats | None, end_rule: int
    ) -> Floats:
        """The sum over the background, (rows, features), for the rules before `end_rule`."""
        total = np.zeros((len(rows), self._features))
        rules = self._rules(0, end_rule)
        sides = (blocks(len(side), self._rows_at_once) for side in (rows, background))
        for mine, others in product(*sides) if end_rule else ():
            own = self._fails(rows[mine])
            is_same = rows is background and mine == others
            theirs = own if is_same else self._fails(background[others])
            shares = _UNWEIGHTED if weights is None else np.ascontiguousarray(weights[others].T)
            part = np.zeros((self._features, own.shape[1]))
            kernels.add_by_tables(*rules, _coefficients(), own, theirs, shares, part)
            total[mine] += part.T
        return total

    def ranges(self, rows: Boxes, background: Boxes) -> Floats:
        """Outer bounds on `pairs` for any rows in the boxes: (2, rows, features, background)."""
        rules, own = self._rules(0, len(self)), self._states(rows)
        parts = []
        for block in blocks(len(background), self._rows_at_once // 16):
            theirs = self._states(background[block])
            parts.append(np.zeros((2, len(rows), self._features, len(theirs))))
            kernels.add_ranges(*rules, self._shares, own, theirs, parts[-1])
        return np.concatenate(parts, axis=3)

    def output(self, rows: Floats) -> Floats:
        """The raw output: (rows,)."""
        return self._sum_rules(self._fails(rows).T + np.uint8(kernels.CAN_MEET))[0]

    def output_ranges(self, rows: Boxes) -> Floats:
        """Outer bounds on the raw output: (2, rows)."""
        parts = blocks(len(rows), self._rows_at_once // 16)
        return np.hstack([self._sum_rules(self._states(rows[part])) for part in parts])

    def _sum_rules(self, states: NDArray[np.uint8]) -> Floats:
        out = np.full((2, len(states)), self._base, np.float64)
        states = np.ascontiguousarray(states)
        kernels.add_output_ranges(self._starts, self._members, self._values, states, out)
        return out

    def _rules(self, first: int, end: int) -> tuple[Array, Array, Array, Array]:
        return self._starts[first : end + 1], self._members, self._values[first:end], self._feature

    def _fails(self, rows: Floats) -> NDArray[np.uint8]:
        fails = np.empty((len(self._feature), len(rows)), np.uint8)
        limits = (self._feature, self._low, self._high, self._passes_missing)
        codes = (self._first_code, self._passes_code)
        kernels.find_failures(*limits, *codes, np.ascontiguousarray(rows.T), fails)
        return fails

    def _states(self, rows: Boxes) -> NDArray[np.uint8]:
        """What each condition can do in each box: (rows, conditions)."""
        low, high = rows.low[:, self._feature], rows.high[:, self._feature]
        at_low, at_high = self._fails(rows.low).T > 0, self._fails(rows.high).T > 0
        is_open = rows.open_cells[:, self._feature]
        can_meet = is_open | ~at_low | ((low < self._low) & (self._low <= high))
        can_fail = is_open | at_low | at_high
        states = kernels.CAN_MEET * can_meet + kernels.CAN_FAIL * can_fail
        return np.ascontiguousarray(states, np.uint8)


def _condition(tests: tuple[Test, ...], categories: int) -> _Condition:
    low, high, codes = -inf, inf, None
    for comparison, wanted in tests:
        if comparison.codes is not None:
            so_far = frozenset(range(categories)) if codes is None else codes
            codes = so_far & comparison.codes if wanted else so_far - comparison.codes
        elif wanted:
            high = min(high, comparison.threshold)
        elif comparison.threshold == inf:
            low, high = inf, -inf
        else:
            low = max(low, nextafter(comparison.threshold, inf))
    passes_missing = all(comparison.if_missing == wanted for comparison, wanted in tests)
    return _Condition(tests[0].comparison.feature, low, high, passes_missing, codes)


def _shares(deepest: int) -> Floats:
    """`(a-1)! b! / (a+b)!`. The last line and column are zeros, for leaves that are not reached."""
    shares = np.zeros((deepest + 2, deepest + 2))
    for a in range(1, deepest + 1):
        shares[a, : deepest + 1 - a] = [1 / (a * comb(a + b, a)) for b in range(deepest + 1 - a)]
    return shares


@cache
def _coefficients() -> Floats:
    """For each depth, subset and condition: what the subset's worth adds to that Shapley value."""
    parts = []
    for depth in range(1, _DEEPEST_TABLE + 1):
        inside = np.arange(1 << depth)[:, None] >> np.arange(depth) & 1
        others = inside.sum(axis=1, keepdims=True) - inside
        weights = np.array([1 / (depth * comb(depth - 1, size)) for size in range(depth)])
        parts.append(((2 * inside - 1) * weights[others]).ravel())
    return np.concatenate(parts)
