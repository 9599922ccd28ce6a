"""Interventional SHAP on a list of rules: one game for each leaf, on the conditions of its path.

Rule `r` has the conditions `members[starts[r]:starts[r + 1]]`, each on a feature of its own.
A hybrid of an explained row and a background row reaches the leaf only if no condition fails for
both. If `a` conditions fail for the background row and `b` for the explained row, each of the `a`
earns `shares[a, b]` of the leaf's value, and each of the `b` loses `shares[b, a]`.

Indices are unsigned, which spares the hot loops Numba's test for negative ones.
"""

from typing import Any

import numpy as np
from numba import boolean, float64, int64, uint8, uint16, uint32, uint64
from numpy.typing import NDArray

from veilshap.jit import inline, kernel, reads, writes

Array = NDArray[Any]

CAN_MEET = 1
CAN_FAIL = 2
_UNREACHED = 1 << 15

_RULES = (reads(uint32, 1), reads(uint32, 1), reads(float64, 1), reads(uint32, 1))
"""Starts, members, each rule's value and each condition's feature."""


@kernel(
    *(reads(uint32, 1), reads(float64, 1), reads(float64, 1), reads(boolean, 1)),
    *(reads(int64, 1), reads(boolean, 1), reads(float64, 2), writes(uint8, 2)),
)
def find_failures(
    feature: Array,
    low: Array,
    high: Array,
    passes_missing: Array,
    first_code: Array,
    passes_code: Array,
    columns: Array,
    fails: Array,
) -> None:
    """Fill `fails`, (conditions, rows), from `columns`, (features, rows)."""
    for c in range(len(feature)):
        cells, failed, least, most = columns[feature[c]], fails[c], low[c], high[c]
        if first_code[c] >= 0:
            for row in range(len(cells)):
                if np.isfinite(cells[row]):
                    failed[row] = not passes_code[first_code[c] + int(cells[row])]
                else:
                    failed[row] = not passes_missing[c]
        elif passes_missing[c]:
            for row in range(len(cells)):
                failed[row] = (cells[row] < least) | (cells[row] > most)
        else:
            for row in range(len(cells)):
                failed[row] = not ((cells[row] >= least) & (cells[row] <= most))


@inline
def _find_patterns(members: Array, start: int, depth: int, fails: Array, patterns: Array) -> None:
    """Bit `j` of a row's pattern says that it fails the rule's condition `j`."""
    for row in range(len(patterns)):
        patterns[row] = 0
    for j in range(depth):
        c, bit = members[start + j], uint16(1 << j)
        for row in range(len(patterns)):
            patterns[row] |= uint16(fails[c, row]) * bit


@inline
def _sum_subsets(table: Array, depth: int, width: int) -> None:
    """Each of the `2^depth` lines of `width` numbers becomes the sum of its subsets' lines."""
    size, run = uint64(width << depth), uint64(width)
    while run < size:
        at = uint64(0)
        while at < size:
            for k in range(at, at + run):
                table[k + run] += table[k]
            at += run + run
        run += run


@kernel(
    *_RULES,
    *(reads(float64, 1), reads(uint8, 2), reads(uint8, 2), reads(float64, 2), writes(float64, 2)),
)
def add_by_tables(
    starts: Array,
    members: Array,
    values: Array,
    feature: Array,
    coefficients: Array,
    row_fails: Array,
    background_fails: Array,
    weights: Array,
    out: Array,
) -> None:
    """Add to `out`, (features, rows), the sum of the values against each background row.

    A background enters only through its histogram of patterns, so the time is linear in the rows.
    `weights`, (features, background rows), may be empty. The rules come shortest first, and
    `coefficients` holds a block of (2^depth, depth) for each depth.
    """
    deepest = int(starts[-1] - starts[-2])
    table, counts = np.empty(deepest << deepest), np.empty(1 << deepest)
    own, theirs = np.empty(out.shape[1], np.uint16), np.empty(background_fails.shape[1], np.uint16)
    for rule in range(len(values)):
        start, depth = int(starts[rule]), int(starts[rule + 1] - starts[rule])
        width, size = uint64(depth), uint64(1 << depth)
        block = uint64(((depth - 2) << depth) + 2)
        _find_patterns(members, start, depth, row_fails, own)
        _find_patterns(members, start, depth, background_fails, theirs)
        if weights.size:
            table[: size * width] = 0
            for j in range(width):
                f = feature[members[uint64(start) + j]]
                for row in range(len(theirs)):
                    table[theirs[row] * width + j] += weights[f, row]
            _sum_subsets(table, depth, depth)
            for k in range(size * width):
                table[k] *= values[rule] * coefficients[block + k]
        else:
            counts[:size] = 0
            for row in range(len(theirs)):
                counts[theirs[row]] += 1
            _sum_subsets(counts, depth, 1)
            for subset in range(size):
                worth = values[rule] * counts[subset]
                for k in range(subset * width, subset * width + width):
                    table[k] = worth * coefficients[block + k]
        _sum_subsets(table, depth, depth)
        for row in range(len(own)):
            own[row] = (size - uint64(1) - own[row]) * width
        for j in range(width):
            f = feature[members[uint64(start) + j]]
            for row in range(len(own)):
                out[f, row] += table[own[row] + j]


@kernel(*_RULES, reads(float64, 2), reads(uint8, 2), reads(uint8, 2), writes(float64, 3))
def add_by_pairs(
    starts: Array,
    members: Array,
    values: Array,
    feature: Array,
    shares: Array,
    row_fails: Array,
    background_fails: Array,
    out: Array,
) -> None:
    """Add to `out`, (rows, features, background rows), the values against each single row."""
    count = background_fails.shape[1]
    failures = np.empty(count, np.uint16)
    gains, losses = np.empty(count), np.empty(count)
    for x in range(out.shape[0]):
        for rule in range(len(values)):
            start, end, value = starts[rule], starts[rule + 1], values[rule]
            failed = 0
            for z in range(count):
                failures[z] = 0
            for k in range(start, end):
                c = members[k]
                if row_fails[c, x]:
                    failed += 1
                    for z in range(count):
                        failures[z] |= uint16(background_fails[c, z]) * uint16(_UNREACHED)
                else:
                    for z in range(count):
                        failures[z] += background_fails[c, z]
            b, reached = uint64(failed), uint32(0)
            for z in range(count):
                reached = uint32(reached + uint32(failures[z] < _UNREACHED))
            if reached * 6 > count:
                for z in range(count):
                    a = min(failures[z], uint16(len(shares) - 1))
                    gains[z], losses[z] = shares[a, b], shares[b, a]
                for k in range(start, end):
                    c = members[k]
                    f = feature[c]
                    if row_fails[c, x]:
                        for z in range(count):
                            out[x, f, z] -= value * losses[z]
                    else:
                        for z in range(count):
                            out[x, f, z] += value * gains[z] * background_fails[c, z]
            elif reached:
                for z in range(count):
                    a = failures[z]
                    if a < _UNREACHED:
                        gain, loss = value * shares[a, b], value * shares[b, a]
                        for k in range(start, end):
                            c = members[k]
                            change = gain * background_fails[c, z] - loss * row_fails[c, x]
                            out[x, feature[c], z] += change


@kernel(*_RULES, reads(float64, 2), reads(uint8, 2), reads(uint8, 2), writes(float64, 4))
def add_ranges(
    starts: Array,
    members: Array,
    values: Array,
    feature: Array,
    shares: Array,
    row_states: Array,
    background_states: Array,
    out: Array,
) -> None:
    """Add to `out`, (2, rows, features, background rows), each rule's least and greatest value.

    The states, (rows, conditions), hold CAN_MEET, CAN_FAIL or both. Shares fall as more conditions
    fail, so the largest comes with only the certain failures, and the smallest with all of them.
    """
    for x in range(len(row_states)):
        for z in range(len(background_states)):
            own, theirs = row_states[x], background_states[z]
            for rule in range(len(values)):
                start, end = starts[rule], starts[rule + 1]
                a = b = most_a = most_b = 0
                always_lost = can_be_lost = False
                for k in range(start, end):
                    mine, other = own[members[k]], theirs[members[k]]
                    always_lost |= mine | other == CAN_FAIL
                    can_be_lost |= mine & other >= CAN_FAIL
                    a, most_a = a + (other == CAN_FAIL), most_a + (other >= CAN_FAIL)
                    b, most_b = b + (mine == CAN_FAIL), most_b + (mine >= CAN_FAIL)
                if always_lost:
                    continue
                for k in range(start, end):
                    mine, other = own[members[k]], theirs[members[k]]
                    rest_a, rest_b = a - (other == CAN_FAIL), b - (mine == CAN_FAIL)
                    can_be_zero = can_be_lost or mine & other & CAN_MEET
                    least = most = 0.0
                    if mine & CAN_MEET and other & CAN_FAIL:
                        most = shares[rest_a + 1, rest_b]
                        least = 0.0 if can_be_zero else shares[most_a, most_b]
                    if mine & CAN_FAIL and other & CAN_MEET:
                        least = -shares[rest_b + 1, rest_a]
                        most = most if can_be_zero else -shares[most_b, most_a]
                    least, most = least * values[rule], most * values[rule]
                    out[0, x, feature[members[k]], z] += min(least, most)
                    out[1, x, feature[members[k]], z] += max(least, most)


@kernel(*_RULES[:3], reads(uint8, 2), writes(float64, 2))
def add_output_ranges(
    starts: Array, members: Array, values: Array, states: Array, out: Array
) -> None:
    """Add to `out`, (2, rows), the least and the greatest sum of the rules that hold."""
    for row in range(len(states)):
        for rule in range(len(values)):
            every, some = CAN_MEET, 0
            for k in range(starts[rule], starts[rule + 1]):
                every &= states[row, members[k]]
                some |= states[row, members[k]]
            value = values[rule] * every
            out[0, row] += min(value, 0.0) if some & CAN_FAIL else value
            out[1, row] += max(value, 0.0) if some & CAN_FAIL else value


@kernel(reads(float64, 1), reads(float64, 1))
def count_discordant(first: Array, second: Array) -> int:
    """The pairs that the two vectors put in strictly opposite orders."""
    count = 0
    for i in range(len(first)):
        for j in range(len(first)):
            count += (first[i] > first[j]) & (second[i] < second[j])
    return count
