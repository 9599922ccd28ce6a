"""Arrays over GF(2^64), a word an element, and over GF(2^128), two words an element."""

import numpy as np
from numba import uint64

from veilshap.crypto import Words
from veilshap.crypto.blocks import load, store
from veilshap.crypto.carryless import multiply_128, product_64, reduce_64
from veilshap.jit import kernel, reads, writes


def combine_64(weights: Words, rows: Words) -> Words:
    """The sum of weights[i] * rows[i] over GF(2^64): (n,), (n, columns) -> (columns,)."""
    _require_same_length(weights, rows)
    total = np.empty(rows.shape[1], np.uint64)
    _combine_64(weights, rows, np.zeros(2 * len(total), np.uint64), total)
    return total


def combine_128(weights: Words, rows: Words) -> Words:
    """The same over GF(2^128): (n, 2), (n, columns, 2) -> (columns, 2)."""
    _require_same_length(weights, rows)
    total = np.zeros(rows.shape[1:], np.uint64)
    _combine_128(weights, rows, total)
    return total


def scale_128(factor: Words, elements: Words) -> Words:
    """One element of GF(2^128) times each of many: (2,), (..., 2) -> (..., 2)."""
    return combine_128(factor.reshape(1, 2), elements.reshape(1, -1, 2)).reshape(elements.shape)


def _require_same_length(weights: Words, rows: Words) -> None:
    if len(weights) != len(rows):
        raise ValueError(f"{len(weights)} weights for {len(rows)} rows")


@kernel(reads(uint64, 1), reads(uint64, 2), writes(uint64, 1), writes(uint64, 1))
def _combine_64(weights: Words, rows: Words, unreduced: Words, total: Words) -> None:
    for i in range(len(rows)):
        weight = weights[i]
        for column in range(len(total)):
            store(unreduced, column, load(unreduced, column) ^ product_64(weight, rows[i, column]))
    for column in range(len(total)):
        total[column] = reduce_64(load(unreduced, column))


@kernel(reads(uint64, 2), reads(uint64, 3), writes(uint64, 2))
def _combine_128(weights: Words, rows: Words, total: Words) -> None:
    columns = len(total)
    for i in range(len(rows)):
        weight = load(weights, i)
        for column in range(columns):
            term = multiply_128(weight, load(rows, i * columns + column))
            store(total, column, load(total, column) ^ term)
