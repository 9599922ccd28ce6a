"""Networks of secret two-way switches, which permute wires and can be run backwards."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from veilshap.circuits.integers import less
from veilshap.circuits.logic import Indices, replaced
from veilshap.engines import Bits, Vectors, concatenate, matmul, pack

Pairs = tuple[Indices, Indices]


class Layer(NamedTuple):
    """Wires `low[i]` and `high[i]` trade places where `crossed[i]`."""

    low: Indices
    high: Indices
    crossed: Bits

    def apply(self, wires: Vectors) -> Vectors:
        difference = (wires[self.low] ^ wires[self.high]).reshape(-1, 1)
        change = matmul(self.crossed.reshape(-1, 1, 1), difference).reshape(-1)
        return wires.plus_at([self.low, self.high], change)


@dataclass(frozen=True)
class Switches:
    """Whatever its control bits are, a permutation of `wires` wires."""

    wires: int
    layers: Sequence[Layer]

    @classmethod
    def of(cls, wires: int, pairs: Sequence[Pairs], crossed: Bits) -> "Switches":
        """From each layer's wires, and the control bits of all the layers in a row."""
        ends = np.cumsum([len(low) for low, _ in pairs]).tolist()
        layers = [
            Layer(low, high, crossed[end - len(low) : end])
            for (low, high), end in zip(pairs, ends, strict=True)
        ]
        return cls(wires, layers)

    @property
    def count(self) -> int:
        return sum(len(layer.low) for layer in self.layers)

    def inverse(self) -> "Switches":
        return Switches(self.wires, self.layers[::-1])

    def apply(self, payload: Bits) -> Bits:
        """Permute (wires, ...). Wires past the payload's end carry zeros."""
        if not self.layers:
            return payload
        wires = pack(payload.reshape(len(payload), -1), self.layers[0].crossed).padded(self.wires)
        for layer in self.layers:
            wires = layer.apply(wires)
        return wires.unpack().reshape(self.wires, *payload.shape[1:])


def _merge_exchange(count: int) -> list[Pairs]:
    """Batcher's odd-even sorting network for any count (Knuth, algorithm 5.2.2M)."""
    pairs, top = [], (count - 1).bit_length()
    for p in (1 << power for power in reversed(range(top))):
        q, r, d = 1 << (top - 1), 0, p
        while d:
            low = np.flatnonzero(np.arange(count - d) & p == r)
            pairs.append((low, low + d))
            q, r, d = q >> 1, p, q - p
    return [(low, high) for low, high in pairs if len(low)]


def sort(keys: Bits) -> tuple[Bits, list[Layer]]:
    """Sort unsigned keys (width, count, ...) along their second axis. It is not stable.

    Also gives each layer's switches, with `crossed` shaped (pairs, ...).
    """
    return _order_pairs(keys, _merge_exchange(keys.shape[1]))


def sort_bitonic(keys: Bits) -> Bits:
    """Sort keys that first fall and then rise, at any length (Batcher 1968)."""
    count, pairs = keys.shape[1], []
    for level in reversed(range((count - 1).bit_length())):
        low = np.flatnonzero(np.arange(count - 2**level) >> level & 1 == 0)
        pairs.append((low, low + 2**level))
    return _order_pairs(keys, pairs)[0]


def _order_pairs(keys: Bits, pairs: Sequence[Pairs]) -> tuple[Bits, list[Layer]]:
    rows, layers = keys.moveaxis(1, 0), []
    for low, high in pairs:
        first, second = rows[low], rows[high]
        crossed = less(second.moveaxis(0, 1), first.moveaxis(0, 1))
        change = crossed[:, None] & (first ^ second)
        rows = replaced(rows, np.r_[low, high], concatenate([first ^ change, second ^ change]))
        layers.append(Layer(low, high, crossed))
    return rows.moveaxis(0, 1), layers
