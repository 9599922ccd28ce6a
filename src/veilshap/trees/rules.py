"""A plaintext tree as a list of rules: one for each leaf, with the conditions on its path."""

from collections.abc import Iterator, Sequence
from math import inf
from typing import NamedTuple

from veilshap.models.model import Tree


class Comparison(NamedTuple):
    """Holds when `x <= threshold` or, with `codes`, when the category is one of them."""

    feature: int
    threshold: float
    codes: frozenset[int] | None
    if_missing: bool


class Test(NamedTuple):
    comparison: Comparison
    wanted: bool


class Condition(NamedTuple):
    """Tests on one feature, and the share of the cover that passes them."""

    tests: tuple[Test, ...]
    ratio: float


class Rule(NamedTuple):
    conditions: tuple[Condition, ...]
    value: float


def centre(tree: Tree) -> float:
    """A constant to take out of the leaves, so that their bits go to what differs between them.

    That changes no attribution as long as each split shares out its whole cover.
    """
    splits = tree.left >= 0
    shared = tree.cover[tree.left[splits]] + tree.cover[tree.right[splits]]
    if (abs(shared / tree.cover[splits] - 1) > 1e-5).any():
        return 0.0
    return float(tree.value[~splits].min() / 2 + tree.value[~splits].max() / 2)


def rules_of(tree: Tree) -> Iterator[Rule]:
    """The leaves from left to right, less `centre`, with a condition for each split above."""
    feature, left, right = tree.feature.tolist(), tree.left.tolist(), tree.right.tolist()
    threshold, if_missing = tree.threshold.tolist(), tree.missing_left.tolist()
    cover, value = tree.cover.tolist(), (tree.value - centre(tree)).tolist()
    pending: list[tuple[int, tuple[Condition, ...]]] = [(0, ())]
    while pending:
        node, path = pending.pop()
        if left[node] < 0:
            yield Rule(path, value[node])
            continue
        codes = tree.categories.get(node)
        limit = threshold[node] if codes is None else 0.0
        comparison = Comparison(feature[node], limit, codes, if_missing[node])
        for child, wanted in ((right[node], False), (left[node], True)):
            condition = Condition((Test(comparison, wanted),), min(1.0, cover[child] / cover[node]))
            pending.append((child, (*path, condition)))


def _tightest(tests: Sequence[Test]) -> tuple[Test, ...]:
    """At most two tests that pass exactly the values that all of these, on one feature, pass."""
    passes_missing = all(comparison.if_missing == wanted for comparison, wanted in tests)
    kept = []
    for wanted in (True, False):
        side = [test.comparison for test in tests if test.wanted == wanted]
        if not side:
            continue
        if side[0].codes is None:
            thresholds = [comparison.threshold for comparison in side]
            comparison = side[0]._replace(threshold=(min if wanted else max)(thresholds))
        else:
            sets = [comparison.codes or frozenset() for comparison in side]
            join = frozenset.intersection if wanted else frozenset.union
            comparison = side[0]._replace(codes=join(*sets))
        kept.append(Test(comparison._replace(if_missing=passes_missing == wanted), wanted))
    return tuple(kept)


def merged(rule: Rule) -> Rule:
    """The same rule with one condition for each feature."""
    by_feature: dict[int, Condition] = {}
    for condition in rule.conditions:
        feature = condition.tests[0].comparison.feature
        if earlier := by_feature.get(feature):
            tests = _tightest(earlier.tests + condition.tests)
            condition = Condition(tests, earlier.ratio * condition.ratio)
        by_feature[feature] = condition
    return Rule(tuple(by_feature.values()), rule.value)


def comparisons_of(rules: Sequence[Rule]) -> list[Comparison]:
    """The distinct comparisons that the rules make."""
    tests = (test for rule in rules for condition in rule.conditions for test in condition.tests)
    return list(dict.fromkeys(test.comparison for test in tests))


UNUSED = Comparison(0, inf, None, True)
