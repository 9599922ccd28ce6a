"""One body for every engine: gates, products, inputs and outputs against NumPy."""

import numpy as np
import pytest
from support.engines import SETTINGS, run_on

from veilshap.engines import matmul, pack, public

PRODUCTS = [(3, 5, 4, 136), (7, 1, 1, 700), (2, 70, 9, 3), (1, 1, 1, 1)]


@pytest.mark.parametrize("setting", SETTINGS)
def test_gates_and_products(setting):
    rng = np.random.default_rng(0)
    x, y, z = rng.random((3, 7, 101)) < 0.5
    products = [
        (rng.integers(2, size=(batch, m, k)), rng.integers(2, size=(batch, k, width)))
        for batch, m, k, width in PRODUCTS
    ]

    def body(engine, mine):
        def give(owner, values):
            return engine.input(owner, values.shape, mine(owner, values))

        a, b, c = give(0, x), give(1, y), give(0, z)
        results = [(a & c) ^ ~b, (a ^ b) & (b | c), a[:, :1] & b & public(z), a & ~c]
        for left, right in products:
            for own, other in ((0, 1), (1, 0), (0, 0)):
                results.append(matmul(give(own, left), pack(give(other, right))).unpack())
            shared = [give(0, 0 * m + 1) ^ give(1, 1 - m) for m in (left, right)]
            results.append(matmul(shared[0], pack(shared[1])).unpack())
        return [engine.reveal(result, [1]) for result in results], engine.coin()

    expected = [(x & z) ^ ~y, (x ^ y) & (y | z), x[:, :1] & y & z, x & ~z]
    expected += [left @ right % 2 for left, right in products for _ in range(4)]
    (unseen, coin), (seen, same_coin), *_ = run_on(setting, body)
    for got, wanted in zip(seen, expected, strict=True):
        assert np.array_equal(got, wanted)
    assert coin == same_coin
    assert setting == "clear" or all(result is None for result in unseen)
