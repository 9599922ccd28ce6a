"""One party's rows, taken in a chunk at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from veilshap.circuits.floats import Floats, ieee, input_floats
from veilshap.trees.chunking import even_slices
from veilshap.trees.sharing import SecretModel


@dataclass(frozen=True)
class Rows:
    """`count` rows of `owner`, who alone has the encoded `values` (count, features)."""

    owner: int
    count: int
    values: NDArray[np.float64] | None

    def chunks(self, model: SecretModel, bits_per_row: int) -> Iterator[Floats]:
        """The rows as secrets (features, rows), in even chunks that fit the engine's memory."""
        sizes, engine = model.sizes, model.engine
        categorical = np.isin(np.arange(sizes.features), sizes.categorical)
        for some in row_slices(model, self.count, bits_per_row):
            shape, raw = (sizes.features, some.stop - some.start), None
            if self.values is not None:
                raw = patterns(self.values[some], sizes.float_bits, categorical).T
            yield input_floats(engine, self.owner, sizes.float_bits, shape, raw)


def row_slices(model: SecretModel, count: int, bits_per_row: int) -> list[slice]:
    sizes = model.sizes
    most_bits = max(bits_per_row, sizes.features * sizes.float_bits, sizes.comparisons)
    return even_slices(count, model.engine.costs.chunk_bits // most_bits)


def patterns(
    values: NDArray[np.float64], width: int, categorical: NDArray[np.bool_]
) -> NDArray[np.int64]:
    """IEEE patterns, but a category's is its code, so that its low bits index a set."""
    raw = ieee(values, width)
    coded = categorical & ~np.isnan(values)
    raw[coded] = values[coded]
    return raw
