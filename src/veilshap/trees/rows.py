"""One party's rows, taken in a chunk at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from veilshap.circuits.floats import Floats, ieee, input_floats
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
        fetched = (sizes.features + sizes.comparisons) * sizes.float_bits
        most = max(1, engine.costs.chunk_bits // max(bits_per_row, fetched))
        step = -(-self.count // -(-self.count // most))
        for start in range(0, self.count, step):
            shape, patterns = (sizes.features, min(step, self.count - start)), None
            if self.values is not None:
                patterns = _patterns(self.values[start : start + step], model).T
            yield input_floats(engine, self.owner, sizes.float_bits, shape, patterns)


def _patterns(values: NDArray[np.float64], model: SecretModel) -> NDArray[np.int64]:
    """IEEE patterns, but a category's is its code, so that its low bits index a set."""
    patterns = ieee(values, model.sizes.float_bits)
    coded = np.isin(np.arange(values.shape[1]), model.sizes.categorical) & ~np.isnan(values)
    patterns[coded] = values[coded]
    return patterns
