"""Shapley values by brute force, from the definition."""

from itertools import product
from math import factorial

import numpy as np


def shapley(worth, players):
    """`worth(members)` takes a Boolean mask and gives an array. The players become axis 1."""
    worths = {mask: worth(np.array(mask)) for mask in product([False, True], repeat=players)}
    values = [0] * players
    for mask, value in worths.items():
        for player in np.flatnonzero(~np.array(mask)):
            weight = factorial(sum(mask)) * factorial(players - sum(mask) - 1) / factorial(players)
            joined = (*mask[:player], True, *mask[player + 1 :])
            values[player] = values[player] + weight * (worths[joined] - value)
    return np.stack(values, axis=1)


def interventional(predict, rows, background):
    """(rows, features, outputs), for a `predict` from (n, features) to (n, outputs)."""

    def worth(members):
        hybrids = np.where(members, rows[:, None], background).reshape(-1, rows.shape[1])
        return predict(hybrids).reshape(len(rows), len(background), -1).mean(axis=1)

    return shapley(worth, rows.shape[1])


def assert_close(values, expected):
    """Within 1e-5 of the largest attribution."""
    assert np.shape(values) == np.shape(expected)
    assert np.abs(values - expected).max() <= 1e-5 * np.abs(expected).max()
