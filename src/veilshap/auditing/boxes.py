"""Rows whose cells are known only to lie between two values."""

from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Boxes:
    """Both ends are (rows, features), and NaN for a missing cell.

    A cell from -inf to inf may hold anything: any category, or a missing value.
    """

    low: Floats
    high: Floats

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, rows: slice | NDArray[np.intp]) -> Self:
        return type(self)(self.low[rows], self.high[rows])

    @property
    def open_cells(self) -> NDArray[np.bool_]:
        return np.isneginf(self.low) & np.isposinf(self.high)

    def distinct(self) -> tuple[Self, NDArray[np.intp]]:
        """The distinct boxes, and each row's place among them."""
        bits = np.hstack([self.low, self.high]).view(np.uint64)
        _, first, places = np.unique(bits, axis=0, return_index=True, return_inverse=True)
        return self[first], places.reshape(-1)

    def points(self, row: int, thresholds: list[Floats], limit: int) -> Floats | None:
        """A point in each part into which the thresholds cut a box, or None past the limit."""
        if self[row : row + 1].open_cells.any():
            return None
        choices = [
            [*cuts[(cuts >= low) & (cuts < high)].tolist(), high]
            for cuts, low, high in zip(thresholds, self.low[row], self.high[row], strict=True)
        ]
        return np.array(list(product(*choices))) if prod(map(len, choices)) <= limit else None


def blocks(count: int, size: int) -> list[slice]:
    """Consecutive slices of `size` items, or of one at least."""
    size = max(1, size)
    return [slice(start, start + size) for start in range(0, count, size)]
